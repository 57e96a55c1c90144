"""Removes the steps and logs of old runs that are over. Their figures and verdicts stay as they were."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from benchmarks.measure.old_summaries import stand_in_for_chunks
from benchmarks.planning.trials import Trial
from benchmarks.runs.listing import RunFilter
from benchmarks.runs.read import RunState
from benchmarks.runs.removal import LeftAlone, Removal, held, require_no_link, require_over, require_undriven
from benchmarks.store.runs import NoSuchRun, Store, StoredRun
from benchmarks.store.scan import scan
from benchmarks.store.trials import Pruned


@dataclass(frozen=True)
class PruningPlan:
    removals: list[Removal]
    """The oldest run is first."""
    left_alone: list[str]
    """A sentence on each run that may be old enough, but is live or cannot be read."""


def plan_pruning(store: Store, ended_before: float, run_filter: RunFilter) -> PruningPlan:
    """Say what would be removed of the runs whose last trial ended before that time."""

    def plan(run: StoredRun) -> Removal | None:
        if run.record.created >= ended_before or not run_filter.keeps_record(run.record):
            return None
        require_undriven(run, run.record.id)
        trials = _trials_to_prune(run, ended_before)
        if not trials:
            return None
        record = run.record
        return Removal(
            run=record.id,
            recipe=record.name,
            owner=record.user,
            created=record.created,
            trials=len(trials),
            bytes=sum(run.objects.size(run.trial(trial.id).chunks_key) for trial in trials),
        )

    scanned = scan(store, plan)
    return PruningPlan(scanned.found, [str(error) for error in scanned.unreadable.values()])


def prune_run(store: Store, run_id: str, ended_before: float) -> None:
    """Prune the run. Raises LeftAlone if it has become live, been run again or been deleted since the plan."""
    try:
        run = store.find(run_id)
        if run is None:
            raise NoSuchRun(f"The run {run_id} has just been deleted.")
        with held(run, run_id) as lease:
            trials = _trials_to_prune(run, ended_before)
            if not trials:
                raise LeftAlone(f"The run {run_id} is left alone, since another client has changed it meanwhile.")
            for trial in trials:
                stand_in = Pruned(at=time.time(), replayed=stand_in_for_chunks(run, trial))
                lease.check()
                run.trial(trial.id).prune(stand_in)
    except NoSuchRun as error:
        raise LeftAlone(str(error)) from None


def _trials_to_prune(run: StoredRun, ended_before: float) -> list[Trial]:
    """Return each try that has steps or logs, or none if the run is too young. Raises LeftAlone for a live run."""
    run_id = run.record.id
    if run.record.unknown_settings:
        raise LeftAlone(f"The run {run_id} is left alone, since it uses settings that this slicebench does not know.")
    state = RunState(run)
    require_over(state)
    times = [run.record.created, *(summary.ended or 0 for summary in state.outcomes.values())]
    if max(times) >= ended_before:
        return []
    trials = [trial for trial in _every_try(state) if run.trial(trial.id).names("chunks")]
    for trial in trials:
        require_no_link(run, run_id, run.trial(trial.id).chunks_key)
    return trials


def _every_try(state: RunState) -> Iterator[Trial]:
    for trial in state.begun.values():
        for retry in range(trial.retry + 1):
            yield replace(trial, retry=retry)
