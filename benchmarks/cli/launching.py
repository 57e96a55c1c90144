"""Calling the launch from a command, and printing what it gives back."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from benchmarks.checks.before_launch import CheckFailedError
from benchmarks.cli.base import FAILED, say
from benchmarks.cli.progress import Terminal, watching
from benchmarks.launching.launch import launch
from benchmarks.planning.request import Request
from benchmarks.runs.launch_options import Destination, Detach, Follow, InCluster, Launched, LaunchOptions
from benchmarks.runs.manifest_text import as_json_list, as_yaml_documents
from runner.jobset import Manifest

if TYPE_CHECKING:
    from benchmarks.store.runs import StoredRun


def launch_and_print(request: Request, options: LaunchOptions, as_json: bool) -> None:
    """Launch a run, print its manifests or its result, and exit with status 1 if it failed."""
    launched = launch_on_terminal(request, options)
    if launched.run:
        print_run(launched.run, as_json, launched.sent_to)
    else:
        print_manifests(launched.manifests, as_json)


def launch_on_terminal(request: Request, options: LaunchOptions) -> Launched:
    """Launch, with messages and progress on standard error."""
    try:
        if options.dry_run or not isinstance(options.destination, Follow):
            return launch(request, options, Terminal())
        with watching() as progress:
            return launch(request, options, progress)
    except CheckFailedError as error:  # This is a failed check, which has another exit status than bad input.
        for problem in error.problems:
            say(f"Error: {problem}")
        sys.exit(FAILED)


def print_manifests(manifests: Sequence[Manifest], as_json: bool) -> None:
    text = as_json_list(manifests) if as_json else as_yaml_documents(manifests)
    click.echo(text, nl=False)


def print_run(run: StoredRun, as_json: bool, destination: Destination | None = None) -> None:
    """Print a run's result, and exit with status 1 if it failed. A run that was only sent off prints its id."""
    from benchmarks.reports.terminal import print_result
    from benchmarks.runs.read import result_of

    has_a_supervisor = isinstance(destination, InCluster)
    if has_a_supervisor and not as_json:
        click.echo(run.record.id)
        return
    result = result_of(run)
    is_under_way = isinstance(destination, Detach) and result.is_ok_so_far
    if is_under_way and result.state == "unfinished" and not as_json:
        click.echo(result.run)
    else:
        print_result(result, as_json)
    if not (result.ok or is_under_way or has_a_supervisor):
        sys.exit(FAILED)
