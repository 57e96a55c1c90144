"""One variant against its baseline: the ratio, the verdict, and all else that differs between them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from benchmarks.record import Record
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.verdicts.cost import cost_rule, is_measured
from benchmarks.verdicts.intervals import Verdict, cost_ratio


@dataclass(frozen=True)
class VariantTrials:
    variant: Variant
    trials: Sequence[Summary]

    @property
    def measured(self) -> list[Summary]:
        return [trial for trial in self.trials if is_measured(trial)]


@dataclass(frozen=True)
class Rules:
    alpha: float
    """The false-verdict rate for this one comparison."""
    margin: float
    loss_tolerance: float
    paired: bool = True


class Difference(Record):
    what: str
    baseline: Any
    variant: Any


class Comparison(Record):
    baseline: str
    ratio: float | None = None
    ci95: tuple[float | None, float | None] = (None, None)
    verdict: Verdict = "inconclusive"
    hint: str | None = None
    loss_departs: bool = False
    differences: tuple[Difference, ...] = ()


def compare(side: VariantTrials, baseline: VariantTrials, rules: Rules) -> Comparison:
    departs = loss_departs(side.measured, baseline.measured, rules.loss_tolerance)
    besides = {"loss_departs": departs, "differences": tuple(differences(side, baseline))}
    return compare_costs(side, baseline, rules).model_copy(update=besides)


def compare_costs(side: VariantTrials, baseline: VariantTrials, rules: Rules) -> Comparison:
    """The ratio and the verdict alone."""
    known = Comparison(baseline=baseline.variant.name)
    trials = [*side.measured, *baseline.measured]
    if not (side.measured and baseline.measured):
        lacking = baseline if side.measured else side
        return known.model_copy(update={"hint": f"{lacking.variant.name} has no trial that succeeded."})
    rule = cost_rule(trials)
    if not rule.is_per_chip and side.variant.chips != baseline.variant.chips:
        hint = "The sides have different numbers of chips, and tokens are unknown. Set `tokens_per_step`."
        return known.model_copy(update={"hint": hint})

    # One trial with finer digits shows that the others' times are round by chance, and not by rounding.
    resolution = min(it.step_time_resolution_s for it in trials) / min(it.step_time_s or 1 for it in trials)
    costs = [{trial.round: rule.cost(trial) for trial in it.measured} for it in (side, baseline)]
    interval = cost_ratio(costs[0], costs[1], rules.alpha, resolution, rules.paired)
    verdict, advice = interval.verdict(rules.margin), None
    if interval.bounds is None:
        advice = "One trial a side cannot tell a difference from noise. Run with --set repeats=5."
    elif verdict == "inconclusive" and resolution > max(rules.margin, abs(math.log(interval.ratio))):
        advice = "The steps are too short for the milliseconds that they are logged in. More repeats would not help."
    elif verdict == "inconclusive":
        advice = "The interval holds both 1 and differences beyond the margin. More repeats would narrow it."
    found = {"ratio": interval.ratio, "ci95": interval.bounds or (None, None), "verdict": verdict, "hint": advice}
    return known.model_copy(update=found)


def differences(side: VariantTrials, baseline: VariantTrials) -> Iterator[Difference]:
    ours, theirs = _facts(side), _facts(baseline)
    for what in {**theirs, **ours}:
        observed_on_one_side = what.startswith(("version of", "digest of")) and not (what in ours and what in theirs)
        if ours.get(what) != theirs.get(what) and not observed_on_one_side:
            yield Difference(what=what, baseline=theirs.get(what), variant=ours.get(what))


def _facts(side: VariantTrials) -> dict[str, Any]:
    observed: dict[str, set[str]] = {}
    for trial in side.trials:
        for name, version in trial.versions.items():
            observed.setdefault(f"version of {name}", set()).add(version)
        for role, digest in trial.images.items():
            observed.setdefault(f"digest of the {role} image", set()).add(digest)
    return {**side.variant.facts(), **{what: ", ".join(sorted(values)) for what, values in observed.items()}}


def loss_departs(trials: Sequence[Summary], baseline: Sequence[Summary], tolerance: float) -> bool:
    """At the last step that both reached, by more than the tolerance and the baseline's own spread."""
    common = {it.last_step or 0 for it in trials} & {it.last_step or 0 for it in baseline}
    step = max(common, default=None)
    ours, theirs = (
        [it.loss for it in side if it.last_step == step and it.loss is not None] for side in (trials, baseline)
    )
    if not (ours and theirs):
        return False
    return abs(fmean(ours) - fmean(theirs)) > tolerance * abs(fmean(theirs)) + max(theirs) - min(theirs)
