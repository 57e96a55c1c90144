"""Commands on stored runs."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click

from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.execution import finish, resumable
from benchmarks.cli.options import (
    in_cluster_options,
    is_in_cluster,
    json_option,
    retry_option,
    run_argument,
    store_option,
)
from benchmarks.cli.progress import Messages, watching
from benchmarks.errors import InputError
from benchmarks.experiments import strategy_for
from benchmarks.measure.outcomes import begun_trials
from benchmarks.reports.terminal import print_lines, print_result, print_table
from benchmarks.runs import drive
from benchmarks.runs.read import RunState, result_of
from benchmarks.spec.secrets import Secrets
from benchmarks.store.objects import READERS
from benchmarks.store.runs import Store, StoredRun
from runner.errors import Unreachable, WorkloadError
from runner.events import LEAD, Exited
from xla_flags.spelling import did_you_mean


@click.command(cls=Command)
@run_argument
@retry_option
@in_cluster_options
@store_option
@json_option
def resume(run_id: str, **options: Any) -> None:
    """Go on with a run. No finished trial is repeated.

    \b
    Example:
      slicebench resume nightly-42 --retry-failed
    """
    store = Store(options["store"])
    run = store.open(run_id)
    if is_in_cluster(options):
        from benchmarks.cli.in_cluster import resume_in_cluster

        resume_in_cluster(run, options, Secrets())
        return
    was_finished = RunState(run).is_finished
    with resumable(store, run_id), watching() as progress:
        drive.resume(run, progress, drive.How(retry_failed=options["retry_failed"]))
    strategy_for(run.record).deliver(run, Messages(), keep_existing=was_finished)
    finish(run, options)


@click.command(cls=Command)
@run_argument
@store_option
@json_option
def cancel(run_id: str, store: str | None, as_json: bool) -> None:
    """Stop a run's trials and free their chips. What was measured is kept.

    \b
    Example:
      slicebench cancel nightly-42
    """
    run = Store(store).open(run_id)
    if not RunState(run).is_finished:
        with watching() as progress:
            drive.cancel(run, progress)
    else:
        say(f"The run {run_id} has no trial left to cancel.")
    print_result(result_of(run), as_json)


@click.command(cls=Command)
@run_argument
@store_option
@json_option
def show(run_id: str, store: str | None, as_json: bool) -> None:
    """Show a run's result, finished or not.

    \b
    Example:
      slicebench show nightly-42 --json
    """
    run = Store(store).open(run_id)
    result = result_of(run)
    print_result(result, as_json)
    if result.state == "unfinished":
        say("No client is driving this run, so this is as far as it was recorded.")
        on_this_machine = "`resume` starts an interrupted trial anew, and `cancel` keeps what it had measured."
        say(on_this_machine if run.record.local else _news_from_the_cluster(run))
        say(f"Go on with: slicebench resume {run.as_arguments}")


def _news_from_the_cluster(run: StoredRun) -> str:
    try:
        counts = drive.workloads_by_status(run.record)
    except (Unreachable, WorkloadError) as error:
        return f"Its cluster could not be asked for news: {error}"
    return f"Its workloads on the cluster now: {', '.join(f'{n} {status}' for status, n in counts.items()) or 'none'}."


@click.command("list", cls=Command)
@click.option("--recipe", metavar="NAME", help="Only the runs of this recipe.")
@store_option
@json_option
def list_runs(recipe: str | None, store: str | None, as_json: bool) -> None:
    """List the stored runs, oldest first.

    \b
    Example:
      slicebench list --recipe nightly
    """
    place = Store(store)

    def overview(run_id: str) -> dict[str, Any] | None:
        try:
            if (run := place.find(run_id)) and recipe in (None, run.record.name):
                return RunState(run).overview()
        except InputError as error:
            say(f"Warning: {error}")
        return None

    with ThreadPoolExecutor(READERS if "://" in place.place else 1) as pool:
        rows = list(filter(None, pool.map(overview, place.run_ids())))
    rows.sort(key=lambda row: row["created"])
    if as_json:
        print_json({"runs": rows})
    elif rows:
        for row in rows:
            row["created"] = time.strftime("%Y-%m-%d %H:%M", time.localtime(row["created"]))
        print_table(list(rows[0]), (list(row.values()) for row in rows), ("trials", "succeeded", "failed"))
    else:
        say(f"There are no such runs in {place.place}.")


@click.command(cls=Command)
@run_argument
@click.argument("variant", required=False)
@click.option("--round", "wanted_round", type=int, help="Only this round.")
@store_option
@json_option
def logs(run_id: str, variant: str | None, wanted_round: int | None, store: str | None, as_json: bool) -> None:
    """Print the stored logs of a run's trials, each line after its attempt and its source.

    With --json, each line is an object.

    \b
    Example:
      slicebench logs nightly-42 mcjax --round 2
    """
    run = Store(store).open(run_id)
    variants = run.variants()
    if variant is not None and variant not in variants:
        raise InputError(
            f"The run has no variant {variant}.{did_you_mean(variant, variants)} It has {'; '.join(variants)}."
        )
    for (name, number), trial in sorted(begun_trials(run, variants).items()):
        if variant in (None, name) and wanted_round in (None, number):
            lines = _stored_lines(run, trial.id)
            if as_json:
                keys = ("variant", "round", "attempt", "source", "line")
                print_lines(json.dumps(dict(zip(keys, (name, number, *it), strict=True))) for it in lines)
            else:
                print_lines([f"== {trial}"])
                print_lines(f"{attempt} {source} | {line}" for attempt, source, line in lines)


def _stored_lines(run: StoredRun, trial_id: str) -> Iterator[tuple[int, str, str]]:
    for chunk in filter(None, run.trial(trial_id).chunks()):
        yield from ((log.attempt, log.source, line) for log in chunk.logs for line in log.lines)
        if not run.record.local:  # on a cluster, all but the first trainer are stored only as they fail
            exits = (it for it in chunk.happenings if isinstance(it, Exited) and it.source != LEAD)
            yield from ((it.attempt, it.source, line) for it in exits for line in it.tail)
