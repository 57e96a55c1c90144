"""Cancel a run. Its chips are freed even if the store cannot be read or written."""

import contextlib
import time

from pydantic import ValidationError

from benchmarks.errors import InputError
from benchmarks.loop.progress import Progress
from benchmarks.runs import drive
from benchmarks.runs.latest import announced_id
from benchmarks.runs.launch_options import LaunchOptions
from benchmarks.runs.leftovers import Leftovers, NoWhereabouts, leftovers_of
from benchmarks.runs.read import RunState
from benchmarks.spec.secrets import Secrets
from benchmarks.store.folders import Damaged
from benchmarks.store.lease import Busy
from benchmarks.store.newest import LATEST
from benchmarks.store.runs import NoSuchRun, Store, StoredRun
from benchmarks.store.spool import impatient
from runner.errors import Unreachable, WorkloadError
from runner.settings import Cluster

_PATIENCE_WITH_A_CLIENT_S = 180


def cluster_named(context: str | None, kubeconfig: str | None, namespace: str | None) -> Cluster:
    """Return a cluster in which only what the user gave is set."""
    given = {"context": context, "kubeconfig": kubeconfig, "namespace": namespace}
    try:
        return Cluster.model_validate({key: value for key, value in given.items() if value})
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise InputError(f"{given[key]!r} is not a valid {key}. Check its spelling.") from None


def cancel(store: Store, run_id: str, named_cluster: Cluster, progress: Progress) -> StoredRun:
    """Stop a run's trials, keep what they measured, and remove what the run has on its cluster.

    If that fails, the workloads are removed all the same, and then the error is raised. Only then does the cluster
    that the user has named count.
    """
    # Chips cost more by the minute than the end of a log is worth, so an outage of the store is not waited for.
    with impatient():
        try:
            run_id = announced_id(store, run_id, progress)
            run = store.open(run_id)
            _cancel_trials(run, progress)
        except (InputError, Unreachable, WorkloadError) as error:
            if run_id == LATEST and isinstance(error, Unreachable):
                progress.warn("the store cannot say which run is the latest. To free a run's chips, give its id.")
            _free_chips(store, run_id, named_cluster, error, progress)
            raise
        if not run.record.local:
            _clean_up(store, run_id, progress)
    return run


def _cancel_trials(run: StoredRun, progress: Progress) -> None:
    """Have the run's client stop its trials. If it has no client, stop them from here."""
    if RunState(run).is_finished:
        progress.say(f"The run {run.record.id} has no trial left to cancel.")
        return
    run.set_cancelled(True)
    deadline = time.monotonic() + _PATIENCE_WITH_A_CLIENT_S
    while True:
        try:
            drive.resume(run, LaunchOptions(), progress, Secrets(needed=False))
        except Busy:
            if time.monotonic() > deadline:
                raise
            time.sleep(run.objects.poll_s)
        else:
            return


def _clean_up(store: Store, run_id: str, progress: Progress) -> None:
    """Remove what a killed client has left. Every trial's outcome is stored by now."""
    try:
        with contextlib.suppress(NoWhereabouts), leftovers_of(store, run_id, Cluster(), progress) as leftovers:
            leftovers.delete_supervisors(of_schedules=False)
            leftovers.delete_workloads(keep_finished=False)
    except (Unreachable, WorkloadError) as error:
        progress.warn(f"the cluster was not cleaned up. Cancel the run again to do that. {error}")


def _free_chips(store: Store, run_id: str, named_cluster: Cluster, error: Exception, progress: Progress) -> None:
    """Do all that needs nothing from the store, after `error` has stopped an orderly cancellation."""
    try:
        with leftovers_of(store, run_id, named_cluster, progress) as leftovers:
            if isinstance(error, Busy):
                # The cancellation is stored. So the client will record these trials, and start no others, if it wakes.
                leftovers.halt_workloads()
                return
            is_client_told = _tell_the_client(store, run_id)
            _remove_without_recording(leftovers, error)
            if not is_client_told:
                progress.say("The cancellation is not stored. If a client still drives this run, end that too.")
    except NoWhereabouts as unknown:
        if unknown.may_hold_chips:
            progress.warn(
                f"the store does not say where {run_id} runs. If that is on a cluster, free its chips by naming it: "
                "add --context and --namespace."
            )
    except (Unreachable, WorkloadError) as cluster_error:
        progress.warn(f"the run's workloads may still hold chips. {cluster_error}")


def _tell_the_client(store: Store, run_id: str) -> bool:
    """Store the cancellation if that can be done. A live client would otherwise go on to its next trial."""
    with contextlib.suppress(InputError, Unreachable):
        if store.request_cancellation(run_id):
            time.sleep(2 * store.objects.poll_s)
            return True
    return False


def _remove_without_recording(leftovers: Leftovers, error: Exception) -> None:
    leftovers.delete_supervisors(of_schedules=True)
    # A finished workload holds no chips, and its log is the only copy of its result.
    can_be_collected = leftovers.has_a_record or not isinstance(error, Damaged | NoSuchRun)
    leftovers.delete_workloads(keep_finished=can_be_collected)
    leftovers.name_those_left_alone()
