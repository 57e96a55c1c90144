"""The `list` command shows a store's runs, with what they spent."""

import math
import time
from collections.abc import Iterator, Sequence

import click
from rich.cells import cell_len

from benchmarks.cli.base import Command, say
from benchmarks.cli.long_json import print_json_with_runs
from benchmarks.cli.options import json_option, store_option
from benchmarks.cli.progress import Terminal
from benchmarks.cli.run_filters import FilterOptions
from benchmarks.reports.terminal import print_lines
from benchmarks.runs.listing import ListedRun, RunFilter, Totals, list_runs
from benchmarks.runs.periods import local_time
from benchmarks.runs.spending import cost_text, hours_text
from benchmarks.store.runs import Store
from benchmarks.text import printable

_WORDS = ("run", "recipe", "owner", "created", "state")
"""These columns are aligned left. The others hold numbers."""


@click.command("list", cls=Command)
@FilterOptions.taken
@store_option
@json_option
def list_command(options: FilterOptions, store: str | None, as_json: bool) -> None:
    """List the stored runs, with their chip-hours and cost.

    The oldest is first. Give --owner or --state several times to keep any of the values. Dates are in this machine's
    time zone, unless they name another.

    \b
    Examples:
      slicebench list --recipe nightly --state failed
      slicebench list --owner ana --since 7d
    """
    run_filter = options.run_filter()
    opened_store = Store(store)
    runs = list_runs(opened_store, run_filter, Terminal()).found
    totals = Totals.of(runs)
    if as_json:
        print_json_with_runs({"runs": [], "totals": totals.model_dump(mode="json")}, runs)
    elif runs:
        _print_runs(runs, has_costs=totals.cost is not None)
        print_lines(filter(None, [totals.sentence(), totals.caution(), _times_sentence(run_filter)]))
    else:
        say(f"There are no such runs in {opened_store.place}.")
        if options.since or options.until:
            say(_times_sentence(run_filter))


def _print_runs(runs: Sequence[ListedRun], has_costs: bool) -> None:
    headers = [*_WORDS, "trials", "succeeded", "failed", "chip-hours"]
    if has_costs:
        headers.append("cost")
    rows = []
    for run in runs:
        row = [run.run, printable(run.recipe), printable(run.owner), local_time(run.created), run.state]
        row += [str(run.trials), str(run.succeeded), str(run.failed), hours_text(run.chip_hours)]
        if has_costs:
            row.append(cost_text(run.cost) or "no price")
        rows.append(row)
    print_lines([*_aligned(headers, rows), ""])


def _aligned(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield the lines of a table. Our usual one would fold ids that users copy, and takes much memory for each row."""
    widths = [max(map(cell_len, column)) for column in zip(headers, *rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        cells = []
        for header, cell, width in zip(headers, row, widths, strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(cell + padding if header in _WORDS else padding + cell)
        return "  ".join(cells)

    header_line = line(headers)
    yield header_line
    yield "─" * len(header_line)
    yield from map(line, rows)


def _times_sentence(run_filter: RunFilter) -> str:
    """Return the time zone, and how the dates of the filter were read."""
    limits = []
    if math.isfinite(run_filter.since):
        limits.append(f"from {local_time(run_filter.since, with_zone=True)}")
    if math.isfinite(run_filter.until):
        limits.append(f"before {local_time(run_filter.until, with_zone=True)}")
    if limits:
        return f"Only runs that started {' and '.join(limits)} count."
    return f"Times are in this machine's zone, {time.strftime('%Z')}."
