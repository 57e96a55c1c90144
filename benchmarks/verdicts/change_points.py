"""This module finds the lasting shifts in a series of costs, which has one cost for each run.

It works on the logarithms of the costs. It sets outliers aside and cuts the rest into the stretches that fit best.
Then it goes through them from the oldest, and begins a new level only where noise, even noise that drifts, cannot
explain the shift.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from statistics import fmean, median

from benchmarks.verdicts.drift import Change, fit_change

LASTING = 3
"""The fewest runs that make a level."""
WINDOW = 60
"""The most runs on each side of a shift that it is judged by."""

_FALSE_RATE = 0.015
"""This is divided by the number of runs that a test has to go by. bench/change_points.py gives the resulting rates."""
_FALSE_RATE_AT_THE_MARGIN = 0.01
_SECOND_LOOK = 4
_OUTLIER_SIGMAS = 5
_MOST_OUTLIERS = 0.1
"""If more than this share of the runs are far from their neighbours, then that is the series' noise."""
_LEAST_NOISE = 0.001
_MEDIAN_MOVE_IN_SIGMAS = 0.954
"""The median distance between two draws from a normal distribution."""
_LONGEST_STRETCH = 4 * WINDOW
"""This keeps the search for cuts linear in time. A longer level is put together again from its stretches."""


@dataclass(frozen=True)
class Level:
    runs: Sequence[int]
    """The positions of its runs in the series, without outliers."""
    logs: Sequence[float]

    @cached_property
    def cost(self) -> float:
        return math.exp(fmean(self.logs))

    def part(self, start: int | None, end: int | None = None) -> "Level":
        return Level(self.runs[start:end], self.logs[start:end])

    def before(self, run: int) -> "Level":
        return self.part(0, bisect_left(self.runs, run))

    def since(self, run: int) -> "Level":
        return self.part(bisect_left(self.runs, run))


class Levels:
    def __init__(self, costs: Sequence[float], margin: float, resolution: float = 0, series: int = 1) -> None:
        """A shift within `margin` does not count. `resolution` is the relative difference that rounding could make.

        `series` is how many series are judged together. They share one rate of false shifts.
        """
        self._options = (margin, resolution, series)
        logs = [math.log(cost) for cost in costs]
        self._false_rate = _FALSE_RATE / series
        self.least_shift = math.log1p(max(margin, resolution))
        distances = _distances_from_neighbours(logs)
        self.noise = max(_rough_noise(logs), _noise_of_frequent_outliers(distances), _LEAST_NOISE)
        """A rough standard deviation of the logarithms."""
        kept = [run for run, distance in enumerate(distances) if distance <= _OUTLIER_SIGMAS * self.noise]
        everything = Level(kept, [logs[run] for run in kept])
        self.levels: list[Level] = []
        for start, end in pairwise([0, *_best_cuts(everything.logs, self.noise), len(kept)]):
            self._add(everything.part(start, end))

    def refitted(self, costs: Sequence[float]) -> "Levels":
        """Return the levels of other costs, as a second look at the same runs. That gets a lower false rate."""
        margin, resolution, series = self._options
        return Levels(costs, margin, resolution, _SECOND_LOOK * series)

    def is_slower(self, later: Level, than: Level, allowed: float = 0, leniency: float = 1) -> bool:
        """Return whether the later runs are slower than the earlier ones, by more than the margin and the noise.

        `allowed` is a slowdown, as a logarithm, that does not count. `leniency` multiplies the false rate.
        """
        if math.log(later.cost / than.cost) <= allowed + self.least_shift:
            return False
        return self._is_real(self._shift(than, later, direction=1), allowed, leniency)

    def rise_within(self, level: Level, least: float) -> float | None:
        """Return the ratio by which the cost has crept up within the level, if that is surely more than `least`."""
        span = level.runs[-1] - level.runs[0]
        progress = [(run - level.runs[0]) / span for run in level.runs]
        change = fit_change(level.runs, level.logs, [0] * len(progress), progress, _LEAST_NOISE)
        if not self._is_real(change, allowed=0) or change.chance_of_at_most(least) > _FALSE_RATE_AT_THE_MARGIN:
            return None
        return math.exp(change.weights @ change.sizes)

    def _add(self, stretch: Level) -> None:
        """Join the stretch to the last level, and then cut that in two if it holds a real shift."""
        if not self.levels:
            self.levels.append(stretch)
            return
        last = self.levels.pop()
        joined = Level([*last.runs, *stretch.runs], [*last.logs, *stretch.logs])
        # The shift may have begun before this stretch, with too few runs to be sure of it then.
        skipped = max(len(last.runs) - WINDOW, 0)
        cut = skipped + _best_cut(joined.logs[skipped:])
        before = joined.part(0, cut)
        after = joined.part(cut)
        shift = math.log(after.cost / before.cost)
        direction = math.copysign(1, shift)
        if abs(shift) > self.least_shift and self._is_real(self._shift(before, after, direction), allowed=0):
            self.levels += [before, after]
        else:
            self.levels.append(joined)

    def _shift(self, before: Level, after: Level, direction: float) -> Change:
        """Fit the shift between two levels. If they are short, the other levels help to show the noise."""
        before = before.part(-WINDOW)
        after = after.part(0, WINDOW)
        rows = [(run, log, 0, 0.0) for run, log in zip(before.runs, before.logs, strict=True)]
        rows += [(run, log, 0, direction) for run, log in zip(after.runs, after.logs, strict=True)]
        for group, level in enumerate(reversed(self.levels), start=1):
            if len(rows) >= WINDOW:
                break
            if not level.runs[0] <= before.runs[0] <= level.runs[-1]:
                other = level.before(after.runs[0]).part(len(rows) - WINDOW)
                rows += [(run, log, group, 0.0) for run, log in zip(other.runs, other.logs, strict=True)]
        runs, logs, groups, shape = zip(*sorted(rows), strict=True)
        return fit_change(runs, logs, groups, shape, _LEAST_NOISE)

    def _is_real(self, change: Change, allowed: float, leniency: float = 1) -> bool:
        false_rate = leniency * self._false_rate / min(change.degrees_of_freedom, WINDOW)
        if change.chance_of_at_most(allowed) > false_rate:
            return False
        return change.chance_of_at_most(allowed + self.least_shift) < _FALSE_RATE_AT_THE_MARGIN


def _rough_noise(logs: Sequence[float]) -> float:
    """Return a standard deviation from the median move between runs, which shifts and outliers hardly change."""
    moves = [abs(after - before) for before, after in pairwise(logs)]
    if not moves:
        return 0
    return median(moves) / _MEDIAN_MOVE_IN_SIGMAS


def _noise_of_frequent_outliers(distances: Sequence[float]) -> float:
    """Return a noise that is large enough to keep frequent outliers, such as runs with a stall, within the levels."""
    # The last runs are not counted, because they may be the start of a shift.
    settled = sorted(distances[: 1 - LASTING], reverse=True)
    most_outliers = max(int(_MOST_OUTLIERS * len(settled)), 2)
    if len(settled) <= most_outliers:
        return 0
    return settled[most_outliers] / 2


def _distances_from_neighbours(logs: Sequence[float]) -> list[float]:
    """Return each run's distance from the running median, which follows only a shift that lasts."""
    width = 2 * LASTING - 1
    if len(logs) < width:
        return [0] * len(logs)
    distances = []
    for run, log in enumerate(logs):
        start = max(run - width // 2, 0)
        start = min(start, len(logs) - width)
        distances.append(abs(log - median(logs[start : start + width])))
    return distances


def _best_cut(logs: Sequence[float]) -> int:
    """Return the one cut that leaves the least squares, with enough runs for a level on each side."""
    mean = fmean(logs)
    sums = [0, *accumulate(log - mean for log in logs)]
    cuts = range(LASTING, len(logs) - LASTING + 1)
    return max(cuts, key=lambda cut: sums[cut] ** 2 / (cut * (len(logs) - cut)))


def _best_cuts(logs: Sequence[float], noise: float) -> list[int]:
    """This is optimal partitioning (Jackson et al., 2005): least squares, with Schwarz's penalty for each cut."""
    if len(logs) < 2 * LASTING:
        return []
    import numpy as np

    sums = np.concatenate(([0], np.cumsum((np.array(logs) - logs[0]) / noise)))
    penalty = 2 * math.log(len(logs))
    positions = np.arange(len(sums))
    least_loss = np.full(len(sums), np.inf)
    least_loss[0] = 0
    last_cut = [0] * len(sums)
    for end in range(LASTING, len(sums)):
        starts = slice(max(end - _LONGEST_STRETCH, 0), end - LASTING + 1)
        losses = least_loss[starts] - (sums[end] - sums[starts]) ** 2 / (end - positions[starts])
        best = int(losses.argmin())
        last_cut[end] = starts.start + best
        least_loss[end] = losses[best] + penalty

    cuts: list[int] = []
    cut = last_cut[len(logs)]
    while cut:
        cuts.append(cut)
        cut = last_cut[cut]
    return cuts[::-1]
