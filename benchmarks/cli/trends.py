"""Commands that look across runs."""

import shlex
import sys
import time
from collections.abc import Iterator

import click

from benchmarks.cli.base import FAILED, Command, print_json, say
from benchmarks.cli.options import json_option, store_option
from benchmarks.errors import InputError
from benchmarks.reports.terminal import comparison_lines, interval_cells, print_lines, print_table
from benchmarks.runs.compare_runs import RunComparison
from benchmarks.runs.history import History, accept, history_of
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
    place = Store(store)
    if accepted:
        run = place.open(accepted)
        if run.record.name != name:
            raise InputError(f"The run {accepted} is of the recipe {run.record.name}. Accept a run of {name}.")
        accept(run)
    found = history_of(place, name)
    regressions = found.regressions()
    if as_json:
        print_json(found.as_json())
    else:
        _print_runs(found, last)
        print_lines(_findings(found, regressions))
    if gate and regressions:
        if found.latest and all(side.measured for side in found.latest.sides().values()):
            words = ["slicebench", "history", name, "--accept", found.latest.run.record.id]
            say(f"If this is meant to be, accept it: {shlex.join([*words, *(['--store', store] if store else [])])}")
        sys.exit(FAILED)
    if gate and found.may_miss_the_latest:
        raise InputError(
            f"The gate cannot pass, since a run that cannot be read may be the latest of {name}. Upgrade slicebench "
            "if a newer one wrote it, or else delete that run."
        )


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
    result = RunComparison.of(Store(store), baseline, other)
    for warning in result.warnings:
        say(f"Warning: {warning}")
    if as_json:
        return print_json(result.model_dump(mode="json"))
    compared = [(it, it.vs_baseline) for it in result.variants if it.vs_baseline]
    print_lines([f"Run {result.run} against {result.baseline_run}", ""])
    rows = ((it.name, vs.baseline, figure(it.step_time_s), *interval_cells(vs)) for it, vs in compared)
    print_table(("variant", "baseline", "step (s)", "ratio", "95% interval", "verdict"), rows, ("step (s)", "ratio"))
    return print_lines(line for it, vs in compared for line in ("", *comparison_lines(it.name, vs)))


def _print_runs(history: History, last: int) -> None:
    shifts = {(it.run, it.variant): f"{it.ratio - 1:+.1%}" for it in history.change_points()}
    rows = []
    for run in list(history.overviews())[-last:]:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(run["created"]))
        cells = [run["run"], when, run["state"], f"{run['succeeded']}/{run['trials']}"]
        for variant in run["variants"] or [{"name": None, "step_time_s": None}]:
            name = variant["name"] if len(history.trends) > 1 else None
            rows.append([*cells, name, figure(variant["step_time_s"]), shifts.get((run["run"], variant["name"]))])
            cells = [""] * len(cells)
    shown = f", the last {last} shown" if len(history.runs) > last else ""
    print_lines([f"{history.name}: {counted(len(history.runs), 'run')}{shown}", ""])
    print_table(("run", "created", "state", "trials", "variant", "step (s)", "shift"), rows, ("step (s)", "shift"))


def _findings(history: History, regressions: list[str]) -> Iterator[str]:
    change_points = history.change_points()
    for point in change_points:
        yield from ("", str(point))
        yield from (f"  {it.what}: {_shown(it.baseline)} -> {_shown(it.variant)}" for it in point.differences)
        if not point.differences:
            yield f"  Nothing recorded differs from the run {point.previous_run}."
    if not change_points:
        too_few = f" It takes {LASTING} runs on each side to find one." if len(history.runs) < 2 * LASTING else ""
        yield from ("", f"No lasting shift.{too_few}")
    for paragraph in (history.notes(), [f"Regression: {it}" for it in regressions]):
        yield from ("", *paragraph) if paragraph else ()


def _shown(value: object) -> object:
    return "(none)" if value is None else value
