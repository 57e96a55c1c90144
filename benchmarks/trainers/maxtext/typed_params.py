"""Read MaxText's params with the types that an estimate needs."""

import math
from collections.abc import Mapping
from typing import TypeVar

from benchmarks.cost_model.errors import LARGEST_COUNT, EstimateError, unknown

Meaning = TypeVar("Meaning")

_FLAGS = {"true": True, "false": False, "1": True, "0": False}


class TypedParams:
    """Any value may be text, as it is on MaxText's command line. A wrong one raises EstimateError."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self.values = {key: value for key, value in values.items() if value is not None}

    def text(self, key: str, default: str) -> str:
        return str(self.values.get(key, default)).strip().lower()

    def choice(self, key: str, default: str, choices: Mapping[str, Meaning]) -> Meaning:
        name = self.text(key, default)
        if name not in choices:
            raise unknown(key, name, choices)
        return choices[name]

    def flag(self, key: str, default: bool = False) -> bool:
        return self.choice(key, str(default), _FLAGS)

    def number(self, key: str, default: float) -> float:
        try:
            value = float(self.text(key, str(default)))
        except ValueError:
            value = math.nan
        if math.isnan(value) or abs(value) > LARGEST_COUNT:
            raise EstimateError(f"{key} is {self.values[key]!r}; give a number of at most {LARGEST_COUNT:,}")
        return value

    def count(self, key: str, default: int, also: tuple[int, ...] = ()) -> int:
        """Return a whole number above 0, or one of `also`."""
        value = self.number(key, default)
        if not value.is_integer() or (value < 1 and value not in also):
            others = "".join(f", or {number}" for number in also)
            raise EstimateError(f"{key} is {value:g}; give a whole number above 0{others}")
        return int(value)
