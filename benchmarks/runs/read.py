"""This module reads a stored run's state and result.

It reads summaries, and steps only for trials that are still going. It never asks a strategy for its next trials, since
that may start a compiler or an optimiser.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchmarks.experiments import strategy_for
from benchmarks.experiments.trials import began_under_first_release
from benchmarks.loop.budget import was_stopped_by_budget
from benchmarks.loop.conclusion import Conclusion, Statement, StoredConclusion, evidence_digest, stored_conclusion
from benchmarks.loop.strategy import health_statements, without_outcome
from benchmarks.measure.chip_hours import stored_chip_hours
from benchmarks.measure.objectives import is_watched, span, wall_time_s
from benchmarks.measure.old_summaries import finished_trials
from benchmarks.measure.outcomes import Key, begun_trials, summary_so_far, with_earlier_tries
from benchmarks.planning.trials import Trial
from benchmarks.runs.artifact_notes import artifact_notes
from benchmarks.runs.result import STAND_IN_NOTE, RunResult, VariantResult
from benchmarks.runs.spending import SitePrices, Spending
from benchmarks.spec.keys.prices import CPU
from benchmarks.store.folders import Damaged
from benchmarks.store.lease import driver_of
from benchmarks.store.records import Summary
from benchmarks.store.runs import StoredRun
from benchmarks.text import counted
from benchmarks.verdicts.compare import VariantTrials
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE
from benchmarks.verdicts.ranking import Ranked, ranking


class RunState:
    """This class holds what the store says about a run at one moment."""

    def __init__(self, run: StoredRun, is_for_history: bool = False) -> None:
        """A history holds old runs against new ones, so it needs the mean and the loss curve of every old trial."""
        self.run = run
        self.strategy = strategy_for(run.record)
        self.variants = run.variants()
        self.begun = begun_trials(run, self.variants)
        remeasure = self.strategy.remeasures
        if is_for_history and remeasure != "none":
            remeasure = "all"
        self.outcomes = finished_trials(run, self.begun, remeasure)

        self.stored = stored_conclusion(run, self.outcomes)
        self.pending: list[Trial] = []
        """The trials that are known to be left. An unfinished search may have none, so test `is_finished`."""
        self.is_finished = True
        if self.stored is None:
            self.pending = self.strategy.known_trials(self.outcomes)
            self.pending += self._sent_though_hopeless()
            self.is_finished = not self.pending and self.strategy.is_finished(self.outcomes)
        if not self.is_finished and not self.pending:
            self.pending = without_outcome(self.begun.values(), self.outcomes)
        budget = run.budget() if self.stored is None else None
        self.spent_budget = budget.chip_hours if budget and budget.is_spent else None
        """The chip-hours at which the run stopped short, if it did."""
        if self.spent_budget:
            self.pending = without_outcome(self.begun.values(), self.outcomes)
            self.is_finished = run.record.local or not any(map(self._was_intended, self.pending))
        elif any(map(was_stopped_by_budget, self.outcomes.values())) and not run.is_cancelled():
            self.is_finished = False  # The budget was raised, so those trials are to run again.

    def _sent_though_hopeless(self) -> list[Trial]:
        """Return the trials that were on the cluster already when their variant was given up."""
        if self.run.record.local or not self.strategy.gives_up:
            return []
        unfinished = without_outcome(self.begun.values(), self.outcomes)
        wanted = {trial.id for trial in self.strategy.still_wanted(unfinished, self.outcomes)}
        return [trial for trial in unfinished if trial.id not in wanted and self._was_intended(trial)]

    def _was_intended(self, trial: Trial) -> bool:
        return self.run.trial(trial.id).has("intent.json")

    @property
    def state(self) -> str:
        """Return running, cancelled, finished or unfinished."""
        if not self.is_finished and driver_of(self.run):
            return "running"
        if self.run.is_cancelled():
            return "cancelled"
        return "finished" if self.is_finished else "unfinished"

    def sides(self, trials: Mapping[Key, Summary] | None = None) -> dict[str, VariantTrials]:
        """Return `trials` grouped by the name of their variant. The default is the finished trials."""
        if trials is None:
            trials = self.outcomes
        variants = dict(self.variants)
        for trial in self.pending:
            variants[trial.variant.name] = trial.variant
        by_variant: dict[str, list[Summary]] = {name: [] for name in variants}
        for (name, _), summary in sorted(trials.items()):
            by_variant[name].append(summary)
        return {name: VariantTrials(variant, by_variant[name]) for name, variant in variants.items()}

    def concluded(self, sides: Mapping[str, VariantTrials]) -> StoredConclusion:
        """Return the stored conclusion. If there is none, the strategy draws one from the trials so far."""
        if self.stored:
            return self.stored
        # A trial that the budget cut short says nothing about its variant.
        whole_sides = {}
        for name, side in sides.items():
            whole_sides[name] = replace(side, trials=[each for each in side.trials if not was_stopped_by_budget(each)])
        outcomes = {key: trial for key, trial in self.outcomes.items() if not was_stopped_by_budget(trial)}
        comparisons = self.strategy.comparisons(whole_sides)
        conclusion = self.strategy.conclusion(outcomes, comparisons)
        return StoredConclusion(conclusion=conclusion, comparisons=comparisons)

    def chip_hours(self, trials: Mapping[Key, Summary] | None = None) -> dict[str, float]:
        """Return each variant's chip-hours. `trials` are the summaries at hand, by default the finished ones."""
        if trials is None:
            trials = self.outcomes
        hours = dict.fromkeys(self.variants, 0.0)
        for key, trial in self.begun.items():
            known = trials.get(key)
            if known and known.state == "pending":  # It stands for a local trial that died with its client.
                known = None
            hours[trial.variant.name] += stored_chip_hours(self.run, trial, known)
        return hours

    def spending(self, chip_hours: Mapping[str, float], site: SitePrices) -> Spending:
        """Return the sum and the cost of the variants' chip-hours. The prices that the run stored come first."""
        prices = {**site.by_chip, **self.run.record.prices}
        return Spending.of([(self.variants[name], hours) for name, hours in chip_hours.items()], prices)

    def overview(self) -> dict[str, Any]:
        """Return the run's row in `slicebench list`."""
        record = self.run.record
        succeeded = sum(summary.state == "succeeded" for summary in self.outcomes.values())
        return {
            "run": record.id,
            "recipe": record.name,
            "created": record.created,
            "state": self.state,
            "trials": len(self.outcomes) + len(self.pending),
            "succeeded": succeeded,
            "failed": len(self.outcomes) - succeeded,
        }


def store_conclusion(run: StoredRun) -> None:
    """Store the conclusion of a finished experiment. For any other run, or a second time, this does nothing."""
    if run.record.experiment is None:
        return
    run_state = RunState(run)
    if run_state.is_finished and run_state.stored is None and not run_state.spent_budget:
        digest = evidence_digest(run.record, run_state.outcomes)
        run.add_conclusion(digest, run_state.concluded(run_state.sides()))


def result_of(run: StoredRun) -> RunResult:
    """Return the run's result, whether it has finished or not."""
    run_state = RunState(run)
    state = run_state.state
    trials = _all_trials(run_state, state)
    sides = run_state.sides(trials)
    concluded = run_state.concluded(sides)
    conclusion = concluded.conclusion
    if run_state.spent_budget:
        conclusion = _marked_as_partial(conclusion, run_state, run_state.spent_budget)

    answer = conclusion.answer
    summary = list(conclusion.summary)
    health = list(_health_so_far(sides))
    for statement in health:
        answer += statement.lines()
        if conclusion.summary:
            summary.append(statement.text)

    site = SitePrices.read()
    chip_hours = run_state.chip_hours(trials)
    spending = run_state.spending(chip_hours, site)
    findings = dict(conclusion.findings)
    # A tuning has this key too, for its finished trials alone. That of a run of 0.1.0 stays as it was printed then.
    if "chip_hours" in findings and not began_under_first_release(run.record):
        findings["chip_hours"] = spending.chip_hours
    variants = []
    for name, side in sides.items():
        fresh_rounds = conclusion.fresh_rounds.get(name, ())
        variants.append(VariantResult.of(side, concluded.comparisons.get(name), chip_hours.get(name, 0), fresh_rounds))
    ranked: Sequence[Ranked] | None = conclusion.ranking
    if ranked is None:
        ranked = ranking(sides.values(), run_state.strategy.rules(FALSE_VERDICT_RATE))

    return RunResult(
        run=run.record.id,
        store=run.objects.place,
        recipe=run.record.name,
        created=run.record.created,
        state=state,
        ok=conclusion.ok and state == "finished",
        is_ok_so_far=conclusion.ok and state != "cancelled",
        variants=variants,
        metric=run.record.variants[0].settings.compared_metric,
        ranking=ranked,
        owner=run.record.user,
        chip_hours=spending.chip_hours,
        cost=spending.cost,
        unpriced_chips=spending.unpriced_chips,
        stopped_by_budget=bool(run_state.spent_budget) or conclusion.is_cut_by_budget,
        notes=[
            *_notes(sides),
            *artifact_notes(trial for side in sides.values() for trial in side.trials),
            *_interruption_notes(run_state),
            *_unknown_settings_note(run),
            *_price_notes(run, spending, site),
        ],
        answer=answer,
        findings=findings,
        statements=[*conclusion.statements, *health],
        summary=summary,
        effects=conclusion.effects,
    )


def _marked_as_partial(conclusion: Conclusion, run_state: RunState, budget: float) -> Conclusion:
    """Return the conclusion of a run that stopped at its budget. With no answer at all, that is a failure."""
    text = (
        f"The run stopped at its budget of {budget:g} chip-hours, so this is only the best answer so far. To go on, "
        f"give a larger budget: slicebench resume {run_state.run.as_arguments} --chip-hours N"
    )
    has_a_result = any(trial.state == "succeeded" for trial in run_state.outcomes.values())
    is_ok = conclusion.ok and has_a_result and run_state.strategy.has_an_answer_so_far
    changes = {"ok": is_ok, "statements": (Statement(text=text), *conclusion.statements)}
    return conclusion.model_copy(update=changes)


def _all_trials(run_state: RunState, state: str) -> dict[Key, Summary]:
    """Return the finished trials, and a summary so far of each pending one."""
    run = run_state.run
    # A local trial dies with its client. One on a cluster goes on.
    may_be_live = state == "running" or not run.record.local
    trials = dict(run_state.outcomes)
    for trial in run_state.pending:
        key = (trial.variant.name, trial.round)
        if may_be_live and key in run_state.begun:
            trials[key] = summary_so_far(run, run_state.begun[key])
        else:
            trials[key] = Summary(variant=trial.variant.name, round=trial.round, state="pending")
        if key in run_state.begun:
            trials[key] = with_earlier_tries(run, run_state.begun[key], trials[key])
    return trials


def _health_so_far(sides: Mapping[str, VariantTrials]) -> Iterator[Statement]:
    for side in sides.values():
        for trial in side.trials:
            if trial.state in ("running", "queued") and is_watched(trial, side.variant.settings):
                yield from health_statements(trial, side.variant.settings)


def _interruption_notes(run_state: RunState) -> Iterator[str]:
    """Tell of the local trials that died with their client, and were started anew."""
    if not run_state.run.record.local:
        return
    for trial in run_state.begun.values():
        for retry in range(trial.retry):
            so_far = None
            with contextlib.suppress(Damaged):
                so_far = run_state.run.trial(replace(trial, retry=retry).id).interruption()
            if so_far:
                yield _interruption_note(trial, so_far)


def _interruption_note(trial: Trial, so_far: Summary) -> str:
    reached = counted(so_far.steps, "step")
    if so_far.timeline:
        reached += f" in {span(wall_time_s(so_far))}"
    if so_far.restarts:
        reached += f", with {counted(so_far.restarts, 'restart')}"
    return f"{trial} died with its client after {reached}, and was started anew. Only chip-hours count that time."


def _unknown_settings_note(run: StoredRun) -> Iterator[str]:
    names = run.record.unknown_settings
    if names:
        yield (
            f"This run uses {', '.join(names)}, which this slicebench does not know and has passed over. The version "
            f"that wrote it ({run.record.slicebench}) may judge it differently."
        )


def _price_notes(run: StoredRun, spending: Spending, site: SitePrices) -> Iterator[str]:
    if site.problem:
        yield site.problem
    # Those who set no prices expect no cost, and nobody expects one of a try on CPU.
    is_cost_expected = run.record.prices or (site.by_chip and spending.unpriced_chips != (CPU,))
    if spending.unpriced_chips and is_cost_expected:
        yield f"The run's cost is not known, since `prices` has no price for {', '.join(spending.unpriced_chips)}."


def _notes(sides: Mapping[str, VariantTrials]) -> Iterator[str]:
    if any(side.variant.stand_in for side in sides.values()):
        yield STAND_IN_NOTE
    for name, side in sides.items():
        builds = {trial.images["trainer"] for trial in side.trials if "trainer" in trial.images}
        if len(builds) > 1:
            yield f"The trials of {name} ran different builds of its image. Pin the image by its digest."
        gaps = sum(trial.gaps for trial in side.trials)
        if gaps:
            yield f"The logs of {name} have {counted(gaps, 'gap')}, so some steps may be missing."
        if any((trial.mfu or 0) > 1 for trial in side.trials):
            yield f"The MFU of {name} is against the chip's bf16 peak. Above 100%, it ran in fewer bits or miscounts."
