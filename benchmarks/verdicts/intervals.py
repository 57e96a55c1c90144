"""Is one side faster? The trial is the unit, since the steps within one are not independent.

Costs are compared as logarithms, paired by round so that drift cancels, with Student's t. Each comparison uses only
its own trials: pooling would let a steady variant lend its confidence to an erratic one.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

Verdict = Literal["faster", "slower", "same", "inconclusive"]

FALSE_VERDICT_RATE = 0.05
_HIDDEN_BY_ROUNDING = 1 - math.sqrt(FALSE_VERDICT_RATE)
"""Two values that round alike are within this many units of each other 95 times in 100."""


@dataclass(frozen=True)
class Interval:
    ratio: float
    bounds: tuple[float, float] | None
    """None with fewer than two trials a side."""

    def verdict(self, margin: float) -> Verdict:
        if self.bounds is None:
            return "inconclusive"
        low, high = self.bounds
        if 1 - margin <= low and high <= 1 + margin:
            return "same"
        return "faster" if high < 1 else "slower" if low > 1 else "inconclusive"


def cost_ratio(
    costs: Mapping[int, float], baseline: Mapping[int, float], alpha: float, resolution: float = 0, paired: bool = True
) -> Interval:
    """Costs are by round. `resolution` is the relative difference that rounding in the logs could make by itself."""
    rounds = costs.keys() & baseline.keys()
    sides = [[math.log(cost) for cost in side.values()] for side in (costs, baseline)]
    if paired and len(rounds) >= 2:
        differences = [math.log(costs[it] / baseline[it]) for it in sorted(rounds)]
        effect, spread, freedom = fmean(differences), _variance(differences) / len(rounds), len(rounds) - 1.0
    elif min(map(len, sides)) >= 2:  # Welch's
        effect, parts = fmean(sides[0]) - fmean(sides[1]), [_variance(side) / len(side) for side in sides]
        spread = sum(parts)
        freedom = spread**2 / sum(p**2 / (len(s) - 1) for p, s in zip(parts, sides, strict=True)) if spread else 1
    else:
        return Interval(math.exp(fmean(sides[0]) - fmean(sides[1])), None)

    from scipy.special import stdtrit

    rounding = resolution if effect else resolution * _HIDDEN_BY_ROUNDING
    half_width = max(float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(spread), rounding)
    half_width = min(half_width, 100)  # past this, exp would overflow and say no more
    return Interval(math.exp(effect), (math.exp(effect - half_width), math.exp(effect + half_width)))


def _variance(values: Sequence[float]) -> float:
    """The standard library's works in exact fractions, and a sequential run asks for thousands."""
    mean = fmean(values)
    return math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
