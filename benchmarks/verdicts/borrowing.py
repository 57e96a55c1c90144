"""This module lends a comparison the noise of other trials, and says when a verdict may rest on that."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from benchmarks.spec.variant import Variant
from benchmarks.store.records import Past
from benchmarks.verdicts.compare import Comparison
from benchmarks.verdicts.intervals import t_quantile
from benchmarks.verdicts.noise import TIMES_NOISIER, BorrowedNoise, Scatter, widest_ordinary_noise
from benchmarks.verdicts.sides import VariantTrials

FEWEST_DEGREES_OF_FREEDOM = 3
USUAL_CERTAINTY = 0.975


class _Lenders(NamedTuple):
    """All that is known of the noise of one kind of trial."""

    by_variant: dict[str, Scatter]
    screen: Scatter
    past: Past
    has_stragglers: bool


class NoisePool:
    """The noise that a run's variants and its recipe's history have shown. Only trials of one kind are pooled."""

    def __init__(
        self, sides: Iterable[VariantTrials], past: Mapping[str, Past], screens: Mapping[str, Scatter] | None = None
    ) -> None:
        """`screens` has the noise among single trials, for each kind of trial."""
        self._past = past
        self._screens = screens or {}
        self._scatters: dict[str, dict[str, Scatter]] = {}
        for side in sides:
            scatter = Scatter.of(side.log_costs)
            if scatter.degrees_of_freedom:
                self._scatters.setdefault(side.variant.kind_of_trial, {})[side.variant.name] = scatter
        self._lenders_by_kind: dict[str, _Lenders] = {}

    def noise_for(self, variant: Variant, baseline: Variant) -> BorrowedNoise | None:
        """Return the noise that other trials than these two's have shown, or None if they show too little."""
        found = []
        for kind in dict.fromkeys([variant.kind_of_trial, baseline.kind_of_trial]):
            noise = self._noise_of(kind, but={variant.name, baseline.name})
            if noise.degrees_of_freedom < FEWEST_DEGREES_OF_FREEDOM:
                return None
            found.append(noise)
        return max(found, key=lambda noise: noise.noise)

    def has_stragglers(self, variant: Variant) -> bool:
        """Return whether trials of this variant's kind have been far from their repeats, in this run or before."""
        return self._lenders(variant.kind_of_trial).has_stragglers

    def _noise_of(self, kind: str, but: set[str]) -> BorrowedNoise:
        lenders = self._lenders(kind)
        of_variants = [scatter for name, scatter in lenders.by_variant.items() if name not in but]
        today = Scatter.pooled(of_variants)
        # A screen in which many parts had an effect shows more than the noise.
        if today.degrees_of_freedom < FEWEST_DEGREES_OF_FREEDOM or not lenders.screen.exceeds(today):
            today = Scatter.pooled([today, lenders.screen])
        history = Scatter.at(lenders.past.noise, lenders.past.degrees_of_freedom)
        if today.exceeds(history):  # The machines are not what they were.
            history = Scatter()
        both = Scatter.pooled([today, history])
        return BorrowedNoise(
            noise=both.noise,
            degrees_of_freedom=both.degrees_of_freedom,
            from_history=history.degrees_of_freedom,
            runs=lenders.past.runs if history.degrees_of_freedom else (),
        )

    def _lenders(self, kind: str) -> _Lenders:
        if kind not in self._lenders_by_kind:
            scatters = self._scatters.get(kind, {})
            past = self._past.get(kind, Past())
            widest = widest_ordinary_noise(list(scatters.values()))
            ordinary = {name: scatter for name, scatter in scatters.items() if scatter.noise <= widest}
            has_stragglers = past.has_stragglers or len(ordinary) < len(scatters)
            self._lenders_by_kind[kind] = _Lenders(ordinary, self._screens.get(kind, Scatter()), past, has_stragglers)
        return self._lenders_by_kind[kind]


def is_beyond_doubt(comparison: Comparison, alpha: float, margin: float, certainty: float = USUAL_CERTAINTY) -> bool:
    """Return whether a verdict on borrowed noise may stand. `alpha` is that of its interval.

    The interval must be wholly inside the margin or wholly beyond it. A difference must also be too large for a side
    that is much noisier than it seems, since two trials of such a side often agree by chance.
    """
    low, high = comparison.ci95
    borrowed = comparison.borrowed_noise
    if not (low and high and borrowed and comparison.ratio) or comparison.verdict == "inconclusive":
        return False
    if comparison.verdict == "same":
        return True
    if low <= 1 + margin and high >= 1 - margin:
        return False
    return survives_a_noisier_side(comparison, alpha, certainty)


def survives_a_noisier_side(comparison: Comparison, alpha: float, certainty: float) -> bool:
    """Return whether chance could not give the difference, even if one side were much noisier than it seems."""
    low, high = comparison.ci95
    borrowed = comparison.borrowed_noise
    assert low and high and borrowed and comparison.ratio
    standard_error = math.log(high / low) / 2 / t_quantile(borrowed.degrees_of_freedom, 1 - alpha / 2)
    error_if_noisier = standard_error * math.sqrt((TIMES_NOISIER**2 + 1) / 2)
    return abs(math.log(comparison.ratio)) > t_quantile(borrowed.degrees_of_freedom, certainty) * error_if_noisier
