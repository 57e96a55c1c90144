"""Count what routed experts cost beyond their own FLOPs, for one token in the average layer on one chip."""

from typing import NamedTuple

from benchmarks.cost_model.chip_shares import devices_with_own_weights
from benchmarks.cost_model.hardware import tiles_of
from benchmarks.cost_model.layer_work import LayerWork
from benchmarks.cost_model.training import Training


class ExpertWork(NamedTuple):
    flops: float
    """The experts' products, with their empty slots and the unused parts of their tiles."""
    dispatch_flops: float
    """The products with one-hot masks that take tokens to their experts and back."""
    sorted_touches: float
    """The elements that are read or written row by row, to sort tokens by expert and back."""
    slots: float
    """A token takes up this many rows of the experts' input."""


def expert_work(training: Training, layer: LayerWork) -> ExpertWork:
    """Return the experts' work, which depends on how tokens reach them."""
    model = training.architecture
    layout = training.layout
    if not model.expert_share:
        return ExpertWork(0, 0, 0, 0)
    slots = model.experts_per_token * training.capacity_factor
    if training.dispatch == "all":
        slots = model.experts
    flops = layer.expert_flops * slots / model.experts_per_token * _padding(training, slots)
    moved = layer.expert_exchanges * model.expert_share * slots * model.hidden / layout.tensor
    if training.dispatch == "one_hot":
        # The mask pairs each slot with every token of the chip's part of the sequence.
        return ExpertWork(flops, 2 * moved * training.seq_len / layout.context, 0, slots)
    if training.dispatch == "sorted":
        return ExpertWork(flops, 0, 2 * moved, slots)
    return ExpertWork(flops, 0, 0, slots)


def _padding(training: Training, slots: float) -> float:
    """Return the FLOPs that the experts' products take, as a multiple of those that they need."""
    model = training.architecture
    layout = training.layout
    tiles = tiles_of(training.chip)
    width = model.expert_width / layout.tensor
    padding = tiles.padded(model.hidden) / model.hidden * tiles.padded(width) / width
    if training.dispatch == "sorted":
        # A tile of rows in which one expert's tokens end and the next one's begin is computed for both experts.
        tokens = training.microbatch_tokens * layout.expert / devices_with_own_weights(training)
        rows_per_expert = tokens * slots / model.experts
        padding *= 1 + tiles.expert_rows / rows_per_expert
    return padding
