"""Say whether MaxText can split its batch over its mesh. Runs and estimates both use this rule, which is 0.2.5's."""

from collections.abc import Callable, Mapping
from math import lcm, prod
from typing import Any

from benchmarks.trainers.maxtext.parallelism import MAXTEXT_AXES
from benchmarks.trainers.mesh_shapes import MeshPlan

_DEFAULT_BATCH = 12
_AXES_THAT_SPLIT_THE_INPUT = ("data", "pipeline", "fsdp", "fsdp_transpose", "expert")
# With any of these params, MaxText splits its batch in a way that this rule does not know.
_OWN_RULES = ("logical_axis_rules", "expansion_factor_real_data", "enable_rampup_batch_size", "enable_diloco")


def batch_problem(params: Mapping[str, Any], platform: str, mesh: Callable[[], MeshPlan | None]) -> str | None:
    """Return why MaxText would refuse the batch, or None. `mesh` is called only if the answer depends on it."""
    per_device = _per_device(params)
    if per_device <= 0:
        return f"params.per_device_batch_size is {params['per_device_batch_size']!r}. Give a number above 0."
    stated_microbatches = int(max(_number(params.get("num_pipeline_microbatches")), 0))
    always_fits = per_device.is_integer() and not stated_microbatches
    if always_fits or any(params.get(key) for key in _OWN_RULES):
        return None
    plan = mesh()
    if plan is None:
        return None

    sizes = dict(zip(MAXTEXT_AXES, plan.shape, strict=False))
    devices = prod(plan.shape)
    trained_parts = 1
    if sizes["pipeline"] > 1:
        trained_parts = stated_microbatches or sizes["pipeline"]
    if platform == "tpu" and _has_flash(params):
        trained_parts *= sizes["data"] * sizes["fsdp"]
    loaded_parts = prod(sizes[axis] for axis in _AXES_THAT_SPLIT_THE_INPUT)
    trained = trained_sequences(params, devices)
    accumulation_steps = int(max(_number(params.get("gradient_accumulation_steps")), 1))
    # With less than a sequence for each device, MaxText loads one for each and trains on some of them.
    loaded = max(trained, devices) * accumulation_steps
    if trained and trained % trained_parts == 0 and loaded % loaded_parts == 0:
        return None
    parts = lcm(trained_parts, loaded_parts)
    return (
        f"params.per_device_batch_size of {per_device:g} makes a batch of {trained} on {devices} devices, and the mesh "
        f"splits a batch {parts} ways. Use a multiple of {parts / devices:g}, or more tensor or context parallelism."
    )


def trained_sequences(params: Mapping[str, Any], devices: int) -> int:
    """Return the sequences that all devices train on before gradients are accumulated. MaxText rounds down."""
    return int(_per_device(params) * devices)


def _per_device(params: Mapping[str, Any]) -> float:
    return _number(params.get("per_device_batch_size", _DEFAULT_BATCH))


def _has_flash(params: Mapping[str, Any]) -> bool:
    attention = params.get("attention", "autoselected")
    length = _number(params.get("max_target_length", 2048))
    return bool(attention == "flash" or (attention == "autoselected" and length >= 128))


def _number(value: Any) -> float:
    """Return 0 for a value that is not a usable number. MaxText's parser reads a number from text too."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return 0.0
    return number if abs(number) < 1e9 else 0.0
