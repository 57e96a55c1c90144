"""`flags tune`: try points once each (round 1), then confirm the best against the baseline in fresh rounds.

The best of many noisy trials always looks good. So the verdict takes nothing from the search.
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
from benchmarks.experiments.space import Space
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
from benchmarks.verdicts.compare import Comparison, Rules, VariantTrials, compare
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE

DEFAULT_TRIALS = 30
_MOST_TRIALS = 1_000
_SEARCH_ROUND = 1
_RUN_KEYS = {"repeats", "max_repeats", "margin", "loss_tolerance", "max_parallel", "max_chips", "models"}
"""The winner's recipe keeps these, which no variant holds."""


def design(
    plan: Plan, libtpu: str | None = None, output: str | None = None, say: Callable[[str], None] = lambda _: None
) -> tuple[Plan, Experiment]:
    """`libtpu` screens the points, and `output` is where the winner's recipe is to go."""
    base, tune, repeats = only_variant(plan, "tune"), plan.recipe.tune, rounds_for_a_verdict(plan, "tune")
    base = base.model_copy(update={"name": "baseline" + " (stand-in)" * base.stand_in})
    Space(tune, base).check()
    if _budget(tune) <= 2 * repeats:
        raise InputError(
            f"tune.trials is {_budget(tune)}, and confirming the winner takes {2 * repeats} by itself. Raise it, or "
            "lower `repeats`."
        )
    if tune.params and trainer_of(base).runs_users_command:
        say("Warning: unless the command logs tokens per second, points are compared by step time alone.")
    if tune.use_compiler and (caveat := Screen(base, True, libtpu).caveat()):
        say(f"Warning: {caveat}")
    options = {
        "tune": tune.model_dump(mode="json", exclude_defaults=True),
        "run_keys": plan.recipe.model_dump(mode="json", include=_RUN_KEYS, exclude_defaults=True),
        "libtpu": libtpu,
        "output": output,
    }
    return replace(plan, variants=[base], repeats=repeats), Experiment(kind="tune", options=options)


class Tuning(Strategy):
    adaptive = True
    tracked = False
    amendable = ("libtpu", "output")

    def __init__(self, record: RunRecord) -> None:
        super().__init__(record)
        self._tune, self._base = Tune(**self.options["tune"]), record.variants[0]
        self._space = Space(self._tune, self._base)
        self._variants: dict[int, Variant] = {}

    def next_trials(self, outcomes: Outcomes) -> list[Trial]:
        """Return the next point, or else the confirmation. Only the search asks Optuna and the compiler."""
        if self._is_searching(outcomes):
            point = self._next_point(self._costs(outcomes))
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

    def most_chip_hours(self) -> float | None:
        return self._tune.chip_hours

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

    def most_trials(self) -> int:
        return min(_budget(self._tune), self._space.size + 2 * self.record.repeats)

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        fresh = {
            name: replace(side, trials=[trial for trial in side.trials if trial.round > _SEARCH_ROUND])
            for name, side in sides.items()
        }
        baseline = fresh.pop(self._base.name)
        rules = Rules(FALSE_VERDICT_RATE, self.record.margin, self.record.loss_tolerance)
        return {name: compare(side, baseline, rules) for name, side in fresh.items() if side.trials}

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        findings: dict[str, Any] = {"gain": False, "winner": None, "recipe": None, "trials": len(outcomes)}
        findings["chip_hours"] = sum(map(self._chip_hours, outcomes.values()))
        if not self.is_finished(outcomes):
            return _sentence("The tuning has not finished.", findings, ok=True)
        best, tried = self._best(outcomes), len(self._costs(outcomes))
        if not best:
            return _sentence(f"No gain: of {counted(tried, 'point')} tried, none succeeded.", findings, ok=False)
        comparison = comparisons.get(best.name)
        subject = f"{best.name}, the best of {tried} tried,"
        if any(failed_by_itself(it) for (_, number), it in outcomes.items() if number > _SEARCH_ROUND):
            return _sentence(f"No gain is claimed: a trial failed while {subject} was confirmed.", findings, ok=False)
        confirming = sum(it.state == "succeeded" for (_, number), it in outcomes.items() if number > _SEARCH_ROUND)
        if not comparison or comparison.ci95[0] is None or confirming < 2 * self.record.repeats:
            return _sentence(f"No gain is claimed: too few trials could confirm {best.name}.", findings, ok=False)
        low, high = (f"{(bound or 1) - 1:+.1%}" for bound in comparison.ci95)
        change = f"{(comparison.ratio or 1) - 1:+.1%} chip time on fresh trials (95% interval {low} to {high})"
        if comparison.verdict != "faster":
            return _sentence(f"No real gain: {subject} takes {change}. Keep the recipe as it is.", findings, ok=True)
        recipe = recipe_for(best, f"{self.record.name}-tuned", self.options["run_keys"])
        findings |= {"gain": True, "winner": {"variant": best.name, "settings": best.axes}, "recipe": recipe}
        return _gain(f"A gain: {subject} takes {change}.", best, comparison, findings)

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self._base, self._tune.use_compiler, self.options["libtpu"])

    def _next_point(self, costs: Mapping[int, float]) -> Variant | None:
        known, refusals = [it.facts() for it in (self._base, *map(self._variant, costs))], list[str]()
        for variant in map(self._variant, proposals(self._space, costs, self.record.id)):
            if variant.facts() not in known:
                if not (refusal := self._screen.refusal(variant)):
                    return variant
                refusals.append(refusal)
                if self._screen.is_worn_out:
                    break
        if not costs:
            why = f"are refused. For example: {refusals[0]}" if refusals else "are the same as the baseline."
            raise InputError(f"tune: there is nothing to try, since all points looked at {why}")
        return None

    def _costs(self, outcomes: Outcomes) -> dict[int, float]:
        """By point, in the order tried. A point that broke the run costs infinitely much."""
        search = sorted(
            (summary for (_, number), summary in outcomes.items() if number == _SEARCH_ROUND),
            key=lambda summary: (summary.ended or 0, summary.variant),
        )
        measured = [it for it in search if it.state == "succeeded"]
        by_tokens = all(it.tokens_per_s_per_chip for it in measured)
        costs = {it.variant: 1 / (it.tokens_per_s_per_chip or 1) if by_tokens else it.step_time_s for it in measured}
        return {Space.point_named(it.variant): costs.get(it.variant) or math.inf for it in search}

    def _best(self, outcomes: Outcomes) -> Variant | None:
        chosen = (name for name, number in outcomes if number > _SEARCH_ROUND and name != self._base.name)
        if name := next(chosen, None):
            return self._variant(Space.point_named(name))
        costs = {point: cost for point, cost in self._costs(outcomes).items() if cost < math.inf}
        return self._variant(min(costs, key=costs.__getitem__)) if costs else None

    def _affords(self, outcomes: Outcomes, trials: int) -> bool:
        """Each trial to come is taken to last as long as the longest so far."""
        spent = [self._chip_hours(summary) for summary in outcomes.values()]
        in_hours = sum(spent) + trials * max(spent, default=0) <= (self._tune.chip_hours or math.inf)
        return in_hours and len(outcomes) + trials <= _budget(self._tune)

    def _chip_hours(self, trial: Summary) -> float:
        return self._base.chips * trial.elapsed_s / 3600

    def _variant(self, point: int) -> Variant:
        if point not in self._variants:
            self._variants[point] = self._space.variant(point)
        return self._variants[point]


def _budget(tune: Tune) -> int:
    return tune.trials or (_MOST_TRIALS if tune.chip_hours else DEFAULT_TRIALS)


def _confirmation(outcomes: Outcomes) -> list[Summary]:
    """Return the finished trials that came after the search."""
    return [summary for summary in outcomes.values() if summary.round > _SEARCH_ROUND]


def _sides(variants: Mapping[str, Variant], outcomes: Outcomes) -> dict[str, VariantTrials]:
    sides = {}
    for name, variant in variants.items():
        trials = [outcomes[key] for key in sorted(outcomes) if key[0] == name]
        sides[name] = VariantTrials(variant, trials)
    return sides


def _sentence(text: str, findings: dict[str, Any], *, ok: bool) -> Conclusion:
    return Conclusion(ok=ok, statements=(Statement(text=text),), summary=(text,), findings=findings)


def _gain(text: str, winner: Variant, comparison: Comparison, findings: dict[str, Any]) -> Conclusion:
    choices = tuple(f"{name}: {_value_text(value)}" for name, value in winner.axes.items())
    statements = [Statement(text=text, items=choices)]
    summary = [text, *(f"{choice}." for choice in choices)]
    if comparison.loss_departs:
        caution = "Its loss departs from the baseline's. Make sure that this is expected before you use it."
        statements.append(Statement(text=caution))
        summary.append(caution)
    return Conclusion(ok=True, statements=tuple(statements), summary=tuple(summary), findings=findings)


def _value_text(value: Any) -> str:
    if value is None:
        return "left out"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)
