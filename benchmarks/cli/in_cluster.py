"""Handing a run to a supervisor: `--in-cluster`, and what `schedule create` shares with it."""

import contextlib
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from benchmarks.cli.base import say
from benchmarks.cli.options import Options
from benchmarks.cli.printing import print_manifests
from benchmarks.cli.progress import Messages
from benchmarks.errors import InputError
from benchmarks.planning.plan import Plan
from benchmarks.runs.start import same_run
from benchmarks.spec.secrets import Secrets
from benchmarks.store.lease import require_free
from benchmarks.store.records import RunRecord
from benchmarks.store.runs import Store, StoredRun
from benchmarks.supervision.manifests import Bundle, for_run
from benchmarks.supervision.supervisor import Supervisor

if TYPE_CHECKING:
    from runner.kubernetes import Api

_UNSET_IMAGE = "image.invalid/set-the-supervisors-image"


def start_in_cluster(plan: Plan, record: RunRecord, options: Options, before: Callable[[Plan], None]) -> None:
    store = Store(options["store"])
    supervisor = supervisor_for(record, store, options)
    # A volume may not be mounted here, so there the supervisor stores the run.
    is_stored = supervisor.volume is None
    if options["dry_run"]:
        return print_bundle(supervisor, for_run(supervisor, {}, options["retry_failed"], is_stored=is_stored), options)
    secrets = secret_values(supervisor, plan.secrets)
    before(plan)
    if run := same_run(store, record):
        return resume_in_cluster(run, options, plan.secrets)
    with admitted(plan, supervisor, store) as (supervisor, api):
        run = StoredRun(store.objects, supervisor.record)
        if is_stored:
            run = store.create(supervisor.record) or store.open(record.id)
        return _send(api, for_run(supervisor, secrets, False, is_stored=is_stored), run, options)


def resume_in_cluster(run: StoredRun, options: Options, secrets: Secrets) -> None:
    from benchmarks.runs import drive
    from runner.kubernetes import KubernetesBackend

    supervisor = supervisor_for(run.record, Store(run.objects.place), options)
    require_free(run)
    bundle = for_run(supervisor, secret_values(supervisor, secrets), options["retry_failed"], is_stored=True)
    with drive.open_backend(run.record, drive.How()) as backend:
        assert isinstance(backend, KubernetesBackend)
        _send(backend.api, bundle, run, options)


def supervisor_for(record: RunRecord, store: Store, options: Options) -> Supervisor:
    if options.get("detach"):
        raise InputError("--in-cluster already lets you leave, and paces the trials too. Drop --detach.")
    if record.local:
        raise InputError("A supervisor needs a run on a cluster. Name one in the recipe, or with --context.")
    settings = record.variants[0].settings
    image = options["supervisor_image"] or (settings.image if settings.trainer == "builtin" else None)
    supervisor = Supervisor(record, store.place, image or _UNSET_IMAGE, options["supervisor_service_account"])
    if not image:
        advice = "Give --supervisor-image an image that holds slicebench, such as one built from its Dockerfile."
        if not options.get("dry_run"):
            raise InputError(f"The supervisor has no image. {advice}")
        say(f"Warning: the supervisor's image is a placeholder. {advice}")
    if supervisor.volume and supervisor.volume.host_path:
        say(f"Warning: the store is on a host_path, so every node must have the same {supervisor.volume.host_path}.")
    return supervisor


def secret_values(supervisor: Supervisor, secrets: Secrets) -> dict[str, str]:
    return {name: secrets.value({"from_env": name}) for name in supervisor.secret_names}


@contextlib.contextmanager
def admitted(plan: Plan, supervisor: Supervisor, store: Store) -> Iterator[tuple[Supervisor, "Api"]]:
    """The checks of any run, with the user's own rights, which see more than the supervisor's."""
    from benchmarks.runs import drive
    from runner.kubernetes import KubernetesBackend

    with drive.open_backend(supervisor.record, drive.How(), store.source) as backend:
        assert isinstance(backend, KubernetesBackend)
        record = drive.admit(plan, supervisor.record, store, backend, Messages(), drive.How())
        yield replace(supervisor, record=record), backend.api


def print_bundle(supervisor: Supervisor, bundle: Bundle, options: Options) -> None:
    if names := supervisor.secret_names:
        say(f"A Secret with the values of {', '.join(names)} would be sent too. It is not printed.")
    print_manifests(bundle.items, options["as_json"])


def _send(api: "Api", bundle: Bundle, run: StoredRun, options: Options) -> None:
    from benchmarks.reports.terminal import print_result
    from benchmarks.runs.read import result_of
    from benchmarks.supervision.sending import clear_the_way, send

    clear_the_way(api, bundle.owner)
    send(api, bundle, Messages(), probe=not options["no_probe"])
    job, target = bundle.owner["metadata"]["name"], run.as_arguments
    say(f"The Job {job} drives the run now, so you can leave.")
    say(f"See its result with: slicebench show {target}")
    say(f"Follow it with: kubectl --context {shlex.quote(api.context)} -n {api.namespace} logs -f job/{job}")
    say(f"Free the chips with: slicebench cancel {target}")
    if options["as_json"]:
        print_result(result_of(run), True)
    else:
        click.echo(run.record.id)
