"""This module makes and names the variants that a bisection tries, each with a subset of the flags."""

from collections.abc import Sequence

from benchmarks.experiments.parts import parts_of, without
from benchmarks.spec.variant import Variant

Positions = tuple[int, ...]
"""A subset of the parts, as their positions in ascending order."""


class Subsets:
    """This class holds the parts that a bisection searches. The flags that `only` does not match are always kept."""

    def __init__(self, full: Variant, only: Sequence[str]) -> None:
        self.full = full
        self.parts = parts_of(full, only=only)
        self.everything: Positions = tuple(range(len(self.parts)))
        self._variants: dict[Positions, Variant] = {}

    def variant(self, kept: Positions) -> Variant:
        """Return the variant that has these parts and none of the others."""
        if kept not in self._variants:
            self._variants[kept] = self._new_variant(kept)
        return self._variants[kept]

    def all_but(self, positions: Sequence[int]) -> Positions:
        """Return the positions of the other parts."""
        return tuple(position for position in self.everything if position not in positions)

    def _new_variant(self, kept: Positions) -> Variant:
        # Stored trials are found by these names, so they must never change.
        if kept == self.everything:
            numbers = "all"
            name = "all flags"
        elif not kept:
            numbers = "none"
            name = "no flags"
        else:
            numbers = as_ranges(kept)
            name = f"flags {numbers}"
        if self.full.stand_in:
            name += " (stand-in)"
        left_out = [self.parts[position] for position in self.all_but(kept)]
        return without(self.full, left_out, name=name, axes={**self.full.axes, "flags": numbers})


def as_ranges(positions: Positions) -> str:
    """Return the positions as users count them. For example, (0, 1, 2, 6) gives `1-3,7`."""
    ranges: list[list[int]] = []
    for position in positions:
        number = position + 1
        if ranges and ranges[-1][-1] == number - 1:
            ranges[-1].append(number)
        else:
            ranges.append([number])
    texts = []
    for numbers in ranges:
        if len(numbers) == 1:
            texts.append(str(numbers[0]))
        else:
            texts.append(f"{numbers[0]}-{numbers[-1]}")
    return ",".join(texts)
