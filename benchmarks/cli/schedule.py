"""The `schedule` commands run a recipe by the clock, from within the cluster."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from benchmarks.cli.arguments import recipe_argument
from benchmarks.cli.base import FAILED, UNREACHABLE, LazyGroup, print_json, say
from benchmarks.cli.launching import launch_on_terminal, print_manifests, print_run
from benchmarks.cli.option_classes import option, together
from benchmarks.cli.options import AbOptions, ClusterOptions, JsonOption, PacingOptions, StoreOption, request_from
from benchmarks.cli.progress import Terminal
from benchmarks.cli.run_options import DurationOption, SupervisorOptions
from benchmarks.errors import InputError
from benchmarks.planning.request import Request, cluster_of
from benchmarks.planning.soak import as_soak
from benchmarks.reports.terminal import print_table
from benchmarks.runs.launch_options import LaunchOptions, OnSchedule
from benchmarks.spec.layers import site_layers
from benchmarks.store.runs import run_arguments
from benchmarks.supervision.cron import check_timing
from runner.errors import Unreachable
from runner.settings import Cluster

if TYPE_CHECKING:
    from benchmarks.supervision.schedules import Schedule
    from runner.kubernetes import Api


class TargetOptions(ClusterOptions, JsonOption):
    """These name the namespace that holds the schedules."""

    def cluster(self) -> Cluster:
        overrides = self.layers_of(ClusterOptions)
        cluster = cluster_of(Request(layers=site_layers(), overrides=overrides, use_site_cluster=self.on_cluster))
        if not cluster.is_named:
            raise InputError("Name the cluster with --context or --kubeconfig, or use the site's with --on-cluster.")
        return cluster


class CreateOptions(DurationOption, AbOptions, TargetOptions, PacingOptions, SupervisorOptions, StoreOption):
    dry_run: bool = option(
        "--dry-run", is_flag=True, help="Print the CronJob and all that goes with it, and send nothing."
    )


_one_schedule = together(click.argument("name"), TargetOptions.taken)


@click.group(cls=LazyGroup)
def schedule() -> None:
    """Run a recipe by the clock, as a CronJob. A run that fails or regresses fails its Job.

    \b
    Example:
      slicebench schedule create nightly.yaml --cron '0 2 * * *' --context my-gke --store gs://my-bucket/runs
    """


@schedule.command()
@recipe_argument()
@click.option("--cron", required=True, metavar="WHEN", help="Five fields, such as '0 2 * * *', or @daily.")
@click.option("--time-zone", "--timezone", default="Etc/UTC", show_default=True, metavar="ZONE", help="For --cron.")
@click.option("--name", metavar="NAME", help="[default: the recipe's]")
@CreateOptions.taken
def create(recipe: str, cron: str, time_zone: str, name: str | None, options: CreateOptions) -> None:
    """Schedule a recipe as it is now. Later edits to its files do not reach the schedule.

    With a duration, each run is a soak, with the restarts and checkpoints of `slicebench soak`.

    \b
    Example:
      slicebench schedule create nightly.yaml --cron '0 2 * * *' --time-zone America/New_York \\
          --context my-gke --store gs://my-bucket/runs --supervisor-image example.com/slicebench:1
    """
    check_timing(cron, time_zone)
    request = request_from(recipe, options, options.layers_of(DurationOption))
    if request.sets_key("duration"):
        request = as_soak(request)
    destination = OnSchedule(options.supervisor(), cron, time_zone, name)
    launch_options = LaunchOptions(destination=destination, dry_run=options.dry_run, store=options.store)
    launched = launch_on_terminal(request, launch_options)
    if launched.schedule:
        _print_one(launched.schedule, options.as_json)
    else:
        print_manifests(launched.manifests, options.as_json)


@schedule.command("list")
@TargetOptions.taken
def list_schedules(options: TargetOptions) -> None:
    """List a namespace's schedules, each with its latest run.

    \b
    Example:
      slicebench schedule list --context my-gke
    """
    from benchmarks.supervision.schedules import schedules

    with _connected(options) as api:
        rows = [found.overview() for found in schedules(api)]
    if options.as_json:
        print_json({"schedules": rows})
    elif rows:
        _print_rows(rows)
    else:
        say(f"There are no schedules in the namespace {api.namespace} of {api.context}.")


@schedule.command()
@_one_schedule
def suspend(name: str, options: TargetOptions) -> None:
    """Start no more runs. One that is going goes on.

    \b
    Example:
      slicebench schedule suspend nightly --context my-gke
    """
    with _found(name, options) as found:
        found.set_suspended(True)
        _print_one(found.overview(), options.as_json)


@schedule.command()
@_one_schedule
def resume(name: str, options: TargetOptions) -> None:
    """Let a suspended schedule start runs again.

    \b
    Example:
      slicebench schedule resume nightly --context my-gke
    """
    with _found(name, options) as found:
        found.set_suspended(False)
        _print_one(found.overview(), options.as_json)


@schedule.command()
@_one_schedule
def trigger(name: str, options: TargetOptions) -> None:
    """Start a run now, even if the schedule is suspended, and print its id.

    \b
    Example:
      slicebench schedule trigger nightly --context my-gke
    """
    with _found(name, options) as found:
        run_id, job = found.trigger()
    say(f"Started the Job {job}. Once it runs: slicebench show {run_arguments(run_id, found.store)}")
    if options.as_json:
        print_json({"schedule": name, "run": run_id, "job": job})
    else:
        click.echo(run_id)


@schedule.command()
@_one_schedule
def delete(name: str, options: TargetOptions) -> None:
    """Delete a schedule, with its supervisors and all that was made for it. Its runs stay in the store.

    \b
    Example:
      slicebench schedule delete nightly --context my-gke
    """
    with _found(name, options) as found:
        unfinished = found.delete()
    say(f"Deleted the schedule {name}.")
    for run_id in unfinished:
        target = run_arguments(run_id, found.store)
        say(f"The run {run_id} may still hold chips. Free them with: slicebench cancel {target}")
        say(f"Or go on with: slicebench resume {target}")
    if options.as_json:
        print_json({"schedule": name, "unfinished_runs": unfinished})


# Jobs and CronJobs on users' clusters call this command, so its options must never change.
@schedule.command(hidden=True)
@click.option("--store", "place", required=True)
@click.option("--run", "run_id")
@click.option("--schedule", "key")
@click.option("--record", "file", type=Path)
@click.option("--retry-failed", is_flag=True)
@click.option("--probe", is_flag=True)
def supervise(
    place: str, run_id: str | None, key: str | None, file: Path | None, retry_failed: bool, probe: bool
) -> None:
    """Be a supervisor. Statuses 1 and 2 fail the Job; after any other failure a successor goes on.

    \b
    Example:
      slicebench schedule supervise --store=gs://my-bucket/runs --run=nightly-42
    """
    from benchmarks.launching import in_pod

    assignment = in_pod.Assignment(
        store=place, run_id=run_id, schedule_key=key, record_file=file, retry_failed=retry_failed, probe=probe
    )
    with _crash_is_no_verdict():
        run = in_pod.supervise(assignment, Terminal())
        if run is None:
            return
        print_run(run, as_json=False)
        regression = in_pod.regression_of(assignment, run)
        if regression:
            say(f"Regression: {regression}")
            sys.exit(FAILED)


@contextlib.contextmanager
def _crash_is_no_verdict() -> Iterator[None]:
    """Exit from a crash with a status after which the Job starts a successor.

    Python's own status would be 1. That fails the Job, and would leave the workload without a supervisor.
    """
    from benchmarks.launching.in_pod import FINAL_ERRORS

    try:
        yield
    except (*FINAL_ERRORS, Unreachable):
        raise
    except Exception:
        traceback.print_exc()
        sys.exit(UNREACHABLE)


@contextlib.contextmanager
def _connected(options: TargetOptions) -> Iterator["Api"]:
    cluster = options.cluster()
    from runner.kubernetes import Api

    with contextlib.closing(Api(cluster)) as api:
        yield api


@contextlib.contextmanager
def _found(name: str, options: TargetOptions) -> Iterator["Schedule"]:
    from benchmarks.supervision.schedules import find_schedule

    with _connected(options) as api:
        yield find_schedule(api, name)


def _print_one(overview: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(overview)
    else:
        _print_rows([overview])


def _print_rows(overviews: list[dict[str, Any]]) -> None:
    headers = [key.replace("_", " ") for key in overviews[0]]
    rows = []
    for overview in overviews:
        cells = {**overview, "suspended": "yes" if overview["suspended"] else "no"}
        rows.append(list(cells.values()))
    print_table(headers, rows)
