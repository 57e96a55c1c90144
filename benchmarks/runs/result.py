"""A run's result: what `--json` prints, and what tables and reports are made from."""

from collections.abc import Iterable, Sequence
from statistics import geometric_mean
from typing import Any, Self

from pydantic import Field

from benchmarks.loop.conclusion import Effect, Statement
from benchmarks.record import Record
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.verdicts.compare import Comparison, VariantTrials

STAND_IN_NOTE = (
    "The stand-in is one plain JAX process that drives all the devices. It is not Pathways, whose servers exist only "
    "as Google's images, and its figures say nothing about Pathways or TPUs."
)


class VariantResult(Record):
    """Figures are geometric means over the trials that succeeded."""

    name: str
    settings: dict[str, Any]
    """Its value on each axis."""
    accelerator: str
    chips: int
    stand_in: bool
    image: str | None
    flags: dict[str, list[str]]
    """By role."""
    step_time_s: float | None
    tokens_per_s_per_chip: float | None
    tflops_per_chip: float | None
    mfu: float | None
    time_to_first_step_s: float | None
    trials: Sequence[Summary]
    vs_baseline: Comparison | None
    expected_step_time_s: float | None = None
    """By `slicebench estimate`, like the next two, where it can tell."""
    expected_step_time_range_s: tuple[float, float] | None = None
    ideal_step_time_s: float | None = None

    @classmethod
    def of(cls, side: VariantTrials, comparison: Comparison | None) -> Self:
        variant, flags = side.variant, side.variant.flags.flags
        figures = ("step_time_s", "tokens_per_s_per_chip", "tflops_per_chip", "mfu", "time_to_first_step_s")
        return cls(
            name=variant.name,
            settings=variant.axes,
            accelerator=variant.settings.accelerator,
            chips=variant.chips,
            stand_in=variant.stand_in,
            image=variant.settings.image,
            flags={
                role: [it.text for it in flags if it.role == role] for role in dict.fromkeys(it.role for it in flags)
            },
            trials=side.trials,
            vs_baseline=comparison,
            **{name: _typical(getattr(trial, name) for trial in side.measured) for name in figures},
            **_estimated(variant),
        )


class RunResult(Record):
    run: str
    recipe: str
    created: float
    state: str
    """running, finished, cancelled, or unfinished: trials are left, and no client drives them."""
    ok: bool
    """False if anything failed that should not have. This decides the exit status."""
    variants: Sequence[VariantResult]
    notes: Sequence[str] = ()
    answer: Sequence[str] = ()
    """An experiment's conclusion, in sentences."""
    findings: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """The same as data. In JSON, these keys stand at the top level."""
    statements: Sequence[Statement] = Field(default=(), exclude=True)
    """The lines of `answer`, as sentences and the lists that belong to them."""
    summary: Sequence[str] = Field(default=(), exclude=True)
    """Whole sentences with which a report on an experiment opens. It is empty where the verdicts are the answer."""
    effects: Sequence[Effect] = Field(default=(), exclude=True)
    """The table of an ablation, with the largest effect first. It is empty for any other run."""

    def as_json(self) -> dict[str, Any]:
        return {**self.model_dump(mode="json"), **self.findings}


def _estimated(variant: Variant) -> dict[str, Any]:
    if variant.accelerator.chip is None:
        return {}
    from benchmarks.estimates.variants import estimate_if_any

    if (estimate := estimate_if_any(variant)) is None:
        return {}
    return {
        "expected_step_time_s": estimate.step_time_s,
        "expected_step_time_range_s": estimate.step_time_range_s,
        "ideal_step_time_s": estimate.ideal.total,
    }


def _typical(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    if len(set(known)) == 1:
        return known[0]
    return geometric_mean(known) if known else None
