"""What the busiest chip does in one step, in seconds at peak rates. No efficiency enters here."""

from functools import lru_cache
from typing import NamedTuple

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.chip_shares import WeightShare, tensors_of, weight_shares
from benchmarks.cost_model.hardware import peak_tflops
from benchmarks.cost_model.network import HOST_LINK_BYTES_PER_S, NOTHING, Fabric, Transfer
from benchmarks.cost_model.remat import MLP_IN, QKV, Remat
from benchmarks.cost_model.training import DTYPE_BYTES, Training

# Flash attention skips masked blocks whole, and computes all of those that the mask's edge crosses.
ATTENTION_BLOCK = {"tpu": 1024, "neuron": 512, "gpu": 128}

# How often an element is read or written in a forward pass, with nothing fused. The backward pass is 1.5 times that.
HIDDEN_TOUCHES = 10  # two norms and two residual sums
QKV_TOUCHES = 2  # rotation or transposition
SCORE_TOUCHES = 6  # product, softmax, mask or dropout, product
LOGIT_TOUCHES = 4
ROUTED_TOUCHES = 4  # sorted to the experts and back


class Layer(NamedTuple):
    """One token through one layer on one chip: forward, recomputation and backward."""

    dense_flops: float
    expert_flops: float
    attention_flops: float
    touches: float
    """Activation elements read or written."""
    weight_passes: float
    tensor_collectives: int
    attention_passes: int
    expert_exchanges: int


@lru_cache(maxsize=1024)
def _layer(
    model: Architecture, remat: Remat, tensor: int, sequence_parallel: bool, seq_len: int, flash: bool, platform: str
) -> Layer:
    weights, saved = model.weights, remat.kept | remat.offloaded
    # Eager frameworks replay a fully checkpointed layer to its end. XLA drops the last product, which nothing reads.
    replays_end = platform == "gpu" and saved == {"input"}
    mlp_in = MLP_IN if model.gated else frozenset({"mlp_up"})
    mlp_again = (len(mlp_in - saved) + replays_end) / model.mlp_matrices
    projections = {"query": weights.query, "key": weights.key, "value": weights.value, "out": weights.out}
    dense = 3 * weights.unrouted + mlp_again * weights.dense_mlp
    dense += sum(count for name, count in projections.items() if name not in saved)
    passes = dense / weights.unrouted

    attention_again = ("context" if flash else "scores") not in saved
    heads = model.heads / tensor
    keys = min(seq_len, model.attended_keys(seq_len) + ATTENTION_BLOCK[platform] / 2) if flash else seq_len
    # Flash attention's backward pass rebuilds the scores: five products for the forward pass's two.
    attention = 2 * heads * (model.key_dim + model.value_dim) * keys * ((3.5 if flash else 3) + attention_again)

    hidden = model.hidden / tensor if sequence_parallel else model.hidden
    qkv = (model.heads * model.key_dim + model.kv_heads * (model.key_dim + model.value_dim)) / tensor
    mlp = model.mlp_matrices * (model.dense_width + model.routed_width) / tensor
    routed = model.expert_share * model.experts_per_token * hidden
    operands = 4 * model.hidden + qkv + heads * model.value_dim + mlp + 2 * routed
    elementwise = HIDDEN_TOUCHES * hidden + QKV_TOUCHES * qkv + mlp + ROUTED_TOUCHES * routed
    touches = operands * passes + elementwise * (2.5 + ("elementwise" not in saved))
    if not flash:
        touches += SCORE_TOUCHES * heads * seq_len * (2.5 + attention_again)

    return Layer(
        dense_flops=2 * dense / tensor,
        expert_flops=2 * weights.active_routed * (3 + mlp_again) / tensor,
        attention_flops=attention,
        touches=touches,
        weight_passes=passes,
        # A gather before and a scatter after both attention and the MLP, each way, and around what is recomputed.
        tensor_collectives=8 + bool(QKV - saved) + ("out" not in saved) + bool(mlp_in - saved) + replays_end,
        attention_passes=3 + attention_again,
        expert_exchanges=4 + bool(mlp_in - saved) + replays_end,
    )


class Work(NamedTuple):
    flops: float
    dense_s: float
    """Products are timed at the 16-bit peak; `speedup` is the chosen precision's peak over that."""
    expert_s: float
    output_s: float
    attention_s: float
    speedup: float
    traffic_s: float
    update_s: float
    tensor: Transfer
    context: Transfer
    expert: Transfer
    pipeline: Transfer
    fsdp: list[Transfer]
    data: list[Transfer]
    fsdp_slices_s: float
    data_slices_s: float
    pipeline_slices_s: float
    offload_s: float
    state_offload_s: float
    fsdp_window: float
    """The share of the step's computing that can run beside these transfers."""
    data_window: float
    bubble: float
    hosts: float


def work_of(training: Training) -> Work:
    model, layout, chip, numerics = training.architecture, training.layout, training.chip, training.numerics
    tensor, width, microbatches = layout.tensor, numerics.activation_bytes, training.microbatches
    layer = _layer(
        model,
        training.remat,
        tensor,
        layout.sequence_parallel,
        training.seq_len,
        training.flash_attention,
        chip.platform,
    )
    tokens = layout.microbatch * training.seq_len / layout.context
    layer_passes = training.layers_per_stage * microbatches
    layer_tokens = tokens * layer_passes
    # The last stage adds the output to its layers and sets the pace, unless it was given a layer fewer.
    logits = 0 if layout.ends_as_layers and layout.pipeline > 2 else tokens * microbatches * model.vocab / tensor

    dense, attention = layer.dense_flops * layer_tokens, layer.attention_flops * layer_tokens
    expert, output = layer.expert_flops * layer_tokens * training.capacity_factor, 6 * logits * model.hidden
    peak_tflop = peak_tflops(chip, "fp32" if width == 4 else "bf16")
    peak, hbm_rate = peak_tflop * 1e12, chip.hbm_gb_per_s * 1e9

    shares = weight_shares(training)
    touches = layer.touches * layer_tokens + (3 + 2.5 * LOGIT_TOUCHES) * logits
    updated = 0.0
    for share in shares:
        touches += share.total * layer.weight_passes * microbatches
        updated += share.total / (share.sharded_over * (share.copies if layout.zero_stage else 1))
    weight_bytes = DTYPE_BYTES[numerics.weights]
    # The update reads gradients twice (once to clip), and reads and writes weights and state.
    update_bytes = 2 * updated * (weight_bytes + DTYPE_BYTES[numerics.gradients] + numerics.optimizer_bytes)
    on_host = numerics.optimizer_bytes * training.offload_optimizer + weight_bytes * training.offload_weights

    fabric = Fabric(chip, layout)
    hidden_bytes = tokens * model.hidden * width
    kv_bytes = tokens * layout.context * max(1, model.kv_heads / tensor) * (model.key_dim + model.value_dim) * width
    routed_bytes = hidden_bytes / tensor * model.experts_per_token * training.capacity_factor
    exchanges = layer.expert_exchanges * layer_passes * model.expert_share
    sent = 2 * microbatches * layout.virtual_stages * hidden_bytes / tensor if layout.pipeline > 1 else 0
    fsdp, data, fsdp_slices_s, data_slices_s = _weight_transfers(training, shares, fabric)
    offloaded = tensors_of(training).offloaded * width * layer_tokens if training.remat.offloaded else 0
    return Work(
        flops=dense + expert + output + attention,
        dense_s=dense / peak,
        expert_s=expert / peak,
        output_s=output / peak,
        attention_s=attention / peak,
        speedup=peak_tflops(chip, numerics.precision) / peak_tflop,
        traffic_s=touches * width / hbm_rate,
        update_s=update_bytes / hbm_rate,
        tensor=fabric.gather(hidden_bytes, layer.tensor_collectives * layer_passes, tensor, 1),
        context=fabric.gather(kv_bytes, layer.attention_passes * layer_passes, layout.context, tensor),
        expert=fabric.all_to_all(routed_bytes, exchanges, layout.expert, tensor * layout.context),
        pipeline=fabric.send(sent, layout.chips) if sent else NOTHING,
        fsdp=fsdp,
        data=data,
        fsdp_slices_s=fsdp_slices_s,
        data_slices_s=data_slices_s,
        pipeline_slices_s=fabric.across_slices_s(sent, layout.pipeline_slices),
        offload_s=2 * offloaded / HOST_LINK_BYTES_PER_S,
        state_offload_s=2 * updated * on_host / HOST_LINK_BYTES_PER_S,
        fsdp_window=1 / microbatches if layout.pipeline > 1 else 1,
        # Gradients are ready only in the last backward pass; sharded updates also gather beside the first forward one.
        data_window=1 if _scatters_each_microbatch(training) else (1 if layout.zero_stage else 2 / 3) / microbatches,
        bubble=(layout.pipeline - 1) / (layout.virtual_stages * microbatches),
        hosts=max(1, layout.chips / chip.chips_per_host),
    )


def _scatters_each_microbatch(training: Training) -> bool:
    return training.layout.zero_stage == 2 and training.layout.pipeline == 1


def _weight_transfers(
    training: Training, shares: list[WeightShare], fabric: Fabric
) -> tuple[list[Transfer], list[Transfer], float, float]:
    """FSDP's and the data axis's collectives within a slice, and the seconds that each spends between slices."""
    layout, layers, microbatches = training.layout, training.layers_per_stage, training.microbatches
    fsdp_slices, data_slices = (layout.fsdp_slices, layout.data_slices) if fabric.torus_dims else (1, 1)
    if layout.zero_stage == 3:
        fsdp_slices, data_slices = fsdp_slices * data_slices, 1
    # Gather for the forward pass, gather for the backward pass, scatter the gradients. A pipeline gathers only once.
    fsdp_rounds = 2 if layout.pipeline > 1 else 3 * microbatches
    data_rounds = 1 + (microbatches if _scatters_each_microbatch(training) else 1)
    stage_chips = layout.chips // layout.pipeline
    fsdp, data, fsdp_slices_s, data_slices_s = [], [], 0.0, 0.0
    for share in shares:
        size = share.total * training.numerics.activation_bytes
        if share.sharded_over > 1:
            group, stride = share.sharded_over // fsdp_slices, stage_chips // (share.sharded_over * share.copies)
            fsdp.append(fabric.gather(size / layers, fsdp_rounds * layers, group, stride))
            fsdp_slices_s += fabric.across_slices_s(size / group * fsdp_rounds, fsdp_slices)
        if share.copies > 1:
            size, group = size / share.sharded_over, share.copies // data_slices
            data.append(fabric.gather(size / layers, data_rounds * layers, group, stage_chips // share.copies))
            data_slices_s += fabric.across_slices_s(size / group * data_rounds, data_slices)
    return fsdp, data, fsdp_slices_s, data_slices_s
