"""Work out what one chip holds: its share of the weights, and of each tensor of a layer."""

from functools import lru_cache
from typing import NamedTuple

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.remat import Remat
from benchmarks.cost_model.training import Training


class WeightShare(NamedTuple):
    """This counts the weights of one kind on the fullest chip, after the tensor, pipeline and expert splits."""

    total: float
    per_layer: float
    sharded_over: int
    """This many chips hold a part each, and gather the whole to use it."""
    copies: int
    """This many chips hold the same part, and add up their gradients."""


def weight_shares(training: Training) -> list[WeightShare]:
    """Return the share of the weights that every token uses, and then that of the routed experts if there are any."""
    model = training.architecture
    layout = training.layout
    tables = 1 if model.tied_embeddings or layout.pipeline > 1 else 2
    embeddings = tables * model.vocab * model.hidden / layout.tensor
    unrouted = model.weights.unrouted / layout.tensor + 2 * model.hidden
    # Context and expert chips see different tokens too, so they join the axis that shards the state.
    shares = [_weight_share(training, unrouted, embeddings, joined_chips=layout.context * layout.expert)]
    if model.expert_share:
        routed = model.weights.routed / (layout.tensor * layout.expert)
        shares.append(_weight_share(training, routed, 0, joined_chips=layout.context))
    return shares


def _weight_share(training: Training, per_layer: float, outside_layers: float, joined_chips: int) -> WeightShare:
    layout = training.layout
    total = per_layer * training.layers_per_stage + outside_layers
    if layout.zero_stage == 3:
        return WeightShare(total, per_layer, sharded_over=layout.fsdp * layout.data * joined_chips, copies=1)
    if layout.zero_stage:
        return WeightShare(total, per_layer, sharded_over=layout.fsdp, copies=layout.data * joined_chips)
    return WeightShare(total, per_layer, sharded_over=layout.fsdp * joined_chips, copies=layout.data)


class TensorShare(NamedTuple):
    """This counts the elements for each token in one layer on one chip."""

    kept: float
    offloaded: float
    recomputed: float


@lru_cache(maxsize=1024)
def _tensor_share(model: Architecture, remat: Remat, tensor: int, sequence_parallel: bool, keys: int) -> TensorShare:
    """`keys` is the length of a row of attention scores, or 0 where they are never stored."""
    hidden = model.hidden / tensor if sequence_parallel else model.hidden
    heads = model.heads / tensor
    kv_heads = max(1, model.kv_heads / tensor)
    mlp = (model.dense_width + model.routed_width) / tensor
    sizes = {
        "input": hidden,
        "query": heads * model.key_dim,
        "key": kv_heads * model.key_dim,
        "value": kv_heads * model.value_dim,
        "scores": 2 * heads * keys,  # before and after the softmax
        "context": heads * model.value_dim,
        "out": hidden,
        "mlp_gate": mlp if model.gated else 0,
        "mlp_up": mlp,
        "mlp_out": 0,  # only added to the residual, so the backward pass never reads it
        "elementwise": 2 * hidden + mlp,
    }
    kept = sum(size for name, size in sizes.items() if name in remat.kept)
    offloaded = sum(size for name, size in sizes.items() if name in remat.offloaded)
    return TensorShare(kept, offloaded, sum(sizes.values()) - kept - offloaded)


def tensors_of(training: Training) -> TensorShare:
    """Return how many of a layer's elements the training keeps, offloads and recomputes."""
    layout = training.layout
    keys = 0 if training.flash_attention else training.seq_len
    return _tensor_share(training.architecture, training.remat, layout.tensor, layout.sequence_parallel, keys)
