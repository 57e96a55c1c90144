"""Read `gcluster job submit`. Its options and defaults are those of Cluster Toolkit at 104708037 (cmd/job)."""

import re
from collections.abc import Sequence
from typing import Any

from benchmarks.cli.option_classes import Options, option
from benchmarks.compat.xpk.defaults import DEBUG_LOGS, XPK_DEFAULTS
from benchmarks.errors import InputError
from benchmarks.importing.draft import Draft
from benchmarks.importing.tool_options import read_options
from benchmarks.importing.xpk import use_parallel_containers
from runner.hardware import tpus
from xla_flags.shell.values import GAP, shown

_FAMILY_BY_MACHINE = {"ct4p": "v4", "ct5p": "v5p", "ct5lp": "v5litepod", "ct6e": "v6e", "tpu7x": "tpu7x"}
_TPU_MACHINE = re.compile(r"(?P<series>\w+)-(?:hightpu|standard)-(?P<chips>\d)t")
_SHAPE_OF_ONE_HOST = {"1": "1x1", "4": "2x2"}
_GPU_HOSTS = {
    "a3-highgpu-8g": "h100-80gb-8",
    "a3-megagpu-8g": "h100-mega-80gb-8",
    "a3-ultragpu-8g": "h200-141gb-8",
    "a4-highgpu-8g": "b200-8",
    "a4x-highgpu-4g": "gb200-4",
}
_CPU_MACHINE = re.compile(r"[cemnt]\d[a-z]?-[a-z]+-\d+")
_DEFAULT_RESTARTS = 1


class _Submit(Options):
    cluster: str | None = option("--cluster", "-c", sets="cluster.name")
    location: str | None = option("--location", "-l", sets="cluster.zone")
    project: str | None = option("--project", "-p", sets="cluster.project")
    name: str | None = option("--name", "-n", sets="name")
    image: str | None = option("--image", "-i", sets="image")
    base_image: str | None = option("--base-image", "-B", sets="image")
    build_context: str | None = option("--build-context", "-b")
    command: str | None = option("--command", "-e")
    compute_type: str | None = option("--compute-type")
    topology: str | None = option("--topology")
    num_slices: int | None = option("--num-slices", sets="slices", type=int)
    num_nodes: int | None = option("--num-nodes", type=int)
    queue: str | None = option("--queue", "-q", sets="cluster.queue")
    priority: str | None = option("--priority", sets="cluster.priority")
    restarts: int = option("--restarts", sets="max_restarts", type=int, default=_DEFAULT_RESTARTS)
    restart_on_exit_codes: Sequence[str] = option("--restart-on-exit-codes", multiple=True)
    grace_period: str | None = option("--grace-period", sets="grace_period")
    mounts: Sequence[str] = option("--mount", multiple=True)
    one_container: bool = option("--gke-disable-parallel-containers", is_flag=True)
    placement_policy: str | None = option("--placement-policy", sets="cluster.placement_policy")
    node_constraints: Sequence[str] = option("--node-constraint", multiple=True)
    pull_secrets: str | None = option("--image-pull-secret")
    service_account: str | None = option("--service-account", sets="cluster.service_account")
    scheduler: str | None = option("--gke-scheduler")
    verbose: bool = option("--verbose", is_flag=True)
    provisioning: str | None = option("--gke-nap-provisioning")
    reservation: str | None = option("--gke-nap-reservation", sets="cluster.reservation")
    pathways: bool = option("--pathways", is_flag=True)
    proxy_image: str | None = option("--pathways-proxy-server-image", sets="pathways.proxy_image")
    server_image: str | None = option("--pathways-server-image", sets="pathways.server_image")
    worker_image: str | None = option("--pathways-worker-image", sets="pathways.worker_image")
    sidecar_image: str | None = option(
        "--pathways-colocated-python-sidecar-image", sets="pathways.colocated_python_image"
    )
    headless: bool = option("--pathways-headless", is_flag=True)
    scratch: str | None = option("--pathways-gcs-location", sets="pathways.scratch")
    elastic_slices: int | None = option("--pathways-elastic-slices", sets="pathways.elastic_slices", type=int)
    slice_restarts: int | None = option("--pathways-max-slice-restarts", sets="pathways.max_slice_restarts", type=int)
    head_pool: str | None = option("--pathways-head-np", sets="cluster.head_node_pool")
    proxy_args: str | None = option("--pathways-proxy-args", sets="xla_flags.proxy.add")
    server_args: str | None = option("--pathways-server-args", sets="xla_flags.server.add")
    worker_args: str | None = option("--pathways-worker-args", sets="xla_flags.worker.add")
    # These say how gcluster itself behaves, and change nothing that runs.
    dry_run_out: str | None = option("--dry-run-out", "-o")
    platform: str | None = option("--platform", "-f")
    ttl: str | None = option("--gke-ttl-after-finished")
    waits: bool = option("--await-job-completion", is_flag=True)
    timeout: str | None = option("--timeout")


def read_gcluster(arguments: Sequence[str]) -> Draft:
    draft = Draft("gcluster job submit")
    options = read_options(_Submit, arguments, draft)
    draft.command = options.command
    draft.add_layers(options.layers_of(_Submit))
    _add_accelerator(options, draft)
    if options.pathways:
        draft.set("framework", "pathways")
        draft.set("pathways.headless", options.headless or None)
        if options.elastic_slices and options.slice_restarts is None:
            draft.set("pathways.max_slice_restarts", 1)
    elif not options.one_container:
        use_parallel_containers(draft)
    if options.base_image is not None:
        draft.set("source", options.build_context or ".")
        draft.note("no image is built. The cluster pulls the base image, and the trainer runs in a copy of `source`.")
    if options.verbose:
        draft.set("env", DEBUG_LOGS)
    _add_fatal_codes(_items(options.restart_on_exit_codes), draft)
    _add_placement(options, draft)
    return draft


def _items(texts: Sequence[str]) -> list[str]:
    """gcluster takes a list as several options, or as one with commas."""
    return [item.strip() for text in texts for item in text.split(",") if item.strip()]


def _add_accelerator(options: _Submit, draft: Draft) -> None:
    machine = options.compute_type or ""
    topology = options.topology or ""
    tpu = _TPU_MACHINE.fullmatch(machine)
    if GAP.search(machine + topology):
        draft.left_open["accelerator"] = machine + topology
    elif tpu and tpu["series"] in _FAMILY_BY_MACHINE:
        family = _FAMILY_BY_MACHINE[tpu["series"]]
        size = topology or _SHAPE_OF_ONE_HOST.get(tpu["chips"], "")
        if tpu["chips"] == "8":
            size = tpus.EIGHT_CHIP_HOST
        elif not topology and family not in ("v5litepod", "v6e"):
            size += "x1"
        draft.set("accelerator", f"{family}-{size}")
    elif _CPU_MACHINE.fullmatch(machine):
        draft.set("accelerator", f"cpu-{options.num_nodes or 1}x1")
        draft.set("cluster.node_selector.node.kubernetes.io/instance-type", machine)
    elif topology:
        draft.set("accelerator", f"{machine.partition('-')[0]}-{topology}")
    else:
        draft.set("accelerator", _GPU_HOSTS.get(machine, machine))
        if options.num_nodes and options.num_nodes > 1:  # For GPUs, a recipe's `slices` counts hosts.
            draft.set("slices", options.num_nodes * (options.num_slices or 1))


def _add_fatal_codes(restarting: Sequence[str], draft: Draft) -> None:
    if GAP.search("".join(restarting)):
        draft.left_open["fatal_exit_codes"] = ",".join(restarting)
    elif restarting:
        draft.set("fatal_exit_codes", [code for code in range(1, 256) if str(code) not in restarting])


def _add_placement(options: _Submit, draft: Draft) -> None:
    if not options.queue:
        queue = XPK_DEFAULTS.map_at("cluster")["queue"]
        draft.defaults["queue"] = queue
        draft.note(f"gcluster asks the cluster for its queue. If that is not {queue}, set `cluster.queue`.")
    draft.set("cluster.spot", options.provisioning == "spot" or None)
    draft.set("cluster.image_pull_secrets", _items([options.pull_secrets or ""]))
    draft.set("cluster.volumes", [_volume(mount) for mount in _items(options.mounts)])
    for constraint in _items(options.node_constraints):
        label, _, value = constraint.partition("=")
        draft.add({"cluster": {"node_selector": {label: value}}})
    if options.scheduler:
        role = "worker" if options.pathways else "trainer"
        draft.set(f"cluster.pod_patch.{role}.spec.schedulerName", options.scheduler)


def _volume(mount: str) -> dict[str, Any]:
    """Read SOURCE:FOLDER[:ro|rw]. The source is a bucket, a folder of the node, or a claim."""
    read_only = not mount.endswith(":rw")
    found = re.fullmatch(r"(?P<source>.+):(?P<path>(?!//)[^:]+)", re.sub(r":r[ow]$", "", mount))
    if not found and GAP.search(mount):
        return {"path": mount}
    if not found:
        raise InputError(f"gcluster job submit: --mount {shown(mount)} is not of the form SOURCE:FOLDER[:ro|rw].")
    source = found["source"]
    kind = "pvc"
    if source.startswith("gs://"):
        kind = "bucket"
    elif source.startswith("/"):
        kind = "host_path"
    return {kind: source, "path": found["path"], "read_only": read_only}
