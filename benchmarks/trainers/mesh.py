"""The device mesh that a variant's `mesh` and `mesh_rules` come to."""

from collections.abc import Sequence

from benchmarks.errors import InputError
from benchmarks.spec.keys.mesh import Axis, HybridMesh, Mesh, Sizes
from benchmarks.spec.recipe import Settings
from benchmarks.trainers.mesh_shapes import HybridShape, MeshError, MeshPlan, plan_mesh, select_mesh
from runner.hardware.accelerators import find_accelerator
from runner.workload import is_stand_in


def matching_rule(settings: Settings) -> str | None:
    selectors = (f"{settings.accelerator}-{settings.slices}", settings.accelerator)
    try:
        matches = (rule for rule in settings.mesh_rules for it in selectors if select_mesh([(rule, True)], it, False))
        return next(matches, None)
    except MeshError as error:
        raise InputError(f"mesh_rules: {error}") from None


def planned_mesh(settings: Settings, axes: Sequence[Axis], default: Mesh | None = None) -> MeshPlan | None:
    """`axes` are the trainer's, in its order."""
    accelerator = find_accelerator(settings.accelerator)
    if accelerator.platform == "tpu":
        granules = settings.slices
    else:
        granules = 1 if is_stand_in(settings.framework, accelerator) else accelerator.hosts * settings.slices

    def shape(sizes: Sizes) -> list[int]:
        if unknown := [axis for axis in sizes if axis not in axes]:
            raise InputError(f"mesh: {settings.trainer} has no axis {unknown[0]}. Its axes are {', '.join(axes)}.")
        return [sizes.get(axis, 1) for axis in axes]

    try:
        rule = matching_rule(settings)
        mesh = settings.mesh_rules[rule] if rule else settings.mesh or default
        if mesh is None:
            return None
        wanted = HybridShape(shape(mesh.ici), shape(mesh.dcn)) if isinstance(mesh, HybridMesh) else shape(mesh)
        return plan_mesh(wanted, accelerator.platform, accelerator.devices * settings.slices, granules, axes)
    except MeshError as error:
        raise InputError(f"mesh: {error} In order, the axes are {', '.join(axes)}.") from None
