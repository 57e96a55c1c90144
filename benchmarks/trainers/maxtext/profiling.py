"""Find the steps during which MaxText takes a profile."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ProfiledSteps:
    """The profiled steps. The two steps after each profile count too.

    Writing the profile slows the first. The second logs too little, as MaxText times from one dispatch to the next.
    """

    first: int
    steps: int
    period: int
    """Above 0, the profile is taken again every so many steps."""

    def __contains__(self, step: object) -> bool:
        if not isinstance(step, int) or step < self.first:
            return False
        offset = step - self.first
        if self.period > 0:
            offset %= self.period
        return offset <= self.steps + 1


def profiled_steps(params: Mapping[str, Any]) -> ProfiledSteps | None:
    """Return the steps that these params profile, or None if they take no profile."""
    if not params.get("profiler"):
        return None

    def count(name: str, default: int) -> int:
        text = str(params.get(name))
        return int(text) if text.isdecimal() else default

    return ProfiledSteps(
        first=count("skip_first_n_steps_for_profiler", 1),
        steps=count("profiler_steps", 5),
        period=count("profile_periodically_period", -1),
    )
