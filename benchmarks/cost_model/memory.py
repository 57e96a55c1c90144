"""Count the bytes on the fullest chip at the peak of a step."""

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
    """These are saved for the backward pass."""
    temporaries: float
    """These are gathered weights, and the larger of one layer's backward pass and the logits."""
    host: float
    """This chip offloads these bytes to its host, so the total leaves them out."""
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
    """Return the bytes that the fullest chip holds at the peak of a step."""
    layout = training.layout
    numerics = training.numerics
    width = numerics.activation_bytes
    weight_bytes = DTYPE_BYTES[numerics.weights]

    weights = 0.0
    gradients = 0.0
    optimizer = 0.0
    gathered = 0.0
    for share in weight_shares(training):
        held = share.total / share.sharded_over
        updated = held / share.copies if layout.zero_stage else held
        with_gradient = updated if layout.zero_stage > 1 else held
        optimizer += updated * numerics.optimizer_bytes
        gradients += with_gradient * DTYPE_BYTES[numerics.gradients]
        if weight_bytes <= width:
            weights += held * weight_bytes
        elif share.sharded_over == 1 or updated < held:
            weights += updated * weight_bytes + held * width  # A narrower copy lives beside the master weights.
        else:
            weights += updated * weight_bytes  # The narrower copy is made as each layer is gathered.
        if share.sharded_over > 1:
            # A pipeline gathers a whole stage once for all microbatches. Gradients take as much room again.
            gathered_at_once = share.total if layout.pipeline > 1 else share.per_layer
            gathered += 2 * width * gathered_at_once

    tokens = training.microbatch_tokens
    tensors = tensors_of(training)
    bytes_per_saved_element = _microbatches_in_flight(training) * training.layers_per_chip * tokens * width
    activations = bytes_per_saved_element * tensors.kept
    backward = (tensors.recomputed + tensors.offloaded) * tokens * width
    logits = _logit_bytes(training, tokens)
    if training.microbatches == 1:
        logits -= gradients  # No gradient exists yet while the loss is computed.
    temporaries = gathered + max(backward, logits)

    host = bytes_per_saved_element * tensors.offloaded
    if training.offload_optimizer:
        host += optimizer
        optimizer = 0.0
    if training.offload_weights:
        host += weights
        weights = 0.0
    return Memory(weights, gradients, optimizer, activations, temporaries, host, training.chip.hbm_bytes)


def _microbatches_in_flight(training: Training) -> float:
    layout = training.layout
    in_flight: float = layout.pipeline
    if layout.virtual_stages > 1:
        in_flight += (layout.pipeline - 1) / layout.virtual_stages
    return min(in_flight, training.microbatches)


def _logit_bytes(training: Training, tokens: float) -> float:
    width = training.numerics.activation_bytes
    # XLA folds a 16-bit softmax into the products beside it. Otherwise a float32 copy lives beside the logits.
    is_folded = width == 2 and training.chip.platform != "gpu"
    bytes_per_logit = width if is_folded else width + 4
    logits = tokens * training.architecture.vocab * (1 + training.architecture.prediction_layers)
    return logits / (training.layout.tensor * training.vocab_tiles) * bytes_per_logit
