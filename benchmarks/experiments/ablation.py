"""`flags ablate`: each flag or bundle left out in turn, against the full set."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchmarks.experiments.parts import parts_of, require_parts, without
from benchmarks.experiments.sequential import Sequential
from benchmarks.loop.strategy import Conclusion, Strategy
from benchmarks.measure.outcomes import Outcomes
from benchmarks.planning.plan import ENOUGH_REPEATS, Plan
from benchmarks.store.records import Experiment, Summary
from benchmarks.verdicts.compare import Comparison

AXIS = "without"
_ANOTHER_REPEAT_PAST = (2, 4, 10, 25, 60)
"""Numbers of comparisons. The correction for more of them widens the intervals, and more repeats make up for it."""


def design(plan: Plan, by_bundle: bool = False, only: Sequence[str] = ()) -> tuple[Plan, Experiment]:
    """Each cell of the matrix is the baseline of its own ablation."""
    require_parts(plan.variants, by_bundle, only)
    variants, left_out = [], {}
    for cell in plan.variants:
        if not (parts := parts_of(cell, by_bundle, only)):
            continue
        prefix = f"{cell.name}, " if len(plan.variants) > 1 or cell.stand_in else ""
        full = without(cell, (), name=f"{prefix}all flags", axes={**cell.axes, AXIS: "nothing"}, baseline=None)
        variants.append(full)
        for part in parts:
            name, axes = f"{prefix}without {part.label}", {**cell.axes, AXIS: part.label}
            variants.append(without(cell, [part], name=name, axes=axes, baseline=full.name))
            left_out[name] = {"left_out": part.label, "flags": list(part.flags), "role": part.role}
    experiment = Experiment(kind="ablate", options={"left_out": left_out, "sequential": plan.sequential})
    repeats = plan.repeats if plan.recipe.repeats else enough_repeats(len(left_out))
    return replace(plan, variants=variants, repeats=repeats), experiment


def enough_repeats(comparisons: int) -> int:
    """With 1% of noise between trials, this finds a 3% effect about four times in five."""
    return ENOUGH_REPEATS + sum(comparisons > count for count in _ANOTHER_REPEAT_PAST)


def breaks(trial: Summary) -> bool | None:
    """None when the trial ended for a reason that says nothing of its flags."""
    if trial.state == "succeeded":
        return False
    if trial.state in ("lost", "cancelled") or (trial.cause and trial.cause.kind in ("pod_lost", "refused")):
        return None
    return True


class Ablation(Strategy):
    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        assert self.record.experiment
        trials: dict[str, list[Summary]] = {variant.name: [] for variant in self.record.variants}
        for (name, _), summary in sorted(outcomes.items()):
            trials[name].append(summary)
        effects = [
            {"variant": name, **part, **_effect(comparisons[name], trials[name], trials[comparisons[name].baseline])}
            for name, part in self.record.experiment.options["left_out"].items()
        ]
        effects.sort(key=_rank)
        failing = [it.name for it in self.record.variants if not it.baseline and any(map(breaks, trials[it.name]))]
        advice = [f"Trials of {name} fail. `slicebench flags bisect` finds the flags at fault." for name in failing]
        ok = not failing and all(breaks(summary) is not None for summary in outcomes.values())
        return Conclusion(ok, [*_ranking(effects), *advice], {"effects": effects})


class SequentialAblation(Ablation, Sequential):
    pass


def _effect(comparison: Comparison, trials: Sequence[Summary], baseline: Sequence[Summary]) -> dict[str, Any]:
    ours, theirs = ({breaks(trial) for trial in side} - {None} for side in (trials, baseline))
    return {
        **comparison.model_dump(mode="json", include={"baseline", "ratio", "ci95", "verdict", "loss_departs"}),
        "breaks": ours == {True} and False in theirs,
        "mends": ours == {False} and theirs == {True},
        "failed_trials": sum(bool(breaks(trial)) for trial in trials),
    }


def _rank(effect: Mapping[str, Any]) -> tuple[bool, bool, float]:
    """A large ratio that may be noise comes after a small one that is not."""
    is_real, size = effect["verdict"] in ("faster", "slower"), abs(math.log(effect["ratio"] or 1))
    return not (effect["breaks"] or effect["mends"]), not is_real, -size


def _ranking(effects: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    yield "The change in chip time when each is left out, largest effect first (95% interval):"
    width = max(len(effect["variant"]) for effect in effects)
    for rank, effect in enumerate(effects, 1):
        yield f"{rank:>3}. {effect['variant']:<{width}}  {_outcome(effect)}"


def _outcome(effect: Mapping[str, Any]) -> str:
    if effect["breaks"] or effect["mends"]:
        return "breaks the run" if effect["breaks"] else "mends the run"
    if effect["ratio"] is None:
        return "not measured"
    low, high = effect["ci95"]
    bounds = f" ({low - 1:+.1%} to {f'{high - 1:+.1%}' if high < 1000 else 'any'})" if low else ""
    marks = ", loss departs" * effect["loss_departs"] + ", fails at times" * bool(effect["failed_trials"])
    return f"{effect['ratio'] - 1:+6.1%}{bounds}  {effect['verdict']}{marks}"
