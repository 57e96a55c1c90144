"""A trial that hits the compile cache starts sooner. This module keeps that from passing for a variant's own merit."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.planning.compile_cache import may_find_a_cache
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.text import counted
from benchmarks.verdicts.caveats import ANY_AMOUNT, Caveat, Doubt
from benchmarks.verdicts.sides import VariantTrials

_FIRST_STEP = "first_step"
_METRICS_WITH_THE_COMPILE = (_FIRST_STEP, "goodput")


class _Outcomes(NamedTuple):
    """How a side's measured trials got their programs. A trial with no cache counts as a miss."""

    hits: int
    unknown: int
    trials: int

    @property
    def least_share(self) -> float:
        return self.hits / self.trials

    @property
    def most_share(self) -> float:
        return (self.hits + self.unknown) / self.trials

    def __str__(self) -> str:
        text = f"{self.hits} of {counted(self.trials, 'trial')}"
        if self.unknown:
            text += f" (for {self.unknown}, the log does not tell)"
        return text


def counts_the_compile(variant: Variant) -> bool:
    """Return whether the compile's time is part of the metric that the variant is compared by."""
    return variant.settings.compare_by in _METRICS_WITH_THE_COMPILE


def has_hit(trial: Summary) -> bool:
    return trial.compile_cache == "hit"


def caveats_of_cache(side: VariantTrials) -> Iterator[Caveat]:
    name = side.variant.name
    error = next((evidence.cache_error for evidence in side.evidence if evidence.cache_error), None)
    if error:
        message = f"JAX could not use the compile cache of {name}, so its trials may take longer to start: {error}"
        yield Caveat(kind="compile_cache_error", message=message)
    if not (side.measured and counts_the_compile(side.variant)):
        return
    outcomes = _outcomes(side)
    if outcomes.unknown or 0 < outcomes.hits < outcomes.trials:
        mixes = "may mix" if outcomes.unknown else "mixes"
        message = (
            f"{name} hit the compile cache in {outcomes}. So its {side.variant.settings.compared_metric.words} "
            f"{mixes} starts that compiled with starts that did not."
        )
        yield Caveat(kind="compile_cache", message=message)


def doubts_of_cache(side: VariantTrials, baseline: VariantTrials) -> Iterator[Doubt]:
    """Yield the doubts about a comparison in which a side hit the cache, or may have."""
    if not (side.measured and baseline.measured):
        return
    if counts_the_compile(side.variant):
        yield from _of_more_hits(side, baseline)
        for doubt in _of_more_hits(baseline, side):
            yield doubt.mirrored()
    if side.variant.settings.compare_by != _FIRST_STEP:
        yield from _of_frozen_autotuning([side, baseline])


def _outcomes(side: VariantTrials) -> _Outcomes:
    unknown = 0
    if side.variant.settings.compare_by == _FIRST_STEP and may_find_a_cache(side.variant.settings):
        unknown = sum(trial.compile_cache is None for trial in side.measured)
    return _Outcomes(sum(map(has_hit, side.measured)), unknown, len(side.measured))


def _of_more_hits(side: VariantTrials, other: VariantTrials) -> Iterator[Doubt]:
    """The side that hit more often seems better than it is."""
    ours = _outcomes(side)
    theirs = _outcomes(other)
    if ours.least_share <= theirs.least_share and ours.most_share <= theirs.most_share:
        return
    message = (
        f"{side.variant.name} hit the compile cache in {ours}, and {other.variant.name} in {theirs}. A trial that hits "
        "does not compile, and so starts sooner."
    )
    if _is_about_the_cache(side.variant, other.variant):
        yield Doubt("compile_cache", message=message)
        return
    message += " Run again so that all hit, or leave the cache out."
    yield Doubt("compile_cache", could_be_worse_by=_most_gain_of_a_hit(other), message=message)


def _is_about_the_cache(one: Variant, other: Variant) -> bool:
    """Where the variants differ in the cache and in nothing else, its effect is what the user asked for."""
    if one.settings.compile_cache == other.settings.compile_cache:
        return False
    return {**one.facts(), "compile_cache": None} == {**other.facts(), "compile_cache": None}


def _most_gain_of_a_hit(side: VariantTrials) -> float:
    """Return the logarithm of the factor by which the side's cost would fall if it had no start-up at all."""
    if side.variant.settings.compare_by == _FIRST_STEP:
        return ANY_AMOUNT
    share = max((trial.time_to_first_step_s or 0) / (trial.elapsed_s or 1) for trial in side.measured)
    return -math.log1p(-share) if share < 1 else ANY_AMOUNT


def _of_frozen_autotuning(sides: Sequence[VariantTrials]) -> Iterator[Doubt]:
    on_gpu = [side for side in sides if side.variant.accelerator.platform == "gpu"]
    names = [side.variant.name for side in on_gpu if any(map(has_hit, side.measured))]
    if names:
        message = (
            f"The trials of {' and '.join(names)} reused a program from the compile cache, and with it one outcome of "
            "XLA's autotuning. The interval leaves out how that varies. Confirm a small difference without the cache."
        )
        yield Doubt("frozen_autotuning", message=message, is_sides_fault=False)
