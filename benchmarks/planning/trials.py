"""A trial is one execution of a variant. This module orders trials, and turns each into a workload."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.errors import InputError
from benchmarks.planning.compile_cache import (
    FOLDER_VARIABLE,
    has_cold_pathways_cache,
    jax_cache_of,
    pathways_scratch_of,
    with_cache_variables,
)
from benchmarks.planning.hiding import with_secrets
from benchmarks.planning.matrix import label
from benchmarks.record import Record
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.layers import is_reference
from benchmarks.spec.recipe import Settings
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.base import OUTPUT_DIR, TrialContext
from benchmarks.trainers.faults import error_rules
from benchmarks.trainers.registry import trainer_of
from runner import names
from runner.archives import Archive
from runner.jobset.pathways import DEFAULT_SCRATCH
from runner.names import RECIPE_LABEL, RUN_LABEL, USER_LABEL
from runner.preludes import with_after, with_libtpu, with_setup
from runner.settings import Pathways
from runner.workload import Program, Workload
from xla_flags.routing import VARIABLES, Role

OUTPUT_IN_PODS = "/tmp/slicebench"
"""On a cluster, this is the output folder of the variants that name none."""
_MOST_AXES_IN_A_NAME = 3


@dataclass(frozen=True)
class Trial:
    variant: Variant
    round: int
    """Rounds are counted from 1."""
    retry: int = 0

    @property
    def id(self) -> str:
        first_try = f"{self.variant.id}-r{self.round}"
        if self.retry:
            return f"{first_try}-retry{self.retry}"
        return first_try

    def __str__(self) -> str:
        return f"{self.variant.name}, round {self.round}"


class RunIdentity(Record):
    """These are the facts that a workload takes from its run."""

    id: str
    name: str
    """The recipe's name."""
    user: str
    output_dir: str
    """The output folder of the variants that name none."""
    local: bool


def in_rounds(run_id: str, variants: Sequence[Variant], rounds: Iterable[int]) -> list[Trial]:
    """Return a trial of every variant for each round. Each round has a new order, so that drift favours none."""
    trials = []
    for number in rounds:
        shuffled = random.Random(f"{run_id}/{number}").sample(variants, len(variants))
        trials += [Trial(variant, number) for variant in shuffled]
    return trials


def workload_for(run: RunIdentity, trial: Trial, secrets: Secrets) -> Workload:
    """Return all that a back end needs to run the trial. The workload holds the values of secrets."""
    variant = with_secrets(trial.variant, secrets)
    trial = Trial(variant, trial.round, trial.retry)
    settings = variant.settings
    target = target_of(settings)
    name = workload_name_of(run, trial)
    output_dir = output_dir_of(run, trial)

    programs = {role: _flags_and_variables(variant, role, output_dir, secrets) for role in target.roles}
    if settings.pathways.headless and target.pathways:
        del programs["trainer"]
    else:
        context = TrialContext(name, output_dir, run.local, _params_of(variant, output_dir, secrets))
        programs["trainer"] = _trainer_program(trial, context, programs["trainer"].env)

    pathways: Pathways = settings.pathways
    if target.pathways:
        pathways = _with_scratch(settings, _output_root(run, settings), f"{run.id}/{trial.id}")
    return Workload(
        name=name,
        accelerator=variant.accelerator,
        programs=programs,
        slices=settings.slices,
        framework=settings.framework,
        image=settings.image,
        max_restarts=settings.max_restarts,
        fatal_exit_codes=settings.fatal_exit_codes,
        error_rules=error_rules(trainer_of(variant), settings),
        time_limit_s=settings.time_limit,
        grace_s=settings.grace_period,
        labels={RUN_LABEL: run.id, RECIPE_LABEL: names.label_value(run.name), USER_LABEL: names.label_value(run.user)},
        cluster=settings.cluster,
        pathways=pathways,
        source=_archive(settings) if "trainer" in programs else None,
        containers_per_host=1 if target.pathways else settings.containers_per_host,
    )


def output_dir_of(run: RunIdentity, trial: Trial) -> str:
    """Return the trial's own output folder, as its trainer sees it."""
    return f"{_output_root(run, trial.variant.settings)}/{run.id}/{trial.id}"


def _output_root(run: RunIdentity, settings: Settings) -> str:
    return (settings.output_dir or run.output_dir).rstrip("/")


def filled_in(value: Any, output_dir: str, secrets: Secrets) -> Any:
    """Return params or variables as the trainer gets them: with the output folder and with secrets, at any depth."""
    if isinstance(value, str):
        return value.replace(OUTPUT_DIR, output_dir)
    if isinstance(value, int | float):
        return value
    if isinstance(value, list):
        return [filled_in(inner, output_dir, secrets) for inner in value]
    if isinstance(value, dict) and not is_reference(value):
        return _all_filled_in(value, output_dir, secrets)
    return secrets.value(value)


def _all_filled_in(values: Mapping[str, Any], output_dir: str, secrets: Secrets) -> dict[str, Any]:
    return {name: filled_in(value, output_dir, secrets) for name, value in values.items()}


def _params_of(variant: Variant, output_dir: str, secrets: Secrets) -> dict[str, Any]:
    params = _all_filled_in(variant.settings.params, output_dir, secrets)
    cache = jax_cache_of(variant.settings)
    cache_param = trainer_of(variant).compile_cache_param
    if cache and cache_param:
        params[cache_param] = cache
    return params


def _flags_and_variables(variant: Variant, role: Role, output_dir: str, secrets: Secrets) -> Program:
    args = tuple(arg.replace(OUTPUT_DIR, output_dir) for arg in variant.flags.args(role))
    # The settings hold a flag variable only as empty text, for where there are no flags. See flag_variables.py.
    env = {**variant.settings.env_of(role), **variant.flags.env(role, {OUTPUT_DIR: output_dir})}
    if role == "trainer":
        # These come last, as in released manifests, whose hash depends on the order.
        env |= {name: env.pop(name) for name in variant.rewritten_variables}
    return Program(args, _all_filled_in(env, output_dir, secrets))


def _trainer_program(trial: Trial, context: TrialContext, recipes_env: Mapping[str, Any]) -> Program:
    settings = trial.variant.settings
    program = trainer_of(trial.variant).program(trial.variant, context)
    for variable in VARIABLES:
        if variable in program.env:
            raise InputError(
                f"The trainer {settings.trainer} sets {variable} in its Program, where any other flag would replace "
                "its own. Its package must return those flags from the trainer's `edits` instead."
            )
    argv: Sequence[str] = program.argv
    if trial.variant.rewritten_variables:
        from xla_flags.shell.rewriting import with_values

        argv = with_values(argv, {name: recipes_env.get(name, "") for name in trial.variant.rewritten_variables})
    # libtpu is installed after `setup`, which may choose the Python or bring a libtpu of its own.
    if settings.libtpu:
        argv = with_libtpu(argv, context.python(settings), settings.libtpu)
    argv = with_after(argv, settings.after)
    argv = with_setup(argv, settings.setup)
    our_env = {"SLICEBENCH_OUTPUT_DIR": context.output_dir, "SLICEBENCH_ROUND": str(trial.round)}
    executable = None if settings.setup else program.executable  # `setup` may install it.
    env = {**our_env, **program.env, **recipes_env}
    cache = jax_cache_of(settings)
    if cache:
        if program.env.get(FOLDER_VARIABLE, cache) != cache:
            raise InputError(
                f"The trainer {settings.trainer} sets {FOLDER_VARIABLE} to another folder than `compile_cache`. Leave "
                "`compile_cache` out."
            )
        env = with_cache_variables(env, cache)
    return Program(argv, env, executable)


def _with_scratch(settings: Settings, output_root: str, trial_path: str) -> Pathways:
    """Choose Pathways' scratch folder. Trials, runs and recipes share it, since each one costs a lifecycle rule."""
    pathways = settings.pathways
    chosen = pathways.scratch or pathways_scratch_of(settings)
    scratch = (chosen or DEFAULT_SCRATCH).rstrip("/")
    if not chosen and output_root.startswith("gs://"):
        bucket = output_root.removeprefix("gs://").partition("/")[0]
        scratch = f"gs://{bucket}/pathways-scratch"
    cold_cache = has_cold_pathways_cache(settings)
    if cold_cache:
        scratch = f"{scratch}/{trial_path}"
    return pathways.model_copy(update={"scratch": scratch, "cold_cache": cold_cache})


def _archive(settings: Settings) -> Archive | None:
    source = settings.source
    if isinstance(source, Source) and source.sha256:
        return Archive(source.sha256, source.size, settings.source_in_pod)
    return None


def workload_name_of(run: RunIdentity, trial: Trial) -> str:
    """Return the name of the trial's own workload. Its trainer is given that even if it shares a JobSet."""
    variant = trial.variant
    wanted = variant.settings.workload_name
    if wanted:
        is_only_variant = not variant.axes and variant.baseline is None
        if is_only_variant and trial.round == 1 and not trial.retry:
            return wanted
        suffix = names.digest(f"{run.id}/{trial.id}", 5)
        return f"{wanted}-{suffix}"
    words = [run.name]
    for value in list(variant.axes.values())[:_MOST_AXES_IN_A_NAME]:
        word = label(value)
        words.append("pw" if word == "pathways" else word)
    words.append(f"r{trial.round}")
    limit = names.LONGEST_WITH_COORDINATOR if target_of(variant.settings).pathways else names.LONGEST
    return names.readable_name(words, f"{run.user}/{run.name}/{run.id}/{trial.id}", limit)
