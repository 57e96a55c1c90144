"""This strategy is `goal: best`. It races the variants, and then measures the winner anew.

The best of several noisy figures always looks too good, so the winner's figure uses no trial of the race.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

from benchmarks.experiments.best_point import loss_objection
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
from benchmarks.verdicts.sides import failed_by_itself

_FRESH_TRIALS = 2
"""The winner gets one more if these two differ by more than the margin."""
_MOST_WINNERS = 3
"""If a winner proves unfit in its fresh trials, the others race again, until so many have been measured anew."""
_FAILURES_THAT_BAR = 2
"""One failure may be chance."""
_MOST_NAMES = 5


@dataclass
class _Standing:
    """How far the run has come."""

    rounds: Rounds
    race: Race
    unfit: dict[str, str] = field(default_factory=dict)
    """Why each variant that won a race may not be the winner, by its name."""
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
        return super().most_trials() + min(_MOST_WINNERS, len(self.record.variants)) * (_FRESH_TRIALS + 1)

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
        raced = race.ranking()
        ranking = _in_light_of(fresh, standing, raced, self.record.margin)
        rivals = [row.variant for row in ranking[1:] if row.could_be_best]
        is_contradicted = ranking != raced
        is_fit = leader.name not in standing.unfit
        is_decided = race.is_decided and is_fit and not is_contradicted
        sentences = [self._headline(leader, ranking, rivals, is_decided, standing), _fresh_sentence(fresh, standing)]
        if is_contradicted:
            sentences.append("That is worse than it did in the race, by more than the margin.")
        sentences += self._about_the_loss(leader, standing)
        sentences += self._how_it_went(standing, ranking)
        best: dict[str, Any] = {
            "variant": leader.name,
            "settings": leader.axes,
            "decided": is_decided,
            "fresh_rounds": [trial.round for trial in fresh.measured],
            "screened": race.screened_out,
            "borrowed_noise": race.borrowed[-1].model_dump(mode="json") if race.borrowed else None,
        }
        return Conclusion(
            ok=is_fit and len(fresh.measured) == len(fresh.trials),
            statements=tuple(Statement(text=text) for text in sentences),
            summary=tuple(sentences),
            findings={"best": best},
            ranking=tuple(ranking),
            fresh_rounds={leader.name: tuple(standing.fresh_rounds)} if fresh.measured else {},
        )

    def _standing(self, outcomes: Outcomes) -> _Standing:
        rounds = Rounds(self, outcomes)
        standing = _Standing(rounds, self._race(rounds, barred=()))
        try:
            self._run(standing)
        except Pending as pending:
            standing.pending = pending.trials
        return standing

    def _race(self, rounds: Rounds, barred: Sequence[str]) -> Race:
        variants = self.record.variants
        rules = self.rules(FALSE_VERDICT_RATE)
        return Race(rounds, variants, rules, self.record.repeats, loss_reference=variants[0], barred=barred)

    def _run(self, standing: _Standing) -> None:
        """A further race begins with the trials that its entrants have had already."""
        while True:
            if self.options["drops"]:
                standing.race.run()
            else:
                standing.race.run_in_full()
            winner = standing.race.leader
            if winner is None:
                return
            self._measure_anew(winner, standing)
            fault = self._fault_of(winner, standing)
            if fault is None:
                return
            standing.unfit[winner.name] = fault
            others = [variant for variant in self.record.variants if variant.name not in standing.unfit]
            if len(standing.unfit) == _MOST_WINNERS or not any(standing.rounds.side(each).measured for each in others):
                return
            standing.race = self._race(standing.rounds, barred=list(standing.unfit))
            standing.fresh_rounds = range(0)

    def _fault_of(self, winner: Variant, standing: _Standing) -> str | None:
        """Return why a variant that has had its fresh trials may not win, if there is a reason."""
        side = standing.rounds.side(winner)
        failures = sum(bool(failed_by_itself(trial)) for trial in side.trials)
        if failures >= _FAILURES_THAT_BAR:
            return f"{failures} of its {len(side.trials)} trials failed"
        first = self.record.variants[0]
        fresh = standing.rounds.side(winner, standing.fresh_rounds)
        if winner.name != first.name and loss_objection(fresh, standing.rounds.side(first), self.record.loss_tolerance):
            return f"in fresh trials its loss departs from that of {first.name}"
        return None

    def _measure_anew(self, winner: Variant, standing: _Standing) -> None:
        first_round = standing.rounds.last + 1
        standing.fresh_rounds = range(first_round, first_round + _FRESH_TRIALS)
        standing.rounds.run([winner], standing.fresh_rounds)
        logs = standing.rounds.side(winner, standing.fresh_rounds).log_costs
        if self._fault_of(winner, standing):
            return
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
        if leader.name in standing.unfit:
            return f"No variant is shown to be the best. {leader.name} ranks first {place}."
        if is_decided and not rivals:
            return f"{leader.name} is the best {place}."
        if is_decided:
            margin = f"{self.record.margin * 100:g}%"
            return f"{leader.name} is the best {place}, or within {margin} of it: {_names(rivals)} could still be best."
        sentence = f"{leader.name} ranks first {place}"
        if standing.pending and not standing.fresh_rounds:
            return f"{sentence}, but the race is not over."
        return f"{sentence}, but {_names(rivals)} could be the best." if rivals else f"{sentence}."

    def _about_the_loss(self, leader: Variant, standing: _Standing) -> list[str]:
        first = self.record.variants[0]
        logs_a_loss = any(trial.loss is not None for trial in standing.rounds.side(leader).measured)
        if logs_a_loss and not standing.rounds.side(first).measured:
            return [f"Its loss was not checked, since the first variant, {first.name}, has no trial that succeeded."]
        return []

    def _how_it_went(self, standing: _Standing, ranking: list[Ranked]) -> list[str]:
        race = standing.race
        sentences = [f"{name} led the race, but cannot win: {fault}." for name, fault in standing.unfit.items()]
        passed_over = [row.variant for row in ranking[1:] if row.ratio_to_best < 1 and not row.could_be_best]
        passed_over = [name for name in passed_over if name not in standing.unfit]
        if passed_over:
            first = self.record.variants[0].name
            sentences.append(
                f"Passed over for a caveat, or for a loss that departs from that of {first}: {_names(passed_over)}."
            )
        ranked = {row.variant for row in ranking}
        unranked = [standing.rounds.side(variant) for variant in self.record.variants if variant.name not in ranked]
        never_measured = [side.variant.name for side in unranked if side.trials]
        if never_measured:
            sentences.append(f"Not ranked, since no trial of it was measured: {_names(never_measured)}.")
        never_tried = [side.variant.name for side in unranked if not side.trials]
        if never_tried:
            sentences.append(f"Not tried yet, and so could still be best: {_names(never_tried)}.")
        if race.screened_out:
            sentences.append(f"Left the race after one trial that was far behind: {_names(race.screened_out)}.")
        if race.borrowed:
            sentences.append(f"For the race, {borrowed_text(race.borrowed)}.")
        return sentences


def _in_light_of(fresh: VariantTrials, standing: _Standing, ranking: list[Ranked], margin: float) -> list[Ranked]:
    """If every fresh trial of the winner is much worse than its race, those that it then loses to could be the best."""
    winner = standing.rounds.side(fresh.variant)
    raced = [trial for trial in winner.measured if trial.round not in standing.fresh_rounds]
    if not (fresh.measured and raced):
        return ranking
    rule = cost_rule(winner.variant, winner.measured)
    worse_by = min(map(rule.cost, fresh.measured)) / geometric_mean(map(rule.cost, raced))
    if math.log(worse_by) <= margin:
        return ranking
    rows = []
    for row in ranking:
        beats_it_now = 1 <= row.ratio_to_best < worse_by and standing.race.is_sound(row.variant)
        rows.append(row.model_copy(update={"could_be_best": row.could_be_best or beats_it_now}))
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
