"""What a trainer is to the rest of slicebench. Only `program` is required: every other hook has a default."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from benchmarks.errors import InputError
from benchmarks.spec.keys.artifacts import window_of
from benchmarks.trainers import standard_log, standard_records
from benchmarks.trainers.faults import Fault
from benchmarks.trainers.files import OUTPUT_DIR as OUTPUT_DIR
from benchmarks.trainers.files import PROFILE, PROFILE_GLOB, Files
from benchmarks.trainers.profiling import ProfiledSteps
from benchmarks.trainers.standard_metrics import METRIC_LINES, MetricLine

if TYPE_CHECKING:
    from benchmarks.catalogue import Model
    from benchmarks.cost_model import Architecture, Estimate, Training
    from benchmarks.spec.recipe import Settings
    from benchmarks.spec.variant import Variant
    from benchmarks.trainers.mesh_shapes import MeshPlan
    from runner.settings import Section
    from runner.workload import Program
    from xla_flags import Edit
    from xla_flags.compilers.pythons import Python

DEFAULT_STEPS = 20
DEFAULT_CHECKPOINT_PERIOD = 100
DEFAULT_CHECKPOINTS_KEPT = 3


@dataclass(frozen=True)
class TrialContext:
    """What differs between the trials of one variant."""

    run_name: str
    """It is distinct for each trial, and stays the same across the trial's restarts."""
    output_dir: str
    local: bool
    """The trial runs on this machine, and not in a pod."""
    params: Mapping[str, Any]
    """The variant's params, with secrets, the output folder and the compile cache filled in."""

    def python(self, settings: Settings) -> str:
        """Return the Python that runs the trainer."""
        if settings.python:
            return settings.python
        return sys.executable if self.local else "python3"


class Resolution(NamedTuple):
    """What `Trainer.resolve` made of a variant's settings."""

    settings: Settings
    notes: tuple[str, ...] = ()
    """Which params overrode which."""
    blockers: tuple[str, ...] = ()
    """Why the model cannot really run like this. A variant does not keep its model, so this is decided here."""
    is_mesh_blocked: bool = False
    """One of `blockers` says that the model's own mesh does not fit."""
    overrode_steps: bool = False
    """The key `steps` took the place of another number in `params.steps`."""


class Description(NamedTuple):
    """What a variant trains, for exports. None stands for a fact that the trainer does not know."""

    architecture: str | None = None
    global_batch: int | None = None
    sequence_length: int | None = None
    precision: str | None = None
    optimizer: str | None = None
    dataset: str | None = None


class ParamProblem(NamedTuple):
    """A param that a trainer would refuse."""

    param: str
    """Its name, which the recipe's `check.extra_params` can list."""
    message: str
    is_certain: bool
    """If false, another version of the trainer may take it, and `check` only warns."""


class ParamCheck(NamedTuple):
    """What `Trainer.check_params` found."""

    summary: str
    """This names the version of the trainer that the params were checked against."""
    problems: tuple[ParamProblem, ...] = ()
    has_params_elsewhere: bool = False
    """The trainer also gets params that are not in `params`, as from a config file, so an estimate may be far off."""


class Trainer(ABC):
    """A program that slicebench can run and measure. One instance serves all variants, so it keeps no state."""

    name = ""
    """What `trainer:` says in a recipe. The registry sets it."""
    options: type[Section] | None = None
    """The keys of the recipe's section that has the trainer's name. They reach it as `settings.trainer_options`."""
    step_pattern = standard_log.STEP_PATTERN
    """The regular expression that reads a step from a line, unless the recipe gives its own."""
    metric_lines: Sequence[MetricLine] = METRIC_LINES
    """The lines that state peak memory and the times of checkpoints."""
    faults: Sequence[Fault] = ()
    """The faults of its own that its log can show. They are looked for before the common ones."""
    default_steps: int | None = DEFAULT_STEPS
    stops_by_itself = True
    """If false, it has no setting for the number of steps, and slicebench stops it after the last one."""
    runs_users_command = False
    """It runs the recipe's `command`, so nothing is known of its model, its start-up or its work."""
    is_part_of_slicebench = False
    """Its image holds slicebench too, and it trains no model but its own small one."""
    compile_cache_param: str | None = None
    """If it sets the folder of JAX's compile cache itself, the param that names it. `compile_cache` is given there."""
    default_compile_cache: str | None = None
    """The folder that it sets without that param."""
    step_program = "train_step"
    """A regular expression for the name under which JAX compiles its training step, such as jit_train_step."""
    takes_profiles = False
    """Its `program` takes the profile that `profiled_steps` describes."""
    counts_steps_from_resume = True
    """If false, `untimed_steps` holds the numbers that it logs, even after it has resumed from a checkpoint."""
    takes_layouts = False
    """It has the last three hooks below, so that `estimate --search` can write a recipe for it."""
    counts_microbatch_per_chip = False
    """If true, a row of `estimate --csv` whose `framework` names it gives `microbatch` for a chip, not a replica."""

    # Planning.

    def runs_on(self, platform: str) -> bool:
        return True

    def resolve(self, settings: Settings, model: Model | None) -> Resolution:
        """Give the settings their final params and steps. Raises InputError for settings that cannot work."""
        params: dict[str, Any] = dict(model.params) if model else {}
        if model and settings.framework == "pathways":
            params |= model.pathways_params
        params |= users_params(settings)
        params = {name: value for name, value in params.items() if value is not None}
        steps = settings.steps or (model.steps if model else None) or self.default_steps
        return Resolution(settings.model_copy(update={"params": params, "steps": steps}))

    def edits(self, settings: Settings) -> Iterable[Edit]:
        """Return the flags that its settings imply. They come after the model's, and before the recipe's."""
        return ()

    def own_flags(self, settings: Settings) -> Sequence[str]:
        """Return the compiler flags that its process sets by itself. An edit can change them, but not remove them."""
        return ()

    @abstractmethod
    def program(self, variant: Variant, context: TrialContext) -> Program:
        """Return the argv and the variables of each trainer process. Compiler flags belong in `edits`, not here."""

    def why_no_compile_cache(self, settings: Settings) -> str | None:
        """Say why a trial with these resolved settings must compile anew, or return None if it may use a cache."""
        return None

    def keys_for_argv(self, argv: Sequence[str], env: Mapping[str, str]) -> dict[str, Any] | None:
        """Return the recipe keys that would start what this argv and env start, or None for another program.

        Raises InputError, with the reason as a clause, if the program is its own and no keys say just the same.
        """
        return None

    def fewest_slices(self, model: Model) -> int:
        """Return the number of slices that the model's own params need."""
        return 1

    def sequence_length_and_batch(self, model: Model) -> tuple[object, object]:
        """Return what the model's own params give as the sequence length and the batch of each device, or None."""
        return None, None

    # Checks.

    def mesh(self, variant: Variant) -> MeshPlan | None:
        """Return the device mesh of the variant, if it is known. Raises InputError if it cannot fit."""
        return None

    def warnings(self, variant: Variant) -> Iterable[str]:
        """Yield what the user should know before it runs. Raises as `mesh` does."""
        mesh = self.mesh(variant)
        if mesh and mesh.warning:
            yield mesh.warning
        if variant.settings.mesh and not mesh:
            yield f"`mesh` has no effect with `trainer: {self.name}`."

    def blockers(self, variant: Variant) -> Iterable[str]:
        """Yield the reasons why a real run would fail. A dry run only warns of these."""
        return variant.blockers

    def check_params(self, variant: Variant) -> ParamCheck | None:
        """Check the params' names and values, or return None if they are not known. Every dry run calls this too."""
        return None

    def compiles_without_chips(self, variant: Variant) -> bool:
        """Return whether `compile_program` is for the variant's accelerator, whatever this machine has installed."""
        has_program = type(self).compile_program is not Trainer.compile_program
        accelerator = variant.accelerator
        is_known_tpu = accelerator.platform == "tpu" and accelerator.chip is not None
        return has_program and (accelerator.platform == "cpu" or is_known_tpu)

    def why_not_compilable(self, variant: Variant, python: Python) -> str | None:
        """Say why `check --compile` cannot compile the variant's model with this Python, or return None if it can."""
        return f"--compile does not know how to compile the model of `trainer: {self.name}`."

    def compile_program(self, variant: Variant, context: TrialContext) -> Program:
        """Return a program that compiles the training step with no chips, and prints XLA's memory analysis.

        Its argv is a Python and then a script, `-m` or `-c`. The step is the first thing that it gives to
        `Lowered.compile`.
        """
        raise NotImplementedError

    # Profiles and other files.

    def profiled_steps(self, variant: Variant) -> ProfiledSteps | None:
        """Return the steps of which it takes a profile, or None if it takes none."""
        window = window_of(variant.settings.profile)
        if window is None or not self.takes_profiles:
            return None
        return ProfiledSteps(window.first_step, window.steps)

    def artifacts(self, variant: Variant) -> Mapping[str, Files]:
        """Return the files that are recorded with no entry in the recipe's `artifacts`, by name."""
        if self.profiled_steps(variant):
            return {PROFILE: Files(OUTPUT_DIR, PROFILE_GLOB)}
        return {}

    # Measuring.

    def versions(self, lines: Sequence[str]) -> dict[str, str]:
        """Return the versions of software that these lines of its start-up state."""
        return standard_log.versions_in(lines)

    def untimed_steps(self, variant: Variant) -> Container[int]:
        """Return the steps, besides warm-up, that are slow for a known reason. Each attempt's first step is 0 here."""
        return self.profiled_steps(variant) or ()

    def untimed_lines(self, variant: Variant) -> Mapping[str, str]:
        """Return patterns by which a step's own line says that it is not steady, each under the name of its reason."""
        return standard_log.untimed_lines(variant.settings.slices)

    def devices(self, lines: Sequence[str]) -> int | None:
        """Return the number of JAX devices that these lines of its start-up state."""
        return standard_log.devices_in(lines)

    def stated_params(self, lines: Sequence[str]) -> dict[str, str]:
        """Return the params that these lines of its start-up state. `run_name` and `steps` tell saved runs apart."""
        return standard_records.params_in(lines)

    def line_of_record(self, record: Mapping[str, Any]) -> str | None:
        """Return a JSON object of its metrics file as a line of its log, or None if the object is something else."""
        return standard_records.line_of_record(record)

    def tokens_per_step(self, variant: Variant) -> float | None:
        return variant.settings.tokens_per_step

    def describe(self, variant: Variant) -> Description:
        return Description()

    # Soaks.

    def checkpoint_params(self, settings: Settings, model: Model | None) -> dict[str, Any]:
        """Return the params that ask for the recipe's `checkpoints`."""
        if settings.checkpoints and (settings.checkpoints.period or settings.checkpoints.kept):
            raise InputError(
                f"`checkpoints` cannot be passed on to `trainer: {self.name}`. Ask for them in that trainer's own way."
            )
        return {}

    def checkpoint_period(self, settings: Settings) -> int | None:
        """Return the number of steps between checkpoints under resolved settings, if it is known to save any."""
        return None

    # Estimates.

    def training(self, variant: Variant, architecture: Architecture | None) -> Training | None:
        """Return the variant as the cost model sees it, or None if that is not known.

        `architecture` is the recipe's `estimate.architecture`, which takes the place of the trainer's own.
        """
        return None

    def best_layouts(self, variant: Variant, training: Training, top: int) -> list[Estimate]:
        """Return the fastest layouts of `training` that this trainer can run, best first."""
        raise NotImplementedError

    def layout_keys(self, training: Training) -> dict[str, Any]:
        """Return the recipe keys that ask for the layout and the recomputation of `training`."""
        raise NotImplementedError

    def model_keys(self, training: Training) -> dict[str, Any]:
        """Return the recipe keys that ask for the model of `training`, for a search that starts from no recipe."""
        raise NotImplementedError


def users_params(settings: Settings) -> dict[str, Any]:
    """Return the recipe's own params, with those for Pathways over them where they apply."""
    if settings.framework == "pathways":
        return {**settings.params, **settings.pathways.params}
    return dict(settings.params)


def process_count(settings: Settings) -> int:
    """Return the number of trainer processes. Under Pathways, one process drives all the hosts."""
    if settings.framework == "pathways":
        return 1
    return settings.hardware.hosts * settings.slices * settings.containers_per_host
