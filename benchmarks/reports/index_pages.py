"""This module draws a store's index, and the page of each of its recipes."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from benchmarks.reports import sections
from benchmarks.reports.blocks import Block, Column, Report, Section, Table, number
from benchmarks.reports.index_folder import INDEX, Page, history_file, report_file
from benchmarks.reports.page import as_html
from benchmarks.runs.history import History
from benchmarks.runs.listing import ListedRun, RunFilter, Totals
from benchmarks.runs.read import result_of
from benchmarks.runs.spending import cost_text, hours_text
from benchmarks.store.runs import Store
from benchmarks.text import counted

_TEMPLATE = "index.html"


@dataclass(frozen=True)
class RunEntry:
    """A run's row. Its links lead from the top of the folder."""

    run: ListedRun
    page: Page | None
    """It is None if the report could not be made."""

    @property
    def link(self) -> str:
        return report_file(self.run.run)

    @property
    def recipe_link(self) -> str:
        return history_file(self.run.recipe)

    @property
    def badge(self) -> str:
        """The run's state or, for a finished run that is not sound, what is wrong with it."""
        if self.page is None:
            return "damaged"
        if self.run.state != "finished" or self.page.ok:
            return self.run.state
        return "regression" if self.page.has_regressed else "failed"

    @property
    def started(self) -> str:
        return _utc(self.run.created)

    @property
    def chip_hours(self) -> str:
        return hours_text(self.run.chip_hours)

    @property
    def cost(self) -> str:
        return cost_text(self.run.cost) or "no price"


@dataclass(frozen=True)
class RecipeEntry:
    name: str
    runs: Sequence[RunEntry]
    """The oldest is first."""
    page: Page

    @property
    def link(self) -> str:
        return history_file(self.name)

    @property
    def totals(self) -> Totals:
        return Totals.of([entry.run for entry in self.runs])


def index_page(place: str, recipes: Sequence[RecipeEntry], unreadable: Mapping[str, str], run_filter: RunFilter) -> str:
    """Return the index. `unreadable` says, by its id, why a run cannot be shown."""
    entries = [entry for recipe in recipes for entry in recipe.runs]
    entries.sort(key=lambda entry: (entry.run.created, entry.run.run), reverse=True)
    totals = Totals.of([entry.run for entry in entries])
    cautions = [f"The run {run_id} cannot be read: {reason}" for run_id, reason in unreadable.items()]
    by_owner = _owners_table(entries)
    report = Report(
        recipe="slicebench",
        run="",
        ok=True,
        answer=f"{counted(totals.runs, 'run')} of {counted(len(recipes), 'recipe')}",
        details=_filter_sentences(run_filter),
        cautions=[*filter(None, [totals.caution()]), *cautions],
        facts={**_spending_facts(totals), "Made": f"{_utc(time.time())} UTC"},
        sections=[Section("Owners", [by_owner])] if len(by_owner.rows) > 1 else [],
    )
    return _page(report, totals, about=place, top="", runs=entries, recipes=recipes)


def recipe_report(store: Store, past: History, runs: Sequence[RunEntry]) -> Report:
    """Return what a recipe's page says above its runs: the gate's judgement, and the history."""
    totals = Totals.of([entry.run for entry in runs])
    sentences = ["Its runs are searches, which a history leaves out."]
    blocks: list[Block] = []
    is_sound = True
    if past.judged_run_id:
        latest = result_of(store.open(past.judged_run_id))
        sentences = past.judgement.reasons or [f"The latest run, {latest.run}, finished with no regression."]
        is_sound = not past.judgement.reasons or latest.state == "running"
        blocks += sections.history(past.trends, latest)
    return Report(
        recipe=past.name,
        run="",
        ok=is_sound,
        answer=sentences[0],
        details=sentences[1:],
        cautions=[*past.judgement.notes, *filter(None, [past.why_gate_cannot_judge(), totals.caution()])],
        facts={"Runs": f"{totals.runs:,}", **_spending_facts(totals)},
        sections=[Section("History", blocks)] if blocks else [],
    )


def recipe_page(report: Report, runs: Sequence[RunEntry]) -> str:
    totals = Totals.of([entry.run for entry in runs])
    return _page(report, totals, about="history", top="../", runs=runs[::-1], recipes=[], links=links_up())


def links_up(recipe: str | None = None) -> dict[str, str]:
    """Return the addresses that lead back from a page in a sub-folder, by their words."""
    links = {"All runs": f"../{INDEX}"}
    if recipe is not None:
        links[f"History of {recipe}"] = f"../{history_file(recipe)}"
    return links


def _page(report: Report, totals: Totals, links: Mapping[str, str] | None = None, **values: object) -> str:
    functions = {"hours_text": hours_text, "cost_cell": _cost_cell}
    return as_html(report, links, _TEMPLATE, has_costs=totals.cost is not None, **functions, **values)


def _filter_sentences(run_filter: RunFilter) -> list[str]:
    """Whoever reads the page has not seen the command, and would take its totals for those of the whole store."""
    limits = []
    if run_filter.recipe is not None:
        limits.append(f"are of the recipe {run_filter.recipe}")
    if run_filter.owners:
        limits.append(f"belong to {' or '.join(run_filter.owners)}")
    if run_filter.states:
        limits.append(f"are in the state {' or '.join(run_filter.states)}")
    if math.isfinite(run_filter.since):
        limits.append(f"started from {_utc(run_filter.since)} UTC")
    if math.isfinite(run_filter.until):
        limits.append(f"started before {_utc(run_filter.until)} UTC")
    if not limits:
        return []
    return [f"The lists and the totals have only the runs that {' and '.join(limits)}."]


def _spending_facts(totals: Totals) -> dict[str, str]:
    facts = {"Chip-hours": hours_text(totals.chip_hours)}
    if totals.cost is not None:
        facts["Cost"] = _cost_cell(totals)
    return facts


def _cost_cell(totals: Totals) -> str:
    if totals.cost is None:
        return "no price"
    if totals.unpriced_runs:
        return f"at least {totals.cost:,.2f}"
    return str(cost_text(totals.cost))


def _owners_table(entries: Sequence[RunEntry]) -> Table:
    runs_by_owner: defaultdict[str, list[ListedRun]] = defaultdict(list)
    for entry in entries:
        runs_by_owner[entry.run.owner].append(entry.run)
    columns = [Column("owner"), number("runs"), number("chip-hours"), number("cost")]
    return Table(columns, list(_owner_rows(runs_by_owner)))


def _owner_rows(runs_by_owner: Mapping[str, Sequence[ListedRun]]) -> Iterator[list[str | None]]:
    """Yield a row for each owner, with the one who used the most first."""
    all_totals = {owner: Totals.of(runs) for owner, runs in runs_by_owner.items()}
    has_costs = any(totals.cost is not None for totals in all_totals.values())
    for owner, totals in sorted(all_totals.items(), key=lambda item: -item[1].chip_hours):
        yield [owner, f"{totals.runs:,}", hours_text(totals.chip_hours), _cost_cell(totals) if has_costs else None]


def _utc(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M")
