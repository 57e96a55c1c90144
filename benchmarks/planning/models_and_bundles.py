"""Lists and describes the models and the bundles that a recipe can name."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from benchmarks.catalogue import Model
from benchmarks.catalogue.model import fold as fold_model_name
from benchmarks.errors import InputError
from benchmarks.planning.definitions import Definitions
from benchmarks.spec.layers import Layer
from benchmarks.trainers.registry import trainer_of_model
from runner.hardware.accelerators import find_accelerator, tpu_families
from runner.hardware.chips import CHIPS
from xla_flags import Bundle, Target, find_bundle, resolve
from xla_flags.bundles import fold as fold_bundle_name


def checked_definitions(layers: Sequence[Layer]) -> Definitions:
    """Return the built-in models and bundles with those of the layers. Raises InputError if one is malformed."""
    definitions = Definitions(layers)
    if definitions.problems:
        raise InputError(*definitions.problems)
    return definitions


def choose_bundles(known: Mapping[str, Bundle], names: Sequence[str], platform: str | None) -> list[Bundle]:
    """Return the named bundles, or all if none is named, without those that are only for other platforms."""
    bundles = list(known.values())
    if names:
        bundles = [known.get(fold_bundle_name(name)) or find_bundle(name, known) for name in names]
    if platform:
        bundles = [bundle for bundle in bundles if not bundle.platforms or platform in bundle.platforms]
    return bundles


def names_one_model(known: Mapping[str, Model], pattern: str) -> bool:
    """Say whether a pattern is meant as a whole name. One that matches nothing is taken for a misspelt name."""
    folded_names = [fold_model_name(name) for name in known]
    if fold_model_name(pattern) in folded_names:
        return True
    return not any(_matches(model, pattern) for model in known.values())


def choose_models(
    known: Mapping[str, Model], pattern: str | None, accelerator: str | None, synthetic: bool | None
) -> list[Model]:
    """Return the models that pass every filter that is given. `pattern` is part of a name, or a glob."""
    models = [model for model in known.values() if _matches(model, pattern or "")]
    if accelerator is not None:
        chip = _chip_name(accelerator) if accelerator else ""
        models = [model for model in models if model.tuned_for == chip]
    if synthetic is not None:
        models = [model for model in models if synthetic == (not model.needs)]
    return models


def fewest_slices(model: Model) -> int:
    """Return the smallest number of slices on which the model can run."""
    return trainer_of_model(model).fewest_slices(model)


def describe_model(model: Model, bundles: Mapping[str, Bundle]) -> dict[str, Any]:
    """Return what `slicebench models --json` prints for a model."""
    platform = CHIPS[model.tuned_for].platform if model.tuned_for else "tpu"
    flags = resolve(model.edits, Target(platform, pathways=False), bundles).flags
    pathways_flags = []
    if platform == "tpu":
        for flag in resolve(model.edits, Target(platform, pathways=True), bundles).flags:
            pathways_flags.append(f"{flag.role}:{flag.text}")
    return {
        "name": model.name,
        "trainer": trainer_of_model(model).name,
        "model_type": model.model_type,
        "tuned_for": model.tuned_for or None,
        "accelerator": model.accelerator or None,
        "steps": model.steps,
        "origin": model.origin,
        "source": model.source or None,
        "versions": dict(model.versions),
        "broken": model.broken,
        "min_slices": fewest_slices(model),
        "needs": dict(model.needs),
        "params": dict(model.params),
        "pathways_params": dict(model.pathways_params),
        "flags": [flag.text for flag in flags],
        "pathways_flags": pathways_flags,
    }


def _matches(model: Model, pattern: str) -> bool:
    """A pattern is part of the model's name, or another name of its chip, such as ironwood."""
    folded = fold_model_name(pattern)
    chip = CHIPS.get(model.tuned_for)
    if chip and folded in chip.aliases:
        return True
    return fnmatchcase(fold_model_name(model.name), f"*{folded}*")


def _chip_name(name: str) -> str:
    """Return the chip that the name of a TPU family, a chip or an accelerator stands for."""
    name = name.lower()
    families = tpu_families()
    if name in families:
        _, chip = families[name]
        return chip.name if chip else name
    for known_chip in CHIPS.values():
        if name in (known_chip.name, *known_chip.aliases):
            return known_chip.name
    chip = find_accelerator(name).chip
    return chip.name if chip else name
