"""This strategy is `flags ablate`, which leaves out each flag or bundle in turn and compares with the full set."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchmarks.experiments.parts import parts_of, require_parts, without
from benchmarks.experiments.sequential import Sequential
from benchmarks.loop.conclusion import Conclusion, Effect, Statement
from benchmarks.loop.strategy import Strategy
from benchmarks.measure.outcomes import Outcomes
from benchmarks.planning.plan import ENOUGH_REPEATS, Plan
from benchmarks.store.records import Experiment, RunRecord, Summary
from benchmarks.verdicts.compare import Comparison
from benchmarks.verdicts.intervals import UNBOUNDED_RATIO

AXIS = "without"
_ANOTHER_REPEAT_PAST = (2, 4, 10, 25, 60)
"""Numbers of comparisons. The correction for more of them widens the intervals, and more repeats make up for it."""


def design(plan: Plan, by_bundle: bool = False, only: Sequence[str] = ()) -> tuple[Plan, Experiment]:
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
        full = without(cell, (), name=f"{prefix}all flags", axes={**cell.axes, AXIS: "nothing"}, baseline=None)
        variants.append(full)
        for part in parts:
            name = f"{prefix}without {part.label}"
            axes = {**cell.axes, AXIS: part.label}
            variants.append(without(cell, [part], name=name, axes=axes, baseline=full.name))
            left_out[name] = {"left_out": part.label, "flags": list(part.flags), "role": part.role}
    experiment = Experiment(kind="ablate", options={"left_out": left_out, "sequential": plan.sequential})
    repeats = plan.repeats if plan.recipe.repeats else enough_repeats(len(left_out))
    return replace(plan, variants=variants, repeats=repeats), experiment


def enough_repeats(comparisons: int) -> int:
    """Return the repeats that find a 3% effect about four times in five, with 1% of noise between trials."""
    return ENOUGH_REPEATS + sum(comparisons > count for count in _ANOTHER_REPEAT_PAST)


def failed_by_itself(trial: Summary) -> bool | None:
    """Return whether the trial failed, or None if it ended for a reason that says nothing about its flags."""
    if trial.state == "succeeded":
        return False
    if trial.state in ("lost", "cancelled"):
        return None
    if trial.cause and trial.cause.kind in ("pod_lost", "refused"):
        return None
    return True


class Ablation(Strategy):
    """This strategy runs a fixed plan, and ranks the effects of what was left out."""

    tracked = False

    @classmethod
    def of(cls, record: RunRecord) -> Strategy:
        assert record.experiment
        if record.experiment.options["sequential"]:
            return SequentialAblation(record)
        return Ablation(record)

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        trials: dict[str, list[Summary]] = {variant.name: [] for variant in self.record.variants}
        for (name, _), summary in sorted(outcomes.items()):
            trials[name].append(summary)

        effects = []
        for name, part in self.options["left_out"].items():
            effects.append(_effect(name, part, comparisons[name], trials))
        effects.sort(key=_rank)

        advice = []
        for variant in self.record.variants:
            if not variant.baseline and any(map(failed_by_itself, trials[variant.name])):
                advice.append(f"Trials of {variant.name} fail. `slicebench flags bisect` finds the flags at fault.")

        none_was_lost = all(failed_by_itself(summary) is not None for summary in outcomes.values())
        return Conclusion(
            ok=none_was_lost and not advice,
            statements=(_ranking(effects), *(Statement(text=text) for text in advice)),
            summary=(*_summary(effects), *advice),
            effects=tuple(effects),
            findings={"effects": [effect.model_dump(mode="json") for effect in effects]},
        )


class SequentialAblation(Ablation, Sequential):
    """This strategy is an ablation with `repeats: auto`."""


def _effect(
    name: str, part: Mapping[str, Any], comparison: Comparison, trials: Mapping[str, Sequence[Summary]]
) -> Effect:
    failures = {failed_by_itself(trial) for trial in trials[name]} - {None}
    baseline_failures = {failed_by_itself(trial) for trial in trials[comparison.baseline]} - {None}
    return Effect(
        variant=name,
        left_out=part["left_out"],
        flags=part["flags"],
        role=part["role"],
        baseline=comparison.baseline,
        ratio=comparison.ratio,
        ci95=comparison.ci95,
        verdict=comparison.verdict,
        loss_departs=comparison.loss_departs,
        breaks=failures == {True} and False in baseline_failures,
        mends=failures == {False} and baseline_failures == {True},
        failed_trials=sum(bool(failed_by_itself(trial)) for trial in trials[name]),
    )


def _changes_speed(effect: Effect) -> bool:
    return effect.verdict in ("faster", "slower")


def _rank(effect: Effect) -> tuple[bool, bool, float]:
    """Return the key to sort by. A large ratio that may be noise comes after a small one that is not."""
    size = abs(math.log(effect.ratio or 1))
    return not (effect.breaks or effect.mends), not _changes_speed(effect), -size


def _ranking(effects: Sequence[Effect]) -> Statement:
    width = max(len(effect.variant) for effect in effects)
    return Statement(
        text="The change in chip time when each is left out, largest effect first (95% interval):",
        items=tuple(f"{effect.variant:<{width}}  {_described(effect)}" for effect in effects),
        numbers=tuple(range(1, len(effects) + 1)),
        is_ranking=True,
    )


def _described(effect: Effect) -> str:
    if effect.breaks or effect.mends:
        return effect.outcome
    if effect.ratio is None:
        return "not measured"
    low, high = effect.ci95
    bounds = ""
    if low and high:
        upper_bound = f"{high - 1:+.1%}" if high < UNBOUNDED_RATIO else "any"
        bounds = f" ({low - 1:+.1%} to {upper_bound})"
    verdict = ", ".join([effect.verdict, *effect.cautions])
    return f"{effect.ratio - 1:+6.1%}{bounds}  {verdict}"


def _summary(effects: Sequence[Effect]) -> list[str]:
    """Return the sentences with which a report opens. The effects must be ranked."""
    count = len(effects)
    real_effects = [effect for effect in effects if effect.breaks or effect.mends or _changes_speed(effect)]
    if not real_effects:
        if not any(effect.ratio for effect in effects):
            return ["No effect was measured."]
        if all(effect.verdict == "same" for effect in effects):
            return [f"Leaving out any one of the {count} makes no difference."]
        return [f"None of the {count} shows an effect that the trials can tell from noise."]

    largest = real_effects[0]
    if largest.breaks or largest.mends:
        consequence = largest.outcome
    else:
        assert largest.ratio
        direction = "more" if largest.ratio > 1 else "less"
        consequence = f"takes {abs(largest.ratio - 1):.1%} {direction} chip time for the same work"
    return [
        f"Leaving out {largest.left_out} {consequence}.",
        f"Of the {count} left out, {len(real_effects)} had an effect.",
    ]
