"""`workload create` and `workload create-pathways` send one JobSet for any command. It outlives the client."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.launching import launch_on_terminal, print_manifests
from benchmarks.cli.progress import Terminal
from benchmarks.compat.xpk.defaults import APP_FOLDER, explaining_defaults, headless_advice
from benchmarks.compat.xpk.differences import tell_differences
from benchmarks.compat.xpk.options import (
    CreateMcjaxOptions,
    CreateOptions,
    CreatePathwaysOptions,
    refused_by_create,
    refused_by_create_pathways,
)
from benchmarks.errors import InputError
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.runs.launch_options import BareWorkload, LaunchOptions
from benchmarks.spec.layers import Layer, merged
from benchmarks.text import counted
from runner.hardware.accelerators import find_accelerator
from runner.jobset.pairs import can_pair
from runner.workload import Framework

_EXCLUSIVE_PAIRS = (
    ("tpu_type", "device_type"),
    ("docker_image", "base_docker_image"),
    ("docker_image", "script_dir"),
    ("spot", "on_demand"),
    ("spot", "reservation"),
    ("on_demand", "reservation"),
    ("flex", "spot"),
    ("flex", "on_demand"),
    ("flex", "reservation"),
    ("use_parallel_containers", "no_parallel_containers"),
)


@click.command(cls=Command)
@CreateMcjaxOptions.taken
@refused_by_create
def create(options: CreateMcjaxOptions) -> None:
    """Run a command on every host of some slices.

    \b
    Example:
      slicebench workload create --cluster my-gke --workload try-1 --tpu-type v6e-256 --docker-image IMAGE \\
        --command 'python3 train.py' --add-xla-flag=--xla_tpu_scoped_vmem_limit_kib=98304
    """
    _check_flags(options)
    command = _required_command(options)
    if options.mtc_enabled and not options.ramdisk_directory:
        raise InputError("--mtc-enabled needs --ramdisk-directory.")
    _settle_host_count(options)

    request = _request(options, "mcjax", list(options.mcjax_layers()))
    request = _running(_with_default_image(request, options), command)
    if options.use_parallel_containers is not None or options.no_parallel_containers:
        request = _with_containers_per_host(request, bool(options.use_parallel_containers))
    if options.debug_dump_gcs or options.ramdisk_directory:
        settings = make_plan(request).variants[0].settings
        request = replace(request, overrides=[*request.overrides, *options.appending_layers(settings)])
    _launch(request, options)


@click.command("create-pathways", cls=Command)
@CreatePathwaysOptions.taken
@refused_by_create_pathways
def create_pathways(options: CreatePathwaysOptions) -> None:
    """Run a command once, with Pathways to drive the slices.

    \b
    Example:
      slicebench workload create-pathways --cluster my-gke --workload try-1 --tpu-type v6e-256 --num-slices 2 \\
        --docker-image IMAGE --command 'python3 train.py' --add-xla-flag worker:--megascale_grpc_num_channels=32
    """
    _check_flags(options)
    if options.headless and options.command:
        raise InputError("--headless and --command do not go together. Give one of them.")
    if options.use_parallel_containers:
        Terminal().note("--use-parallel-containers has no effect under Pathways, which runs one worker on each host.")
    command = None if options.headless else _required_command(options)

    request = _request(options, "pathways", list(options.pathways_layers()))
    if command:
        request = _running(_with_default_image(request, options), command)
    _launch(request, options)


def _check_flags(options: CreateOptions) -> None:
    declarations = options.declarations()
    for first, second in _EXCLUSIVE_PAIRS:
        if getattr(options, first) and getattr(options, second):
            raise InputError(
                f"{declarations[first].spelling} and {declarations[second].spelling} do not go together. Give one of "
                "them."
            )
    if not re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", options.workload):
        raise InputError(
            f"--workload {options.workload!r} must be lower-case letters, digits and dashes, with a letter first."
        )


def _required_command(options: CreateOptions) -> str:
    if not (options.command and options.command.strip()):
        raise InputError("Say what to run with --command.")
    return options.command


def _settle_host_count(options: CreateMcjaxOptions) -> None:
    """Make --num-slices and --num-nodes agree. Scripts give one of them as 1, which must not overrule the other."""
    counts = {options.num_slices, options.num_nodes} - {None, 1}
    if len(counts) > 1:
        raise InputError("--num-slices and --num-nodes both count hosts on GPUs and Trainium. Give one of them.")
    accelerator = options.tpu_type or options.device_type
    has_several_nodes = options.num_nodes not in (None, 0, 1)
    if has_several_nodes and accelerator and find_accelerator(accelerator).platform in ("tpu", "cpu"):
        raise InputError(f"--num-nodes is for GPUs and Trainium. For {accelerator}, use --num-slices.")
    if counts:
        count = counts.pop()
        options.num_slices = count
        options.num_nodes = count


def _request(options: CreateOptions, framework: Framework, own_layers: Sequence[Layer]) -> Request:
    any_command = Layer({"trainer": "command", "framework": framework}, "slicebench workload")
    request = options.request([any_command, *options.common_layers(), *own_layers])
    keys = merged(layer.data for layer in request.all_layers)
    if "accelerator" not in keys:
        raise InputError("Name the accelerator with --tpu-type or --device-type.")
    if framework == "pathways" and find_accelerator(str(keys["accelerator"])).platform != "tpu":
        raise InputError(f"Pathways runs on TPUs, not on {keys['accelerator']}. Use `slicebench workload create`.")
    return request


def _running(request: Request, command: str) -> Request:
    return replace(request, overrides=[*request.overrides, Layer({"command": ["bash", "-c", command]}, "--command")])


def _with_containers_per_host(request: Request, parallel: bool) -> Request:
    """As in xpk, the flag changes nothing on hardware whose hosts have one NUMA node."""
    accelerator = find_accelerator(str(merged(layer.data for layer in request.all_layers)["accelerator"]))
    count = 2 if parallel and can_pair(accelerator) else 1
    if parallel and count == 1:
        Terminal().note(f"--use-parallel-containers is for Ironwood. Each host of {accelerator.name} runs one trainer.")
    layer = Layer({"containers_per_host": count}, "--use-parallel-containers")
    return replace(request, overrides=[*request.overrides, layer])


def _with_default_image(request: Request, options: CreateOptions) -> Request:
    """Where xpk would build an image from a base image and the current folder, send that folder as `source`."""
    names_an_image = merged(layer.data for layer in request.all_layers).get("image")
    if names_an_image and not options.base_docker_image:
        return request
    Terminal().note(f"no image is built. The cluster pulls the base image, and the folder is sent to its {APP_FOLDER}.")
    defaults = {"image": "python:3.10", "source": "." if any(Path().iterdir()) else None, "source_in_pod": APP_FOLDER}
    return replace(request, layers=[Layer(defaults, "--base-docker-image"), *request.layers])


def _launch(request: Request, options: CreateOptions) -> None:
    launch_options = LaunchOptions(
        destination=BareWorkload(options.workload, options.ttl_s, options.output_manifest_file),
        dry_run=options.dry_run,
        xpk_storage=options.storage,
        image_option="--base-docker-image" if options.base_docker_image else "--docker-image",
    )
    tell_differences(options, make_plan(request).variants[0].settings, Terminal())
    with explaining_defaults():
        launched = launch_on_terminal(request, launch_options)
    sent = launched.workload
    if sent is None:
        print_manifests(launched.manifests, options.as_json)
        return

    name = sent.workload.name
    if options.as_json:
        print_json({"workload": name, "namespace": sent.namespace, "context": sent.context, "uid": sent.uid})
    else:
        click.echo(f"Created {name}, which asks for {counted(sent.workload.chips, 'chip')}.")
    if sent.workload.pathways.headless:
        say(headless_advice(name, sent.namespace, sent.workload.pathways.insecure_grpc))
    else:
        say(f"Follow it with: slicebench workload logs {sent.as_arguments} --follow")
