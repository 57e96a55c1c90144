"""Deletes runs that are over. A deletion is planned first, so that the user can be told of it and asked."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.runs.latest import announced_id
from benchmarks.runs.read import RunState
from benchmarks.runs.removal import LeftAlone, Removal, held, require_no_link, require_over, require_undriven
from benchmarks.runs.snapshots import sources_of
from benchmarks.store.deletion import Deletion, begun_deletion, hide_run, output_key, remove_remains
from benchmarks.store.folders import Damaged
from benchmarks.store.runs import Store, StoredRun, is_cancelled, run_arguments


@dataclass(frozen=True)
class PlannedDeletion:
    removal: Removal
    with_output: bool = False
    """Whether the run's output folder in the store goes too."""


def plan_deletions(store: Store, names: Sequence[str], listener: Listener) -> list[PlannedDeletion]:
    """Say what deleting these runs would remove. Raises InputError with every run that is unknown or live."""
    plans = []
    problems: list[str] = []
    for run_id in dict.fromkeys(announced_id(store, name, listener) for name in dict.fromkeys(names)):
        try:
            folder = store.folder_of(run_id)
            require_no_link(folder, run_id, folder.key)
            require_undriven(folder, run_id)
            plans.append(_plan(store, run_id))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return plans


def delete_run(store: Store, planned: PlannedDeletion) -> None:
    """Delete the run. Raises LeftAlone if it has become live since the plan, or another run has taken its id."""
    run_id = planned.removal.run
    folder = store.folder_of(run_id)
    if not store.objects.names(folder.key):
        store.objects.delete_all(folder.key)
        return
    with held(folder, run_id) as lease:
        # The user may have thought for long, and only now can nobody else change the run.
        if folder.has("run.json") and _plan(store, run_id).removal.created != planned.removal.created:
            raise LeftAlone(f"The run {run_id} is left alone, since another run has taken that id meanwhile.")
        lease.check()
        hide_run(folder, Deletion(with_output=planned.with_output))
    remove_remains(folder, run_id, planned.with_output)


def _plan(store: Store, run_id: str) -> PlannedDeletion:
    try:
        run = store.find(run_id)
        if run:
            return _plan_for_whole_run(run)
    except Damaged:
        return _plan_without_record(store, run_id)
    folder = store.folder_of(run_id)
    begun = begun_deletion(folder)
    if begun:
        removal = _bare_removal(store, run_id, begun.with_output, "An earlier deletion of it was cut short.")
        return PlannedDeletion(removal, begun.with_output)
    if run_id not in store.run_ids():
        raise store.no_such_run(run_id)
    return _plan_without_record(store, run_id)


def _plan_for_whole_run(run: StoredRun) -> PlannedDeletion:
    state = RunState(run)
    require_over(state)
    record = run.record
    with_output = _has_output_of_its_own(state)
    size = run.objects.size(run.key)
    if with_output:
        size += run.objects.size(output_key(record.id))
    removal = Removal(
        run=record.id,
        recipe=record.name,
        owner=record.user,
        created=record.created,
        trials=len(state.outcomes),
        bytes=size,
        notes=list(_notes(state, with_output)),
    )
    return PlannedDeletion(removal, with_output)


def _plan_without_record(store: Store, run_id: str) -> PlannedDeletion:
    """Without its record, only its trials can show that a run is over."""
    folder = store.folder_of(run_id)
    has_open_trial = any(
        trial.has("intent.json") and not trial.has("summary.json") for trial in store.trials_of(run_id)
    )
    if has_open_trial and not is_cancelled(folder):
        raise LeftAlone(
            f"The run {run_id} is damaged, and has a trial that never ended, so it may be live. If it ran on a "
            f"cluster, end it first: slicebench cancel {run_arguments(run_id, store.place)}. If it ran on this "
            f"machine, remove {store.place}/{folder.key} yourself."
        )
    return PlannedDeletion(_bare_removal(store, run_id, False, "It is damaged. Any output of its trials stays."))


def _bare_removal(store: Store, run_id: str, with_output: bool, note: str) -> Removal:
    size = store.objects.size(store.folder_of(run_id).key)
    if with_output:
        size += store.objects.size(output_key(run_id))
    return Removal(run=run_id, trials=len(store.trials_of(run_id)), bytes=size, notes=[note])


def _has_output_of_its_own(state: RunState) -> bool:
    """Return whether the trials wrote to the folder that we chose in the store, and the user named no part of it."""
    run = state.run
    if not run.record.local or "://" in run.objects.place:
        return False
    all_output = os.path.realpath(Path(run.objects.place, output_key(run.record.id)).parent)
    for variant in state.variants.values():
        named = variant.settings.output_dir
        if named and Path(os.path.realpath(Path(run.record.working_dir, named))).is_relative_to(all_output):
            return False
    return any(not variant.settings.output_dir for variant in state.variants.values())


def _notes(state: RunState, with_output: bool) -> Iterator[str]:
    run = state.run
    record = run.record
    if run.is_accepted():
        yield f"It is an accepted run of {record.name}. Without it, the gate goes by the runs before it again."
    output = output_key(record.id)
    if with_output and run.objects.size(output):
        yield f"What its trials wrote goes too: {run.objects.place}/{output}"
    for folder in dict.fromkeys(variant.settings.output_dir for variant in state.variants.values()):
        if folder:
            yield f"Its `output_dir` stays: {folder.rstrip('/')}/{record.id}"
    if sources_of(record.variants):
        yield "Its snapshot of `source` stays, since other runs and schedules may use it."
    stored_trials = [run.trial(trial.id) for trial in state.begun.values()]
    if not record.local and any(trial.has("submission.json") and not trial.is_released() for trial in stored_trials):
        yield f"Its ended workloads may still be on its cluster. To remove them: slicebench cancel {run.as_arguments}"
