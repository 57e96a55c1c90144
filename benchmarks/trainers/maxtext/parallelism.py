"""Plan the mesh that MaxText builds from its `ici_*` and `dcn_*` params. Runs and estimates both use this rule."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from benchmarks.trainers.mesh_shapes import MeshError, MeshPlan, Reason, Shape, filled, nearest, tiled

# From MaxText 0.2.5: configs/base.yml, and create_device_mesh in utils/maxtext_utils.py.
MAXTEXT_AXES = (
    *("diloco", "data", "pipeline", "fsdp", "fsdp_transpose", "context", "context_usp_ulysses"),
    *("context_autoregressive", "tensor", "tensor_sequence", "expert", "autoregressive"),
)
OWN_MESH_PARAMS = ("mesh_axes", "custom_mesh_and_rule", "subslice_shape", "ici_parallelism", "dcn_parallelism")
"""With any of these, MaxText chooses its axes or its devices in a way that this rule does not know."""
_DEFAULTS = {"ici_fsdp_parallelism": -1, "dcn_data_parallelism": -1}
_RINGS = {"hybrid_ring_64x4": {1, 4, 64}, "hybrid_ring_32x8": {1, 8, 32}}
_AXIS_PARAM = re.compile(r"(?:ici|dcn)_(\w+)_parallelism")
# The rule reads only the params that start like this.
_PARAM_PREFIXES = ("ici_", "dcn_", "num_slices", "custom_mesh", "allow_split_physical_axes")


def plan_maxtext_mesh(params: Mapping[str, Any], platform: str, devices_per_slice: int, slices: int) -> MeshPlan | None:
    """Return the mesh that MaxText builds from `params`, or None if they hold one of OWN_MESH_PARAMS."""
    if any(params.get(key) for key in OWN_MESH_PARAMS):
        return None
    mesh_params = {key: value for key, value in params.items() if key.startswith(_PARAM_PREFIXES)}
    return _plan_once(json.dumps(mesh_params), platform, devices_per_slice, slices)


@lru_cache(maxsize=256)
def _plan_once(params_as_json: str, platform: str, devices_per_slice: int, slices: int) -> MeshPlan:
    """Most variants of a matrix have the same mesh. JSON can be hashed, and tells true from 1."""
    return plan_from_axis_params(json.loads(params_as_json), platform, devices_per_slice, slices)


def plan_from_axis_params(params: Mapping[str, Any], platform: str, devices_per_slice: int, slices: int) -> MeshPlan:
    """Return the mesh that the axes' params ask for. Raises MeshError if MaxText cannot build it.

    On GPU a slice is a host. The plan's axes are those of `axis_names`.
    """
    devices = devices_per_slice * slices
    seen_slices = _slices_seen(params, platform, slices)
    axes = axis_names(params)
    ici = _sizes(params, "ici", axes)
    dcn = _sizes(params, "dcn", axes)
    if seen_slices == 1:
        # MaxText then infers nothing, so it lets a second -1 pass.
        dcn = {key: abs(size) for key, size in dcn.items()}
    elif dcn["dcn_diloco_parallelism"] == dcn["dcn_data_parallelism"] == -1:
        dcn["dcn_data_parallelism"] = 1  # MaxText infers diloco first.

    unit = "host" if platform == "gpu" and seen_slices > 1 else "slice"
    across = _filled_side(dcn, params, seen_slices, "dcn_product", f"{unit}s that MaxText sees")
    within = _filled_side(ici, params, devices // seen_slices, "ici_product", f"devices in a {unit}")
    _check_ring(params, within, seen_slices)
    plan = tiled(within, across)
    other_axes = axes[len(MAXTEXT_AXES) :]
    if not other_axes:
        return plan
    warning = (
        f"MaxText 0.2.5's mesh has no axis {' or '.join(other_axes)}: it ignores *_sequence_parallelism, and refuses "
        "keys that it does not know. The mesh was checked as for a release that has the axis."
    )
    return replace(plan, warning=warning)


def axis_names(params: Mapping[str, Any]) -> tuple[str, ...]:
    """Return MAXTEXT_AXES, followed by any other axes that `params` give a size other than 1."""
    other_axes = set()
    for key, size in params.items():
        match = _AXIS_PARAM.fullmatch(key)
        if match and size != 1 and match[1] not in MAXTEXT_AXES:
            other_axes.add(match[1])
    return (*MAXTEXT_AXES, *sorted(other_axes))


def _slices_seen(params: Mapping[str, Any], platform: str, slices: int) -> int:
    """MaxText counts JAX's slice indices, which are hosts on GPU. CPU devices all have the same one."""
    seen = 1 if platform == "cpu" else slices
    stated = _size("num_slices", params.get("num_slices", -1))
    if stated not in (-1, 1, seen):
        raise MeshError("num_slices", f"num_slices is {stated}, and JAX will count {seen}. Leave num_slices out.")
    return seen if stated == -1 else stated


def _sizes(params: Mapping[str, Any], side: str, axes: Sequence[str]) -> dict[str, int]:
    sizes = {}
    for axis in axes:
        key = f"{side}_{axis}_parallelism"
        if key in params:
            sizes[key] = _size(key, params[key])
        else:
            sizes[key] = _DEFAULTS.get(key, 1)
    return sizes


def _size(key: str, value: Any) -> int:
    match = re.fullmatch(r"(-1|[1-9][0-9]*)(\.0)?", str(value))
    if not match:
        raise MeshError("bad_shape", f"{key} is {value!r}. Give a whole number from 1, or -1 to have it inferred.")
    return int(match[1])


def _filled_side(sizes: Mapping[str, int], params: Mapping[str, Any], total: int, reason: Reason, what: str) -> Shape:
    try:
        return filled(tuple(sizes.values()), total, reason, what)
    except MeshError as error:
        message = f"With {_stated_sizes(sizes, params)}, {error} Try {_suggested_sizes(sizes, params, total)}."
        raise MeshError(error.reason, message) from None


def _stated_sizes(sizes: Mapping[str, int], params: Mapping[str, Any]) -> str:
    stated = []
    for key, size in sizes.items():
        if size != 1:
            stated.append(f"{key}={size}" if key in params else f"{key}={size} (by default)")
    return ", ".join(stated) or "every axis at 1"


def _suggested_sizes(sizes: Mapping[str, int], params: Mapping[str, Any], total: int) -> str:
    """Return the assignments that would make the sizes fit."""

    def preference(key: str) -> tuple[bool, bool]:
        """Among axes of equal size, one that the user chose takes the rest. Failing that, MaxText's usual one does."""
        is_chosen = key in params and sizes[key] != 1
        return not is_chosen, key not in _DEFAULTS

    keys = sorted(sizes, key=preference)
    fitting = dict(zip(keys, nearest([sizes[key] for key in keys], total), strict=True))
    still_inferred = next((key for key in keys if sizes[key] == -1), None)
    changed = [key for key in sizes if fitting[key] != sizes[key] and key != still_inferred]
    return " ".join(f"{key}={fitting[key]}" for key in changed)


def _check_ring(params: Mapping[str, Any], ici: Shape, slices: int) -> None:
    ring = params.get("custom_mesh")
    is_read = slices > 1 or str(params.get("allow_split_physical_axes")).lower() == "true"
    sizes = _RINGS.get(str(ring))
    if is_read and sizes and set(ici) != sizes:
        problem = f"custom_mesh={ring} needs ici axes of {_product(sizes)}, and they are {_product(ici)}"
        raise MeshError("custom_mesh", f"{problem}. Set custom_mesh to ''.")


def _product(sizes: Iterable[int]) -> str:
    return " x ".join(str(size) for size in sorted(sizes) if size > 1) or "1"
