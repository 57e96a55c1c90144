"""What users' own models must pass: the shape of their tables first, then the models that these give."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from benchmarks.catalogue.inheritance import ACTIONS
from benchmarks.catalogue.model import CatalogueError, Model
from runner.hardware.chips import CHIPS
from xla_flags import Bundle, FlagError, Target, resolve
from xla_flags.routing import ROLES
from xla_flags.spelling import did_you_mean


def check_table(name: object, table: object, origin: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise CatalogueError(
            f"{origin}: {name!r} cannot name a model. Use text made of letters, digits, _, - and dots."
        )
    where = f"{origin}: {name}"
    settings = _map(table, where, _KEYS)
    for key, value in settings.items():
        _KEYS[key](value, f"{where}.{key}")
    if both := settings.get("params", {}).keys() & settings.get("needs", {}).keys():
        raise CatalogueError(f"{where} has {min(both)} in both params and needs. Either give it or ask for it.")


def check_model(model: Model, origin: str, bundles: Mapping[str, Bundle]) -> None:
    where = f"{origin}: {model.name}"
    if not model.model_type and not model.trainer:
        raise CatalogueError(
            f"{where} has no model_type. Give the architecture's name, such as llama3.1-8b, or `extends`."
        )
    platform = CHIPS[model.tuned_for].platform if model.tuned_for else "tpu"
    try:
        mcjax, pathways = (resolve(model.edits, Target(platform, pathways), bundles) for pathways in (False, True))
    except FlagError as error:
        raise CatalogueError(f"{where}.xla_flags: {error}") from error
    for edit in mcjax.skipped:
        if edit.action == "remove" and edit in pathways.skipped:
            names = [name for flag in pathways.flags for name in (flag.name, flag.bundle) if name]
            near = did_you_mean(edit.what.lstrip("-").partition("=")[0], names)
            raise CatalogueError(f"{where}.xla_flags: `{edit}` matches none of the model's flags.{near}")


def _map(value: object, where: str, keys: Collection[str] | None = None) -> Mapping[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise CatalogueError(f"{where} must map names to values, and is {value!r}.")
    for key in value:
        if keys is not None and key not in keys:
            raise CatalogueError(f"{where} has no key {key!r}.{did_you_mean(key, keys)} It takes {', '.join(keys)}.")
    return value


def _text(value: object, where: str) -> None:
    if not isinstance(value, str):
        raise CatalogueError(f"{where} must be text, and is {value!r}.")


def _texts(value: object, where: str) -> None:
    if not all(isinstance(item, str) for item in (value if isinstance(value, list | tuple) else [value])):
        raise CatalogueError(f"{where} must be text or a list of texts, and is {value!r}.")


def _chip(value: object, where: str) -> None:
    if value not in ("", *CHIPS):
        near = did_you_mean(f"tpu-{value}" if str(value).startswith("v") else str(value), CHIPS)
        raise CatalogueError(f"{where}: there is no chip {value!r}.{near} The chips are {', '.join(CHIPS)}.")


def _needs(value: object, where: str) -> None:
    for key, line in _map(value, where).items():
        _text(line, f"{where}.{key}")


def _xla_flags(value: object, where: str, roles: tuple[str, ...] = ROLES) -> None:
    for key, inner in _map(value, where, [*ACTIONS, *roles]).items():
        if key in roles:
            _xla_flags(inner, f"{where}.{key}", roles=())
        else:
            _texts(inner, f"{where}.{key}")


_KEYS: dict[str, Callable[[object, str], object]] = {
    "extends": _texts,
    "trainer": _text,
    "model_type": _text,
    "tuned_for": _chip,
    "params": _map,
    "pathways_params": _map,
    "needs": _needs,
    "unset": _texts,
    "xla_flags": _xla_flags,
    "broken": _text,
}
