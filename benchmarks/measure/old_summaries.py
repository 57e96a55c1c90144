"""0.1.0 stored a trial's median step, and no mean. This module makes such summaries comparable with today's.

It changes only what is in memory, and never the store.
"""

import contextlib
from collections.abc import Mapping
from typing import Literal

from benchmarks.measure.outcomes import Key, final_summary, summary_so_far
from benchmarks.planning.trials import Trial
from benchmarks.store.evidence import Evidence
from benchmarks.store.folders import Damaged
from benchmarks.store.records import Summary
from benchmarks.store.runs import StoredRun

Remeasure = Literal["none", "with_slow_steps", "all"]
"""Which of the old trials are measured again from their stored steps."""

_MOST_STEPS_REPLAYED = 100_000


def finished_trials(run: StoredRun, begun: Mapping[Key, Trial], remeasure: Remeasure) -> dict[Key, Summary]:
    """Return the summaries of the trials that have finished, all by one rule."""
    outcomes = {}
    for key, trial in begun.items():
        summary = final_summary(run, trial)
        if summary is None:
            continue
        if remeasure == "all" or (remeasure == "with_slow_steps" and summary.has_slow_steps):
            summary = _remeasured(run, trial, summary)
        outcomes[key] = summary
    return by_one_rule(outcomes) if remeasure == "none" else outcomes


def by_one_rule(outcomes: Mapping[Key, Summary]) -> dict[Key, Summary]:
    """If a search began by medians, let its later trials count by theirs too. A mean would lose to any median."""
    if not any(summary.step_time_s and summary.evidence is None for summary in outcomes.values()):
        return dict(outcomes)
    return {key: _without_its_mean(summary) for key, summary in outcomes.items()}


def stand_in_for_chunks(run: StoredRun, trial: Trial) -> Summary:
    """Return the summary to keep in place of a trial's chunks, so that the trial reads the same once it is pruned."""
    with contextlib.suppress(Damaged):
        summary = run.trial(trial.id).summary()
        if summary and (summary.evidence or summary.steps > _MOST_STEPS_REPLAYED):
            return summary  # Such a trial is never measured again, so its chunks need not be read.
    return summary_so_far(run, trial)


def _without_its_mean(summary: Summary) -> Summary:
    evidence = summary.evidence
    if evidence:
        evidence = evidence.model_copy(update={"chip_s_per_token": None, "slow_step_effect": 0})
    return summary.model_copy(update={"mean_step_time_s": None, "evidence": evidence})


def _remeasured(run: StoredRun, trial: Trial, summary: Summary) -> Summary:
    """Give an old summary its mean and its evidence. The figures that it has stay as they are."""
    if summary.evidence or summary.state != "succeeded" or not summary.step_time_s:
        return summary
    if summary.steps > _MOST_STEPS_REPLAYED:
        # Warm-up is nothing in a trial this long, so the time that was booked to training gives the mean.
        mean_s = (summary.goodput or 0) * summary.elapsed_s / summary.steps
        if summary.gaps or mean_s <= summary.step_time_s:
            return summary
        rate = summary.tokens_per_s_per_chip
        evidence = Evidence(chip_s_per_token=mean_s / summary.step_time_s / rate if rate else None)
        return summary.model_copy(update={"mean_step_time_s": mean_s, "evidence": evidence})
    rebuilt = summary_so_far(run, trial)
    if not rebuilt.mean_step_time_s or rebuilt.steps < summary.steps:
        return summary
    return summary.model_copy(update={"mean_step_time_s": rebuilt.mean_step_time_s, "evidence": rebuilt.evidence})
