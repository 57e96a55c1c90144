"""Named configs: a trainer's params and compiler flags, tuned together. The built-in ones are in models.toml."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

from benchmarks.catalogue.checking import check_model, check_table
from benchmarks.catalogue.inheritance import read_models
from benchmarks.catalogue.model import BUILT_IN, CatalogueError, Model, fold
from xla_flags import BUNDLES, Bundle
from xla_flags.spelling import did_you_mean

__all__ = ["CatalogueError", "Model", "built_in_models", "find_model", "with_own_models"]


@cache
def built_in_models() -> Mapping[str, Model]:
    tables = tomllib.loads(Path(__file__).with_name("models.toml").read_text(encoding="utf-8"))
    return MappingProxyType(read_models(tables, BUILT_IN, {}))


def find_model(name: str, models: Mapping[str, Model]) -> Model:
    """The model `name`, in any case and with `-` or `_`."""
    folded = {fold(key): model for key, model in models.items()}
    if fold(name) not in folded:
        near = did_you_mean(fold(name), folded)
        raise CatalogueError(f"There is no model {name!r}.{near} `slicebench models` shows them all.")
    return folded[fold(name)]


def with_own_models(
    tables: Mapping[str, Any], origin: str, models: Mapping[str, Model], bundles: Mapping[str, Bundle] = BUNDLES
) -> dict[str, Model]:
    """`models`, and those of `tables`, which have the shape of models.toml. Errors name `origin` as their place."""
    if not isinstance(tables, Mapping):
        raise CatalogueError(f"{origin}: models must map each model's name to its settings, and are {tables!r}.")
    taken = {fold(name): (name, model.origin) for name, model in models.items()}
    for name, table in tables.items():
        check_table(name, table, origin)
        if fold(name) in taken:
            other, place = taken[fold(name)]
            raise CatalogueError(
                f"The model {name} in {origin} has the name of {other} in {place}. "
                f"Give it another name; `extends: {other}` starts from that one."
            )
        taken[fold(name)] = name, origin
    own = read_models(tables, origin, models)
    for model in own.values():
        check_model(model, origin, bundles)
    return {**models, **own}
