"""What one chip holds: its share of the weights, and of each tensor of a layer."""

from functools import lru_cache
from typing import NamedTuple

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.remat import Remat
from benchmarks.cost_model.training import Training


class WeightShare(NamedTuple):
    """Weights of one kind on the fullest chip, after the tensor, pipeline and expert splits."""

    total: float
    per_layer: float
    sharded_over: int
    """Chips that hold a part each, and gather the whole to use it."""
    copies: int
    """Chips that hold the same part, and add up their gradients."""


def weight_shares(training: Training) -> list[WeightShare]:
    model, layout = training.architecture, training.layout
    tables = 1 if model.tied_embeddings or layout.pipeline > 1 else 2
    embeddings = tables * model.vocab * model.hidden / layout.tensor
    # Context and expert chips see different tokens too, so they join the axis that shards the state.
    kinds = [(model.weights.unrouted / layout.tensor + 2 * model.hidden, embeddings, layout.context * layout.expert)]
    if model.expert_share:
        kinds.append((model.weights.routed / (layout.tensor * layout.expert), 0, layout.context))
    shares = []
    for per_layer, outside_layers, joined in kinds:
        if layout.zero_stage == 3:
            sharded_over, copies = layout.fsdp * layout.data * joined, 1
        elif layout.zero_stage:
            sharded_over, copies = layout.fsdp, layout.data * joined
        else:
            sharded_over, copies = layout.fsdp * joined, layout.data
        shares.append(
            WeightShare(per_layer * training.layers_per_stage + outside_layers, per_layer, sharded_over, copies)
        )
    return shares


class TensorShare(NamedTuple):
    """Elements for each token in one layer on one chip."""

    kept: float
    offloaded: float
    recomputed: float


@lru_cache(maxsize=1024)
def tensor_share(model: Architecture, remat: Remat, tensor: int, sequence_parallel: bool, keys: int) -> TensorShare:
    """`keys` is the length of a row of attention scores, or 0 where they are never stored."""
    hidden = model.hidden / tensor if sequence_parallel else model.hidden
    heads, kv_heads = model.heads / tensor, max(1, model.kv_heads / tensor)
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
    layout, keys = training.layout, 0 if training.flash_attention else training.seq_len
    return tensor_share(training.architecture, training.remat, layout.tensor, layout.sequence_parallel, keys)
