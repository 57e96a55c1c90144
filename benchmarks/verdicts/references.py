"""Hold a variant's figures against published ones. A published figure has no trials, so this gives no verdict."""

from collections.abc import Mapping
from typing import Self

from benchmarks.record import Record
from benchmarks.spec.keys.reference import FIGURES, Reference


class AgainstReference(Record):
    """The recipe's `reference`, and how far the measured figures are from it."""

    step_time_s: float | None
    tokens_per_s_per_chip: float | None
    tflops_per_chip: float | None
    mfu: float | None
    source: str | None
    difference: dict[str, float]
    """For each figure that is both published and measured, the fraction by which the measured one is higher."""

    @classmethod
    def of(cls, reference: Reference, measured: Mapping[str, float | None]) -> Self:
        published = reference.model_dump()
        difference = {}
        for name in FIGURES:
            measured_value = measured[name]
            if published[name] and measured_value:
                difference[name] = measured_value / published[name] - 1
        return cls(**published, difference=difference)
