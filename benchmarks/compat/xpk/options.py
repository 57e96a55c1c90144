"""xpk's flags for its workload verbs, and the settings that they stand for."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from benchmarks.cli.options import PATH, Options, cluster_options, json_option, option_layer, request_from, together
from benchmarks.compat.xpk.defaults import DEBUG_LOGS, XPK_DEFAULTS
from benchmarks.errors import InputError
from benchmarks.planning.request import Request
from benchmarks.spec.files import read_text
from benchmarks.spec.layers import Layer
from benchmarks.spec.recipe import Settings

_SETTINGS = {
    "cluster": "cluster.name",
    "project": "cluster.project",
    "zone": "cluster.zone",
    "workload": "workload_name",
    "tpu_type": "accelerator",
    "device_type": "accelerator",
    "num_slices": "slices",
    "num_nodes": "slices",
    "docker_image": "image",
    "base_docker_image": "image",
    "script_dir": "source",
    "priority": "cluster.priority",
    "max_restarts": "max_restarts",
    "termination_grace_period_seconds": "grace_period",
    "reservation": "cluster.reservation",
    "server_image": "pathways.server_image",
    "proxy_server_image": "pathways.proxy_image",
    "colocated_python_sidecar_image": "pathways.colocated_python_image",
    "pathways_gcs_location": "pathways.scratch",
    "elastic_slices": "pathways.elastic_slices",
    "max_slice_restarts": "pathways.max_slice_restarts",
}
_ROLE_ARGS = {"server": "server", "proxy-server": "proxy", "worker": "worker"}
_UNSUPPORTED = {
    "--docker-name": "The trainer's container is always called trainer.",
    "--use-parallel-containers": "Each host runs one trainer container.",
    "--deploy-stacktrace-sidecar": "Add the sidecar with `cluster.pod_patch` in the site's config file.",
    "--use-vertex-tensorboard": "Have the trainer upload to Vertex TensorBoard itself.",
    "--experiment-name": "Have the trainer upload to Vertex TensorBoard itself.",
    "--use-pathways": "Use `slicebench workload create-pathways`.",
    "--flex": "Select flex-start nodes with `cluster.node_selector` in the site's config file.",
}
_MCJAX_ONLY = ("--debug-dump-gcs", "--ramdisk-directory", "--mtc-enabled", "--num-nodes")
_DUMPS = "/tmp/xla_dump/"
_NEED_GCLOUD = "command -v gcloud >/dev/null || { echo '--debug-dump-gcs needs gcloud in the image' >&2; exit 24; }"
_UPLOAD_DUMPS = f'gcloud storage cp --recursive {_DUMPS} "$SLICEBENCH_DUMPS/$(uname -n)"'


def unsupported(name: str, advice: str) -> Callable[[Any], Any]:
    def refuse(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
        if value is not None:
            raise click.UsageError(f"xpk's {name} is not supported here. {advice}", context)

    settings: dict[str, Any] = {"is_flag": False, "flag_value": "", "hidden": True, "expose_value": False}
    return click.option(name, callback=refuse, is_eager=True, **settings)


target_options = together(
    click.option("--cluster", metavar="NAME", help="Use the context that gcloud made for this GKE cluster."),
    click.option("--project", metavar="ID", help="The cluster's project."),
    click.option("--zone", metavar="ZONE", help="The cluster's zone or region."),
    cluster_options,
    json_option,
    # These turn off steps of xpk's that are not taken here.
    click.option("--project-number", hidden=True, expose_value=False),
    click.option("--skip-validation/--no-skip-validation", hidden=True, expose_value=False),
    click.option("--quiet/--no-quiet", hidden=True),
    unsupported("--sandbox-kubeconfig", "slicebench never changes the current context. --kubeconfig names a file."),
)
create_options = together(
    click.option("--workload", required=True, metavar="NAME", help="The JobSet's name."),
    click.option("--command", metavar="TEXT", help="What to run, under bash."),
    click.option("--tpu-type", metavar="TYPE", help="Such as v6e-256."),
    click.option("--device-type", metavar="TYPE", help="Any accelerator, such as h100-80gb-8 or cpu-2x1."),
    click.option("--num-slices", type=int, help="[default: 1]"),
    click.option("--docker-image", metavar="IMAGE", help="An image to run as it is."),
    click.option(
        "--base-docker-image", metavar="IMAGE", help="An image to run --script-dir in.  [default: python:3.10]"
    ),
    click.option("--script-dir", type=PATH, metavar="DIR", help="Sent as `source`, with no image build.  [default: .]"),
    click.option("--docker-image-pull-secret", metavar="NAME"),
    click.option("--priority", metavar="CLASS", help="[default: medium]"),
    click.option("--max-restarts", type=int, help="[default: 0]"),
    click.option("--restart-on-exit-codes", metavar="LIST", help="Restart only on these, 42 and 127 to 255."),
    click.option("--ttl-seconds-after-finished", type=click.IntRange(0, 2**31 - 1), default=43200, show_default=True),
    click.option("--termination-grace-period-seconds", "-tgps", type=int, help="[default: 30]"),
    click.option("--env", multiple=True, metavar="NAME=VALUE"),
    click.option("--env-file", type=PATH, metavar="FILE", help="Lines of NAME=VALUE, or NAME to pass on this shell's."),
    click.option("--enable-debug-logs", is_flag=True, help="Have libtpu log at length."),
    click.option("--storage", multiple=True, metavar="NAME", help="Mount what `xpk storage attach` attached."),
    click.option("--scheduler", metavar="NAME"),
    click.option("--spot", is_flag=True, help="Select spot nodes."),
    click.option("--reservation", metavar="NAME", help="Select a reservation's nodes."),
    click.option("--on-demand", is_flag=True, help="Select neither, whatever the site's config file says."),
    click.option("--output-manifest-file", type=PATH, metavar="FILE", help="Also write the JobSet here."),
    click.option("--dry-run/--no-dry-run", help="Print the JobSet, and send nothing."),
    *(unsupported(name, advice) for name, advice in _UNSUPPORTED.items()),
)
mcjax_options = together(
    click.option("--num-nodes", type=int, help="Hosts, for GPUs and Trainium.  [default: 1]"),
    click.option(
        "--debug-dump-gcs", metavar="gs://PATH", help="Upload XLA's dumps at the end, with the image's gcloud."
    ),
    click.option("--ramdisk-directory", metavar="DIR", help="Mount GKE's RAM disk for checkpoints here."),
    click.option("--mtc-enabled", is_flag=True, help="Make that disk multi-tier checkpointing's."),
    unsupported("--colocated-python-sidecar-image", "It is for `workload create-pathways`."),
)
pathways_options = together(
    click.option("--headless", is_flag=True, help="Start the servers and no trainer."),
    click.option("--server-image", metavar="IMAGE"),
    click.option("--proxy-server-image", metavar="IMAGE"),
    click.option("--colocated-python-sidecar-image", metavar="IMAGE"),
    click.option("--pathways-gcs-location", metavar="gs://PATH", help="[default: gs://cloud-pathways-staging/tmp]"),
    *(click.option(f"--custom-pathways-{name}-args", multiple=True, metavar="FLAGS") for name in _ROLE_ARGS),
    click.option("--elastic-slices", type=int, help="Slices that may be down at once.  [default: 0]"),
    click.option("--max-slice-restarts", type=int, help="[default: 1 with --elastic-slices, else 4]"),
    *(unsupported(name, "It is for `workload create`.") for name in _MCJAX_ONLY),
)


def workload_request(options: Options, own: Sequence[Layer] = ()) -> Request:
    """xpk's defaults, the site's file over them, and the flags over that."""
    flags = [
        option_layer(f"--{name.replace('_', '-')}", key, options[name])
        for name, key in _SETTINGS.items()
        if options.get(name) not in (None, "")
    ]
    request = request_from([Layer({"name": "workload"}, "slicebench workload")], options, [*flags, *own])
    return replace(request, layers=[XPK_DEFAULTS, *request.layers])


def creation_layers(options: Options) -> Iterator[Layer]:
    """For the flags that are more than another spelling of a setting."""
    if options["enable_debug_logs"]:
        yield Layer({"env": DEBUG_LOGS}, "--enable-debug-logs")
    if file := options["env_file"]:
        lines = (line.strip() for line in read_text(Path(file)).split("\n"))
        yield Layer({"env": dict(_variable(it, file) for it in lines if it and not it.startswith("#"))}, file)
    for assignment in options["env"]:
        yield Layer({"env": dict([_variable(assignment, "--env")])}, "--env")
    if secret := options["docker_image_pull_secret"]:
        yield option_layer("--docker-image-pull-secret", "cluster.image_pull_secrets", [secret])
    if options["spot"] or options["on_demand"] or options["reservation"]:
        yield Layer({"cluster": {"spot": options["spot"], "reservation": options["reservation"] or None}}, "--spot")
    if (codes := options["restart_on_exit_codes"]) is not None:
        yield option_layer("--restart-on-exit-codes", "fatal_exit_codes", _fatal_codes(codes))
    if scheduler := options["scheduler"]:
        patch = {"spec": {"schedulerName": scheduler}}
        yield option_layer("--scheduler", "cluster.pod_patch", {"trainer": patch, "worker": patch})
    if options.get("debug_dump_gcs"):
        yield option_layer("--debug-dump-gcs", "xla_flags.add", [f"--xla_dump_to={_DUMPS}"])
    if options.get("headless"):
        yield option_layer("--headless", "pathways.headless", True)
    if options.get("elastic_slices") and options["max_slice_restarts"] is None:
        yield option_layer("--elastic-slices", "pathways.max_slice_restarts", 1)
    for name, role in _ROLE_ARGS.items():
        for flags in filter(str.strip, options.get(f"custom_pathways_{name.replace('-', '_')}_args", ())):
            yield option_layer(f"--custom-pathways-{name}-args", f"xla_flags.{role}.add", [flags])


def appending_layers(options: Options, settings: Settings) -> Iterator[Layer]:
    """For the flags that add to a list. A list replaces an earlier one, so these hold the entries of `settings` too."""
    if place := options.get("debug_dump_gcs"):
        steps = {"setup": [*settings.setup, _NEED_GCLOUD], "after": [*settings.after, _UPLOAD_DUMPS]}
        yield Layer({"env": {"SLICEBENCH_DUMPS": place.rstrip("/")}, **steps}, "--debug-dump-gcs")
    if options.get("ramdisk_directory"):
        yield _ramdisk_layer(options, settings.cluster.pod_patch.get("trainer", {}))


def _ramdisk_layer(options: Options, earlier_patch: dict[str, Any]) -> Layer:
    driver = "multitier-checkpoint" if options["mtc_enabled"] else "phase1-checkpoint"
    mount = {"name": "cache", "mountPath": f"/{options['ramdisk_directory'].lstrip('/')}"}
    lists = {
        "containers": {"name": "trainer", "volumeMounts": [mount]},
        "volumes": {"name": "cache", "csi": {"driver": f"{driver}.csi.storage.gke.io"}},
    }
    spec = {key: [*earlier_patch.get("spec", {}).get(key, ()), entry] for key, entry in lists.items()}
    return option_layer("--ramdisk-directory", "cluster.pod_patch.trainer.spec", spec)


def _variable(assignment: str, origin: str) -> tuple[str, str]:
    name, equals, value = assignment.partition("=")
    if not equals and name not in os.environ:
        raise InputError(f"{origin}: {name} has no value, here or in this shell. Write it as {name}=VALUE.")
    return name, value if equals else os.environ[name]


def _fatal_codes(restarting: str) -> list[int]:
    if not re.fullmatch(r" *\d{1,3} *(, *\d{1,3} *)*", restarting, re.ASCII):
        raise InputError(f"--restart-on-exit-codes: {restarting!r} is not a list of exit codes. Write it like 1,2.")
    return sorted(set(range(1, 127)) - {42, *map(int, restarting.split(","))})
