"""Finds the stored runs that `list` and `index` show, and that `export` writes."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.record import Record
from benchmarks.runs.read import RunState
from benchmarks.runs.spending import SitePrices, cost_text, hours_text
from benchmarks.store.records import RunRecord
from benchmarks.store.runs import Store, StoredRun
from benchmarks.store.scan import Scan, scan
from benchmarks.text import counted

FAILED = "failed"
"""A filter may ask for this beside the states. It keeps the finished runs of which a trial did not succeed."""
STATES_TO_FILTER_BY = ("running", "unfinished", "finished", "cancelled", FAILED)


class RunOverview(Record):
    """A run's state, and the counts of its trials."""

    run: str
    recipe: str
    created: float
    state: str
    trials: int
    succeeded: int
    failed: int


class ListedRun(RunOverview):
    """A run's row in `list`. Its spending is the same as in its result."""

    owner: str
    imported: bool
    """Whether it ran elsewhere. Its chip-hours are then those that its logs show, and its owner is who imported it."""
    chip_hours: float
    cost: float | None
    unpriced_chips: Sequence[str]

    @classmethod
    def of(cls, state: RunState, site: SitePrices) -> Self:
        spending = state.spending(state.chip_hours(), site)
        record = state.run.record
        return cls(**state.overview(), owner=record.user, imported=record.is_imported, **vars(spending))


class Totals(Record):
    runs: int
    chip_hours: float
    imported_chip_hours: float
    """The part of `chip_hours` that imported runs spent elsewhere."""
    cost: float | None
    """That of the runs that have a cost. It is None if none has."""
    unpriced_runs: int
    """How many runs used chips and are not in `cost`, since a price is missing."""
    unpriced_chips: Sequence[str]

    @classmethod
    def of(cls, runs: Sequence[ListedRun]) -> Self:
        costs = [run.cost for run in runs if run.cost is not None]
        unpriced = [run for run in runs if run.cost is None and run.chip_hours]
        return cls(
            runs=len(runs),
            chip_hours=math.fsum(run.chip_hours for run in runs),
            imported_chip_hours=math.fsum(run.chip_hours for run in runs if run.imported),
            cost=math.fsum(costs) if costs else None,
            unpriced_runs=len(unpriced),
            unpriced_chips=sorted({chip for run in unpriced for chip in run.unpriced_chips}),
        )

    def sentence(self) -> str:
        text = f"Total: {counted(self.runs, 'run')}, {hours_text(self.chip_hours)} chip-hours"
        if self.imported_chip_hours:
            text += f" ({hours_text(self.imported_chip_hours)} of them in imported runs)"
        if self.cost is None:
            return f"{text}."
        return f"{text}, cost {cost_text(self.cost)}."

    def caution(self) -> str | None:
        """Return a sentence on what the cost leaves out, if it leaves out anything."""
        if self.cost is None or not self.unpriced_runs:
            return None
        return (
            f"The cost leaves out {counted(self.unpriced_runs, 'run')}, since `prices` has no price for "
            f"{', '.join(self.unpriced_chips)}."
        )


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """Says which runs to keep. An empty collection keeps all."""

    owners: Collection[str] = ()
    recipe: str | None = None
    states: Collection[str] = ()
    since: float = -math.inf
    until: float = math.inf
    """A run is kept if it started at `since` or later, and before this."""

    def keeps_record(self, record: RunRecord) -> bool:
        if self.owners and record.user.casefold() not in map(str.casefold, self.owners):
            return False
        if self.recipe not in (None, record.name):
            return False
        return self.since <= record.created < self.until

    def keeps_state(self, run: RunOverview) -> bool:
        if not self.states or run.state in self.states:
            return True
        return FAILED in self.states and run.state == "finished" and run.failed > 0


def list_runs(store: Store, run_filter: RunFilter, listener: Listener) -> Scan[ListedRun]:
    """Return the runs that the filter keeps, oldest first. The listener is warned of those that cannot be read."""
    site = SitePrices.read()
    if site.problem:
        listener.warn(site.problem)

    def row_of(run: StoredRun) -> ListedRun | None:
        if not run_filter.keeps_record(run.record):
            return None
        row = ListedRun.of(RunState(run), site)
        return row if run_filter.keeps_state(row) else None

    scanned = scan(store, row_of)
    for error in scanned.unreadable.values():
        listener.warn(str(error))
    return scanned


def choose_runs(store: Store, names: Sequence[str], recipe: str | None, listener: Listener) -> list[StoredRun]:
    """Return the named runs and those of the recipe, oldest first. If neither is given, return every run."""

    def if_of_recipe(run: StoredRun) -> StoredRun | None:
        return run if recipe in (None, run.record.name) else None

    run_ids = dict.fromkeys(map(store.id_meant_by, names))
    runs = [store.open(run_id) for run_id in run_ids]
    if recipe or not run_ids:
        other_ids = [run_id for run_id in store.run_ids() if run_id not in run_ids]
        scanned = scan(store, if_of_recipe, other_ids)
        runs += scanned.found
        for error in scanned.unreadable.values():
            listener.warn(str(error))
    if not runs:
        raise InputError(f"There are no such runs in {store.place}. See `slicebench list`, or give --store.")
    return sorted(runs, key=lambda run: run.record.created)
