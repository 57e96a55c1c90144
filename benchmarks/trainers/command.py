"""Run any program. Its argv is passed on exactly, so the recipe's steps, params and mesh reach it as variables."""

import json
from collections.abc import Iterable

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import Description, Resolution, Trainer, TrialContext
from benchmarks.trainers.maxtext.description import describe_params
from benchmarks.trainers.maxtext.faults import MAXTEXT_FAULTS
from benchmarks.trainers.mesh import ALL_AXES, planned_mesh
from benchmarks.trainers.mesh_shapes import MeshPlan
from runner.workload import Program


class Command(Trainer):
    default_steps = None
    runs_users_command = True
    takes_profiles = True
    faults = MAXTEXT_FAULTS  # A command is often a script around MaxText.

    def resolve(self, settings: Settings, model: Model | None) -> Resolution:
        has_program = settings.command and settings.command[0]
        if not has_program and not settings.pathways.headless:
            raise InputError("`trainer: command` needs a program to run, such as `command: [python, train.py]`.")
        return super().resolve(settings, model)

    def program(self, variant: Variant, context: TrialContext) -> Program:
        env = {}
        if variant.settings.steps:
            env["SLICEBENCH_STEPS"] = str(variant.settings.steps)
        if context.params:
            env["SLICEBENCH_PARAMS"] = json.dumps(context.params)
        mesh = self.mesh(variant)
        if mesh:
            sizes = {"axes": ALL_AXES, "shape": mesh.shape, "ici": mesh.ici, "dcn": mesh.dcn}
            env["SLICEBENCH_MESH"] = json.dumps(sizes)
        profiled = self.profiled_steps(variant)
        if profiled:
            env["SLICEBENCH_PROFILE_DIR"] = f"{context.output_dir}/profile"
            env["SLICEBENCH_PROFILE_FIRST_STEP"] = str(profiled.first)
            env["SLICEBENCH_PROFILE_STEPS"] = str(profiled.steps)
        return Program(variant.settings.command or (), env)

    def mesh(self, variant: Variant) -> MeshPlan | None:
        return planned_mesh(variant.settings, ALL_AXES)

    def warnings(self, variant: Variant) -> Iterable[str]:
        yield from super().warnings(variant)
        if self.mesh(variant):
            yield "`mesh` is checked, and has no effect unless the command reads it from SLICEBENCH_MESH."
        command = " ".join(variant.settings.command or ())
        is_given_the_cache = "JAX_COMPILATION_CACHE_DIR" in command
        if variant.settings.compile_cache and "maxtext" in command.lower() and not is_given_the_cache:
            yield (
                "MaxText sets a compile cache of its own, in place of `compile_cache`. If the command runs MaxText, "
                "have it pass jax_cache_dir=$JAX_COMPILATION_CACHE_DIR."
            )

    def describe(self, variant: Variant) -> Description:
        """A command is often a script around MaxText, with its params."""
        return describe_params(variant)
