"""This strategy is `repeats: auto`, which stops measuring a variant once its verdict is settled."""

import contextlib
from collections.abc import Mapping

from benchmarks.experiments.confirmation import Confirmation, rounds_to_expect
from benchmarks.experiments.replay import Pending
from benchmarks.experiments.rounds import Rounds
from benchmarks.experiments.trials import outcomes_of, sides_of
from benchmarks.experiments.wording import borrowing_statements
from benchmarks.loop.conclusion import Conclusion
from benchmarks.loop.strategy import Strategy
from benchmarks.measure.outcomes import Outcomes
from benchmarks.planning.trials import Trial
from benchmarks.store.records import Experiment, Past
from benchmarks.verdicts.borrowing import NoisePool
from benchmarks.verdicts.compare import Comparison, VariantTrials
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE
from benchmarks.verdicts.ranking import ranking


class Frugal(Strategy):
    """This strategy runs each variant and its baseline until their verdict is settled or the rounds are used up."""

    adaptive = True
    borrows_noise = True

    @property
    def gives_up(self) -> bool:
        return True

    def earlier_experiment(self) -> Experiment:
        return Experiment(kind="sequential")

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        try:
            self._confirmation(outcomes).run(also_running=self.record.variants)
        except Pending as pending:
            return pending.trials
        return []

    def expected_trials(self, noise: float) -> int:
        variants = self.record.variants
        compared = sum(variant.baseline is not None for variant in variants)
        from_history = self.record.past.get(variants[0].kind_of_trial, Past()).degrees_of_freedom
        from_other_variants = max(len(variants) - 2, 0)
        rules = self.rules(FALSE_VERDICT_RATE / max(compared, 1))
        return len(variants) * rounds_to_expect(noise, from_history + from_other_variants, rules, self.record.repeats)

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        confirmation = self._confirmation(outcomes_of(sides.values()))
        with contextlib.suppress(Pending):
            confirmation.run(also_running=self.record.variants)
        return confirmation.comparisons()

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        conclusion = super().conclusion(outcomes, comparisons)
        statements = (*conclusion.statements, *borrowing_statements(comparisons))
        sides = sides_of(self.record.variants, outcomes).values()
        ranked = ranking(sides, self.rules(FALSE_VERDICT_RATE), NoisePool(sides, self.record.past))
        return conclusion.model_copy(update={"statements": statements, "ranking": tuple(ranked)})

    def _confirmation(self, outcomes: Outcomes) -> Confirmation:
        by_name = {variant.name: variant for variant in self.record.variants}
        pairs = [(variant, by_name[variant.baseline]) for variant in self.record.variants if variant.baseline]
        return Confirmation(Rounds(self, outcomes), pairs, self.rules(FALSE_VERDICT_RATE), self.record.repeats)
