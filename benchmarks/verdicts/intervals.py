"""This module gives the ratio of two sides' costs, its confidence interval, and the verdict that follows.

Each trial counts as one observation, because the steps within a trial are not independent. Costs are compared as
logarithms with Student's t, and are paired by round so that drift cancels. `cost_ratio` uses only the two sides'
own trials, since a steady variant would make the interval of an erratic one too narrow. `borrowed_ratio` does take the
noise of others, and guards against that.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from benchmarks.verdicts.noise import Scatter

Verdict = Literal["faster", "slower", "same", "inconclusive"]
UNBOUNDED_RATIO = 1000
"""From this ratio on, the end of an interval says nothing, and is shown as `any`."""

FALSE_VERDICT_RATE = 0.05
_HIDDEN_BY_ROUNDING = 1 - math.sqrt(FALSE_VERDICT_RATE)
"""Two values that round alike are within this many units of each other 95 times in 100."""
_FLOAT_ERROR = 1e-9
_WIDEST_HALF_WIDTH = 100
"""A wider interval would say no more, and `exp` would overflow."""


@dataclass(frozen=True)
class Interval:
    ratio: float
    bounds: tuple[float, float] | None
    """None when a side has fewer than two trials."""

    def at_least(self, half_width: float) -> "Interval":
        """Return the interval, widened if need be to this half-width of its logarithm."""
        if self.bounds is None:
            return self
        low, high = self.bounds
        factor = math.exp(half_width)
        return Interval(self.ratio, (min(low, self.ratio / factor), max(high, self.ratio * factor)))

    def verdict(self, margin: float) -> Verdict:
        if self.bounds is None:
            return "inconclusive"
        low, high = self.bounds
        if 1 - margin <= low and high <= 1 + margin:
            return "same"
        if high < 1:
            return "faster"
        if low > 1:
            return "slower"
        return "inconclusive"


class _Estimate(NamedTuple):
    mean: float
    variance_of_mean: float
    degrees_of_freedom: float


def cost_ratio(
    costs: Mapping[int, float], baseline: Mapping[int, float], alpha: float, resolution: float = 0, paired: bool = True
) -> Interval:
    """Return the ratio of `costs` to `baseline`, with its interval. The keys of both are rounds.

    `resolution` is the relative difference that rounding in the logs could make by itself.
    """
    shared_rounds = sorted(costs.keys() & baseline.keys())
    logs = [math.log(cost) for cost in costs.values()]
    baseline_logs = [math.log(cost) for cost in baseline.values()]
    if paired and len(shared_rounds) >= 2:
        log_ratio = _paired([math.log(costs[number] / baseline[number]) for number in shared_rounds])
    elif len(logs) >= 2 and len(baseline_logs) >= 2:
        log_ratio = _unpaired(logs, baseline_logs)
    else:
        return Interval(math.exp(fmean(logs) - fmean(baseline_logs)), None)

    rounding = resolution
    if abs(log_ratio.mean) < _FLOAT_ERROR:
        rounding *= _HIDDEN_BY_ROUNDING
    half_width = t_quantile(log_ratio.degrees_of_freedom, 1 - alpha / 2) * math.sqrt(log_ratio.variance_of_mean)
    half_width = max(half_width, rounding)
    half_width = min(half_width, _WIDEST_HALF_WIDTH)
    low = math.exp(log_ratio.mean - half_width)
    high = math.exp(log_ratio.mean + half_width)
    return Interval(math.exp(log_ratio.mean), (low, high))


def borrowed_ratio(
    costs: Mapping[int, float], baseline: Mapping[int, float], alpha: float, borrowed: Scatter
) -> Interval:
    """Return the ratio with an interval that goes by the noise of other trials. The keys of both are rounds.

    There is no interval unless each side agrees with itself: it needs two trials, no further apart than that noise
    explains. A side that is a little noisier counts with its own noise.
    """
    shared_rounds = sorted(costs.keys() & baseline.keys())
    if len(shared_rounds) < 2:
        return Interval(cost_ratio(costs, baseline, alpha).ratio, None)
    mean = fmean(math.log(costs[number] / baseline[number]) for number in shared_rounds)
    scatters = [Scatter.of([math.log(cost) for cost in side.values()]) for side in (costs, baseline)]
    if any(scatter.exceeds(borrowed) for scatter in scatters):
        return Interval(math.exp(mean), None)
    variance_of_mean = sum(max(scatter.noise, borrowed.noise) ** 2 for scatter in scatters) / len(shared_rounds)
    half_width = t_quantile(borrowed.degrees_of_freedom, 1 - alpha / 2) * math.sqrt(variance_of_mean)
    half_width = min(half_width, _WIDEST_HALF_WIDTH)
    return Interval(math.exp(mean), (math.exp(mean - half_width), math.exp(mean + half_width)))


def mean_difference(
    values: Mapping[int, float], baseline: Mapping[int, float], alpha: float, paired: bool
) -> tuple[float, float | None]:
    """Return how far the mean of `values` is above the baseline's, and half the width of its interval.

    The keys of both are rounds, and they must be the same if `paired`. One value on a side gives no interval.
    """
    if min(len(values), len(baseline)) < 2:
        return fmean(values.values()) - fmean(baseline.values()), None
    if paired:
        estimate = _paired([values[number] - baseline[number] for number in values])
    else:
        estimate = _unpaired(list(values.values()), list(baseline.values()))
    return estimate.mean, t_quantile(estimate.degrees_of_freedom, 1 - alpha / 2) * math.sqrt(estimate.variance_of_mean)


def t_quantile(degrees_of_freedom: float, probability: float) -> float:
    """Return a quantile of Student's t. SciPy is slow to import, so it loads only here."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, probability))


def _paired(differences: Sequence[float]) -> _Estimate:
    return _Estimate(fmean(differences), _variance_of_mean(differences), len(differences) - 1)


def _unpaired(values: Sequence[float], baseline: Sequence[float]) -> _Estimate:
    """This is Welch's test, which lets the two sides have different variances."""
    mean = fmean(values) - fmean(baseline)
    ours = _variance_of_mean(values)
    theirs = _variance_of_mean(baseline)
    total = ours + theirs
    if total == 0:
        return _Estimate(mean, 0, 1)
    degrees_of_freedom = total**2 / (ours**2 / (len(values) - 1) + theirs**2 / (len(baseline) - 1))
    return _Estimate(mean, total, degrees_of_freedom)


def _variance_of_mean(values: Sequence[float]) -> float:
    """`statistics.variance` works in exact fractions, which is too slow for the thousands that a run may need."""
    mean = fmean(values)
    variance = math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
    return variance / len(values)
