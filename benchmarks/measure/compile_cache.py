"""Read from JAX's log whether a trial found its training step in the persistent compile cache."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

# The first form is from jax/_src/lru_cache.py, and the others are from jax/_src/compiler.py.
_LOOKUP = re.compile(
    r"Cache (?P<outcome>hit|miss) for key: '(?P<program>[^'\s]{1,200})-[0-9a-f]{64}'"
    r"|(?:Persistent compilation cache|PERSISTENT COMPILATION CACHE) (?P<other_outcome>hit|MISS) "
    r"for '(?P<other_program>[^'\s]{1,200})'"
)
_ERROR = re.compile(r"Error (reading|writing) persistent compilation cache entry for '([^'\s]{1,200})': (.*)")


class CacheLines:
    """What some lines say of the cache."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lookups: dict[str, bool] = {}
        """Whether each program hit, by its name."""
        self.error: str | None = None
        """The first reason that JAX gave for not reading or not writing an entry."""
        text = "\n".join(lines)
        if "ache " not in text and "CACHE " not in text:  # Nearly all lines end here, at far less than a search costs.
            return
        for found in _LOOKUP.finditer(text):
            has_hit = (found["outcome"] or found["other_outcome"]) == "hit"
            add_lookups(self.lookups, {found["program"] or found["other_program"]: has_hit})
        for action, program, reason in _ERROR.findall(text):
            self.error = self.error or reason.strip()
            if action == "reading":  # An entry that is found and cannot be loaded is compiled anew.
                self.lookups[program] = False


def add_lookups(lookups: dict[str, bool], later: Mapping[str, bool]) -> None:
    """A program that once missed stays missed: a later hit may only find what this same trial wrote."""
    for program, has_hit in later.items():
        lookups[program] = has_hit and lookups.get(program, True)


def cache_outcome(lookups: Mapping[str, bool], step_program: str, is_whole: bool) -> Literal["hit", "miss"] | None:
    """Return whether the training step came from the cache, or None if the log does not tell.

    Small helper programs hit and miss apart from the step, so they count only if no program is known to be the step.
    They must then all agree, and the log of the start-up must be whole.
    """
    of_the_step = [has_hit for program, has_hit in lookups.items() if re.search(step_program, program)]
    if of_the_step:
        return "hit" if all(of_the_step) else "miss"
    if not is_whole or len(set(lookups.values())) != 1:
        return None
    return "hit" if all(lookups.values()) else "miss"
