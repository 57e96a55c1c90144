"""Reads many runs of a store at once. A run that cannot be read is reported, and does not hide the others."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from benchmarks.errors import InputError
from benchmarks.store.objects import READERS
from benchmarks.store.runs import Store, StoredRun

T = TypeVar("T")

_RUNS_IN_A_BATCH = 1000
"""A run that waits for a thread takes memory too."""


@dataclass(frozen=True)
class Scan(Generic[T]):
    found: list[T]
    """What was read from each run, with the oldest run first."""
    unreadable: dict[str, InputError]
    """The runs that are damaged or that a newer slicebench wrote, by id."""


def scan(store: Store, read: Callable[[StoredRun], T | None], run_ids: Sequence[str] | None = None) -> Scan[T]:
    """Call `read` on every run, or on those of `run_ids`, and collect what it returns.

    `read` returns None to leave a run out. It may be called from several threads at once.
    """
    if run_ids is None:
        run_ids = store.run_ids()
    dated: dict[str, tuple[float, T]] = {}
    errors: dict[str, InputError] = {}

    def visit(run_id: str) -> None:
        try:
            run = store.find(run_id)
            if run is None:
                return
            value = read(run)
        except InputError as error:
            errors[run_id] = error
            return
        if value is not None:
            dated[run_id] = (run.record.created, value)

    # Threads hide a bucket's latency. They would only slow a folder down.
    if "://" in store.place:
        with ThreadPoolExecutor(READERS) as pool:
            for start in range(0, len(run_ids), _RUNS_IN_A_BATCH):
                list(pool.map(visit, run_ids[start : start + _RUNS_IN_A_BATCH]))
    else:
        for run_id in run_ids:
            visit(run_id)
    oldest_first = sorted(dated, key=lambda run_id: (dated[run_id][0], run_id))
    return Scan([dated[run_id][1] for run_id in oldest_first], dict(sorted(errors.items())))
