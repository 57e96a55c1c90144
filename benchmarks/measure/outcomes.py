"""Find out from the store which trials of a run have begun, and how each has gone."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace

from benchmarks.measure.summary import summarise
from benchmarks.measure.tally import Tally
from benchmarks.planning.trials import Trial
from benchmarks.spec.variant import Variant
from benchmarks.store.folders import Damaged
from benchmarks.store.records import Summary
from benchmarks.store.runs import StoredRun

Key = tuple[str, int]
"""A trial is known by its variant's name and its round."""
Outcomes = Mapping[Key, Summary]
"""The summaries of finished trials. If a trial was retried, the latest try holds the earlier ones."""

_TRIAL_ID = re.compile(r"(?P<variant>.+)-r(?P<round>\d+)(?:-retry(?P<retry>\d+))?")


def begun_trials(run: StoredRun, variants: Mapping[str, Variant]) -> dict[Key, Trial]:
    """Return the latest retry of each trial that has left anything in the store."""
    variants_by_id = {variant.id: variant for variant in variants.values()}
    trials = []
    for trial_id in run.trial_ids():
        match = _TRIAL_ID.fullmatch(trial_id)
        if match and match["variant"] in variants_by_id:
            trials.append(Trial(variants_by_id[match["variant"]], int(match["round"]), int(match["retry"] or 0)))
    trials.sort(key=lambda trial: trial.retry)
    return {(trial.variant.name, trial.round): trial for trial in trials}


def final_summary(run: StoredRun, trial: Trial) -> Summary | None:
    """Return the trial's summary with its earlier tries, or None while it is unfinished."""
    summary = _summary_of_one_try(run, trial)
    return with_earlier_tries(run, trial, summary) if summary else None


def with_earlier_tries(run: StoredRun, trial: Trial, summary: Summary) -> Summary:
    """Return the summary with the finished tries that came before it."""
    if not trial.retry:
        return summary
    tries = [_summary_of_one_try(run, replace(trial, retry=retry)) for retry in range(trial.retry)]
    return summary.model_copy(update={"earlier_tries": tuple(filter(None, tries))})


def _summary_of_one_try(run: StoredRun, trial: Trial) -> Summary | None:
    """A damaged summary is rebuilt from the chunks."""
    try:
        return run.trial(trial.id).summary()
    except Damaged:
        rebuilt = summary_so_far(run, trial)
        return rebuilt if rebuilt.ended else rebuilt.model_copy(update={"state": "lost"})


def summary_so_far(run: StoredRun, trial: Trial) -> Summary:
    """Return a summary that is made from the trial's stored chunks, whether or not the trial has ended."""
    stored = run.trial(trial.id)
    intent = None
    with contextlib.suppress(Damaged):
        intent = stored.intent()
    workload = intent.workload if intent else None
    replayed = summarise(trial, workload, Tally.replayed(trial.variant, stored))
    # This is read last, since `prune` may have begun to remove the chunks while we read them.
    with contextlib.suppress(Damaged):
        pruned = stored.pruned()
        if pruned:
            return pruned.replayed
    return replayed
