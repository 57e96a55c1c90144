"""This module defines a run's result. `--json` prints it, and tables and reports are made from it."""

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
    """This is one variant's result. Its figures are geometric means over the trials that succeeded."""

    name: str
    settings: dict[str, Any]
    """The variant's value on each axis of the matrix."""
    accelerator: str
    chips: int
    stand_in: bool
    image: str | None
    flags: dict[str, list[str]]
    """The flags of each role."""
    step_time_s: float | None
    tokens_per_s_per_chip: float | None
    tflops_per_chip: float | None
    mfu: float | None
    time_to_first_step_s: float | None
    trials: Sequence[Summary]
    vs_baseline: Comparison | None
    expected_step_time_s: float | None = None
    """This and the next two come from `slicebench estimate`. They are None where it cannot estimate the variant."""
    expected_step_time_range_s: tuple[float, float] | None = None
    ideal_step_time_s: float | None = None

    @classmethod
    def of(cls, side: VariantTrials, comparison: Comparison | None) -> Self:
        """Return the result of a variant's trials. `comparison` is the one with its baseline."""
        variant = side.variant
        measured = side.measured
        flags_by_role: dict[str, list[str]] = {}
        for flag in variant.flags.flags:
            flags_by_role.setdefault(flag.role, []).append(flag.text)
        return cls(
            name=variant.name,
            settings=variant.axes,
            accelerator=variant.settings.accelerator,
            chips=variant.chips,
            stand_in=variant.stand_in,
            image=variant.settings.image,
            flags=flags_by_role,
            step_time_s=_typical(trial.step_time_s for trial in measured),
            tokens_per_s_per_chip=_typical(trial.tokens_per_s_per_chip for trial in measured),
            tflops_per_chip=_typical(trial.tflops_per_chip for trial in measured),
            mfu=_typical(trial.mfu for trial in measured),
            time_to_first_step_s=_typical(trial.time_to_first_step_s for trial in measured),
            trials=side.trials,
            vs_baseline=comparison,
            **_estimated(variant),
        )


class RunResult(Record):
    """This is a run's result, as far as the run has come."""

    run: str
    store: str | None = Field(default=None, exclude=True)
    """The place of the store that holds the run."""
    recipe: str
    created: float
    state: str
    """running, finished, cancelled or unfinished. An unfinished run has trials left, but no client drives them."""
    ok: bool
    """False if anything failed that should not have. This decides the exit status."""
    variants: Sequence[VariantResult]
    notes: Sequence[str] = ()
    answer: Sequence[str] = ()
    """An experiment's conclusion, or the health of long trials, as lines for the terminal."""
    findings: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """The conclusion as data. In JSON, these keys stand at the top level."""
    statements: Sequence[Statement] = Field(default=(), exclude=True)
    """The lines of `answer`, as sentences and the lists that belong to them."""
    summary: Sequence[str] = Field(default=(), exclude=True)
    """Whole sentences with which a report on an experiment opens. It is empty where the verdicts are the answer."""
    effects: Sequence[Effect] = Field(default=(), exclude=True)
    """The table of an ablation, with the largest effect first. It is empty for any other run."""

    def as_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {**self.model_dump(mode="json"), **self.findings}


def _estimated(variant: Variant) -> dict[str, Any]:
    if variant.accelerator.chip is None:
        return {}
    from benchmarks.estimates.variants import estimate_if_any

    estimate = estimate_if_any(variant)
    if estimate is None:
        return {}
    return {
        "expected_step_time_s": estimate.step_time_s,
        "expected_step_time_range_s": estimate.step_time_range_s,
        "ideal_step_time_s": estimate.ideal.total,
    }


def _typical(values: Iterable[float | None]) -> float | None:
    """Return the geometric mean of the values that are known."""
    known = [value for value in values if value]
    if not known:
        return None
    if len(set(known)) == 1:  # The mean would add a rounding error to a figure that is exact.
        return known[0]
    return geometric_mean(known)
