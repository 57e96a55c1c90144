"""Rank the layouts that fit a training on its chips."""

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchmarks.cost_model.errors import EstimateError
from benchmarks.cost_model.memory import memory_of
from benchmarks.cost_model.remat import Remat
from benchmarks.cost_model.training import AXES, Layout, Training, divisors, pipeline_slots
from benchmarks.cost_model.training_estimate import Estimate, estimate
from runner.hardware.chips import GIB

# A context shard shorter than this is smaller than attention's blocks.
SHORTEST_CONTEXT_SHARD = 2048


def search(
    training: Training,
    *,
    top: int = 10,
    axes: Sequence[str] = AXES,
    remats: Sequence[Remat] | None = None,
    zero_stages: Sequence[int] | None = None,
    accumulate: bool = True,
    ends_as_layers: bool = True,
) -> list[Estimate]:
    """Return the fastest layouts that fit, best first, each at its best microbatch, interleaving and recomputation.

    The model, chips, slices and batch stay as they are, and so do recomputation and the ZeRO stage unless `remats` and
    `zero_stages` list others. Axes outside `axes` stay at 1. Without `accumulate`, only a pipeline has microbatches.
    Without `ends_as_layers`, stages share the layers evenly, even where the training's do not.
    """
    unknown_axes = set(axes) - set(AXES)
    if unknown_axes:
        raise EstimateError(f"unknown axis {min(unknown_axes)!r}; use some of {', '.join(AXES)}")
    if top < 1:
        raise EstimateError(f"top is {top}; ask for at least 1 layout")
    best = []
    least_memory = math.inf
    for split in _splits(training, axes, ends_as_layers and training.layout.ends_as_layers):
        fitting = []
        for candidate in _schedules(split, remats or [training.remat], zero_stages, accumulate):
            memory = memory_of(candidate)
            least_memory = min(least_memory, memory.total)
            if memory.fits:
                fitting.append(estimate(candidate))
        if fitting:
            best.append(min(fitting, key=_rank))
    if best:
        return heapq.nsmallest(top, best, key=_rank)
    where = f"{training.layout.chips} {training.chip.name} chips"
    if least_memory == math.inf:
        raise EstimateError(f"{', '.join(axes)} cannot split this model and batch over {where}; allow more axes")
    raise EstimateError(
        f"no layout fits on {where}: the smallest needs {least_memory / GIB:.1f} GiB a chip, of "
        f"{training.chip.hbm_bytes / GIB:.1f}; use more chips, more recomputation or host offload"
    )


def _rank(result: Estimate) -> tuple[float, float]:
    return result.step_time_s, result.memory.total


def _splits(training: Training, axes: Sequence[str], ends_as_layers: bool) -> Iterator[Training]:
    """Yield the training with each assignment of its chips to the axes that divides the model and the batch."""
    slices = training.layout.slices if training.chip.platform == "tpu" else 1
    for degrees in _degrees(training, axes, ends_as_layers):
        try:
            layout = replace(
                degrees.spanning(slices),
                zero_stage=training.layout.zero_stage,
                sequence_parallel=training.layout.sequence_parallel,
                ends_as_layers=ends_as_layers and degrees.pipeline > 1,
            )
            yield replace(training, layout=layout, notes=())
        except EstimateError:
            continue


def _degrees(training: Training, axes: Sequence[str], ends_as_layers: bool) -> Iterator[Layout]:
    """Yield each layout whose degrees multiply to the number of chips. Its other fields have their defaults."""
    model = training.architecture
    chips = training.layout.chips

    def choices(axis: str, total: int) -> list[int]:
        if axis not in axes:
            return [1]
        return divisors(math.gcd(total, chips))

    largest_context = max(1, training.seq_len // SHORTEST_CONTEXT_SHARD)
    tensors = choices("tensor", model.heads)
    contexts = [degree for degree in choices("context", training.seq_len) if degree <= largest_context]
    experts = choices("expert", model.experts)
    pipelines = choices("pipeline", pipeline_slots(model.layers, ends_as_layers))
    for tensor, context, expert, pipeline in itertools.product(tensors, contexts, experts, pipelines):
        rest, remainder = divmod(chips, tensor * context * expert * pipeline)
        if remainder:
            continue
        for fsdp in choices("fsdp", rest):
            data = rest // fsdp
            if data == 1 or "data" in axes:
                yield Layout(tensor, context, expert, fsdp, data, pipeline)


def _schedules(
    split: Training, remats: Sequence[Remat], zero_stages: Sequence[int] | None, accumulate: bool
) -> Iterator[Training]:
    """Yield `split` with each microbatch, interleaving, ZeRO stage and recomputation."""
    layout = split.layout
    sequences = split.global_batch // layout.replicas
    is_pipelined = layout.pipeline > 1
    zero_stages = zero_stages or [layout.zero_stage]
    if layout.data == 1:
        zero_stages = zero_stages[:1]  # ZeRO shards over the data axis, so without one the stage is no choice.
    microbatches = divisors(sequences) if accumulate or is_pipelined else [sequences]
    for microbatch in microbatches:
        can_interleave = is_pipelined and (sequences // microbatch) % layout.pipeline == 0
        interleavings = divisors(split.layers_per_stage) if can_interleave else [1]
        for virtual_stages, zero_stage in itertools.product(interleavings, zero_stages):
            schedule = replace(layout, microbatch=microbatch, virtual_stages=virtual_stages, zero_stage=zero_stage)
            for remat in remats:
                yield replace(split, layout=schedule, remat=remat)
