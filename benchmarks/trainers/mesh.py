"""Plan the device mesh that a variant's `mesh` and `mesh_rules` ask for."""

from collections.abc import Sequence
from typing import get_args

from benchmarks.errors import InputError
from benchmarks.spec.keys.mesh import Axis, HybridMesh, Mesh, Sizes
from benchmarks.spec.recipe import Settings
from benchmarks.trainers.mesh_shapes import HybridShape, MeshError, MeshPlan, plan_mesh, select_mesh
from runner.workload import is_stand_in

ALL_AXES: tuple[Axis, ...] = get_args(Axis)


def matching_rule(settings: Settings) -> str | None:
    """Return the first key of `mesh_rules` that matches the accelerator, with or without the number of slices."""
    selectors = (f"{settings.accelerator}-{settings.slices}", settings.accelerator)
    try:
        for rule in settings.mesh_rules:
            if any(select_mesh([(rule, True)], selector, False) for selector in selectors):
                return rule
    except MeshError as error:
        raise InputError(f"mesh_rules: {error}") from None
    return None


def planned_mesh(settings: Settings, axes: Sequence[Axis], default: Mesh | None = None) -> MeshPlan | None:
    """Plan the recipe's mesh, or else `default`. `axes` are the trainer's, in its order."""
    rule = matching_rule(settings)
    if rule:
        mesh: Mesh | None = settings.mesh_rules[rule]
    else:
        mesh = settings.mesh or default
    if mesh is None:
        return None

    def in_order(sizes: Sizes) -> list[int]:
        for axis in sizes:
            if axis not in axes:
                raise InputError(f"mesh: {settings.trainer} has no axis {axis}. Its axes are {', '.join(axes)}.")
        return [sizes.get(axis, 1) for axis in axes]

    shape: list[int] | HybridShape
    if isinstance(mesh, HybridMesh):
        shape = HybridShape(in_order(mesh.ici), in_order(mesh.dcn))
    else:
        shape = in_order(mesh)
    devices = settings.hardware.devices * settings.slices
    try:
        return plan_mesh(shape, settings.hardware.platform, devices, _count_granules(settings), axes)
    except MeshError as error:
        raise InputError(f"mesh: {error} In order, the axes are {', '.join(axes)}.") from None


def _count_granules(settings: Settings) -> int:
    """A granule is a group of devices with a fast interconnect: a slice on TPU, and a host elsewhere."""
    accelerator = settings.hardware
    if accelerator.platform == "tpu":
        return settings.slices
    if is_stand_in(settings.framework, accelerator):
        return 1
    return accelerator.hosts * settings.slices
