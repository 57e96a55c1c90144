"""Whether MaxText can split its batch over its mesh. The rules are those of 0.2.5, and are tested against it."""

from collections.abc import Callable, Mapping
from math import lcm, prod
from typing import Any

from benchmarks.trainers.maxtext.parallelism import MAXTEXT_AXES
from benchmarks.trainers.mesh_shapes import MeshPlan

_DEFAULT_BATCH = 12
_SHARE_THE_INPUT = ("data", "pipeline", "fsdp", "fsdp_transpose", "expert")
_OWN_RULES = ("logical_axis_rules", "expansion_factor_real_data", "enable_rampup_batch_size", "enable_diloco")


def batch_problem(params: Mapping[str, Any], platform: str, mesh: Callable[[], MeshPlan | None]) -> str | None:
    per_device = params.get("per_device_batch_size", _DEFAULT_BATCH)
    if (size := _number(per_device)) <= 0:
        return f"params.per_device_batch_size is {per_device!r}. Give a number above 0."
    microbatches = int(max(_number(params.get("num_pipeline_microbatches")), 0))
    always_fits = size.is_integer() and not microbatches
    if always_fits or any(params.get(key) for key in _OWN_RULES) or not (plan := mesh()):
        return None

    sizes, devices = dict(zip(MAXTEXT_AXES, plan.shape, strict=False)), prod(plan.shape)
    microbatches = (microbatches or sizes["pipeline"]) if sizes["pipeline"] > 1 else 1
    for_attention = microbatches * (sizes["data"] * sizes["fsdp"] if platform == "tpu" and _has_flash(params) else 1)
    for_input = prod(sizes[axis] for axis in _SHARE_THE_INPUT)
    trained = int(size * devices)
    # Below 1, it loads a sequence for each device and trains on some of them.
    loaded = max(trained, devices) * int(max(_number(params.get("gradient_accumulation_steps")), 1))
    if trained and not trained % for_attention and not loaded % for_input:
        return None
    unit = lcm(for_attention, for_input)
    return (
        f"params.per_device_batch_size of {size:g} makes a batch of {trained} on {devices} devices, and the mesh "
        f"splits a batch {unit} ways. Use a multiple of {unit / devices:g}, or more tensor or context parallelism."
    )


def _has_flash(params: Mapping[str, Any]) -> bool:
    attention, length = params.get("attention", "autoselected"), _number(params.get("max_target_length", 2048))
    return bool(attention == "flash" or (attention == "autoselected" and length >= 128))


def _number(value: Any) -> float:
    """0 for what is none. MaxText's parser reads a number from text too."""
    try:
        return number if abs(number := float(value)) < 1e9 else 0.0
    except (TypeError, ValueError):
        return 0.0
