"""The cost model's errors, and the checks that most inputs share."""

import math
from collections.abc import Iterable, Mapping

LARGEST_COUNT = 10**9

_AXIS_NAMES = {
    "tensor": "tensor",
    "context": "context",
    "expert": "expert",
    "fsdp": "fsdp",
    "data": "data",
    "pipeline": "pipeline",
    "replicas": "data x fsdp x expert",
}


class EstimateError(ValueError):
    """The input describes no possible training. The message names the cause and the fix."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field
        """The field of the architecture, the layout or the training that is most likely wrong, if one is known."""

    def worded(self, axis_names: Mapping[str, str]) -> str:
        """Return the message for a user who knows the axes by these other names."""
        return str(self)


class AxisError(EstimateError):
    """The message of this error names axes. In its template, each is a placeholder such as `{tensor}`."""

    def __init__(self, template: str, field: str | None = None) -> None:
        super().__init__(template.format_map(_AXIS_NAMES), field)
        self._template = template

    def worded(self, axis_names: Mapping[str, str]) -> str:
        return self._template.format_map({**_AXIS_NAMES, **axis_names})


def require_count(name: str, value: object, minimum: int = 1) -> None:
    """Raise EstimateError unless `value` is a whole number in range."""
    if type(value) is not int or not minimum <= value <= LARGEST_COUNT:
        raise EstimateError(f"{name} is {value!r}; give a whole number from {minimum} to {LARGEST_COUNT:,}", name)


def require_counts(owner: object, names: Iterable[str], minimum: int = 1) -> None:
    """Raise EstimateError unless each of these attributes is a whole number in range."""
    for name in names:
        require_count(name, getattr(owner, name), minimum)


def require_positive(name: str, value: object) -> float:
    """Return `value` if it is a finite number above 0, and raise EstimateError otherwise."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise EstimateError(f"{name} is {value!r}; give a number above 0")
    return value


def unknown(what: str, name: object, known: Iterable[str]) -> EstimateError:
    """Return the error for a name that is not one of `known`."""
    return EstimateError(f"unknown {what} {name!r}; use one of {', '.join(known)}")
