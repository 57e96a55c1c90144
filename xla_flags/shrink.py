"""Shrink a failing list to a failing subset from which no member can be left out.

The questions depend on the items and the answers so far alone, so a search over real trials can be replayed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Generic, Literal, TypeVar

T = TypeVar("T")
_Positions = tuple[int, ...]


@dataclass(frozen=True)
class Shrunk(Generic[T]):
    outcome: Literal["found", "full_set_passes", "empty_set_fails"]
    culprits: tuple[T, ...] = ()


def shrink(items: Sequence[T], fails: Callable[[tuple[T, ...]], bool]) -> Shrunk[T]:
    """Return a failing subset in which every member is needed.

    Subsets keep the order of the items, and none is asked about twice.
    """

    def subset(positions: _Positions) -> tuple[T, ...]:
        return tuple(items[position] for position in positions)

    fails_at = cache(lambda positions: fails(subset(positions)))
    if not fails_at(tuple(range(len(items)))):
        return Shrunk("full_set_passes")
    if fails_at(()):
        return Shrunk("empty_set_fails")
    found = _by_halving(len(items), fails_at)
    needed = _without_bystanders(found, fails_at)
    return Shrunk("found", subset(needed))


def most_questions(items: int, culprits: int) -> int:
    """Return the most questions that `shrink` asks, if a subset fails exactly when it holds all the culprits."""
    halvings = max(items - 1, 0).bit_length()
    return 2 + culprits * (halvings + 1) + (culprits - 1)


def _by_halving(failing: int, fails: Callable[[_Positions], bool]) -> _Positions:
    """Find the culprits one by one, from the last.

    The first `failing` items fail together with those found so far. The shortest such prefix ends in a culprit.
    """
    found: _Positions = ()
    while not fails(found):
        passing = 0
        while failing - passing > 1:
            middle = (passing + failing) // 2
            if fails((*range(middle), *found)):
                failing = middle
            else:
                passing = middle
        failing -= 1
        found = (failing, *found)
    return found


def _without_bystanders(found: _Positions, fails: Callable[[_Positions], bool]) -> _Positions:
    """One flag can mask another, and then halving may keep an item that the final subset does not need."""
    for position in found:
        rest = tuple(other for other in found if other != position)
        if fails(rest):
            return _without_bystanders(rest, fails)
    return found
