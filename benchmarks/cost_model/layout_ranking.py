"""Ranks the layouts that fit a training on its chips."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchmarks.cost_model.errors import EstimateError
from benchmarks.cost_model.memory import memory_of
from benchmarks.cost_model.remat import Remat
from benchmarks.cost_model.training import AXES, Layout, Training, divisors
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
    """The fastest layouts that fit, best first, each at its best microbatch, interleaving and recomputation.

    The model, chips, slices and batch stay as they are, and so do recomputation and the ZeRO stage unless `remats` and
    `zero_stages` list others. Axes outside `axes` stay at 1. Without `accumulate`, only a pipeline has microbatches.
    Without `ends_as_layers`, stages share the layers evenly, even where the training's do not.
    """
    if strangers := set(axes) - set(AXES):
        raise EstimateError(f"unknown axis {min(strangers)!r}; use some of {', '.join(AXES)}")
    if top < 1:
        raise EstimateError(f"top is {top}; ask for at least 1 layout")
    best, least_memory = [], None
    for split in _splits(training, axes, ends_as_layers and training.layout.ends_as_layers):
        fitting = []
        for candidate in _schedules(split, remats or [training.remat], zero_stages, accumulate):
            memory = memory_of(candidate)
            least_memory = min(memory.total, least_memory or memory.total)
            if memory.fits:
                fitting.append(estimate(candidate))
        if fitting:
            best.append(min(fitting, key=_rank))
    if best:
        return heapq.nsmallest(top, best, key=_rank)
    where = f"{training.layout.chips} {training.chip.name} chips"
    if least_memory is None:
        raise EstimateError(f"{', '.join(axes)} cannot split this model and batch over {where}; allow more axes")
    raise EstimateError(
        f"no layout fits on {where}: the smallest needs {least_memory / GIB:.1f} GiB a chip, of "
        f"{training.chip.hbm_bytes / GIB:.1f}; use more chips, more recomputation or host offload"
    )


def _rank(result: Estimate) -> tuple[float, float]:
    return result.step_time_s, result.memory.total


def _splits(training: Training, axes: Sequence[str], ends_as_layers: bool) -> Iterator[Training]:
    """Every possible assignment of the chips to the axes."""
    model, chips = training.architecture, training.layout.chips
    slices = training.layout.slices if training.chip.platform == "tpu" else 1

    def degrees(axis: str, total: int) -> list[int]:
        return [degree for degree in divisors(total) if chips % degree == 0] if axis in axes else [1]

    contexts = [n for n in degrees("context", training.seq_len) if n * SHORTEST_CONTEXT_SHARD <= training.seq_len]
    pipelines = degrees("pipeline", model.layers + 2 * ends_as_layers)
    for tensor, context, expert, pipeline in itertools.product(
        degrees("tensor", model.heads), contexts or [1], degrees("expert", model.experts), pipelines
    ):
        rest, remainder = divmod(chips, tensor * context * expert * pipeline)
        for fsdp in [] if remainder else degrees("fsdp", rest):
            if "data" not in axes and fsdp != rest:
                continue
            try:
                layout = Layout(tensor, context, expert, fsdp, rest // fsdp, pipeline).spanning(slices)
                layout = replace(
                    layout,
                    zero_stage=training.layout.zero_stage,
                    sequence_parallel=training.layout.sequence_parallel,
                    ends_as_layers=ends_as_layers and pipeline > 1,
                )
                yield replace(training, layout=layout, notes=())
            except EstimateError:
                continue


def _schedules(
    split: Training, remats: Sequence[Remat], zero_stages: Sequence[int] | None, accumulate: bool
) -> Iterator[Training]:
    layout = split.layout
    sequences, pipelined = split.global_batch // layout.replicas, layout.pipeline > 1
    zero_stages = (zero_stages or [layout.zero_stage])[: 1 if layout.data == 1 else None]  # ZeRO shards over data
    for microbatch in divisors(sequences) if accumulate or pipelined else [sequences]:
        interleaves = pipelined and sequences // microbatch % layout.pipeline == 0
        for virtual_stages, zero_stage in itertools.product(
            divisors(split.layers_per_stage) if interleaves else [1], zero_stages
        ):
            schedule = replace(layout, microbatch=microbatch, virtual_stages=virtual_stages, zero_stage=zero_stage)
            for remat in remats:
                yield replace(split, layout=schedule, remat=remat)
