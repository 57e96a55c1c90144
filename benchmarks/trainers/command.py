"""Any program. Its argv is passed on exactly, so the recipe's steps, params and mesh reach it as variables."""

import json
from collections.abc import Iterable

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import ALL_AXES, Trainer, TrialContext
from benchmarks.trainers.mesh import planned_mesh
from benchmarks.trainers.mesh_shapes import MeshPlan
from runner.workload import Program


class Command(Trainer):
    def completed(self, settings: Settings, model: Model | None) -> tuple[Settings, tuple[str, ...]]:
        if not (settings.command and settings.command[0]) and not settings.pathways.headless:
            raise InputError("`trainer: command` needs a program to run, such as `command: [python, train.py]`.")
        return super().completed(settings, model)

    def program(self, variant: Variant, context: TrialContext) -> Program:
        env = {"SLICEBENCH_STEPS": str(variant.settings.steps)} if variant.settings.steps else {}
        if context.params:
            env["SLICEBENCH_PARAMS"] = json.dumps(context.params)
        if mesh := self.mesh(variant):
            sides = {"shape": mesh.shape, "ici": mesh.ici, "dcn": mesh.dcn}
            env["SLICEBENCH_MESH"] = json.dumps({"axes": ALL_AXES, **sides})
        return Program(variant.settings.command or (), env)

    def mesh(self, variant: Variant) -> MeshPlan | None:
        return planned_mesh(variant.settings, ALL_AXES)

    def warnings(self, variant: Variant) -> Iterable[str]:
        yield from super().warnings(variant)
        if self.mesh(variant):
            yield "`mesh` is checked, and has no effect unless the command reads it from SLICEBENCH_MESH."
