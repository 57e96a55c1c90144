"""Run AXLearn's launcher. The recipe's params are its flags."""

from collections.abc import Iterable
from typing import Any

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.base import Resolution, Trainer, TrialContext, process_count
from benchmarks.trainers.mesh import ALL_AXES, planned_mesh
from benchmarks.trainers.mesh_shapes import MeshPlan
from benchmarks.trainers.standard_log import NUMBER
from runner.settings import Section, Text
from runner.workload import EnvValue, Fact, Program


class AXLearnOptions(Section):
    module: Text | None = None
    """The module with the trainer configs, such as text.gpt.c4_trainer."""
    config: Text | None = None
    """The name of a trainer config, such as fuji-70B-v2-flash."""
    mesh_selector: Text | None = None
    """This picks one of the config's own mesh rules."""
    data_dir: Text | None = None
    """The folder with the data. FAKE gives synthetic data."""
    launcher: Text = "axlearn.common.launch_trainer_main"
    """The module that starts the training."""


class AXLearn(Trainer):
    options = AXLearnOptions
    # AXLearn logs its average step time only every 100 steps, so a step is timed by when its loss was logged.
    step_pattern = rf"process +\d+ step +(?P<step>\d+)\] loss=(?P<loss>{NUMBER})?"
    stops_by_itself = False

    def resolve(self, settings: Settings, model: Model | None) -> Resolution:
        options: AXLearnOptions = settings.trainer_options
        if not (options.module and options.config):
            raise InputError(
                "`trainer: axlearn` needs a module and a config, such as "
                "`axlearn: {module: text.gpt.c4_trainer, config: fuji-70B-v2-flash}`."
            )
        return super().resolve(settings, model)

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
            **context.params,
        }
        arguments = [f"--{name}={_flag_value(value)}" for name, value in flags.items() if value is not None]
        env: dict[str, EnvValue] = {}
        if target.platform != "tpu":
            # These are the defaults of --distributed_coordinator, --process_id and --num_processes.
            env["DISTRIBUTED_COORDINATOR"] = Fact.COORDINATOR_ADDRESS
            env["PROCESS_ID"] = Fact.RANK
            env["NUM_PROCESSES"] = str(process_count(settings))
        return Program((context.python(settings), "-m", options.launcher, *arguments), env)

    def mesh(self, variant: Variant) -> MeshPlan | None:
        return planned_mesh(variant.settings, ALL_AXES)

    def warnings(self, variant: Variant) -> Iterable[str]:
        yield from super().warnings(variant)
        if any(flag.channel == "LIBTPU_INIT_ARGS" for flag in variant.flags.flags):
            yield "Some AXLearn releases overwrite LIBTPU_INIT_ARGS, and so lose xla_flags. See your image's launch.py."
        if self.mesh(variant):
            selector = variant.settings.trainer_options.mesh_selector
            if selector:
                mesh_in_use = f"its config's rule for {selector}"
            else:
                mesh_in_use = "its config's default (see axlearn.mesh_selector)"
            yield f"`mesh` is only checked: AXLearn takes no shape, and builds the mesh of {mesh_in_use}."


def _flag_value(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_flag_value, value))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)
