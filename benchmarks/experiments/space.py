"""The points that a recipe's `tune` declares. Each has a number, so a variant's name is enough to rebuild it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.errors import InputError
from benchmarks.spec.keys.experiments import Range, Tune
from benchmarks.spec.keys.flag_edits import option_edits
from benchmarks.spec.variant import Variant
from benchmarks.trainers.registry import trainer_of
from xla_flags import Edit, parse_flags
from xla_flags.edits import LIST_VALUED

_GRID_STEPS = 32


@dataclass(frozen=True)
class Dimension:
    name: str
    size: int
    value: Callable[[int], Any]
    is_ordered: bool
    edits: Callable[[Any], list[Edit]] = lambda _: []
    param: str | None = None


class Space:
    def __init__(self, tune: Tune, base: Variant) -> None:
        self.base, self.dimensions = base, list(_dimensions(tune))
        self.size = math.prod(dimension.size for dimension in self.dimensions)

    def point(self, indices: Sequence[int]) -> int:
        point = 0
        for dimension, index in zip(self.dimensions, indices, strict=True):
            point = point * dimension.size + index
        return point

    def indices(self, point: int) -> list[int]:
        indices = []
        for dimension in reversed(self.dimensions):
            point, index = divmod(point, dimension.size)
            indices.append(index)
        return indices[::-1]

    def variant(self, point: int) -> Variant:
        chosen = [(it, it.value(index)) for it, index in zip(self.dimensions, self.indices(point), strict=True)]
        params = {**self.base.settings.params, **{it.param: value for it, value in chosen if it.param}}
        return self.base.edited(
            (edit for dimension, value in chosen for edit in dimension.edits(value)),
            name=f"point {point}" + " (stand-in)" * self.base.stand_in,
            axes={dimension.name: value for dimension, value in chosen},
            settings=self.base.settings.model_copy(
                update={"params": {name: value for name, value in params.items() if value is not None}}
            ),
        )

    @staticmethod
    def point_named(name: str) -> int:
        return int(name.split()[1])

    def check(self) -> None:
        """Raises for a space that is empty, or has a dimension that changes nothing."""
        if not self.dimensions:
            raise InputError(
                "The recipe declares nothing to tune. Add, for example, `tune: {on_off: [--xla_name=true], "
                "params: {per_device_batch_size: [4, 8]}}`."
            )
        for dimension in self.dimensions:
            if dimension.param == "steps":
                raise InputError("tune.params.steps: the number of steps cannot be tuned. Remove it.")
            values = (dimension.value(index) for index in range(min(dimension.size, _GRID_STEPS)))
            effects = {self.base.edited(dimension.edits(value)).flags.effect() for value in values}
            if not dimension.param and effects == {self.base.flags.effect()}:
                raise InputError(f"tune: {dimension.name} changes no flag. The workload may lack its role or compiler.")


def trainer_problems(variant: Variant) -> Sequence[str]:
    try:
        trainer_of(variant).resolve(variant.settings, None)
    except InputError as error:
        return error.problems
    return ()


def flag_text(name: str, value: Any) -> str:
    """YAML made numbers and booleans of the values. This is the flag that the user wrote, quoted to be parsed."""
    if isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, float) and value.is_integer():
        value = int(value)  # 1e5 must reach an integer flag as 100000
    text = str(value)
    if "--" in text or any(character.isspace() or character in "'\"\\" for character in text):
        text = '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return f"--{name}={text}"


def _dimensions(tune: Tune) -> Iterator[Dimension]:
    for add in option_edits("tune.on_off", "add", tune.on_off):
        for flag in parse_flags(add.what):
            removal = replace(add, action="remove", what=flag.text if flag.name in LIST_VALUED else f"--{flag.name}")
            typed = flag_text(flag.name, flag.value) if flag.value and len(flag.text.split()) > 1 else flag.text
            yield _switch(flag.text, replace(add, what=typed), removal)
    for add in option_edits("tune.bundles", "add_bundle", tune.bundles):
        yield _switch(add.what, add, replace(add, action="remove_bundle"))
    for name, values in tune.flags.items():
        yield _flag(next(option_edits("tune.flags", "remove", [name])), values)
    for name, values in tune.neuron_cc_flags.items():
        yield _flag(next(option_edits("tune.neuron_cc_flags", "remove", [name], "NEURON_CC_FLAGS")), values)
    for name, values in tune.params.items():
        yield Dimension(f"params.{name}", *_values(values), param=name)


def _switch(name: str, on: Edit, off: Edit) -> Dimension:
    def edits(value: str) -> list[Edit]:
        return [on if value == "on" else off]

    return Dimension(f"{on.role}:{name}" if on.role else name, *_values(["off", "on"]), edits)


def _flag(removal: Edit, values: list[Any] | Range) -> Dimension:
    name = removal.what.lstrip("-")
    if "=" in name or "*" in name:
        raise InputError(f"{removal.origin}: {removal.what} must be a flag's name alone, with its values after it.")
    removal = replace(removal, what=f"--{name}")

    def edits(value: Any) -> list[Edit]:
        is_switch = removal.channel == "NEURON_CC_FLAGS" and isinstance(value, bool)
        if value is None or (is_switch and not value):
            return [removal]
        return [removal, replace(removal, action="add", what=f"--{name}" if is_switch else flag_text(name, value))]

    return Dimension(f"{removal.role}:{name}" if removal.role else name, *_values(values), edits)


def _values(values: list[Any] | Range) -> tuple[int, Callable[[int], Any], bool]:
    """How many there are, each by its index, and whether their order means anything."""
    if isinstance(values, list):
        return len(values), values.__getitem__, False
    low, high = values.low, values.high
    is_whole = not any(isinstance(number, float) for number in (low, high, values.step))
    if values.log:
        exact = (low * (high / low) ** (index / _GRID_STEPS) for index in range(1, _GRID_STEPS))
        rounded = (round(it) if is_whole else float(f"{it:.3g}") for it in exact)
        grid = sorted({low, high, *(it for it in rounded if low < it < high)})
        return len(grid), grid.__getitem__, True
    step = values.step or (1 if is_whole else (high - low) / _GRID_STEPS)
    size = int((high - low) / step + 1e-9) + 1
    return size, lambda index: low + index * step if is_whole else float(f"{low + index * step:.12g}"), True
