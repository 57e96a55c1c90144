"""`schedule`: run a recipe by the clock, from within the cluster."""

import contextlib
import os
import shlex
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from benchmarks.cli.base import FAILED, UNREACHABLE, LazyGroup, print_json, say
from benchmarks.cli.execution import finish, prepared
from benchmarks.cli.in_cluster import admitted, print_bundle, secret_values, supervisor_for
from benchmarks.cli.options import (
    Options,
    ab_option,
    cluster_options,
    json_option,
    pacing_options,
    recipe_argument,
    recipe_options,
    request_from,
    store_option,
    supervisor_options,
    together,
)
from benchmarks.cli.progress import Messages
from benchmarks.cli.soak import as_soak, duration_option, sets, warned_of
from benchmarks.errors import InputError
from benchmarks.reports.terminal import print_table
from benchmarks.runs.start import new_record
from benchmarks.spec.layers import merged, site_layers
from benchmarks.store.runs import Store, run_arguments
from benchmarks.supervision.cron import check_timing
from benchmarks.supervision.manifests import JOB_NAME, JOB_UID, LONGEST_SCHEDULE_NAME, for_schedule, scheduled_run_id
from runner.errors import Unreachable, WorkloadError
from runner.names import slug
from runner.settings import Cluster
from xla_flags.errors import FlagError

if TYPE_CHECKING:
    from benchmarks.supervision.schedules import Schedule
    from runner.kubernetes import Api

_one_schedule = together(click.argument("name"), cluster_options, json_option)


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
@duration_option
@together(recipe_options, ab_option, cluster_options, pacing_options, supervisor_options, store_option, json_option)
@click.option("--dry-run", is_flag=True, help="Print the CronJob and all that goes with it, and send nothing.")
def create(recipe: str, cron: str, time_zone: str, name: str | None, **options: Any) -> None:
    """Schedule a recipe as it is now. Later edits to its files do not reach the schedule.

    With a duration, each run is a soak, with the restarts and checkpoints of `slicebench soak`.

    \b
    Example:
      slicebench schedule create nightly.yaml --cron '0 2 * * *' --time-zone America/New_York \\
          --context my-gke --store gs://my-bucket/runs --supervisor-image example.com/slicebench:1
    """
    check_timing(cron, time_zone)
    request = request_from(recipe, options)
    is_soak = options["duration"] or sets(request, "duration")
    plan, store = prepared(as_soak(request, options) if is_soak else request, options), Store(options["store"])
    if plan is None:
        return
    plan = warned_of(plan) if is_soak else plan
    if not all(it.settings.time_limit for it in plan.variants):
        say("Warning: with no `time_limit`, a trial whose pods never start holds up all later runs, and no Job fails.")
    name = name or slug(plan.name)[:LONGEST_SCHEDULE_NAME].strip("-")
    record = new_record(plan, None, None if options["dry_run"] else store)
    supervisor = supervisor_for(record, store, options)
    if options["dry_run"]:
        bundle = for_schedule(supervisor, {}, name, cron, time_zone, supervisor.cluster.context or "")
        print_bundle(supervisor, bundle, options)
        return

    from benchmarks.supervision.schedules import find_schedule
    from benchmarks.supervision.sending import send

    secrets = secret_values(supervisor, plan.secrets)
    with admitted(plan, supervisor, store) as (supervisor, api):
        bundle = for_schedule(supervisor, secrets, name, cron, time_zone, api.context)
        send(api, bundle, Messages(), probe=not options["no_probe"])
        _print([find_schedule(api, name).overview()], options)
    say(f"See its runs with: slicebench history {shlex.quote(plan.name)} --store {shlex.quote(store.place)}")


@schedule.command("list")
@together(cluster_options, json_option)
def list_schedules(**options: Any) -> None:
    """List a namespace's schedules, each with its latest run.

    \b
    Example:
      slicebench schedule list --context my-gke
    """
    from benchmarks.supervision.schedules import schedules

    with _connected(options) as api:
        rows = [it.overview() for it in schedules(api)]
    if options["as_json"]:
        print_json({"schedules": rows})
    elif rows:
        _print(rows, options)
    else:
        say(f"There are no schedules in the namespace {api.namespace} of {api.context}.")


@schedule.command()
@_one_schedule
def suspend(name: str, **options: Any) -> None:
    """Start no more runs. One that is going goes on.

    \b
    Example:
      slicebench schedule suspend nightly --context my-gke
    """
    with _found(name, options) as found:
        found.set_suspended(True)
        _print([found.overview()], options)


@schedule.command()
@_one_schedule
def resume(name: str, **options: Any) -> None:
    """Let a suspended schedule start runs again.

    \b
    Example:
      slicebench schedule resume nightly --context my-gke
    """
    with _found(name, options) as found:
        found.set_suspended(False)
        _print([found.overview()], options)


@schedule.command()
@_one_schedule
def trigger(name: str, **options: Any) -> None:
    """Start a run now, even if the schedule is suspended, and print its id.

    \b
    Example:
      slicebench schedule trigger nightly --context my-gke
    """
    with _found(name, options) as found:
        run_id, job = found.trigger()
    say(f"Started the Job {job}. Once it runs: slicebench show {run_arguments(run_id, found.store)}")
    if options["as_json"]:
        print_json({"schedule": name, "run": run_id, "job": job})
    else:
        click.echo(run_id)


@schedule.command()
@_one_schedule
def delete(name: str, **options: Any) -> None:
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
    if options["as_json"]:
        print_json({"schedule": name, "unfinished_runs": unfinished})


# Jobs and CronJobs on users' clusters call this, so its options are as lasting as any.
@schedule.command(hidden=True)
@click.option("--store", "place", required=True)
@click.option("--run", "run_id")
@click.option("--schedule", "key")
@click.option("--record", "file", type=Path)
@click.option("--retry-failed", is_flag=True)
@click.option("--probe", is_flag=True)
def supervise(place: str, run_id: str | None, key: str | None, file: Path | None, **switches: bool) -> None:
    """Be a supervisor. Statuses 1 and 2 fail the Job; after any other failure a successor goes on.

    \b
    Example:
      slicebench schedule supervise --store=gs://my-bucket/runs --run=nightly-42
    """
    from benchmarks.runs import in_pod
    from benchmarks.runs.history import regression

    if JOB_NAME not in os.environ or not (run_id or (key and file)):
        raise InputError("This command is for a supervisor's pod. Use --in-cluster, or `slicebench schedule create`.")
    with _crash_is_no_verdict():
        store = Store(place)
        record = in_pod.read_record(file) if file else store.open(run_id or "").record
        if switches["probe"]:
            in_pod.probe(store, record)
            return
        if key:
            run_id = scheduled_run_id(key, os.environ[JOB_NAME], os.environ[JOB_UID])
            run = in_pod.drive_tick(store, record, key, run_id, Messages())
        else:
            run = in_pod.drive_run(store, record, os.environ[JOB_UID], switches["retry_failed"], Messages())
        finish(run, {"as_json": False})
        if key and (sentence := regression(store, run.record.id)):
            say(f"Regression: {sentence}")
            sys.exit(FAILED)


@contextlib.contextmanager
def _crash_is_no_verdict() -> Iterator[None]:
    """Python would exit 1, and the workload would be left without a supervisor."""
    try:
        yield
    except (InputError, FlagError, WorkloadError, Unreachable):
        raise
    except Exception:
        traceback.print_exc()
        sys.exit(UNREACHABLE)


@contextlib.contextmanager
def _connected(options: Options) -> Iterator["Api"]:
    from runner.kubernetes import Api

    site = merged(layer.data for layer in site_layers()).get("cluster") or {}
    given = {key: options[key] for key in ("context", "kubeconfig", "namespace") if options[key]}
    try:
        cluster = Cluster.model_validate({**site, **given})
    except ValueError:
        raise InputError("The namespace, or `cluster` in the site's config file, is not valid. Check both.") from None
    if not (options["context"] or options["kubeconfig"] or (options["on_cluster"] and cluster.is_named)):
        raise InputError("Name the cluster with --context or --kubeconfig, or use the site's with --on-cluster.")
    with contextlib.closing(Api(cluster)) as api:
        yield api


@contextlib.contextmanager
def _found(name: str, options: Options) -> Iterator["Schedule"]:
    from benchmarks.supervision.schedules import find_schedule

    with _connected(options) as api:
        yield find_schedule(api, name)


def _print(rows: list[dict[str, Any]], options: Options) -> None:
    if options["as_json"]:
        print_json(rows[0])
    else:
        cells = ({**row, "suspended": "yes" if row["suspended"] else "no"}.values() for row in rows)
        print_table([key.replace("_", " ") for key in rows[0]], map(list, cells))
