"""Say how many trials and chip-hours a run should take, and the most that it may."""

from statistics import fmean
from typing import NamedTuple

from benchmarks.estimates.run_cost import rounded_hours
from benchmarks.estimates.variants import estimate_if_any
from benchmarks.experiments import strategy_for
from benchmarks.measure.objectives import span
from benchmarks.spec.variant import Variant
from benchmarks.store.records import RunRecord
from benchmarks.text import counted

_USUAL_NOISE = 0.002
"""That is how much runs of one system differ as a rule, in the logs of MLPerf Training."""
_ASSUMED_START_S = 300
_MOST_VARIANTS_ESTIMATED = 50


class _Length(NamedTuple):
    """What an average trial of the run costs, and how that is known."""

    chip_hours: float
    source: str


def cost_sentences(record: RunRecord) -> list[str]:
    """Return a sentence on what to expect, and one on the most that the run may take."""
    length = _from_history(record) or _from_duration(record) or _from_estimates(record)
    return [f"Expected cost: {_expected(record, length)}.", f"Greatest cost: {_greatest(record, length)}."]


def _expected(record: RunRecord, length: _Length | None) -> str:
    strategy = strategy_for(record)
    known_noises = [past.noise for past in record.past.values() if past.degrees_of_freedom]
    noise = max(known_noises, default=_USUAL_NOISE)
    trials = min(strategy.expected_trials(noise), strategy.most_trials())
    text = counted(trials, "trial")
    if strategy.borrows_noise:
        why = "as they did before" if known_noises else "as is usual on accelerators"
        text = f"about {text} if trials vary by {noise:.2%}, {why}"
    elif strategy.adaptive:
        text = f"about {text}"
    if length:
        return f"{text}. That is {rounded_hours(trials * length.chip_hours)} chip-hours, {length.source}"
    chips = fmean(variant.chips for variant in record.variants)
    return f"{text}. That is {rounded_hours(trials * chips / 60)} chip-hours for each minute that a trial takes"


def _greatest(record: RunRecord, length: _Length | None) -> str:
    strategy = strategy_for(record)
    trials = strategy.most_trials()
    chips = max(variant.chips for variant in record.variants)
    text = f"{counted(trials, 'trial')} of {counted(chips, 'chip')}"
    budgets = [budget for budget in (record.chip_hours, strategy.most_chip_hours()) if budget]
    if budgets:
        return f"{text}, or {min(budgets):g} chip-hours if that comes first"
    time_limits = [variant.settings.time_limit or 0 for variant in record.variants]
    if all(time_limits):
        return f"{text}, which is {trials * chips * max(time_limits) / 3600:,.1f} chip-hours at the time limit"
    if length:
        text += f", which is {rounded_hours(trials * length.chip_hours)} chip-hours at that length"
    return f"{text}. Only --chip-hours or `time_limit` bounds the chip-hours"


def _from_history(record: RunRecord) -> _Length | None:
    seconds = []
    runs: set[str] = set()
    for variant in record.variants:
        past = record.past.get(variant.kind_of_trial)
        if not (past and past.trial_s):
            return None
        seconds.append(past.trial_s)
        runs.update(past.runs)
    chip_hours = fmean(variant.chips * each / 3600 for variant, each in zip(record.variants, seconds, strict=True))
    return _Length(chip_hours, f"since a trial took {span(fmean(seconds))} in {counted(len(runs), 'earlier run')}")


def _from_duration(record: RunRecord) -> _Length | None:
    chip_hours = [variant.chips * (variant.settings.duration or 0) / 3600 for variant in record.variants]
    return _Length(fmean(chip_hours), "by their `duration`") if all(chip_hours) else None


def _from_estimates(record: RunRecord) -> _Length | None:
    chip_hours = []
    for variant in record.variants[:_MOST_VARIANTS_ESTIMATED]:
        steps_s = _estimated_steps_s(variant)
        if steps_s is None:
            return None
        chip_hours.append(variant.chips * (steps_s + _ASSUMED_START_S) / 3600)
    return _Length(fmean(chip_hours), f"by the estimated steps and an assumed {span(_ASSUMED_START_S)} to start each")


def _estimated_steps_s(variant: Variant) -> float | None:
    estimate = estimate_if_any(variant) if variant.settings.steps else None
    return estimate.step_time_s * (variant.settings.steps or 0) if estimate else None
