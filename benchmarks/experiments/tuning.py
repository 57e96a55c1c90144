"""This strategy is `flags tune`. It tries points once each, and then confirms the best one against the baseline.

The search is round 1, and the confirmation takes the later rounds. The best of many noisy trials always seems good,
so the verdict uses no trial of the search. Unless `repeats` is a number, raced_tuning.py changes the last stage.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from benchmarks.errors import InputError
from benchmarks.experiments.best_point import Choice, choose, loss_objection, steering_costs
from benchmarks.experiments.parts import only_variant, rounds_for_a_verdict
from benchmarks.experiments.proposals import proposals
from benchmarks.experiments.screening import Screen
from benchmarks.experiments.space import Space, point_of
from benchmarks.experiments.trials import began_under_first_release, sides_of
from benchmarks.experiments.tuned_recipe import recipe_for
from benchmarks.experiments.tuning_answer import change_text, gain, no_gain, with_budget_note, with_doubts
from benchmarks.experiments.winner_file import write_winner
from benchmarks.experiments.wording import is_chip_time
from benchmarks.listener import Listener
from benchmarks.loop.budget import MOST_KEPT_FOR_STOPPING
from benchmarks.loop.conclusion import Conclusion, stored_conclusion
from benchmarks.loop.strategy import Strategy, without_outcome
from benchmarks.measure.chip_hours import chip_hours
from benchmarks.measure.old_summaries import finished_trials
from benchmarks.measure.outcomes import Key, Outcomes, begun_trials
from benchmarks.planning.plan import Plan
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.spec.keys.experiments import Tune
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment, RunRecord, Summary
from benchmarks.store.runs import StoredRun
from benchmarks.text import counted
from benchmarks.trainers.registry import trainer_of
from benchmarks.verdicts.compare import Comparison, VariantTrials, compare
from benchmarks.verdicts.cost import cost_rule
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE
from benchmarks.verdicts.sides import failed_by_itself

DEFAULT_TRIALS = 30
_MOST_TRIALS = 1_000
_SEARCH_ROUND = 1
FIRST_CONFIRMING_ROUND = 2
_RUN_KEYS = {
    "repeats",
    "max_repeats",
    "margin",
    "loss_tolerance",
    "max_parallel",
    "max_chips",
    "share_allocation",
    "models",
}
"""The winner's recipe keeps these keys, which no variant holds."""


def design(
    plan: Plan, libtpu: str | None = None, output: str | None = None, warn: Callable[[str], None] = lambda _: None
) -> tuple[Plan, Experiment]:
    """Return the plan of a tuning, which holds only the baseline.

    `libtpu` is the version that screens the points, and `output` is the file for the winner's recipe.
    """
    base = only_variant(plan, "tune")
    base = base.model_copy(update={"name": "baseline (stand-in)" if base.stand_in else "baseline"})
    tune = plan.recipe.tune
    repeats = rounds_for_a_verdict(plan, "tune")
    Space(tune, base).check()
    if _trial_budget(tune) <= 2 * repeats:
        raise InputError(
            f"tune.trials is {_trial_budget(tune)}, and confirming the winner takes {2 * repeats} by itself. Raise it, "
            "or lower `repeats`."
        )
    if tune.params and trainer_of(base).runs_users_command and is_chip_time(base.settings.compared_metric):
        warn("unless the command logs tokens per second, points are compared by step time alone.")
    if tune.use_compiler:
        caveat = Screen(base, use_compiler=True, libtpu=libtpu).caveat()
        if caveat:
            warn(caveat)
    run_keys = plan.recipe.model_dump(mode="json", include=_RUN_KEYS, exclude_defaults=True)
    options = {
        "tune": tune.model_dump(mode="json", exclude_defaults=True),
        "run_keys": plan.secrets.with_placeholders(run_keys, set()),
        "libtpu": libtpu,
        "output": output,
    }
    kind = "tune" if isinstance(plan.recipe.repeats, int) else "raced_tune"
    return replace(plan, variants=[base], repeats=repeats), Experiment(kind=kind, options=options)


class Tuning(Strategy):
    """This strategy searches for as long as the budget still leaves room to confirm a winner."""

    adaptive = True
    tracked = False
    asks_for_every_retry = False
    has_an_answer_so_far = False
    amendable = ("libtpu", "output")

    def __init__(self, record: RunRecord) -> None:
        super().__init__(record)
        self._tune = Tune(**self.options["tune"])
        self._base = record.variants[0]
        self._space = Space(self._tune, self._base)
        self._variants: dict[int, Variant] = {}

    def next_trials(self, outcomes: Outcomes) -> list[Trial]:
        """Return the next point, or else the confirmation. Only the search asks Optuna and the compiler."""
        if self._is_searching(outcomes):
            costs = steering_costs(_costs(self._base, outcomes), _search(outcomes), self.record.loss_tolerance)
            point = self._next_point(costs)
            if point:
                return [Trial(point, _SEARCH_ROUND)]
        return self._confirming_trials(outcomes)

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        if self._is_searching(outcomes):
            return []
        return self._confirming_trials(outcomes)

    def is_finished(self, outcomes: Outcomes) -> bool:
        # A search that has budget left is never the end: if no point is left, the confirmation comes next.
        return not self._is_searching(outcomes) and not self._confirming_trials(outcomes)

    def most_trials(self) -> int:
        return min(self._trial_budget, self._space.size + 2 * self.record.repeats)

    def most_chip_hours(self) -> float | None:
        return self._tune.chip_hours or self.record.chip_hours

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        fresh_sides = {}
        for name, side in sides.items():
            fresh_trials = [trial for trial in side.trials if trial.round > _SEARCH_ROUND]
            fresh_sides[name] = replace(side, trials=fresh_trials)
        baseline = fresh_sides.pop(self._base.name)
        rules = self.rules(FALSE_VERDICT_RATE)
        return {name: compare(side, baseline, rules) for name, side in fresh_sides.items() if side.trials}

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        findings: dict[str, Any] = {
            "gain": False,
            "winner": None,
            "recipe": None,
            "trials": len(outcomes),
            "chip_hours": sum(map(self._chip_hours, outcomes.values())),
            "caveats": [],
            "passed_over": [],
        }
        if not self.is_finished(outcomes):
            return no_gain("The tuning has not finished.", findings, ok=True)

        choice = self._choice(outcomes)
        if choice is None:
            tried = counted(len(_search(outcomes)), "point")
            return no_gain(f"No gain: of {tried} tried, none succeeded.", findings, ok=False)
        comparison = comparisons.get(choice.best.name)
        conclusion = self._judge(choice, comparison, outcomes, findings)
        conclusion = with_doubts(conclusion, comparison.caveats if comparison else (), choice.passed_over)
        return with_budget_note(conclusion) if self._ran_out_of_chip_hours(outcomes) else conclusion

    def to_retry(self, outcomes: Outcomes, variants: Mapping[str, Variant]) -> set[Key]:
        """Once a point is being confirmed the search is over, and only the confirmation's pairs are run again."""
        failed = {key for key, trial in outcomes.items() if trial.state != "succeeded"}
        confirmation = {key for key, trial in outcomes.items() if trial.round > _SEARCH_ROUND}
        if any(name != self._base.name for name, _ in confirmation):
            failed_rounds = {round_number for _, round_number in failed}
            return {key for key in confirmation if key[1] in failed_rounds}
        # The baseline's trial marks the end of the search, so it goes too.
        return failed | confirmation if failed else set()

    def deliver(self, run: StoredRun, listener: Listener, keep_existing: bool = False) -> None:
        """Write the winner's recipe, if the tuning has confirmed a gain."""
        variants = run.variants()
        outcomes = finished_trials(run, begun_trials(run, variants), self.remeasures)
        stored = stored_conclusion(run, outcomes)
        if stored:
            findings = stored.conclusion.findings
        else:
            findings = self.conclusion(outcomes, self.comparisons(sides_of(variants.values(), outcomes))).findings
        if findings["gain"]:
            winner = variants[findings["winner"]["variant"]]
            write_winner(run.record, winner, findings["recipe"]["name"], listener, keep_existing)

    def _judge(
        self, choice: Choice, comparison: Comparison | None, outcomes: Outcomes, findings: dict[str, Any]
    ) -> Conclusion:
        """Return whether the confirmation shows a gain."""
        best = choice.best
        tried = len(_search(outcomes))
        subject = f"{best.name}, the best of {tried} tried,"
        if choice.passed_over:
            subject = f"{best.name}, the best sound point of {tried} tried,"
        fresh = {key: trial for key, trial in outcomes.items() if trial.round in self._fresh_rounds(outcomes)}
        side, baseline = sides_of([best, self._base], fresh).values()
        if any(map(failed_by_itself, [*side.trials, *baseline.trials])):
            return no_gain(f"No gain is claimed: a trial failed while {subject} was confirmed.", findings, ok=False)

        if not comparison or comparison.ci95[0] is None or not self._has_all_its_trials(side, baseline):
            return no_gain(f"No gain is claimed: too few trials could confirm {best.name}.", findings, ok=False)

        result = f"{subject} {change_text(comparison)}"
        if loss_objection(side, baseline, self.record.loss_tolerance):
            text = f"No gain is claimed: {result}, but its loss departs from the baseline's. Keep the recipe as it is."
            return no_gain(text, findings, ok=True)
        if comparison.verdict == "inconclusive" and comparison.caveats:
            return no_gain(f"No gain is claimed: {result}. That is inconclusive; see the caveats.", findings, ok=True)
        if comparison.verdict != "faster":
            return no_gain(f"No real gain: {result}. Keep the recipe as it is.", findings, ok=True)

        findings["gain"] = True
        findings["winner"] = {"variant": best.name, "settings": best.axes}
        findings["recipe"] = recipe_for(best, f"{self.record.name}-tuned", self.options["run_keys"])
        return gain(f"A gain: {result}.", best, comparison, findings)

    def _fresh_rounds(self, outcomes: Outcomes) -> range:
        """Return the rounds that confirm the chosen point."""
        return range(FIRST_CONFIRMING_ROUND, FIRST_CONFIRMING_ROUND + self.record.repeats)

    def _has_all_its_trials(self, side: VariantTrials, baseline: VariantTrials) -> bool:
        return len(side.measured) + len(baseline.measured) >= 2 * self.record.repeats

    @property
    def _trial_budget(self) -> int:
        return _trial_budget(self._tune)

    @property
    def _planned_chip_hours(self) -> float:
        """The confirmation must end before the run's own budget would stop it."""
        of_the_run = (self.record.chip_hours or math.inf) * (1 - MOST_KEPT_FOR_STOPPING)
        return min(self._tune.chip_hours or math.inf, of_the_run)

    @property
    def _kept_for_the_end(self) -> int:
        """The trials that the search must leave."""
        return 2 * self.record.repeats

    def _is_searching(self, outcomes: Outcomes) -> bool:
        if _confirmation(outcomes):
            return False
        if any(summary.state == "cancelled" for summary in outcomes.values()):
            return False
        return self._affords(outcomes, 1 + self._kept_for_the_end)

    def _ran_out_of_chip_hours(self, outcomes: Outcomes) -> bool:
        """Return whether the chip-hours ended the search, while points and trials were left."""
        search = {key: trial for key, trial in outcomes.items() if trial.round == _SEARCH_ROUND}
        trials_needed = 1 + self._kept_for_the_end
        has_points_left = len(search) < self._space.size - 1  # One point may be the baseline itself.
        has_trials_left = len(search) + trials_needed <= self._trial_budget
        if began_under_first_release(self.record):  # Its answer stays as it was given.
            return False
        return has_points_left and has_trials_left and not self._affords(search, trials_needed)

    def _confirming_trials(self, outcomes: Outcomes) -> list[Trial]:
        choice = self._choice(outcomes)
        if not _confirmation(outcomes) and not (choice and began_under_first_release(self.record)):
            # The baseline goes first, to show how a point should learn. If none succeeded, it shows if anything runs.
            return [Trial(self._base, FIRST_CONFIRMING_ROUND)] if self._affords(outcomes, 2 if choice else 1) else []
        if choice is None:
            return []
        best = choice.best
        for round_number in self._fresh_rounds(outcomes):
            pair = in_rounds(self.record.id, [self._base, best], [round_number])
            missing = without_outcome(pair, outcomes)
            if missing:
                return missing if self._affords(outcomes, len(missing)) else []
            if any(failed_by_itself(outcomes[trial.variant.name, round_number]) for trial in pair):
                break
        return []

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self._base, self._tune.use_compiler, self.options["libtpu"])

    def _next_point(self, costs: Mapping[int, float]) -> Variant | None:
        """Return the first proposal that is new and that no check refuses, or None if there is none."""
        already_tried = [self._base.facts()]
        already_tried += [self._variant(point).facts() for point in costs]
        refusals = []
        for point in proposals(self._space, costs, self.record.id):
            variant = self._variant(point)
            if variant.facts() in already_tried:
                continue
            refusal = self._screen.refusal(variant)
            if not refusal:
                return variant
            refusals.append(refusal)
            if self._screen.has_refused_too_many:
                break
        if costs:
            return None
        why = f"are refused. For example: {refusals[0]}" if refusals else "are the same as the baseline."
        raise InputError(f"tune: there is nothing to try, since all points looked at {why}")

    def _choice(self, outcomes: Outcomes) -> Choice | None:
        """Return the point to confirm, or None if none succeeded. Once it has a fresh trial, it stays the one."""
        choice = self._choice_by_the_search(outcomes)
        fresh_trials = [trial for trial in _confirmation(outcomes) if trial.variant != self._base.name]
        if fresh_trials:
            latest = max(fresh_trials, key=lambda trial: trial.ended or 0)
            if not choice or choice.best.name != latest.variant:
                return Choice(self._variant(point_of(latest.variant)))
        return choice

    def _choice_by_the_search(self, outcomes: Outcomes) -> Choice | None:
        search = _search(outcomes)
        costs = _costs(self._base, outcomes)
        succeeded = sorted((point for point in costs if costs[point] < math.inf), key=costs.__getitem__)
        points = [VariantTrials(self._variant(point), [search[point]]) for point in succeeded]
        reference = outcomes.get((self._base.name, FIRST_CONFIRMING_ROUND))

        if not points:
            return None
        if reference and not began_under_first_release(self.record):
            return choose(points, VariantTrials(self._base, [reference]), self.rules(FALSE_VERDICT_RATE))
        return Choice(points[0].variant)

    def _affords(self, outcomes: Outcomes, more_trials: int) -> bool:
        """Return whether the budget holds more trials, if each lasts as long as the longest so far."""
        if len(outcomes) + more_trials > self._trial_budget:
            return False
        spent = [self._chip_hours(summary) for summary in outcomes.values()]
        return sum(spent) + more_trials * max(spent, default=0) <= self._planned_chip_hours

    def _chip_hours(self, trial: Summary) -> float:
        if began_under_first_release(self.record):  # Its budget left out replaced tries, and counted waits.
            trial = trial.model_copy(update={"earlier_tries": (), "badput_s": {}})
        return chip_hours(trial, self._base.chips)

    def _variant(self, point: int) -> Variant:
        if point not in self._variants:
            self._variants[point] = self._space.variant(point).model_copy(update={"baseline": self._base.name})
        return self._variants[point]


def _trial_budget(tune: Tune) -> int:
    if tune.trials:
        return tune.trials
    return _MOST_TRIALS if tune.chip_hours else DEFAULT_TRIALS


def _search(outcomes: Outcomes) -> dict[int, Summary]:
    """Return the trial of each point of the search, in the order tried."""
    search = [summary for summary in outcomes.values() if summary.round == _SEARCH_ROUND]
    search.sort(key=lambda summary: (summary.ended or 0, summary.variant))
    return {point_of(summary.variant): summary for summary in search}


def _costs(base: Variant, outcomes: Outcomes) -> dict[int, float]:
    """Return the cost of each point of the search, in the order tried. A point that did not succeed costs infinity."""
    search = _search(outcomes)
    rule = cost_rule(base, search.values())
    costs = {}
    for point, summary in search.items():
        costs[point] = rule.cost(summary) if rule.has_cost(summary) else math.inf
    return costs


def _confirmation(outcomes: Outcomes) -> list[Summary]:
    """Return the finished trials that came after the search."""
    return [summary for summary in outcomes.values() if summary.round > _SEARCH_ROUND]
