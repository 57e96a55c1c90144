"""This module finds parts that stand in for one another, so that leaving out either alone shows nothing.

It leaves out all the parts that showed no effect. If that matters, single trials narrow it down to the fewest parts
that do, and fresh trials confirm those. One of them is then kept, and the search goes on among all the others, since a
part may stand in for several. It also finds a single part that the screen has missed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.experiments.confirmation import Confirmation
from benchmarks.experiments.rounds import Rounds
from benchmarks.experiments.subsets import Positions
from benchmarks.experiments.suspects import seems_not_to_matter
from benchmarks.experiments.together import without_together
from benchmarks.spec.variant import Variant
from benchmarks.verdicts.compare import Comparison, Rules, VariantTrials
from benchmarks.verdicts.cost import cost_rule
from benchmarks.verdicts.sides import failed_by_itself
from xla_flags.shrink import most_questions, shrink

MOST_SEARCHES = 3
_MOST_ROUNDS_OF_A_TEST = 13
_ROUNDS_BEFORE_GIVING_UP = 4
_MOST_PARTS_IN_A_FINDING = 3


class _TooManyPartsError(Exception):
    """The effect is spread over more parts than a search may spend trials on."""


@dataclass
class GroupTest:
    """Fresh trials of the full set, and of the full set without some parts."""

    positions: Positions
    variant: Variant
    confirmation: Confirmation
    kept: Positions
    """One part of each group that was found before. The test holds only while these are set."""
    is_finished: bool = False
    is_narrowed: bool = False
    """Whether a search has found that each of these parts is needed for the effect."""

    @property
    def comparison(self) -> Comparison:
        return self.confirmation.comparisons()[self.variant.name]


class Cell(NamedTuple):
    full: Variant
    singles: Sequence[Variant]
    """Each lacks one part. They are in the order of the plan."""


class StandInSearch:
    """Searches one cell of the matrix. `tests` holds its findings so far, and last the test of all other parts."""

    def __init__(self, rounds: Rounds, cell: Cell, rules: Rules) -> None:
        """`rules.alpha` is the false-verdict rate of the whole search."""
        self._rounds = rounds
        self._cell = cell
        self._rules = rules
        self._kept: Positions = ()
        self.tests: list[GroupTest] = []
        self.untested: Positions = ()
        """The parts that were left when the last search was over."""

    def run(self, positions: Positions) -> None:
        """Search among the parts at these positions."""
        # A further search follows only a real finding, so each may spend the rate anew.
        for _ in range(MOST_SEARCHES):
            if len(positions) < 2:
                return
            whole = self._test(positions)
            if not self._matters(whole):
                return
            fewest = self._fewest_that_matter(whole)
            if fewest is None or fewest == positions:
                whole.is_narrowed = fewest is not None
                return
            narrowed = self._test(fewest)
            narrowed.is_narrowed = True
            if not self._matters(narrowed):
                self.tests.remove(narrowed)
                return
            self.tests.remove(whole)
            if len(fewest) > 1:
                self._kept += fewest[:1]
            positions = tuple(position for position in positions if position != fewest[0])
        self.untested = positions

    def _test(self, positions: Positions) -> GroupTest:
        variant = self._without(positions)
        rules = replace(self._rules, alpha=self._rules.alpha / 2)
        most_rounds = min(_MOST_ROUNDS_OF_A_TEST, self._rounds.record.repeats)
        confirmation = Confirmation(self._rounds, [(variant, self._cell.full)], rules, most_rounds, self._is_futile)
        test = GroupTest(positions, variant, confirmation, self._kept)
        self.tests.append(test)
        confirmation.run()
        test.is_finished = True
        return test

    def _is_futile(self, side: VariantTrials, full: VariantTrials) -> bool:
        if not side.measured:
            return True
        return len(side.trials) >= _ROUNDS_BEFORE_GIVING_UP and seems_not_to_matter(side, full, self._rules)

    def _matters(self, test: GroupTest) -> bool:
        return self._breaks(test) or test.comparison.verdict in ("faster", "slower")

    def _breaks(self, test: GroupTest) -> bool:
        trials = self._rounds.side(test.variant, test.confirmation.numbers).trials
        full = self._rounds.side(self._cell.full, test.confirmation.numbers)
        return bool(full.measured) and all(map(failed_by_itself, trials))

    def _fewest_that_matter(self, whole: GroupTest) -> Positions | None:
        """Return the fewest parts without which a trial shows half of the whole group's effect, if they are few."""
        effect = None if self._breaks(whole) else whole.comparison.ratio
        full_trials = self._rounds.side(self._cell.full, whole.confirmation.numbers).measured
        last_round = self._rounds.last + most_questions(len(whole.positions), _MOST_PARTS_IN_A_FINDING)

        def matters(positions: Positions) -> bool:
            if positions in ((), whole.positions):
                return bool(positions)
            if self._rounds.last == last_round:
                raise _TooManyPartsError
            variant = self._without(positions)
            number = range(self._rounds.last + 1, self._rounds.last + 2)
            self._rounds.run([variant], number)
            probe = self._rounds.side(variant, number)
            if not (effect and probe.measured):
                return not effect and not probe.measured
            rule = cost_rule(variant, [*probe.measured, *full_trials])
            ratio = rule.cost(probe.measured[0]) / geometric_mean(map(rule.cost, full_trials))
            return math.log(ratio) / math.log(effect) > 0.5

        try:
            return shrink(whole.positions, matters).culprits
        except _TooManyPartsError:
            return None

    def _without(self, positions: Positions) -> Variant:
        if len(positions) == 1:
            return self._cell.singles[positions[0]]
        return without_together(self._cell.full, {position: self._cell.singles[position] for position in positions})


def most_trials_of_a_search(parts: int, most_rounds: int) -> int:
    if parts < 2:
        return 0
    two_tests = 2 * 2 * min(_MOST_ROUNDS_OF_A_TEST, most_rounds)
    return min(MOST_SEARCHES, parts - 1) * (two_tests + most_questions(parts, _MOST_PARTS_IN_A_FINDING))
