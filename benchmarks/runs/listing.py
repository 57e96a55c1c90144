"""Finds the stored runs that `list` shows and that `export` writes."""

from collections.abc import Sequence

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.record import Record
from benchmarks.runs.read import RunState
from benchmarks.store.runs import Store, StoredRun
from benchmarks.store.scan import scan


class RunOverview(Record):
    """A run's state, and the counts of its trials."""

    run: str
    recipe: str
    created: float
    state: str
    trials: int
    succeeded: int
    failed: int


def list_overviews(store: Store, recipe: str | None, listener: Listener) -> list[RunOverview]:
    """Return an overview of every run, or of every run of one recipe, oldest first."""

    def overview(run: StoredRun) -> RunOverview | None:
        if recipe not in (None, run.record.name):
            return None
        return RunOverview(**RunState(run).overview())

    scanned = scan(store, overview)
    for error in scanned.unreadable.values():
        listener.warn(str(error))
    return scanned.found


def choose_runs(store: Store, run_ids: Sequence[str], recipe: str | None, listener: Listener) -> list[StoredRun]:
    """Return the named runs and those of the recipe, oldest first. If neither is given, return every run."""

    def if_of_recipe(run: StoredRun) -> StoredRun | None:
        return run if recipe in (None, run.record.name) else None

    runs = [store.open(run_id) for run_id in dict.fromkeys(run_ids)]
    if recipe or not run_ids:
        other_ids = [run_id for run_id in store.run_ids() if run_id not in run_ids]
        scanned = scan(store, if_of_recipe, other_ids)
        runs += scanned.found
        for error in scanned.unreadable.values():
            listener.warn(str(error))
    if not runs:
        raise InputError(f"There are no such runs in {store.place}. See `slicebench list`, or give --store.")
    return sorted(runs, key=lambda run: run.record.created)
