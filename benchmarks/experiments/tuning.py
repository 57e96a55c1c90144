"""This strategy is `flags tune`. It tries points once each, and then confirms the best one against the baseline.

The search is round 1, and the confirmation takes the later rounds. The best of many noisy trials always seems good,
so the verdict uses no trial of the search.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from benchmarks.errors import InputError
from benchmarks.experiments.ablation import failed_by_itself
from benchmarks.experiments.parts import only_variant, rounds_for_a_verdict
from benchmarks.experiments.proposals import proposals
from benchmarks.experiments.screening import Screen
from benchmarks.experiments.space import Space, point_of
from benchmarks.experiments.tuned_recipe import recipe_for
from benchmarks.experiments.winner_file import write_winner
from benchmarks.listener import Listener
from benchmarks.loop.conclusion import Conclusion, Statement, stored_conclusion
from benchmarks.loop.strategy import Strategy, without_outcome
from benchmarks.measure.outcomes import Outcomes, begun_trials, final_summary
from benchmarks.planning.plan import Plan
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.spec.keys.experiments import Tune
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment, RunRecord, Summary
from benchmarks.store.runs import StoredRun
from benchmarks.text import counted
from benchmarks.trainers.registry import trainer_of
from benchmarks.verdicts.compare import Comparison, VariantTrials, compare
from benchmarks.verdicts.cost import cost_rule, is_measured
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE

DEFAULT_TRIALS = 30
_MOST_TRIALS = 1_000
_SEARCH_ROUND = 1
_RUN_KEYS = {"repeats", "max_repeats", "margin", "loss_tolerance", "max_parallel", "max_chips", "models"}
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
    if tune.params and trainer_of(base).runs_users_command:
        warn("unless the command logs tokens per second, points are compared by step time alone.")
    if tune.use_compiler:
        caveat = Screen(base, use_compiler=True, libtpu=libtpu).caveat()
        if caveat:
            warn(caveat)
    options = {
        "tune": tune.model_dump(mode="json", exclude_defaults=True),
        "run_keys": plan.recipe.model_dump(mode="json", include=_RUN_KEYS, exclude_defaults=True),
        "libtpu": libtpu,
        "output": output,
    }
    return replace(plan, variants=[base], repeats=repeats), Experiment(kind="tune", options=options)


class Tuning(Strategy):
    """This strategy searches for as long as the budget still leaves room to confirm a winner."""

    adaptive = True
    tracked = False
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
            point = self._next_point(_costs(outcomes))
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
        return min(_trial_budget(self._tune), self._space.size + 2 * self.record.repeats)

    def most_chip_hours(self) -> float | None:
        return self._tune.chip_hours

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
        }
        if not self.is_finished(outcomes):
            return _no_gain("The tuning has not finished.", findings, ok=True)

        best = self._best(outcomes)
        tried = len(_costs(outcomes))
        if best is None:
            return _no_gain(f"No gain: of {counted(tried, 'point')} tried, none succeeded.", findings, ok=False)

        subject = f"{best.name}, the best of {tried} tried,"
        confirmation = _confirmation(outcomes)
        if any(map(failed_by_itself, confirmation)):
            return _no_gain(f"No gain is claimed: a trial failed while {subject} was confirmed.", findings, ok=False)

        comparison = comparisons.get(best.name)
        succeeded = sum(trial.state == "succeeded" for trial in confirmation)
        if not comparison or comparison.ci95[0] is None or succeeded < 2 * self.record.repeats:
            return _no_gain(f"No gain is claimed: too few trials could confirm {best.name}.", findings, ok=False)

        low, high = comparison.ci95
        change = f"{_percent(comparison.ratio)} chip time on fresh trials"
        change += f" (95% interval {_percent(low)} to {_percent(high)})"
        if comparison.verdict != "faster":
            return _no_gain(f"No real gain: {subject} takes {change}. Keep the recipe as it is.", findings, ok=True)

        findings["gain"] = True
        findings["winner"] = {"variant": best.name, "settings": best.axes}
        findings["recipe"] = recipe_for(best, f"{self.record.name}-tuned", self.options["run_keys"])
        return _gain(f"A gain: {subject} takes {change}.", best, comparison, findings)

    def deliver(self, run: StoredRun, listener: Listener, keep_existing: bool = False) -> None:
        """Write the winner's recipe, if the tuning has confirmed a gain."""
        variants = run.variants()
        outcomes = {}
        for key, trial in begun_trials(run, variants).items():
            summary = final_summary(run, trial)
            if summary:
                outcomes[key] = summary

        stored = stored_conclusion(run, outcomes)
        if stored:
            findings = stored.conclusion.findings
        else:
            findings = self.conclusion(outcomes, self.comparisons(_sides(variants, outcomes))).findings
        if findings["gain"]:
            winner = variants[findings["winner"]["variant"]]
            write_winner(run.record, winner, findings["recipe"]["name"], listener, keep_existing)

    def _is_searching(self, outcomes: Outcomes) -> bool:
        if _confirmation(outcomes):
            return False
        if any(summary.state == "cancelled" for summary in outcomes.values()):
            return False
        return self._affords(outcomes, 1 + 2 * self.record.repeats)

    def _confirming_trials(self, outcomes: Outcomes) -> list[Trial]:
        first_round = _SEARCH_ROUND + 1
        best = self._best(outcomes)
        if best is None:
            # No point has succeeded. One trial tells whether the recipe itself runs.
            if _confirmation(outcomes) or not self._affords(outcomes, 1):
                return []
            return [Trial(self._base, first_round)]
        for round_number in range(first_round, first_round + self.record.repeats):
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

    def _best(self, outcomes: Outcomes) -> Variant | None:
        """Return the point that is being confirmed, or else the cheapest one that succeeded."""
        for trial in _confirmation(outcomes):
            if trial.variant != self._base.name:
                return self._variant(point_of(trial.variant))
        costs = {point: cost for point, cost in _costs(outcomes).items() if cost < math.inf}
        if not costs:
            return None
        return self._variant(min(costs, key=lambda point: costs[point]))

    def _affords(self, outcomes: Outcomes, more_trials: int) -> bool:
        """Return whether the budget holds more trials, if each lasts as long as the longest so far."""
        if len(outcomes) + more_trials > _trial_budget(self._tune):
            return False
        spent = [self._chip_hours(summary) for summary in outcomes.values()]
        return sum(spent) + more_trials * max(spent, default=0) <= (self._tune.chip_hours or math.inf)

    def _chip_hours(self, trial: Summary) -> float:
        return self._base.chips * trial.elapsed_s / 3600

    def _variant(self, point: int) -> Variant:
        if point not in self._variants:
            self._variants[point] = self._space.variant(point)
        return self._variants[point]


def _trial_budget(tune: Tune) -> int:
    if tune.trials:
        return tune.trials
    return _MOST_TRIALS if tune.chip_hours else DEFAULT_TRIALS


def _costs(outcomes: Outcomes) -> dict[int, float]:
    """Return the cost of each point of the search, in the order tried. A point that did not succeed costs infinity."""
    search = [summary for summary in outcomes.values() if summary.round == _SEARCH_ROUND]
    search.sort(key=lambda summary: (summary.ended or 0, summary.variant))
    rule = cost_rule(search)
    costs = {}
    for summary in search:
        costs[point_of(summary.variant)] = rule.cost(summary) if is_measured(summary) else math.inf
    return costs


def _confirmation(outcomes: Outcomes) -> list[Summary]:
    """Return the finished trials that came after the search."""
    return [summary for summary in outcomes.values() if summary.round > _SEARCH_ROUND]


def _sides(variants: Mapping[str, Variant], outcomes: Outcomes) -> dict[str, VariantTrials]:
    trials: dict[str, list[Summary]] = {name: [] for name in variants}
    for (name, _), summary in sorted(outcomes.items()):
        trials[name].append(summary)
    return {name: VariantTrials(variant, trials[name]) for name, variant in variants.items()}


def _no_gain(text: str, findings: dict[str, Any], *, ok: bool) -> Conclusion:
    return Conclusion(ok=ok, statements=(Statement(text=text),), summary=(text,), findings=findings)


def _gain(text: str, winner: Variant, comparison: Comparison, findings: dict[str, Any]) -> Conclusion:
    choices = tuple(f"{name}: {_value_text(value)}" for name, value in winner.axes.items())
    statements = [Statement(text=text, items=choices)]
    summary = [text]
    summary += [f"{choice}." for choice in choices]
    if comparison.loss_departs:
        caution = "Its loss departs from the baseline's. Make sure that this is expected before you use it."
        statements.append(Statement(text=caution))
        summary.append(caution)
    return Conclusion(ok=True, statements=tuple(statements), summary=tuple(summary), findings=findings)


def _percent(ratio: float | None) -> str:
    return f"{(ratio or 1) - 1:+.1%}"


def _value_text(value: Any) -> str:
    if value is None:
        return "left out"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)
