"""Where each trial of a stored run stands."""

import contextlib
import re
from collections.abc import Mapping

from benchmarks.measure.summary import summarise
from benchmarks.measure.tally import Tally
from benchmarks.planning.trials import Trial
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.store.runs import Damaged, StoredRun

Key = tuple[str, int]
"""A variant's name and a round."""
Outcomes = Mapping[Key, Summary]
"""Finished trials. Of a trial that was retried, only the latest counts."""

_TRIAL_ID = re.compile(r"(.+)-r(\d+)(?:-retry(\d+))?")


def begun_trials(run: StoredRun, variants: Mapping[str, Variant]) -> dict[Key, Trial]:
    """The latest retry of each trial that has left anything in the store."""
    by_id = {variant.id: variant for variant in variants.values()}
    matches = (match for match in map(_TRIAL_ID.fullmatch, run.trial_ids()) if match and match[1] in by_id)
    trials = [Trial(by_id[match[1]], int(match[2]), int(match[3] or 0)) for match in matches]
    return {(it.variant.name, it.round): it for it in sorted(trials, key=lambda trial: trial.retry)}


def final_summary(run: StoredRun, trial: Trial) -> Summary | None:
    """None while it is unfinished. A damaged summary is rebuilt from the chunks."""
    try:
        return run.trial(trial.id).summary()
    except Damaged:
        rebuilt = summary_so_far(run, trial)
        return rebuilt if rebuilt.ended else rebuilt.model_copy(update={"state": "lost"})


def summary_so_far(run: StoredRun, trial: Trial) -> Summary:
    stored, intent = run.trial(trial.id), None
    with contextlib.suppress(Damaged):
        intent = stored.intent()
    return summarise(trial, intent.workload if intent else None, Tally.replayed(trial.variant, stored))
