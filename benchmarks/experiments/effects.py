"""Work out, rank and describe what an ablation's variants did."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.experiments.wording import consequence_text, interval_text, metric_text
from benchmarks.loop.conclusion import Effect, Statement
from benchmarks.verdicts.compare import Comparison, VariantTrials
from benchmarks.verdicts.sides import failed_by_itself


def effect_of(part: Mapping[str, Any], side: VariantTrials, full: VariantTrials, comparison: Comparison) -> Effect:
    """Return the effect of leaving out `part`, which has the keys left_out, flags and role."""
    failures = {failed_by_itself(trial) for trial in side.trials} - {None}
    baseline_failures = {failed_by_itself(trial) for trial in full.trials} - {None}
    return Effect(
        variant=side.variant.name,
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
        failed_trials=sum(bool(failed_by_itself(trial)) for trial in side.trials),
        metric=side.variant.settings.compared_metric,
        caveats=comparison.caveats,
    )


def is_real(effect: Effect) -> bool:
    return effect.breaks or effect.mends or _changes_cost(effect)


def ranked(effects: Sequence[Effect]) -> list[Effect]:
    """A large ratio that may be noise comes after a small one that is not."""

    def rank(effect: Effect) -> tuple[bool, bool, float]:
        size = abs(math.log(effect.ratio or 1))
        return not (effect.breaks or effect.mends), not _changes_cost(effect), -size

    return sorted(effects, key=rank)


def ranking_statement(effects: Sequence[Effect]) -> Statement:
    width = max(len(effect.variant) for effect in effects)
    metrics = " or ".join(dict.fromkeys(metric_text(effect.metric) for effect in effects))
    return Statement(
        text=f"The change in {metrics} when each is left out, largest effect first (95% interval):",
        items=tuple(f"{effect.variant:<{width}}  {_row(effect)}" for effect in effects),
        numbers=tuple(range(1, len(effects) + 1)),
        is_ranking=True,
    )


def summary_sentences(effects: Sequence[Effect]) -> list[str]:
    """Return the sentences with which a report opens. The effects must be ranked."""
    count = len(effects)
    real_effects = [effect for effect in effects if is_real(effect)]
    if real_effects:
        largest = real_effects[0]
        return [
            f"Leaving out {largest.left_out} {consequence(largest)}.",
            f"Of the {count} left out, {len(real_effects)} had an effect.",
        ]
    if not any(effect.ratio for effect in effects):
        return ["No effect was measured."]
    if all(effect.screened or not effect.ratio for effect in effects):
        return [f"Of the {count} left out, none has an effect that fresh trials have confirmed."]
    no_effect = f"None of the {count} shows an effect by itself"
    if count == 1:
        no_effect = f"Leaving out {effects[0].left_out} shows no effect"
    if any(effect.verdict == "inconclusive" and effect.caveats for effect in effects):
        return [f"{no_effect} that is beyond doubt. See the caveats."]
    return [f"{no_effect} that the trials can tell from noise."]


def consequence(effect: Effect) -> str:
    """Return what leaving the part out does, for an effect that is real."""
    if effect.breaks or effect.mends:
        return effect.outcome
    assert effect.ratio
    return consequence_text(effect.ratio, effect.metric)


def _changes_cost(effect: Effect) -> bool:
    return effect.verdict in ("faster", "slower")


def _row(effect: Effect) -> str:
    if effect.breaks or effect.mends:
        return effect.outcome
    if effect.ratio is None:
        return "its one trial failed" if effect.screened and effect.failed_trials else "not measured"
    change = f"{effect.metric.change(effect.ratio):+6.1%} {metric_text(effect.metric)}"
    interval = interval_text(effect.ci95, effect.metric)
    if interval:
        change += f" ({interval})"
    marks = [effect.outcome, *effect.cautions]
    if effect.caveats:
        marks.append("see the caveats")
    return f"{change}  {', '.join(marks)}"
