"""Count the work of one token in one layer on one chip: forward, recomputation and backward."""

from functools import lru_cache
from typing import NamedTuple

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.remat import MLP_IN, QKV, Remat
from benchmarks.cost_model.training import Training

# Flash attention skips the blocks that are wholly masked, and computes all of those that the mask's edge crosses.
ATTENTION_BLOCK = {"tpu": 1024, "neuron": 512, "gpu": 128}

# A touch is one read or write of an element. These are the touches of a forward pass with nothing fused.
HIDDEN_TOUCHES = 10  # two norms and two residual sums
QKV_TOUCHES = 2  # rotation or transposition
SCORE_TOUCHES = 6  # product, softmax, mask or dropout, product
LOGIT_TOUCHES = 4
ROUTED_TOUCHES = 4  # sorted to the experts and back
# The backward pass has 1.5 times the touches of the forward pass.
FORWARD_AND_BACKWARD = 2.5


class LayerWork(NamedTuple):
    dense_flops: float
    expert_flops: float
    attention_flops: float
    touches: float
    """The activation elements that are read or written."""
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
        training.chip.platform,
    )


@lru_cache(maxsize=1024)
def _layer_work(
    model: Architecture, remat: Remat, tensor: int, sequence_parallel: bool, seq_len: int, flash: bool, platform: str
) -> LayerWork:
    weights = model.weights
    saved = remat.kept | remat.offloaded
    # Each name that ends in `_again` counts how often something is recomputed.
    # Eager frameworks replay a fully checkpointed layer to its end. XLA drops the last product, which nothing reads.
    mlp_out_again = int(platform == "gpu" and saved == {"input"})
    mlp_inputs = MLP_IN if model.gated else frozenset({"mlp_up"})
    mlp_in_again = int(not mlp_inputs <= saved)
    mlp_again = (len(mlp_inputs - saved) + mlp_out_again) / model.mlp_matrices
    qkv_again = int(not saved >= QKV)
    out_again = int("out" not in saved)
    attention_again = int(("context" if flash else "scores") not in saved)
    elementwise_again = int("elementwise" not in saved)

    projections = {"query": weights.query, "key": weights.key, "value": weights.value, "out": weights.out}
    dense = 3 * weights.unrouted + mlp_again * weights.dense_mlp
    dense += sum(count for name, count in projections.items() if name not in saved)
    weight_passes = dense / weights.unrouted

    heads = model.heads / tensor
    keys: float = seq_len
    attention_products: float = 3
    if flash:
        keys = min(seq_len, model.attended_keys(seq_len) + ATTENTION_BLOCK[platform] / 2)
        attention_products = 3.5  # The backward pass rebuilds the scores: five products for the forward pass's two.
    attention = 2 * heads * (model.key_dim + model.value_dim) * keys * (attention_products + attention_again)

    hidden = model.hidden / tensor if sequence_parallel else model.hidden
    qkv = (model.heads * model.key_dim + model.kv_heads * (model.key_dim + model.value_dim)) / tensor
    mlp = model.mlp_matrices * (model.dense_width + model.routed_width) / tensor
    routed = model.expert_share * model.experts_per_token * hidden
    operands = 4 * model.hidden + qkv + heads * model.value_dim + mlp + 2 * routed
    elementwise = HIDDEN_TOUCHES * hidden + QKV_TOUCHES * qkv + mlp + ROUTED_TOUCHES * routed
    touches = operands * weight_passes + elementwise * (FORWARD_AND_BACKWARD + elementwise_again)
    if not flash:
        touches += SCORE_TOUCHES * heads * seq_len * (FORWARD_AND_BACKWARD + attention_again)

    return LayerWork(
        dense_flops=2 * dense / tensor,
        expert_flops=2 * weights.active_routed * (3 + mlp_again) / tensor,
        attention_flops=attention,
        touches=touches,
        weight_passes=weight_passes,
        # Attention and the MLP each have a gather before and a scatter after, in both passes. Recomputation adds more.
        tensor_collectives=8 + qkv_again + out_again + mlp_in_again + mlp_out_again,
        attention_passes=3 + attention_again,
        expert_exchanges=4 + mlp_in_again + mlp_out_again,
    )
