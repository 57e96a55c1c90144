"""This strategy is `repeats: auto` as 0.1.0 had it. It resumes and reads such runs, and new ones use frugal.py.

Verdicts are tested only after certain rounds, the decision rounds. Each of them spends a share of the false-verdict
rate. So the intervals of all decision rounds hold the true ratio together, and it does no harm to stop at whichever
one settles the verdict.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchmarks.loop.strategy import Strategy, without_outcome
from benchmarks.measure.outcomes import Outcomes
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.spec.variant import Variant
from benchmarks.store.records import RunRecord
from benchmarks.verdicts.compare import Comparison, Rules, VariantTrials, compare, compare_costs
from benchmarks.verdicts.hopeless import is_hopeless
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE

_FIRST_DECISION_ROUND = 3


def decision_rounds(most_rounds: int) -> dict[int, float]:
    """Return the rounds after which verdicts are tested, each with its share of the false-verdict rate.

    Runs with no stored conclusion are read and resumed by this, so it must never change.
    """
    early_rounds = []
    round_number = _FIRST_DECISION_ROUND
    while round_number < most_rounds:
        early_rounds.append(round_number)
        round_number += max(round_number // 3, 1)
    if not early_rounds:
        return {most_rounds: 1}
    shares = dict.fromkeys(early_rounds, 0.5 / len(early_rounds))
    shares[most_rounds] = 0.5
    return shares


class Sequential(Strategy):
    """This strategy runs each variant and its baseline until their verdict is settled or the rounds are used up."""

    adaptive = True

    def __init__(self, record: RunRecord) -> None:
        super().__init__(record)
        self._shares = decision_rounds(record.repeats)
        self._compared = [variant for variant in record.variants if variant.baseline]

    @property
    def gives_up(self) -> bool:
        return True

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        running = self.record.variants
        unsettled = self._compared
        rounds_done = 0
        for last_round in self._shares:
            trials = in_rounds(self.record.id, running, range(rounds_done + 1, last_round + 1))
            missing = self.still_wanted(without_outcome(trials, outcomes), outcomes)
            if missing:
                return missing
            sides = _sides_up_to(running, outcomes, last_round)
            unsettled = self._still_unsettled(unsettled, sides, last_round)
            running = self._with_their_baselines(unsettled)
            rounds_done = last_round
        return []

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        comparisons = {}
        for variant in self._compared:
            assert variant.baseline
            comparisons[variant.name] = self._comparison(sides[variant.name], sides[variant.baseline])
        return comparisons

    def _still_unsettled(
        self, variants: Sequence[Variant], sides: Mapping[str, VariantTrials], last_round: int
    ) -> list[Variant]:
        unsettled = []
        for variant in variants:
            assert variant.baseline
            if not self._is_settled(sides[variant.name], sides[variant.baseline], last_round):
                unsettled.append(variant)
        return unsettled

    def _with_their_baselines(self, variants: Sequence[Variant]) -> list[Variant]:
        names = {variant.name for variant in variants}
        baselines = {variant.baseline for variant in variants}
        return [variant for variant in self.record.variants if variant.name in names or variant.name in baselines]

    def _comparison(self, side: VariantTrials, baseline: VariantTrials) -> Comparison:
        """Compare at the first decision round that settled the verdict, or else at the last one that was reached."""
        deciding_round = None
        for last_round in self._shares:
            if _has_finished(side, last_round) and _has_finished(baseline, last_round):
                deciding_round = last_round
                if self._is_settled(_up_to(side, last_round), _up_to(baseline, last_round), last_round):
                    break
        if deciding_round is None:
            so_far = compare(side, baseline, self._rules_at(min(self._shares)))
            hint = f"The first verdict comes after round {_FIRST_DECISION_ROUND}."
            return so_far.model_copy(update={"ci95": (None, None), "verdict": "inconclusive", "hint": hint})
        return compare(_up_to(side, deciding_round), _up_to(baseline, deciding_round), self._rules_at(deciding_round))

    def _is_settled(self, side: VariantTrials, baseline: VariantTrials, last_round: int) -> bool:
        comparison = compare_costs(side, baseline, self._rules_at(last_round))
        # With no ratio, a side has failed every time or the two cannot be compared. More trials would be wasted.
        return comparison.verdict != "inconclusive" or comparison.ratio is None

    def _rules_at(self, last_round: int) -> Rules:
        return self.rules(FALSE_VERDICT_RATE * self._shares[last_round] / len(self._compared))


def _sides_up_to(variants: Sequence[Variant], outcomes: Outcomes, last_round: int) -> dict[str, VariantTrials]:
    sides = {}
    for variant in variants:
        keys = [(variant.name, round_number) for round_number in range(1, last_round + 1)]
        trials = [outcomes[key] for key in keys if key in outcomes]  # A hopeless variant lacks its later rounds.
        sides[variant.name] = VariantTrials(variant, trials)
    return sides


def _up_to(side: VariantTrials, last_round: int) -> VariantTrials:
    return replace(side, trials=[trial for trial in side.trials if trial.round <= last_round])


def _has_finished(side: VariantTrials, last_round: int) -> bool:
    if is_hopeless(side.trials):
        return True
    return sum(trial.is_finished for trial in _up_to(side, last_round).trials) == last_round
