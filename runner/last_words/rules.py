"""What a back end knows of a workload's errors. It is data, so that the back ends know no trainer."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Recurs = Literal["always", "at_start", "maybe"]
"""Whether a fault would come again after a restart. With `at_start` it would if it ended the first attempt before
the first step."""


class ErrorRule(NamedTuple):
    pattern: str
    """A regular expression, which is searched for in the error that ended a process."""
    recurs: Recurs = "maybe"
    is_follow_on: bool = False
    """The error only follows from another process's failure."""


@dataclass(frozen=True)
class ErrorRules:
    rules: tuple[ErrorRule, ...] = ()
    """The first rule that matches counts."""
    step_pattern: str | None = None
    """A line that matches this shows that training got past whatever came before it."""
