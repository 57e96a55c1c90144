"""The `history` and `compare` commands set runs against each other."""

import shlex
import sys
import time
from collections.abc import Iterator

import click

from benchmarks.cli.base import FAILED, Command, print_json, say
from benchmarks.cli.long_json import print_json_with_runs
from benchmarks.cli.options import json_option, store_option
from benchmarks.cli.progress import Terminal
from benchmarks.errors import InputError
from benchmarks.reports.sentences import difference_text
from benchmarks.reports.short_reports import run_comparison_blocks
from benchmarks.reports.terminal import print_blocks, print_lines, print_table
from benchmarks.runs.compare_runs import compare_runs
from benchmarks.runs.history import History, HistoryResult, MeasuredVariant, accept_run
from benchmarks.spec.keys.metrics import CHIP_TIME
from benchmarks.store.runs import Store
from benchmarks.text import counted, figure
from benchmarks.verdicts.change_points import LASTING

_GAP_WORTH_SHOWING = 0.01
"""Between the mean step and the median."""


@click.command(cls=Command)
@click.argument("name")
@click.option("--gate", is_flag=True, help="Exit with 1 unless the latest run finished with no regression.")
@click.option("--accept", "accepted", metavar="RUN", help="Take this run's figures as the ones to keep to from now on.")
@click.option("--last", type=click.IntRange(1), default=30, show_default=True, help="Runs to list. All are analysed.")
@store_option
@json_option
def history(name: str, gate: bool, accepted: str | None, last: int, store: str | None, as_json: bool) -> None:
    """Show a recipe's runs over time, the lasting shifts in its metric, and what differed at each.

    \b
    Example:
      slicebench history nightly --gate
    """
    opened_store = Store(store)
    if accepted:
        accept_run(opened_store, name, accepted, Terminal())
    past = History(opened_store, name)
    result = past.result(last)
    if as_json:
        print_json_with_runs(result.as_json(), past.past_runs())
    else:
        _print_runs(result, past.run_count, with_variant_names=len(past.trends) > 1)
        print_lines(_findings(result, past.run_count))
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
    if past.judged_run_id is None or not past.judgement.can_accept:
        return
    words = ["slicebench", "history", past.name, "--accept", past.judged_run_id]
    if store:
        words += ["--store", store]
    say(f"If this is meant to be, accept it: {shlex.join(words)}")


def _print_runs(result: HistoryResult, run_count: int, with_variant_names: bool) -> None:
    shifts = {}
    for point in result.change_points:
        shifts[point.run, point.variant, point.metric.name] = f"{point.metric.change(point.ratio):+.1%}"
    with_mean = any(_mean_is_apart(variant) for run in result.runs for variant in run.variants)
    rows: list[dict[str, str | None]] = []
    for run in result.runs:
        created = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.created))
        trials = f"{run.succeeded}/{run.trials}"
        run_cells = {"run": run.run, "created": created, "state": run.state, "trials": trials}
        if not run.variants:
            rows.append({**run_cells})
        for variant in run.variants:
            name = variant.name if with_variant_names else None
            shift = shifts.get((run.run, variant.name, variant.metric.name))
            rows.append({**run_cells, "variant": name, **_figure_cells(variant, with_mean), "shift": shift})
            run_cells = dict.fromkeys(run_cells, "")  # Only a run's first row names the run.

    title = f"{result.recipe}: {counted(run_count, 'run')}"
    if run_count > len(result.runs):
        title += f", the last {len(result.runs)} shown"
    print_lines([title, ""])
    words = ["run", "created", "state", "trials", "variant"]
    figures = dict.fromkeys(header for row in rows for header in row if header not in (*words, "shift"))
    headers = [*words, *figures, "shift"]
    print_table(headers, [[row.get(header) for header in headers] for row in rows], numbers=headers[len(words) :])


def _mean_is_apart(variant: MeasuredVariant) -> bool:
    if not (variant.step_time_s and variant.mean_step_time_s):
        return False
    return abs(variant.mean_step_time_s / variant.step_time_s - 1) > _GAP_WORTH_SHOWING


def _figure_cells(variant: MeasuredVariant, with_mean: bool) -> dict[str, str | None]:
    """Return the variant's figures by their headers. A column that no run fills is not shown."""
    cells = {"step (s)": figure(variant.step_time_s)}
    if with_mean:
        cells["mean step (s)"] = figure(variant.mean_step_time_s)
    metric = variant.metric
    if metric.name != CHIP_TIME.name:
        header = f"{metric.name} ({metric.unit})" if metric.unit else metric.name
        cells[header] = figure(variant.value)
    return cells


def _findings(result: HistoryResult, run_count: int) -> Iterator[str]:
    for point in result.change_points:
        yield ""
        yield str(point)
        for difference in point.differences:
            yield f"  {difference_text(difference)}"
        if not point.differences:
            yield f"  Nothing recorded differs from the run {point.previous_run}."
    if not result.change_points:
        yield ""
        if run_count < 2 * LASTING:
            yield f"No lasting shift. It takes {LASTING} runs on each side to find one."
        else:
            yield "No lasting shift."
    if result.notes:
        yield ""
        yield from result.notes
    if result.regressions:
        yield ""
        opening = "Regression:" if result.runs[-1].state == "finished" else "The gate fails."
        for sentence in result.regressions:
            yield f"{opening} {sentence}"
