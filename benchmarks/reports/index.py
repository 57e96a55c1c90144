"""This module writes a store as static pages: an index, each run's report, and each recipe's history."""

import importlib.metadata
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.record import Record
from benchmarks.reports.content import report_of
from benchmarks.reports.index_folder import INDEX, IndexFolder, Page, history_file, report_file
from benchmarks.reports.index_pages import RecipeEntry, RunEntry, index_page, links_up, recipe_page, recipe_report
from benchmarks.reports.page import as_html
from benchmarks.runs.history import History, is_tracked
from benchmarks.runs.listing import ListedRun, RunFilter
from benchmarks.runs.read import RunState
from benchmarks.runs.spending import SitePrices
from benchmarks.store.runs import Store, StoredRun
from benchmarks.store.scan import scan
from runner.names import digest

_DIGEST_LENGTH = 24
_PROGRESS_EVERY_S = 10


class IndexResult(Record):
    file: str
    runs: int
    pages_written: int
    """How many reports and histories were new or had changed. The index itself is always written."""
    pages_removed: int
    unreadable: Sequence[str]
    """The ids of the runs that have no report."""


@dataclass(frozen=True)
class _SeenRun:
    row: ListedRun
    is_shown: bool
    is_tracked: bool
    figures_digest: str
    """This changes whenever the run would count differently in a history."""
    pruned_trials: int


def write_index(store: Store, place: str, run_filter: RunFilter, listener: Listener) -> IndexResult:
    """Bring the pages in the folder `place` up to date with the runs that the filter keeps."""
    site = SitePrices.read()
    if site.problem:
        listener.warn(site.problem)
    # A report shows the history up to its run, so the runs that the filter leaves out bear on it too.
    scanned = scan(store, lambda run: _see(run, run_filter, site))
    runs_by_recipe: defaultdict[str, list[_SeenRun]] = defaultdict(list)
    for seen in scanned.found:
        runs_by_recipe[seen.row.recipe].append(seen)

    folder = IndexFolder(place)
    writer = _Writer(store, folder, site, listener)
    writer.unreadable |= {run_id: str(error) for run_id, error in scanned.unreadable.items()}
    try:
        recipes = []
        for name, runs in sorted(runs_by_recipe.items()):
            if any(seen.is_shown for seen in runs):
                recipes.append(writer.write_recipe(_Recipe(store, name, runs, list(scanned.unreadable))))
        folder.write(INDEX, index_page(store.place, recipes, writer.unreadable, run_filter))
        pages_removed = folder.remove_other_pages()
    finally:
        folder.save()  # After Ctrl-C, the next call goes on from here.
    for run_id, reason in writer.unreadable.items():
        listener.warn(f"the run {run_id} has no report. {reason}")
    return IndexResult(
        file=str(folder.path / INDEX),
        runs=sum(len(recipe.runs) for recipe in recipes),
        pages_written=folder.written,
        pages_removed=pages_removed,
        unreadable=list(writer.unreadable),
    )


@dataclass
class _Recipe:
    store: Store
    name: str
    runs: Sequence[_SeenRun]
    unreadable_ids: Sequence[str]

    @cached_property
    def history(self) -> History:
        """It is read only if a page must be written, and then once for all of them."""
        run_ids = [seen.row.run for seen in self.runs]
        return History(self.store, self.name, run_ids=[*run_ids, *self.unreadable_ids])


class _Writer:
    def __init__(self, store: Store, folder: IndexFolder, site: SitePrices, listener: Listener) -> None:
        self.unreadable: dict[str, str] = {}
        self._store = store
        self._folder = folder
        self._listener = listener
        self._digest_for_all = _digest(importlib.metadata.version("slicebench"), site)
        self._said_at = time.monotonic()

    def write_recipe(self, recipe: _Recipe) -> RecipeEntry:
        """Write the pages of a recipe and of its runs, where they have changed."""
        entries = []
        past_digest = self._digest_for_all
        for seen in recipe.runs:
            if seen.is_tracked:
                past_digest = _digest(past_digest, seen.figures_digest)
            if seen.is_shown:
                fingerprint = _digest(past_digest if seen.is_tracked else self._digest_for_all, seen)
                entries.append(RunEntry(seen.row, self._report(recipe, seen.row, fingerprint)))

        file = history_file(recipe.name)
        fingerprint = _digest(past_digest, entries, recipe.unreadable_ids)
        page = self._folder.unchanged(file, fingerprint)
        if page is None:
            report = recipe_report(self._store, recipe.history, entries)
            page = Page(fingerprint=fingerprint, answer=report.answer, ok=report.ok)
            self._folder.add(file, page, recipe_page(report, entries))
        return RecipeEntry(recipe.name, entries, page)

    def _report(self, recipe: _Recipe, row: ListedRun, fingerprint: str) -> Page | None:
        file = report_file(row.run)
        page = self._folder.unchanged(file, fingerprint)
        if page:
            return page
        try:
            report = report_of(self._store, row.run, recipe.history)
            html = as_html(report, links_up(recipe.name))
        except InputError as error:
            self.unreadable[row.run] = str(error)
            return None
        page = Page(fingerprint=fingerprint, answer=report.answer, ok=report.ok, has_regressed=report.has_regressed)
        self._folder.add(file, page, html)
        if time.monotonic() - self._said_at > _PROGRESS_EVERY_S:
            self._said_at = time.monotonic()
            self._listener.say(f"Wrote {self._folder.written:,} pages so far, the last of them for the run {row.run}.")
        return page


def _see(run: StoredRun, run_filter: RunFilter, site: SitePrices) -> _SeenRun:
    state = RunState(run)
    row = ListedRun.of(state, site)
    trials = [(key, summary.retry, summary.state) for key, summary in sorted(state.outcomes.items())]
    return _SeenRun(
        row=row,
        is_shown=run_filter.keeps_record(run.record) and run_filter.keeps_state(row),
        is_tracked=is_tracked(run.record),
        figures_digest=_digest(row.run, row.created, trials, run.is_accepted()),
        pruned_trials=sum(run.trial(trial.id).is_pruned() for trial in state.begun.values()),
    )


def _digest(*values: object) -> str:
    return digest(repr(values), _DIGEST_LENGTH)
