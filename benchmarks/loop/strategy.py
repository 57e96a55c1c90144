"""A plain run and the experiments differ only in which trials they ask for next, and in what they conclude."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from benchmarks.measure.objectives import health_lines, is_watched, objectives_of
from benchmarks.measure.outcomes import Outcomes
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.store.records import RunRecord
from benchmarks.verdicts.compare import Comparison, Rules, VariantTrials, compare
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE


@dataclass(frozen=True)
class Conclusion:
    ok: bool
    answer: Sequence[str] = ()
    findings: Mapping[str, Any] = field(default_factory=dict)


class Strategy:
    """A fixed number of rounds. Every method is a pure function of the record and the outcomes, so any run resumes."""

    adaptive = False
    """Whether later trials depend on earlier ones, so that the plan cannot be sent whole."""

    def __init__(self, record: RunRecord) -> None:
        self.record = record

    def next_trials(self, outcomes: Outcomes) -> list[Trial]:
        """Unfinished trials that can run now, in order. The run is over when there are none."""
        trials = in_rounds(self.record.id, self.record.variants, range(1, self.record.repeats + 1))
        return [trial for trial in trials if (trial.variant.name, trial.round) not in outcomes]

    def most_trials(self) -> int:
        return len(self.record.variants) * self.record.repeats

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        """By variant. Bonferroni's correction keeps the chance of any false verdict in the run to 5%."""
        pairs = {name: (side, sides[side.variant.baseline]) for name, side in sides.items() if side.variant.baseline}
        rules = Rules(FALSE_VERDICT_RATE / max(len(pairs), 1), self.record.margin, self.record.loss_tolerance)
        return {name: compare(side, baseline, rules) for name, (side, baseline) in pairs.items()}

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        settings = {variant.name: variant.settings for variant in self.record.variants}
        watched = [
            (summary, settings[name])
            for (name, _), summary in sorted(outcomes.items())
            if name in settings and is_watched(summary, settings[name])
        ]
        objectives = [objective for trial in watched for objective in objectives_of(*trial)]
        return Conclusion(
            ok=all(it.state == "succeeded" for it in outcomes.values()) and all(it.met for it in objectives),
            answer=[line for trial in watched for line in health_lines(*trial)],
            findings={"objectives": list(map(asdict, objectives))} if objectives else {},
        )
