"""This strategy is `flags tune` with no fixed `repeats`. It races the best points, and confirms the winner frugally."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from benchmarks.experiments.best_point import Choice
from benchmarks.experiments.confirmation import FIRST_TEST, Confirmation, Shares
from benchmarks.experiments.race import Race
from benchmarks.experiments.replay import Pending
from benchmarks.experiments.rounds import Rounds, with_all_later_rounds
from benchmarks.experiments.trials import outcomes_of
from benchmarks.experiments.tuning import FIRST_CONFIRMING_ROUND, Tuning
from benchmarks.experiments.wording import borrowing_statements
from benchmarks.loop.conclusion import Conclusion
from benchmarks.measure.outcomes import Key, Outcomes
from benchmarks.planning.trials import Trial
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment
from benchmarks.verdicts.compare import Comparison, VariantTrials
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE
from benchmarks.verdicts.sides import failed_by_itself

_SHARES = Shares(first_borrowed=0.1, later_borrowed=0.04, early_own=0.06, last_own=0.8)
"""With so few rounds, the last test must be nearly as strong as a single one would be."""
_MOST_KEPT_FOR_THE_RACE = 9
_MOST_TRIALS_OF_A_RACE = 12


@dataclass
class _Finish:
    """How far the stages after the search have come."""

    choice: Choice | None = None
    confirmation: Confirmation | None = None
    pending: list[Trial] = field(default_factory=list)


class RacedTuning(Tuning):
    """One trial a point may mislead, so the points that could be the best get more before one is chosen."""

    borrows_noise = True

    def earlier_experiment(self) -> Experiment:
        return Experiment(kind="tune", options=dict(self.options))

    def most_trials(self) -> int:
        return min(self._trial_budget, self._space.size + 1 + _MOST_TRIALS_OF_A_RACE + 2 * self.record.repeats)

    def expected_trials(self, noise: float) -> int:
        search = min(self._trial_budget - self._kept_for_the_end, self._space.size)
        rounds = FIRST_TEST + 1 if noise < self.record.margin / 3 else self.record.repeats
        return min(search + self._kept_for_the_race + 2 * rounds, self.most_trials())

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        confirmation = self._finish(outcomes_of(sides.values())).confirmation
        if confirmation is None:
            return {}
        return {name: comparison for name, comparison in confirmation.comparisons().items() if name in sides}

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        conclusion = super().conclusion(outcomes, comparisons)
        statements = (*conclusion.statements, *borrowing_statements(comparisons))
        fresh_rounds = {name: tuple(self._fresh_rounds(outcomes)) for name, found in comparisons.items() if found.ratio}
        return conclusion.model_copy(update={"statements": statements, "fresh_rounds": fresh_rounds})

    def to_retry(self, outcomes: Outcomes, variants: Mapping[str, Variant]) -> set[Key]:
        again = super().to_retry(outcomes, variants)
        is_in_the_race = any(number not in self._fresh_rounds(outcomes) for _, number in again)
        return with_all_later_rounds(again, outcomes) if is_in_the_race else again

    @property
    def _kept_for_the_race(self) -> int:
        return min((self._trial_budget - 2 * self.record.repeats) // 5, _MOST_KEPT_FOR_THE_RACE)

    @property
    def _kept_for_the_end(self) -> int:
        return 2 * self.record.repeats + self._kept_for_the_race

    def _choice(self, outcomes: Outcomes) -> Choice | None:
        return self._finish(outcomes).choice

    def _fresh_rounds(self, outcomes: Outcomes) -> range:
        confirmation = self._finish(outcomes).confirmation
        return confirmation.numbers if confirmation else range(0)

    def _has_all_its_trials(self, side: VariantTrials, baseline: VariantTrials) -> bool:
        """Any of the confirmation's tests may be the last."""
        return len(side.measured) == len(side.trials) and len(baseline.measured) == len(baseline.trials)

    def _confirming_trials(self, outcomes: Outcomes) -> list[Trial]:
        if (self._base.name, FIRST_CONFIRMING_ROUND) not in outcomes and not self._finish(outcomes).pending:
            return super()._confirming_trials(outcomes)
        pending = self._finish(outcomes).pending
        return pending if self._affords(outcomes, len(pending)) else []

    def _finish(self, outcomes: Outcomes) -> _Finish:
        finish = _Finish(self._choice_by_the_search(outcomes))
        if finish.choice is None:
            return finish
        rules = self.rules(FALSE_VERDICT_RATE)
        rounds = Rounds(self, outcomes)
        try:
            # The baseline goes first, to show how a point should learn. With no race, that begins the confirmation.
            Rounds(self, outcomes).run([self._base], [FIRST_CONFIRMING_ROUND])
            searched = sum(number < FIRST_CONFIRMING_ROUND for _, number in outcomes)
            spare_trials = min(self._trial_budget - searched - 1 - 2 * self.record.repeats, _MOST_TRIALS_OF_A_RACE)
            if self.most_chip_hours():  # Only what was kept for the race is sure to be left.
                spare_trials = min(spare_trials, self._kept_for_the_race - 1)
            entrants = {point.name: point for point in (finish.choice.best, *finish.choice.rivals)}
            race = Race(rounds, list(entrants.values()), rules, self.record.repeats, spare_trials)
            race.run()
            best_first = [entrants[row.variant] for row in race.ranking()] or [finish.choice.best]
            # One failure in the confirmation would leave the tuning with no gain.
            never_failed = [point for point in best_first if not any(map(failed_by_itself, rounds.side(point).trials))]
            finish.choice = finish.choice._replace(best=(never_failed or best_first)[0])
            pair = (finish.choice.best, self._base)
            finish.confirmation = Confirmation(rounds, [pair], rules, self.record.repeats, _has_a_failure, _SHARES)
            finish.confirmation.run()
        except Pending as pending:
            finish.pending = pending.trials
        return finish


def _has_a_failure(side: VariantTrials, baseline: VariantTrials) -> bool:
    """No gain is claimed after a failure, so further trials would be wasted."""
    return len(side.measured) < len(side.trials) or len(baseline.measured) < len(baseline.trials)
