"""The command line of MaxText's benchmarks/benchmark_runner.py, which the published Trillium scripts call."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click

from benchmarks.cli.base import Command, LazyGroup, say
from benchmarks.cli.execution import execute
from benchmarks.cli.options import Options, option_layer, request_from, together
from benchmarks.cli.run import run_options
from benchmarks.compat.maxtext_options import priority_name
from benchmarks.compat.xpk.defaults import (
    XPK_DEFAULTS,
    check_before_chips,
    explaining_defaults,
    say_image_is_not_built,
    storage_layers,
)
from benchmarks.errors import InputError
from benchmarks.planning.plan import Plan, make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from benchmarks.spec.recipe import Recipe

_RECIPE = Recipe(name="benchmark_runner", trainer="maxtext", model="default_basic_1")
_LOCAL_IMAGE = "maxtext_base_image"
"""What MaxText's build script calls the image that it leaves on the user's machine."""
_SETTINGS = {
    "cluster_name": "cluster.name",
    "project": "cluster.project",
    "zone": "cluster.zone",
    "priority": "cluster.priority",
    "device_type": "accelerator",
    "num_slices": "slices",
    "base_output_directory": "output_dir",
    "model_name": "model",
    "num_steps": "steps",
    "max_restarts": "max_restarts",
    "base_docker_image": "image",
    "run_name": "params.run_name",
}
_PATHWAYS_SETTINGS = {
    "pathways_runner_image": "image",
    "pathways_server_image": "pathways.server_image",
    "pathways_proxy_server_image": "pathways.proxy_image",
    "colocated_python_sidecar_image": "pathways.colocated_python_image",
}

_pathways_options = together(
    click.option("--use_pathways", type=bool, help="true runs under Pathways."),
    *(click.option(f"--{name}", metavar="IMAGE") for name in _PATHWAYS_SETTINGS),
)
_model_options = together(
    click.option("--base_output_directory", required=True, metavar="PLACE", help="Each trial has a folder below it."),
    click.option("--model_name", metavar="MODEL", help="From `slicebench models`.  [default: default_basic_1]"),
    click.option("--num_steps", type=int, help="[default: 20]"),
    click.option("--libtpu_type", type=click.Choice(["maxtext-docker", "nightly-libtpu", "custom"])),
    click.option("--libtpu_version", metavar="VERSION", help="With nightly-libtpu, the version to install."),
)


@click.group(cls=LazyGroup)
@_pathways_options
def main(**options: Any) -> None:
    """Benchmark one of MaxText's models, with the flags of MaxText's benchmark_runner.

    \b
    Example:
      slicebench recipe benchmark_runner xpk --project P --zone us-east5-b --cluster_name my-gke \\
        --device_type v6e-256 --base_output_directory gs://BUCKET --model_name gpt_3_175b --base_docker_image IMAGE
    """


@main.command(cls=Command)
@click.option("--project", metavar="ID", help="The cluster's project.")
@click.option("--zone", metavar="ZONE", help="The cluster's zone.")
@click.option("--cluster_name", metavar="NAME", help="The GKE cluster.")
@click.option("--device_type", required=True, metavar="TYPE", help="Such as v6e-256.")
@click.option("--num_slices", type=int, help="[default: 1]")
@click.option(
    "--base_docker_image", metavar="IMAGE", help="The trainer's image, which the cluster must be able to pull."
)
@click.option("--priority", metavar="CLASS", callback=priority_name, help="[default: medium]")
@click.option("--max_restarts", type=int, help="[default: 0]")
@click.option("--xpk_storage", multiple=True, metavar="NAME", help="Mount what `xpk storage attach` attached.")
@click.option("--xpk_path", metavar="DIR", help="Not needed.")
@_model_options
@_pathways_options
@run_options
@click.pass_context
def xpk(context: click.Context, /, **options: Any) -> None:
    """Run the model on a cluster, wait, and print its step time.

    \b
    Example:
      slicebench recipe benchmark_runner xpk --project P --zone us-east5-b --cluster_name my-gke \\
        --device_type v6e-256 --base_output_directory gs://BUCKET --model_name gpt_3_175b --base_docker_image IMAGE
    """
    assert context.parent
    options |= {name: value for name, value in context.parent.params.items() if options[name] is None}
    if options["xpk_path"]:
        say("Note: --xpk_path is not needed, since slicebench does not use xpk.")
    request = _request(options)
    request = replace(request, layers=[XPK_DEFAULTS, *request.layers])
    if options["base_docker_image"] == _LOCAL_IMAGE:  # any image that the site names is the better guess
        flags = [layer for layer in request.overrides if layer.origin != "--base_docker_image"]
        image = option_layer("--base_docker_image", "image", _LOCAL_IMAGE)
        request = replace(request, layers=[image, *request.layers], overrides=flags)
    plan = make_plan(request)
    cluster = plan.variants[0].settings.cluster
    if not (cluster.is_named or options["dry_run"]):
        raise InputError("Name the cluster with --cluster_name, --context, --kubeconfig or --on-cluster.")
    _check_image(plan, options["dry_run"])
    say_image_is_not_built(request)
    mounts = storage_layers(cluster, options["xpk_storage"], options["dry_run"])
    request = replace(request, overrides=[*request.overrides, *mounts])
    with explaining_defaults():
        execute(request, options, before=lambda plan: check_before_chips(plan, "--base_docker_image"))


@main.command("on-device", cls=Command)
@click.option("--device_type", required=True, metavar="TYPE", help="This machine's accelerator, such as v6e-4.")
@click.option("--run_name", metavar="NAME", help="MaxText's run_name.")
@_model_options
@run_options
@click.pass_context
def on_device(context: click.Context, /, **options: Any) -> None:
    """Run the model on this machine's own accelerator.

    \b
    Example:
      slicebench recipe benchmark_runner on-device --device_type v6e-4 --base_output_directory /tmp/runs
    """
    assert context.parent
    execute(_request({**context.parent.params, **options}), options)


def _request(options: Options) -> Request:
    given = {name: value for name, value in options.items() if value not in (None, "")}
    if not options["use_pathways"] and (unused := [name for name in _PATHWAYS_SETTINGS if name in given]):
        raise InputError(f"--{unused[0]} has no effect without Pathways. Add --use_pathways=true.")
    settings = {**_SETTINGS, **_PATHWAYS_SETTINGS}
    layers = [option_layer(f"--{name}", key, given[name]) for name, key in settings.items() if name in given]
    if options["use_pathways"]:
        layers.append(option_layer("--use_pathways", "framework", "pathways"))
    return request_from(_RECIPE, options, [*layers, *_libtpu(options)])


def _libtpu(options: Options) -> Iterator[Layer]:
    kind, version = options["libtpu_type"], options["libtpu_version"]
    if kind == "custom":
        raise InputError(
            "--libtpu_type=custom needs an image build, which slicebench does not do. Put libtpu.so in the image, and "
            "give its path: --set env.TPU_LIBRARY_PATH=/lib/libtpu.so"
        )
    if kind == "nightly-libtpu":
        if "." not in (version or ""):
            raise InputError("--libtpu_type=nightly-libtpu needs a --libtpu_version as pip knows it, such as 0.0.46.")
        yield option_layer("--libtpu_version", "libtpu", version)
    elif version:
        say("Warning: the image's libtpu is used, since --libtpu_version needs --libtpu_type=nightly-libtpu.")


def _check_image(plan: Plan, dry_run: bool) -> None:
    if any(variant.settings.image == _LOCAL_IMAGE for variant in plan.variants):
        problem = (
            f"{_LOCAL_IMAGE} is on your machine alone, and slicebench builds and pushes no images. Push it once, and "
            "give its address with --base_docker_image, or as `image` in the site's config file."
        )
        if not dry_run:
            raise InputError(problem)
        say(f"Warning: {problem}")
