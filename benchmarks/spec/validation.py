"""Turn pydantic's findings into sentences with a file, a line, a key and the nearest valid spelling."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from benchmarks.errors import InputError
from benchmarks.spec.layers import Layer
from benchmarks.spec.yaml_text import KeyPath
from xla_flags.spelling import did_you_mean

Keys = TypeVar("Keys", bound=BaseModel)

_EXPECTED_BY_ERROR_TYPE = {
    "bool_type": "true or false",
    "dict_type": "a map",
    "model_type": "a map",
    "float_type": "a number",
    "int_type": "a whole number",
    "list_type": "a list, such as [a, b]",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "text",
}


def problems_in(layer: Layer, model: type[BaseModel]) -> list[str]:
    """Return a sentence for each value of the layer that `model` refuses, in the order of the file."""
    problems = list(layer.problems)
    _build_with_its_sections(model)
    try:
        model.model_validate(layer.data)
    except ValidationError as invalid:
        # A union gives an error for each of its branches. The first one is kept.
        error_by_path = {path_of_error(error, layer.data): error for error in reversed(invalid.errors())}
        for path in sorted(error_by_path, key=lambda path: layer.lines.get(path, 0)):
            problems.append(layer.problem(path, _message(error_by_path[path], path, model)))
    return problems


def validated(data: dict[str, Any], model: type[Keys]) -> Keys:
    """Validate the data of merged layers. Each layer may be valid while their sum is not."""
    try:
        return model.model_validate(data)
    except ValidationError:
        raise InputError(*problems_in(Layer(data, "the settings, once merged"), model)) from None


def path_of_error(error: ErrorDetails, data: Any) -> KeyPath:
    """Return the error's location, without the parts that name a branch of a union."""
    path: list[str | int] = []
    for part in error["loc"]:
        in_list = isinstance(data, list) and isinstance(part, int) and part < len(data)
        in_map = isinstance(data, dict) and part in data
        if in_list or in_map:
            path.append(part)
            data = data[part]
    return tuple(path)


def _build_with_its_sections(model: type[BaseModel]) -> None:
    """Build the validators of a model's sections, and then its own.

    Pydantic reuses a section that is already built. Otherwise it builds that section again for each model that has it.
    """
    if model.__pydantic_complete__:
        return
    for field in model.model_fields.values():
        for section in _models_in(field.annotation):
            section.model_rebuild()
    model.model_rebuild()


def _message(error: ErrorDetails, path: KeyPath, model: type[BaseModel]) -> str:
    error_type = error["type"]
    value = error["input"]
    if error_type == "extra_forbidden":
        return f"unknown key.{_hint_for_unknown_key(model, path)}"
    if error_type == "missing":
        return f"it needs the key {error['loc'][-1]}."
    if error_type == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return f"{value!r} is not one of {', '.join(choices)}.{did_you_mean(str(value).lower(), choices)}"
    if error_type in _EXPECTED_BY_ERROR_TYPE:
        found = "nothing" if value is None else f"{value!r:.60}"
        return f"expected {_EXPECTED_BY_ERROR_TYPE[error_type]}, not {found}."
    if error_type == "value_error":
        return str(error["ctx"]["error"]).rstrip(".") + "."
    requirement = error["msg"].replace("Input", "it").replace("String", "it")
    return f"{requirement}, but it is {value!r:.60}."


def _hint_for_unknown_key(model: type[BaseModel], path: KeyPath) -> str:
    key = path[-1]
    keys_here = _keys_at(model, path[:-1])
    spelling_hint = did_you_mean(str(key), keys_here)
    if spelling_hint:
        return spelling_hint
    if len(path) > 1 and key in model.model_fields:
        return " It belongs at the top level; check its indentation."
    for section in model.model_fields:
        if key in _keys_at(model, (section,)):
            return f" Did you mean {section}.{key}?"
    return f" The keys here are {', '.join(keys_here)}."


def _keys_at(model: type[BaseModel], path: KeyPath) -> list[str]:
    """Return the keys that are valid at `path`. Indexes of lists and free names in maps are passed over."""
    sections = [model]
    for part in path:
        owners = [section for section in sections if part in section.model_fields]
        if owners:
            sections = []
            for owner in owners:
                sections += _models_in(owner.model_fields[str(part)].annotation)
    keys: list[str] = []
    for section in sections:
        keys += section.model_fields
    return keys


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
