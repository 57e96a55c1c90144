"""The steps during which a trainer takes a profile."""

from dataclasses import dataclass

STEPS_AFTER_A_PROFILE = 2
"""Writing the profile slows the first. The second may log too little, if steps are timed from dispatch to dispatch."""


@dataclass(frozen=True)
class ProfiledSteps:
    """The steps of a profile, counted from 0. It also contains the steps after them that are not steady."""

    first: int
    steps: int
    period: int = 0
    """Above 0, the profile is taken again every so many steps."""

    def __contains__(self, step: object) -> bool:
        if not isinstance(step, int) or step < self.first:
            return False
        offset = step - self.first
        if self.period > 0:
            offset %= self.period
        return offset < self.steps + STEPS_AFTER_A_PROFILE
