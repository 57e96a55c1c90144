"""MaxText's pre-training entry point."""

import contextlib
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.spec.keys.own_code import Profile
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.base import ALL_AXES, DEFAULT_STEPS, OUTPUT_DIR, Trainer, TrialContext, process_count
from benchmarks.trainers.maxtext import args
from benchmarks.trainers.maxtext.batch import batch_problem
from benchmarks.trainers.maxtext.parallelism import plan_maxtext_mesh
from benchmarks.trainers.mesh import planned_mesh
from benchmarks.trainers.mesh_shapes import MeshError, MeshPlan
from runner.hardware.accelerators import find_accelerator
from runner.workload import EnvValue, Fact, Program
from xla_flags import Edit

BASE_PATHWAYS_PARAMS = {
    "checkpoint_storage_use_ocdbt": False,
    "checkpoint_storage_use_zarr3": False,
    "enable_pathways_goodput": True,
    "enable_goodput_recording": True,
    "enable_single_controller": True,
    "metrics_file": "metrics.txt",
    "goodput_upload_interval_seconds": 30,
}
# A checkout has this file, and an installed package maps the path to its own copy.
_BASE_CONFIG, _OLD_BASE_CONFIG = "src/maxtext/configs/base.yml", "MaxText/configs/base.yml"
_UPLOADED_DUMPS = "/tmp/xla_dump/"
_OF_THE_DATA = ("dataset_", "grain_", "hf_")
_SHAPES_THE_MESH = re.compile(r"(ici|dcn)_.*|num_slices|custom_mesh")


class MaxText(Trainer):
    def completed(self, settings: Settings, model: Model | None) -> tuple[Settings, tuple[str, ...]]:
        if planned_mesh(settings, ALL_AXES):
            raise InputError(
                "mesh: MaxText builds its mesh from params, such as ici_fsdp_parallelism and dcn_data_parallelism. "
                "Set those instead."
            )
        steps = settings.steps or settings.params.get("steps") or DEFAULT_STEPS
        if type(steps) is not int or steps < 1:
            raise InputError(f"params.steps is {steps!r}. Give a whole number from 1, as `steps`.")

        params: dict[str, Any] = {}
        sources: dict[str, str] = {}
        notes = []
        if settings.params.get("steps") not in (None, steps):
            notes.append(f"steps from `steps` overrode {settings.params['steps']} from params")
        for source, level in _levels(settings.model_copy(update={"steps": steps}), model):
            for name, value in level.items():
                if params.get(name, value) != value:
                    notes.append(f"{name} from {source} overrode {params[name]} from {sources[name]}")
                params[name], sources[name] = value, source
        params = {name: value for name, value in params.items() if value is not None and name != "steps"}
        if problems := list(args.problems(params)):
            raise InputError(*problems)
        return settings.model_copy(update={"params": params, "steps": steps}), tuple(notes)

    def edits(self, settings: Settings) -> Iterable[Edit]:
        """MaxText would add dump flags itself only where XLA_FLAGS is empty, and never for Pathways' proxy."""
        if not settings.maxtext.hlo_dump:
            return ()
        folder = _UPLOADED_DUMPS if _uploads_dumps(settings) else f"{OUTPUT_DIR}/hlo"
        flags = (f"--xla_dump_to={folder}", "--xla_dump_hlo_module_re=jit_train_step")
        return [Edit("add", flag, "maxtext.hlo_dump") for flag in flags]

    def program(self, variant: Variant, context: TrialContext) -> Program:
        settings, options = variant.settings, variant.settings.maxtext
        params = {"run_name": context.run_name, "base_output_directory": context.output_dir, "steps": settings.steps}
        config = options.base_config or (_OLD_BASE_CONFIG if options.module.startswith("MaxText.") else _BASE_CONFIG)
        arguments = args.arguments({**params, **context.params})
        return Program((context.python(settings), "-m", options.module, config, *arguments), _env(settings))

    def mesh(self, variant: Variant) -> MeshPlan | None:
        try:
            return _mesh(variant.settings)
        except MeshError as error:
            if any(str(error) in blocker for blocker in self.blockers(variant)):
                return None
            raise InputError(f"params: the mesh does not fit {_hardware(variant.settings)}. {error}") from None

    def model_blockers(self, settings: Settings, model: Model) -> Iterator[str]:
        def shape(params: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in params.items() if _SHAPES_THE_MESH.fullmatch(name)}

        if model.broken:
            yield f"The model {model.name} is broken: {model.broken}. Mend it in a model of your own that extends it."
        reads_other_data = settings.params.get("dataset_type") != model.params.get("dataset_type")
        for name, what in model.needs.items():
            if settings.params.get(name) in (None, "") and not (reads_other_data and name.startswith(_OF_THE_DATA)):
                yield f"The model {model.name} needs a setting of yours. Set params.{name}: {what}."
        if shape(settings.params) == shape(model.params):  # otherwise the mesh is the user's, and `mesh` judges it
            try:
                _mesh(settings)
            except MeshError as error:
                fix = f" It needs slices: {model.min_slices}." if settings.slices < model.min_slices else ""
                yield f"The mesh of {model.name} does not fit {_hardware(settings)}. {error}{fix}"
            else:
                if settings.slices < model.min_slices:
                    yield f"The model {model.name} needs `slices` of {model.min_slices} or more."

    def blockers(self, variant: Variant) -> Iterable[str]:
        yield from super().blockers(variant)
        profiled, steps = _profiled(variant.settings.params), variant.settings.steps or DEFAULT_STEPS
        if profiled and profiled.first >= steps:
            yield f"MaxText refuses a profile from step {profiled.first} of {steps}. Raise `steps`, or start earlier."
        settings = variant.settings
        with contextlib.suppress(MeshError):  # reported in its own right
            if problem := batch_problem(settings.params, variant.accelerator.platform, lambda: _mesh(settings)):
                yield problem

    def warnings(self, variant: Variant) -> Iterable[str]:
        yield from super().warnings(variant)
        settings = variant.settings
        for name, ours in (("run_name", "`name`"), ("base_output_directory", "`output_dir`")):
            if name in settings.params and OUTPUT_DIR not in str(settings.params[name]):
                yield f"params.{name} is the same for every trial, so they may share checkpoints. Set {ours} instead."
        wants_files = settings.maxtext.hlo_dump or settings.maxtext.profile
        if wants_files and settings.cluster.is_named and not settings.output_dir:
            yield "Dumps and profiles go to the pod's own disk, and are lost with it. Set `output_dir` to a bucket."

    def untimed_steps(self, variant: Variant) -> Container[int]:
        return _profiled(variant.settings.params) or ()

    def tokens_per_step(self, variant: Variant) -> float | None:
        params: dict[str, Any] = {"gradient_accumulation_steps": 1, **variant.settings.params}
        factors = [
            params.get(it) for it in ("per_device_batch_size", "max_target_length", "gradient_accumulation_steps")
        ]
        batch, length, accumulated = (it if isinstance(it, int | float) else 0 for it in factors)
        if variant.settings.tokens_per_step or params.get("enable_rampup_batch_size"):
            return variant.settings.tokens_per_step
        return int(batch * variant.devices) * length * accumulated or None


@dataclass(frozen=True)
class _Profiled:
    first: int
    steps: int
    period: int

    def __contains__(self, step: object) -> bool:
        """The step after a profile pays for writing it."""
        if not isinstance(step, int) or step < self.first:
            return False
        return ((step - self.first) % self.period if self.period > 0 else step - self.first) <= self.steps


def _profiled(params: Mapping[str, Any]) -> _Profiled | None:
    defaults = {"skip_first_n_steps_for_profiler": 1, "profiler_steps": 5, "profile_periodically_period": -1}
    texts = {name: str(params.get(name)) for name in defaults}
    numbers = (int(texts[name]) if texts[name].isdecimal() else default for name, default in defaults.items())
    return _Profiled(*numbers) if params.get("profiler") else None


def _levels(settings: Settings, model: Model | None) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Params by where they come from, the strongest last."""
    own = {**settings.params, **(settings.pathways.params if settings.framework == "pathways" else {})}
    if model:
        yield "the model", {**model.params, "model_name": model.model_type}
        profiled = _profiled({**model.params, **own})
        is_models = not own.keys() & {"profiler", "skip_first_n_steps_for_profiler"}
        if profiled and is_models and profiled.first >= (settings.steps or 0):
            yield "`steps`, which ends before the profile would begin,", {"profiler": None}
    if target_of(settings).pathways:
        yield "the base Pathways params", BASE_PATHWAYS_PARAMS
        yield "the model's Pathways params", model.pathways_params if model else {}
    yield "the accelerator", _hardware_params(settings)
    if settings.maxtext.hlo_dump:  # what comes from the cache is not compiled, and so not dumped
        yield "maxtext.hlo_dump", {"dump_hlo": True} if _uploads_dumps(settings) else {"jax_cache_dir": ""}
    if (profile := settings.maxtext.profile) is False:
        yield "maxtext.profile", {"profiler": None}
    elif profile:
        span = profile if isinstance(profile, Profile) else Profile()
        window = {"skip_first_n_steps_for_profiler": span.first_step, "profiler_steps": span.steps}
        yield "maxtext.profile", {"profiler": "xplane", **window}
    yield "params", settings.params
    if settings.framework == "pathways":
        yield "pathways.params", settings.pathways.params


def _hardware_params(settings: Settings) -> dict[str, Any]:
    platform = target_of(settings).platform
    if platform == "neuron":
        raise InputError(f"MaxText does not run on {settings.accelerator}. Use `trainer: axlearn`, or `command`.")
    if platform == "tpu":
        return {}
    return {"hardware": platform, **({"skip_jax_distributed_system": True} if process_count(settings) == 1 else {})}


def _env(settings: Settings) -> dict[str, EnvValue]:
    platform, count = target_of(settings).platform, str(process_count(settings))
    env: dict[str, EnvValue] = {"ENABLE_PATHWAYS_PERSISTENCE": "1", "ENABLE_PJRT_COMPATIBILITY": "true"}
    if platform == "tpu" and settings.framework == "mcjax":
        env["JAX_PLATFORMS"] = "tpu,cpu"
    if platform == "gpu":
        env["JAX_COORDINATOR_IP"] = Fact.COORDINATOR_HOST
    if platform == "cpu" and count != "1":  # MaxText adds the port, 1234, itself
        env |= {"JAX_COORDINATOR_ADDRESS": Fact.COORDINATOR_HOST, "PROCESSES_IN_JOB": count}
        env |= {"JOB_INDEX": "0", "JOB_COMPLETION_INDEX": Fact.RANK}
    return env


def _uploads_dumps(settings: Settings) -> bool:
    return (settings.output_dir or "").startswith("gs://") and not target_of(settings).pathways


def _mesh(settings: Settings) -> MeshPlan | None:
    if settings.maxtext.base_config not in (None, _BASE_CONFIG, _OLD_BASE_CONFIG):  # it may set any axis
        return None
    accelerator = find_accelerator(settings.accelerator)
    return plan_maxtext_mesh(settings.params, accelerator.platform, accelerator.devices, settings.slices)


def _hardware(settings: Settings) -> str:
    return f"{settings.slices} x {settings.accelerator}"
