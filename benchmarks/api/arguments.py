"""Reading the arguments that several functions of the Python API share."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.errors import InputError
from benchmarks.planning.request import Request
from benchmarks.runs.result import RunResult
from benchmarks.spec.keys.flag_edits import option_edits
from benchmarks.spec.layers import Layer, key_path, nested, recipe_layers, site_layers
from benchmarks.spec.recipe import Recipe

Place = str | os.PathLike[str]


def request_of(
    recipe: Recipe | Place,
    settings: Mapping[str, Any] | None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    ab: bool = False,
    own_layers: Sequence[Layer] = (),
) -> Request:
    """Return the request that these arguments make. `settings` wins over the function's `own_layers`."""
    overrides = list(own_layers)
    for key, value in (settings or {}).items():
        overrides.append(Layer(nested(key_path(key), value), f"settings[{key!r}]"))
    edits = [
        *option_edits("remove_xla_flags", "remove", as_list(remove_xla_flags)),
        *option_edits("add_xla_flags", "add", as_list(add_xla_flags)),
    ]
    return Request([*site_layers(), *recipe_layers(recipe)], overrides, edits, ab)


def argument_layers(argument: str, key: str, value: object) -> list[Layer]:
    """Return a layer for an argument that is short for a recipe key, or none if it was not given."""
    if value is None:
        return []
    return [Layer(nested(key_path(key), value), argument)]


def as_list(texts: Sequence[str]) -> list[str]:
    """Take one string as a list of one, and not as its letters."""
    return [texts] if isinstance(texts, str) else list(texts)


def as_text(place: Place | None) -> str | None:
    return None if place is None else os.fspath(place)


def id_of(run: str | RunResult) -> str:
    if isinstance(run, RunResult):
        return run.run
    if not isinstance(run, str):
        raise InputError(f"Give a run's id or its RunResult, not a value of type {type(run).__name__}.")
    return run
