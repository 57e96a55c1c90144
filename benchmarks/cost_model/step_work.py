"""Count what the busiest chip does in one step, in seconds at peak rates. No efficiency is applied here."""

from typing import NamedTuple

from benchmarks.cost_model.chip_shares import WeightShare, devices_with_own_weights, tensors_of, weight_shares
from benchmarks.cost_model.expert_work import expert_work
from benchmarks.cost_model.hardware import peak_tflops
from benchmarks.cost_model.layer_work import FORWARD_AND_BACKWARD, LOGIT_TOUCHES, layer_work_of
from benchmarks.cost_model.network import HOST_LINK_BYTES_PER_S, NOTHING, Fabric, Transfer
from benchmarks.cost_model.training import DTYPE_BYTES, Training


class Work(NamedTuple):
    flops: float
    dense_s: float
    """Products are timed at the 16-bit peak; `speedup` is the chosen precision's peak divided by that."""
    expert_s: float
    dense_depth: float
    """The number of terms in the sums of a typical product."""
    expert_depth: float
    unquantized_s: float
    """The logits and the experts' one-hot masks stay in 16 bits."""
    attention_s: float
    softmax_s: float
    speedup: float
    traffic_s: float
    sorting_s: float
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


class _WeightTransfers(NamedTuple):
    """These are the collectives of FSDP and of the data axis within a slice, and their seconds between slices."""

    fsdp: list[Transfer]
    data: list[Transfer]
    fsdp_slices_s: float
    data_slices_s: float


def work_of(training: Training) -> Work:
    """Return the work of one step on the busiest chip."""
    model = training.architecture
    layout = training.layout
    chip = training.chip
    numerics = training.numerics
    tensor = layout.tensor
    width = numerics.activation_bytes
    microbatches = training.microbatches
    is_pipelined = layout.pipeline > 1
    layer = layer_work_of(training)
    experts = expert_work(training, layer)
    tokens = training.microbatch_tokens
    layer_passes = training.layers_per_chip * microbatches
    layer_tokens = tokens * layer_passes
    # The last stage computes the logits as well as its layers, and so is the busiest, unless it has a layer fewer.
    output_tokens = tokens * microbatches
    if layout.ends_as_layers and layout.pipeline > 2:
        output_tokens = 0
    logits = output_tokens * (1 + model.prediction_layers) * model.vocab / tensor
    # A loss that is computed in tiles keeps no logits, so its backward pass computes them again.
    output_products = 4 if training.vocab_tiles > 1 else 3

    dense_flops = layer.dense_flops * layer_tokens
    attention_flops = layer.attention_flops * layer_tokens
    expert_flops = experts.flops * layer_tokens
    output_flops = 2 * output_products * output_tokens * model.output_weights / tensor
    unquantized_flops = output_flops + experts.dispatch_flops * layer_tokens
    base_tflops = peak_tflops(chip, "fp32" if width == 4 else "bf16")
    flops_per_s = base_tflops * 1e12
    hbm_bytes_per_s = chip.hbm_gb_per_s * 1e9

    shares = weight_shares(training)
    touches = layer.touches * layer_tokens + (3 + FORWARD_AND_BACKWARD * LOGIT_TOUCHES) * logits
    if numerics.has_8_bit_products:
        touches += layer.cast_touches * layer_tokens
    updated_weights = 0.0
    for share in shares:
        touches += share.total * layer.weight_passes * microbatches * devices_with_own_weights(training)
        updating_chips = share.sharded_over * share.copies if layout.zero_stage else share.sharded_over
        updated_weights += share.total / updating_chips
    # The update reads gradients twice (once to clip), and reads and writes weights and state.
    bytes_per_weight = DTYPE_BYTES[numerics.weights] + DTYPE_BYTES[numerics.gradients] + numerics.optimizer_bytes
    update_bytes = 2 * updated_weights * bytes_per_weight

    fabric = Fabric(chip, layout)
    hidden_bytes = tokens * model.hidden * width
    kv_bytes = tokens * layout.context * layer.keys_and_values * width
    routed_bytes = hidden_bytes / tensor * experts.slots
    exchanges = layer.expert_exchanges * layer_passes * model.expert_share
    pipeline_bytes = 2 * microbatches * layout.virtual_stages * hidden_bytes / tensor if is_pipelined else 0
    weight_transfers = _weight_transfers(training, shares, fabric)
    offloaded_bytes = tensors_of(training).offloaded * width * layer_tokens if training.remat.offloaded else 0
    return Work(
        flops=dense_flops + expert_flops + unquantized_flops + attention_flops,
        dense_s=dense_flops / flops_per_s,
        expert_s=expert_flops / flops_per_s,
        dense_depth=_depth(model.hidden, max(model.dense_width, model.hidden) / tensor),
        expert_depth=_depth(model.hidden, model.expert_width / tensor),
        unquantized_s=unquantized_flops / flops_per_s,
        attention_s=attention_flops / flops_per_s,
        softmax_s=layer.softmax_flops * layer_tokens / flops_per_s,
        speedup=peak_tflops(chip, numerics.precision) / base_tflops,
        traffic_s=touches * width / hbm_bytes_per_s,
        sorting_s=experts.sorted_touches * layer_tokens * width / hbm_bytes_per_s,
        update_s=update_bytes / hbm_bytes_per_s,
        tensor=fabric.gather(hidden_bytes, layer.tensor_collectives * layer_passes, tensor, 1),
        context=fabric.gather(kv_bytes, layer.attention_passes * layer_passes, layout.context, tensor),
        expert=fabric.all_to_all(routed_bytes, exchanges, layout.expert, tensor * layout.context),
        pipeline=fabric.send(pipeline_bytes, layout.chips) if is_pipelined else NOTHING,
        fsdp=weight_transfers.fsdp,
        data=weight_transfers.data,
        fsdp_slices_s=weight_transfers.fsdp_slices_s,
        data_slices_s=weight_transfers.data_slices_s,
        pipeline_slices_s=fabric.across_slices_s(pipeline_bytes, layout.pipeline_slices),
        offload_s=2 * offloaded_bytes / HOST_LINK_BYTES_PER_S,
        state_offload_s=2 * updated_weights * _host_bytes_per_weight(training) / HOST_LINK_BYTES_PER_S,
        fsdp_window=1 / microbatches if is_pipelined else 1,
        data_window=_data_window(training),
        bubble=(layout.pipeline - 1) / (layout.virtual_stages * microbatches),
        hosts=max(1, layout.chips / chip.chips_per_host),
    )


def _depth(hidden: int, width: float) -> float:
    """Half of the products with a matrix sum over its rows, and half over its columns."""
    return 2 / (1 / hidden + 1 / width)


def _host_bytes_per_weight(training: Training) -> int:
    size = 0
    if training.offload_optimizer:
        size += training.numerics.optimizer_bytes
    if training.offload_weights:
        size += DTYPE_BYTES[training.numerics.weights]
    return size


def _scatters_each_microbatch(training: Training) -> bool:
    return training.layout.zero_stage == 2 and training.layout.pipeline == 1


def _data_window(training: Training) -> float:
    """Return the share of the step's computing that can run beside the data axis's transfers."""
    if _scatters_each_microbatch(training):
        return 1
    # Gradients are ready only in the last backward pass. A sharded update also gathers beside the first forward pass.
    share_of_a_microbatch = 1 if training.layout.zero_stage else 2 / 3
    return share_of_a_microbatch / training.microbatches


def _weight_transfers(training: Training, shares: list[WeightShare], fabric: Fabric) -> _WeightTransfers:
    layout = training.layout
    layers = training.layers_per_chip
    microbatches = training.microbatches
    fsdp_slices = layout.fsdp_slices if fabric.torus_dims else 1
    data_slices = layout.data_slices if fabric.torus_dims else 1
    if layout.zero_stage == 3:
        fsdp_slices *= data_slices
        data_slices = 1
    # FSDP gathers for the forward pass, gathers for the backward pass and scatters gradients. A pipeline gathers once.
    scatters = 1 if layout.pipeline > 1 else microbatches
    gathers = 1 if layout.pipeline > 1 else 2 * microbatches
    fsdp_rounds = gathers + scatters
    # Weights travel in the products' format, which may have 8 bits. Gradients travel in that of the activations.
    gradient_bytes = training.numerics.activation_bytes
    fsdp_bytes = (gathers * DTYPE_BYTES[training.numerics.precision] + scatters * gradient_bytes) / fsdp_rounds
    data_rounds = 1 + microbatches if _scatters_each_microbatch(training) else 2
    stage_chips = layout.chips // layout.pipeline
    fsdp = []
    data = []
    fsdp_slices_s = 0.0
    data_slices_s = 0.0
    for share in shares:
        if share.sharded_over > 1:
            size = share.total * fsdp_bytes
            group = share.sharded_over // fsdp_slices
            stride = stage_chips // (share.sharded_over * share.copies)
            fsdp.append(fabric.gather(size / layers, fsdp_rounds * layers, group, stride))
            fsdp_slices_s += fabric.across_slices_s(size / group * fsdp_rounds, fsdp_slices)
        if share.copies > 1:
            shard_size = share.total * gradient_bytes / share.sharded_over
            group = share.copies // data_slices
            stride = stage_chips // share.copies
            data.append(fabric.gather(shard_size / layers, data_rounds * layers, group, stride))
            data_slices_s += fabric.across_slices_s(shard_size / group * data_rounds, data_slices)
    return _WeightTransfers(fsdp, data, fsdp_slices_s, data_slices_s)
