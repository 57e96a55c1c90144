"""Find where an attempt's step times settle, and tell when they never do."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

_LEAST_TOLERANCE = 0.02
_MOST_TOLERANCE = 0.5
_SIGMAS = 4
"""A step is unusual if it is this many standard deviations from the final level, within the two limits above."""
_NEAR_ENOUGH = 0.0025
_SETTLED_AFTER = 3
"""After this many usual steps in a row, warm-up is over, and a slow step is a stall."""
_FEWEST_STEADY = 5
_FEWEST_FOR_NOISE = 6
_DRIFT_OF_A_FEW = 0.1
"""Fewer steps than that give no estimate of the noise, so only this much of a change counts."""
_MEDIAN_MOVE_IN_SIGMAS = 0.954
_ERROR_OF_A_MEDIAN = 1.25
"""The standard error of a median is this many times that of a mean."""


class _Excursion(NamedTuple):
    """Some steps in a row that are all unusually slow, or all unusually quick."""

    start: int
    end: int
    peak: float
    """The largest distance from the level, which is negative for a quick step."""

    def is_repeated_by(self, later: "_Excursion") -> bool:
        is_as_long = 2 * (later.end - later.start) >= self.end - self.start
        return is_as_long and later.peak / self.peak > 0.5

    def begins_a_series(self, later_ones: Sequence["_Excursion"]) -> bool:
        """The first of a series of saves is often much the longest. Its place in the series gives it away."""
        alike = [later for later in later_ones if later.peak / self.peak > 0.1]
        if len(alike) < 2 or self.end - self.start > alike[0].end - alike[0].start:
            return False
        return alike[0].start - self.start == alike[1].start - alike[0].start


def unsettled_steps(seconds: Sequence[float], resolution_s: float = 0) -> int:
    """Return how many of the first steps belong to the warm-up. Steps of a kind that comes again later never do."""
    count = len(seconds)
    fewest_steady = min(_FEWEST_STEADY, max(count - 2, _SETTLED_AFTER))
    if count <= fewest_steady:
        return 0
    last_third = max(count // 3, _SETTLED_AFTER)
    level = median(seconds[-last_third:])
    noise = _noise(seconds)
    tolerance = min(max(_SIGMAS * noise, _LEAST_TOLERANCE * level), _MOST_TOLERANCE * level)
    excursions = _excursions(seconds, level, max(tolerance, 1.5 * resolution_s))
    last = _last_of_warmup(excursions, count, latest_start=count - last_third)
    if last is None:
        return 0

    # A warm-up that fades goes on for a while within the tolerance.
    end = last.end
    direction = 1 if seconds[end - 1] > level else -1
    near_enough = max(noise, _NEAR_ENOUGH * level, 1.5 * resolution_s)
    while end < count and direction * (seconds[end] - level) > near_enough:
        end += 1

    steady = count - end
    is_ramp_to_the_end = end > last.end and steady <= last_third
    if steady < fewest_steady or is_ramp_to_the_end:
        return 0
    return end


def drift(seconds: Sequence[float], resolution_s: float = 0) -> float:
    """Return by what fraction the late steps are slower than the first third, or 0 if noise explains that."""
    third = max(len(seconds) // 3, 1)
    early = median(seconds[:third])
    late = median(seconds[-third:])
    if early <= 0 or late <= 0:
        return 0
    if len(seconds) < _FEWEST_FOR_NOISE:
        limit = _DRIFT_OF_A_FEW * early
        return late / early - 1 if abs(late - early) > max(limit, 1.5 * resolution_s) else 0

    noise = _noise(seconds)
    least = max(_LEAST_TOLERANCE * early, 1.5 * resolution_s)
    # A change that comes too late to move the last third shows in the very last steps: they are like no earlier one.
    last_two = seconds[-2:]
    beyond_the_earlier = max(min(last_two) - max(seconds[:-third]), min(seconds[:-third]) - max(last_two))
    if beyond_the_earlier > max(least, _SIGMAS * noise):
        return median(last_two) / early - 1
    standard_error = _ERROR_OF_A_MEDIAN * noise * (2 / third) ** 0.5
    return late / early - 1 if abs(late - early) > max(least, _SIGMAS * standard_error) else 0


def _noise(seconds: Sequence[float]) -> float:
    """Return a standard deviation from the moves between steps, which a ramp, a shift or a stall hardly changes."""
    moves = [after - before for before, after in pairwise(seconds)]
    usual_move = median(moves)
    around_a_ramp = median([abs(move - usual_move) for move in moves])
    # Steps that alternate have two usual moves, and the median picks one. A ramp's is small beside the steps.
    if abs(usual_move) > _DRIFT_OF_A_FEW * median(seconds):
        return median(map(abs, moves)) / _MEDIAN_MOVE_IN_SIGMAS
    return around_a_ramp / _MEDIAN_MOVE_IN_SIGMAS


def _excursions(seconds: Sequence[float], level: float, tolerance: float) -> list[_Excursion]:
    def side_of(offset: float) -> int:
        return (offset > tolerance) - (offset < -tolerance)

    excursions = []
    start = 0
    for side, group in groupby((value - level for value in seconds), key=side_of):
        offsets = list(group)
        if side:
            excursions.append(_Excursion(start, start + len(offsets), max(offsets, key=abs)))
        start += len(offsets)
    return excursions


def _last_of_warmup(excursions: Sequence[_Excursion], count: int, latest_start: int) -> _Excursion | None:
    """Return the last excursion that comes before the steps have settled, and that no later one repeats."""
    last = None
    previous_end = 0
    for position, excursion in enumerate(excursions):
        if excursion.start - previous_end >= _SETTLED_AFTER or excursion.start >= latest_start:
            break
        # Quick steps that last for over a quarter of the trial were no warm-up: it slowed down.
        if excursion.peak < 0 and excursion.end - excursion.start > max(count / 4, _SETTLED_AFTER):
            break
        later_ones = excursions[position + 1 :]
        if any(map(excursion.is_repeated_by, later_ones)) or excursion.begins_a_series(later_ones):
            break
        last = excursion
        previous_end = excursion.end
    return last
