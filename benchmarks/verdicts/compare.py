"""This module compares one variant with its baseline: the ratio, the verdict, and all else that differs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from benchmarks.record import Record
from benchmarks.spec.keys.metrics import CHIP_TIME, MetricInfo
from benchmarks.store.records import Summary
from benchmarks.verdicts.caveats import Caveat, Doubt
from benchmarks.verdicts.cost import cost_rule, seconds_per_step
from benchmarks.verdicts.doubts import doubts_about, loss_caveat
from benchmarks.verdicts.imported import is_imported
from benchmarks.verdicts.intervals import Interval, Verdict, borrowed_ratio, cost_ratio
from benchmarks.verdicts.loss import loss_finding
from benchmarks.verdicts.noise import BorrowedNoise
from benchmarks.verdicts.outliers import outliers
from benchmarks.verdicts.own_caveats import own_caveats
from benchmarks.verdicts.sides import VariantTrials as VariantTrials

_FARTHEST_SHIFT = 100
"""A larger shift of a logarithm would say no more, and `exp` would overflow."""


@dataclass(frozen=True)
class Rules:
    alpha: float
    """The false-verdict rate for this one comparison."""
    margin: float
    loss_tolerance: float
    paired: bool = True
    noise: BorrowedNoise | None = None
    """With this, the interval goes by the noise of other trials, and there is none if a side disagrees with that."""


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
    metric: MetricInfo = CHIP_TIME
    """What the ratio is of. Where higher is better the ratio is inverted, so that above 1 is always worse."""
    caveats: tuple[Caveat, ...] = ()
    """All the reasons to doubt this verdict, including those of either side by itself."""
    borrowed_noise: BorrowedNoise | None = None
    """What the interval took from other trials than those of the two sides."""


def compare(side: VariantTrials, baseline: VariantTrials, rules: Rules) -> Comparison:
    """Return the ratio, the verdict and its caveats, whether the loss departs, and all else that differs."""
    if rules.paired:
        baseline = baseline.partners_of(side)
    comparison = compare_costs(side, baseline, rules)
    doubts = []
    if comparison.ratio is not None:
        doubts = doubts_about(side, baseline, _half_width(comparison))
    caveats = [Caveat(kind=doubt.kind, message=doubt.message) for doubt in doubts if doubt.message]
    said_already = {caveat.kind for caveat in caveats}
    caveats += [caveat for caveat in (*own_caveats(side), *own_caveats(baseline)) if caveat.kind not in said_already]
    finding = loss_finding(side.measured, baseline.measured, rules.loss_tolerance)
    if caveat := loss_caveat(side, baseline, finding):
        caveats.append(caveat)

    verdict = verdict_despite(doubts, comparison, rules.margin)
    hint = comparison.hint
    if verdict != comparison.verdict:
        hint = _hint_of_doubts(doubts, comparison, rules.margin)
    elif comparison.ratio and not comparison.ci95[0] and (side.failures or baseline.failures):
        hint = "Too few trials succeeded to tell a difference from noise."
    elif comparison.ratio and not comparison.ci95[0] and (is_imported(side) or is_imported(baseline)):
        hint = "One trial cannot tell a difference from noise. Import the logs of two or more runs for each side."
    elif comparison.ci95[0] and verdict == "inconclusive" and (outliers(side) or outliers(baseline)):
        hint = "An outlying trial widens the interval. Look at its nodes and its log before you add repeats."
    return comparison.model_copy(
        update={
            "verdict": verdict,
            "hint": hint,
            "caveats": tuple(dict.fromkeys(caveats)),
            "loss_departs": finding is not None,
            "differences": tuple(differences(side, baseline)),
        }
    )


def compare_costs(side: VariantTrials, baseline: VariantTrials, rules: Rules) -> Comparison:
    """Return the ratio and the verdict that the costs alone give, with no regard to caveats."""
    if rules.paired:
        baseline = baseline.partners_of(side)
    blank = Comparison(baseline=baseline.variant.name, metric=side.variant.settings.compared_metric)
    rule = cost_rule(side.variant, [*side.trials, *baseline.trials])
    ours = [trial for trial in side.trials if rule.has_cost(trial)]
    theirs = [trial for trial in baseline.trials if rule.has_cost(trial)]
    if not (ours and theirs):
        return blank.model_copy(update={"hint": _hint_of_no_cost(baseline if ours else side, blank.metric)})
    if not rule.is_per_chip and side.variant.chips != baseline.variant.chips:
        hint = "The sides have different numbers of chips, and tokens are unknown. Set `tokens_per_step`."
        return blank.model_copy(update={"hint": hint})

    resolution = 0.0
    slow_step = 0.0
    if rule.is_chip_time:
        resolution = _relative_resolution([*ours, *theirs])
        slow_step = max(_effect_of_a_slow_step(ours), _effect_of_a_slow_step(theirs))
    costs = {trial.round: rule.cost(trial) for trial in ours}
    baseline_costs = {trial.round: rule.cost(trial) for trial in theirs}
    if rules.noise:
        interval = borrowed_ratio(costs, baseline_costs, rules.alpha, rules.noise.scatter).at_least(resolution)
    else:
        interval = cost_ratio(costs, baseline_costs, rules.alpha, resolution, rules.paired)
    interval = interval.at_least(slow_step)
    return blank.model_copy(
        update={
            "ratio": interval.ratio,
            "ci95": interval.bounds or (None, None),
            "verdict": interval.verdict(rules.margin),
            "hint": _hint(interval, rules.margin, resolution, slow_step),
            "borrowed_noise": rules.noise,
        }
    )


def verdict_despite(doubts: Sequence[Doubt], comparison: Comparison, margin: float) -> Verdict:
    """Return the comparison's verdict if it holds wherever the doubts could move the ratio, and else inconclusive."""
    low, high = comparison.ci95
    if not (doubts and comparison.ratio and low and high):
        return comparison.verdict
    if comparison.verdict == "same" and any(doubt.could_hide_a_difference for doubt in doubts):
        return "inconclusive"
    low /= math.exp(min(sum(doubt.could_be_better_by for doubt in doubts), _FARTHEST_SHIFT))
    high *= math.exp(min(sum(doubt.could_be_worse_by for doubt in doubts), _FARTHEST_SHIFT))
    if Interval(comparison.ratio, (low, high)).verdict(margin) == comparison.verdict:
        return comparison.verdict
    return "inconclusive"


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
    """Return whether one side learns nothing, spikes, or ends further from the other than the tolerance allows."""
    return loss_finding(trials, baseline, tolerance) is not None


def _relative_resolution(trials: Sequence[Summary]) -> float:
    # One trial with finer digits shows that the others' times are round by chance, and not by rounding.
    finest_s = min(trial.step_time_resolution_s for trial in trials)
    shortest_step_s = min(seconds_per_step(trial) or 1 for trial in trials)
    return finest_s / shortest_step_s


def _effect_of_a_slow_step(trials: Sequence[Summary]) -> float:
    """Return half the width that one slow step, more or fewer in each window, gives the logarithm of the cost.

    Where steps stall at regular times, every trial has the same number of them, and their spread does not show this.
    """
    share = min(fmean(trial.evidence.slow_step_effect if trial.evidence else 0 for trial in trials), 0.999)
    return max(math.log1p(share), -math.log1p(-share) / 2)


def _half_width(comparison: Comparison) -> float:
    low, high = comparison.ci95
    return math.log(high / low) / 2 if low and high else 0


def _hint(interval: Interval, margin: float, resolution: float, slow_step: float) -> str | None:
    """Return why the verdict is inconclusive, if it is."""
    if interval.bounds is None:
        return "One trial a side cannot tell a difference from noise. Run with --set repeats=5."
    if interval.verdict(margin) != "inconclusive":
        return None
    distance = abs(math.log(interval.ratio))
    if resolution > max(margin, distance):
        return "The steps are too short for the milliseconds that they are logged in. More repeats would not help."
    if slow_step > max(margin - distance, distance):
        return f"One slow step more or fewer would move the ratio by {slow_step:.1%}. Raise `steps` to narrow that."
    return f"The true difference could be none, or over {margin * 100:g}%. More repeats would tell which."


def _hint_of_no_cost(side: VariantTrials, metric: MetricInfo) -> str:
    name = side.variant.name
    if not any(trial.state == "succeeded" for trial in side.trials):
        return f"{name} has no trial that succeeded."
    if metric.name == CHIP_TIME.name:
        return f"{name} logged no steps. To compare one of its metrics, name it in `compare_by`."
    return f"A ratio needs a {metric.words} above 0 on both sides, under the same labels, and {name} has none."


def _hint_of_doubts(doubts: Sequence[Doubt], comparison: Comparison, margin: float) -> str:
    decisive = [doubt for doubt in doubts if verdict_despite([doubt], comparison, margin) == "inconclusive"]
    kinds = ", ".join(dict.fromkeys(doubt.kind for doubt in decisive or doubts))
    return f"The figures alone say {comparison.verdict}, but a caveat could reverse that: {kinds}."


def _observed_software(side: VariantTrials) -> dict[str, str]:
    """Return the versions and the image digests that the trials reported."""
    observed: dict[str, set[str]] = {}
    for trial in side.trials:
        for name, version in trial.versions.items():
            observed.setdefault(f"version of {name}", set()).add(version)
        for role, digest in trial.images.items():
            observed.setdefault(f"digest of the {role} image", set()).add(digest)
    return {what: ", ".join(sorted(values)) for what, values in observed.items()}
