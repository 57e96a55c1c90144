"""Count the work of one token in one layer on one chip: forward, recomputation and backward."""

from functools import lru_cache
from typing import NamedTuple

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.attention_work import attention_work
from benchmarks.cost_model.chip_shares import tensor_sizes
from benchmarks.cost_model.hardware import Tiles, tiles_of
from benchmarks.cost_model.remat import MLP_IN, QKV, Remat
from benchmarks.cost_model.training import Training

# A touch is one read or write of an element. These are the touches of a forward pass with nothing fused.
HIDDEN_TOUCHES = 10  # two norms and two residual sums
POST_NORM_TOUCHES = 4  # two more norms
QKV_TOUCHES = 2  # rotation or transposition
SCORE_TOUCHES = 6  # product, softmax, mask or dropout, product
LOGIT_TOUCHES = 4
ROUTED_TOUCHES = 2  # the copies of a token for its experts, and the weighted sum of their outputs
CAST_TOUCHES = 1.5  # read in 16 bits to find a scale, and written in 8
# The backward pass has 1.5 times the touches of the forward pass.
FORWARD_AND_BACKWARD = 2.5


class LayerWork(NamedTuple):
    dense_flops: float
    expert_flops: float
    attention_flops: float
    softmax_flops: float
    touches: float
    """The activation elements that are read or written."""
    cast_touches: float
    """Products in 8 bits add these."""
    keys_and_values: float
    weight_passes: float
    tensor_collectives: int
    attention_passes: int
    expert_exchanges: int


def layer_work_of(training: Training) -> LayerWork:
    """Return the work of one token in the training's average layer."""
    return _layer_work(
        training.architecture,
        training.remat,
        training.layout.tensor,
        training.layout.sequence_parallel,
        training.seq_len,
        training.flash_attention,
        is_eager=training.chip.platform == "gpu",
        tiles=tiles_of(training.chip),
    )


@lru_cache(maxsize=1024)
def _layer_work(
    model: Architecture,
    remat: Remat,
    tensor: int,
    sequence_parallel: bool,
    seq_len: int,
    flash: bool,
    is_eager: bool,
    tiles: Tiles,
) -> LayerWork:
    weights = model.weights
    saved = remat.kept | remat.offloaded
    # Each name that ends in `_again` counts how often something is recomputed.
    # Eager frameworks replay a fully checkpointed layer to its end. XLA drops the last product unless something reads
    # its result: a norm that follows it, or the gradient of the router's weights.
    is_replayed = is_eager and saved == {"input"}
    mlp_out_again = int(is_replayed or (model.post_norms and "mlp_out" not in saved))
    expert_out_again = int("mlp_out" not in saved)
    mlp_inputs = MLP_IN if model.gated else frozenset({"mlp_up"})
    mlp_in_again = int(not mlp_inputs <= saved)
    mlp_again = (len(mlp_inputs - saved) + mlp_out_again) / model.mlp_matrices
    expert_again = (len(mlp_inputs - saved) + expert_out_again) / model.mlp_matrices
    qkv_again = int(not saved >= QKV)
    out_again = int("out" not in saved)
    attention_again = int(("context" if flash else "scores") not in saved)
    elementwise_again = int("elementwise" not in saved)

    projections = {"query": weights.query, "key": weights.key, "value": weights.value, "out": weights.out}
    dense = 3 * weights.unrouted + mlp_again * weights.dense_mlp
    dense += sum(count for name, count in projections.items() if name not in saved)
    weight_passes = dense / weights.unrouted

    attention = attention_work(model, seq_len, flash, tensor, tiles)
    # Flash attention's backward pass rebuilds the scores: five products for the forward pass's two.
    attention_products = (3.5 if flash else 3) + attention_again

    sizes = tensor_sizes(model, tensor, sequence_parallel, 0 if flash else seq_len)
    hidden = sizes["input"]
    qkv = sizes["query"] + sizes["key"] + sizes["value"]
    mlp = model.mlp_matrices * sizes["mlp_up"]
    routed = model.expert_share * model.experts_per_token * hidden
    operands = 4 * model.hidden + qkv + sizes["context"] + mlp + model.mlp_matrices * routed
    hidden_touches = HIDDEN_TOUCHES + (POST_NORM_TOUCHES if model.post_norms else 0)
    elementwise = hidden_touches * hidden + QKV_TOUCHES * qkv + mlp + ROUTED_TOUCHES * routed
    touches = operands * weight_passes + elementwise * (FORWARD_AND_BACKWARD + elementwise_again)
    touches += SCORE_TOUCHES * sizes["scores"] / 2 * (FORWARD_AND_BACKWARD + attention_again)

    return LayerWork(
        dense_flops=2 * dense / tensor,
        expert_flops=2 * weights.active_routed * (3 + expert_again) / tensor,
        attention_flops=attention.flops * attention_products,
        softmax_flops=attention.softmax_flops * attention_products,
        touches=touches,
        cast_touches=CAST_TOUCHES * operands,
        keys_and_values=attention.keys_and_values,
        weight_passes=weight_passes,
        # Attention and the MLP each have a gather before and a scatter after, in both passes. Recomputation adds more.
        tensor_collectives=8 + qkv_again + out_again + mlp_in_again + mlp_out_again,
        attention_passes=3 + attention_again,
        # Tokens go to their experts and back, in both passes.
        expert_exchanges=4 + mlp_in_again + expert_out_again,
    )
