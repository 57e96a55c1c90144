"""The command line of MaxText's benchmarks/benchmark_runner.py, which the published Trillium scripts call."""

import re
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
from benchmarks.compat.old_maxtext import with_the_checkouts_flag
from benchmarks.compat.xpk.defaults import XPK_DEFAULTS, explaining_defaults, note_image_is_not_built
from benchmarks.errors import InputError
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from benchmarks.spec.recipe import Recipe

_RECIPE = Recipe(name="benchmark_runner", trainer="maxtext", model="default_basic_1")
_LOCAL_IMAGE = "maxtext_base_image"
"""MaxText's build script gives this name to the image that it leaves on the user's machine."""
NO_NIGHTLY_IS_INSTALLED = (
    "the image's libtpu is used. With no verb, MaxText's runner installed the nightly that --libtpu_version=20241009 "
    "names."
)
_HAS_NO_VERB = "slicebench.benchmark_runner.has_no_verb"
# MaxText's runner gives pip these pages, since the nightly builds of libtpu are not in pip's own index.
_OLD_NIGHTLIES = "https://storage.googleapis.com/libtpu-releases/index.html"
_NIGHTLIES = "https://storage.googleapis.com/libtpu-wheels/index.html"


class PathwaysOptions(Options):
    """MaxText takes these before the verb. After `xpk` they are taken too, and win."""

    use_pathways: bool | None = option("--use_pathways", type=bool, help="true runs under Pathways.")
    pathways_runner_image: str | None = option("--pathways_runner_image", sets="image", metavar="IMAGE")
    pathways_server_image: str | None = option("--pathways_server_image", sets="pathways.server_image", metavar="IMAGE")
    pathways_proxy_server_image: str | None = option(
        "--pathways_proxy_server_image", "--pathways_proxy_image", sets="pathways.proxy_image", metavar="IMAGE"
    )
    colocated_python_sidecar_image: str | None = option(
        "--colocated_python_sidecar_image",
        "--remote_python_sidecar_image",
        sets="pathways.colocated_python_image",
        metavar="IMAGE",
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
        "--libtpu_version", metavar="VERSION", help="With nightly-libtpu or no verb, the version or date to install."
    )

    def libtpu_layers(self) -> list[Layer]:
        if self.libtpu_type == "custom":
            raise InputError(
                "--libtpu_type=custom needs an image build, which slicebench does not do. Put libtpu.so in the image, "
                "and give its path: --set env.TPU_LIBRARY_PATH=/lib/libtpu.so"
            )
        if self.libtpu_type == "nightly-libtpu":
            return [_libtpu_layer(self.libtpu_version or "")]
        if self.libtpu_version:
            Terminal().warn("the image's libtpu is used, since --libtpu_version needs --libtpu_type=nightly-libtpu.")
        return []

    def layers_for_no_verb(self) -> list[Layer]:
        """Return these in place of `libtpu_layers` for the runner of 2024, which always installed a nightly libtpu."""
        if self.libtpu_type or not self.libtpu_version:
            return self.libtpu_layers()
        buffer_size = option_layer("benchmark_runner with no verb", "env.TPU_PREMAPPED_BUFFER_SIZE", str(4 * 2**30))
        return [_libtpu_layer(self.libtpu_version), buffer_size]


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


class _VerbsGroup(LazyGroup):
    """Until January 2025 MaxText's runner had no verbs, and did what `xpk` does now."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own_flags = {flag for parameter in self.params for flag in parameter.opts}
        position = 0
        while position < len(args) and args[position].partition("=")[0] in own_flags:
            position += 1 if "=" in args[position] else 2
        if position < len(args) and args[position].startswith("-") and args[position] not in ctx.help_option_names:
            ctx.meta[_HAS_NO_VERB] = True
            args = ["xpk", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_VerbsGroup)
@PathwaysOptions.taken
@click.pass_context
def main(context: click.Context, options: PathwaysOptions) -> None:
    """Benchmark one of MaxText's models, with the flags of MaxText's benchmark_runner.

    With no verb, it takes the flags of `xpk`.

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
    variant = make_plan(request).variants[0]
    if not (variant.settings.cluster.is_named or options.dry_run):
        raise InputError("Name the cluster with --cluster_name, --context, --kubeconfig or --on-cluster.")
    if options.base_docker_image == _LOCAL_IMAGE and variant.settings.image != _LOCAL_IMAGE:
        Terminal().note(f"no cluster can pull {_LOCAL_IMAGE}, so {variant.settings.image} is used in its place.")
    note_image_is_not_built(request)
    Terminal().note(
        "the model's params and flags are those of `slicebench models`, not of a checkout, and libtpu's debug logs "
        "are off."
    )
    request = with_the_checkouts_flag(request, variant, Terminal())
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
    flag_layers = options.layers_of(XpkFlags)
    if options.base_docker_image == _LOCAL_IMAGE:
        # No cluster can pull this image, so any image that the site names is the better guess.
        below_the_site.insert(0, option_layer("--base_docker_image", "image", _LOCAL_IMAGE))
        flag_layers = [layer for layer in flag_layers if "image" not in layer.data]
    request = request_from(_RECIPE, options, [*flag_layers, *options.pathways_layers(), *_libtpu_layers(options)])
    return replace(request, layers=[*below_the_site, *request.layers])


def _libtpu_layers(options: XpkOptions) -> list[Layer]:
    has_no_verb = click.get_current_context().meta.get(_HAS_NO_VERB)
    if options.use_pathways or not has_no_verb:
        return options.libtpu_layers()
    if not (options.libtpu_version or options.libtpu_type):
        Terminal().note(NO_NIGHTLY_IS_INSTALLED)
    return options.layers_for_no_verb()


def _libtpu_layer(version: str) -> Layer:
    """Return the settings that install a version of libtpu, or the nightly of a date."""
    if re.fullmatch(r"20\d{6}", version, re.ASCII):
        version = f"0.1.dev{version}"
    if "." not in version:
        raise InputError(
            "--libtpu_version must be a version as pip knows it, such as 0.0.46, or the date of a nightly of 2024, "
            "such as 20241119."
        )
    keys: dict[str, object] = {"libtpu": version}
    if "dev" in version:
        keys["env"] = {"PIP_FIND_LINKS": _OLD_NIGHTLIES if version.startswith("0.1.dev") else _NIGHTLIES}
    return Layer(keys, "--libtpu_version")
