"""A race finds the best of several variants. After each round it drops those that can no longer win.

Unfinished runs are resumed by these rules, so other rules need another kind of experiment.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import quantiles

from benchmarks.experiments.best_point import loss_objection
from benchmarks.experiments.rounds import Rounds
from benchmarks.spec.variant import Variant
from benchmarks.verdicts.borrowing import FEWEST_DEGREES_OF_FREEDOM, NoisePool, survives_a_noisier_side
from benchmarks.verdicts.compare import Comparison, Rules, VariantTrials, compare_costs
from benchmarks.verdicts.cost import cost_rule
from benchmarks.verdicts.intervals import t_quantile
from benchmarks.verdicts.noise import TIMES_NOISIER, BorrowedNoise
from benchmarks.verdicts.outliers import outliers
from benchmarks.verdicts.ranking import Ranked, could_be_misjudged, could_beat, ranking

_FEWEST_THAT_SHOW_THE_NOISE = FEWEST_DEGREES_OF_FREEDOM + 2
"""Two variants that are compared borrow the noise of the others, each of which has one degree of freedom."""


class Race:
    """Runs rounds from the first on, until no rival can be better than the leader by more than the margin."""

    def __init__(
        self,
        rounds: Rounds,
        entrants: Sequence[Variant],
        rules: Rules,
        most_rounds: int,
        most_trials: float = math.inf,
        loss_reference: Variant | None = None,
        barred: Collection[str] = (),
    ) -> None:
        """`rules.alpha` is the chance of dropping the best variant. `most_trials` counts those after round 1.

        To win, an entrant must learn as `loss_reference` does. Those that are `barred` are only ranked, and last.
        """
        self._loss_reference = loss_reference
        self._barred = barred
        self._rounds = rounds
        self._entrants = {variant.name: variant for variant in entrants}
        self._rules = rules
        self._most_rounds = most_rounds
        self._trials_left = most_trials
        self._last_round = 0
        self._running = [name for name in self._entrants if name not in barred]
        self._beaten: set[str] = set()
        self.screened_out: list[str] = []
        """Those that were dropped after a single trial."""
        self.borrowed: list[BorrowedNoise] = []
        self.is_decided = False
        """Whether it ended with every rival beaten, or shown to be no better than the leader but for the margin."""

    def run(self) -> None:
        """Run the race to its end, which is at once if the entrants' costs cannot be compared."""
        self._run_round(self._running, 1)
        if min(len(self._entrants), self._trials_left) < 2 or self._are_incomparable():
            return
        self._run_second_round()
        while self.leader:
            self._drop_those_behind()
            self.is_decided = len(self._running) == 1
            if self.is_decided or self._last_round == self._most_rounds or len(self._running) > self._trials_left:
                return
            self._trials_left -= len(self._running)
            self._run_round(self._running, self._last_round + 1)

    def run_in_full(self) -> None:
        """Give every entrant all the rounds, and only then judge them."""
        self._last_round = self._most_rounds
        self._rounds.run(list(self._entrants.values()), range(1, self._most_rounds + 1))
        if self.leader:
            self._drop_those_behind()
            self.is_decided = len(self._running) == 1

    @property
    def leader(self) -> Variant | None:
        """The best so far of those that are still running. There is none if no cost can be compared."""
        ranked = self._best_first(self._running)
        return self._entrants[ranked[0]] if ranked else None

    def ranking(self) -> list[Ranked]:
        """Return the measured entrants with the leader first. Each ratio is of the rounds that both had."""
        leader = self.leader
        if leader is None:
            return []
        best = self._side(leader.name)
        rows = []
        for name in self._entrants:
            side = self._side(name)
            ratio = compare_costs(side, _in_rounds_of(best, side), self._rules).ratio
            if name != leader.name and ratio:
                rows.append(Ranked(variant=name, ratio_to_best=ratio, could_be_best=self._could_be_best(side, best)))
        rows.sort(key=lambda row: (not self.is_sound(row.variant), row.ratio_to_best))
        return [Ranked(variant=leader.name, ratio_to_best=1, could_be_best=True), *rows]

    def is_sound(self, name: str) -> bool:
        """Return whether the entrant is not barred, and learns as it should."""
        if name in self._barred:
            return False
        if self._loss_reference is None or name == self._loss_reference.name:
            return True
        return not loss_objection(self._side(name), self._side(self._loss_reference.name), self._rules.loss_tolerance)

    def _run_round(self, names: Sequence[str], number: int) -> None:
        self._last_round = number
        self._rounds.run([self._entrants[name] for name in names], [number])

    def _are_incomparable(self) -> bool:
        return self.leader is None and any(self._side(name).measured for name in self._running)

    def _run_second_round(self) -> None:
        """Give a second trial to all but those that are far behind. The second trials show how far that is."""
        best_first = self._best_first(self._running)
        waiting = [*best_first, *(name for name in self._running if name not in best_first)]
        chosen = self._not_screened_out(waiting)
        first = self._entrants[waiting[0]]
        if not self._rounds.noise_pool().noise_for(first, first):
            chosen = waiting[: max(len(waiting) // 2, _FEWEST_THAT_SHOW_THE_NOISE)]

        self._running = []
        while chosen := chosen[: int(min(self._trials_left, len(chosen)))]:
            self._trials_left -= len(chosen)
            self._running += chosen
            waiting = [name for name in waiting if name not in chosen]
            self._run_round(self._running, 2)
            chosen = self._not_screened_out(waiting)
        self.screened_out = waiting

    def _not_screened_out(self, names: Sequence[str]) -> list[str]:
        """A single slow trial says nothing if it stands apart from the field, or if trials are known to straggle."""
        leader = self.leader
        pool = self._rounds.noise_pool()
        if leader is None or len(self._entrants) < _FEWEST_THAT_SHOW_THE_NOISE:  # So few make no field.
            return list(names)
        apart = self._apart_from_the_field(leader)
        kept = []
        for name in names:
            is_far_behind = self._is_far_behind(self._side(name), self._side(leader.name), pool)
            if not is_far_behind or name in apart or pool.has_stragglers(self._entrants[name]):
                kept.append(name)
        return kept

    def _apart_from_the_field(self, leader: Variant) -> set[str]:
        """Return those whose first trial is an outlier among all first trials, by Tukey's fence."""
        firsts = [trial for name in self._entrants for trial in self._side(name).measured if trial.round == 1]
        if len(firsts) < _FEWEST_THAT_SHOW_THE_NOISE:
            return set()
        rule = cost_rule(leader, firsts)
        lower, _, upper = quantiles(map(rule.cost, firsts), method="inclusive")
        return {trial.variant for trial in firsts if rule.cost(trial) > upper + 1.5 * (upper - lower)}

    def _is_far_behind(self, side: VariantTrials, best: VariantTrials, pool: NoisePool) -> bool:
        """Return whether its best trial is behind the leader's worst, even if it is far noisier than the others."""
        noise = pool.noise_for(side.variant, best.variant)
        if not (noise and side.measured and best.measured):
            return False
        rule = cost_rule(best.variant, [*side.measured, *best.measured])
        gap = math.log(min(map(rule.cost, side.measured)) / max(map(rule.cost, best.measured)))
        chance_gap = t_quantile(noise.degrees_of_freedom, 0.95) * noise.noise * math.hypot(TIMES_NOISIER, 1)
        rounding = max(trial.step_time_resolution_s / (trial.step_time_s or 1) for trial in best.measured)
        if gap <= max(chance_gap, self._rules.margin, rounding):
            return False
        self.borrowed.append(noise)
        return True

    def _drop_those_behind(self) -> None:
        leader = self.leader
        assert leader
        best = self._side(leader.name)
        pool = self._rounds.noise_pool()
        rivals = [name for name in self._running if name != leader.name]
        self._running = [leader.name]
        for name in rivals:
            side = self._side(name)
            if self._is_beaten(side, best, pool):
                self._beaten.add(name)
            elif self._needs_another_round(side, best, pool):
                self._running.append(name)

    def _is_beaten(self, side: VariantTrials, best: VariantTrials, pool: NoisePool) -> bool:
        name = side.variant.name
        if not side.measured or (self.is_sound(best.variant.name) and not self.is_sound(name)):
            return True
        if (compare_costs(side, best, self._rules).ratio or 0) < 1 and not could_beat(side, best, self._rules):
            return True  # It measures better, and a caveat holds it back.
        if self._is_far_behind(side, best, pool):
            return True
        rules = replace(self._rules, alpha=self._rules.alpha / (len(self._entrants) - 1))
        borrowing = self._by_borrowed_noise(side, best, pool, rules)
        if borrowing and _lowest_ratio(borrowing) > 1 and survives_a_noisier_side(borrowing, rules.alpha, 0.9):
            return True
        return _lowest_ratio(compare_costs(side, best, rules)) > 1

    def _needs_another_round(self, side: VariantTrials, best: VariantTrials, pool: NoisePool) -> bool:
        """Return whether another round is worth its cost, for a rival that is not beaten."""
        borrowing = self._by_borrowed_noise(side, best, pool, self._rules)
        comparison = borrowing or compare_costs(side, best, self._rules)
        if not borrowing and self._last_round == 2 and (comparison.ratio or 1) > 1 + self._rules.margin:
            return True  # Two rounds alone seldom rule out even a clear loser.
        return _lowest_ratio(comparison) < 1 - self._rules.margin

    def _by_borrowed_noise(
        self, side: VariantTrials, best: VariantTrials, pool: NoisePool, rules: Rules
    ) -> Comparison | None:
        """Return their comparison by borrowed noise, if there is any, and if both sides agree with it."""
        noise = pool.noise_for(side.variant, best.variant)
        if noise is None:
            return None
        comparison = compare_costs(side, best, replace(rules, noise=noise))
        if comparison.ci95[0] is None:
            return None
        self.borrowed.append(noise)
        return comparison

    def _could_be_best(self, side: VariantTrials, best: VariantTrials) -> bool:
        name = side.variant.name
        if name in self._barred or (self.is_sound(best.variant.name) and not self.is_sound(name)):
            return False
        if name not in self._beaten and name not in self.screened_out:
            return True
        return could_be_misjudged(side, best, self._rules)

    def _best_first(self, names: Sequence[str]) -> list[str]:
        """Return those that have a cost. The ones whose loss is at fault come last."""
        sound = [name for name in names if self.is_sound(name)]
        best_first = []
        for group in (sound, [name for name in names if name not in sound]):
            best_first += [row.variant for row in ranking(map(self._side, group), self._rules)]
        return best_first

    def _side(self, name: str) -> VariantTrials:
        """Return the entrant's trials in the race. An outlier must not decide it, and is shown as a caveat."""
        side = self._rounds.side(self._entrants[name], range(1, self._last_round + 1))
        outlying_rounds = {outlier.trial.round for outlier in outliers(side)}
        return VariantTrials(side.variant, [trial for trial in side.trials if trial.round not in outlying_rounds])


def _lowest_ratio(comparison: Comparison) -> float:
    return comparison.ci95[0] or 0


def _in_rounds_of(side: VariantTrials, other: VariantTrials) -> VariantTrials:
    """Return the side's trials in the other's rounds, or all of them if they have no measured round in common."""
    rounds = {trial.round for trial in other.measured}
    shared = [trial for trial in side.measured if trial.round in rounds]
    return VariantTrials(side.variant, shared) if shared else side
