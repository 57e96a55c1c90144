"""A training is an architecture on chips, with a batch, a layout, recomputation and number formats."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.errors import AxisError, EstimateError, require_counts, require_positive, unknown
from benchmarks.cost_model.hardware import peak_tflops
from benchmarks.cost_model.notes import Note
from benchmarks.cost_model.remat import REMATS, Remat
from runner.hardware.chips import CHIPS, Chip

DTYPE_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "fp8": 1, "int8": 1}
OPTIMIZER_STATES = {"adam": 2, "momentum": 1, "sgd": 0}
AXES = ("tensor", "context", "expert", "fsdp", "data", "pipeline")

Dispatch = Literal["sorted", "one_hot", "all"]
"""Tokens reach their experts by a sort, by a product with a one-hot mask, or by going to every expert."""


@dataclass(frozen=True)
class Numerics:
    precision: str = "bf16"
    """The format of the layers' matrix products. Under fp8 and int8, activations and attention stay in 16 bits."""
    weights: str = "fp32"
    gradients: str = "fp32"
    optimizer_state: str = "fp32"
    optimizer: str = "adam"
    first_moment: str | None = None
    """The format of the optimizer's first moment, if it is not `optimizer_state`."""

    def __post_init__(self) -> None:
        for name in ("precision", "weights", "gradients", "optimizer_state"):
            if getattr(self, name) not in DTYPE_BYTES:
                raise unknown(f"{name} format", getattr(self, name), DTYPE_BYTES)
        if self.first_moment and self.first_moment not in DTYPE_BYTES:
            raise unknown("first_moment format", self.first_moment, DTYPE_BYTES)
        if self.optimizer not in OPTIMIZER_STATES:
            raise unknown("optimizer", self.optimizer, OPTIMIZER_STATES)

    @property
    def activation_bytes(self) -> int:
        return 4 if self.precision == "fp32" else 2

    @property
    def has_8_bit_products(self) -> bool:
        return DTYPE_BYTES[self.precision] == 1

    @property
    def optimizer_bytes(self) -> int:
        moments = [self.first_moment or self.optimizer_state, self.optimizer_state]
        return sum(DTYPE_BYTES[moment] for moment in moments[: OPTIMIZER_STATES[self.optimizer]])


@dataclass(frozen=True)
class Layout:
    """How work is split. The six degrees multiply to the number of chips, over all slices."""

    tensor: int = 1
    context: int = 1
    expert: int = 1
    fsdp: int = 1
    data: int = 1
    pipeline: int = 1
    microbatch: int = 1
    """Sequences that one replica (tensor x context x pipeline chips) takes at a time."""
    virtual_stages: int = 1
    zero_stage: int = 0
    """What the data axis shards: 1 optimizer state, 2 also gradients, 3 also weights. The fsdp axis shards all."""
    sequence_parallel: bool = True
    ends_as_layers: bool = False
    """The embedding and the output each take a layer's place in the pipeline, as with Llama 3's 126 in 16 stages."""
    slices: int = 1
    """The number of TPU slices. The data axis spans those that fsdp and pipeline do not. Other chips ignore it."""
    fsdp_slices: int = 1
    pipeline_slices: int = 1

    def __post_init__(self) -> None:
        require_counts(self, (*AXES, "microbatch", "virtual_stages", "slices", "fsdp_slices", "pipeline_slices"))
        if type(self.zero_stage) is not int or not 0 <= self.zero_stage <= 3:
            raise EstimateError(f"zero_stage is {self.zero_stage!r}; use 0, 1, 2 or 3", "zero_stage")
        if self.virtual_stages > 1 and self.pipeline == 1:
            message = f"{self.virtual_stages} virtual_stages need a pipeline; use 1, or pipeline above 1"
            raise EstimateError(message, "virtual_stages")

    @property
    def chips(self) -> int:
        return self.tensor * self.context * self.pipeline * self.replicas

    @property
    def replicas(self) -> int:
        """The number of groups of chips that each take their own sequences."""
        return self.data * self.fsdp * self.expert

    @property
    def data_slices(self) -> int:
        return self.slices // (self.fsdp_slices * self.pipeline_slices)

    def spanning(self, slices: int) -> "Layout":
        """Return this layout on `slices` slices. The axes that send least cross them: data, pipeline, then fsdp."""
        beyond_data = slices // math.gcd(slices, self.data)
        pipeline_slices = math.gcd(beyond_data, self.pipeline)
        return replace(self, slices=slices, pipeline_slices=pipeline_slices, fsdp_slices=beyond_data // pipeline_slices)


@dataclass(frozen=True)
class Training:
    architecture: Architecture
    chip: Chip
    layout: Layout
    global_batch: int
    """Sequences in one step."""
    seq_len: int
    remat: Remat = REMATS["full"]
    numerics: Numerics = Numerics()
    flash_attention: bool = True
    capacity_factor: float = 1.0
    """The slots that experts compute, divided by the tokens that are sent to them."""
    offload_optimizer: bool = False
    offload_weights: bool = False
    vocab_tiles: int = 1
    """The loss is computed in this many pieces, so that only one piece's logits are live."""
    notes: tuple[Note, ...] = ()
    """What was assumed in describing this training; the estimate repeats it."""
    dispatch: Dispatch = "sorted"

    def __post_init__(self) -> None:
        require_counts(self, ("global_batch", "seq_len", "vocab_tiles"))
        require_positive("capacity_factor", self.capacity_factor)
        if self.chip.name not in CHIPS:
            raise unknown("chip", self.chip.name, CHIPS)
        peak_tflops(self.chip, self.numerics.precision)
        self._check_splits()
        layout = self.layout
        spans_slices = layout.slices * layout.fsdp_slices * layout.pipeline_slices > 1
        if self.chip.platform == "tpu" and spans_slices:
            self._check_slices()

    @property
    def microbatches(self) -> int:
        return self.global_batch // (self.layout.replicas * self.layout.microbatch)

    @property
    def tokens_per_step(self) -> int:
        return self.global_batch * self.seq_len

    @property
    def layers_per_stage(self) -> int:
        """The number of layers in the fullest pipeline stage."""
        layers = self.architecture.layers
        return min(layers, pipeline_slots(layers, self.layout.ends_as_layers) // self.layout.pipeline)

    @property
    def layers_per_chip(self) -> int:
        """The layers of the last pipeline stage, with those of multi-token prediction."""
        return self.layers_per_stage + self.architecture.prediction_layers

    @property
    def microbatch_tokens(self) -> float:
        """The tokens of one microbatch on one chip."""
        return self.layout.microbatch * self.seq_len / self.layout.context

    def _check_splits(self) -> None:
        model = self.architecture
        layout = self.layout
        slots = pipeline_slots(model.layers, layout.ends_as_layers)
        for total, things, parts, field in (
            (model.heads, "heads", layout.tensor, "tensor"),
            (model.ffn, "MLP columns", layout.tensor, "tensor"),
            (model.expert_ffn, "expert columns", layout.tensor, "tensor"),
            (slots, "layers", layout.pipeline, "pipeline"),
            (slots // layout.pipeline, "layers of a stage", layout.virtual_stages, "virtual_stages"),
            (model.experts, "experts", layout.expert, "expert"),
            (self.seq_len, "tokens of a sequence", layout.context, "context"),
            (self.global_batch, "sequences of the global_batch", layout.replicas, "replicas"),
            (self.global_batch // layout.replicas, "sequences of a replica", layout.microbatch, "microbatch"),
        ):
            if total % parts:
                raise _uneven_split(total, things, parts, field)
        # With fewer KV heads than chips, each head is copied to several chips.
        if model.kv_heads % layout.tensor and layout.tensor % model.kv_heads:
            problem = f"{model.kv_heads} kv_heads cannot be split by {{tensor}} = {layout.tensor}"
            raise AxisError(f"{problem}; use a divisor or a multiple", "tensor")

    def _check_slices(self) -> None:
        layout = self.layout
        if (
            layout.slices % (layout.fsdp_slices * layout.pipeline_slices)
            or layout.fsdp % layout.fsdp_slices
            or layout.pipeline % layout.pipeline_slices
            or layout.data % layout.data_slices
        ):
            raise AxisError(
                f"{layout.slices} slices cannot be spanned by {{data}} = {layout.data}, {{fsdp}} = {layout.fsdp} over "
                f"{layout.fsdp_slices} and {{pipeline}} = {layout.pipeline} over {layout.pipeline_slices}; "
                "make data a multiple of the slices that fsdp and pipeline leave",
                "slices",
            )


def degrees_per_chip(degrees: Mapping[str, int], chip: Chip) -> dict[str, int]:
    """Turn degrees that count devices into degrees that count chips. The first axes absorb the devices of one chip."""
    merged = {}
    devices_left = chip.devices_per_chip
    for axis, degree in degrees.items():
        absorbed = math.gcd(devices_left, degree)
        merged[axis] = degree // absorbed
        devices_left //= absorbed
    return merged


def pipeline_slots(layers: int, ends_as_layers: bool) -> int:
    """Return how many places a pipeline divides among its stages. The embedding and the output may take one each."""
    if not ends_as_layers:
        return layers
    # An odd number of places could not be shared by an even number of stages, so the output then takes two.
    return layers + 2 + layers % 2


def divisors(number: int) -> list[int]:
    """Return the divisors of `number`, smallest first."""
    found = set()
    for divisor in range(1, math.isqrt(number) + 1):
        if number % divisor == 0:
            found.add(divisor)
            found.add(number // divisor)
    return sorted(found)


def _uneven_split(total: int, things: str, parts: int, field: str) -> AxisError:
    splitter = f"{{{field}}}" if field in (*AXES, "replicas") else field
    suggestion = max(divisor for divisor in divisors(total) if divisor < parts)
    problem = f"{total} {things} cannot be split by {splitter} = {parts}"
    return AxisError(f"{problem}; use a divisor of {total}, such as {suggestion}", field)
