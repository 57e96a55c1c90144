"""An estimate as data: what `estimate --json` prints."""

from dataclasses import asdict
from typing import Any, Self

from benchmarks.cost_model import Budget, Efficiencies, Estimate, Layout, StepTime, Training, estimate
from benchmarks.record import Record
from benchmarks.spec.keys.estimates import OnPaper
from runner.hardware.chips import GIB


class Estimated(Record):
    name: str
    settings: dict[str, Any]
    """Its value on each axis."""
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
    """`host` is offloaded, and no part of the total."""
    fits: bool
    step_time_s: float
    step_time_range_s: tuple[float, float]
    step_time_parts_s: StepTime
    ideal_step_time_s: float
    own_step_time_s: float | None
    """At `estimate.efficiencies`."""
    mfu: float
    causal_mfu: float
    tokens_per_s_per_chip: float
    tokens: float | None
    budget: Budget | None
    ideal_budget: Budget | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, name: str, axes: dict[str, Any], result: Estimate, paper: OnPaper) -> Self:
        training, parts = result.training, {part: size / GIB for part, size in asdict(result.memory).items()}
        budget, ideal_budget = (
            result.budget(paper.tokens, paper.price, ideal=ideal) if paper.tokens else None for ideal in (False, True)
        )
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
            memory_capacity_gib=parts.pop("capacity"),
            memory_parts_gib=parts,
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
            notes=result.notes,
        )


def _at_own_efficiencies(training: Training, paper: OnPaper) -> float | None:
    if paper.efficiencies is None:
        return None
    return estimate(training, Efficiencies(**paper.efficiencies.model_dump())).step_time_s
