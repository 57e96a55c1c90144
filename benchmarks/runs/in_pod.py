"""What a supervisor does. It may be killed at any point, and its successor is started with the same arguments."""

import contextlib
import importlib.metadata
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.loop.progress import Progress
from benchmarks.runs import drive
from benchmarks.runs.launch_options import InPod, LaunchOptions
from benchmarks.runs.read import RunState
from benchmarks.spec.keys.own_code import Source
from benchmarks.store.lease import Busy, Lease, driver_of, revoke
from benchmarks.store.objects import Folder
from benchmarks.store.records import RunRecord, Versioned
from benchmarks.store.runs import Damaged, RecordFolder, Store, StoredRun, numbered
from benchmarks.supervision.manifests import COMPONENT_LABEL
from benchmarks.supervision.supervisor import rights_for
from runner.errors import Unreachable
from runner.kubernetes.api import Api, ApiError
from runner.kubernetes.contexts import IN_CLUSTER
from runner.kubernetes.permissions import missing_permissions

_WAIT_S = 5


class ScheduledRun(Versioned):
    """A run of a schedule has begun."""

    run: str


def read_record(path: Path) -> RunRecord:
    if record := RecordFolder(Folder(path.parent), ".").read(path.name, RunRecord):
        return record
    raise InputError(f"There is no record at {path}.")


def drive_run(store: Store, record: RunRecord, job_uid: str, retry_failed: bool, progress: Progress) -> StoredRun:
    run = store.create(record) or store.open(record.id)
    # A successor must not retry what has failed since, or take back a cancellation.
    retry_failed = retry_failed and run.write(f"retries/{job_uid}.json", Versioned())
    _in_turn(lambda: _drive(run, progress, retry_failed), record, progress)
    return run


def drive_tick(store: Store, template: RunRecord, schedule: str, run_id: str, progress: Progress) -> StoredRun:
    """`concurrencyPolicy` sees neither triggered Jobs nor a dead supervisor's workload, so runs take turns here."""
    shelf = RecordFolder(store.objects, f"schedules/{schedule}")

    def take_turn() -> None:
        if (run := store.find(run_id)) and RunState(run).is_finished:
            return _drive(run, progress)
        with Lease(shelf) as lease:
            number = max(shelf.numbers("turns"), default=0)
            latest = shelf.read(numbered("turns", number), ScheduledRun)
            if not latest or latest.run != run_id:
                if latest and (earlier := store.find(latest.run)) and not RunState(earlier).is_finished:
                    progress.say(f"The run {latest.run} lost its supervisor. It goes first, unless cancelled.")
                    _drive(earlier, progress)
                    lease.check()
                if not shelf.write(numbered("turns", number + 1), ScheduledRun(run=run_id)):
                    raise Busy(f"Another run of the schedule {schedule} has just begun.")
            own = {"id": run_id, "created": time.time(), "slicebench": importlib.metadata.version("slicebench")}
            return _drive(store.create(template.model_copy(update=own)) or store.open(run_id), progress)

    _in_turn(take_turn, template, progress)
    return store.open(run_id)


def probe(store: Store, record: RunRecord) -> None:
    """Raises unless this pod can use the store, and may do all that the run needs."""
    objects, name = store.objects, uuid.uuid4().hex
    key, data = f"probes/{name}", name.encode()
    if not (objects.create(key, data) and objects.read(key) == data and name in objects.names("probes")):
        raise Unreachable(f"The store {store.place} does not give back what is written to it.")
    objects.delete(key)
    sources = (variant.settings.source for variant in record.variants)
    for sha256 in {it.sha256 for it in sources if isinstance(it, Source) and it.sha256}:
        try:
            StoredRun(objects, record).source(sha256)
        except Damaged as error:
            raise InputError(f"{error} With `source`, use a store that both you and the pods see.") from None
    with _api(record) as api:
        missing = missing_permissions(api, rights_for(record))
        if missing:
            raise InputError(f"It may not: {', '.join(map(str, missing))}. Bind it to a Role that allows that.")


def _drive(run: StoredRun, progress: Progress, retry_failed: bool = False) -> None:
    drive.resume(run, LaunchOptions(destination=InPod(), retry_failed=retry_failed), progress)


def _in_turn(work: Callable[[], None], record: RunRecord, progress: Progress) -> None:
    """Wait for the lease. Its holder gives it up, or it runs out, or we see that the holder's pod has failed."""
    has_said = False
    while True:
        try:
            return work()
        except Busy as busy:
            if busy.shelf and (holder := driver_of(busy.shelf)) and _has_failed(holder.host, record):
                revoke(busy.shelf, holder)
                continue
            if not has_said:
                progress.say(f"Waiting for the lease. {busy}")
            has_said = True
            time.sleep(_WAIT_S)


def _has_failed(pod_name: str, record: RunRecord) -> bool:
    with _api(record) as api, contextlib.suppress(ApiError, Unreachable):
        pods, _ = api.list(api.path("pods"), f"{COMPONENT_LABEL}=supervisor")
        return any((pod["metadata"]["name"], pod["status"].get("phase")) == (pod_name, "Failed") for pod in pods)
    return False


def _api(record: RunRecord) -> contextlib.closing[Api]:
    return contextlib.closing(Api(record.variants[0].settings.cluster.model_copy(update={"context": IN_CLUSTER})))
