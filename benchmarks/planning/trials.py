"""A trial is one execution of a variant. This is their order, and the workload that each becomes."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.planning.matrix import label
from benchmarks.record import Record
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.layers import is_reference
from benchmarks.spec.recipe import Settings
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.base import OUTPUT_DIR, TrialContext
from benchmarks.trainers.registry import trainer_of
from runner import names
from runner.archives import Archive
from runner.names import RECIPE_LABEL, RUN_LABEL, USER_LABEL
from runner.preludes import with_after, with_libtpu, with_setup
from runner.workload import Program, Workload
from xla_flags.routing import Role


@dataclass(frozen=True)
class Trial:
    variant: Variant
    round: int
    """From 1."""
    retry: int = 0

    @property
    def id(self) -> str:
        return f"{self.variant.id}-r{self.round}" + (f"-retry{self.retry}" if self.retry else "")

    def __str__(self) -> str:
        return f"{self.variant.name}, round {self.round}"


class RunIdentity(Record):
    """What a workload takes from its run."""

    id: str
    name: str
    """The recipe's."""
    user: str
    output_dir: str
    """For variants that name none."""
    local: bool


def in_rounds(run_id: str, variants: Sequence[Variant], rounds: Iterable[int]) -> list[Trial]:
    """Every variant once a round, in a new order each round, so that drift favours none."""
    return [
        Trial(variant, number)
        for number in rounds
        for variant in random.Random(f"{run_id}/{number}").sample(variants, len(variants))
    ]


def workload_for(run: RunIdentity, trial: Trial, secrets: Secrets) -> Workload:
    variant, settings = trial.variant, trial.variant.settings
    target = target_of(settings)
    name = _workload_name(run, trial, names.LONGEST_WITH_COORDINATOR if target.pathways else names.LONGEST)
    output_dir = f"{(settings.output_dir or run.output_dir).rstrip('/')}/{run.id}/{trial.id}"

    def filled(values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: filled_in(value, output_dir, secrets) for key, value in values.items()}

    def env(role: Role) -> dict[str, Any]:
        return filled({**settings.env_of(role), **variant.flags.env(role, {OUTPUT_DIR: output_dir})})

    programs = {
        role: Program(tuple(arg.replace(OUTPUT_DIR, output_dir) for arg in variant.flags.args(role)), env(role))
        for role in target.roles
    }
    if settings.pathways.headless and target.pathways:
        del programs["trainer"]
    else:
        place = TrialContext(name, output_dir, run.local, filled(settings.params))
        trainer = trainer_of(variant).program(variant, place)
        ours = {"SLICEBENCH_OUTPUT_DIR": output_dir, "SLICEBENCH_ROUND": str(trial.round)}
        argv = _with_preludes(trainer.argv, settings, place)
        programs["trainer"] = Program(argv, {**ours, **trainer.env, **programs["trainer"].env})

    pathways = settings.pathways
    if target.pathways and (pathways.scratch or output_dir.startswith("gs://")):
        scratch = f"{pathways.scratch.rstrip('/')}/{name}" if pathways.scratch else f"{output_dir}/pathways"
        pathways = pathways.model_copy(update={"scratch": scratch})
    return Workload(
        name=name,
        accelerator=variant.accelerator,
        programs=programs,
        slices=settings.slices,
        framework=settings.framework,
        image=settings.image,
        max_restarts=settings.max_restarts,
        fatal_exit_codes=settings.fatal_exit_codes,
        time_limit_s=settings.time_limit,
        grace_s=settings.grace_period,
        labels={RUN_LABEL: run.id, RECIPE_LABEL: names.label_value(run.name), USER_LABEL: names.label_value(run.user)},
        cluster=settings.cluster,
        pathways=pathways,
        source=_archive(settings) if "trainer" in programs else None,
    )


def filled_in(value: Any, output_dir: str, secrets: Secrets) -> Any:
    """Return params or variables as the trainer gets them: with the output folder and with secrets, at any depth."""
    if isinstance(value, str):
        return value.replace(OUTPUT_DIR, output_dir)
    if isinstance(value, list):
        return [filled_in(inner, output_dir, secrets) for inner in value]
    if isinstance(value, dict) and not is_reference(value):
        return {name: filled_in(inner, output_dir, secrets) for name, inner in value.items()}
    return secrets.value(value)


def _with_preludes(argv: Sequence[str], settings: Settings, place: TrialContext) -> tuple[str, ...]:
    """libtpu goes after `setup`, which may choose the Python or bring a libtpu of its own."""
    if settings.libtpu:
        argv = with_libtpu(argv, place.python(settings), settings.libtpu)
    return with_setup(with_after(argv, settings.after), settings.setup)


def _archive(settings: Settings) -> Archive | None:
    source = settings.source
    return Archive(source.sha256, source.size) if isinstance(source, Source) and source.sha256 else None


def _workload_name(run: RunIdentity, trial: Trial, limit: int) -> str:
    if wanted := trial.variant.settings.workload_name:
        is_only = not trial.variant.axes and trial.round == 1 and not trial.retry and trial.variant.baseline is None
        return wanted if is_only else f"{wanted}-{names.digest(f'{run.id}/{trial.id}', 5)}"
    values = [label(value) for value in trial.variant.axes.values()]
    words = [run.name, *("pw" if value == "pathways" else value for value in values[:3]), f"r{trial.round}"]
    return names.readable_name(words, f"{run.user}/{run.name}/{run.id}/{trial.id}", limit)
