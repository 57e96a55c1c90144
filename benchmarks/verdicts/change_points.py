"""This module finds the lasting shifts in a series of costs, which has one cost for each run.

It works on the logarithms of the costs. It sets outliers aside and cuts the rest into the levels that fit best. Then it
undoes the weakest cut, again and again, until every cut passes a t-test. That test is corrected for the number of
places where the cut could have been.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

from benchmarks.verdicts.intervals import t_quantile

LASTING = 3
"""The fewest runs that make a level."""

_CUT_ALPHA = 0.05
"""The test is one-sided. The other safeguards keep false shifts well below this rate: see bench/change_points.py."""
_RUN_ALPHA = 0.001
_OUTLIER_SIGMAS = 5
_LEAST_NOISE = 0.001
_MEDIAN_MOVE_IN_SIGMAS = 0.954
"""The median distance between two draws from a normal distribution."""


@dataclass(frozen=True)
class Level:
    runs: Sequence[int]
    """The positions of its runs in the series, without outliers."""
    logs: Sequence[float]

    @property
    def cost(self) -> float:
        return math.exp(fmean(self.logs))


class Levels:
    def __init__(self, costs: Sequence[float], margin: float, resolution: float = 0) -> None:
        """A shift within `margin` does not count. `resolution` is the relative difference that rounding could make."""
        self._logs = [math.log(cost) for cost in costs]
        self._least_shift = math.log1p(max(margin, resolution))
        noise = max(_rough_noise(self._logs), _LEAST_NOISE)
        self._kept = _without_outliers(self._logs, noise)
        cuts = _best_cuts([self._logs[run] for run in self._kept], noise)
        self._cut_at(cuts)
        while cuts:
            strengths = [self._strength(before, after) for before, after in pairwise(self.levels)]
            weakest = min(strengths)
            if weakest > self._least_strength():
                break
            del cuts[strengths.index(weakest)]
            self._cut_at(cuts)

    def is_slower(self, level: Level, than: Level) -> bool:
        return level.cost > than.cost and self._strength(level, than) > self._least_strength()

    def are_slow(self, costs: Sequence[float], than: Level) -> bool:
        """Return whether further runs are each beyond the margin, and together slower than noise can explain."""
        if len(than.runs) < LASTING:
            return False
        # Only the fastest of them counts, so that one outlier cannot make them all look slow.
        least_excess = math.log(min(costs) / than.cost)
        standard_error = self._noise * math.sqrt(1 / len(costs) + 1 / len(than.runs))
        within_noise = t_quantile(self._degrees_of_freedom, 1 - _RUN_ALPHA) * standard_error
        return least_excess > max(self._least_shift, within_noise)

    def _cut_at(self, cuts: Sequence[int]) -> None:
        self.levels: list[Level] = []
        squares: list[float] = []
        for start, end in pairwise([0, *cuts, len(self._kept)]):
            runs = self._kept[start:end]
            logs = [self._logs[run] for run in runs]
            self.levels.append(Level(runs, logs))
            mean = fmean(logs)
            squares.extend((log - mean) ** 2 for log in logs)
        self._degrees_of_freedom = max(len(self._kept) - len(self.levels), 1)
        self._noise = max(math.sqrt(sum(squares) / self._degrees_of_freedom), _LEAST_NOISE)

    def _strength(self, one: Level, other: Level) -> float:
        """Return Student's t without each level's most extreme run, so that no single run makes a shift."""
        low, high = sorted((one.logs, other.logs), key=fmean)
        if fmean(high) - fmean(low) <= self._least_shift:
            return 0
        gap = fmean(sorted(high)[:-1]) - fmean(sorted(low)[1:])
        return gap / self._noise / math.sqrt(1 / len(low) + 1 / len(high))

    def _least_strength(self) -> float:
        return t_quantile(self._degrees_of_freedom, 1 - _CUT_ALPHA / len(self._logs))


def _rough_noise(logs: Sequence[float]) -> float:
    """Return a standard deviation from the median move between runs, which shifts and outliers hardly change."""
    moves = [abs(after - before) for before, after in pairwise(logs)]
    if not moves:
        return 0
    return median(moves) / _MEDIAN_MOVE_IN_SIGMAS


def _without_outliers(logs: Sequence[float], noise: float) -> list[int]:
    """Return the positions of the runs near the running median, which follows only a shift that lasts."""
    width = 2 * LASTING - 1
    if len(logs) < width:
        return list(range(len(logs)))
    kept = []
    for run, log in enumerate(logs):
        start = max(run - width // 2, 0)
        start = min(start, len(logs) - width)
        usual = median(logs[start : start + width])
        if abs(log - usual) <= _OUTLIER_SIGMAS * noise:
            kept.append(run)
    return kept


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
        starts = slice(end - LASTING + 1)
        losses = least_loss[starts] + penalty - (sums[end] - sums[starts]) ** 2 / (end - positions[starts])
        last_cut[end] = int(losses.argmin())
        least_loss[end] = losses[last_cut[end]]

    cuts: list[int] = []
    cut = last_cut[len(logs)]
    while cut:
        cuts.insert(0, cut)
        cut = last_cut[cut]
    return cuts
