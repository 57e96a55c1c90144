"""This module gives variants fresh rounds beside their baselines, until each has a verdict.

Verdicts are tested only after certain rounds. Each test spends a share of the false-verdict rate, so it does no harm to
stop at whichever one settles the verdict. A test goes by borrowed noise if it can, and else by the pair's own.
Unfinished runs are resumed by these rules, so other rules need another kind of experiment.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from benchmarks.experiments.rounds import Rounds
from benchmarks.experiments.sequential import decision_rounds
from benchmarks.spec.variant import Variant
from benchmarks.verdicts.borrowing import FEWEST_DEGREES_OF_FREEDOM, USUAL_CERTAINTY, NoisePool, is_beyond_doubt
from benchmarks.verdicts.compare import Comparison, Rules, VariantTrials, compare, compare_costs
from benchmarks.verdicts.intervals import t_quantile

FIRST_TEST = 2
_LATER_TESTS_THAT_BORROW = 4
_MOST_MARGINS_OF_A_SMALL_NOISE = 0.5

IsFutile = Callable[[VariantTrials, VariantTrials], bool]
"""Given a variant's fresh trials and its baseline's, it says whether to give up on a verdict."""


class Shares(NamedTuple):
    """How a comparison's false-verdict rate is divided among its tests. The shares add up to 1."""

    first_borrowed: float = 0.3
    later_borrowed: float = 0.15
    early_own: float = 0.275
    last_own: float = 0.275
    certainty_if_noisier: float = USUAL_CERTAINTY
    """A difference on borrowed noise must be this certain even if one side is much noisier than it seems."""

    def for_noise(self, noise: float | None, margin: float) -> "Shares":
        """Return the shares of a pair that can borrow this noise. It is not the pair's own, so the choice is free."""
        if noise is None:
            return self._with_one_borrowed_test(0)
        if noise > _MOST_MARGINS_OF_A_SMALL_NOISE * margin:
            # A few rounds cannot show `same` then. A huge difference needs next to none of the rate.
            return self._with_one_borrowed_test(0.02)._replace(certainty_if_noisier=0.999)
        return self

    def borrowed(self, most_rounds: int) -> dict[int, float]:
        later = list(decision_rounds(most_rounds))[:_LATER_TESTS_THAT_BORROW]
        shares = {FIRST_TEST: self.first_borrowed, **dict.fromkeys(later, self.later_borrowed / len(later))}
        return {number: share for number, share in shares.items() if share}

    def own(self, most_rounds: int) -> dict[int, float]:
        *early, last = decision_rounds(most_rounds)
        shares = {number: self.early_own / len(early) for number in early}
        shares[last] = self.last_own if early else self.last_own + self.early_own
        return shares

    def _with_one_borrowed_test(self, share: float) -> "Shares":
        """The tests on the pair's own noise get the rest of the rate."""
        scale = (1 - share) / (self.early_own + self.last_own)
        return Shares(share, 0, self.early_own * scale, self.last_own * scale)


class _Test(NamedTuple):
    rounds: int
    rules: Rules


class Confirmation:
    """Compares each of some variants with its baseline, on rounds that come after all earlier ones."""

    def __init__(
        self,
        rounds: Rounds,
        pairs: Sequence[tuple[Variant, Variant]],
        rules: Rules,
        most_rounds: int,
        is_futile: IsFutile | None = None,
        shares: Shares = Shares(),  # noqa: B008 (It cannot be changed.)
    ) -> None:
        """`pairs` has each variant with its baseline. `rules.alpha` is the false-verdict rate of all together."""
        self._rounds = rounds
        self._pairs = pairs
        self._rules = replace(rules, alpha=rules.alpha / max(len(pairs), 1))
        self._most_rounds = most_rounds
        self._is_futile = is_futile
        self._shares = shares
        self._first_round = rounds.last + 1
        self._shares_by_variant: dict[str, Shares] = {}
        self._latest_tests: dict[str, _Test] = {}
        self._given_up_after: dict[str, int] = {}
        self._rounds_asked = 0

    @property
    def numbers(self) -> range:
        """The rounds that it has asked for."""
        return self._first(self._rounds_asked)

    def run(self, also_running: Sequence[Variant] = ()) -> None:
        """Run until every verdict is settled or given up. Those `also_running` get trials up to the first verdict."""
        unsettled = list(self._pairs)
        for count in (FIRST_TEST, *decision_rounds(self._most_rounds)):
            running = {variant.name: variant for variant in also_running if count == FIRST_TEST}
            for variant, baseline in unsettled:
                running |= {baseline.name: baseline, variant.name: variant}
            if not running:
                return
            new_rounds = self._first(count)[self._rounds_asked :]
            self._rounds_asked = count
            self._rounds.run(list(running.values()), new_rounds)
            pool = self._rounds.noise_pool()
            unsettled = [pair for pair in unsettled if not self._is_over(*pair, count, pool)]

    def comparisons(self) -> dict[str, Comparison]:
        """Return each variant's comparison at the test that settled it, or else at the latest one."""
        return {variant.name: self._comparison(variant, baseline) for variant, baseline in self._pairs}

    def _is_over(self, variant: Variant, baseline: Variant, count: int, pool: NoisePool) -> bool:
        side, baseline_side = self._sides(variant, baseline, count)
        noise = pool.noise_for(variant, baseline)
        if count == FIRST_TEST:
            chosen = self._shares.for_noise(noise.noise if noise else None, self._rules.margin)
            self._shares_by_variant[variant.name] = chosen
        shares = self._shares_by_variant[variant.name]

        share = shares.borrowed(self._most_rounds).get(count)
        if noise and share:
            rules = replace(self._rules, alpha=self._rules.alpha * share, noise=noise)
            if _settles_on_borrowed_noise(side, baseline_side, rules, shares.certainty_if_noisier):
                self._latest_tests[variant.name] = _Test(count, rules)
                return True
        share = shares.own(self._most_rounds).get(count)
        if share:
            rules = replace(self._rules, alpha=self._rules.alpha * share)
            self._latest_tests[variant.name] = _Test(count, rules)
            comparison = compare_costs(side, baseline_side, rules)
            # With no ratio, a side has failed every time or the two cannot be compared. More trials would be wasted.
            if comparison.verdict != "inconclusive" or comparison.ratio is None:
                return True
        if self._is_futile and self._is_futile(side, baseline_side):
            self._given_up_after[variant.name] = count
            return True
        return False

    def _comparison(self, variant: Variant, baseline: Variant) -> Comparison:
        test = self._latest_tests.get(variant.name)
        if test:
            return compare(*self._sides(variant, baseline, test.rounds), test.rules)
        count = self._given_up_after.get(variant.name, self._rounds_asked)
        so_far = compare(*self._sides(variant, baseline, count), self._rules)
        hint = so_far.hint if so_far.ratio is None else "It has had too few trials for a verdict."
        return so_far.model_copy(update={"ci95": (None, None), "verdict": "inconclusive", "hint": hint})

    def _sides(self, variant: Variant, baseline: Variant, count: int) -> tuple[VariantTrials, VariantTrials]:
        return self._rounds.side(variant, self._first(count)), self._rounds.side(baseline, self._first(count))

    def _first(self, count: int) -> range:
        return range(self._first_round, self._first_round + count)


def _settles_on_borrowed_noise(side: VariantTrials, baseline: VariantTrials, rules: Rules, certainty: float) -> bool:
    if not is_beyond_doubt(compare_costs(side, baseline, rules), rules.alpha, rules.margin, certainty):
        return False
    # Some caveats that arise by chance in two rounds go away with a third.
    return compare(side, baseline, rules).verdict != "inconclusive"


def rounds_to_expect(noise: float, degrees_to_borrow: int, rules: Rules, most_rounds: int) -> int:
    """Return the rounds after which two equal sides are usually found the same. A large difference takes no more."""
    can_borrow = degrees_to_borrow >= FEWEST_DEGREES_OF_FREEDOM
    shares = Shares().for_noise(noise if can_borrow else None, rules.margin)
    tests = [(count, share, count - 1) for count, share in shares.own(most_rounds).items()]
    tests += [(count, share, degrees_to_borrow) for count, share in shares.borrowed(most_rounds).items()]
    for count, share, degrees_of_freedom in sorted(tests):
        standard_error = noise * math.sqrt(2 / count)
        if (t_quantile(degrees_of_freedom, 1 - rules.alpha * share / 2) + 1) * standard_error < rules.margin:
            return count
    return most_rounds
