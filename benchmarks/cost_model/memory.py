"""Bytes on the fullest chip at the peak of a step."""

from dataclasses import dataclass

from benchmarks.cost_model.chip_shares import tensors_of, weight_shares
from benchmarks.cost_model.training import DTYPE_BYTES, Training
from runner.hardware.chips import GIB


@dataclass(frozen=True)
class Memory:
    weights: float
    gradients: float
    optimizer: float
    activations: float
    """Saved for the backward pass."""
    temporaries: float
    """Gathered weights, and the larger of one layer's backward pass and the logits."""
    host: float
    """Offloaded by this chip; no part of the total."""
    capacity: float

    @property
    def total(self) -> float:
        return self.weights + self.gradients + self.optimizer + self.activations + self.temporaries

    @property
    def total_gib(self) -> float:
        return self.total / GIB

    @property
    def fits(self) -> bool:
        return self.total <= self.capacity


def memory_of(training: Training) -> Memory:
    model, layout, numerics = training.architecture, training.layout, training.numerics
    width, weight_bytes = numerics.activation_bytes, DTYPE_BYTES[numerics.weights]
    pipelined, microbatches = layout.pipeline > 1, training.microbatches

    weights = gradients = optimizer = gathered = 0.0
    for share in weight_shares(training):
        held = share.total / share.sharded_over
        updated = held / share.copies if layout.zero_stage else held
        optimizer += updated * numerics.optimizer_bytes
        gradients += (updated if layout.zero_stage > 1 else held) * DTYPE_BYTES[numerics.gradients]
        if weight_bytes <= width:
            weights += held * weight_bytes
        else:  # master weights, and beside them a narrower copy unless it is made as layers are gathered
            weights += updated * weight_bytes + (held * width if share.sharded_over == 1 or updated < held else 0)
        if share.sharded_over > 1:
            # Weights and their gradient: of one layer, or of a whole stage, which gathers once for all microbatches.
            gathered += 2 * width * (share.total if pipelined else share.per_layer)

    tokens = layout.microbatch * training.seq_len / layout.context
    tensors = tensors_of(training)
    in_flight: float = layout.pipeline
    if layout.virtual_stages > 1:
        in_flight += (layout.pipeline - 1) / layout.virtual_stages
    saved = min(in_flight, microbatches) * training.layers_per_stage * tokens * width

    backward = (tensors.recomputed + tensors.offloaded) * tokens * width
    # XLA folds a 16-bit softmax into the products beside it; otherwise a float32 copy lives beside the logits.
    logit_bytes = width if width == 2 and training.chip.platform != "gpu" else width + 4
    logits = tokens * model.vocab / (layout.tensor * training.vocab_tiles) * logit_bytes
    if microbatches == 1:
        logits -= gradients  # none exists yet while the loss is computed

    host = saved * tensors.offloaded
    if training.offload_optimizer:
        host, optimizer = host + optimizer, 0.0
    if training.offload_weights:
        host, weights = host + weights, 0.0
    temporaries = gathered + max(backward, logits)
    return Memory(weights, gradients, optimizer, saved * tensors.kept, temporaries, host, training.chip.hbm_bytes)
