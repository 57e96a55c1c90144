"""The `delete` and `prune` commands say what they will remove from the store, ask, and remove it."""

import sys
import time
from collections.abc import Callable, Sequence

import click

from benchmarks.cli.arguments import runs_argument
from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.option_classes import option
from benchmarks.cli.options import JsonOption, StoreOption
from benchmarks.cli.progress import Terminal
from benchmarks.cli.run_filters import WhoseRunsOptions
from benchmarks.errors import InputError
from benchmarks.runs.deleting import delete_run, plan_deletions
from benchmarks.runs.periods import age_for_removal_s, local_time
from benchmarks.runs.pruning import plan_pruning, prune_run
from benchmarks.runs.removal import LeftAlone, Removal
from benchmarks.store.runs import Store
from benchmarks.text import counted


class RemovalOptions(StoreOption, JsonOption):
    dry_run: bool = option("--dry-run", is_flag=True, help="Only say what would be removed.")
    yes: bool = option("-y", "--yes", is_flag=True, help="Do not ask. Where there is no terminal, this is needed.")


class PruneOptions(WhoseRunsOptions, RemovalOptions):
    older_than: str = option(
        "--older-than",
        required=True,
        metavar="AGE",
        help="The runs that ended longer ago than this, such as 30d or 8w.",
    )


@click.command(cls=Command)
@runs_argument
@RemovalOptions.taken
def delete(run_ids: tuple[str, ...], options: RemovalOptions) -> None:
    """Delete finished runs from the store.

    If one of the runs is live, none is deleted. Cancel it first. What trials wrote to an `output_dir` stays.

    \b
    Example:
      slicebench delete nightly-41 nightly-42
    """
    store = Store(options.store)
    plans = {planned.removal.run: planned for planned in plan_deletions(store, run_ids, Terminal())}
    removals = [planned.removal for planned in plans.values()]
    what = f"{counted(len(removals), 'run')} ({_size(removals)})"
    _describe(f"This deletes {what} from {store.place}, for good:", removals)
    removed, left_alone = _remove(removals, lambda run_id: delete_run(store, plans[run_id]), options)
    _conclude(f"Deleted {counted(len(removed), 'run')}.", removals, removed, left_alone, options)
    if left_alone:
        raise InputError(f"Not deleted: {counted(len(left_alone), 'run')}.")


@click.command(cls=Command)
@PruneOptions.taken
def prune(options: PruneOptions) -> None:
    """Remove the steps and logs of old finished runs.

    Their figures, verdicts and history stay. `logs` and a report's chart of step times are lost. Live runs are left
    alone.

    \b
    Example:
      slicebench prune --older-than 30d
    """
    age = age_for_removal_s("--older-than", options.older_than)
    ended_before = max(time.time() - age, 0)
    store = Store(options.store)
    plan = plan_pruning(store, ended_before, options.run_filter())
    for sentence in plan.left_alone:
        say(f"Note: {sentence}")
    removals = plan.removals
    that_ended = f"that ended before {local_time(ended_before, with_zone=True)}"
    if removals:
        what = f"the steps and logs ({_size(removals)}) of {counted(len(removals), 'run')} {that_ended}"
        _describe(f"This removes {what} from {store.place}, for good. Figures and verdicts stay.", removals)
    else:
        say(f"In {store.place}, no run {that_ended} has steps or logs to remove.")
    removed, left_alone = _remove(removals, lambda run_id: prune_run(store, run_id, ended_before), options)
    _conclude(f"Pruned {counted(len(removed), 'run')}.", removals, removed, [*plan.left_alone, *left_alone], options)


def _describe(heading: str, removals: Sequence[Removal]) -> None:
    say(heading)
    for removal in removals:
        facts = f"{counted(removal.trials, 'trial')}, {_size([removal])}"
        if removal.created is not None:
            facts = f"{removal.recipe}, started by {removal.owner} on {local_time(removal.created)}, {facts}"
        say(f"  {removal.run}: {facts}")
        for note in removal.notes:
            say(f"    {note}")


def _remove(
    removals: Sequence[Removal], remove: Callable[[str], None], options: RemovalOptions
) -> tuple[list[str], list[str]]:
    """Remove each run if the user agrees. Return the ids of those removed, and a sentence on each of the others."""
    removed: list[str] = []
    left_alone: list[str] = []
    if options.dry_run or not removals:
        return removed, left_alone
    if not options.yes:
        _ask()
    for removal in removals:
        try:
            remove(removal.run)
        except LeftAlone as error:
            say(f"Warning: {error}")
            left_alone.append(str(error))
        else:
            removed.append(removal.run)
    return removed, left_alone


def _ask() -> None:
    """Return only if the user agrees."""
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("Nothing was removed, since there is no terminal to ask at. To go ahead, add --yes.")
    if not click.confirm("Go ahead?", err=True):
        raise click.Abort


def _conclude(
    sentence: str,
    removals: Sequence[Removal],
    removed: Sequence[str],
    left_alone: Sequence[str],
    options: RemovalOptions,
) -> None:
    if options.as_json:
        runs = [{**removal.model_dump(mode="json"), "removed": removal.run in removed} for removal in removals]
        print_json({"runs": runs, "left_alone": left_alone, "dry_run": options.dry_run})
    elif options.dry_run:
        click.echo("Nothing was removed, since this is a dry run.")
    else:
        click.echo(sentence)


def _size(removals: Sequence[Removal]) -> str:
    from rich.filesize import decimal

    return decimal(sum(removal.bytes for removal in removals))
