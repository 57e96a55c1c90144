"""Trainers by name: the built-in ones, and those that other packages add through an entry point."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.spec.recipe import Recipe
from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import Trainer, TrialContext
from runner.workload import Program
from xla_flags.spelling import did_you_mean

# Each trainer is imported only when a recipe or a run uses it.
BUILT_IN_TRAINERS = {
    "maxtext": "benchmarks.trainers.maxtext.trainer:MaxText",
    "axlearn": "benchmarks.trainers.axlearn:AXLearn",
    "builtin": "benchmarks.trainers.builtin:Builtin",
    "command": "benchmarks.trainers.command:Command",
}
ENTRY_POINT_GROUP = "slicebench.trainers"

DEFAULT_TRAINER = "builtin"
TRAINER_OF_COMMANDS = "command"
TRAINER_OF_MODELS = "maxtext"
"""It trains the catalogue's models that name no trainer, and the models that are only described on paper."""


class MissingTrainer(Trainer):
    """Stands for the trainer of a stored run that is not installed here, so that the run can be read and cancelled."""

    def program(self, variant: Variant, context: TrialContext) -> Program:
        return Program()


def trainer_names() -> list[str]:
    return list({**BUILT_IN_TRAINERS, **_added_trainers()})


@cache
def find_trainer(name: str) -> Trainer:
    """Return the trainer with this name. Raises InputError if there is none, or if it cannot be loaded."""
    if name in BUILT_IN_TRAINERS:
        trainer: Trainer = _load(BUILT_IN_TRAINERS[name])()
    elif name in _added_trainers():
        trainer = _load_added(name, _added_trainers()[name])
    else:
        names = trainer_names()
        raise InputError(f"There is no trainer {name}.{did_you_mean(name, names)} The trainers are {', '.join(names)}.")
    trainer.name = name
    return trainer


def trainer_or_missing(name: str) -> Trainer:
    try:
        return find_trainer(name)
    except InputError:
        missing = MissingTrainer()
        missing.name = name
        return missing


def trainer_of(variant: Variant) -> Trainer:
    return trainer_or_missing(variant.settings.trainer)


def trainer_of_model(model: Model) -> Trainer:
    return find_trainer(model.trainer or TRAINER_OF_MODELS)


def is_only_on_paper(variant: Variant) -> bool:
    """Say whether the variant describes a model in `estimate.architecture`, and has no trainer that could train it."""
    paper = variant.settings.estimate
    return bool(paper and paper.architecture) and trainer_of(variant).is_part_of_slicebench


@cache
def _added_trainers() -> Mapping[str, list[str]]:
    """Return the `module:class` of each entry point, by its name. Two packages may claim one name."""
    from importlib.metadata import entry_points

    targets: dict[str, list[str]] = {}
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        targets.setdefault(entry_point.name, []).append(entry_point.value)
    return dict(sorted(targets.items()))


def _load(target: str) -> Any:
    module, _, class_name = target.partition(":")
    return getattr(import_module(module.strip()), class_name.strip())


def _load_added(name: str, targets: list[str]) -> Trainer:
    if len(set(targets)) > 1:
        raise InputError(f"Two packages add a trainer called {name}: {' and '.join(targets)}. Uninstall one of them.")
    cannot_use = f"The trainer {name} ({targets[0]}) cannot be used"
    try:
        trainer = _load(targets[0])()
    except Exception as error:  # Another package's code can raise anything.
        raise InputError(f"{cannot_use}: {type(error).__name__}: {error}. Mend or reinstall its package.") from error
    if not isinstance(trainer, Trainer):
        raise InputError(f"{cannot_use}: its entry point must name a subclass of benchmarks.Trainer.")
    if trainer.options and name in Recipe.model_fields:
        raise InputError(f"{cannot_use}: its options would take the place of the recipe key `{name}`. Rename it.")
    if trainer.options and any(field.is_required() for field in trainer.options.model_fields.values()):
        raise InputError(f"{cannot_use}: each of its options needs a default. Check for missing ones in `resolve`.")
    return trainer
