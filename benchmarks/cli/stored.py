"""These commands resume, cancel and show stored runs, and print their logs."""

import json

import click

from benchmarks.cli.arguments import run_argument
from benchmarks.cli.base import Command, say
from benchmarks.cli.launching import print_run
from benchmarks.cli.options import json_option, store_option
from benchmarks.cli.progress import watching
from benchmarks.cli.run_options import ResumeOptions
from benchmarks.launching import launch
from benchmarks.reports.terminal import print_lines, print_result
from benchmarks.runs import cancelling
from benchmarks.runs.backends import workloads_by_status
from benchmarks.runs.latest import announced_id
from benchmarks.runs.launch_options import LaunchOptions
from benchmarks.runs.logs import choose_trials, stored_lines
from benchmarks.runs.read import result_of
from benchmarks.store.runs import Store, StoredRun
from runner.errors import Unreachable, WorkloadError


@click.command(cls=Command)
@run_argument
@click.option("--chip-hours", type=float, help="Another budget for the whole run, with what it has spent.")
@ResumeOptions.taken
def resume(run_id: str, chip_hours: float | None, options: ResumeOptions) -> None:
    """Go on with a run. No finished trial is repeated.

    \b
    Example:
      slicebench resume nightly-42 --retry-failed
    """
    store = Store(options.store)
    destination = options.destination()
    with watching() as progress:
        run = store.open(announced_id(store, run_id, progress))
        asked = LaunchOptions(destination=destination, retry_failed=options.retry_failed, chip_hours=chip_hours)
        launch.resume(run, asked, progress)
    print_run(run, options.as_json, destination)


@click.command(cls=Command)
@run_argument
@store_option
@click.option("--context", metavar="NAME", help="The run's cluster, in case the store can no longer say.")
@click.option("--kubeconfig", metavar="FILE", help="The kubeconfig that has that cluster.")
@click.option("--namespace", metavar="NAME", help="The run's namespace in that cluster.  [default: default]")
@json_option
def cancel(
    run_id: str, store: str | None, context: str | None, kubeconfig: str | None, namespace: str | None, as_json: bool
) -> None:
    """Stop a run's trials and free their chips. What was measured is kept.

    The chips are freed even if the store is full, damaged or out of reach.

    \b
    Example:
      slicebench cancel nightly-42
    """
    cluster = cancelling.cluster_named(context, kubeconfig, namespace)
    with watching() as progress:
        run = cancelling.cancel(Store(store), run_id, cluster, progress)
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
    if result.state != "unfinished":
        return
    say("No client is driving this run, so this is as far as it was recorded.")
    if run.record.local:
        say("`resume` starts an interrupted trial anew, and `cancel` keeps what it had measured.")
    else:
        say(_news_from_the_cluster(run))
    say(f"Go on with: slicebench resume {run.as_arguments}")


def _news_from_the_cluster(run: StoredRun) -> str:
    try:
        counts = workloads_by_status(run.record)
    except (Unreachable, WorkloadError) as error:
        return f"Its cluster could not be asked for news: {error}"
    workloads = ", ".join(f"{count} {status}" for status, count in counts.items())
    return f"Its workloads on the cluster now: {workloads or 'none'}."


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
    for trial in choose_trials(run, variant, wanted_round):
        if run.trial(trial.id).is_pruned():
            say(f"{trial}: its steps and logs were pruned. `slicebench show` still has its figures.")
            continue
        lines = stored_lines(run, trial)
        if as_json:
            about_trial = {"variant": trial.variant.name, "round": trial.round}
            print_lines(json.dumps(about_trial | line._asdict()) for line in lines)
        else:
            print_lines([f"== {trial}"])
            print_lines(f"{attempt} {source} | {line}" for attempt, source, line in lines)
