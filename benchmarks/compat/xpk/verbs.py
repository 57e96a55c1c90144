"""xpk's workload verbs. They need no store, and see every JobSet of the namespace, whoever made it."""

import json
import re
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from benchmarks.cli.base import Command, LazyGroup, print_json, say
from benchmarks.cli.options import Options, together
from benchmarks.compat.xpk.defaults import delete_workloads
from benchmarks.compat.xpk.options import target_options, workload_request
from benchmarks.errors import InputError
from benchmarks.planning.plan import make_plan
from benchmarks.runs.users import current_user
from benchmarks.text import printable
from runner.names import RUN_LABEL, USER_LABEL, label_value
from xla_flags.routing import ROLES

if TYPE_CHECKING:
    from runner.kubernetes import Api
    from runner.kubernetes.listing import Listed

TIMED_OUT, WORKLOAD_FAILED = 124, 125
_STATUSES = ("EVERYTHING", "FINISHED", "RUNNING", "QUEUED", "FAILED", "SUCCESSFUL")
_WEEK_S = 604_800

_name_options = together(
    click.argument("name", required=False), click.option("--workload", metavar="NAME", help="The same as NAME.")
)
_filter_options = together(
    click.option("--filter-by-status", type=click.Choice(_STATUSES, case_sensitive=False), default="EVERYTHING"),
    click.option("--user", metavar="NAME", help="Only this user's workloads."),
    click.option("--mine", is_flag=True, help="Only your workloads."),
)
_timeout_option = click.option(
    "--timeout", type=click.IntRange(-1), metavar="SECONDS", help="0 looks once.  [default: a week]"
)


@click.group(
    cls=LazyGroup, lazy={"create": "compat.xpk.create:create", "create-pathways": "compat.xpk.create:create_pathways"}
)
def workload() -> None:
    """Run any command on a cluster, with xpk's verbs and flags.

    \b
    Example:
      slicebench workload create --cluster my-gke --workload try-1 --tpu-type v6e-8 \\
        --docker-image IMAGE --command 'python3 train.py'
      slicebench workload wait try-1 --cluster my-gke
    """


@workload.command("list", cls=Command)
@_filter_options
@click.option("--filter-by-job", metavar="REGEX", help="Only workloads with a match in their name.")
@click.option("--wait-for-job-completion", metavar="NAME", help="Do as `workload wait NAME` does.")
@_timeout_option
@target_options
def list_(**options: Any) -> None:
    """List the namespace's workloads.

    \b
    Example:
      slicebench workload list --cluster my-gke --filter-by-status RUNNING --mine
    """
    if options["wait_for_job_completion"] is not None:
        return _wait(options["wait_for_job_completion"], options)
    if options["timeout"] is not None:
        raise InputError("--timeout is for --wait-for-job-completion.")
    try:
        pattern = re.compile(options["filter_by_job"] or "")
    except re.error as error:
        raise InputError(f"--filter-by-job is not a regular expression: {error}.") from None
    rows = [_row(it) for it in _selected(_api(options), options) if pattern.search(it.name)]
    if options["as_json"]:
        return print_json({"workloads": rows})
    columns = ("name", "status", "created", "priority", "user", "pods", "restarts", "message")
    cells = [
        [it.upper() for it in columns],
        *(["-" if row[it] is None else str(row[it]) for it in columns] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return click.echo("\n".join(printable("  ".join(map(str.ljust, line, widths)).rstrip()) for line in cells))


@workload.command(cls=Command)
@_name_options
@click.option("--follow", "-f", is_flag=True, help="Go on, through restarts, until the workload has finished.")
@click.option("--role", type=click.Choice(ROLES), default="trainer", show_default=True)
@click.option("--slice", "slice_", type=click.IntRange(0), default=0, show_default=True)
@click.option("--host", type=click.IntRange(0), default=0, show_default=True, help="Within the slice.")
@click.option("--tail", type=click.IntRange(1), metavar="LINES", help="Start this far from the end.")
@target_options
def logs(**options: Any) -> None:
    """Print one container's log. With --json, each line is an object.

    \b
    Example:
      slicebench workload logs try-1 --cluster my-gke --follow
    """
    from runner.kubernetes.listing import find_workload
    from runner.kubernetes.pod_logs import Wanted, read_log

    name, api = _name(options), _api(options)
    wanted = Wanted(options["role"], options["slice_"], options["host"], options["tail"])
    for line in read_log(api, find_workload(api, name), wanted, options["follow"], say):
        click.echo(json.dumps({"line": line}) if options["as_json"] else printable(line))


@workload.command(cls=Command)
@_name_options
@_timeout_option
@target_options
def wait(**options: Any) -> None:
    """Wait for a workload's end. Exit status: 0 it succeeded; 124 the time ran out; 125 it failed or was deleted.

    \b
    Example:
      slicebench workload wait try-1 --cluster my-gke --timeout 3600
    """
    _wait(_name(options), options)


@workload.command(cls=Command)
@_name_options
@_filter_options
@click.option("--filter-by-job", metavar="NAME", help="The same as NAME. A part of a name selects nothing.")
@click.option("--force", is_flag=True, help="With --mine or --user, do not ask first.")
@click.option("--dry-run/--no-dry-run", help="Say what would be deleted.")
@target_options
def delete(**options: Any) -> None:
    """Delete a workload by its exact name, or a user's workloads by their label.

    \b
    Example:
      slicebench workload delete --cluster my-gke --mine --filter-by-status FINISHED --force
    """
    from runner.kubernetes.listing import find_workload

    is_named = any(options[key] is not None for key in ("name", "workload", "filter_by_job"))
    if not (is_named or options["mine"] or options["user"]):
        raise InputError("Say what to delete: a workload's exact name, --mine or --user NAME.")
    name, api = _name(options) if is_named else None, _api(options)
    uid = name and find_workload(api, name).uid
    doomed = [it for it in _selected(api, options) if uid in (None, it.uid)]
    names = [it.name for it in doomed]
    if doomed and not (name or options["force"] or options["quiet"] or options["dry_run"]):
        if not sys.stdin.isatty():
            raise InputError(f"This would delete {', '.join(names)}. Add --force to go ahead.")
        click.confirm(f"Delete {', '.join(names)}?", abort=True, err=True)
    delete_workloads(api, doomed, options["dry_run"], options["as_json"])


def _name(options: Options) -> str:
    names = {options.get(key) for key in ("name", "workload", "filter_by_job")} - {None}
    if len(names) != 1 or not all(names):
        raise InputError("Name one workload, as NAME or as --workload NAME.")
    return str(names.pop())


def _api(options: Options) -> "Api":
    request = workload_request({**options, "workload": None})
    # The site's other settings are for what runs, and need not suit the default accelerator.
    layers = [replace(layer, data={"cluster": layer.data.get("cluster", {})}) for layer in request.layers]
    cluster = make_plan(replace(request, layers=layers)).variants[0].settings.cluster
    if not cluster.is_named:
        raise InputError("Name the cluster with --cluster, --context, --kubeconfig or --on-cluster.")
    from runner.kubernetes import Api

    return Api(cluster)


def _selected(api: "Api", options: Options) -> list["Listed"]:
    from runner.kubernetes.listing import list_workloads

    if options["mine"] and options["user"]:
        raise InputError("--mine and --user do not go together. Give one of them.")
    user, status = current_user() if options["mine"] else options["user"], options["filter_by_status"]
    found = list_workloads(api, {USER_LABEL: label_value(user)} if user else {})
    return [it for it in found if status in ("EVERYTHING", it.status) or (status == "FINISHED" and it.finished)]


def _row(found: "Listed") -> dict[str, Any]:
    own = {key: value for key, value in vars(found).items() if key != "labels"}
    return {**own, "user": found.labels.get(USER_LABEL), "run": found.labels.get(RUN_LABEL)}


def _wait(name: str, options: Options) -> None:
    from runner.kubernetes.listing import find_workload, first_failure, wait_for_end

    api, timeout_s = _api(options), _WEEK_S if options["timeout"] in (None, -1) else options["timeout"]
    found = wait_for_end(api, find_workload(api, name), timeout_s, say)
    failure = first_failure(api, found) if found.status == "FAILED" and not api.closed.is_set() else None
    if options["as_json"]:
        print_json({**_row(found), "exit_code": failure and failure[1]})
    elif found.status == "FAILED":
        click.echo(printable(f"{name} failed. {'{} exited with {}.'.format(*failure) if failure else found.message}"))
    else:
        click.echo(f"{name} succeeded." if found.finished else f"{name} is still {found.status} after {timeout_s} s.")
    if found.status != "SUCCESSFUL":
        sys.exit(WORKLOAD_FAILED if found.finished else TIMED_OUT)
