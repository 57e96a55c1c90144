"""AXLearn's launcher. The recipe's params are its flags."""

from collections.abc import Iterable
from typing import Any

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.base import ALL_AXES, DEFAULT_STEPS, NUMBER, Trainer, TrialContext, process_count
from benchmarks.trainers.mesh import planned_mesh
from benchmarks.trainers.mesh_shapes import MeshPlan
from runner.workload import EnvValue, Fact, Program


class AXLearn(Trainer):
    # Its own average comes only every 100 steps, so steps are timed by when their loss was logged.
    step_pattern = rf"process +\d+ step +(?P<step>\d+)\] loss=(?P<loss>{NUMBER})?"
    stops_by_itself = False

    def completed(self, settings: Settings, model: Model | None) -> tuple[Settings, tuple[str, ...]]:
        if model:
            raise InputError(f"The model {model.name} is MaxText's. AXLearn takes its model from axlearn.config.")
        if not (settings.axlearn.module and settings.axlearn.config):
            raise InputError(
                "`trainer: axlearn` needs a module and a config, such as "
                "`axlearn: {module: text.gpt.c4_trainer, config: fuji-70B-v2-flash}`."
            )
        return super().completed(settings.model_copy(update={"steps": settings.steps or DEFAULT_STEPS}), model)

    def program(self, variant: Variant, context: TrialContext) -> Program:
        settings, options, target = variant.settings, variant.settings.axlearn, target_of(variant.settings)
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
        args = (f"--{name}={_text(value)}" for name, value in flags.items() if value is not None)
        env: dict[str, EnvValue] = {}
        if target.platform != "tpu":  # the defaults of --distributed_coordinator, --num_processes and --process_id
            env = {"DISTRIBUTED_COORDINATOR": Fact.COORDINATOR_ADDRESS, "PROCESS_ID": Fact.RANK}
            env["NUM_PROCESSES"] = str(process_count(settings))
        return Program((context.python(settings), "-m", options.launcher, *args), env)

    def mesh(self, variant: Variant) -> MeshPlan | None:
        return planned_mesh(variant.settings, ALL_AXES)

    def warnings(self, variant: Variant) -> Iterable[str]:
        yield from super().warnings(variant)
        if any(flag.channel == "LIBTPU_INIT_ARGS" for flag in variant.flags.flags):
            yield "Some AXLearn releases overwrite LIBTPU_INIT_ARGS, and so lose xla_flags. See your image's launch.py."
        if self.mesh(variant):
            selector = variant.settings.axlearn.mesh_selector
            used = (
                f"its config's rule for {selector}" if selector else "its config's default (see axlearn.mesh_selector)"
            )
            yield f"`mesh` is only checked: AXLearn takes no shape, and builds the mesh of {used}."


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
