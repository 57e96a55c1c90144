"""Write the MaxText params that ask for a layout, so that one found on paper can be measured."""

import math
from dataclasses import replace

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.errors import EstimateError
from benchmarks.cost_model.named_architectures import ARCHITECTURES
from benchmarks.cost_model.training import AXES, Training
from benchmarks.trainers.maxtext.to_architecture import SHAPE_PARAMS
from benchmarks.trainers.maxtext.to_layout import MESH_AXES
from benchmarks.trainers.maxtext.to_training import from_maxtext

_AXES_NOT_IN_EVERY_RELEASE = ("tensor_transpose", "context_usp_ulysses")
_ARCHITECTURES_NOT_IN_MAXTEXT = ("mt-nlg-530b",)
_PARAMS_FOR_EXPERTS = (
    *("num_experts", "num_experts_per_tok", "base_moe_mlp_dim"),
    *("shared_experts", "first_num_dense_layers", "interleave_moe_layer_step"),
)


def maxtext_layout_params(training: Training) -> dict[str, int | float | bool]:
    """Return mesh and batch params to put over the model's own. They set every axis, so none of the model's remains."""
    layout = training.layout
    if layout.zero_stage > 1 or layout.ends_as_layers:
        message = "MaxText has no ZeRO stage above 1 and no uneven pipeline; use the fsdp axis, and a divisor"
        raise EstimateError(message)
    dcn = _degrees_across_slices(training)
    ici = {axis: getattr(layout, axis) // dcn.get(axis, 1) for axis in AXES}
    ici[_axis_for_devices_of_a_chip(training)] *= training.chip.devices_per_chip

    params: dict[str, int | float | bool] = {**_axis_params("ici", ici), **_axis_params("dcn", dcn)}
    accumulation_steps = 1 if layout.pipeline > 1 else training.microbatches
    devices = layout.chips * training.chip.devices_per_chip
    params["per_device_batch_size"] = _per_device(training.global_batch // accumulation_steps, devices)
    params["gradient_accumulation_steps"] = accumulation_steps
    params["shard_optimizer_over_data"] = layout.zero_stage == 1
    if layout.pipeline > 1:
        params["num_pipeline_microbatches"] = training.microbatches
        params["num_pipeline_repeats"] = layout.virtual_stages
        params["num_layers_per_pipeline_stage"] = training.layers_per_stage // layout.virtual_stages
    return params


def maxtext_model_params(training: Training) -> dict[str, object]:
    """Return the params that ask for a training's model, sequence length and formats, but not for its layout."""
    model = training.architecture
    precision = training.numerics.precision
    params = _architecture_params(model)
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


def _degrees_across_slices(training: Training) -> dict[str, int]:
    """Off TPU a slice is a host, and the outermost axes cross the hosts."""
    layout = training.layout
    if training.chip.platform == "tpu":
        return {"data": layout.data_slices, "fsdp": layout.fsdp_slices, "pipeline": layout.pipeline_slices}
    degrees = {}
    hosts_left = layout.chips // math.gcd(layout.chips, training.chip.chips_per_host)
    for axis in reversed(AXES):
        degrees[axis] = math.gcd(hosts_left, getattr(layout, axis))
        hosts_left //= degrees[axis]
    return degrees


def _axis_for_devices_of_a_chip(training: Training) -> str:
    """Return the innermost axis that can take the devices of one chip."""
    layout = training.layout
    devices = training.chip.devices_per_chip
    if layout.tensor > 1 and training.architecture.heads % (layout.tensor * devices) == 0:
        return "tensor"
    if layout.microbatch % devices == 0:
        return "fsdp"
    return "context"


def _axis_params(side: str, degrees: dict[str, int]) -> dict[str, int]:
    params = {}
    for axis in AXES:
        for name in MESH_AXES[axis]:
            if name not in _AXES_NOT_IN_EVERY_RELEASE:
                params[f"{side}_{name}_parallelism"] = degrees.get(name, 1)
    return params


def _per_device(sequences: int, devices: int) -> float:
    per_device = sequences / devices
    if per_device * devices < sequences:  # MaxText multiplies it out and rounds down, which would lose a sequence.
        return math.nextafter(per_device, math.inf)
    return per_device


def _architecture_params(model: Architecture) -> dict[str, object]:
    for name, architecture in ARCHITECTURES.items():
        if architecture == model and name not in _ARCHITECTURES_NOT_IN_MAXTEXT:
            return {"model_name": name}
    params: dict[str, object] = {key: getattr(model, field) for key, field in SHAPE_PARAMS.items()}
    if model.experts == 1:
        for key in _PARAMS_FOR_EXPERTS:
            del params[key]
    elif model.shared_experts or model.leading_dense_layers or model.expert_layer_step > 1:
        raise EstimateError("MaxText is not known to build such experts; name one of its models, or use its params")
    else:
        params["base_moe_mlp_dim"] = model.expert_ffn or model.ffn
        params["decoder_block"] = "mixtral"
    params["mlp_activations"] = ["silu", "linear"] if model.gated else ["gelu"]
    params["logits_via_embedding"] = model.tied_embeddings
    return params
