"""Work out what one chip holds: its share of the weights, and of each tensor of a layer."""

from collections.abc import Mapping
from dataclasses import replace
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
    embeddings = (tables * model.vocab * model.hidden + model.per_layer_embeddings / layout.pipeline) / layout.tensor
    unrouted = model.weights.unrouted / layout.tensor + 2 * model.hidden
    # Context and expert chips see different tokens too, so they join the axis that shards the state.
    shares = [_weight_share(training, unrouted, embeddings, joined_chips=layout.context * layout.expert)]
    if model.expert_share:
        routed = model.weights.routed / (layout.tensor * layout.expert)
        shares.append(_weight_share(training, routed, 0, joined_chips=layout.context))
    return shares


def _weight_share(training: Training, per_layer: float, outside_layers: float, joined_chips: int) -> WeightShare:
    layout = training.layout
    total = per_layer * training.layers_per_chip + outside_layers
    if layout.zero_stage == 3:
        return WeightShare(total, per_layer, sharded_over=layout.fsdp * layout.data * joined_chips, copies=1)
    if layout.zero_stage:
        return WeightShare(total, per_layer, sharded_over=layout.fsdp, copies=layout.data * joined_chips)
    return WeightShare(total, per_layer, sharded_over=layout.fsdp * joined_chips, copies=layout.data)


def devices_with_own_weights(training: Training) -> int:
    """Return how many devices of one chip each take their own tokens, and so each read all of the chip's weights."""
    layout = training.layout
    # Where weights are split between chips, they are taken to be split between the devices of a chip too.
    if layout.tensor > 1 or layout.expert > 1:
        return 1
    return training.chip.devices_per_chip


class TensorShare(NamedTuple):
    """This counts the elements for each token in one layer on one chip."""

    kept: float
    offloaded: float
    recomputed: float


@lru_cache(maxsize=1024)
def tensor_sizes(model: Architecture, tensor: int, sequence_parallel: bool, keys: int) -> Mapping[str, float]:
    """Return the elements of each of the average layer's tensors, for one token on one chip.

    `keys` is the length of a row of attention scores, or 0 where they are never stored.
    """
    hidden = model.hidden / tensor if sequence_parallel else model.hidden
    mlp = (model.dense_width + model.routed_width) / tensor
    routed = model.expert_share * model.experts_per_token * hidden
    sizes = {
        "input": hidden,
        "out": hidden,
        "mlp_gate": mlp if model.gated else 0,
        "mlp_up": mlp,
        # An output that is only added to the residual is never read again. A norm and a router's weights do read it.
        "mlp_out": routed + (hidden if model.post_norms else 0),
        "elementwise": 2 * hidden + mlp + routed,
    }
    sizes |= dict.fromkeys(("query", "key", "value", "scores", "context"), 0.0)
    for kind in model.attention:
        heads = kind.share * kind.heads / tensor
        kv_heads = kind.share * max(1, kind.kv_heads / tensor)
        sizes["query"] += heads * kind.key_dim
        sizes["key"] += kv_heads * kind.key_dim
        sizes["value"] += kv_heads * kind.value_dim
        sizes["context"] += heads * kind.value_dim
        if not kind.linear:
            sizes["scores"] += 2 * heads * keys  # before and after the softmax
    return sizes


@lru_cache(maxsize=1024)
def _tensor_share(
    model: Architecture, remat: Remat, tensor: int, sequence_parallel: bool, keys: int, has_8_bit_products: bool
) -> TensorShare:
    sizes = dict(tensor_sizes(model, tensor, sequence_parallel, keys))
    if has_8_bit_products:
        sizes["elementwise"] /= 2  # These are the products' inputs, which are saved in the products' format.
    kept = sum(size for name, size in sizes.items() if name in remat.kept)
    offloaded = sum(size for name, size in sizes.items() if name in remat.offloaded)
    return TensorShare(kept, offloaded, sum(sizes.values()) - kept - offloaded)


def tensors_of(training: Training) -> TensorShare:
    """Return how many of a layer's elements the training keeps, offloads and recomputes."""
    layout = training.layout
    keys = 0 if training.flash_attention else training.seq_len
    model = training.architecture
    if training.dispatch == "all":
        model = replace(model, experts_per_token=model.experts)  # Every expert has activations for every token.
    return _tensor_share(
        model,
        training.remat,
        layout.tensor,
        layout.sequence_parallel,
        keys,
        training.numerics.has_8_bit_products,
    )
