"""This module lets a design that runs in stages be written as plain code, and still be resumed.

The design is run again from its start each time. It sees only the trials that it has asked for so far, so it makes
the same choices each time. `Pending` stops it when it asks for a trial that has not run.
"""

from collections.abc import Iterable, Mapping, Sequence

from benchmarks.experiments.replay import Pending
from benchmarks.loop.strategy import Strategy, without_outcome
from benchmarks.measure.outcomes import Key, Outcomes
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.verdicts.borrowing import NoisePool
from benchmarks.verdicts.noise import Scatter
from benchmarks.verdicts.sides import VariantTrials


class Rounds:
    """Hands a design the outcomes of the rounds that it asks for."""

    def __init__(self, strategy: Strategy, outcomes: Outcomes) -> None:
        self.record = strategy.record
        self.last = 0
        """The highest round that was asked for."""
        self.screens: dict[str, Scatter] = {}
        """The noise among the single trials of the first round, for each kind of trial that was screened."""
        self._strategy = strategy
        self._outcomes = outcomes
        self._variants: dict[str, Variant] = {}
        self._seen: dict[str, dict[int, Summary]] = {}

    def run(self, variants: Sequence[Variant], numbers: Iterable[int]) -> None:
        """Ask for a trial of each variant in each of these rounds."""
        self.run_in_order(in_rounds(self.record.id, variants, numbers))

    def run_in_order(self, trials: Sequence[Trial]) -> None:
        """Ask for these trials. Raises Pending if some are still to run."""
        for trial in trials:
            name = trial.variant.name
            self._variants[name] = trial.variant
            self.last = max(self.last, trial.round)
            if (name, trial.round) in self._outcomes:
                self._seen.setdefault(name, {})[trial.round] = self._outcomes[name, trial.round]
        missing = without_outcome(trials, self._outcomes)
        if missing and (wanted := self._strategy.still_wanted(missing, self._outcomes)):
            raise Pending(wanted)

    def side(self, variant: Variant, numbers: range | None = None) -> VariantTrials:
        """Return the variant's trials that were asked for and have finished, in these rounds or in all."""
        trials = sorted(self._seen.get(variant.name, {}).items())
        return VariantTrials(variant, [trial for number, trial in trials if numbers is None or number in numbers])

    def noise_pool(self) -> NoisePool:
        """Return what history and the rounds so far say of the noise. No trial counts twice."""
        first = 2 if self.screens else 1
        sides = [self.side(variant, range(first, self.last + 1)) for variant in self._variants.values()]
        return NoisePool(sides, self.record.past, self.screens)


def with_all_later_rounds(again: set[Key], outcomes: Mapping[Key, Summary]) -> set[Key]:
    """Add every later trial to those that are to be retried.

    A retry can change what the later stages compare, and a new trial must not be paired with an old one.
    """
    if not again:
        return again
    first_round = min(number for _, number in again)
    return again | {key for key in outcomes if key[1] > first_round}
