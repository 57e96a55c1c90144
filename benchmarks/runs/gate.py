"""Decides whether a recipe's latest run passes the gate: it must have finished, be sound, and not have regressed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from benchmarks.measure.objectives import objectives_of
from benchmarks.runs.read import RunState
from benchmarks.store.runs import StoredRun
from benchmarks.text import counted
from benchmarks.verdicts.own_caveats import own_caveats, wrong_device_counts
from benchmarks.verdicts.sides import VariantTrials
from benchmarks.verdicts.trends import Trend


@dataclass(frozen=True)
class Judgement:
    reasons: list[str] = field(default_factory=list)
    """A sentence for each reason why the run fails the gate."""
    notes: list[str] = field(default_factory=list)
    """The run's caveats."""
    has_faults: bool = False
    """Whether something is wrong with the run itself, whatever the earlier runs were like."""
    has_regressed: bool = False

    @property
    def can_accept(self) -> bool:
        """Whether accepting the run would answer all the reasons."""
        return self.has_regressed and not self.has_faults


def judge(latest: RunState, state: str, trends: Mapping[str, Trend]) -> Judgement:
    """Judge the latest run, whose state is `state`. `trends` are those of the history that ends with it."""
    if state != "finished":
        return Judgement(reasons=[_why_not_finished(latest, state)], has_faults=True)
    faults: list[str] = []
    regressions: list[str] = []
    notes: list[str] = []
    for name, side in latest.sides().items():
        faults += _faults(side, latest.run)
        notes += [f"In the run {latest.run.record.id}: {caveat.message}" for caveat in own_caveats(side)]
        regression = trends[name].regression() if side.measured else None
        if regression:
            regressions.append(regression)
    return Judgement([*faults, *regressions], notes, has_faults=bool(faults), has_regressed=bool(regressions))


def _why_not_finished(latest: RunState, state: str) -> str:
    run = latest.run
    opening = f"The latest run, {run.record.id},"
    if state == "cancelled":
        return f"{opening} was cancelled. Run the recipe again."
    progress = f"{len(latest.outcomes):,} of {counted(len(latest.outcomes) + len(latest.pending), 'trial')} done"
    if state == "running":
        return (
            f"{opening} is still running, with {progress}. Run the gate when it has ended. "
            f"To see whether it is stuck: slicebench show {run.as_arguments}"
        )
    return (
        f"{opening} is unfinished, with {progress}, and no client is following it. "
        f"To finish it: slicebench resume {run.as_arguments}"
    )


def _faults(side: VariantTrials, run: StoredRun) -> Iterator[str]:
    """Yield what is wrong with the variant's trials, whatever the earlier runs were like."""
    variant = side.variant
    where = f"in the run {run.record.id}"
    succeeded = [trial for trial in side.trials if trial.state == "succeeded"]
    if not succeeded:
        yield f"{variant.name} has no trial that succeeded {where}."
        return
    if not side.measured:
        yield f"{variant.name} has no {variant.settings.compared_metric.words} above 0 to compare {where}."
    if 2 * len(succeeded) < len(side.trials):
        yield f"Only {len(succeeded):,} of the {len(side.trials):,} trials of {variant.name} succeeded {where}."
    diverged = [trial for trial in side.trials if trial.cause and trial.cause.kind == "loss_not_finite"]
    if diverged:
        yield f"The loss of {variant.name} was not finite in {counted(len(diverged), 'trial')} {where}."
    too_few = [count for count in wrong_device_counts(side) if count < variant.devices]
    if too_few:
        yield f"{variant.name} found only {too_few[0]:,} of its {variant.devices:,} devices {where}."
    missed = []
    for trial in succeeded:
        missed += [objective.name for objective in objectives_of(trial, variant.settings) if not objective.met]
    if missed:
        yield f"{variant.name} missed its objectives {where}: {', '.join(dict.fromkeys(missed))}."
