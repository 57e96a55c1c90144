"""The command line of MaxText's benchmarks/benchmark_runner.py, which the published Trillium scripts call."""

from collections.abc import Sequence
from dataclasses import replace

import click

from benchmarks.cli.base import Command, LazyGroup
from benchmarks.cli.launching import launch_and_print
from benchmarks.cli.option_classes import Options, option, option_layer
from benchmarks.cli.options import request_from
from benchmarks.cli.progress import Terminal
from benchmarks.cli.run_options import RunOptions
from benchmarks.compat.maxtext_options import priority_name
from benchmarks.compat.xpk.defaults import XPK_DEFAULTS, explaining_defaults, note_image_is_not_built
from benchmarks.errors import InputError
from benchmarks.planning.plan import Plan, make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from benchmarks.spec.recipe import Recipe

_RECIPE = Recipe(name="benchmark_runner", trainer="maxtext", model="default_basic_1")
_LOCAL_IMAGE = "maxtext_base_image"
"""MaxText's build script gives this name to the image that it leaves on the user's machine."""


class PathwaysOptions(Options):
    """MaxText takes these before the verb. After `xpk` they are taken too, and win."""

    use_pathways: bool | None = option("--use_pathways", type=bool, help="true runs under Pathways.")
    pathways_runner_image: str | None = option("--pathways_runner_image", sets="image", metavar="IMAGE")
    pathways_server_image: str | None = option("--pathways_server_image", sets="pathways.server_image", metavar="IMAGE")
    pathways_proxy_server_image: str | None = option(
        "--pathways_proxy_server_image", sets="pathways.proxy_image", metavar="IMAGE"
    )
    colocated_python_sidecar_image: str | None = option(
        "--colocated_python_sidecar_image", sets="pathways.colocated_python_image", metavar="IMAGE"
    )

    def pathways_layers(self) -> list[Layer]:
        layers = self.layers_of(PathwaysOptions)
        if self.use_pathways:
            return [*layers, option_layer("--use_pathways", "framework", "pathways")]
        if layers:
            raise InputError(f"{layers[0].origin} has no effect without Pathways. Add --use_pathways=true.")
        return []


class ModelOptions(Options):
    base_output_directory: str = option(
        "--base_output_directory",
        sets="output_dir",
        required=True,
        metavar="PLACE",
        help="Each trial has a folder below it.",
    )
    model_name: str | None = option(
        "--model_name", sets="model", metavar="MODEL", help="From `slicebench models`.  [default: default_basic_1]"
    )
    num_steps: int | None = option("--num_steps", sets="steps", type=int, help="[default: 20]")
    libtpu_type: str | None = option("--libtpu_type", type=click.Choice(["maxtext-docker", "nightly-libtpu", "custom"]))
    libtpu_version: str | None = option(
        "--libtpu_version", metavar="VERSION", help="With nightly-libtpu, the version to install."
    )

    def libtpu_layers(self) -> list[Layer]:
        if self.libtpu_type == "custom":
            raise InputError(
                "--libtpu_type=custom needs an image build, which slicebench does not do. Put libtpu.so in the image, "
                "and give its path: --set env.TPU_LIBRARY_PATH=/lib/libtpu.so"
            )
        if self.libtpu_type == "nightly-libtpu":
            if "." not in (self.libtpu_version or ""):
                raise InputError(
                    "--libtpu_type=nightly-libtpu needs a --libtpu_version as pip knows it, such as 0.0.46."
                )
            return [option_layer("--libtpu_version", "libtpu", self.libtpu_version)]
        if self.libtpu_version:
            Terminal().warn("the image's libtpu is used, since --libtpu_version needs --libtpu_type=nightly-libtpu.")
        return []


class XpkFlags(ModelOptions):
    project: str | None = option("--project", sets="cluster.project", metavar="ID", help="The cluster's project.")
    zone: str | None = option("--zone", sets="cluster.zone", metavar="ZONE", help="The cluster's zone.")
    cluster_name: str | None = option("--cluster_name", sets="cluster.name", metavar="NAME", help="The GKE cluster.")
    device_type: str = option(
        "--device_type", sets="accelerator", required=True, metavar="TYPE", help="Such as v6e-256."
    )
    num_slices: int | None = option("--num_slices", sets="slices", type=int, help="[default: 1]")
    base_docker_image: str | None = option(
        "--base_docker_image",
        sets="image",
        metavar="IMAGE",
        help="The trainer's image, which the cluster must be able to pull.",
    )
    priority: str | None = option(
        "--priority", sets="cluster.priority", metavar="CLASS", callback=priority_name, help="[default: medium]"
    )
    max_restarts: int | None = option("--max_restarts", sets="max_restarts", type=int, help="[default: 0]")
    xpk_storage: Sequence[str] = option(
        "--xpk_storage", multiple=True, metavar="NAME", help="Mount what `xpk storage attach` attached."
    )
    xpk_path: str | None = option("--xpk_path", metavar="DIR", help="Not needed.")


class XpkOptions(XpkFlags, PathwaysOptions, RunOptions):
    pass


class OnDeviceFlags(ModelOptions):
    device_type: str = option(
        "--device_type",
        sets="accelerator",
        required=True,
        metavar="TYPE",
        help="This machine's accelerator, such as v6e-4.",
    )
    run_name: str | None = option("--run_name", sets="params.run_name", metavar="NAME", help="MaxText's run_name.")


class OnDeviceOptions(OnDeviceFlags, RunOptions):
    pass


@click.group(cls=LazyGroup)
@PathwaysOptions.taken
@click.pass_context
def main(context: click.Context, options: PathwaysOptions) -> None:
    """Benchmark one of MaxText's models, with the flags of MaxText's benchmark_runner.

    \b
    Example:
      slicebench recipe benchmark_runner xpk --project P --zone us-east5-b --cluster_name my-gke \\
        --device_type v6e-256 --base_output_directory gs://BUCKET --model_name gpt_3_175b --base_docker_image IMAGE
    """
    context.obj = options


@main.command(cls=Command)
@XpkOptions.taken
@click.pass_obj
def xpk(before_the_verb: PathwaysOptions, options: XpkOptions) -> None:
    """Run the model on a cluster, wait, and print its step time.

    \b
    Example:
      slicebench recipe benchmark_runner xpk --project P --zone us-east5-b --cluster_name my-gke \\
        --device_type v6e-256 --base_output_directory gs://BUCKET --model_name gpt_3_175b --base_docker_image IMAGE
    """
    for name in PathwaysOptions.declarations():
        if getattr(options, name) is None:
            setattr(options, name, getattr(before_the_verb, name))
    if options.xpk_path:
        Terminal().note("--xpk_path is not needed, since slicebench does not use xpk.")

    request = _xpk_request(options)
    plan = make_plan(request)
    if not (plan.variants[0].settings.cluster.is_named or options.dry_run):
        raise InputError("Name the cluster with --cluster_name, --context, --kubeconfig or --on-cluster.")
    _check_image_is_pushed(plan, options.dry_run)
    note_image_is_not_built(request)
    launch_options = replace(
        options.for_launch(), make_bucket=True, xpk_storage=options.xpk_storage, image_option="--base_docker_image"
    )
    with explaining_defaults():
        launch_and_print(request, launch_options, options.as_json)


@main.command("on-device", cls=Command)
@OnDeviceOptions.taken
@click.pass_obj
def on_device(before_the_verb: PathwaysOptions, options: OnDeviceOptions) -> None:
    """Run the model on this machine's own accelerator.

    \b
    Example:
      slicebench recipe benchmark_runner on-device --device_type v6e-4 --base_output_directory /tmp/runs
    """
    own_layers = [*options.layers_of(OnDeviceFlags), *before_the_verb.pathways_layers(), *options.libtpu_layers()]
    launch_and_print(request_from(_RECIPE, options, own_layers), options.for_launch(), options.as_json)


def _xpk_request(options: XpkOptions) -> Request:
    below_the_site = [XPK_DEFAULTS]
    if options.base_docker_image == _LOCAL_IMAGE:
        # No cluster can pull this image, so any image that the site names is the better guess.
        below_the_site.insert(0, option_layer("--base_docker_image", "image", _LOCAL_IMAGE))
        options.base_docker_image = None
    own_layers = [*options.layers_of(XpkFlags), *options.pathways_layers(), *options.libtpu_layers()]
    request = request_from(_RECIPE, options, own_layers)
    return replace(request, layers=[*below_the_site, *request.layers])


def _check_image_is_pushed(plan: Plan, dry_run: bool) -> None:
    if not any(variant.settings.image == _LOCAL_IMAGE for variant in plan.variants):
        return
    problem = (
        f"{_LOCAL_IMAGE} is on your machine alone, and slicebench builds and pushes no images. Push it once, and "
        "give its address with --base_docker_image, or as `image` in the site's config file."
    )
    if not dry_run:
        raise InputError(problem)
    Terminal().warn(problem)
