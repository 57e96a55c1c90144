"""`repeats: auto`: stop measuring a variant once its verdict is settled.

Verdicts are looked at only after set numbers of rounds, and each look spends a share of the false-verdict rate. So the
intervals of all looks hold the true ratio together, and it does no harm to stop at whichever one settles the verdict.
"""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.loop.strategy import Strategy
from benchmarks.measure.outcomes import Outcomes
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.store.records import RunRecord
from benchmarks.verdicts.compare import Comparison, Rules, VariantTrials, compare, compare_costs
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE


def looks(most_rounds: int) -> dict[int, float]:
    """The share of the false-verdict rate, by round. Stored runs are read by this, so it must never change."""
    early, rounds = [], 3
    while rounds < most_rounds:
        early.append(rounds)
        rounds += max(rounds // 3, 1)
    return {**{rounds: 0.5 / len(early) for rounds in early}, most_rounds: 0.5 if early else 1}


class Sequential(Strategy):
    adaptive = True

    def __init__(self, record: RunRecord) -> None:
        super().__init__(record)
        self._looks = looks(record.repeats)
        self._compared = [variant for variant in record.variants if variant.baseline]

    def next_trials(self, outcomes: Outcomes) -> list[Trial]:
        variants, unsettled, done = self.record.variants, self._compared, 0
        named = {variant.name: variant for variant in variants}
        for look in self._looks:
            trials = in_rounds(self.record.id, variants, range(done + 1, look + 1))
            if missing := [trial for trial in trials if (trial.variant.name, trial.round) not in outcomes]:
                return missing
            sides = {it.name: VariantTrials(it, [outcomes[it.name, n] for n in range(1, look + 1)]) for it in variants}
            unsettled = [it for it in unsettled if not self._settles(sides[it.name], sides[it.baseline or ""], look)]
            needed = {name for variant in unsettled for name in (variant.name, variant.baseline)}
            variants, done = [variant for name, variant in named.items() if name in needed], look
        return []

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        return {it.name: self._at_last_look(sides[it.name], sides[it.baseline or ""]) for it in self._compared}

    def _at_last_look(self, side: VariantTrials, baseline: VariantTrials) -> Comparison:
        reached = [look for look in self._looks if _has_finished(side, look) and _has_finished(baseline, look)]
        if not reached:
            early = {"ci95": (None, None), "verdict": "inconclusive", "hint": "The first verdict comes after round 3."}
            return compare(side, baseline, self._rules(min(self._looks))).model_copy(update=early)
        settling = (it for it in reached if self._settles(_up_to(side, it), _up_to(baseline, it), it))
        look = next(settling, reached[-1])
        return compare(_up_to(side, look), _up_to(baseline, look), self._rules(look))

    def _settles(self, side: VariantTrials, baseline: VariantTrials, look: int) -> bool:
        """With no ratio, a side has failed every time or the two cannot be compared, and more trials are wasted."""
        comparison = compare_costs(side, baseline, self._rules(look))
        return comparison.verdict != "inconclusive" or comparison.ratio is None

    def _rules(self, look: int) -> Rules:
        alpha = FALSE_VERDICT_RATE * self._looks[look] / len(self._compared)
        return Rules(alpha, self.record.margin, self.record.loss_tolerance)


def _up_to(side: VariantTrials, look: int) -> VariantTrials:
    return replace(side, trials=[trial for trial in side.trials if trial.round <= look])


def _has_finished(side: VariantTrials, look: int) -> bool:
    return sum(trial.is_finished for trial in _up_to(side, look).trials) == look
