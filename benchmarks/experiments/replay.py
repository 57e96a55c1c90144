"""This module lets a search be written as plain code, though its trials run elsewhere and may be interrupted.

The search is run again from its start each time. It gets the stored outcomes in the order in which it asks for them,
and is stopped by an exception when it asks for a trial that has not run.
"""

import itertools
from collections.abc import Sequence

from benchmarks.loop.strategy import without_outcome
from benchmarks.measure.outcomes import Key, Outcomes
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.spec.variant import Variant
from benchmarks.store.records import RunRecord, Summary
from benchmarks.verdicts.compare import VariantTrials
from benchmarks.verdicts.sides import failed_by_itself

_MOST_LOST = 3


class Pending(Exception):
    """The search can go on once these trials have run."""

    def __init__(self, trials: list[Trial]) -> None:
        self.trials = trials


class NoAnswerError(Exception):
    """The search cannot go on. The message tells the user why."""


class Replay:
    """This class hands out a run's outcomes in the order in which a search asks for them, each one once."""

    def __init__(self, record: RunRecord, outcomes: Outcomes, most_trials: int) -> None:
        self._record = record
        self._outcomes = outcomes
        self._most_trials = most_trials
        self._used: set[Key] = set()
        self.worth_retrying: set[Key] = set()
        """The trials of each round that had a failure, or that was lost and has not been made up for."""

    def measure(self, variants: Sequence[Variant], times: int = 1) -> list[VariantTrials]:
        """Return `times` fresh trials of each variant, from the same rounds.

        A trial that was lost or cancelled says nothing about its flags, so its whole round is run again.
        """
        trials: dict[str, list[Summary]] = {variant.name: [] for variant in variants}
        rounds_left = times
        lost: set[Key] = set()
        for _ in range(_MOST_LOST):
            for one_round in self._next_rounds(variants, rounds_left):
                keys = {(trial.variant, trial.round) for trial in one_round}
                if any(trial.state != "succeeded" for trial in one_round):
                    self.worth_retrying |= keys
                if any(failed_by_itself(trial) is None for trial in one_round):
                    lost |= keys
                    continue
                rounds_left -= 1
                for variant, trial in zip(variants, one_round, strict=True):
                    trials[variant.name].append(trial)
            if rounds_left == 0:
                self.worth_retrying -= lost
                return [VariantTrials(variant, trials[variant.name]) for variant in variants]
        raise NoAnswerError(f"Trials of {variants[0].name} were lost, cancelled or refused {_MOST_LOST} times over.")

    def _next_rounds(self, variants: Sequence[Variant], count: int) -> list[list[Summary]]:
        names = [variant.name for variant in variants]
        used_rounds = [round_number for name, round_number in self._used if name in names]
        first_round = max(used_rounds, default=0) + 1
        round_numbers = range(first_round, first_round + count)
        self._used.update(itertools.product(names, round_numbers))
        if len(self._used) > self._most_trials:
            raise NoAnswerError(
                f"It would take more than {self._most_trials} trials. To go on from here, repeat the command with its "
                "--run-id and a higher --max-trials."
            )
        missing = without_outcome(in_rounds(self._record.id, variants, round_numbers), self._outcomes)
        if missing:
            raise Pending(missing)
        rounds = []
        for round_number in round_numbers:
            rounds.append([self._outcomes[name, round_number] for name in names])
        return rounds
