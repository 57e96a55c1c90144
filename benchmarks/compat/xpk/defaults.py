"""What the commands that take the place of xpk's and MaxText's have in common on a cluster."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from benchmarks.cli.base import print_json, say
from benchmarks.cli.progress import Terminal
from benchmarks.errors import InputError
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from runner.errors import MissingObjectError
from runner.jobset.pathways import INSECURE_GRPC
from runner.settings import XPK_PLACEMENT_POLICY

if TYPE_CHECKING:
    from runner.kubernetes import Api
    from runner.kubernetes.listing import Listed

_XPKS_CLUSTER = {"queue": "multislice-queue", "priority": "medium", "placement_policy": XPK_PLACEMENT_POLICY}
XPK_DEFAULTS = Layer({"cluster": _XPKS_CLUSTER}, "xpk's defaults")
"""This layer goes below the site's file."""

APP_FOLDER = "/app"
"""xpk lays --script-dir over this folder of --base-docker-image, and runs there (its core/docker_image.py)."""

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


def headless_advice(name: str, namespace: str, insecure_grpc: bool | None) -> str:
    variables = "JAX_PLATFORMS=proxy JAX_BACKEND_TARGET=grpc://127.0.0.1:29000"
    if insecure_grpc:
        variables += f" {INSECURE_GRPC}=true"
    lines = [
        f"{name} holds its chips until it is deleted. Once it runs, connect with:",
        f"  kubectl port-forward -n {namespace} job/{name}-pathways-head-0 29000",
        f"  export {variables}",
        "  python3 -c 'import jax, pathwaysutils; pathwaysutils.initialize(); print(jax.devices())'",
    ]
    if not insecure_grpc:
        lines.append(
            "Only a machine in Google Cloud can authenticate to the proxy. To connect from elsewhere, start it with "
            "--set pathways.insecure_grpc=true, which turns authentication off."
        )
    return "\n".join(lines)


def delete_workloads(api: "Api", workloads: Sequence["Listed"], *, dry_run: bool, as_json: bool) -> None:
    for workload in workloads:
        if not dry_run:
            api.delete(api.path("jobsets", workload.name), workload.uid)
        if not as_json:
            click.echo(f"{'Would delete' if dry_run else 'Deleted'} {workload.name}")
    if not workloads:
        say(f"No workload in the namespace {api.namespace} is selected, so none is deleted.")
    if as_json:
        print_json({"workloads": [workload.name for workload in workloads], "deleted": not dry_run})


def note_image_is_not_built(request: Request) -> None:
    if not any("source" in layer.data for layer in request.all_layers):
        Terminal().note("the image runs as it is. The current folder is not layered on it; `--set source=.` sends it.")
