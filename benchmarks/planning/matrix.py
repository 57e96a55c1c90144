"""The matrix: its axes, how --set narrows them, and its cells."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.errors import InputError
from benchmarks.spec.layers import Layer, is_reference, key_path, nested
from benchmarks.spec.recipe import Recipe, VariantKeys
from benchmarks.spec.secrets import is_secret
from benchmarks.trainers.sections import is_recipe_key
from xla_flags.spelling import did_you_mean

MOST_CELLS = 100_000


@dataclass(frozen=True)
class Choice:
    """One value of an axis. `value` is what results show: the value itself, or its name if it has one."""

    value: Any
    layer: Layer


Axes = dict[str, list[Choice]]
Cell = dict[str, Choice]


def read_axes(layers: Sequence[Layer], problems: list[str]) -> Axes:
    axes: Axes = {}
    for layer in layers:
        matrix = layer.data.get("matrix")
        for axis, values in matrix.items() if isinstance(matrix, dict) else ():
            if axis != "exclude" and isinstance(values, list | dict):
                axes[axis] = list(_choices(layer, axis, values))
                found = _axis_problems(axis, axes[axis], named=isinstance(values, dict))
                problems += (layer.problem(("matrix", axis), problem) for problem in found)
    return axes


def layers_of(axes: Axes) -> list[Layer]:
    """Return the layer of every value of every axis."""
    return [choice.layer for choices in axes.values() for choice in choices]


def narrowed(axes: Axes, override: Layer) -> tuple[Axes, Layer]:
    """The axes that `override` leaves, and what it sets besides axes."""
    axes, rest = dict(axes), dict(override.data)
    for axis, choices in axes.items():
        path = key_path(axis)
        found, wanted, others = _taken(rest, path)
        if not found:
            continue
        known = {label(choice.value): choice for choice in choices}
        if isinstance(wanted, dict) and not is_reference(wanted) and label(wanted) not in known:
            continue  # maps merge: `--set params.x=1` is for every value of the axis `params`
        several = isinstance(wanted, list) and wanted and label(wanted) not in known
        several = several and (path[0] != "command" and not any(isinstance(c.value, list) for c in choices))
        values, rest = wanted if several else [wanted], others
        axes[axis] = [known.get(label(value)) or _new_choice(override, path, value, known) for value in values]
    return axes, replace(override, data=rest)


def _new_choice(override: Layer, path: Sequence[str], value: Any, known: Mapping[str, Choice]) -> Choice:
    if is_secret(path[-1], value):
        raise InputError(f"{override.origin}: an axis is shown and stored, so choose by name: {', '.join(known)}.")
    if not is_recipe_key(path[0]):
        raise InputError(f"{override.origin}: {label(value)} is not among {', '.join(known)}.")
    return Choice(value, replace(override, data=nested(path, value)))


def cells(axes: Axes, exclusions: Sequence[Mapping[str, Any]]) -> Iterator[Cell]:
    size = math.prod(map(len, axes.values()))
    if size > MOST_CELLS:
        raise InputError(f"The matrix has {size:,} cells, and the limit is {MOST_CELLS:,}. Split it, or narrow it.")
    unwanted = [{axis: label(value) for axis, value in exclusion.items()} for exclusion in exclusions]
    for choices in itertools.product(*axes.values()):
        cell = dict(zip(axes, choices, strict=True))
        if not any(all(label(cell[axis].value) == it for axis, it in exclusion.items()) for exclusion in unwanted):
            yield cell


def read_exclusions(layers: Sequence[Layer], axes: Axes, problems: list[str]) -> list[dict[str, Any]]:
    layer = next((it for it in reversed(layers) if "exclude" in _matrix(it)), None)
    if layer is None:
        return []
    exclusions = layer.data["matrix"]["exclude"]
    if not isinstance(exclusions, list) or not all(isinstance(it, dict) and it for it in exclusions):
        problems.append(
            layer.problem(("matrix", "exclude"), "expected a list such as [{slices: 2, framework: mcjax}].")
        )
        return []
    for index, exclusion in enumerate(exclusions):
        for axis, value in exclusion.items():
            path = ("matrix", "exclude", index, axis)
            if axis not in axes:
                problems.append(layer.problem(path, f"it is not an axis.{did_you_mean(axis, axes)}"))
            elif label(value) not in (known := [label(choice.value) for choice in axes[axis]]):
                problems.append(layer.problem(path, f"{label(value)} is not among {', '.join(known)}."))
    return exclusions


def label(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(label, value)) or "none"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def cell_name(values: Mapping[str, Any]) -> str:
    """Words speak for themselves, and anything else needs its axis: `pathways,slices=2`."""
    return ",".join(
        label(value)
        if label(value)[:1].isalpha() and isinstance(value, str)
        else f"{axis.split('.')[-1]}={label(value)}"
        for axis, value in values.items()
    )


def _matrix(layer: Layer) -> Mapping[str, Any]:
    matrix = layer.data.get("matrix")
    return matrix if isinstance(matrix, dict) else {}


def _choices(layer: Layer, axis: str, values: list[Any] | dict[str, Any]) -> Iterator[Choice]:
    path = key_path(axis)
    # An axis that is not a setting holds named cases, each of which may set several.
    holds_cases = isinstance(values, dict) and not is_recipe_key(path[0])
    entries: list[tuple[str | int, Any]] = list(values.items() if isinstance(values, dict) else enumerate(values))
    for key, value in entries:
        is_case = holds_cases and isinstance(value, dict | None)
        at = ("matrix", axis, key)
        inner = layer.lines.items() if isinstance(value, dict | list) and len(values) < 100 else ()
        lines = {(*(() if is_case else path), *it[3:]): line for it, line in inner if it[:3] == at}
        lines |= {(): layer.lines[at]} if at in layer.lines else {}
        data = (value or {}) if is_case else nested(path, value)
        yield Choice(key if isinstance(key, str) else value, replace(layer, data=data, lines=lines, problems=()))


def _axis_problems(axis: str, choices: Sequence[Choice], named: bool) -> Iterator[str]:
    labels = [label(choice.value) for choice in choices]
    if not labels:
        yield "an axis needs at least one value."
    if len(set(labels)) < len(labels):
        twice = next(it for it in labels if labels.count(it) > 1)
        yield f"duplicate value {twice}. To measure one setting twice, name the values: {{first: ..., second: ...}}."
    if not named and any(is_secret(key, value) for it in choices for key, value in _leaves(it.layer.data)):
        yield "it holds a secret, and an axis is shown and stored. So name its values: {first: ..., second: ...}."
    if axis in Recipe.model_fields.keys() - VariantKeys.model_fields.keys():
        yield "it holds for the whole run, so it cannot be an axis."


def _leaves(data: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict) and not is_reference(value):
            yield from _leaves(value)
        else:
            yield key, value


def _taken(data: Mapping[str, Any], path: Sequence[str]) -> tuple[bool, Any, dict[str, Any]]:
    """Whether `data` has a value at `path`, the value, and `data` without it."""
    first, *deeper = path
    rest = {key: value for key, value in data.items() if key != first}
    if first not in data or (deeper and not isinstance(data[first], dict)):
        return False, None, dict(data)
    if not deeper:
        return True, data[first], rest
    found, value, inner = _taken(data[first], deeper)
    return found, value, {**rest, first: inner}
