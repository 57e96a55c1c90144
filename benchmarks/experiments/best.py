"""This strategy is `goal: best`. It races the variants, and then measures the winner anew.

The best of several noisy figures always looks too good, so the winner's figure uses no trial of the race.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

from benchmarks.experiments.race import Race
from benchmarks.experiments.replay import Pending
from benchmarks.experiments.rounds import Rounds, with_all_later_rounds
from benchmarks.experiments.wording import borrowed_text, is_chip_time, metric_text
from benchmarks.loop.conclusion import Conclusion, Statement
from benchmarks.loop.strategy import Strategy
from benchmarks.measure.outcomes import Key, Outcomes
from benchmarks.planning.trials import Trial
from benchmarks.spec.variant import Variant
from benchmarks.text import counted, figure
from benchmarks.verdicts.compare import Comparison, VariantTrials
from benchmarks.verdicts.cost import BY_STEP_TIME, cost_rule
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE
from benchmarks.verdicts.ranking import Ranked

_FRESH_TRIALS = 2
"""The winner gets one more if these two differ by more than the margin."""
_MOST_NAMES = 5


@dataclass
class _Standing:
    """How far the run has come."""

    rounds: Rounds
    race: Race
    fresh_rounds: range = range(0)
    pending: list[Trial] = field(default_factory=list)


class Best(Strategy):
    """This strategy finds the best variant. With a fixed `repeats` it drops none on the way."""

    adaptive = True
    borrows_noise = True
    asks_for_every_retry = False

    @property
    def gives_up(self) -> bool:
        return True

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        return self._standing(outcomes).pending

    def most_trials(self) -> int:
        return super().most_trials() + _FRESH_TRIALS + 1

    def expected_trials(self, noise: float) -> int:
        """This supposes that the variants are spread evenly over 4%."""
        count = len(self.record.variants)
        if not self.options["drops"]:
            return super().most_trials() + _FRESH_TRIALS
        with_a_second_trial = max(min(noise * 10 / 0.04, 1) * count, min(count, 5))
        close = max(min(noise * 4 / 0.04, 1) * count, 2)
        later_rounds = min(max((noise * 4 / max(self.record.margin, noise)) ** 2 - 1, 0), self.record.repeats - 2)
        return count + round(with_a_second_trial + close * later_rounds) + _FRESH_TRIALS

    def to_retry(self, outcomes: Outcomes, variants: Mapping[str, Variant]) -> set[Key]:
        failed = {key for key, trial in outcomes.items() if trial.state != "succeeded"}
        return with_all_later_rounds(failed, outcomes)

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        """Return none, since the ranking takes the place of verdicts against baselines."""
        return {}

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        standing = self._standing(outcomes)
        race = standing.race
        leader = race.leader
        if leader is None:
            text = self._why_no_leader(standing)
            statements = (Statement(text=text),)
            return Conclusion(
                ok=bool(standing.pending), statements=statements, summary=(text,), findings={"best": None}
            )

        fresh = standing.rounds.side(leader, standing.fresh_rounds)
        ranking = _in_light_of(fresh, race.ranking(), standing.rounds.side(leader), self.record.margin)
        rivals = [row.variant for row in ranking[1:] if row.could_be_best]
        is_contradicted = rivals != [row.variant for row in race.ranking()[1:] if row.could_be_best]
        is_decided = race.is_decided and not is_contradicted
        sentences = [self._headline(leader, ranking, rivals, is_decided, standing), _fresh_sentence(fresh, standing)]
        if is_contradicted:
            sentences.append("That is worse than it did in the race, by more than the margin.")
        sentences += self._how_it_went(race, ranking, outcomes)
        best: dict[str, Any] = {
            "variant": leader.name,
            "settings": leader.axes,
            "decided": is_decided,
            "fresh_rounds": [trial.round for trial in fresh.measured],
            "screened": race.screened_out,
            "borrowed_noise": race.borrowed[-1].model_dump(mode="json") if race.borrowed else None,
        }
        return Conclusion(
            ok=len(fresh.measured) == len(fresh.trials),
            statements=tuple(Statement(text=text) for text in sentences),
            summary=tuple(sentences),
            findings={"best": best},
            ranking=tuple(ranking),
            fresh_rounds={leader.name: tuple(standing.fresh_rounds)} if fresh.measured else {},
        )

    def _standing(self, outcomes: Outcomes) -> _Standing:
        rounds = Rounds(self, outcomes)
        race = Race(rounds, self.record.variants, self.rules(FALSE_VERDICT_RATE), self.record.repeats)
        standing = _Standing(rounds, race)
        try:
            if self.options["drops"]:
                race.run()
            else:
                race.run_in_full()
            if race.leader:
                self._measure_anew(race.leader, standing)
        except Pending as pending:
            standing.pending = pending.trials
        return standing

    def _measure_anew(self, winner: Variant, standing: _Standing) -> None:
        first_round = standing.rounds.last + 1
        standing.fresh_rounds = range(first_round, first_round + _FRESH_TRIALS)
        standing.rounds.run([winner], standing.fresh_rounds)
        logs = standing.rounds.side(winner, standing.fresh_rounds).log_costs
        if len(logs) < _FRESH_TRIALS or max(logs) - min(logs) > self.record.margin:
            standing.fresh_rounds = range(first_round, first_round + _FRESH_TRIALS + 1)
            standing.rounds.run([winner], standing.fresh_rounds)

    def _why_no_leader(self, standing: _Standing) -> str:
        if any(standing.rounds.side(variant).measured for variant in self.record.variants):
            return (
                "No variant is best, since their costs cannot be compared. If their steps do different amounts of "
                "work, give each its `tokens_per_step`, or log tokens per second."
            )
        return "No variant has been measured yet." if standing.pending else "No variant is best: none was measured."

    def _headline(
        self, leader: Variant, ranking: list[Ranked], rivals: list[str], is_decided: bool, standing: _Standing
    ) -> str:
        place = f"of the {counted(len(ranking), 'variant')} measured, by {leader.settings.compared_metric.words}"
        if is_decided and not rivals:
            return f"{leader.name} is the best {place}."
        if is_decided:
            margin = f"{self.record.margin * 100:g}%"
            return f"{leader.name} is the best {place}, or within {margin} of it: {_names(rivals)} could still be best."
        sentence = f"{leader.name} ranks first {place}"
        if standing.pending and not standing.fresh_rounds:
            return f"{sentence}, but the race is not over."
        return f"{sentence}, but {_names(rivals)} could be the best." if rivals else f"{sentence}."

    def _how_it_went(self, race: Race, ranking: list[Ranked], outcomes: Outcomes) -> list[str]:
        sentences = []
        passed_over = [row.variant for row in ranking[1:] if row.ratio_to_best < 1 and not row.could_be_best]
        if passed_over:
            sentences.append(f"Passed over for a loss that departs, or for a caveat: {_names(passed_over)}.")
        if not race.is_sound(ranking[0].variant):
            sentences.append("Its loss departs from its baseline's. Make sure that this is expected before you use it.")
        ranked = {row.variant for row in ranking}
        never_measured = list(dict.fromkeys(name for name, _ in sorted(outcomes) if name not in ranked))
        if never_measured:
            sentences.append(f"Not ranked, since no trial of it was measured: {_names(never_measured)}.")
        if race.screened_out:
            sentences.append(f"After one trial that was far behind, {len(race.screened_out)} left the race.")
        if race.borrowed:
            sentences.append(f"For the race, {borrowed_text(race.borrowed)}.")
        return sentences


def _in_light_of(fresh: VariantTrials, ranking: list[Ranked], winner: VariantTrials, margin: float) -> list[Ranked]:
    """If every fresh trial of the winner is much worse than its race, those that it then loses to could be the best."""
    fresh_rounds = {trial.round for trial in fresh.trials}
    raced = [trial for trial in winner.measured if trial.round not in fresh_rounds]
    if not (fresh.measured and raced):
        return ranking
    rule = cost_rule(winner.variant, winner.measured)
    worse_by = min(map(rule.cost, fresh.measured)) / geometric_mean(map(rule.cost, raced))
    if math.log(worse_by) <= margin:
        return ranking
    rows = []
    for row in ranking:
        could_be_best = row.could_be_best or 1 <= row.ratio_to_best < worse_by
        rows.append(row.model_copy(update={"could_be_best": could_be_best}))
    return rows


def _fresh_sentence(fresh: VariantTrials, standing: _Standing) -> str:
    if not fresh.measured:
        yet = " yet" if standing.pending else ""
        return f"No fresh trial of it has succeeded{yet}, so its figures are those that picked it, and may flatter it."
    metric = fresh.variant.settings.compared_metric
    rule = BY_STEP_TIME if is_chip_time(metric) else cost_rule(fresh.variant, fresh.measured)
    values = [rule.figure(trial) or 0 for trial in fresh.measured]
    amount = f"{figure(geometric_mean(values))} ({figure(min(values))} to {figure(max(values))})"
    result = f"its mean step takes {amount} s" if is_chip_time(metric) else f"its {metric_text(metric)} is {amount}"
    sentence = f"In {counted(len(values), 'fresh trial')}, which did not pick it, {result}."
    failed = len(fresh.trials) - len(fresh.measured)
    return f"{sentence} Another {failed} did not succeed." if failed else sentence


def _names(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return "; ".join(names[:_MOST_NAMES]) + more
