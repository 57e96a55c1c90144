"""The estimator's one error, and the checks that most inputs share."""

import math
from collections.abc import Iterable

LARGEST_COUNT = 10**9


class EstimateError(ValueError):
    """The input describes no possible training. The message names the cause and the fix."""


def require_counts(owner: object, names: Iterable[str], minimum: int = 1) -> None:
    for name in names:
        value = getattr(owner, name)
        if type(value) is not int or not minimum <= value <= LARGEST_COUNT:
            raise EstimateError(f"{name} is {value!r}; give a whole number from {minimum} to {LARGEST_COUNT:,}")


def require_positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise EstimateError(f"{name} is {value!r}; give a number above 0")
    return value


def unknown(what: str, name: object, known: Iterable[str]) -> EstimateError:
    return EstimateError(f"unknown {what} {name!r}; use one of {', '.join(known)}")
