"""The launcher's side of the builtin trainer, which is in transformer/."""

import dataclasses
import json
from pathlib import Path

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.spec.keys.mesh import Axis, HybridMesh
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import DEFAULT_STEPS, Trainer, TrialContext
from benchmarks.trainers.mesh import planned_mesh
from benchmarks.trainers.mesh_shapes import MeshPlan
from benchmarks.trainers.transformer.config import Config
from runner.hardware.accelerators import find_accelerator
from runner.workload import Program
from xla_flags.spelling import did_you_mean

_PACKAGE = "benchmarks.trainers.transformer"
_SCRIPT = Path(__file__).resolve().with_name("transformer") / "__main__.py"
_SET_BY_US = {"steps", "output_dir", "ici", "dcn"}
_AXES: tuple[Axis, ...] = ("data", "fsdp", "model")
_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Config) if field.name not in _SET_BY_US}


class Builtin(Trainer):
    def completed(self, settings: Settings, model: Model | None) -> tuple[Settings, tuple[str, ...]]:
        if model:
            raise InputError(
                f"The model {model.name} is MaxText's. Use `trainer: maxtext`, or size `builtin` by params."
            )
        settings, notes = super().completed(settings, model)
        problems = [problem for name, value in settings.params.items() if (problem := _problem(name, value))]
        if problems := problems or config_of(settings).problems():
            raise InputError(*problems)
        if config_of(settings).checkpoint_period and "://" in (settings.output_dir or ""):
            raise InputError(
                "The builtin trainer saves checkpoints to a folder. Mount the bucket with `cluster.volumes`, and set "
                "`output_dir` to that path."
            )
        return settings.model_copy(update={"steps": settings.steps or DEFAULT_STEPS}), notes

    def program(self, variant: Variant, context: TrialContext) -> Program:
        mesh = mesh_of(variant.settings)
        config = {**context.params, "steps": variant.settings.steps, "output_dir": context.output_dir}
        config |= {"ici": mesh.ici or mesh.shape, "dcn": mesh.dcn}
        # By its path, so that it runs under a Python without slicebench, and beside MaxText's `benchmarks` package.
        entry = (str(_SCRIPT),) if context.local else ("-m", _PACKAGE)
        # Not in the config, where an image with an older trainer would refuse it.
        env = {"SLICEBENCH_PLATFORM": variant.accelerator.platform}
        return Program((context.python(variant.settings), *entry, json.dumps(config)), env)

    def mesh(self, variant: Variant) -> MeshPlan | None:
        return mesh_of(variant.settings)


def mesh_of(settings: Settings) -> MeshPlan:
    """By default, FSDP over everything but the slow network between TPU slices."""
    across: Axis = "data" if find_accelerator(settings.accelerator).platform == "tpu" else "fsdp"
    mesh = planned_mesh(settings, _AXES, HybridMesh(ici={"fsdp": -1}, dcn={across: -1}))
    assert mesh
    return mesh


def config_of(settings: Settings) -> Config:
    return dataclasses.replace(Config(), **settings.params)  # type: ignore[arg-type]


def _problem(name: str, value: object) -> str | None:
    if name not in _DEFAULTS:
        hint = did_you_mean(name, _DEFAULTS) or f" It has {', '.join(_DEFAULTS)}."
        return f"params.{name}: the builtin trainer has no such param.{hint}"
    kind = type(_DEFAULTS[name])
    if type(value) is not kind and (kind, type(value)) != (float, int):
        return f"params.{name}: expected a value like {json.dumps(_DEFAULTS[name])}, not {value!r}."
    return None
