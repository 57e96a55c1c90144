"""A model is a named set of a trainer's params and compiler flags. The built-in models are in the TOML files here."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

from benchmarks.catalogue.inheritance import read_models
from benchmarks.catalogue.model import BUILT_IN, CatalogueError, Model, fold
from benchmarks.spec.limits import Size
from runner.hardware.chips import CHIPS
from xla_flags import BUNDLES, Bundle, FlagError, Target, resolve
from xla_flags.spelling import did_you_mean

__all__ = ["CatalogueError", "Model", "built_in_models", "find_model", "with_own_models"]

_FILES = ("models.toml", "ironwood_families.toml", "ironwood_dense.toml", "ironwood_moe.toml")


@cache
def built_in_models() -> Mapping[str, Model]:
    """Return the built-in models. A test validates their tables, so that no command has to."""
    return MappingProxyType(read_models(built_in_tables(), BUILT_IN, {}))


def built_in_tables() -> dict[str, Any]:
    """Return the tables of the built-in models and of their families."""
    tables: dict[str, Any] = {}
    for name in _FILES:
        tables |= tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    return tables


def find_model(name: str, models: Mapping[str, Model]) -> Model:
    """Return the model with this name, which may be in any case and have `-` for `_`."""
    by_folded_name = {fold(known_name): model for known_name, model in models.items()}
    if fold(name) not in by_folded_name:
        hint = did_you_mean(fold(name), by_folded_name)
        raise CatalogueError(f"There is no model {name!r}.{hint} `slicebench models` shows them all.")
    return by_folded_name[fold(name)]


def with_own_models(
    tables: Mapping[str, Any], origin: str, models: Mapping[str, Model], bundles: Mapping[str, Bundle] = BUNDLES
) -> dict[str, Model]:
    """Return `models` together with the models that a user's `tables` describe. Errors name `origin` as their place."""
    # Every command imports this package, and few recipes have models of their own.
    from benchmarks.catalogue.table import validated_table

    if not isinstance(tables, Mapping):
        raise CatalogueError(f"{origin}: models must map each model's name to its settings, and are {tables!r}.")
    models = _without_those_that_give_way(models, tables)
    taken_names = {fold(name): (name, model.origin) for name, model in models.items()}
    valid_tables = {}
    for name, table in tables.items():
        valid_tables[name] = validated_table(name, table, origin)
        if fold(name) in taken_names:
            other_name, other_origin = taken_names[fold(name)]
            raise CatalogueError(
                f"The model {name} in {origin} has the name of {other_name} in {other_origin}. "
                f"Give it another name; `extends: {other_name}` starts from that one."
            )
        taken_names[fold(name)] = (name, origin)
    own_models = read_models(valid_tables, origin, models)
    size = Size(origin, "once the models' bundles are expanded")
    for model in own_models.values():
        size.add_edits(model.edits, bundles)
    for model in own_models.values():
        if not model.model_type and not model.trainer:
            raise CatalogueError(
                f"{origin}: {model.name} has no model_type. Give the architecture's name, such as llama3.1-8b, or "
                "`extends`."
            )
        _check_flags(model, bundles)
    return {**models, **own_models}


def _without_those_that_give_way(models: Mapping[str, Model], tables: Mapping[str, Any]) -> dict[str, Model]:
    """The built-in models with a `source` came after the first release, so a user's own model may have such a name."""
    own_names = {fold(str(name)) for name in tables}
    kept = {}
    for name, model in models.items():
        gives_way = model.origin == BUILT_IN and model.source and fold(name) in own_names
        if not gives_way:
            kept[name] = model
    return kept


def _check_flags(model: Model, bundles: Mapping[str, Bundle]) -> None:
    """Refuse malformed edits, and removals that match no flag with or without Pathways."""
    where = f"{model.origin}: {model.name}.xla_flags"
    platform = CHIPS[model.tuned_for].platform if model.tuned_for else "tpu"
    try:
        on_mcjax = resolve(model.edits, Target(platform, pathways=False), bundles)
        on_pathways = resolve(model.edits, Target(platform, pathways=True), bundles)
    except FlagError as error:
        raise CatalogueError(f"{where}: {error}") from error
    for edit in on_mcjax.skipped:
        if edit.action != "remove" or edit not in on_pathways.skipped:
            continue
        removable = []
        for flag in on_pathways.flags:
            removable.append(flag.name)
            if flag.bundle:
                removable.append(flag.bundle)
        hint = did_you_mean(edit.what.lstrip("-").partition("=")[0], removable)
        raise CatalogueError(f"{where}: `{edit}` matches none of the model's flags.{hint}")
