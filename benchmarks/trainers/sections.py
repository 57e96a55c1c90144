"""A trainer may have a section of the recipe, under its own name. This adds those sections to the recipe's keys."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, TypeVar

from pydantic import Field, create_model

from benchmarks.spec.recipe import Recipe, VariantKeys
from benchmarks.trainers.registry import BUILT_IN_TRAINERS, MissingTrainer, trainer_names, trainer_or_missing

Keys = TypeVar("Keys", bound=VariantKeys)


def is_section(key: str) -> bool:
    """Say whether this top-level key is the section of a trainer."""
    if key in Recipe.model_fields or not (key in BUILT_IN_TRAINERS or key in trainer_names()):
        return False
    trainer = trainer_or_missing(key)
    return trainer.options is not None or isinstance(trainer, MissingTrainer)


def is_recipe_key(key: str) -> bool:
    return key in Recipe.model_fields or is_section(key)


def model_for(data: Mapping[str, Any], keys: type[Keys]) -> type[Keys]:
    """Return a model that can judge `data`. Most recipes need no section, and so load no trainer for it."""
    other_keys = data.keys() - keys.model_fields.keys()
    if data.get("trainer") not in (None, *BUILT_IN_TRAINERS) or other_keys - BUILT_IN_TRAINERS.keys():
        return _with_sections(keys, tuple(trainer_names()))
    if other_keys:
        return _with_sections(keys, tuple(BUILT_IN_TRAINERS))
    return keys


def whole_recipe_model() -> type[Recipe]:
    """Return the public `benchmarks.Recipe`, which has the section of every trainer that is installed."""
    return _with_sections(Recipe, tuple(trainer_names()))


def recipe_schema() -> dict[str, Any]:
    """Return the JSON Schema of a recipe's file."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **whole_recipe_model().model_json_schema(),
        # A file may also have `$schema`, and `x-` keys that hold YAML anchors.
        "patternProperties": {"^(x-|\\$schema)": {}},
    }


@cache
def _with_sections(keys: type[Keys], names: tuple[str, ...]) -> type[Keys]:
    known_name: Any = Literal[names]
    fields: dict[str, Any] = {"trainer": (known_name | None, None)}
    for name in filter(is_section, names):
        # The section of a trainer that cannot be loaded passes, so that the error about the trainer is the one shown.
        options = trainer_or_missing(name).options or dict
        fields[name] = (options, Field(default_factory=options))
    return create_model(keys.__name__, __base__=keys, __module__="benchmarks", __doc__=keys.__doc__, **fields)
