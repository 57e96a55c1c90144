"""Complete a training that is only partly known. Divisibility and memory decide each choice, and speed never does."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.errors import AxisError, EstimateError, require_count, require_counts, unknown
from benchmarks.cost_model.memory import Memory, memory_of
from benchmarks.cost_model.notes import Choice, Note
from benchmarks.cost_model.remat import Remat, choices_for_a_blank
from benchmarks.cost_model.training import AXES, Dispatch, Layout, Numerics, Training, divisors, pipeline_slots
from runner.hardware.chips import Chip

# A microbatch of this many tokens keeps the matrix units busy. A larger one only widens a pipeline's bubble.
MICROBATCH_TOKENS = 4096
# Over a network, as opposed to a torus, an FSDP group has at most this many hosts. More hosts make more groups.
FSDP_HOSTS = 32
# Frameworks need room for buffers and fragmentation, so a choice leaves some memory free.
USABLE_MEMORY = 0.9
_LARGEST_CHOSEN_TENSOR = 16

_COUNTS = (*AXES, "microbatch", "virtual_stages")
CHOSEN_FIELDS = (*_COUNTS, "zero_stage", "sequence_parallel")
"""A sketch may give these fields of `Layout`. `complete` chooses those that it leaves out."""


@dataclass(frozen=True)
class Sketch:
    """A training with blanks. The fields mean what they do in `Training`."""

    architecture: Architecture
    chip: Chip
    chips: int
    global_batch: int
    seq_len: int
    slices: int = 1
    layout: Mapping[str, int] = field(default_factory=dict)
    """The fields of `Layout` that are known, by name."""
    remat: Remat | None = None
    """If this is None, the least recomputation that fits is chosen."""
    numerics: Numerics = Numerics()  # noqa: RUF009 - frozen
    flash_attention: bool = True
    capacity_factor: float = 1.0
    offload_optimizer: bool = False
    offload_weights: bool = False
    dispatch: Dispatch = "sorted"
    may_narrow_gradients: bool = False
    """If true and `remat` is None, gradients are kept in bf16 where that spares some recomputation."""

    def __post_init__(self) -> None:
        require_counts(self, ("chips", "global_batch", "seq_len", "slices"))
        for name, value in self.layout.items():
            if name not in CHOSEN_FIELDS:
                raise unknown("layout field", name, CHOSEN_FIELDS)
            if name in _COUNTS:
                require_count(name, value)


def complete(sketch: Sketch) -> Training:
    """Return the first candidate that fits in memory, or else the smallest. Its `notes` state every choice."""
    too_large = None
    first_error = None
    for attempt in _with_each_context_degree(sketch):
        try:
            training = _best_candidate(attempt)
        except EstimateError as error:
            first_error = first_error or error
            continue
        if _leaves_room(memory_of(training)):
            return _with_notes(sketch, training)
        too_large = too_large or training
    if too_large is None:
        assert first_error
        raise first_error
    return _with_notes(sketch, too_large)


def _with_each_context_degree(sketch: Sketch) -> Iterator[Sketch]:
    """Yield the sketch as it is, and then with its long sequences split over more and more chips."""
    yield sketch
    if "context" in sketch.layout:
        return
    for degree in divisors(math.gcd(sketch.chips, sketch.seq_len))[1:]:
        if sketch.seq_len // degree >= MICROBATCH_TOKENS:
            yield replace(sketch, layout={**sketch.layout, "context": degree})


def _leaves_room(memory: Memory) -> bool:
    return memory.total <= USABLE_MEMORY * memory.capacity


def _best_candidate(sketch: Sketch) -> Training:
    smallest = None
    smallest_bytes = math.inf
    first_error = None
    for tensor in _tensor_degrees(sketch):
        try:
            for training in _candidates(sketch, tensor):
                memory = memory_of(training)
                if _leaves_room(memory):
                    return training
                if memory.total < smallest_bytes:
                    smallest = training
                    smallest_bytes = memory.total
        except EstimateError as error:
            first_error = first_error or error
    if smallest is None:
        raise first_error or EstimateError("no layout is possible; state the parallelism degrees")
    return smallest


def _tensor_degrees(sketch: Sketch) -> list[int]:
    given = sketch.layout
    if "tensor" in given:
        return [given["tensor"]]
    if "data" in given and "fsdp" in given:
        other_axes = math.prod(given.get(axis, 1) for axis in AXES)
        return divisors(max(1, sketch.chips // other_axes))[::-1]
    return [degree for degree in divisors(sketch.architecture.heads) if degree <= _LARGEST_CHOSEN_TENSOR]


def _candidates(sketch: Sketch, tensor: int) -> Iterator[Training]:
    """Yield the trainings with this tensor degree, the most preferred first."""
    remats = [sketch.remat] if sketch.remat else choices_for_a_blank(sketch.chip.platform)
    formats = [sketch.numerics]
    if sketch.may_narrow_gradients and sketch.remat is None:
        formats.append(replace(sketch.numerics, gradients="bf16"))
    for layout in _with_experts(sketch, _layout(sketch, tensor)):
        sequences = max(1, sketch.global_batch // layout.replicas)
        for microbatch in _microbatch_sizes(sketch, layout, sequences):
            for remat, numerics in itertools.product(remats, formats):
                for virtual_stages in _virtual_stages(sketch, layout, sequences // microbatch):
                    schedule = replace(layout, microbatch=microbatch, virtual_stages=virtual_stages)
                    yield _training(sketch, schedule, remat, numerics)


def _training(sketch: Sketch, layout: Layout, remat: Remat, numerics: Numerics) -> Training:
    return Training(
        sketch.architecture,
        sketch.chip,
        layout,
        sketch.global_batch,
        sketch.seq_len,
        remat,
        numerics,
        sketch.flash_attention,
        sketch.capacity_factor,
        sketch.offload_optimizer,
        sketch.offload_weights,
        dispatch=sketch.dispatch,
    )


def _layout(sketch: Sketch, tensor: int) -> Layout:
    slices = sketch.slices if sketch.chip.platform == "tpu" else 1
    if sketch.chips % slices:
        message = f"{sketch.chips} chips do not make {slices} equal slices; give the chips of all slices"
        raise EstimateError(message, "chips")
    degrees = dict.fromkeys(AXES, 1) | _degrees(sketch, tensor, slices)
    pipeline = degrees["pipeline"]

    default_zero_stage = 1 if degrees["data"] > 1 and degrees["fsdp"] == 1 else 0
    zero_stage = sketch.layout.get("zero_stage", default_zero_stage)
    if zero_stage == 3 and degrees["fsdp"] > 1:
        zero_stage = 0  # Stage 3 then describes the fsdp axis, and the data axis replicates it.
    layers = sketch.architecture.layers
    slots = pipeline_slots(layers, ends_as_layers=True)
    # The ends count as layers only where the first and last stages keep some layers of their own.
    ends_as_layers = layers % pipeline != 0 and slots % pipeline == 0 and slots >= 4 * pipeline
    layout = Layout(
        tensor=tensor,
        context=degrees["context"],
        expert=degrees["expert"],
        fsdp=degrees["fsdp"],
        data=degrees["data"],
        pipeline=pipeline,
        zero_stage=zero_stage,
        sequence_parallel=bool(sketch.layout.get("sequence_parallel", True)),
        ends_as_layers=ends_as_layers,
    )
    return layout.spanning(slices)


def _degrees(sketch: Sketch, tensor: int, slices: int) -> dict[str, int]:
    """Return the given degrees, with the chips that they leave on axes that were not given."""
    degrees = {"tensor": tensor}
    for axis in AXES:
        if axis in sketch.layout:
            degrees[axis] = sketch.layout[axis]
    rest, remainder = divmod(sketch.chips, math.prod(degrees.values()))
    free_axes = [axis for axis in ("fsdp", "data", "pipeline", "context") if axis not in degrees]
    if remainder or (rest > 1 and not free_axes):
        product = " x ".join(f"{{{axis}}} {degree}" for axis, degree in degrees.items())
        message = f"{product} does not make {sketch.chips} chips; change a degree or the number of chips"
        raise AxisError(message, "tensor")
    if "fsdp" in free_axes and "data" in free_axes:
        limit = _largest_fsdp(sketch, tensor, rest // slices)
        degrees["fsdp"] = max(degree for degree in divisors(rest) if degree <= limit)
        degrees["data"] = rest // degrees["fsdp"]
    elif free_axes:
        degrees[free_axes[0]] = rest
    return degrees


def _largest_fsdp(sketch: Sketch, tensor: int, free_chips_per_slice: int) -> int:
    if sketch.layout.get("zero_stage", 3) < 3:
        return 1
    if sketch.chip.platform == "tpu":
        return max(1, free_chips_per_slice)
    if sketch.layout.get("pipeline", 1) > 1:
        return 1
    return max(1, FSDP_HOSTS * sketch.chip.chips_per_host // tensor)


def _with_experts(sketch: Sketch, layout: Layout) -> list[Layout]:
    """Without FSDP, spread experts over a part of the data axis, as Megatron does: within a host first, then beyond."""
    if "expert" in sketch.layout or layout.fsdp > 1 or layout.zero_stage == 3 or layout.slices > 1:
        return [layout]
    degrees = divisors(math.gcd(sketch.architecture.experts, layout.data))
    within_a_host = [degree for degree in degrees if degree * layout.tensor <= sketch.chip.chips_per_host]
    least = max(within_a_host, default=1)
    return [replace(layout, expert=degree, data=layout.data // degree) for degree in degrees if degree >= least]


def _microbatch_sizes(sketch: Sketch, layout: Layout, sequences: int) -> list[int]:
    if "microbatch" in sketch.layout:
        return [sketch.layout["microbatch"]]
    sizes = divisors(sequences)[::-1]
    # FSDP gathers all weights for every microbatch, so it is better for it to recompute than to accumulate.
    if layout.pipeline == 1 and (layout.fsdp > 1 or layout.zero_stage == 3):
        return sizes
    enough = MICROBATCH_TOKENS * layout.context / sketch.seq_len
    return [size for size in sizes if size <= enough] or [1]


def _virtual_stages(sketch: Sketch, layout: Layout, microbatches: int) -> list[int]:
    if "virtual_stages" in sketch.layout:
        return [sketch.layout["virtual_stages"]]
    # The interleaved schedule sends microbatches through in groups of one for each stage.
    if layout.pipeline == 1 or microbatches % layout.pipeline:
        return [1]
    slots = pipeline_slots(sketch.architecture.layers, layout.ends_as_layers)
    return divisors(max(1, slots // layout.pipeline))[::-1]


def _with_notes(sketch: Sketch, training: Training) -> Training:
    notes: list[Note] = []
    for name in CHOSEN_FIELDS:
        is_irrelevant = name == "expert" and training.architecture.experts == 1
        if name not in sketch.layout and not is_irrelevant:
            notes.append(Choice(name, str(int(getattr(training.layout, name)))))
    if sketch.remat is None:
        notes.append(Choice("remat", training.remat.name))
    if training.numerics != sketch.numerics:
        notes.append(Choice("gradients", training.numerics.gradients))
    if training.layout.ends_as_layers:
        notes.append("the layers do not divide by the stages: the embedding and the output each take a layer's place")
    return replace(training, notes=tuple(notes))
