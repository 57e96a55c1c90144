"""This module compares one variant with its baseline: the ratio, the verdict, and all else that differs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from benchmarks.record import Record
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.verdicts.cost import cost_rule, is_measured
from benchmarks.verdicts.intervals import Interval, Verdict, cost_ratio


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
    """Return the ratio and the verdict, whether the loss departs, and all else that differs."""
    comparison = compare_costs(side, baseline, rules)
    return comparison.model_copy(
        update={
            "loss_departs": loss_departs(side.measured, baseline.measured, rules.loss_tolerance),
            "differences": tuple(differences(side, baseline)),
        }
    )


def compare_costs(side: VariantTrials, baseline: VariantTrials, rules: Rules) -> Comparison:
    """Return the ratio and the verdict alone, which is much quicker than `compare`."""
    baseline_name = baseline.variant.name
    for each_side in (side, baseline):
        if not each_side.measured:
            return Comparison(baseline=baseline_name, hint=f"{each_side.variant.name} has no trial that succeeded.")

    trials = [*side.measured, *baseline.measured]
    rule = cost_rule(trials)
    if not rule.is_per_chip and side.variant.chips != baseline.variant.chips:
        hint = "The sides have different numbers of chips, and tokens are unknown. Set `tokens_per_step`."
        return Comparison(baseline=baseline_name, hint=hint)

    costs = {trial.round: rule.cost(trial) for trial in side.measured}
    baseline_costs = {trial.round: rule.cost(trial) for trial in baseline.measured}
    resolution = _relative_resolution(trials)
    interval = cost_ratio(costs, baseline_costs, rules.alpha, resolution, rules.paired)
    return Comparison(
        baseline=baseline_name,
        ratio=interval.ratio,
        ci95=interval.bounds or (None, None),
        verdict=interval.verdict(rules.margin),
        hint=_hint(interval, rules.margin, resolution),
    )


def differences(side: VariantTrials, baseline: VariantTrials) -> Iterator[Difference]:
    """Yield each setting, flag, version and image digest in which the two differ."""
    our_facts = side.variant.facts()
    their_facts = baseline.variant.facts()
    our_software = _observed_software(side)
    their_software = _observed_software(baseline)
    ours = our_facts | our_software
    theirs = their_facts | their_software
    # A version that only one side reported is unknown on the other side, and may well be the same.
    reported_by_one_side = our_software.keys() ^ their_software.keys()
    for what in theirs | ours:
        if what not in reported_by_one_side and ours.get(what) != theirs.get(what):
            yield Difference(what=what, baseline=theirs.get(what), variant=ours.get(what))


def loss_departs(trials: Sequence[Summary], baseline: Sequence[Summary], tolerance: float) -> bool:
    """Return whether the losses differ by more than the tolerance plus the baseline's own spread.

    The losses are those of the latest step at which trials of both sides ended.
    """
    our_last_steps = {trial.last_step or 0 for trial in trials}
    their_last_steps = {trial.last_step or 0 for trial in baseline}
    step = max(our_last_steps & their_last_steps, default=None)
    ours = _losses_at(step, trials)
    theirs = _losses_at(step, baseline)
    if not (ours and theirs):
        return False
    allowed = tolerance * abs(fmean(theirs)) + max(theirs) - min(theirs)
    return abs(fmean(ours) - fmean(theirs)) > allowed


def _relative_resolution(trials: Sequence[Summary]) -> float:
    # One trial with finer digits shows that the others' times are round by chance, and not by rounding.
    finest_s = min(trial.step_time_resolution_s for trial in trials)
    shortest_step_s = min(trial.step_time_s or 1 for trial in trials)
    return finest_s / shortest_step_s


def _hint(interval: Interval, margin: float, resolution: float) -> str | None:
    """Return why the verdict is inconclusive, if it is."""
    if interval.bounds is None:
        return "One trial a side cannot tell a difference from noise. Run with --set repeats=5."
    if interval.verdict(margin) != "inconclusive":
        return None
    if resolution > max(margin, abs(math.log(interval.ratio))):
        return "The steps are too short for the milliseconds that they are logged in. More repeats would not help."
    return "The interval holds both 1 and differences beyond the margin. More repeats would narrow it."


def _observed_software(side: VariantTrials) -> dict[str, str]:
    """Return the versions and the image digests that the trials reported."""
    observed: dict[str, set[str]] = {}
    for trial in side.trials:
        for name, version in trial.versions.items():
            observed.setdefault(f"version of {name}", set()).add(version)
        for role, digest in trial.images.items():
            observed.setdefault(f"digest of the {role} image", set()).add(digest)
    return {what: ", ".join(sorted(values)) for what, values in observed.items()}


def _losses_at(step: int | None, trials: Sequence[Summary]) -> list[float]:
    return [trial.loss for trial in trials if trial.last_step == step and trial.loss is not None]
