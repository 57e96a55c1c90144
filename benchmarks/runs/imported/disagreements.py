"""Find the params that a saved log states otherwise than the recipe does. The files may be another variant's."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

from benchmarks.measure.saved_logs.grouping import FoundTrial

_DIFFER_BETWEEN_RUNS = ("steps", "run_name")
_WORD = re.compile(r"[\w.-]+")
"""Only a word is compared. A path differs from run to run, and a trainer prints a list or a map in its own way."""


def differing_params(trial: FoundTrial) -> Iterator[str]:
    """Yield a phrase for each such param."""
    stated: dict[str, str] = {}
    for piece in trial.pieces:
        stated = piece.params | stated
    for name, value in trial.variant.settings.params.items():
        if name in stated and name not in _DIFFER_BETWEEN_RUNS and _differs(value, stated[name]):
            yield f"{name} is {stated[name] or 'empty'} in the log and {_spelled(value) or 'empty'} in the recipe"


def _differs(value: Any, logged: str) -> bool:
    if not isinstance(value, str | int | float):
        return False
    wanted = _spelled(value)
    if not all(_WORD.fullmatch(text) for text in (wanted, logged) if text):
        return False
    with contextlib.suppress(ValueError):
        # A trainer works out a size that is given as -1 or 0, and logs the result.
        return float(wanted) > 0 and not math.isclose(float(wanted), float(logged))
    return _letters(wanted) != _letters(logged)


def _spelled(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _letters(word: str) -> str:
    """A trainer may print `dot_product` as DOT_PRODUCT, and no value as None."""
    letters = re.sub(r"[\W_]", "", word.lower())
    return "" if letters == "none" else letters
