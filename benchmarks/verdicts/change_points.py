"""Lasting shifts in a series of costs, one for each run.

Costs are taken as logarithms. Outliers are set aside, the rest is cut into the levels that fit best, and then the
weakest cut is undone until each that is left passes a t-test that is corrected for the places it could have been.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

LASTING = 3
"""The fewest runs that make a level."""

_CUT_ALPHA = 0.05
"""One-sided. The other safeguards keep the rate of false shifts well below it: see bench/change_points.py."""
_RUN_ALPHA = 0.001
_OUTLIER_SIGMAS = 5
_LEAST_NOISE = 0.001


@dataclass(frozen=True)
class Level:
    runs: Sequence[int]
    """Places in the series, without its outliers."""
    logs: Sequence[float]

    @property
    def cost(self) -> float:
        return math.exp(fmean(self.logs))


class Levels:
    def __init__(self, costs: Sequence[float], margin: float, resolution: float = 0) -> None:
        """Shifts within `margin` are none. `resolution` is the relative difference that rounding could make."""
        self._logs, self._least_shift = [math.log(cost) for cost in costs], math.log1p(max(margin, resolution))
        noise = max(_rough_noise(self._logs), _LEAST_NOISE)
        self._kept = _without_outliers(self._logs, noise)
        cuts = _best_cuts([self._logs[run] for run in self._kept], noise)
        self._cut_at(cuts)
        while cuts:
            strength, weakest = min((self._strength(*pair), n) for n, pair in enumerate(pairwise(self.levels)))
            if strength > self._critical(_CUT_ALPHA / len(costs)):
                break
            del cuts[weakest]
            self._cut_at(cuts)

    def is_slower(self, level: Level, than: Level) -> bool:
        sure = self._strength(level, than) > self._critical(_CUT_ALPHA / len(self._logs))
        return sure and level.cost > than.cost

    def are_slow(self, costs: Sequence[float], than: Level) -> bool:
        """Whether further runs are each beyond the margin, and together slower than noise can explain."""
        if len(than.runs) < LASTING:
            return False
        excess = [math.log(cost / than.cost) for cost in costs]
        error = self._noise * math.sqrt(1 / len(costs) + 1 / len(than.runs))
        # Each counts for no more than the least, so that one outlier cannot carry the others.
        return min(excess) > max(self._least_shift, self._critical(_RUN_ALPHA) * error)

    def _cut_at(self, cuts: Sequence[int]) -> None:
        parts = (self._kept[start:end] for start, end in pairwise([0, *cuts, len(self._kept)]))
        self.levels = [Level(runs, [self._logs[run] for run in runs]) for runs in parts]
        means = [fmean(level.logs) for level in self.levels]
        squares = sum((log - mean) ** 2 for level, mean in zip(self.levels, means, strict=True) for log in level.logs)
        self._freedom = max(len(self._kept) - len(self.levels), 1)
        self._noise = max(math.sqrt(squares / self._freedom), _LEAST_NOISE)

    def _strength(self, one: Level, other: Level) -> float:
        """Student's t, without the run of each level that helps most, so that no single run makes a shift."""
        low, high = sorted((one.logs, other.logs), key=fmean)
        if fmean(high) - fmean(low) <= self._least_shift:
            return 0
        gap = fmean(sorted(high)[:-1]) - fmean(sorted(low)[1:])
        return gap / self._noise / math.sqrt(1 / len(low) + 1 / len(high))

    def _critical(self, alpha: float) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(self._freedom, 1 - alpha))


def _rough_noise(logs: Sequence[float]) -> float:
    """A standard deviation from the median move between runs, which shifts and outliers hardly touch."""
    return median([abs(b - a) for a, b in pairwise(logs)] or [0]) / 0.954


def _without_outliers(logs: Sequence[float], noise: float) -> list[int]:
    """A running median follows a shift that lasts, and passes by a shorter one."""
    width = 2 * LASTING - 1
    if len(logs) < width:
        return list(range(len(logs)))
    starts = (min(max(run - width // 2, 0), len(logs) - width) for run in range(len(logs)))
    usual = [median(logs[start : start + width]) for start in starts]
    return [run for run, log in enumerate(logs) if abs(log - usual[run]) <= _OUTLIER_SIGMAS * noise]


def _best_cuts(logs: Sequence[float], noise: float) -> list[int]:
    """Optimal partitioning (Jackson et al., 2005): least squares, with Schwarz's penalty for each cut."""
    if len(logs) < 2 * LASTING:
        return []
    import numpy as np

    sums = np.concatenate(([0], np.cumsum((np.array(logs) - logs[0]) / noise)))
    penalty, places = 2 * math.log(len(logs)), np.arange(len(sums))
    best, last_cut = np.full(len(sums), np.inf), [0] * len(sums)
    best[0] = 0
    for end in range(LASTING, len(sums)):
        starts = slice(end - LASTING + 1)
        losses = best[starts] + penalty - (sums[end] - sums[starts]) ** 2 / (end - places[starts])
        last_cut[end] = int(losses.argmin())
        best[end] = losses[last_cut[end]]
    cuts = [len(logs)]
    while cut := last_cut[cuts[0]]:
        cuts.insert(0, cut)
    return cuts[:-1]
