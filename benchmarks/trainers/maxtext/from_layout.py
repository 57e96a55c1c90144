"""The MaxText params that ask for a layout, so that one found on paper can be measured."""

import math
import re
from dataclasses import replace

from benchmarks.cost_model.errors import EstimateError
from benchmarks.cost_model.named_architectures import ARCHITECTURES
from benchmarks.cost_model.training import AXES, Training
from benchmarks.trainers.maxtext.to_training import MESH_AXES, SHAPE_PARAMS, from_maxtext


def maxtext_layout_params(training: Training) -> dict[str, int | float | bool]:
    """Mesh and batch params to lay over the model's own. Every axis is set, so none of the model's is left in force."""
    layout, chip = training.layout, training.chip
    if layout.zero_stage > 1 or layout.ends_as_layers:
        raise EstimateError(
            "MaxText has no ZeRO stage above 1 and no uneven pipeline; use the fsdp axis, and a divisor"
        )
    ici, dcn = {axis: getattr(layout, axis) for axis in AXES}, {}
    if chip.platform == "tpu":
        dcn = {"data": layout.data_slices, "fsdp": layout.fsdp_slices, "pipeline": layout.pipeline_slices}
    else:
        hosts = layout.chips // math.gcd(layout.chips, chip.chips_per_host)
        for axis in reversed(AXES):
            dcn[axis] = math.gcd(hosts, ici[axis])
            hosts //= dcn[axis]
    ici = {axis: degree // dcn.get(axis, 1) for axis, degree in ici.items()}

    # The devices of one chip join the innermost axis that can take them.
    devices, model = chip.devices_per_chip, training.architecture
    if layout.tensor > 1 and model.heads % (layout.tensor * devices) == 0:
        ici["tensor"] *= devices
    elif layout.microbatch % devices == 0:
        ici["fsdp"] *= devices
    else:
        ici["context"] *= devices

    params: dict[str, int | float | bool] = {}
    for level, degrees in (("ici", ici), ("dcn", dcn)):
        for axis in AXES:
            for name in MESH_AXES[axis]:
                if name not in ("tensor_transpose", "context_usp_ulysses"):  # not every MaxText version has these
                    params[f"{level}_{name}_parallelism"] = degrees.get(name, 1)
    accumulation = 1 if layout.pipeline > 1 else training.microbatches
    sequences, all_devices = training.global_batch // accumulation, layout.chips * devices
    per_device = sequences / all_devices
    # MaxText multiplies it out and rounds down.
    is_short = per_device * all_devices < sequences
    params["per_device_batch_size"] = math.nextafter(per_device, math.inf) if is_short else per_device
    params["gradient_accumulation_steps"] = accumulation
    params["shard_optimizer_over_data"] = layout.zero_stage == 1
    if layout.pipeline > 1:
        params["num_pipeline_microbatches"] = training.microbatches
        params["num_pipeline_repeats"] = layout.virtual_stages
        params["num_layers_per_pipeline_stage"] = training.layers_per_stage // layout.virtual_stages
    return params


def maxtext_model_params(training: Training) -> dict[str, object]:
    """The params that ask for a training's model, sequence length and formats: all but its layout and recomputation."""
    model, precision = training.architecture, training.numerics.precision
    params: dict[str, object] = {}
    if name := next((name for name, it in ARCHITECTURES.items() if it == model and name != "mt-nlg-530b"), None):
        params["model_name"] = name
    else:
        params = {key: getattr(model, field) for key, field in SHAPE_PARAMS.items()}
        params["base_moe_mlp_dim"] = model.expert_ffn or model.ffn
        if model.experts == 1:
            params = {key: size for key, size in params.items() if not re.search("expert|moe|dense", key)}
        elif model.shared_experts or model.leading_dense_layers or model.expert_layer_step > 1:
            raise EstimateError("MaxText is not known to build such experts; name one of its models, or use its params")
        else:
            params["decoder_block"] = "mixtral"
        params["mlp_activations"] = ["silu", "linear"] if model.gated else ["gelu"]
        params["logits_via_embedding"] = model.tied_embeddings
    params["max_target_length"] = training.seq_len
    if not training.flash_attention:
        params["attention"] = "dot_product"
    if precision in ("fp8", "int8"):
        params["quantization"] = precision
    elif precision != "bf16":
        params["dtype"] = {"fp32": "float32", "fp16": "float16"}[precision]
    if training.offload_optimizer:
        params["optimizer_memory_host_offload"] = True
    if training.offload_weights:
        params["parameter_memory_host_offload"] = True
    built = from_maxtext(params, training.chip, 1).architecture
    if replace(built, expert_ffn=model.expert_ffn, not_modelled=model.not_modelled) != model:
        raise EstimateError("MaxText's params cannot describe this shape; name one of its models, or use its params")
    return params
