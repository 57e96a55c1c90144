"""Plan, launch and check a run of MaxText's pre-training."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, TypeGuard

from benchmarks.catalogue.model import BUILT_IN
from benchmarks.errors import InputError
from benchmarks.spec.variant import target_of
from benchmarks.trainers.base import (
    DEFAULT_CHECKPOINT_PERIOD,
    DEFAULT_CHECKPOINTS_KEPT,
    DEFAULT_STEPS,
    OUTPUT_DIR,
    Description,
    ParamCheck,
    Resolution,
    Trainer,
    TrialContext,
    process_count,
)
from benchmarks.trainers.files import Files
from benchmarks.trainers.maxtext import args, compiling, pathways
from benchmarks.trainers.maxtext.batch import batch_problem
from benchmarks.trainers.maxtext.description import describe_params
from benchmarks.trainers.maxtext.faults import MAXTEXT_FAULTS
from benchmarks.trainers.maxtext.finding import with_any_layout
from benchmarks.trainers.maxtext.known_params.check import check_params
from benchmarks.trainers.maxtext.options import BASE_CONFIG, MODULE, OLD_BASE_CONFIG, OLD_MODULE, MaxTextOptions
from benchmarks.trainers.maxtext.parallelism import plan_maxtext_mesh
from benchmarks.trainers.maxtext.precedence import merge_params, uploads_dumps
from benchmarks.trainers.maxtext.profiling import files_of, profiled_steps
from benchmarks.trainers.mesh import ALL_AXES, planned_mesh
from benchmarks.trainers.mesh_shapes import MeshError, MeshPlan
from benchmarks.trainers.profiling import ProfiledSteps
from runner.workload import EnvValue, Fact, Program
from xla_flags import Edit

if TYPE_CHECKING:
    from benchmarks.catalogue import Model
    from benchmarks.cost_model import Architecture, Estimate, Training
    from benchmarks.spec.recipe import Settings
    from benchmarks.spec.variant import Variant
    from xla_flags.compilers.pythons import Python

_UPLOADED_DUMPS = "/tmp/xla_dump/"
_DATA_PARAM_PREFIXES = ("dataset_", "grain_", "hf_")
_MESH_PARAM = re.compile(r"(ici|dcn)_.*|num_slices|custom_mesh")


class MaxText(Trainer):
    options = MaxTextOptions
    faults = MAXTEXT_FAULTS
    compile_cache_param = "jax_cache_dir"
    default_compile_cache = "~/jax_cache"
    takes_profiles = True
    takes_layouts = True
    counts_microbatch_per_chip = True

    def runs_on(self, platform: str) -> bool:
        return platform != "neuron"

    def resolve(self, settings: Settings, model: Model | None) -> Resolution:
        if planned_mesh(settings, ALL_AXES):
            raise InputError(
                "mesh: MaxText builds its mesh from params, such as ici_fsdp_parallelism and dcn_data_parallelism. "
                "Set those instead."
            )
        steps_in_params = settings.params.get("steps")
        steps = settings.steps or steps_in_params or (model and model.steps) or DEFAULT_STEPS
        if type(steps) is not int or steps < 1:
            raise InputError(f"params.steps is {steps!r}. Give a whole number from 1, as `steps`.")
        if not self.runs_on(settings.hardware.platform):
            raise InputError(f"MaxText does not run on {settings.accelerator}. Use `trainer: axlearn`, or `command`.")

        if settings.compile_cache and "M_JAX_CACHE_DIR" in settings.env_of("trainer"):
            raise InputError("`compile_cache` and env.M_JAX_CACHE_DIR both name a compile cache. Set one to null.")

        params, notes = merge_params(settings, model, steps)
        problems = list(args.problems(params))
        if problems:
            raise InputError(*problems)
        overrode_steps = steps_in_params not in (None, steps)
        if overrode_steps:
            notes.insert(0, f"steps from `steps` overrode {steps_in_params} from params")
        settings = settings.model_copy(update={"params": params, "steps": steps})
        if not model:
            return Resolution(settings, tuple(notes), overrode_steps=overrode_steps)
        mesh_blocker = self._blocker_of_models_mesh(settings, model)
        blockers = list(_blockers_of_model(settings, model))
        if mesh_blocker:
            blockers.append(mesh_blocker)
        return Resolution(settings, tuple(notes), tuple(blockers), bool(mesh_blocker), overrode_steps)

    def edits(self, settings: Settings) -> Iterable[Edit]:
        """MaxText would add dump flags itself only where XLA_FLAGS is empty, and never for Pathways' proxy."""
        if not settings.trainer_options.hlo_dump:
            return ()
        folder = _UPLOADED_DUMPS if uploads_dumps(settings) else f"{OUTPUT_DIR}/hlo"
        flags = (f"--xla_dump_to={folder}", "--xla_dump_hlo_module_re=jit_train_step")
        return [Edit("add", flag, "maxtext.hlo_dump") for flag in flags]

    def own_flags(self, settings: Settings) -> Sequence[str]:
        target = target_of(settings)
        if target.platform != "tpu" or target.pathways:
            return ()
        return ("--xla_tpu_spmd_rng_bit_generator_unsafe=true",)

    def program(self, variant: Variant, context: TrialContext) -> Program:
        settings = variant.settings
        options: MaxTextOptions = settings.trainer_options
        params = {"run_name": context.run_name, "base_output_directory": context.output_dir, "steps": settings.steps}
        arguments = args.arguments({**params, **context.params})
        argv = (context.python(settings), "-m", options.module, options.config_path, *arguments)
        if options.module == MODULE:
            return Program(with_any_layout(argv), _env(settings), executable=argv[0])
        return Program(argv, _env(settings))

    def why_no_compile_cache(self, settings: Settings) -> str | None:
        """With dump_hlo, MaxText only leaves its own folder unset. JAX would still take the one in its variable."""
        if settings.trainer_options.hlo_dump or pathways.is_on(settings.params, "dump_hlo"):
            return "MaxText is asked to dump its HLO, and a program that comes from a cache is not dumped."
        return None

    def keys_for_argv(self, argv: Sequence[str], env: Mapping[str, str]) -> dict[str, Any] | None:
        from benchmarks.trainers.maxtext.from_argv import keys_for

        return keys_for(argv, env)

    def fewest_slices(self, model: Model) -> int:
        sizes = [size for key, size in model.params.items() if key.startswith("dcn_") and key.endswith("_parallelism")]
        return prod(size for size in sizes if isinstance(size, int) and size > 0)

    def sequence_length_and_batch(self, model: Model) -> tuple[object, object]:
        return model.params.get("max_target_length"), model.params.get("per_device_batch_size")

    def mesh(self, variant: Variant) -> MeshPlan | None:
        try:
            return _plan_mesh(variant.settings)
        except MeshError as error:
            if variant.is_mesh_blocked:
                return None
            raise InputError(f"params: the mesh does not fit {_hardware(variant.settings)}. {error}") from None

    def blockers(self, variant: Variant) -> Iterable[str]:
        yield from super().blockers(variant)
        settings = variant.settings
        profiled = profiled_steps(settings.params)
        steps = settings.steps or DEFAULT_STEPS
        if profiled and profiled.first >= steps and not settings.profile:  # `profile` is checked for every trainer.
            yield f"MaxText refuses a profile from step {profiled.first} of {steps}. Raise `steps`, or start earlier."
        with contextlib.suppress(MeshError):  # `mesh` reports it.
            problem = batch_problem(settings.params, variant.accelerator.platform, lambda: _plan_mesh(settings))
            if problem:
                yield problem

    def warnings(self, variant: Variant) -> Iterable[str]:
        yield from super().warnings(variant)
        settings = variant.settings
        for name, recipe_key in (("run_name", "name"), ("base_output_directory", "output_dir")):
            if name in settings.params and OUTPUT_DIR not in str(settings.params[name]):
                yield (
                    f"params.{name} is the same for every trial, so they may share checkpoints. "
                    f"Set `{recipe_key}` instead."
                )
        if settings.compile_cache and settings.params.get("jax_debug_log_modules"):
            yield (
                "params.jax_debug_log_modules replaces the logger that tells whether a trial hit `compile_cache`. Name "
                "your loggers in env.JAX_DEBUG_LOG_MODULES instead."
            )
        yield from pathways.warnings(variant)
        yield from self._warn_of_profile_after_restart(settings)

    def check_params(self, variant: Variant) -> ParamCheck:
        return check_params(variant.settings)

    def why_not_compilable(self, variant: Variant, python: Python) -> str | None:
        if not self.compiles_without_chips(variant):
            return f"maxtext cannot be compiled for {variant.accelerator.name} without its chips."
        return compiling.why_not_compilable(variant, python)

    def compile_program(self, variant: Variant, context: TrialContext) -> Program:
        return compiling.compile_program(variant, context)

    def profiled_steps(self, variant: Variant) -> ProfiledSteps | None:
        return profiled_steps(variant.settings.params)

    def artifacts(self, variant: Variant) -> Mapping[str, Files]:
        return files_of(variant.settings)

    def tokens_per_step(self, variant: Variant) -> float | None:
        params: dict[str, Any] = variant.settings.params
        if variant.settings.tokens_per_step or params.get("enable_rampup_batch_size"):
            return variant.settings.tokens_per_step
        per_device = params.get("per_device_batch_size")
        length = params.get("max_target_length")
        accumulation_steps = params.get("gradient_accumulation_steps", 1)
        if not (_is_number(per_device) and _is_number(length) and _is_number(accumulation_steps)):
            return None
        return int(per_device * variant.devices) * length * accumulation_steps or None

    def describe(self, variant: Variant) -> Description:
        return describe_params(variant)

    def checkpoint_params(self, settings: Settings, model: Model | None) -> dict[str, Any]:
        assert settings.checkpoints
        models_params: dict[str, Any] = dict(model.params) if model else {}
        if model and target_of(settings).pathways:
            models_params |= model.pathways_params
        models_period = models_params.get("checkpoint_period", DEFAULT_CHECKPOINT_PERIOD)
        models_kept = models_params.get("max_num_checkpoints_to_keep", DEFAULT_CHECKPOINTS_KEPT)
        return {
            "enable_checkpointing": True,
            "checkpoint_period": settings.checkpoints.period or models_period,
            "max_num_checkpoints_to_keep": settings.checkpoints.kept or models_kept,
        }

    def checkpoint_period(self, settings: Settings) -> int | None:
        if settings.params.get("enable_checkpointing", True) is not True:
            return None
        period = settings.params.get("checkpoint_period")
        return period if isinstance(period, int) and period > 0 else None

    # The cost model is imported only by the hooks below, since a dry run has no use for it.

    def training(self, variant: Variant, architecture: Architecture | None) -> Training | None:
        from benchmarks.trainers.maxtext.to_training import from_maxtext

        accelerator = variant.accelerator
        assert accelerator.chip
        settings = variant.settings
        return from_maxtext(settings.params, accelerator.chip, accelerator.chips, settings.slices, architecture)

    def best_layouts(self, variant: Variant, training: Training, top: int) -> list[Estimate]:
        from benchmarks.trainers.maxtext.layout_search import search_layouts

        return search_layouts(variant, training, top)

    def layout_keys(self, training: Training) -> dict[str, Any]:
        from benchmarks.trainers.maxtext.from_layout import maxtext_layout_params

        return {"params": {**maxtext_layout_params(training), "remat_policy": training.remat.name}}

    def model_keys(self, training: Training) -> dict[str, Any]:
        from benchmarks.trainers.maxtext.from_layout import maxtext_model_params

        params = {**maxtext_model_params(training), "dataset_type": "synthetic", "enable_checkpointing": False}
        return {"params": params}

    def _warn_of_profile_after_restart(self, settings: Settings) -> Iterator[str]:
        """MaxText counts to the profile from the step at which it resumed, and raises if that leads past the end."""
        profiled = profiled_steps(settings.params)
        period = self.checkpoint_period(settings)
        steps = settings.steps or DEFAULT_STEPS
        if not (profiled and period and settings.max_restarts) or settings.duration or profiled.first >= steps:
            return
        last_step = steps - 1
        latest_checkpoint = (last_step - 1) // period * period
        if latest_checkpoint + 1 + profiled.first > last_step:
            key = "profile" if settings.profile else "maxtext.profile"
            yield (
                f"After a restart from the checkpoint of step {latest_checkpoint}, MaxText would fail, as its profile "
                f"would begin after the last step. Set `{key}: false`, or raise `steps`."
            )

    def _blocker_of_models_mesh(self, settings: Settings, model: Model) -> str | None:
        """A mesh that the user has changed is not the model's, and `mesh` judges it."""
        if _mesh_params(settings.params) != _mesh_params(model.params):
            return None
        fewest_slices = self.fewest_slices(model)
        has_too_few_slices = settings.slices < fewest_slices
        try:
            _plan_mesh(settings)
        except MeshError as error:
            fix = f" It needs slices: {fewest_slices}." if has_too_few_slices else ""
            return f"The mesh of {model.name} does not fit {_hardware(settings)}. {error}{fix}"
        if has_too_few_slices:
            return f"The model {model.name} needs `slices` of {fewest_slices} or more."
        return None


def _blockers_of_model(settings: Settings, model: Model) -> Iterator[str]:
    # The catalogue's models are broken for today's MaxText, and worked with the MaxText of their time.
    is_built_in = model.origin == BUILT_IN
    if model.broken and not (is_built_in and settings.trainer_options.is_old_module):
        advice = "Mend it in a model of your own that extends it."
        if is_built_in:
            advice += f" If your image has a MaxText from before 0.2, say so with --set maxtext.module={OLD_MODULE}."
        yield f"The model {model.name} is broken: {model.broken}. {advice}"
    reads_other_data = settings.params.get("dataset_type") != model.params.get("dataset_type")
    for name, explanation in model.needs.items():
        if reads_other_data and name.startswith(_DATA_PARAM_PREFIXES):
            continue
        if settings.params.get(name) in (None, ""):
            yield f"The model {model.name} needs a setting of yours. Set params.{name}: {explanation}."


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float)


def _mesh_params(params: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if _MESH_PARAM.fullmatch(name)}


def _plan_mesh(settings: Settings) -> MeshPlan | None:
    if settings.trainer_options.base_config not in (None, BASE_CONFIG, OLD_BASE_CONFIG):
        return None  # A config file of the user's may set any axis.
    accelerator = settings.hardware
    return plan_maxtext_mesh(settings.params, accelerator.platform, accelerator.devices, settings.slices)


def _env(settings: Settings) -> dict[str, EnvValue]:
    platform = settings.hardware.platform
    processes = process_count(settings)
    env: dict[str, EnvValue] = {"ENABLE_PATHWAYS_PERSISTENCE": "1", "ENABLE_PJRT_COMPATIBILITY": "true"}
    if platform == "tpu" and settings.framework == "mcjax":
        env["JAX_PLATFORMS"] = "tpu,cpu"
    if platform == "gpu":
        env["JAX_COORDINATOR_IP"] = Fact.COORDINATOR_HOST
    if platform == "cpu" and processes > 1:
        env["JAX_COORDINATOR_ADDRESS"] = Fact.COORDINATOR_HOST  # MaxText adds the port, 1234, itself.
        env["PROCESSES_IN_JOB"] = str(processes)
        env["JOB_INDEX"] = "0"
        env["JOB_COMPLETION_INDEX"] = Fact.RANK
    return env


def _hardware(settings: Settings) -> str:
    return f"{settings.slices} x {settings.accelerator}"
