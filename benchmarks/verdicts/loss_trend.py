"""This module holds the loss of a variant's latest run against that of its earlier runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.store.records import Summary
from benchmarks.verdicts.loss import LossFinding, loss_finding
from benchmarks.verdicts.points import Point

_RUNS_IN_A_GROUP = 6


@dataclass(frozen=True)
class LossChange:
    sentence: str
    is_fault: bool
    """The latest run learns nothing, or spikes. If not, its loss only ends somewhere else."""


def loss_change(points: Sequence[Point], tolerance: float) -> LossChange | None:
    """Return how the last point's loss departs from that of the runs since the last accepted one, if it does."""
    latest = points[-1]
    accepted = max((position for position, point in enumerate(points) if point.accepted), default=0)
    earlier = [point for point in points[accepted:-1] if point.has_loss_curve]
    if not (earlier and latest.has_loss_curve):
        return None
    trials = latest.side.measured

    recent = _sound_runs(earlier[-_RUNS_IN_A_GROUP:], tolerance)
    finding = loss_finding(trials, _trials_of(recent), tolerance)
    if finding and _is_own_fault(finding):
        return LossChange(_sentence(latest, finding, recent), is_fault=True)

    # A fault that has lasted is in all the recent runs too, so it shows only against the oldest.
    if len(earlier) > _RUNS_IN_A_GROUP:
        oldest = _sound_runs(earlier[:_RUNS_IN_A_GROUP], tolerance)
        old_finding = loss_finding(trials, _trials_of(oldest), tolerance)
        if old_finding and _is_own_fault(old_finding):
            return LossChange(_sentence(latest, old_finding, oldest), is_fault=True)

    if finding and finding.kind == "ends_elsewhere":
        return LossChange(_sentence(latest, finding, recent), is_fault=False)
    return None


def _sound_runs(points: Sequence[Point], tolerance: float) -> list[Point]:
    """Leave out the runs whose loss is at fault against the others', since they would excuse the same fault again."""
    sound = [points[0]]
    for point in points[1:]:
        finding = loss_finding(point.side.measured, _trials_of(sound), tolerance)
        if finding is None or finding.kind == "ends_elsewhere":
            sound.append(point)
        elif finding.is_baselines_fault:
            sound = [point]
    return sound


def _is_own_fault(finding: LossFinding) -> bool:
    return finding.kind != "ends_elsewhere" and not finding.is_baselines_fault


def _trials_of(points: Sequence[Point]) -> list[Summary]:
    return [trial for point in points for trial in point.side.measured]


def _sentence(latest: Point, finding: LossFinding, others: Sequence[Point]) -> str:
    runs = f"the run {others[0].run}"
    if len(others) > 1:
        runs = f"the runs {others[0].run} to {others[-1].run}"
    what = f"{latest.name} learns nothing in the run {latest.run}. Against {runs}, its loss"
    if finding.kind != "learns_nothing":
        what = f"Against {runs}, the loss of {latest.name} in the run {latest.run}"
    return f"{what} {finding.detail}."
