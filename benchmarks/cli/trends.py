"""The `history` and `compare` commands set runs against each other."""

import shlex
import sys
import time
from collections.abc import Iterator

import click

from benchmarks.cli.base import FAILED, Command, print_json, say
from benchmarks.cli.options import json_option, store_option
from benchmarks.cli.progress import Terminal
from benchmarks.errors import InputError
from benchmarks.reports.sentences import difference_text
from benchmarks.reports.short_reports import run_comparison_blocks
from benchmarks.reports.terminal import print_blocks, print_lines, print_table
from benchmarks.runs.compare_runs import compare_runs
from benchmarks.runs.history import History, HistoryResult, accept_run
from benchmarks.store.runs import Store
from benchmarks.text import counted, figure
from benchmarks.verdicts.change_points import LASTING


@click.command(cls=Command)
@click.argument("name")
@click.option("--gate", is_flag=True, help="Exit with 1 if the latest run shows a regression.")
@click.option(
    "--accept", "accepted", metavar="RUN", help="Take this run's step time as the one to keep to from now on."
)
@click.option("--last", type=click.IntRange(1), default=30, show_default=True, help="Runs to list. All are analysed.")
@store_option
@json_option
def history(name: str, gate: bool, accepted: str | None, last: int, store: str | None, as_json: bool) -> None:
    """Show a recipe's runs over time, the lasting shifts in step time, and what differed at each.

    \b
    Example:
      slicebench history nightly --gate
    """
    opened_store = Store(store)
    if accepted:
        accept_run(opened_store, name, accepted)
    past = History(opened_store, name)
    result = past.result()
    if as_json:
        print_json(result.as_json())
    else:
        _print_runs(result, last, with_variant_names=len(past.trends) > 1)
        print_lines(_findings(result))
    if not gate:
        return
    if result.regressions:
        _suggest_accepting(past, store)
        sys.exit(FAILED)
    obstacle = past.why_gate_cannot_judge()
    if obstacle:
        raise InputError(obstacle)


@click.command(cls=Command)
@click.argument("baseline", metavar="BASELINE_RUN")
@click.argument("other", metavar="RUN")
@store_option
@json_option
def compare(baseline: str, other: str, store: str | None, as_json: bool) -> None:
    """Give verdicts on a run's variants against their counterparts in another run.

    Write RUN:VARIANT to choose one variant.

    \b
    Example:
      slicebench compare nightly-41 nightly-42
    """
    result = compare_runs(Store(store), baseline, other, Terminal())
    if as_json:
        print_json(result.as_json())
    else:
        print_blocks(run_comparison_blocks(result))


def _suggest_accepting(past: History, store: str | None) -> None:
    if past.judged_run_id is None or not past.can_accept:
        return
    words = ["slicebench", "history", past.name, "--accept", past.judged_run_id]
    if store:
        words += ["--store", store]
    say(f"If this is meant to be, accept it: {shlex.join(words)}")


def _print_runs(result: HistoryResult, last: int, with_variant_names: bool) -> None:
    shifts = {(point.run, point.variant): f"{point.ratio - 1:+.1%}" for point in result.change_points}
    rows: list[list[str | None]] = []
    for run in result.runs[-last:]:
        created = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.created))
        run_cells = [run.run, created, run.state, f"{run.succeeded}/{run.trials}"]
        if not run.variants:
            rows.append([*run_cells, None, None, None])
        for variant in run.variants:
            name = variant.name if with_variant_names else None
            shift = shifts.get((run.run, variant.name))
            rows.append([*run_cells, name, figure(variant.step_time_s), shift])
            run_cells = [""] * len(run_cells)  # Only a run's first row names the run.
    title = f"{result.recipe}: {counted(len(result.runs), 'run')}"
    if len(result.runs) > last:
        title += f", the last {last} shown"
    print_lines([title, ""])
    print_table(("run", "created", "state", "trials", "variant", "step (s)", "shift"), rows, ("step (s)", "shift"))


def _findings(result: HistoryResult) -> Iterator[str]:
    for point in result.change_points:
        yield ""
        yield str(point)
        for difference in point.differences:
            yield f"  {difference_text(difference)}"
        if not point.differences:
            yield f"  Nothing recorded differs from the run {point.previous_run}."
    if not result.change_points:
        yield ""
        if len(result.runs) < 2 * LASTING:
            yield f"No lasting shift. It takes {LASTING} runs on each side to find one."
        else:
            yield "No lasting shift."
    if result.notes:
        yield ""
        yield from result.notes
    if result.regressions:
        yield ""
        for sentence in result.regressions:
            yield f"Regression: {sentence}"
