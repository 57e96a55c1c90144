"""Do a supervisor's work, from within its pod.

A supervisor may be killed at any point. Its Job then starts a successor with the same arguments.
"""

import contextlib
import importlib.metadata
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.launching.notifications import tell_of_end, tell_of_error
from benchmarks.loop.progress import Progress
from benchmarks.runs import drive
from benchmarks.runs.history import regression
from benchmarks.runs.launch_options import InPod, LaunchOptions
from benchmarks.runs.past import with_past
from benchmarks.runs.read import RunState
from benchmarks.runs.start import needs_its_past
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.secrets import Secrets
from benchmarks.store.folders import Damaged
from benchmarks.store.lease import Busy, Lease, driver_of, revoke
from benchmarks.store.records import RunRecord
from benchmarks.store.runs import Store, StoredRun, read_run_record
from benchmarks.supervision.manifests import COMPONENT_LABEL, JOB_NAME, JOB_UID, scheduled_run_id
from benchmarks.supervision.supervisor import rights_for
from runner.errors import Unreachable, WorkloadError
from runner.jobset.pods import MANAGED_BY
from runner.kubernetes.api import Api, ApiError
from runner.kubernetes.contexts import IN_CLUSTER
from runner.kubernetes.permissions import missing_permissions
from runner.names import label_selector
from xla_flags.errors import FlagError

FINAL_ERRORS = (InputError, FlagError, WorkloadError)
"""These errors fail the supervisor's Job at once. After any other, the Job starts a successor."""
_WAIT_S = 5


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """What a supervisor's Job asks of it: either one run, or one tick of a schedule."""

    store: str
    run_id: str | None = None
    schedule_key: str | None = None
    record_file: Path | None = None
    """The record of a run that is not stored yet, or the template of a schedule's runs."""
    retry_failed: bool = False
    probe: bool = False
    """Only check that this pod could do the work."""


def supervise(assignment: Assignment, progress: Progress) -> StoredRun | None:
    """Drive the assigned run to its end and return it. A probe drives nothing, and returns None."""
    is_complete = assignment.run_id or (assignment.schedule_key and assignment.record_file)
    if JOB_NAME not in os.environ or not is_complete:
        raise InputError("This command is for a supervisor's pod. Use --in-cluster, or `slicebench schedule create`.")
    if assignment.record_file:
        record = read_run_record(assignment.record_file)
    else:
        record = Store(assignment.store).open(assignment.run_id or "").record
    try:
        return _do(assignment, record, progress)
    except Exception as error:
        is_final = isinstance(error, FINAL_ERRORS)
        if record.notify and not assignment.probe and (is_final or _is_last_try(record)):
            tell_of_error(record, os.environ[JOB_NAME], error, progress)
        raise


def _do(assignment: Assignment, record: RunRecord, progress: Progress) -> StoredRun | None:
    store = Store(assignment.store)
    _refuse_unknown_settings(store, record, assignment.retry_failed)
    if assignment.probe:
        _probe(store, record)
        return None
    job_uid = os.environ[JOB_UID]
    if not assignment.schedule_key:
        return _drive_single_run(store, record, job_uid, assignment.retry_failed, progress)
    schedule_key = assignment.schedule_key
    run_id = scheduled_run_id(schedule_key, os.environ[JOB_NAME], job_uid)
    _retry_while_busy(lambda: _drive_tick(store, record, schedule_key, run_id, progress), record, progress)
    return store.open(run_id)


def regression_of(assignment: Assignment, run: StoredRun) -> str | None:
    """Return why a scheduled run fails the gate, if it does. A run that has no schedule is not judged."""
    if not assignment.schedule_key:
        return None
    return regression(Store(assignment.store), run.record.id)


def _refuse_unknown_settings(store: Store, record: RunRecord, retry_failed: bool) -> None:
    """Refuse a record of a newer slicebench before storing it, since our copy would lack what we do not know."""
    if not record.unknown_settings:
        return
    run = store.find(record.id)
    if run and run.is_cancelled() and not retry_failed:
        return  # Stopping its workloads needs none of those settings.
    raise InputError(
        f"The recipe {record.name} uses {', '.join(record.unknown_settings)}, which the slicebench in the supervisor's "
        "image does not know. Name a newer image with --supervisor-image."
    )


def _probe(store: Store, record: RunRecord) -> None:
    """Raise unless this pod can use the store, and may do all that the run needs."""
    store.probe()
    snapshots = set()
    for variant in record.variants:
        source = variant.settings.source
        if isinstance(source, Source) and source.sha256:
            snapshots.add(source.sha256)
    for sha256 in snapshots:
        try:
            store.source(sha256)
        except Damaged as error:
            raise InputError(f"{error} With `source`, use a store that both you and the pods see.") from None
    with _api(record) as api:
        missing = missing_permissions(api, rights_for(record))
        if missing:
            raise InputError(f"It may not: {', '.join(map(str, missing))}. Bind it to a Role that allows that.")


def _drive_single_run(
    store: Store, record: RunRecord, job_uid: str, retry_failed: bool, progress: Progress
) -> StoredRun:
    run = store.create(record) or store.open(record.id)
    # Only a Job's first supervisor retries. A successor must not retry what has failed since, or withdraw a
    # cancellation that came since.
    retry_failed = retry_failed and run.claim_retry(job_uid)
    _retry_while_busy(lambda: _drive(run, record, progress, retry_failed), record, progress)
    return run


def _drive_tick(store: Store, template: RunRecord, schedule_key: str, run_id: str, progress: Progress) -> None:
    """Drive the run of one tick, after the schedule's previous run has finished.

    The schedule's lease keeps its runs apart. The CronJob's `concurrencyPolicy` is not enough for that, because it sees
    neither a Job that was triggered by hand nor the workload of a supervisor that has died.
    """
    run = store.find(run_id)
    if run and RunState(run).is_finished:
        _drive(run, template, progress)
        return
    schedule = store.schedule(schedule_key)
    with Lease(schedule) as lease:
        latest_number, latest_id = schedule.latest_run()
        if latest_id != run_id:
            previous = store.find(latest_id) if latest_id else None
            if previous and not RunState(previous).is_finished:
                progress.say(f"The run {latest_id} lost its supervisor. It goes first, unless cancelled.")
                _drive(previous, template, progress)
                lease.check()
            if not schedule.add_run(latest_number + 1, run_id):
                raise Busy(f"Another run of the schedule {schedule_key} has just begun.")
        version = importlib.metadata.version("slicebench")
        record = template.model_copy(update={"id": run_id, "created": time.time(), "slicebench": version})
        if needs_its_past(record):
            record = with_past(record, store)
        _drive(store.create(record) or store.open(run_id), template, progress)


def _drive(run: StoredRun, own_record: RunRecord, progress: Progress, retry_failed: bool = False) -> None:
    """The pod has the URLs of `own_record`. A schedule's earlier run may have named others."""
    drive.resume(run, LaunchOptions(destination=InPod(), retry_failed=retry_failed), progress)
    tell_of_end(run, own_record.notify, Secrets(), progress)


def _is_last_try(record: RunRecord) -> bool:
    """Say whether the Job would fail, and start no successor, if this pod failed."""
    with contextlib.suppress(WorkloadError, Unreachable), _api(record) as api:
        jobs, _ = api.list(api.path("jobs"), label_selector(MANAGED_BY))
        for job in jobs:
            if job["metadata"]["uid"] == os.environ[JOB_UID]:
                return bool(job["status"].get("failed", 0) >= job["spec"]["backoffLimit"])
    return False


def _retry_while_busy(work: Callable[[], None], record: RunRecord, progress: Progress) -> None:
    """Call `work` until it gets the leases that it needs.

    A lease becomes free when its holder gives it up, when it runs out, or when we see that its holder's pod has failed.
    """
    has_announced_wait = False
    while True:
        try:
            work()
            return
        except Busy as busy:
            if _revoke_if_holder_failed(busy, record):
                continue
            if not has_announced_wait:
                progress.say(f"Waiting for the lease. {busy}")
                has_announced_wait = True
            time.sleep(_WAIT_S)


def _revoke_if_holder_failed(busy: Busy, record: RunRecord) -> bool:
    """Free the lease if a supervisor holds it whose pod has failed. Return whether that was so."""
    if not busy.folder:
        return False
    holder = driver_of(busy.folder)
    if not holder or not _has_failed(holder.host, record):
        return False
    revoke(busy.folder, holder)
    return True


def _has_failed(pod_name: str, record: RunRecord) -> bool:
    with _api(record) as api, contextlib.suppress(ApiError, Unreachable):
        pods, _ = api.list(api.path("pods"), f"{COMPONENT_LABEL}=supervisor")
        for pod in pods:
            if pod["metadata"]["name"] == pod_name:
                return bool(pod["status"].get("phase") == "Failed")
    return False


def _api(record: RunRecord) -> contextlib.closing[Api]:
    cluster = record.variants[0].settings.cluster
    return contextlib.closing(Api(cluster.model_copy(update={"context": IN_CLUSTER})))
