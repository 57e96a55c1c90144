"""The mesh that MaxText builds from its `ici_*` and `dcn_*` params."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from benchmarks.trainers.mesh_shapes import MeshError, MeshPlan, Reason, Shape, filled, nearest, tiled

# From MaxText 0.2.5: configs/base.yml, and create_device_mesh in utils/maxtext_utils.py.
MAXTEXT_AXES = (
    *("diloco", "data", "pipeline", "fsdp", "fsdp_transpose", "context", "context_usp_ulysses"),
    *("context_autoregressive", "tensor", "tensor_sequence", "expert", "autoregressive"),
)
_DEFAULTS = {"ici_fsdp_parallelism": -1, "dcn_data_parallelism": -1}
_RINGS = {"hybrid_ring_64x4": {1, 4, 64}, "hybrid_ring_32x8": {1, 8, 32}}
_OWN_MESH = ("mesh_axes", "custom_mesh_and_rule", "subslice_shape", "ici_parallelism", "dcn_parallelism")


def plan_maxtext_mesh(params: Mapping[str, Any], platform: str, devices_per_slice: int, slices: int) -> MeshPlan | None:
    """The mesh that MaxText builds from `params`, or None where they choose axes or devices in some other way.

    On GPU a slice is a host. The plan's axes are MAXTEXT_AXES, and then any others that `params` name.
    """
    if any(params.get(key) for key in _OWN_MESH):
        return None
    devices = devices_per_slice * slices
    slices = _slices(params, platform, slices)
    named = (re.fullmatch(r"(?:ici|dcn)_(\w+)_parallelism", key) for key in params if params[key] != 1)
    other_axes = sorted({match[1] for match in named if match}.difference(MAXTEXT_AXES))
    keys = ([f"{side}_{axis}_parallelism" for axis in (*MAXTEXT_AXES, *other_axes)] for side in ("ici", "dcn"))
    ici, dcn = ({key: _size(params, key) for key in side} for side in keys)
    if slices == 1:  # MaxText then infers nothing, so it lets a second -1 pass.
        dcn = {key: abs(size) for key, size in dcn.items()}
    elif dcn["dcn_diloco_parallelism"] == dcn["dcn_data_parallelism"] == -1:  # It infers diloco first.
        dcn["dcn_data_parallelism"] = 1

    unit = "host" if platform == "gpu" and slices > 1 else "slice"
    across = _side(dcn, params, slices, "dcn_product", f"{unit}s that MaxText sees")
    within = _side(ici, params, devices // slices, "ici_product", f"devices in a {unit}")
    _check_ring(params, within, slices)
    if not other_axes:
        return tiled(within, across)
    warning = (
        f"MaxText 0.2.5's mesh has no axis {' or '.join(other_axes)}: it ignores *_sequence_parallelism, and refuses "
        "keys that it does not know. The mesh was checked as for a release that has the axis."
    )
    return replace(tiled(within, across), warning=warning)


def _slices(params: Mapping[str, Any], platform: str, slices: int) -> int:
    """MaxText counts JAX's slice indices, which are hosts on GPU. CPU devices all have the same one."""
    seen = slices if platform in ("tpu", "gpu") else 1
    stated = _size({"num_slices": -1, **params}, "num_slices")
    if stated not in (-1, 1, seen):
        raise MeshError("num_slices", f"num_slices is {stated}, and JAX will count {seen}. Leave num_slices out.")
    return seen if stated == -1 else stated


def _size(params: Mapping[str, Any], key: str) -> int:
    value = params.get(key, _DEFAULTS.get(key, 1))
    if not (size := re.fullmatch(r"(-1|[1-9][0-9]*)(\.0)?", str(value))):
        raise MeshError("bad_shape", f"{key} is {value!r}. Give a whole number from 1, or -1 to have it inferred.")
    return int(size[1])


def _side(sizes: Mapping[str, int], params: Mapping[str, Any], total: int, reason: Reason, what: str) -> Shape:
    try:
        return filled(tuple(sizes.values()), total, reason, what)
    except MeshError as error:
        stated = ", ".join(
            f"{key}={size}{'' if key in params else ' (by default)'}" for key, size in sizes.items() if size != 1
        )
        # The axis that takes the rest is, of equals, one that the user chose, or else MaxText's usual one.
        keys = sorted(sizes, key=lambda key: (key not in params or sizes[key] == 1, key not in _DEFAULTS))
        fitting = dict(zip(keys, nearest([sizes[key] for key in keys], total), strict=True))
        still_inferred = next((key for key in keys if sizes[key] == -1), None)
        fix = " ".join(f"{key}={fitting[key]}" for key in sizes if fitting[key] != sizes[key] and key != still_inferred)
        raise MeshError(error.reason, f"With {stated or 'every axis at 1'}, {error} Try {fix}.") from None


def _check_ring(params: Mapping[str, Any], ici: Shape, slices: int) -> None:
    ring = params.get("custom_mesh")
    is_read = slices > 1 or str(params.get("allow_split_physical_axes")).lower() == "true"
    sizes = _RINGS.get(str(ring))
    if is_read and sizes and set(ici) != sizes:
        wanted, given = (" x ".join(str(size) for size in sorted(side) if size > 1) for side in (sizes, ici))
        message = f"custom_mesh={ring} needs ici axes of {wanted}, and they are {given or 1}. Set custom_mesh to ''."
        raise MeshError("custom_mesh", message)
