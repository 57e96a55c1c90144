"""Estimates as data: what `estimate --json` prints, and what the Python API returns."""

from dataclasses import asdict
from typing import Any, Self

from pydantic import Field

from benchmarks.cost_model import Budget, Efficiencies, Estimate, Layout, StepTime, Training, estimate
from benchmarks.cost_model.notes import Note
from benchmarks.record import Record
from benchmarks.spec.keys.estimates import OnPaper
from runner.hardware.chips import GIB


class Estimated(Record):
    """The estimate of one variant, one layout or one row of a table."""

    name: str
    settings: dict[str, Any]
    """The variant's value on each axis of the matrix."""
    chip: str
    chips: int
    parameters: int
    active_parameters: int
    flops_per_step: float
    global_batch: int
    seq_len: int
    layout: Layout
    remat: str
    precision: str
    memory_gib: float
    memory_capacity_gib: float
    memory_parts_gib: dict[str, float]
    """The part `host` is offloaded from the chip, so the total leaves it out."""
    fits: bool
    step_time_s: float
    step_time_range_s: tuple[float, float]
    step_time_parts_s: StepTime
    ideal_step_time_s: float
    own_step_time_s: float | None
    """The step time at the recipe's `estimate.efficiencies`, if it gives any."""
    mfu: float
    causal_mfu: float
    tokens_per_s_per_chip: float
    tokens: float | None
    budget: Budget | None
    ideal_budget: Budget | None
    notes: tuple[str, ...]
    """What was assumed, chosen or left out."""
    typed_notes: tuple[Note, ...] = Field(default=(), exclude=True, repr=False)
    """The same notes, with each choice as data. JSON has only their text."""

    @classmethod
    def of(cls, name: str, axes: dict[str, Any], result: Estimate, paper: OnPaper) -> Self:
        """Return the record of `result`, with the budget that the recipe's `estimate` section asks for."""
        training = result.training
        memory_parts = {part: size / GIB for part, size in asdict(result.memory).items()}
        capacity = memory_parts.pop("capacity")
        budget = None
        ideal_budget = None
        if paper.tokens:
            budget = result.budget(paper.tokens, paper.price)
            ideal_budget = result.budget(paper.tokens, paper.price, ideal=True)
        return cls(
            name=name,
            settings=axes,
            chip=training.chip.name,
            chips=training.layout.chips,
            parameters=result.parameters,
            active_parameters=training.architecture.active_parameters,
            flops_per_step=result.model_flops,
            global_batch=training.global_batch,
            seq_len=training.seq_len,
            layout=training.layout,
            remat=training.remat.name,
            precision=training.numerics.precision,
            memory_gib=result.memory.total_gib,
            memory_capacity_gib=capacity,
            memory_parts_gib=memory_parts,
            fits=result.memory.fits,
            step_time_s=result.step_time_s,
            step_time_range_s=result.step_time_range_s,
            step_time_parts_s=result.expected,
            ideal_step_time_s=result.ideal.total,
            own_step_time_s=_at_own_efficiencies(training, paper),
            mfu=result.mfu,
            causal_mfu=result.causal_mfu,
            tokens_per_s_per_chip=result.tokens_per_s_per_chip,
            tokens=paper.tokens,
            budget=budget,
            ideal_budget=ideal_budget,
            notes=tuple(str(note) for note in result.notes),
            typed_notes=result.notes,
        )


class EstimateResult(Record):
    """The estimates of a recipe."""

    recipe: str = Field(default="", exclude=True)
    """The recipe's name. JSON leaves it out."""
    variants: tuple[Estimated, ...]
    """There is one entry for each variant, in the order of the matrix."""
    notes: tuple[str, ...]
    """These notes are about the whole recipe. Each variant has its own as well."""


class Ranking(Record):
    """The fastest layouts of one variant, best first."""

    name: str
    layouts: tuple[Estimated, ...]


def _at_own_efficiencies(training: Training, paper: OnPaper) -> float | None:
    if paper.efficiencies is None:
        return None
    return estimate(training, Efficiencies(**paper.efficiencies.model_dump())).step_time_s
