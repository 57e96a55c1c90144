"""This module numbers the points that a recipe's `tune` declares, and makes the variant of each."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.errors import InputError
from benchmarks.spec.keys.experiments import Range, Tune
from benchmarks.spec.keys.flag_edits import option_edits
from benchmarks.spec.variant import Variant
from xla_flags import Edit, parse_flags
from xla_flags.edits import LIST_VALUED

_GRID_STEPS = 32
_NAME_OF_A_POINT = re.compile(r"point (\d+)( \(stand-in\))?")


def name_of(point: int, stand_in: bool) -> str:
    """Return the name of a point's variant. It is the key of the point's stored trials, so it must never change."""
    return f"point {point} (stand-in)" if stand_in else f"point {point}"


def point_of(name: str) -> int:
    """Return the point that `name_of` gave this name. A stored trial has nothing else to identify its point."""
    match = _NAME_OF_A_POINT.fullmatch(name)
    assert match, name
    return int(match[1])


@dataclass(frozen=True)
class Values:
    """These are the values of one dimension. They are not held as a list, since a range may have very many."""

    count: int
    at: Callable[[int], Any]
    """Returns the value with an index."""
    is_ordered: bool
    """Whether values with near indices are alike."""


@dataclass(frozen=True)
class Dimension:
    """A dimension is one thing that a tuning varies: either flags, through `edits`, or the trainer's `param`."""

    name: str
    values: Values
    edits: Callable[[Any], list[Edit]] = lambda _: []
    param: str | None = None


class Space:
    """A point's number has one digit for each dimension, which is the index of its value there."""

    def __init__(self, tune: Tune, base: Variant) -> None:
        self.base = base
        self.dimensions = list(_dimensions(tune))
        self.size = math.prod(dimension.values.count for dimension in self.dimensions)

    def point(self, indices: Sequence[int]) -> int:
        """Return the point that has the value with this index in each dimension."""
        point = 0
        for dimension, index in zip(self.dimensions, indices, strict=True):
            point = point * dimension.values.count + index
        return point

    def indices(self, point: int) -> list[int]:
        """Return the index of the point's value in each dimension."""
        indices = []
        for dimension in reversed(self.dimensions):
            point, index = divmod(point, dimension.values.count)
            indices.append(index)
        indices.reverse()
        return indices

    def variant(self, point: int) -> Variant:
        """Return the baseline with the point's values."""
        axes = {}
        edits = []
        params = dict(self.base.settings.params)
        for dimension, index in zip(self.dimensions, self.indices(point), strict=True):
            value = dimension.values.at(index)
            axes[dimension.name] = value
            edits += dimension.edits(value)
            if dimension.param:
                params[dimension.param] = value
        params = {name: value for name, value in params.items() if value is not None}
        settings = self.base.settings.model_copy(update={"params": params})
        return self.base.edited(edits, name=name_of(point, self.base.stand_in), axes=axes, settings=settings)

    def check(self) -> None:
        """Raise InputError if the space is empty, or has a dimension that changes nothing."""
        if not self.dimensions:
            raise InputError(
                "The recipe declares nothing to tune. Add, for example, `tune: {on_off: [--xla_name=true], "
                "params: {per_device_batch_size: [4, 8]}}`."
            )
        for dimension in self.dimensions:
            if dimension.param == "steps":
                raise InputError("tune.params.steps: the number of steps cannot be tuned. Remove it.")
            if not dimension.param and not self._changes_a_flag(dimension):
                raise InputError(f"tune: {dimension.name} changes no flag. The workload may lack its role or compiler.")

    def _changes_a_flag(self, dimension: Dimension) -> bool:
        # Several values are applied, and not only the first that differs, so that a bad one is refused here.
        effects = set()
        for index in range(min(dimension.values.count, _GRID_STEPS)):
            edits = dimension.edits(dimension.values.at(index))
            effects.add(self.base.edited(edits).flags.effect())
        return effects != {self.base.flags.effect()}


def flag_text(name: str, value: Any) -> str:
    """Return the flag as the user wrote it, quoted for parsing. YAML may have made a number or boolean of its value."""
    if isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, float) and value.is_integer():
        value = int(value)  # 1e5 must reach an integer flag as 100000.
    text = str(value)
    if "--" in text or any(character.isspace() or character in "'\"\\" for character in text):
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        text = f'"{escaped}"'
    return f"--{name}={text}"


def _dimensions(tune: Tune) -> Iterator[Dimension]:
    for addition in option_edits("tune.on_off", "add", tune.on_off):
        yield from _flag_switches(addition)
    for addition in option_edits("tune.bundles", "add_bundle", tune.bundles):
        yield _switch(addition.what, addition, replace(addition, action="remove_bundle"))
    for name, values in tune.flags.items():
        removal = next(option_edits("tune.flags", "remove", [name]))
        yield _flag_with_values(removal, values)
    for name, values in tune.neuron_cc_flags.items():
        removal = next(option_edits("tune.neuron_cc_flags", "remove", [name], "NEURON_CC_FLAGS"))
        yield _flag_with_values(removal, values)
    for name, values in tune.params.items():
        yield Dimension(f"params.{name}", _values(values), param=name)


def _flag_switches(addition: Edit) -> Iterator[Dimension]:
    """Yield a dimension for each flag of one entry of `tune.on_off`."""
    for flag in parse_flags(addition.what):
        to_add = flag.text
        if flag.value and len(flag.text.split()) > 1:
            to_add = flag_text(flag.name, flag.value)
        # Of a list-valued flag, only these members are switched off.
        to_remove = flag.text if flag.name in LIST_VALUED else f"--{flag.name}"
        yield _switch(flag.text, replace(addition, what=to_add), replace(addition, action="remove", what=to_remove))


def _switch(name: str, on: Edit, off: Edit) -> Dimension:
    def edits(value: str) -> list[Edit]:
        return [on if value == "on" else off]

    return Dimension(_with_role(name, on), _values(["off", "on"]), edits)


def _flag_with_values(removal: Edit, values: list[Any] | Range) -> Dimension:
    name = removal.what.lstrip("-")
    if "=" in name or "*" in name:
        raise InputError(f"{removal.origin}: {removal.what} must be a flag's name alone, with its values after it.")
    removal = replace(removal, what=f"--{name}")

    def edits(value: Any) -> list[Edit]:
        # The Neuron compiler's boolean flags take no value: they are present or absent.
        is_switch = removal.channel == "NEURON_CC_FLAGS" and isinstance(value, bool)
        if value is None or (is_switch and not value):
            return [removal]
        flag = f"--{name}" if is_switch else flag_text(name, value)
        return [removal, replace(removal, action="add", what=flag)]

    return Dimension(_with_role(name, removal), _values(values), edits)


def _with_role(name: str, edit: Edit) -> str:
    return f"{edit.role}:{name}" if edit.role else name


def _values(values: list[Any] | Range) -> Values:
    if isinstance(values, list):
        return Values(len(values), values.__getitem__, is_ordered=False)
    is_whole = not any(isinstance(number, float) for number in (values.low, values.high, values.step))
    if values.log:
        return _logarithmic_values(values.low, values.high, is_whole)
    return _linear_values(values, is_whole)


def _logarithmic_values(low: float, high: float, is_whole: bool) -> Values:
    grid = {low, high}
    for index in range(1, _GRID_STEPS):
        exact = low * (high / low) ** (index / _GRID_STEPS)
        rounded = round(exact) if is_whole else float(f"{exact:.3g}")
        if low < rounded < high:
            grid.add(rounded)
    return Values(len(grid), sorted(grid).__getitem__, is_ordered=True)


def _linear_values(values: Range, is_whole: bool) -> Values:
    width = values.high - values.low
    default_step = 1 if is_whole else width / _GRID_STEPS
    step = values.step or default_step

    def at(index: int) -> float:
        value = values.low + index * step
        return value if is_whole else float(f"{value:.12g}")

    # The small addition keeps a rounding error from dropping the last value.
    return Values(int(width / step + 1e-9) + 1, at, is_ordered=True)
