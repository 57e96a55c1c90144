"""xpk's workload verbs. They need no store, and see every JobSet of the namespace, whoever made it."""

import json
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from benchmarks.cli.base import Command, LazyGroup, print_json, say
from benchmarks.cli.option_classes import Options, option, together
from benchmarks.compat.xpk.defaults import delete_workloads
from benchmarks.compat.xpk.options import TargetOptions, refused_by_any_verb
from benchmarks.errors import InputError
from benchmarks.planning.request import cluster_of
from benchmarks.runs.users import current_user
from benchmarks.text import printable
from runner.names import RUN_LABEL, USER_LABEL, label_value
from xla_flags.routing import ROLES, Role

if TYPE_CHECKING:
    from runner.kubernetes import Api
    from runner.kubernetes.listing import Listed

TIMED_OUT = 124
WORKLOAD_FAILED = 125
_STATUSES = ("EVERYTHING", "FINISHED", "RUNNING", "QUEUED", "FAILED", "SUCCESSFUL")
_COLUMNS = ("name", "status", "created", "priority", "user", "pods", "restarts", "message")
_WEEK_S = 604_800

_name_options = together(
    click.argument("name", required=False),
    click.option("--workload", "name_as_flag", metavar="NAME", help="The same as NAME."),
)
_timeout_option = click.option(
    "--timeout", type=click.IntRange(-1), metavar="SECONDS", help="0 looks once.  [default: a week]"
)


class FilterFlags(Options):
    status: str = option("--filter-by-status", type=click.Choice(_STATUSES, case_sensitive=False), default="EVERYTHING")
    user: str | None = option("--user", metavar="NAME", help="Only this user's workloads.")
    mine: bool = option("--mine", is_flag=True, help="Only your workloads.")


class SelectionOptions(FilterFlags, TargetOptions):
    pass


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
@click.option("--filter-by-job", metavar="REGEX", help="Only workloads with a match in their name.")
@click.option("--wait-for-job-completion", "wait_for", metavar="NAME", help="Do as `workload wait NAME` does.")
@_timeout_option
@SelectionOptions.taken
@refused_by_any_verb
def list_(filter_by_job: str | None, wait_for: str | None, timeout: int | None, options: SelectionOptions) -> None:
    """List the namespace's workloads.

    \b
    Example:
      slicebench workload list --cluster my-gke --filter-by-status RUNNING --mine
    """
    if wait_for is not None:
        _wait(wait_for, timeout, options)
        return
    if timeout is not None:
        raise InputError("--timeout is for --wait-for-job-completion.")
    try:
        pattern = re.compile(filter_by_job or "")
    except re.error as error:
        raise InputError(f"--filter-by-job is not a regular expression: {error}.") from None
    rows = [_row(listed) for listed in _selected(_connect(options), options) if pattern.search(listed.name)]
    if options.as_json:
        print_json({"workloads": rows})
    else:
        _print_columns(rows)


@workload.command(cls=Command)
@_name_options
@click.option("--follow", "-f", is_flag=True, help="Go on, through restarts, until the workload has finished.")
@click.option("--role", type=click.Choice(ROLES), default="trainer", show_default=True)
@click.option("--slice", "slice_index", type=click.IntRange(0), default=0, show_default=True)
@click.option("--host", type=click.IntRange(0), default=0, show_default=True, help="Within the slice.")
@click.option("--tail", type=click.IntRange(1), metavar="LINES", help="Start this far from the end.")
@TargetOptions.taken
@refused_by_any_verb
def logs(
    name: str | None,
    name_as_flag: str | None,
    follow: bool,
    role: Role,
    slice_index: int,
    host: int,
    tail: int | None,
    options: TargetOptions,
) -> None:
    """Print one container's log. With --json, each line is an object.

    \b
    Example:
      slicebench workload logs try-1 --cluster my-gke --follow
    """
    from runner.kubernetes.listing import find_workload
    from runner.kubernetes.pod_logs import Wanted, read_log

    name = _one_name(name, name_as_flag)
    api = _connect(options)
    for line in read_log(api, find_workload(api, name), Wanted(role, slice_index, host, tail), follow, say):
        click.echo(json.dumps({"line": line}) if options.as_json else printable(line))


@workload.command(cls=Command)
@_name_options
@_timeout_option
@TargetOptions.taken
@refused_by_any_verb
def wait(name: str | None, name_as_flag: str | None, timeout: int | None, options: TargetOptions) -> None:
    """Wait for a workload's end. Exit status: 0 it succeeded; 124 the time ran out; 125 it failed or was deleted.

    \b
    Example:
      slicebench workload wait try-1 --cluster my-gke --timeout 3600
    """
    _wait(_one_name(name, name_as_flag), timeout, options)


@workload.command(cls=Command)
@_name_options
@click.option("--filter-by-job", metavar="NAME", help="The same as NAME. A part of a name selects nothing.")
@click.option("--force", is_flag=True, help="With --mine or --user, do not ask first.")
@click.option("--dry-run/--no-dry-run", help="Say what would be deleted.")
@SelectionOptions.taken
@refused_by_any_verb
def delete(
    name: str | None,
    name_as_flag: str | None,
    filter_by_job: str | None,
    force: bool,
    dry_run: bool,
    options: SelectionOptions,
) -> None:
    """Delete a workload by its exact name, or a user's workloads by their label.

    \b
    Example:
      slicebench workload delete --cluster my-gke --mine --filter-by-status FINISHED --force
    """
    from runner.kubernetes.listing import find_workload

    spellings_of_name = (name, name_as_flag, filter_by_job)
    if any(spelling is not None for spelling in spellings_of_name):
        name = _one_name(*spellings_of_name)
        api = _connect(options)
        uid = find_workload(api, name).uid
        workloads = [listed for listed in _selected(api, options) if listed.uid == uid]
    elif options.mine or options.user:
        api = _connect(options)
        workloads = _selected(api, options)
        if workloads and not (force or options.quiet or dry_run):
            _confirm_deleting(workloads)
    else:
        raise InputError("Say what to delete: a workload's exact name, --mine or --user NAME.")
    delete_workloads(api, workloads, dry_run=dry_run, as_json=options.as_json)


def _confirm_deleting(workloads: Sequence["Listed"]) -> None:
    names = ", ".join(listed.name for listed in workloads)
    if not sys.stdin.isatty():
        raise InputError(f"This would delete {names}. Add --force to go ahead.")
    click.confirm(f"Delete {names}?", abort=True, err=True)


def _one_name(*spellings: str | None) -> str:
    names = {spelling for spelling in spellings if spelling is not None}
    if len(names) != 1 or "" in names:
        raise InputError("Name one workload, as NAME or as --workload NAME.")
    return names.pop()


def _connect(options: TargetOptions) -> "Api":
    cluster = cluster_of(options.request())
    if not cluster.is_named:
        raise InputError("Name the cluster with --cluster, --context, --kubeconfig or --on-cluster.")
    from runner.kubernetes import Api

    return Api(cluster)


def _selected(api: "Api", options: SelectionOptions) -> list["Listed"]:
    from runner.kubernetes.listing import list_workloads

    if options.mine and options.user:
        raise InputError("--mine and --user do not go together. Give one of them.")
    user = current_user() if options.mine else options.user
    labels = {USER_LABEL: label_value(user)} if user else {}
    return [listed for listed in list_workloads(api, labels) if _has_status(listed, options.status)]


def _has_status(listed: "Listed", status: str) -> bool:
    if status == "FINISHED":
        return listed.finished
    return status in ("EVERYTHING", listed.status)


def _row(listed: "Listed") -> dict[str, Any]:
    fields = {key: value for key, value in vars(listed).items() if key != "labels"}
    return {**fields, "user": listed.labels.get(USER_LABEL), "run": listed.labels.get(RUN_LABEL)}


def _print_columns(rows: Sequence[dict[str, Any]]) -> None:
    """Print plain columns with one workload on each line, as xpk does, since scripts pass them to grep and awk."""
    lines = [[column.upper() for column in _COLUMNS]]
    for row in rows:
        lines.append(["-" if row[column] is None else str(row[column]) for column in _COLUMNS])
    widths = [max(len(cell) for cell in column) for column in zip(*lines, strict=True)]
    for cells in lines:
        padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        click.echo(printable("  ".join(padded).rstrip()))


def _wait(name: str, timeout_s: int | None, options: TargetOptions) -> None:
    from runner.kubernetes.listing import find_workload, first_failure, wait_for_end

    if timeout_s is None or timeout_s == -1:
        timeout_s = _WEEK_S
    api = _connect(options)
    listed = wait_for_end(api, find_workload(api, name), timeout_s, say)

    exit_code = None
    reason = listed.message
    if listed.status == "FAILED" and not api.closed.is_set() and (failure := first_failure(api, listed)):
        container, exit_code = failure
        reason = f"{container} exited with {exit_code}."

    if options.as_json:
        print_json({**_row(listed), "exit_code": exit_code})
    elif listed.status == "FAILED":
        click.echo(printable(f"{name} failed. {reason}"))
    elif listed.finished:
        click.echo(f"{name} succeeded.")
    else:
        click.echo(f"{name} is still {listed.status} after {timeout_s} s.")
    if listed.status != "SUCCESSFUL":
        sys.exit(WORKLOAD_FAILED if listed.finished else TIMED_OUT)
