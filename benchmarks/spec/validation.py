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

M = TypeVar("M", bound=BaseModel)

_EXPECTED = {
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
    try:
        model.model_validate(layer.data)
    except ValidationError as invalid:
        by_path = {path_of_error(error, layer.data): error for error in reversed(invalid.errors())}
        in_file_order = sorted(by_path, key=lambda path: layer.lines.get(path, 0))
        return [*layer.problems, *(layer.problem(path, _message(by_path[path], path, model)) for path in in_file_order)]
    return list(layer.problems)


def validated(data: dict[str, Any], model: type[M]) -> M:
    """For layers that are merged. Each may be valid, and their sum not."""
    try:
        return model.model_validate(data)
    except ValidationError:
        raise InputError(*problems_in(Layer(data, "the settings, once merged"), model)) from None


def path_of_error(error: ErrorDetails, data: Any) -> KeyPath:
    """The error's location, without the parts that name a branch of a union."""
    path: list[str | int] = []
    for part in error["loc"]:
        in_list = isinstance(data, list) and isinstance(part, int) and part < len(data)
        if in_list or (isinstance(data, dict) and part in data):
            path.append(part)
            data = data[part]
    return tuple(path)


def _message(error: ErrorDetails, path: KeyPath, model: type[BaseModel]) -> str:
    kind, value = error["type"], error["input"]
    if kind == "extra_forbidden":
        known = _keys_at(model, path[:-1])
        return f"unknown key.{did_you_mean(str(path[-1]), known) or _elsewhere(model, path, known)}"
    if kind == "missing":
        return f"it needs the key {error['loc'][-1]}."
    if kind == "literal_error":
        expected = error["ctx"]["expected"]
        choices = re.findall(r"'([^']*)'", expected)
        return f"{value!r} is not one of {', '.join(choices)}.{did_you_mean(str(value).lower(), choices)}"
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, not {'nothing' if value is None else f'{value!r:.60}'}."
    if kind == "value_error":
        return f"{error['ctx']['error']}".rstrip(".") + "."
    return f"{error['msg'].replace('Input', 'it').replace('String', 'it')}, but it is {value!r:.60}."


def _elsewhere(model: type[BaseModel], path: KeyPath, known: list[str]) -> str:
    homes = [key for key in model.model_fields if path[-1] in _keys_at(model, (key,))]
    if path[:-1] and path[-1] in model.model_fields:
        return " It belongs at the top level; check its indentation."
    return f" Did you mean {homes[0]}.{path[-1]}?" if homes else f" The keys here are {', '.join(known)}."


def _keys_at(model: type[BaseModel], path: KeyPath) -> list[str]:
    models = [model]
    for part in path:
        fields = [it.model_fields[part] for it in models if isinstance(part, str) and part in it.model_fields]
        if fields:
            models = [found for field in fields for found in _models_in(field.annotation)]
    return [key for it in models for key in it.model_fields]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
