"""These are the kinds of value that several recipe keys share."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, WithJsonSchema

from runner.settings import Section

_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*([smhdw]?)\s*"


def seconds(duration: Any) -> Any:
    """Return a duration such as `90s`, `1h30m` or `3d` in seconds. Anything but text is returned as it is."""
    if not isinstance(duration, str):
        return duration
    if len(duration) > 20 or not re.fullmatch(f"(?:{_AMOUNT})+", duration):
        raise ValueError(f"{duration!r} is not a duration. Write it like 90s, 30m, 1h30m or 3d")
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in re.findall(_AMOUNT, duration))


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value)
    return value


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    if isinstance(value, str):
        return [value]
    return value


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("A variable's name has only letters, digits and underscores, and no digit first")
    return name


Duration = Annotated[
    float,
    Field(gt=0, allow_inf_nan=False, strict=True),
    BeforeValidator(seconds),
    WithJsonSchema({"type": ["string", "number"]}),
]
Fraction = Annotated[float, Field(ge=0, lt=1, strict=True)]
Word = Annotated[
    str,
    StringConstraints(pattern=r"^[^\x00]*$"),
    BeforeValidator(_as_text),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
"""This is text, where a number or a boolean stands for its spelling."""
Words = Annotated[
    tuple[str, ...],
    BeforeValidator(_as_list),
    WithJsonSchema({"type": ["array", "string", "null"], "items": {"type": "string"}}),
]
"""This is a list of strings, where one string stands for a list of one."""
VariableName = Annotated[str, AfterValidator(_variable_name)]


class FromEnv(Section):
    """A secret that is read from this variable whenever the run is started or resumed, and is never stored."""

    from_env: VariableName
