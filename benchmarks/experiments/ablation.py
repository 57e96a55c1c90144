"""This strategy is `flags ablate`, which leaves out each flag or bundle in turn and compares with the full set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from benchmarks.experiments.ablation_answer import ablation_conclusion
from benchmarks.experiments.effects import effect_of
from benchmarks.experiments.parts import parts_of, require_parts, without
from benchmarks.experiments.sequential import Sequential
from benchmarks.experiments.together import AXIS, FULL_SET, Group, GroupResult, group_of
from benchmarks.experiments.trials import began_under_first_release, outcomes_of, sides_of
from benchmarks.loop.conclusion import Conclusion, Effect
from benchmarks.loop.strategy import Strategy, without_outcome
from benchmarks.measure.outcomes import Outcomes
from benchmarks.planning.plan import ENOUGH_REPEATS, Plan
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment, RunRecord
from benchmarks.verdicts.compare import Comparison, VariantTrials, compare
from benchmarks.verdicts.hopeless import is_hopeless

_FALSE_VERDICT_RATE_OF_GROUPS = 0.01
"""The last test has a small rate of its own, so that it does not widen the intervals of the single parts."""
_ANOTHER_REPEAT_PAST = (2, 4, 10, 25, 60)
"""Numbers of comparisons. The correction for more of them widens the intervals, and more repeats make up for it."""

ChangesProgram = Callable[[Variant, Sequence[Variant]], Mapping[str, bool | None]]
"""Given a full set and variants of it, it says by their names which of them compile to another program."""


def design(
    plan: Plan,
    by_bundle: bool = False,
    only: Sequence[str] = (),
    is_detached: bool = False,
    changes_program: ChangesProgram | None = None,
) -> tuple[Plan, Experiment]:
    """Return the plan of an ablation. Each cell of the matrix is the baseline of its own ablation."""
    require_parts(plan.variants, by_bundle, only)
    variants = []
    left_out = {}
    for cell in plan.variants:
        parts = parts_of(cell, by_bundle, only)
        if not parts:
            continue
        prefix = ""
        if len(plan.variants) > 1 or cell.stand_in:
            prefix = f"{cell.name}, "
        full = without(cell, (), name=f"{prefix}{FULL_SET}", axes={**cell.axes, AXIS: "nothing"}, baseline=None)
        variants.append(full)
        for part in parts:
            name = f"{prefix}without {part.label}"
            axes = {**cell.axes, AXIS: part.label}
            variants.append(without(cell, [part], name=name, axes=axes, baseline=full.name))
            left_out[name] = {"left_out": part.label, "flags": list(part.flags), "role": part.role}
    if plan.sequential:
        changes = _changes_of_every_cell(variants, changes_program) if changes_program else {}
        experiment = Experiment(kind="screen", options={"left_out": left_out, "changes_program": changes})
        return replace(plan, variants=variants), experiment
    options: dict[str, Any] = {"left_out": left_out, "sequential": False}
    if is_detached:
        options["detached"] = True
    repeats = plan.repeats if plan.recipe.repeats else enough_repeats(len(left_out))
    return replace(plan, variants=variants, repeats=repeats), Experiment(kind="ablate", options=options)


def _changes_of_every_cell(variants: Sequence[Variant], changes_program: ChangesProgram) -> dict[str, bool | None]:
    changes: dict[str, bool | None] = {}
    for full in variants:
        if not full.baseline:
            changes |= changes_program(full, [variant for variant in variants if variant.baseline == full.name])
    return changes


def enough_repeats(comparisons: int) -> int:
    """Return the repeats that find a 3% effect about four times in five, with 1% of noise between trials."""
    return ENOUGH_REPEATS + sum(comparisons > count for count in _ANOTHER_REPEAT_PAST)


class _LastTest(NamedTuple):
    group: Group
    rounds: range
    """These come after the planned rounds, so that the full set's trials in them are fresh."""

    def sides(self, sides: Mapping[str, VariantTrials]) -> tuple[VariantTrials, VariantTrials]:
        """Return this test's trials without the group, and those of the full set."""
        found = []
        for variant in (self.group.without_all, self.group.full):
            trials = sides[variant.name].trials if variant.name in sides else ()
            found.append(VariantTrials(variant, [trial for trial in trials if trial.round in self.rounds]))
        return found[0], found[1]


class Ablation(Strategy):
    """This strategy runs a fixed plan and ranks the effects. Then it leaves out together the parts that had none."""

    tracked = False
    amendable = ("detached",)

    @classmethod
    def of(cls, record: RunRecord) -> Strategy:
        assert record.experiment
        if record.experiment.options["sequential"]:
            return SequentialAblation(record)
        return Ablation(record)

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        planned = super().known_trials(self._of_planned_rounds(outcomes))
        if planned:
            return planned
        trials = []
        for test in self._last_tests(outcomes):
            trials += self._trials_left(test, outcomes)
        return trials

    def most_trials(self) -> int:
        if not self._makes_last_tests:
            return super().most_trials()
        baselines = [variant.baseline for variant in self.record.variants if variant.baseline]
        cells = sum(baselines.count(name) > 1 for name in set(baselines))
        return super().most_trials() + cells * 2 * self._rounds_of_a_last_test

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        comparisons = self._compare_singles(sides)
        tests = self._last_tests(outcomes_of(sides.values()), comparisons)
        for test in tests:
            rules = self.rules(_FALSE_VERDICT_RATE_OF_GROUPS / len(tests))
            comparisons[test.group.without_all.name] = compare(*test.sides(sides), rules)
        return comparisons

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        effects = self._effects(outcomes, comparisons)
        return ablation_conclusion(self.record, outcomes, effects, self._group_results(outcomes, comparisons))

    @property
    def _makes_last_tests(self) -> bool:
        """A detached plan is sent whole, and no client is there to choose more. One trial a side gives no verdict."""
        is_fixed = self.options.get("detached") or began_under_first_release(self.record)
        return not is_fixed and self.record.repeats > 1

    @property
    def _rounds_of_a_last_test(self) -> int:
        if self.options["sequential"]:
            return min(ENOUGH_REPEATS, self.record.repeats)
        return self.record.repeats

    def _of_planned_rounds(self, outcomes: Outcomes) -> Outcomes:
        return {key: trial for key, trial in outcomes.items() if trial.round <= self.record.repeats}

    def _compare_singles(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        planned_sides = {}
        for variant in self.record.variants:
            trials = [trial for trial in sides[variant.name].trials if trial.round <= self.record.repeats]
            planned_sides[variant.name] = VariantTrials(variant, trials)
        return super().comparisons(planned_sides)

    def _effects(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> list[Effect]:
        """Return the effect of each part, in the order of the plan."""
        sides = sides_of(self.record.variants, self._of_planned_rounds(outcomes))
        effects = []
        for name, side in sides.items():
            if side.variant.baseline:
                part = self.options["left_out"][name]
                effects.append(effect_of(part, side, sides[side.variant.baseline], comparisons[name]))
        return effects

    def _groups(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison] | None) -> list[Group]:
        """Return the group of each cell that has one. There are none until the planned rounds are over."""
        planned = self._of_planned_rounds(outcomes)
        if super().known_trials(planned):
            return []
        if comparisons is None:
            comparisons = self._compare_singles(sides_of(self.record.variants, planned))
        variants = {variant.name: variant for variant in self.record.variants}
        singles_by_cell: dict[str, list[tuple[Variant, Effect]]] = {}
        for effect in self._effects(planned, comparisons):
            singles_by_cell.setdefault(effect.baseline, []).append((variants[effect.variant], effect))
        groups = [group_of(variants[name], singles, self.record.margin) for name, singles in singles_by_cell.items()]
        return [group for group in groups if group]

    def _last_tests(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison] | None = None) -> list[_LastTest]:
        planned = self._of_planned_rounds(outcomes)
        was_cancelled = any(trial.state == "cancelled" for trial in planned.values())
        has_begun = len(outcomes) > len(planned)
        if was_cancelled or not (self._makes_last_tests or has_begun):
            return []
        groups = self._groups(outcomes, comparisons)
        # A retry can change a group. Its new test then takes later rounds than the old one did.
        current = {variant.name for variant in self.record.variants} | {group.without_all.name for group in groups}
        stale_rounds = [number for name, number in outcomes if name not in current]
        tests = []
        for group in groups:
            own_rounds = [number for name, number in outcomes if name == group.without_all.name]
            if own_rounds:
                first_round = self._first_round_of_its_test(min(own_rounds))
            elif stale_rounds:
                first_round = self._first_round_of_its_test(max(stale_rounds)) + self._rounds_of_a_last_test
            else:
                first_round = self.record.repeats + 1
            tests.append(_LastTest(group, range(first_round, first_round + self._rounds_of_a_last_test)))
        return tests

    def _trials_left(self, test: _LastTest, outcomes: Outcomes) -> list[Trial]:
        without_all = test.group.without_all
        if is_hopeless(sides_of([without_all], outcomes)[without_all.name].trials):
            return []
        return without_outcome(in_rounds(self.record.id, [test.group.full, without_all], test.rounds), outcomes)

    def _first_round_of_its_test(self, round_number: int) -> int:
        rounds_since_the_plan = round_number - self.record.repeats - 1
        return round_number - rounds_since_the_plan % self._rounds_of_a_last_test

    def _group_results(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> list[GroupResult]:
        tests = self._last_tests(outcomes, comparisons)
        if not tests:
            return [GroupResult(group, None) for group in self._groups(outcomes, comparisons)]
        results = []
        for test in tests:
            group = test.group
            side, full = test.sides(sides_of([group.without_all, group.full], outcomes))
            effect = None
            if not self._trials_left(test, outcomes):
                effect = effect_of(group.part, side, full, comparisons[group.without_all.name])
            results.append(GroupResult(group, effect))
        return results


class SequentialAblation(Ablation, Sequential):
    """This strategy resumes the ablations with `repeats: auto` that began before those were screened."""
