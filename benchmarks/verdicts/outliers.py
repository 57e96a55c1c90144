"""This module finds a trial that is far from the others of its variant."""

import math
from statistics import median, stdev
from typing import NamedTuple

from benchmarks.store.records import Summary
from benchmarks.verdicts.cost import cost_rule
from benchmarks.verdicts.intervals import t_quantile
from benchmarks.verdicts.sides import VariantTrials

_FEWEST_TRIALS = 3
_NEAR = math.log(1.03)
"""A trial within this distance of the median is never an outlier."""
_FAR = math.log(1.12)
_SIGMAS_IF_FAR = 6
_CERTAINTY_IF_NEARER = 0.9999


class Outlier(NamedTuple):
    trial: Summary
    ratio: float
    """Its cost over the median cost."""


def outliers(side: VariantTrials) -> list[Outlier]:
    """Return the trials that the spread of the others cannot explain. They are always fewer than half."""
    trials = side.measured
    if len(trials) < _FEWEST_TRIALS:
        return []
    rule = cost_rule(side.variant, trials)
    trials = [trial for trial in trials if rule.has_cost(trial)]
    logs = [math.log(rule.cost(trial)) for trial in trials]
    middle = median(logs or [0])
    farthest_first = sorted(range(len(logs)), key=lambda position: -abs(logs[position] - middle))
    for count in range((len(logs) - 1) // 2, 0, -1):
        least_distance = abs(logs[farthest_first[count - 1]] - middle)
        if _stands_out(least_distance, [logs[position] for position in farthest_first[count:]], count):
            suspects = sorted(farthest_first[:count])
            return [Outlier(trials[position], math.exp(logs[position] - middle)) for position in suspects]
    return []


def _stands_out(distance: float, others: list[float], suspects: int) -> bool:
    if distance <= _NEAR:
        return False
    spread = stdev(others)
    if distance > _FAR:
        return distance > _SIGMAS_IF_FAR * spread
    return suspects == 1 and distance > t_quantile(len(others) - 1, _CERTAINTY_IF_NEARER) * spread
