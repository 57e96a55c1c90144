"""A caveat is a stated reason to doubt a verdict. This module defines it, and how far it could move a ratio."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from benchmarks.record import Record

ANY_AMOUNT = math.inf


class Caveat(Record):
    kind: str
    """Programs may test this. docs/caveats.md lists the kinds, and a later release may add more."""
    message: str


@dataclass(frozen=True)
class Doubt:
    """Says how far the true ratio of a side to its baseline could be from the measured one, for a kind of caveat.

    Both distances are logarithms, and neither is negative.
    """

    kind: str
    could_be_worse_by: float = 0
    could_be_better_by: float = 0
    message: str | None = None
    """It is None where one side's own caveat of this kind says it all."""
    is_sides_fault: bool = True
    """It is false where the baseline is to blame, or neither."""
    could_hide_a_difference: bool = False
    """Whether the sides may only seem the same. Such a doubt leaves any other verdict as it is."""

    def mirrored(self) -> "Doubt":
        """Return a doubt about the baseline as one about the side that is compared with it."""
        return replace(
            self,
            could_be_worse_by=self.could_be_better_by,
            could_be_better_by=self.could_be_worse_by,
            is_sides_fault=False,
        )


def with_caveats(sentence: str, caveats: Iterable[Caveat]) -> str:
    """Return the sentence with the kinds of its caveats, so that it is never quoted without them."""
    mark = caveats_mark(caveats)
    return f"{sentence.removesuffix('.')}{mark}." if mark else sentence


def caveats_mark(caveats: Iterable[Caveat]) -> str:
    """Return text such as ` (caveat: restarts)`, which is empty if there are none."""
    kinds = kinds_of(caveats)
    if not kinds:
        return ""
    heading = "caveat" if len(kinds) == 1 else "caveats"
    return f" ({heading}: {', '.join(kinds)})"


def kinds_of(caveats: Iterable[Caveat]) -> list[str]:
    """Return each kind once, in order."""
    return list(dict.fromkeys(caveat.kind for caveat in caveats))
