"""xpk's flags for its workload verbs, and the settings that they stand for."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from benchmarks.cli.option_classes import Function, Options, option, option_layer, together
from benchmarks.cli.options import PATH, ClusterOptions, JsonOption, RecipeOptions, request_from
from benchmarks.compat.xpk.defaults import DEBUG_LOGS, XPK_DEFAULTS
from benchmarks.errors import InputError
from benchmarks.planning.request import Request
from benchmarks.spec.files import read_text
from benchmarks.spec.layers import Layer
from benchmarks.spec.recipe import Settings

_DUMPS = "/tmp/xla_dump/"
_NEED_GCLOUD = "command -v gcloud >/dev/null || { echo '--debug-dump-gcs needs gcloud in the image' >&2; exit 24; }"
_UPLOAD_DUMPS = f'gcloud storage cp --recursive {_DUMPS} "$SLICEBENCH_DUMPS/$(uname -n)"'
_ALWAYS_RESTARTS = 42
"""As in xpk, this exit code restarts a workload whatever --restart-on-exit-codes says. So do 127 to 255."""


def _refused(advice_by_flag: Mapping[str, str]) -> Callable[[Function], Function]:
    """Return a decorator for flags of xpk's that are known here only so that the user can be told what to do."""

    def refuse(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
        if value is not None:
            flag = parameter.opts[0]
            raise click.UsageError(f"xpk's {flag} is not supported here. {advice_by_flag[flag]}", context)

    settings: dict[str, Any] = {"is_flag": False, "flag_value": "", "hidden": True, "expose_value": False}
    return together(*(click.option(flag, callback=refuse, is_eager=True, **settings) for flag in advice_by_flag))


def _true_or_false(context: click.Context, parameter: click.Parameter, value: str | None) -> bool | None:
    if value is None:
        return None
    return bool(click.BOOL.convert(value or "true", parameter, context))


_SWITCH: dict[str, Any] = {"is_flag": False, "flag_value": "", "callback": _true_or_false, "metavar": "[true|false]"}
"""These settings make an option that is true when it stands alone, and that also takes true or false."""

_NEVER_SUPPORTED = {
    "--sandbox-kubeconfig": "slicebench never changes the current context. --kubeconfig names a file.",
}
_NOT_FOR_CREATING = {
    **_NEVER_SUPPORTED,
    "--docker-name": "The trainer's container is always called trainer.",
    "--deploy-stacktrace-sidecar": "Add the sidecar with `cluster.pod_patch` in the site's config file.",
    "--use-vertex-tensorboard": "Have the trainer upload to Vertex TensorBoard itself.",
    "--experiment-name": "Have the trainer upload to Vertex TensorBoard itself.",
    "--use-pathways": "Use `slicebench workload create-pathways`.",
}
_ONLY_FOR_MCJAX = dict.fromkeys(
    ("--debug-dump-gcs", "--ramdisk-directory", "--mtc-enabled", "--num-nodes"), "It is for `workload create`."
)
_ONLY_FOR_PATHWAYS = {"--colocated-python-sidecar-image": "It is for `workload create-pathways`."}

refused_by_any_verb = _refused(_NEVER_SUPPORTED)
refused_by_create = _refused({**_NOT_FOR_CREATING, **_ONLY_FOR_PATHWAYS})
refused_by_create_pathways = _refused({**_NOT_FOR_CREATING, **_ONLY_FOR_MCJAX})


class GkeFlags(Options):
    cluster: str | None = option(
        "--cluster", sets="cluster.name", metavar="NAME", help="Use the context that gcloud made for this GKE cluster."
    )
    project: str | None = option("--project", sets="cluster.project", metavar="ID", help="The cluster's project.")
    zone: str | None = option("--zone", sets="cluster.zone", metavar="ZONE", help="The cluster's zone or region.")
    quiet: bool = option("--quiet/--no-quiet", hidden=True)
    # These turn off steps of xpk's that are not taken here.
    no_sandbox_kubeconfig: bool = option("--no-sandbox-kubeconfig", is_flag=True, hidden=True)
    dependency_auto_download: bool = option("--dependency-auto-download/--no-dependency-auto-download", hidden=True)
    project_number: str | None = option("--project-number", hidden=True)
    skip_validation: bool = option("--skip-validation/--no-skip-validation", hidden=True)


class TargetOptions(GkeFlags, ClusterOptions, JsonOption):
    """Every verb takes these."""

    def request(self, own_layers: Sequence[Layer] = ()) -> Request:
        """Return a request with xpk's defaults, the site's file over them, and the flags over that."""
        recipe = [Layer({"name": "workload"}, "slicebench workload")]
        request = request_from(recipe, self, [*self.layers_of(GkeFlags), *own_layers])
        return replace(request, layers=[XPK_DEFAULTS, *request.layers])


class CreateFlags(Options):
    workload: str = option("--workload", sets="workload_name", required=True, metavar="NAME", help="The JobSet's name.")
    command: str | None = option("--command", metavar="TEXT", help="What to run, under bash.")
    tpu_type: str | None = option("--tpu-type", sets="accelerator", metavar="TYPE", help="Such as v6e-256.")
    device_type: str | None = option(
        "--device-type", sets="accelerator", metavar="TYPE", help="Any accelerator, such as h100-80gb-8 or cpu-2x1."
    )
    num_slices: int | None = option("--num-slices", sets="slices", type=int, help="[default: 1]")
    docker_image: str | None = option("--docker-image", sets="image", metavar="IMAGE", help="An image to run as it is.")
    base_docker_image: str | None = option(
        "--base-docker-image",
        sets="image",
        metavar="IMAGE",
        help="An image to run --script-dir in.  [default: python:3.10]",
    )
    script_dir: str | None = option(
        "--script-dir",
        sets="source",
        type=PATH,
        metavar="DIR",
        help="Laid over the image's /app, with no image build.  [default: .]",
    )
    pull_secret: str | None = option("--docker-image-pull-secret", metavar="NAME")
    priority: str | None = option("--priority", sets="cluster.priority", metavar="CLASS", help="[default: medium]")
    max_restarts: int | None = option("--max-restarts", sets="max_restarts", type=int, help="[default: 0]")
    restart_on_exit_codes: str | None = option(
        "--restart-on-exit-codes", metavar="LIST", help="Restart only on these, 42 and 127 to 255."
    )
    # Old versions of xpk needed this flag for what always happens here.
    restart_on_user_code_failure: bool = option("--restart-on-user-code-failure", is_flag=True, hidden=True)
    ttl_s: int = option(
        "--ttl-seconds-after-finished", type=click.IntRange(0, 2**31 - 1), default=43200, show_default=True
    )
    grace_period_s: int | None = option(
        "--termination-grace-period-seconds", "-tgps", sets="grace_period", type=int, help="[default: 30]"
    )
    env: Sequence[str] = option("--env", multiple=True, metavar="NAME=VALUE")
    env_file: str | None = option(
        "--env-file", type=PATH, metavar="FILE", help="Lines of NAME=VALUE, or NAME to pass on this shell's."
    )
    enable_debug_logs: bool = option("--enable-debug-logs", is_flag=True, help="Have libtpu log at length.")
    storage: Sequence[str] = option(
        "--storage", multiple=True, metavar="NAME", help="Mount what `xpk storage attach` attached."
    )
    scheduler: str | None = option("--scheduler", metavar="NAME")
    spot: bool = option("--spot", is_flag=True, help="Select spot nodes.")
    reservation: str | None = option(
        "--reservation", sets="cluster.reservation", metavar="NAME", help="Select a reservation's nodes."
    )
    flex: bool | None = option("--flex", help="Select flex-start nodes.", **_SWITCH)
    on_demand: bool = option(
        "--on-demand", is_flag=True, help="Select none of these, whatever the site's config file says."
    )
    use_parallel_containers: bool | None = option(
        "--use-parallel-containers", help="On Ironwood, run the command once for each NUMA node of a host.", **_SWITCH
    )
    no_parallel_containers: bool = option("--no-use-parallel-containers", is_flag=True, hidden=True)
    output_manifest_file: str | None = option(
        "--output-manifest-file", type=PATH, metavar="FILE", help="Also write the JobSet here."
    )
    dry_run: bool = option("--dry-run/--no-dry-run", help="Print the JobSet, and send nothing.")

    def common_layers(self) -> Iterator[Layer]:
        yield from self.layers_of(CreateFlags)
        if self.enable_debug_logs:
            yield Layer({"env": DEBUG_LOGS}, "--enable-debug-logs")
        if self.env_file:
            yield Layer({"env": _variables_in_file(self.env_file)}, self.env_file)
        for assignment in self.env:
            yield Layer({"env": _variable(assignment, "--env")}, "--env")
        if self.pull_secret:
            yield option_layer("--docker-image-pull-secret", "cluster.image_pull_secrets", [self.pull_secret])
        if self.spot or self.flex or self.on_demand or self.reservation:
            capacity = {"spot": self.spot, "flex_start": bool(self.flex), "reservation": self.reservation or None}
            yield Layer({"cluster": capacity}, "--spot")
        if self.restart_on_exit_codes is not None:
            yield option_layer("--restart-on-exit-codes", "fatal_exit_codes", _fatal_codes(self.restart_on_exit_codes))
        if self.scheduler:
            patch = {"spec": {"schedulerName": self.scheduler}}
            yield option_layer("--scheduler", "cluster.pod_patch", {"trainer": patch, "worker": patch})


class McjaxFlags(Options):
    num_nodes: int | None = option(
        "--num-nodes", sets="slices", type=int, help="Hosts, for GPUs and Trainium.  [default: 1]"
    )
    debug_dump_gcs: str | None = option(
        "--debug-dump-gcs", metavar="gs://PATH", help="Upload XLA's dumps at the end, with the image's gcloud."
    )
    ramdisk_directory: str | None = option(
        "--ramdisk-directory", metavar="DIR", help="Mount GKE's RAM disk for checkpoints here."
    )
    mtc_enabled: bool = option("--mtc-enabled", is_flag=True, help="Make that disk multi-tier checkpointing's.")

    def mcjax_layers(self) -> Iterator[Layer]:
        yield from self.layers_of(McjaxFlags)
        if self.debug_dump_gcs:
            yield option_layer("--debug-dump-gcs", "xla_flags.add", [f"--xla_dump_to={_DUMPS}"])

    def appending_layers(self, settings: Settings) -> Iterator[Layer]:
        """Yield the layers that add to a list. A list replaces an earlier one, so they repeat its entries."""
        if self.debug_dump_gcs:
            keys = {
                "env": {"SLICEBENCH_DUMPS": self.debug_dump_gcs.rstrip("/")},
                "setup": [*settings.setup, _NEED_GCLOUD],
                "after": [*settings.after, _UPLOAD_DUMPS],
            }
            yield Layer(keys, "--debug-dump-gcs")
        if self.ramdisk_directory:
            driver = "multitier-checkpoint" if self.mtc_enabled else "phase1-checkpoint"
            mount = {"name": "cache", "mountPath": f"/{self.ramdisk_directory.lstrip('/')}"}
            container = {"name": "trainer", "volumeMounts": [mount]}
            volume = {"name": "cache", "csi": {"driver": f"{driver}.csi.storage.gke.io"}}
            earlier = settings.cluster.pod_patch.get("trainer", {}).get("spec", {})
            spec = {
                "containers": [*earlier.get("containers", ()), container],
                "volumes": [*earlier.get("volumes", ()), volume],
            }
            yield option_layer("--ramdisk-directory", "cluster.pod_patch.trainer.spec", spec)


class PathwaysFlags(Options):
    headless: bool = option("--headless", is_flag=True, help="Start the servers and no trainer.")
    server_image: str | None = option("--server-image", sets="pathways.server_image", metavar="IMAGE")
    proxy_server_image: str | None = option("--proxy-server-image", sets="pathways.proxy_image", metavar="IMAGE")
    sidecar_image: str | None = option(
        "--colocated-python-sidecar-image", sets="pathways.colocated_python_image", metavar="IMAGE"
    )
    scratch: str | None = option(
        "--pathways-gcs-location",
        sets="pathways.scratch",
        metavar="gs://PATH",
        help="[default: gs://cloud-pathways-staging/tmp]",
    )
    server_args: Sequence[str] = option("--custom-pathways-server-args", multiple=True, metavar="FLAGS")
    proxy_args: Sequence[str] = option("--custom-pathways-proxy-server-args", multiple=True, metavar="FLAGS")
    worker_args: Sequence[str] = option("--custom-pathways-worker-args", multiple=True, metavar="FLAGS")
    elastic_slices: int | None = option(
        "--elastic-slices",
        sets="pathways.elastic_slices",
        type=int,
        help="Slices that may be down at once.  [default: 0]",
    )
    max_slice_restarts: int | None = option(
        "--max-slice-restarts",
        sets="pathways.max_slice_restarts",
        type=int,
        help="[default: 1 with --elastic-slices, else 4]",
    )

    def pathways_layers(self) -> Iterator[Layer]:
        yield from self.layers_of(PathwaysFlags)
        if self.headless:
            yield option_layer("--headless", "pathways.headless", True)
        if self.elastic_slices and self.max_slice_restarts is None:
            yield option_layer("--elastic-slices", "pathways.max_slice_restarts", 1)
        yield from _role_flag_layers("--custom-pathways-server-args", "server", self.server_args)
        yield from _role_flag_layers("--custom-pathways-proxy-server-args", "proxy", self.proxy_args)
        yield from _role_flag_layers("--custom-pathways-worker-args", "worker", self.worker_args)


class CreateOptions(CreateFlags, RecipeOptions, TargetOptions):
    pass


class CreateMcjaxOptions(CreateOptions, McjaxFlags):
    pass


class CreatePathwaysOptions(CreateOptions, PathwaysFlags):
    pass


def _role_flag_layers(flag: str, role: str, texts: Sequence[str]) -> Iterator[Layer]:
    for flags in texts:
        if flags.strip():
            yield option_layer(flag, f"xla_flags.{role}.add", [flags])


def _variables_in_file(file: str) -> dict[str, str]:
    variables: dict[str, str] = {}
    for raw_line in read_text(Path(file)).split("\n"):
        line = raw_line.strip()
        if line and not line.startswith("#"):
            variables |= _variable(line, file)
    return variables


def _variable(assignment: str, origin: str) -> dict[str, str]:
    """Read NAME=VALUE, or NAME alone, which takes its value from this shell."""
    name, equals, value = assignment.partition("=")
    if equals:
        return {name: value}
    if name not in os.environ:
        raise InputError(f"{origin}: {name} has no value, here or in this shell. Write it as {name}=VALUE.")
    return {name: os.environ[name]}


def _fatal_codes(restarting_codes: str) -> list[int]:
    if not re.fullmatch(r" *\d{1,3} *(, *\d{1,3} *)*", restarting_codes, re.ASCII):
        raise InputError(
            f"--restart-on-exit-codes: {restarting_codes!r} is not a list of exit codes. Write it like 1,2."
        )
    restarting = {_ALWAYS_RESTARTS, *(int(code) for code in restarting_codes.split(","))}
    return [code for code in range(1, 127) if code not in restarting]
