"""`schedule supervise` is the command of a supervisor's pod."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.cli.base import FAILED, UNREACHABLE, Command, say
from benchmarks.cli.launching import print_run
from benchmarks.cli.progress import Terminal
from benchmarks.launching import in_pod
from runner.errors import Unreachable


# Jobs and CronJobs on users' clusters call this command, so its options must never change.
@click.command(cls=Command, hidden=True)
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
    try:
        yield
    except (*in_pod.FINAL_ERRORS, Unreachable):
        raise
    except Exception:
        traceback.print_exc()
        sys.exit(UNREACHABLE)
