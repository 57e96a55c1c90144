"""This module estimates how much trials vary, from the repeats of several variants together.

All figures are of the logarithms of costs, so a noise of 0.002 is 0.2%.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import fmean, median
from typing import NamedTuple

from benchmarks.record import Record

LEAST_NOISE = 0.0004
"""No trials are taken to be steadier than this. It is typical of TPU runs in MLPerf Training's logs."""
TIMES_NOISIER = 5
"""A verdict on borrowed noise must hold even if one side is really this many times noisier."""
_CHANCE_OF_A_FALSE_STRAGGLER = 0.001
_CHANCE_OF_A_FALSE_DISAGREEMENT = 0.025


class Scatter(NamedTuple):
    """How far some trials are from their mean."""

    squares: float = 0
    degrees_of_freedom: int = 0

    @classmethod
    def of(cls, logs: Sequence[float]) -> "Scatter":
        if len(logs) < 2:
            return cls()
        mean = fmean(logs)
        return cls(math.fsum((value - mean) ** 2 for value in logs), len(logs) - 1)

    @classmethod
    def at(cls, noise: float, degrees_of_freedom: int) -> "Scatter":
        return cls(noise**2 * degrees_of_freedom, degrees_of_freedom)

    @classmethod
    def pooled(cls, scatters: Iterable["Scatter"]) -> "Scatter":
        squares = 0.0
        degrees_of_freedom = 0
        for scatter in scatters:
            squares += scatter.squares
            degrees_of_freedom += scatter.degrees_of_freedom
        return cls(squares, degrees_of_freedom)

    @property
    def noise(self) -> float:
        """The standard deviation."""
        return max(math.sqrt(self.squares / max(self.degrees_of_freedom, 1)), LEAST_NOISE)

    def exceeds(self, other: "Scatter", chance: float = _CHANCE_OF_A_FALSE_DISAGREEMENT) -> bool:
        """Return whether this is wider than the other's noise would make it, but for `chance`. It is an F-test."""
        if not (self.degrees_of_freedom and other.degrees_of_freedom):
            return False
        limit = _f_quantile(self.degrees_of_freedom, other.degrees_of_freedom, 1 - chance)
        return (self.noise / other.noise) ** 2 > limit


class BorrowedNoise(Record):
    """The noise that a comparison took from other trials than its own."""

    noise: float
    """The standard deviation of one trial's cost, as a fraction."""
    degrees_of_freedom: int
    from_history: int = 0
    """How many of the degrees of freedom are from earlier runs. The others are from this run's other variants."""
    runs: tuple[str, ...] = ()
    """Those earlier runs."""

    @property
    def scatter(self) -> Scatter:
        return Scatter.at(self.noise, self.degrees_of_freedom)


def widest_ordinary_noise(scatters: Sequence[Scatter]) -> float:
    """Return the noise of the widest scatter that the others explain. Any wider one has a straggler, or is erratic.

    At most a third are set aside. If more are wide, that is the noise.
    """
    narrowest_first = sorted(scatters, key=lambda scatter: scatter.noise)
    ordinary_count = len(scatters) - len(scatters) // 3
    ordinary = Scatter.pooled(narrowest_first[:ordinary_count])
    for scatter in narrowest_first[ordinary_count:]:
        if scatter.exceeds(ordinary, _CHANCE_OF_A_FALSE_STRAGGLER / len(scatters)):
            break
        ordinary = Scatter.pooled([ordinary, scatter])
        ordinary_count += 1
    return narrowest_first[ordinary_count - 1].noise if scatters else 0


def without_stragglers(scatters: Sequence[Scatter]) -> list[Scatter]:
    widest = widest_ordinary_noise(scatters)
    return [scatter for scatter in scatters if scatter.noise <= widest]


def scatter_of_single_trials(logs: Sequence[float]) -> Scatter:
    """Return the noise among single trials of variants that are mostly alike.

    The variants that stand out are set aside. Small true differences count as noise, which errs on the safe side.
    """
    middle = median(logs)
    widest = widest_ordinary_noise([Scatter((value - middle) ** 2, 1) for value in logs])
    return Scatter.of([value for value in logs if Scatter((value - middle) ** 2, 1).noise <= widest])


@lru_cache(maxsize=4096)
def _f_quantile(numerator_degrees: int, denominator_degrees: int, probability: float) -> float:
    from scipy.special import fdtri  # SciPy is slow to import.

    return float(fdtri(numerator_degrees, denominator_degrees, probability))
