"""Plan, launch and estimate the builtin trainer, whose program is in transformer/."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from benchmarks.errors import InputError
from benchmarks.spec.keys.mesh import Axis, HybridMesh
from benchmarks.trainers.base import (
    DEFAULT_CHECKPOINT_PERIOD,
    DEFAULT_CHECKPOINTS_KEPT,
    Description,
    Resolution,
    Trainer,
    TrialContext,
)
from benchmarks.trainers.files import OUTPUT_DIR, PROFILE, PROFILE_GLOB, Files
from benchmarks.trainers.mesh import planned_mesh
from benchmarks.trainers.own_programs import own_program
from benchmarks.trainers.transformer.config import Config
from runner.workload import Program
from xla_flags.spelling import did_you_mean

if TYPE_CHECKING:
    from benchmarks.catalogue import Model
    from benchmarks.cost_model import Architecture, Estimate, Training
    from benchmarks.spec.recipe import Settings
    from benchmarks.spec.variant import Variant
    from benchmarks.trainers.mesh_shapes import MeshPlan
    from xla_flags.compilers.pythons import Python

_SET_BY_US = {"steps", "output_dir", "ici", "dcn", "profile_first_step", "profile_steps"}
_AXES: tuple[Axis, ...] = ("data", "fsdp", "model")
_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Config) if field.name not in _SET_BY_US}


class Builtin(Trainer):
    is_part_of_slicebench = True
    takes_profiles = True
    takes_layouts = True

    def resolve(self, settings: Settings, model: Model | None) -> Resolution:
        resolution = super().resolve(settings, model)
        settings = resolution.settings
        _check_params(settings.params)
        config = _config_of(settings)
        if config.problems():
            raise InputError(*config.problems())
        if config.checkpoint_period and "://" in (settings.output_dir or ""):
            raise InputError(
                "The builtin trainer saves checkpoints to a folder. Mount the bucket with `cluster.volumes`, and set "
                "`output_dir` to that path."
            )
        return resolution

    def program(self, variant: Variant, context: TrialContext) -> Program:
        mesh = self.mesh(variant)
        config = {
            **context.params,
            "steps": variant.settings.steps,
            "output_dir": context.output_dir,
            "ici": mesh.ici or mesh.shape,
            "dcn": mesh.dcn,
        }
        profiled = self.profiled_steps(variant)
        if profiled:  # An image with an older slicebench refuses these keys, so other runs do without them.
            config["profile_first_step"] = profiled.first
            config["profile_steps"] = profiled.steps
        return own_program("transformer", config, variant, context)

    def artifacts(self, variant: Variant) -> Mapping[str, Files]:
        if self.profiled_steps(variant):
            return {PROFILE: Files(f"{OUTPUT_DIR}/profile", PROFILE_GLOB)}
        return {}

    def mesh(self, variant: Variant) -> MeshPlan:
        """By default, FSDP goes over everything but the slow network between TPU slices."""
        across: Axis = "data" if variant.accelerator.platform == "tpu" else "fsdp"
        mesh = planned_mesh(variant.settings, _AXES, HybridMesh(ici={"fsdp": -1}, dcn={across: -1}))
        assert mesh
        return mesh

    def why_not_compilable(self, variant: Variant, python: Python) -> str | None:
        if self.compiles_without_chips(variant):
            return None
        return f"{self.name} cannot be compiled for {variant.accelerator.name} without its chips."

    def compile_program(self, variant: Variant, context: TrialContext) -> Program:
        accelerator = variant.accelerator
        topology = f"{accelerator.generation}:{accelerator.topology}" if accelerator.chip else "cpu"
        argv = [*self.program(variant, context).argv, topology, str(variant.settings.slices)]
        tpu = accelerator.chip and accelerator.chip.tpu
        if tpu and tpu.libtpu_chip_config:
            argv.append(tpu.libtpu_chip_config)
        return Program(tuple(argv))

    def describe(self, variant: Variant) -> Description:
        params: dict[str, Any] = variant.settings.params
        per_device = params.get("per_device_batch_size")
        return Description(global_batch=per_device and per_device * variant.devices, precision=params.get("dtype"))

    def checkpoint_params(self, settings: Settings, model: Model | None) -> dict[str, Any]:
        assert settings.checkpoints
        return {
            "checkpoint_period": settings.checkpoints.period or DEFAULT_CHECKPOINT_PERIOD,
            "checkpoints_kept": settings.checkpoints.kept or DEFAULT_CHECKPOINTS_KEPT,
        }

    def checkpoint_period(self, settings: Settings) -> int | None:
        period = settings.params.get("checkpoint_period")
        return period if isinstance(period, int) and period > 0 else None

    def training(self, variant: Variant, architecture: Architecture | None) -> Training | None:
        from benchmarks.cost_model import Architecture, Layout, Numerics, Training
        from benchmarks.cost_model.remat import REMATS
        from benchmarks.cost_model.training import degrees_per_chip

        chip = variant.accelerator.chip
        if architecture or not chip:
            return None
        config = _config_of(variant.settings)
        mesh = self.mesh(variant)
        data, fsdp, tensor = mesh.shape
        degrees = degrees_per_chip({"tensor": tensor, "fsdp": fsdp, "data": data}, chip)
        global_batch = config.per_device_batch_size * variant.devices
        on_tpu = chip.platform == "tpu"
        layout = Layout(
            tensor=degrees["tensor"],
            fsdp=degrees["fsdp"],
            data=degrees["data"],
            microbatch=global_batch // (degrees["data"] * degrees["fsdp"]),
            sequence_parallel=False,
            slices=variant.settings.slices if on_tpu else 1,
            fsdp_slices=mesh.dcn[1] if on_tpu and mesh.dcn else 1,
        )
        own_architecture = Architecture(
            layers=config.layers,
            hidden=config.width,
            heads=config.heads,
            kv_heads=config.heads,
            head_dim=config.width // config.heads,
            ffn=4 * config.width,
            vocab=config.vocab_size,
            gated=False,
            tied_embeddings=True,
        )
        remat = REMATS["full" if config.remat else "none"]
        numerics = Numerics("bf16" if config.dtype == "bfloat16" else "fp32")
        return Training(
            own_architecture, chip, layout, global_batch, config.seq_len, remat, numerics, flash_attention=False
        )

    def best_layouts(self, variant: Variant, training: Training, top: int) -> list[Estimate]:
        from benchmarks.cost_model import EstimateError, search
        from benchmarks.cost_model.remat import REMATS

        if training.chip.devices_per_chip > 1:
            raise EstimateError("the builtin trainer's layouts are searched only on chips with one device each")
        remats = [REMATS["none"], REMATS["full"]]
        return search(training, top=top, axes=("tensor", "fsdp", "data"), remats=remats, accumulate=False)

    def layout_keys(self, training: Training) -> dict[str, Any]:
        layout = training.layout
        mesh: dict[str, Any] = {"data": layout.data, "fsdp": layout.fsdp, "model": layout.tensor}
        if layout.slices > 1:
            within_slice = {"data": layout.data // layout.data_slices, "fsdp": layout.fsdp // layout.fsdp_slices}
            mesh = {"ici": mesh | within_slice, "dcn": {"data": layout.data_slices, "fsdp": layout.fsdp_slices}}
        return {"mesh": mesh, "params": {"remat": training.remat.name == "full"}}

    def model_keys(self, training: Training) -> dict[str, Any]:
        model = training.architecture
        params = {
            "layers": model.layers,
            "width": model.hidden,
            "heads": model.heads,
            "vocab_size": model.vocab,
            "seq_len": training.seq_len,
            "per_device_batch_size": training.global_batch // training.layout.chips,
            "dtype": "bfloat16" if training.numerics.precision == "bf16" else "float32",
        }
        return {"params": params}


def _config_of(settings: Settings) -> Config:
    return dataclasses.replace(Config(), **settings.params)  # type: ignore[arg-type]


def _check_params(params: dict[str, Any]) -> None:
    problems = []
    for name, value in params.items():
        if name not in _DEFAULTS:
            hint = did_you_mean(name, _DEFAULTS) or f" It has {', '.join(_DEFAULTS)}."
            problems.append(f"params.{name}: the builtin trainer has no such param.{hint}")
            continue
        expected = type(_DEFAULTS[name])
        is_whole_float = expected is float and type(value) is int
        if type(value) is not expected and not is_whole_float:
            problems.append(f"params.{name}: expected a value like {json.dumps(_DEFAULTS[name])}, not {value!r}.")
    if problems:
        raise InputError(*problems)
