"""The `schedule` commands run a recipe by the clock, from within the cluster."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from benchmarks.cli.arguments import recipe_argument
from benchmarks.cli.base import LazyGroup, print_json, say
from benchmarks.cli.launching import launch_on_terminal, print_manifests
from benchmarks.cli.option_classes import option, together
from benchmarks.cli.options import PATH, AbOptions, ClusterOptions, JsonOption, PacingOptions, StoreOption, request_from
from benchmarks.cli.run_options import DurationOption, SupervisorOptions
from benchmarks.errors import InputError
from benchmarks.planning.request import Request, cluster_of
from benchmarks.planning.soak import as_soak
from benchmarks.reports.terminal import print_table
from benchmarks.runs.launch_options import LaunchOptions, OnSchedule
from benchmarks.spec.layers import site_layers
from benchmarks.store.runs import run_arguments
from benchmarks.supervision.cron import DEFAULT_TIME_ZONE, check_timing
from runner.settings import Cluster

if TYPE_CHECKING:
    from benchmarks.supervision.schedules import Schedule
    from runner.kubernetes import Api


class TargetOptions(ClusterOptions, JsonOption):
    """These name the namespace that holds the schedules."""

    def cluster(self) -> Cluster:
        overrides = self.layers_of(ClusterOptions)
        return _named_cluster(Request(layers=site_layers(), overrides=overrides, use_site_cluster=self.on_cluster))


class UpdateOptions(DurationOption, AbOptions, TargetOptions, PacingOptions, SupervisorOptions):
    dry_run: bool = option(
        "--dry-run", is_flag=True, help="Print the CronJob and all that goes with it, and send nothing."
    )

    def request_for(self, recipe: str) -> Request:
        request = request_from(recipe, self, self.layers_of(DurationOption))
        if request.sets_key("duration"):
            return as_soak(request)
        return request


class CreateOptions(UpdateOptions, StoreOption):
    """A schedule keeps its store for good, since its history and its lease are there."""


_one_schedule = together(click.argument("name"), TargetOptions.taken)


@click.group(cls=LazyGroup, lazy={"supervise": "cli.supervise:supervise"})
def schedule() -> None:
    """Run a recipe by the clock, as a CronJob. A run that fails or regresses fails its Job.

    \b
    Example:
      slicebench schedule create nightly.yaml --cron '0 2 * * *' --context my-gke --store gs://my-bucket/runs
    """


@schedule.command()
@recipe_argument()
@click.option("--cron", required=True, metavar="WHEN", help="Five fields, such as '0 2 * * *', or @daily.")
@click.option("--time-zone", "--timezone", default=DEFAULT_TIME_ZONE, show_default=True, metavar="ZONE")
@click.option("--name", metavar="NAME", help="[default: the recipe's]")
@CreateOptions.taken
def create(recipe: str, cron: str, time_zone: str, name: str | None, options: CreateOptions) -> None:
    """Schedule a recipe as it is now. Later edits to its files reach it only by `update`.

    With a duration, each run is a soak, with the restarts and checkpoints of `slicebench soak`.

    \b
    Example:
      slicebench schedule create nightly.yaml --cron '0 2 * * *' --time-zone America/New_York \\
          --context my-gke --store gs://my-bucket/runs --supervisor-image example.com/slicebench:1
    """
    check_timing(cron, time_zone)
    destination = OnSchedule(options.supervisor(), cron, time_zone, name)
    _launch(options.request_for(recipe), destination, options.store, options)


@schedule.command()
@click.argument("name")
@click.argument("recipe", required=False, type=PATH)
@click.option("--cron", metavar="WHEN", help="[default: as it is]")
@click.option("--time-zone", "--timezone", metavar="ZONE", help="[default: as it is]")
@UpdateOptions.taken
def update(name: str, recipe: str | None, cron: str | None, time_zone: str | None, options: UpdateOptions) -> None:
    """Change a schedule's recipe or its times, in place. A run that is going goes on as it began.

    The recipe is read anew, so give --set and the flag edits again. The store and the supervisor's image stay.

    \b
    Examples:
      slicebench schedule update nightly nightly.yaml --context my-gke
      slicebench schedule update nightly --cron '0 4 * * *' --context my-gke
    """
    from benchmarks.supervision.schedules import find_schedule

    if recipe is None:
        _require_only_timing(cron, time_zone)
    request = options.request_for(recipe) if recipe else None
    with _connected(_named_cluster(request) if request else options.cluster()) as api:
        found = find_schedule(api, name)
        cron = found.cron if cron is None else cron
        time_zone = found.time_zone if time_zone is None else time_zone
        check_timing(cron, time_zone)
        if request is None:
            found.set_timing(cron, time_zone)
            _print_one(found.overview(), options.as_json)
            return
        supervisor = options.supervisor()._replace(
            image=options.supervisor_image or found.image,
            service_account=options.supervisor_service_account or found.account,
        )
        _launch(request, OnSchedule(supervisor, cron, time_zone, name, replaces=found), found.store, options)


@schedule.command("list")
@TargetOptions.taken
def list_schedules(options: TargetOptions) -> None:
    """List a namespace's schedules, each with its latest run.

    \b
    Example:
      slicebench schedule list --context my-gke
    """
    from benchmarks.supervision.schedules import schedules

    with _connected(options.cluster()) as api:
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


def _launch(request: Request, destination: OnSchedule, store: str | None, options: UpdateOptions) -> None:
    launched = launch_on_terminal(request, LaunchOptions(destination=destination, dry_run=options.dry_run, store=store))
    if launched.schedule:
        _print_one(launched.schedule, options.as_json)
    else:
        print_manifests(launched.manifests, options.as_json)


def _require_only_timing(cron: str | None, time_zone: str | None) -> None:
    """With no recipe, an option that changes what runs would be dropped."""
    context = click.get_current_context()
    for name, declaration in UpdateOptions.declarations().items():
        is_typed = context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
        if is_typed and name not in TargetOptions.declarations():
            raise InputError(f"{declaration.spelling} needs the recipe: slicebench schedule update NAME RECIPE.")
    if cron is None and time_zone is None:
        raise InputError("There is nothing to change. Give a recipe, --cron or --time-zone.")


def _named_cluster(request: Request) -> Cluster:
    cluster = cluster_of(request)
    if not cluster.is_named:
        raise InputError("Name the cluster with --context or --kubeconfig, or use the site's with --on-cluster.")
    return cluster


@contextlib.contextmanager
def _connected(cluster: Cluster) -> Iterator["Api"]:
    from runner.kubernetes import Api

    with contextlib.closing(Api(cluster)) as api:
        yield api


@contextlib.contextmanager
def _found(name: str, options: TargetOptions) -> Iterator["Schedule"]:
    from benchmarks.supervision.schedules import find_schedule

    with _connected(options.cluster()) as api:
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
