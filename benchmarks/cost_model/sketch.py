"""Completes a partly known training. Only divisibility and memory decide, never speed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.errors import EstimateError, require_counts
from benchmarks.cost_model.memory import memory_of
from benchmarks.cost_model.remat import LADDER, Remat
from benchmarks.cost_model.training import Layout, Numerics, Training, divisors
from runner.hardware.chips import Chip

# A microbatch of this many tokens keeps the matrix units busy; a larger one only widens a pipeline's bubble.
MICROBATCH_TOKENS = 4096
# Over a network, as opposed to a torus, FSDP groups are kept to this many hosts and replicated beyond.
FSDP_HOSTS = 32
# Frameworks need room for buffers and fragmentation, so a choice leaves some.
USABLE_MEMORY = 0.9


@dataclass(frozen=True)
class Sketch:
    """A training in which None means "choose". Fields mean what they do in `Training` and `Layout`."""

    architecture: Architecture
    chip: Chip
    chips: int
    global_batch: int
    seq_len: int
    slices: int = 1
    tensor: int | None = None
    context: int | None = None
    expert: int | None = None
    fsdp: int | None = None
    data: int | None = None
    pipeline: int | None = None
    microbatch: int | None = None
    virtual_stages: int | None = None
    zero_stage: int | None = None
    sequence_parallel: bool | None = None
    remat: Remat | None = None
    numerics: Numerics = Numerics()  # noqa: RUF009 - frozen
    flash_attention: bool = True
    capacity_factor: float = 1.0
    offload_optimizer: bool = False
    offload_weights: bool = False

    def __post_init__(self) -> None:
        require_counts(self, ("chips", "global_batch", "seq_len", "slices"))
        require_counts(self, [name for name in _COUNTS if getattr(self, name) is not None])


_COUNTS = ("tensor", "context", "expert", "fsdp", "data", "pipeline", "microbatch", "virtual_stages")


def complete(sketch: Sketch) -> Training:
    """The first candidate that fits, or else the smallest. Its `notes` state every choice."""
    smallest: tuple[float, Training] | None = None
    first_error = None
    for tensor in [sketch.tensor] if sketch.tensor else _tensor_degrees(sketch):
        try:
            layouts = _with_experts(sketch, _layout(sketch, tensor))
            for training in (it for layout in layouts for it in _candidates(sketch, layout)):
                memory = memory_of(training)
                if memory.total <= USABLE_MEMORY * memory.capacity:
                    return _with_notes(sketch, training)
                if smallest is None or memory.total < smallest[0]:
                    smallest = memory.total, training
        except EstimateError as error:
            first_error = first_error or error
    if smallest is None:
        raise first_error or EstimateError("no layout is possible; state the parallelism degrees")
    return _with_notes(sketch, smallest[1])


def _tensor_degrees(sketch: Sketch) -> list[int]:
    if sketch.data and sketch.fsdp:
        others = math.prod(n or 1 for n in (sketch.context, sketch.expert, sketch.fsdp, sketch.data, sketch.pipeline))
        return divisors(max(1, sketch.chips // others))[::-1]
    return [degree for degree in divisors(sketch.architecture.heads) if degree <= 16]


def _layout(sketch: Sketch, tensor: int) -> Layout:
    degrees = {"tensor": tensor} | {name: getattr(sketch, name) for name in _COUNTS[1:6] if getattr(sketch, name)}
    rest, remainder = divmod(sketch.chips, math.prod(degrees.values()))
    slices = sketch.slices if sketch.chip.platform == "tpu" else 1
    if sketch.chips % slices:
        raise EstimateError(f"{sketch.chips} chips do not make {slices} equal slices; give the chips of all slices")
    takers = [name for name in ("fsdp", "data", "pipeline", "context") if name not in degrees]
    if remainder or (rest > 1 and not takers):
        product = " x ".join(f"{name} {degree}" for name, degree in degrees.items())
        raise EstimateError(f"{product} does not make {sketch.chips} chips; change a degree or the number of chips")
    if takers[:2] == ["fsdp", "data"]:
        if sketch.zero_stage is not None and sketch.zero_stage < 3:
            limit = 1
        elif sketch.chip.platform == "tpu":
            limit = max(1, rest // slices)
        else:
            limit = 1 if sketch.pipeline not in (None, 1) else max(1, FSDP_HOSTS * sketch.chip.chips_per_host // tensor)
        degrees["fsdp"] = max(degree for degree in divisors(rest) if degree <= limit)
        degrees["data"] = rest // degrees["fsdp"]
    elif takers:
        degrees[takers[0]] = rest
    data, fsdp, pipeline = (degrees.get(name, 1) for name in ("data", "fsdp", "pipeline"))

    zero_stage = int(data > 1 and fsdp == 1) if sketch.zero_stage is None else sketch.zero_stage
    if zero_stage == 3 and fsdp > 1:
        zero_stage = 0  # stage 3 describes the fsdp axis, and the data axis replicates it
    layers = sketch.architecture.layers
    return Layout(
        tensor=tensor,
        context=degrees.get("context", 1),
        expert=degrees.get("expert", 1),
        fsdp=fsdp,
        data=data,
        pipeline=pipeline,
        zero_stage=zero_stage,
        sequence_parallel=sketch.sequence_parallel is not False,
        # Only where the first and last stages keep some layers of their own.
        ends_as_layers=layers % pipeline != 0 and (layers + 2) % pipeline == 0 and layers + 2 >= 4 * pipeline,
    ).spanning(slices)


def _with_experts(sketch: Sketch, layout: Layout) -> list[Layout]:
    """Without FSDP, experts are spread over a part of the data axis, as in Megatron: within a host, or else beyond."""
    if sketch.expert or layout.fsdp > 1 or layout.zero_stage == 3 or layout.slices > 1:
        return [layout]
    degrees = divisors(math.gcd(sketch.architecture.experts, layout.data))
    least = max(it for it in degrees if it == 1 or it * layout.tensor <= sketch.chip.chips_per_host)
    return [replace(layout, expert=it, data=layout.data // it) for it in degrees if it >= least]


def _candidates(sketch: Sketch, layout: Layout) -> Iterator[Training]:
    """In order of preference."""
    sequences = max(1, sketch.global_batch // layout.replicas)
    sizes = [sketch.microbatch] if sketch.microbatch else divisors(sequences)[::-1]
    # FSDP gathers all weights for every microbatch, so it would rather recompute than accumulate.
    if layout.pipeline > 1 or (layout.fsdp == 1 and layout.zero_stage < 3):
        enough = MICROBATCH_TOKENS * layout.context / sketch.seq_len
        sizes = [size for size in sizes if size <= enough] or sizes[-1:]
    for microbatch in sizes:
        for remat in [sketch.remat] if sketch.remat else LADDER:
            for virtual_stages in _virtual_stages(sketch, layout, sequences // microbatch):
                yield Training(
                    sketch.architecture,
                    sketch.chip,
                    replace(layout, microbatch=microbatch, virtual_stages=virtual_stages),
                    sketch.global_batch,
                    sketch.seq_len,
                    remat,
                    sketch.numerics,
                    sketch.flash_attention,
                    sketch.capacity_factor,
                    sketch.offload_optimizer,
                    sketch.offload_weights,
                )


def _virtual_stages(sketch: Sketch, layout: Layout, microbatches: int) -> list[int]:
    if sketch.virtual_stages:
        return [sketch.virtual_stages]
    # The interleaved schedule sends microbatches through in groups of one for each stage.
    if layout.pipeline == 1 or microbatches % layout.pipeline:
        return [1]
    return divisors(max(1, (sketch.architecture.layers + 2 * layout.ends_as_layers) // layout.pipeline))[::-1]


def _with_notes(sketch: Sketch, training: Training) -> Training:
    layout = training.layout
    blank = [name for name in (*_COUNTS, "zero_stage", "sequence_parallel") if getattr(sketch, name) is None]
    if training.architecture.experts == 1 and "expert" in blank:
        blank.remove("expert")
    notes = [f"{name} not given: chose {getattr(layout, name):d}" for name in blank]
    if sketch.remat is None:
        notes.append(f"remat not given: chose {training.remat.name}")
    if layout.ends_as_layers:
        notes.append("the layers do not divide by the stages: the embedding and the output each take a layer's place")
    return replace(training, notes=tuple(notes))
