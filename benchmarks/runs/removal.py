"""What `delete` and `prune` share: the account of what would go, and the test of whether a run is live."""

import contextlib
from collections.abc import Iterator, Sequence

from benchmarks.errors import InputError
from benchmarks.loop.strategy import without_outcome
from benchmarks.record import Record
from benchmarks.runs.read import RunState
from benchmarks.store.folders import RecordFolder
from benchmarks.store.lease import Busy, Lease, driver_of


class Removal(Record):
    """Says what would be removed of one run. A run that cannot be read has no recipe, owner or time."""

    run: str
    recipe: str | None = None
    owner: str | None = None
    created: float | None = None
    trials: int
    bytes: int
    notes: Sequence[str] = ()


class LeftAlone(InputError):
    """A run must not be touched. The message names it and says why."""


def require_undriven(folder: RecordFolder, run_id: str) -> None:
    """Raise LeftAlone if a client holds the run's lease."""
    holder = driver_of(folder)
    if holder:
        raise LeftAlone(
            f"The run {run_id} is live: process {holder.pid} on {holder.host} holds it. Wait for it, or cancel it."
        )


def require_over(state: RunState) -> None:
    """Raise LeftAlone unless the run has finished, or is cancelled and has no trial that may still be going."""
    if state.is_finished:
        return
    run = state.run
    unfinished = without_outcome(state.begun.values(), state.outcomes)
    if run.is_cancelled() and not any(run.trial(trial.id).has("intent.json") for trial in unfinished):
        return
    why = "it can be resumed" if run.record.local else "its trials may hold chips"
    raise LeftAlone(
        f"The run {run.record.id} is live: it is unfinished, and {why}. End it first: "
        f"slicebench cancel {run.as_arguments}"
    )


def require_no_link(folder: RecordFolder, run_id: str, key: str) -> None:
    """Raise LeftAlone if removing `key` would remove files outside the store."""
    if folder.objects.is_behind_a_link(key):
        raise LeftAlone(
            f"The run {run_id} is left alone, since a symbolic link leads {folder.objects.place}/{key} elsewhere. "
            "Remove the link, or what it leads to, yourself."
        )


@contextlib.contextmanager
def held(folder: RecordFolder, run_id: str) -> Iterator[Lease]:
    """Hold the run's lease, so that no client can resume the run meanwhile. Raises LeftAlone if one has it."""
    with contextlib.ExitStack() as stack:
        try:
            lease = stack.enter_context(Lease(folder))
        except Busy:
            raise LeftAlone(f"The run {run_id} is live: another client has just taken it up.") from None
        yield lease
