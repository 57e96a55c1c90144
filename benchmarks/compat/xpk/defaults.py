"""What the commands that take the place of xpk's and MaxText's have in common on a cluster."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from benchmarks.cli.base import print_json, say
from benchmarks.errors import InputError
from benchmarks.planning.plan import Plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer, merged
from runner.errors import MissingObjectError
from runner.settings import Cluster

if TYPE_CHECKING:
    from runner.kubernetes import Api
    from runner.kubernetes.listing import Listed

XPK_DEFAULTS = Layer({"cluster": {"queue": "multislice-queue", "priority": "medium"}}, "xpk's defaults")
"""It goes below the site's file."""

DEBUG_LOGS = {
    "TPU_STDERR_LOG_LEVEL": "0",
    "TPU_MIN_LOG_LEVEL": "0",
    "TF_CPP_MIN_LOG_LEVEL": "0",
    "TPU_VMODULE": "real_program_continuator=1",
}


@contextlib.contextmanager
def explaining_defaults() -> Iterator[None]:
    """The user did not ask for xpk's queue and priority class, so a cluster that lacks them needs more said."""
    try:
        yield
    except MissingObjectError as error:
        if (error.kind, error.name) not in (("queue", "multislice-queue"), ("priority class", "medium")):
            raise
        raise InputError(
            f"{error} xpk's clusters have it, so it is the default here. Set `cluster.queue` and `cluster.priority` to "
            "your own or to null, in the site's config file or as in --set cluster.queue=null."
        ) from None


def check_before_chips(plan: Plan, image_option: str) -> None:
    """The output buckets come last, so that none is made for a run that is refused here."""
    from benchmarks.runs.start import blockers

    settings = [variant.settings for variant in plan.variants]
    cluster = settings[0].cluster
    if cluster.is_named:
        from runner.kubernetes.contexts import resolve_context

        if not all(it.image or it.pathways.headless for it in settings):
            raise InputError(f"A cluster needs an image that holds the trainer. Name it with {image_option}.")
        resolve_context(cluster)
    if problems := blockers(plan.variants):
        raise InputError(*problems)
    folders = {it.output_dir for it in settings if it.output_dir and it.output_dir.startswith("gs://")}
    for bucket in sorted({folder.split("/")[2] for folder in folders}):
        from benchmarks.checks.bucket import ensure_bucket

        if note := ensure_bucket(bucket, cluster.project, cluster.zone):
            say(note)


def storage_layers(cluster: Cluster, names: Sequence[str], dry_run: bool) -> list[Layer]:
    """Mounts for xpk's Storage objects: those named, and those that are marked to be mounted always."""
    if dry_run or not cluster.is_named:
        if names:
            say(f"Warning: only the cluster knows the storage {', '.join(names)}, so its mounts are not shown here.")
        return []
    from runner.kubernetes import Api
    from runner.kubernetes.xpk_storage import storages

    found = storages(Api(cluster), names, say)
    if not found:
        return []
    say(f"Mounting xpk's storage: {', '.join(f'{it.name} at {it.volume.path}' for it in found)}.")
    volumes = [volume.model_dump() for volume in (*cluster.volumes, *(it.volume for it in found))]
    patch = {"metadata": {"annotations": merged(it.annotations for it in found)}}
    mounts = {
        "volumes": volumes,
        "service_account": cluster.service_account or "xpk-sa",
        "pod_patch": {"trainer": patch, "worker": patch},
    }
    return [Layer({"cluster": mounts}, "xpk's storage")]


def headless_advice(name: str, namespace: str) -> str:
    return (
        f"{name} holds its chips until it is deleted. Once it runs, connect with:\n"
        f"  kubectl port-forward -n {namespace} job/{name}-pathways-head-0 29000\n"
        "  export JAX_PLATFORMS=proxy JAX_BACKEND_TARGET=grpc://127.0.0.1:29000"
    )


def delete_workloads(api: "Api", doomed: Sequence["Listed"], dry_run: bool, as_json: bool) -> None:
    for workload in doomed:
        if not dry_run:
            api.delete(api.path("jobsets", workload.name), workload.uid)
        if not as_json:
            click.echo(f"{'Would delete' if dry_run else 'Deleted'} {workload.name}")
    if not doomed:
        say(f"No workload in the namespace {api.namespace} is selected, so none is deleted.")
    if as_json:
        print_json({"workloads": [workload.name for workload in doomed], "deleted": not dry_run})


def say_image_is_not_built(request: Request) -> None:
    if not any("source" in layer.data for layer in (*request.layers, *request.overrides)):
        say("Note: the image runs as it is. The current folder is not layered on it; `--set source=.` sends it.")
