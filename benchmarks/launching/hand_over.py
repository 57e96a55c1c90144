"""Handing a run to a supervisor on the cluster, once or on a schedule."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.loop.progress import Progress
from benchmarks.runs.launch_options import InCluster, Launched, LaunchOptions, OnSchedule
from benchmarks.runs.start import NewRun, changes_between, same_run
from benchmarks.spec.secrets import Secrets
from benchmarks.store.lease import require_free
from benchmarks.store.records import RunRecord
from benchmarks.store.runs import Store, StoredRun
from benchmarks.supervision.manifests import (
    LONGEST_SCHEDULE_NAME,
    SupervisorManifests,
    account_of_schedule,
    for_run,
    for_schedule,
    for_update,
)
from benchmarks.supervision.supervisor import Supervisor
from benchmarks.trainers.registry import trainer_of
from runner.names import slug

if TYPE_CHECKING:
    from benchmarks.supervision.schedules import Schedule
    from runner.kubernetes import Api, KubernetesBackend

_PLACEHOLDER_IMAGE = "image.invalid/set-the-supervisors-image"


def start_in_cluster(new_run: NewRun, destination: InCluster, progress: Progress) -> Launched:
    """Check a run with the user's own rights, which see more than a supervisor's, and send its supervisor."""
    options = new_run.options
    store = Store(options.store)
    supervisor = _supervisor(new_run.record, store, destination, options, progress)
    # A store on a volume may not be mounted on this machine, so in that case the supervisor stores the run.
    is_stored = supervisor.volume is None
    if options.dry_run:
        return _shown(supervisor, for_run(supervisor, {}, options.retry_failed, is_stored=is_stored), progress)

    secrets = _secret_values(supervisor, new_run.plan.secrets)
    if existing := same_run(store, new_run):
        _send_for_stored_run(existing, supervisor, new_run.plan.secrets, destination, options, progress)
        return Launched(run=existing, sent_to=destination)
    with _admitted(new_run, store, progress) as (record, api):
        if is_stored:
            run = store.create(record) or store.open(record.id)
        else:
            run = StoredRun(store.objects, record)
        bundle = for_run(replace(supervisor, record=record), secrets, False, is_stored=is_stored)
        _send_job(api, bundle, run, destination, progress)
    return Launched(run=run, sent_to=destination)


def resume_in_cluster(run: StoredRun, destination: InCluster, options: LaunchOptions, progress: Progress) -> None:
    """Send a supervisor for a run that is already stored."""
    supervisor = _supervisor(run.record, Store(run.objects.place), destination, options, progress)
    _send_for_stored_run(run, supervisor, Secrets(), destination, options, progress)


def start_schedule(new_run: NewRun, schedule: OnSchedule, progress: Progress) -> Launched:
    """Check a run as if it began now, and send a CronJob that starts a copy of it at each tick."""
    plan = new_run.plan
    if not all(variant.settings.time_limit or variant.settings.cluster.queue for variant in plan.variants):
        progress.warn("with no `time_limit`, a trial that never gets a node holds up all later runs, and no Job fails.")
    name = schedule.name or slug(plan.name)[:LONGEST_SCHEDULE_NAME].strip("-")
    store = Store(new_run.options.store)
    supervisor = _supervisor(new_run.record, store, schedule.supervisor, new_run.options, progress)
    if schedule.replaces:
        return _update_schedule(new_run, supervisor, schedule, schedule.replaces, progress)
    if new_run.options.dry_run:
        context = supervisor.cluster.context or ""
        return _shown(
            supervisor, for_schedule(supervisor, {}, name, schedule.cron, schedule.time_zone, context), progress
        )

    from benchmarks.supervision.schedules import find_schedule
    from benchmarks.supervision.sending import send

    secrets = _secret_values(supervisor, plan.secrets)
    with _admitted(new_run, store, progress) as (record, api):
        supervisor = replace(supervisor, record=record)
        bundle = for_schedule(supervisor, secrets, name, schedule.cron, schedule.time_zone, api.context)
        send(api, bundle, progress, probe=schedule.supervisor.probe)
        overview = find_schedule(api, name).overview()
    progress.say(f"See its runs with: slicebench history {shlex.quote(plan.name)} --store {shlex.quote(store.place)}")
    return Launched(schedule=overview)


def _update_schedule(
    new_run: NewRun, supervisor: Supervisor, wanted: OnSchedule, current: "Schedule", progress: Progress
) -> Launched:
    from benchmarks.supervision.updating import update

    def manifests(supervisor: Supervisor, secrets: dict[str, str]) -> SupervisorManifests:
        return for_update(supervisor, secrets, current.name, wanted.cron, wanted.time_zone, current.key)

    # An option that the schedule was made with may have been forgotten now, and must not go in silence.
    changes = [*_changes_of_cronjob(supervisor, wanted, current), *_changes_of_recipe(new_run, current)]
    progress.say("The update changes:" if changes else "The update changes no setting and no flag.")
    for change in changes:
        progress.say(f"  {change}")
    if new_run.options.dry_run:
        return _shown(supervisor, manifests(supervisor, {}), progress)

    secrets = _secret_values(supervisor, new_run.plan.secrets)
    with _admitted(new_run, Store(current.store), progress) as (record, api):
        bundle = manifests(replace(supervisor, record=record), secrets)
        update(api, current, bundle, progress, probe=wanted.supervisor.probe)
    progress.say(f"Updated the schedule {current.name}. A run that is going goes on as it began.")
    return Launched(schedule=current.overview())


def _changes_of_cronjob(supervisor: Supervisor, wanted: OnSchedule, current: "Schedule") -> Iterator[str]:
    own_account = account_of_schedule(current.name)
    for what, old, new in (
        ("--cron", current.cron, wanted.cron),
        ("--time-zone", current.time_zone, wanted.time_zone),
        ("the supervisor's image", current.image, supervisor.image),
        ("the supervisor's account", current.account or own_account, supervisor.account or own_account),
    ):
        if old != new:
            yield f"{what} was {old}, and is now {new}"


def _changes_of_recipe(new_run: NewRun, current: "Schedule") -> Iterator[str]:
    old = current.record()
    new = new_run.record
    if old is None:
        yield "the recipe, whose earlier settings cannot be read"
        return
    yield from changes_between(old, new, new_run.plan.secrets)
    if old.notify != new.notify:
        yield f"notify was {old.notify}, and is now {new.notify}"
    if old.prices != new.prices:
        yield f"prices was {old.prices}, and is now {new.prices}"
    if old.name != new.name:
        yield "with another name, the recipe begins a new history"


def _supervisor(
    record: RunRecord, store: Store, destination: InCluster, options: LaunchOptions, listener: Listener
) -> Supervisor:
    if record.local:
        raise InputError("A supervisor needs a run on a cluster. Name one in the recipe, or with --context.")
    image = destination.image
    if not image and trainer_of(record.variants[0]).is_part_of_slicebench:
        image = record.variants[0].settings.image
    supervisor = Supervisor(record, store.place, image or _PLACEHOLDER_IMAGE, destination.service_account)
    if not image:
        advice = "Give --supervisor-image an image that holds slicebench, such as one built from its Dockerfile."
        if not options.dry_run:
            raise InputError(f"The supervisor has no image. {advice}")
        listener.warn(f"the supervisor's image is a placeholder. {advice}")
    if supervisor.volume and supervisor.volume.host_path:
        listener.warn(f"the store is on a host_path, so every node must have the same {supervisor.volume.host_path}.")
    return supervisor


def _secret_values(supervisor: Supervisor, secrets: Secrets) -> dict[str, str]:
    return {name: secrets.value({"from_env": name}) for name in supervisor.secret_names}


def _shown(supervisor: Supervisor, bundle: SupervisorManifests, listener: Listener) -> Launched:
    if names := supervisor.secret_names:
        listener.say(f"A Secret with the values of {', '.join(names)} would be sent too. It is not printed.")
    return Launched(manifests=list(bundle.items))


@contextlib.contextmanager
def _cluster_backend(record: RunRecord, store: Store | StoredRun) -> Iterator["KubernetesBackend"]:
    from benchmarks.runs.backends import open_cluster

    with contextlib.closing(open_cluster(record, store)) as backend:
        yield backend


@contextlib.contextmanager
def _admitted(new_run: NewRun, store: Store, listener: Listener) -> Iterator[tuple[RunRecord, "Api"]]:
    from benchmarks.runs.admission import admit

    with _cluster_backend(new_run.record, store) as backend:
        yield admit(new_run, store, backend, listener), backend.api


def _send_for_stored_run(
    run: StoredRun,
    supervisor: Supervisor,
    secrets: Secrets,
    destination: InCluster,
    options: LaunchOptions,
    progress: Progress,
) -> None:
    require_free(run)
    supervisor = replace(supervisor, record=run.record)
    bundle = for_run(supervisor, _secret_values(supervisor, secrets), options.retry_failed, is_stored=True)
    with _cluster_backend(run.record, run) as backend:
        _send_job(backend.api, bundle, run, destination, progress)


def _send_job(
    api: "Api", bundle: SupervisorManifests, run: StoredRun, destination: InCluster, progress: Progress
) -> None:
    from benchmarks.supervision.sending import clear_the_way, send

    clear_the_way(api, bundle.owner)
    send(api, bundle, progress, probe=destination.probe)
    job = bundle.owner["metadata"]["name"]
    progress.say(f"The Job {job} drives the run now, so you can leave.")
    progress.say(f"See its result with: slicebench show {run.as_arguments}")
    progress.say(f"Follow it with: kubectl --context {shlex.quote(api.context)} -n {api.namespace} logs -f job/{job}")
    cancel = f"slicebench cancel {run.as_arguments}"
    if not run.objects.place.startswith("gs://"):  # This machine may not have the volume that holds the store.
        cancel += f" --context {shlex.quote(api.context)} --namespace {api.namespace}"
    progress.say(f"Free the chips with: {cancel}")
