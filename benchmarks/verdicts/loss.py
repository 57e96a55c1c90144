"""This module compares two sides' loss curves at the same steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean, median
from typing import Literal

from benchmarks.store.evidence import LossPoint
from benchmarks.store.records import Summary
from benchmarks.verdicts.intervals import t_quantile

_FEWEST_POINTS = 4
_LEAST_FALL = 1e-4
"""A loss that falls by less than this fraction shows no learning to compare with."""
_NOTHING = 0.25
"""A side learns nothing if its loss falls by less than this fraction of the other's fall."""
_CERTAINTY = 0.9995
_SPIKE_IN_TOLERANCES = 3
_SPIKE_IN_SIGMAS = 6
_MEDIAN_MOVE_IN_SIGMAS = 0.954

_Curve = Sequence[LossPoint]


@dataclass(frozen=True)
class LossFinding:
    kind: Literal["learns_nothing", "spikes", "ends_elsewhere"]
    detail: str
    """A phrase that follows "its loss", such as "falls by 0.0% where the other's falls by 0.8%"."""
    is_baselines_fault: bool = False
    """Whether it is the baseline that learns nothing or spikes. `detail` is then about the baseline."""


def loss_finding(trials: Sequence[Summary], baseline: Sequence[Summary], tolerance: float) -> LossFinding | None:
    """Return how the trials' loss departs from the baseline's, if it does."""
    ours, theirs = _at_the_same_steps(trials, baseline)
    if ours and len(ours[0]) >= _FEWEST_POINTS:
        both_ways = [(ours, theirs, False), (theirs, ours, True)]
        # Spikes come first, because an early one makes the rest of its curve look like a steep fall.
        for suspects, others, is_baseline in both_ways:
            if detail := _spikes(suspects, others, tolerance):
                return LossFinding("spikes", detail, is_baseline)
        for suspects, others, is_baseline in both_ways:
            if detail := _learns_nothing(suspects, others):
                return LossFinding("learns_nothing", detail, is_baseline)

    # The loss at the very last step is exact, where a curve's last point may be a mean.
    step = max({trial.last_step or 0 for trial in trials} & {trial.last_step or 0 for trial in baseline}, default=None)
    our_last = [trial.loss for trial in trials if trial.last_step == step and trial.loss is not None]
    their_last = [trial.loss for trial in baseline if trial.last_step == step and trial.loss is not None]
    # Sides that end one step apart most likely count from 0 and from 1, so equal numbers are not the same steps.
    if ours and not (our_last and their_last) and abs(_last_step(trials) - _last_step(baseline)) != 1:
        step = ours[0][-1].first_step
        our_last = [curve[-1].mean for curve in ours]
        their_last = [curve[-1].mean for curve in theirs]
    if not (our_last and their_last):
        return None
    allowed = tolerance * abs(fmean(their_last)) + max(their_last) - min(their_last)
    if abs(fmean(our_last) - fmean(their_last)) <= allowed:
        return None
    detail = f"is {fmean(our_last):.5g} at step {step}, where the other's is {fmean(their_last):.5g}"
    return LossFinding("ends_elsewhere", detail)


def _last_step(trials: Sequence[Summary]) -> int:
    return max(trial.last_step or 0 for trial in trials)


def _at_the_same_steps(trials: Sequence[Summary], baseline: Sequence[Summary]) -> tuple[list[_Curve], list[_Curve]]:
    """Return both sides' curves with only the points that all of them have. If there are none, return no curves."""
    ours = [trial.evidence.loss_curve for trial in trials if trial.evidence and trial.evidence.loss_curve.points]
    theirs = [trial.evidence.loss_curve for trial in baseline if trial.evidence and trial.evidence.loss_curve.points]
    if not (ours and theirs):
        return [], []
    width = max(curve.width for curve in (*ours, *theirs))
    tables = []
    for curve in (*ours, *theirs):
        points = curve.points if curve.width == width else curve.widened(width).points
        # A mean over fewer steps, as at a hole in the log, is not of the same steps.
        tables.append({(point.first_step, min(point.steps, width)): point for point in points})
    shared = sorted(set(tables[0]).intersection(*tables))
    if not shared:
        return [], []
    curves: list[_Curve] = [[table[key] for key in shared] for table in tables]
    return curves[: len(ours)], curves[len(ours) :]


def _learns_nothing(suspects: Sequence[_Curve], others: Sequence[_Curve]) -> str | None:
    suspects_mean = _mean_curve(suspects)
    others_mean = _mean_curve(others)
    third = max(len(others_mean) // 3, 1)
    level = abs(fmean(others_mean[:third]))
    suspects_fall = fmean(suspects_mean[:third]) - fmean(suspects_mean[-third:])
    others_fall = fmean(others_mean[:third]) - fmean(others_mean[-third:])
    # A fall that is all in the first steps hardly shows between thirds. It is enough against a loss that never moves.
    early_fall = others_mean[0] - max(others_mean[third:])
    if level and early_fall > _LEAST_FALL * level and max(suspects_mean) - min(suspects_mean) < early_fall / 20:
        return f"never moves, where the other's falls by {(others_mean[0] - others_mean[-1]) / level:.2%}"
    if not level or others_fall <= _LEAST_FALL * level or suspects_fall >= _NOTHING * others_fall:
        return None

    # Sides that see the same batches share their noise, so only the noise of their difference counts.
    gaps = [ours - theirs for ours, theirs in zip(suspects_mean, others_mean, strict=True)]
    bends = [later - earlier for earlier, later in pairwise(_moves(gaps))]
    noise = math.hypot(*bends) / math.sqrt(6 * len(bends))
    standard_error = noise * math.sqrt(2 / third)
    if others_fall - suspects_fall <= t_quantile(max(len(bends) / 2, 2), _CERTAINTY) * standard_error:
        return None
    return f"moves by {-suspects_fall / level:+z.2%}, where the other's moves by {-others_fall / level:+.2%}"


def _spikes(suspects: Sequence[_Curve], others: Sequence[_Curve], tolerance: float) -> str | None:
    others_mean = _mean_curve(others)
    others_rises = [max(rises) for rises in zip(*map(_rises, others), strict=True)]
    noises = []
    for curve in (*suspects, *others):
        moves = _moves([point.peak for point in curve])
        usual_move = median(moves)
        noises.append(median([abs(move - usual_move) for move in moves]) / _MEDIAN_MOVE_IN_SIGMAS)
    noise = median(noises)
    for curve in suspects:
        for point, rise, others_rise, level in zip(curve, _rises(curve), others_rises, others_mean, strict=True):
            allowed = _SPIKE_IN_TOLERANCES * tolerance * abs(level) + _SPIKE_IN_SIGMAS * noise
            if min(rise - others_rise, point.peak - level) > allowed:
                return f"spikes to {point.peak:.5g} near step {point.first_step}, where the other's is {level:.5g}"
    return None


def _rises(curve: _Curve) -> list[float]:
    """Return how far each point's peak lies above the lowest mean so far."""
    lowest_so_far = accumulate((point.mean for point in curve), min)
    return [point.peak - lowest for point, lowest in zip(curve, lowest_so_far, strict=True)]


def _mean_curve(curves: Sequence[_Curve]) -> list[float]:
    return [sum(point.mean / len(points) for point in points) for points in zip(*curves, strict=True)]


def _moves(values: Sequence[float]) -> list[float]:
    return [after - before for before, after in pairwise(values)]
