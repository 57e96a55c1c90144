"""A plain run and the experiments differ only in which trials they ask for next, and in what they conclude."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, ClassVar

from benchmarks.listener import Listener
from benchmarks.loop.conclusion import Conclusion, Statement
from benchmarks.measure.objectives import Objective, health_details, health_headline, is_watched, objectives_of
from benchmarks.measure.old_summaries import Remeasure
from benchmarks.measure.outcomes import Key, Outcomes
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment, RunRecord, Summary
from benchmarks.store.runs import StoredRun
from benchmarks.verdicts.compare import Comparison, Rules, VariantTrials, compare
from benchmarks.verdicts.hopeless import is_hopeless
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE


class Strategy:
    """This strategy runs a fixed number of rounds. Each experiment is a subclass.

    A strategy keeps no state of its own, so any run can be resumed from its record and its outcomes. Only
    `next_trials` and `deliver` may start a process or touch a file. The other methods are called to read a run, so
    they must be quick and pure.
    """

    adaptive: ClassVar[bool] = False
    """Whether later trials depend on earlier ones, so that the plan cannot be sent whole."""
    tracked: ClassVar[bool] = True
    """Whether history follows the run. It cannot if the strategy makes up variants, since their names then do not
    mean the same from one run to the next."""
    asks_for_every_retry: ClassVar[bool] = True
    """A search may take another path after a retry. The failed trials that it then never repeats stay in the result."""
    amendable: ClassVar[tuple[str, ...]] = ()
    """The options of the experiment that may change when its command is repeated. They affect no finished trial."""
    borrows_noise: ClassVar[bool] = False
    """Whether the run needs to know the noise of its recipe's earlier runs."""
    has_an_answer_so_far: ClassVar[bool] = True
    """Whether a run that is stopped at its budget answers anything. If not, it has failed."""

    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.options: Mapping[str, Any] = {}
        if record.experiment:
            self.options = record.experiment.options

    @property
    def gives_up(self) -> bool:
        """Whether a hopeless variant is left out. A search decides for itself what a failure means."""
        return not self.adaptive

    @classmethod
    def of(cls, record: RunRecord) -> "Strategy":
        """Return the strategy for a run of this kind. A kind that has several classes chooses one here."""
        return cls(record)

    def earlier_experiment(self) -> Experiment | None:
        """Return what an earlier release stored for the same command, if this kind has taken the place of another.

        The same command then still goes on with such a run, by its old rule.
        """
        return None

    @property
    def remeasures(self) -> Remeasure:
        """Which trials of 0.1.0 are measured again. A search must be replayed by the medians that steered it."""
        return "none" if self.adaptive else "with_slow_steps"

    def check_resumable(self) -> None:
        """Raise InputError if this version cannot start further trials of the run."""

    def next_trials(self, outcomes: Outcomes) -> list[Trial]:
        """Return the unfinished trials that can run now, in order. The run is over when there are none.

        This may ask an optimiser or a compiler, so only code that is about to run the trials calls it.
        """
        return self.known_trials(outcomes)

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        """Return the next trials, as far as they follow from the record and the outcomes alone."""
        rounds = range(1, self.record.repeats + 1)
        trials = in_rounds(self.record.id, self.record.variants, rounds)
        return self.still_wanted(without_outcome(trials, outcomes), outcomes)

    def still_wanted(self, trials: Iterable[Trial], outcomes: Outcomes) -> list[Trial]:
        """Return the trials without those of hopeless variants. The loop asks again whenever a trial fails."""
        if not self.gives_up:
            return list(trials)
        by_variant: dict[str, list[Summary]] = {}
        for (name, _), summary in outcomes.items():
            by_variant.setdefault(name, []).append(summary)
        hopeless = {name for name, summaries in by_variant.items() if is_hopeless(summaries)}
        return [trial for trial in trials if trial.variant.name not in hopeless]

    def to_retry(self, outcomes: Outcomes, variants: Mapping[str, Variant]) -> set[Key]:
        """Return the trials that `--retry-failed` runs again: each that did not succeed, and its round's partners."""
        again: set[Key] = set()
        for (name, round_number), summary in outcomes.items():
            if summary.state != "succeeded":
                partners = [other.name for other in variants.values() if other.baseline == name]
                if baseline := variants[name].baseline:
                    partners.append(baseline)
                again.update((partner, round_number) for partner in (name, *partners))
        return again

    def is_finished(self, outcomes: Outcomes) -> bool:
        """Return whether `next_trials` would return nothing."""
        return not self.known_trials(outcomes)

    def most_trials(self) -> int:
        """Return the greatest number of trials that the run can take."""
        return len(self.record.variants) * self.record.repeats

    def expected_trials(self, noise: float) -> int:
        """Return the trials that such a run usually takes, if the cost of a trial varies by `noise`."""
        return self.most_trials()

    def most_chip_hours(self) -> float | None:
        """Return the run's budget of chip-hours, if it has one."""
        return None

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        """Compare each variant with its baseline, and return the comparisons by the variant's name."""
        compared = [side for side in sides.values() if side.variant.baseline]
        # Bonferroni's correction keeps the chance of any false verdict in the run to 5%.
        rules = self.rules(FALSE_VERDICT_RATE / max(len(compared), 1))
        comparisons = {}
        for side in compared:
            assert side.variant.baseline
            comparisons[side.variant.name] = compare(side, sides[side.variant.baseline], rules)
        return comparisons

    def rules(self, false_verdict_rate: float) -> Rules:
        """Return the run's rules for one comparison."""
        return Rules(false_verdict_rate, self.record.margin, self.record.loss_tolerance)

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        """Return the run's answer so far. For a plain run, that is the health of its long trials."""
        settings = {variant.name: variant.settings for variant in self.record.variants}
        statements: list[Statement] = []
        objectives: list[Objective] = []
        for (name, _), summary in sorted(outcomes.items()):
            if name in settings and is_watched(summary, settings[name]):
                statements += health_statements(summary, settings[name])
                objectives += objectives_of(summary, settings[name])

        findings = {}
        if objectives:
            findings["objectives"] = [asdict(objective) for objective in objectives]
        all_succeeded = all(summary.state == "succeeded" for summary in outcomes.values())
        all_met = all(objective.met for objective in objectives)
        return Conclusion(ok=all_succeeded and all_met, statements=tuple(statements), findings=findings)

    def deliver(self, run: StoredRun, listener: Listener, keep_existing: bool = False) -> None:
        """Write the files that the run is meant to produce, once it has ended. Most strategies have none.

        With `keep_existing`, a file that is already there is left as it is.
        """


def without_outcome(trials: Iterable[Trial], outcomes: Outcomes) -> list[Trial]:
    """Return those of the trials that have not finished."""
    return [trial for trial in trials if (trial.variant.name, trial.round) not in outcomes]


def health_statements(summary: Summary, settings: Settings) -> list[Statement]:
    """Return the statement on a trial's health, or nothing if the trial has no goodput yet."""
    if summary.goodput is None:
        return []
    return [Statement(text=health_headline(summary), items=tuple(health_details(summary, settings)))]
