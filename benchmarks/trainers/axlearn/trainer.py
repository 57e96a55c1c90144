"""Run AXLearn's launcher. The recipe's params are its flags."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.axlearn import tpu_flags
from benchmarks.trainers.axlearn.options import AXLearnOptions
from benchmarks.trainers.axlearn.profiling import LoggedSteps, profile_flags, traces_of
from benchmarks.trainers.base import OUTPUT_DIR, Resolution, Trainer, TrialContext, process_count
from benchmarks.trainers.files import PROFILE, PROFILE_GLOB, Files
from benchmarks.trainers.mesh import ALL_AXES, planned_mesh
from benchmarks.trainers.mesh_shapes import MeshPlan
from benchmarks.trainers.profiling import ProfiledSteps
from benchmarks.trainers.standard_log import NUMBER
from runner.preludes import with_folder
from runner.workload import EnvValue, Fact, Program
from xla_flags import Edit

# These are printed by axlearn/common/launch.py and trainer.py. AXLearn does not log a version of its own.
_JAX_VERSION = re.compile(r"^jax version=(\S+)", re.MULTILINE)
_DEVICES = re.compile(r"\] Devices: global=(\d{1,9})\b")


class AXLearn(Trainer):
    options = AXLearnOptions
    # AXLearn logs its average step time only every 100 steps, so a step is timed by when its loss was logged.
    step_pattern = rf"process +\d+ step +(?P<step>\d+)\] loss=(?P<loss>{NUMBER})?"
    stops_by_itself = False
    takes_profiles = True
    counts_steps_from_resume = False

    def resolve(self, settings: Settings, model: Model | None) -> Resolution:
        options: AXLearnOptions = settings.trainer_options
        if not (options.module and options.config):
            raise InputError(
                "`trainer: axlearn` needs a module and a config, such as "
                "`axlearn: {module: text.gpt.c4_trainer, config: fuji-70B-v2-flash}`."
            )
        return super().resolve(tpu_flags.with_own_flags_decided(settings), model)

    def edits(self, settings: Settings) -> Iterable[Edit]:
        return tpu_flags.edits_for_pathways(settings)

    def own_flags(self, settings: Settings) -> Sequence[str]:
        return tpu_flags.flags_added_by_axlearn(settings)

    def program(self, variant: Variant, context: TrialContext) -> Program:
        settings = variant.settings
        options: AXLearnOptions = settings.trainer_options
        target = target_of(settings)
        flags = {
            "module": options.module,
            "config": options.config,
            "trainer_dir": context.output_dir,
            "data_dir": options.data_dir,
            "jax_backend": "proxy" if target.pathways else target.platform,
            "mesh_selector": options.mesh_selector,
            "trainer_log_every_n_steps": 1,
            **profile_flags(settings),
            **context.params,
        }
        arguments = [f"--{name}={_flag_value(value)}" for name, value in flags.items() if value is not None]
        argv: tuple[str, ...] = (context.python(settings), "-m", options.launcher, *arguments)
        # AXLearn writes into its folder without making it. An object store has no folders to make.
        folder = _flag_value(flags["trainer_dir"])
        if "://" not in folder:
            argv = with_folder(argv, folder)

        env: dict[str, EnvValue] = {**tpu_flags.variables(variant, context.output_dir)}
        if target.platform != "tpu":
            # These are the defaults of --distributed_coordinator, --process_id and --num_processes.
            env["DISTRIBUTED_COORDINATOR"] = Fact.COORDINATOR_ADDRESS
            env["PROCESS_ID"] = Fact.RANK
            env["NUM_PROCESSES"] = str(process_count(settings))
        return Program(argv, env)

    def mesh(self, variant: Variant) -> MeshPlan | None:
        return planned_mesh(variant.settings, ALL_AXES)

    def warnings(self, variant: Variant) -> Iterable[str]:
        yield from super().warnings(variant)
        yield from tpu_flags.warnings(variant)
        if OUTPUT_DIR not in str(variant.settings.params.get("trainer_dir", OUTPUT_DIR)):
            yield (
                "params.trainer_dir is the same for every trial, so they may share checkpoints. "
                "Set `output_dir` instead."
            )
        if self.mesh(variant):
            selector = variant.settings.trainer_options.mesh_selector
            if selector:
                mesh_in_use = f"its config's rule for {selector}"
            else:
                mesh_in_use = "its config's default (see axlearn.mesh_selector)"
            yield f"`mesh` is only checked: AXLearn takes no shape, and builds the mesh of {mesh_in_use}."

    def profiled_steps(self, variant: Variant) -> ProfiledSteps | None:
        traces = traces_of(variant.settings)
        return traces[0] if traces else None

    def artifacts(self, variant: Variant) -> Mapping[str, Files]:
        """A trace goes to the folder of the summary writer, which is summaries/train_train unless a config moves it."""
        folder = variant.settings.params.get("trainer_dir", OUTPUT_DIR)
        if not (self.profiled_steps(variant) and isinstance(folder, str)):
            return {}
        return {PROFILE: Files(f"{folder.rstrip('/')}/summaries", PROFILE_GLOB)}

    def untimed_steps(self, variant: Variant) -> Container[int]:
        traces = traces_of(variant.settings)
        return LoggedSteps(traces) if traces else ()

    def versions(self, lines: Sequence[str]) -> dict[str, str]:
        versions = super().versions(lines)
        found = _JAX_VERSION.search("\n".join(lines))
        if found:
            versions["jax"] = found[1]
        return versions

    def devices(self, lines: Sequence[str]) -> int | None:
        found = _DEVICES.search("\n".join(lines))
        return int(found[1]) if found else None


def _flag_value(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_flag_value, value))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)
