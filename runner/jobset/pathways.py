"""Build the JobSet for Pathways.

One head pod holds the trainer, the proxy and the resource manager, and every TPU host has a worker. The servers'
arguments and variables are those that xpk 1.16.0 gives them.
"""

from collections.abc import Mapping, Sequence

from runner.errors import WorkloadError
from runner.jobset import pods
from runner.jobset.pods import Expanded, Manifest
from runner.names import LONGEST_WITH_COORDINATOR
from runner.workload import Workload
from xla_flags.routing import Role

HEAD = "pathways-head"
WORKERS = "worker"
DEFAULT_SCRATCH = "gs://cloud-pathways-staging/tmp"

_PROXY_PORT = 29000
_SERVER_PORT = 29001
_WORKER_PORT = 29005
_SIDECAR_PORT = 50051
_FIND_SERVER = Expanded(f"--resource_manager_address=$(PATHWAYS_HEAD):{_SERVER_PORT}")
_JOB_NAMES = {
    "JOBSET_NAME": pods.pod_field("metadata.annotations['jobset.sigs.k8s.io/jobset-name']"),
    "REPLICATED_JOB_NAME": pods.pod_field("metadata.annotations['jobset.sigs.k8s.io/replicatedjob-name']"),
}
_SHARED_TMP = {"name": "shared-tmp", "mountPath": "/tmp"}


def pathways_spec(workload: Workload) -> Manifest:
    if workload.accelerator.platform != "tpu":
        raise WorkloadError(f"Pathways runs on TPUs, not on {workload.accelerator.name}. Use `framework: mcjax`.")
    if workload.pathways.elastic_slices >= max(workload.slices, 1):
        raise WorkloadError(f"pathways.elastic_slices must be less than the number of slices, {workload.slices}.")

    spec: Manifest = {"network": {"enableDNSHostnames": True, "publishNotReadyAddresses": True}}
    head: object = f"{workload.name}-{HEAD}-0-0.{workload.name}"
    if len(workload.name) <= LONGEST_WITH_COORDINATOR:
        spec["coordinator"] = {"replicatedJob": HEAD}
        head = pods.jobset_label("coordinator")
    spec["replicatedJobs"] = [_head_job(workload, head), _worker_job(workload, head)]
    if not workload.pathways.headless:
        spec["successPolicy"] = {"operator": "All", "targetReplicatedJobs": [HEAD]}
    return spec


def _head_job(workload: Workload, head: object) -> Manifest:
    servers = [_proxy(workload, head), _resource_manager(workload, head)]
    pool = workload.cluster.head_node_pool
    spec: Manifest = {"nodeSelector": {pods.NODE_POOL: pool} if pool else {}}
    if workload.pathways.headless:
        spec["containers"] = servers
    else:
        # As sidecars they end with the trainer, and so does the head's Job.
        spec["initContainers"] = [{**server, "restartPolicy": "Always"} for server in servers]
        spec["containers"] = [_trainer(workload, head)]
    template = pods.pod_template(workload, ["server", "proxy", "trainer"], spec)
    job = pods.replicated_job(workload, HEAD, 1, 1, template)
    job["template"]["metadata"] = {"annotations": {pods.EXCLUSIVE_TOPOLOGY: "kubernetes.io/hostname"}}
    return job


def _worker_job(workload: Workload, head: object) -> Manifest:
    spec = {**pods.placement_on_chips(workload), "restartPolicy": "OnFailure", "containers": [_worker(workload, head)]}
    image = workload.pathways.colocated_python_image
    if image:
        spec["initContainers"] = [_colocated_python(workload, image)]
        spec["containers"][0]["volumeMounts"].append(_SHARED_TMP)
        spec["volumes"] = [{"name": _SHARED_TMP["name"], "emptyDir": {}}]
    hosts = workload.accelerator.hosts
    job = pods.replicated_job(workload, WORKERS, workload.slices, hosts, pods.pod_template(workload, ["worker"], spec))
    job["template"]["metadata"] = {"annotations": {pods.EXCLUSIVE_TOPOLOGY: pods.NODE_POOL}}
    # Workers restart in place, which is what lets Pathways suspend and resume.
    job["template"]["spec"]["backoffLimit"] = workload.pathways.max_slice_restarts * hosts
    return job


def _trainer(workload: Workload, head: object) -> Manifest:
    env = {
        "PATHWAYS_HEAD": head,
        "JAX_PLATFORMS": "proxy",
        "JAX_BACKEND_TARGET": Expanded(f"grpc://$(PATHWAYS_HEAD):{_PROXY_PORT}"),
        "XCLOUD_ENVIRONMENT": "GCP",
        **workload.trainer_env(),
    }
    return pods.trainer_container(workload, workload.program("trainer").argv, env, {"cpu": "24", "memory": "100G"})


def _proxy(workload: Workload, head: object) -> Manifest:
    pathways = workload.pathways
    args: list[str] = [_FIND_SERVER]
    if pathways.elastic_slices:
        args.append(f"--num_elastic_slices={pathways.elastic_slices}")
    if pathways.colocated_python_image:
        args.append("--sidecar_name=external")
    env = {"PATHWAYS_HEAD": head}
    limits = {"cpu": "16", "memory": "100G"}
    return _server(workload, "proxy", pathways.proxy_image, [_PROXY_PORT], args, env, limits)


def _resource_manager(workload: Workload, head: object) -> Manifest:
    args = [
        "--node_type=resource_manager",
        f"--instance_count={workload.slices}",
        f"--instance_type={workload.accelerator.pathways_instance_type}",
    ]
    env = {**_JOB_NAMES, "HOST_ADDRESS": head, "TPU_SKIP_MDS_QUERY": "true"}
    limits = {"cpu": "8", "memory": "32G"}
    return _server(workload, "server", workload.pathways.server_image, [_SERVER_PORT, 29002], args, env, limits)


def _worker(workload: Workload, head: object) -> Manifest:
    env = {
        **_JOB_NAMES,
        "PATHWAYS_HEAD": head,
        "XCLOUD_ENVIRONMENT": "GCP",
        "MEGASCALE_GRPC_ENABLE_XOR_TRACER": "false",
        "MEGASCALE_COORDINATOR_ADDRESS": head,
        "MEGASCALE_NUM_SLICES": pods.jobset_label("replicatedjob-replicas"),
        "MEGASCALE_SLICE_ID": pods.jobset_label("job-index"),
    }
    image = workload.pathways.worker_image or workload.pathways.server_image
    ports = [_WORKER_PORT, 29006, 8471, 8080]
    worker = _server(workload, "worker", image, ports, [_FIND_SERVER], env, workload.accelerator.resources)
    return {**worker, "volumeMounts": pods.volume_mounts(workload)}


def _colocated_python(workload: Workload, image: str) -> Manifest:
    return {
        "name": "colocated-python-sidecar",
        **pods.image_fields(image),
        "restartPolicy": "Always",
        "env": pods.env_list({"GRPC_SERVER_ADDRESS": f"0.0.0.0:{_SIDECAR_PORT}", "PYTHONUNBUFFERED": "1"}),
        "ports": [{"containerPort": _SIDECAR_PORT}],
        "volumeMounts": [*pods.volume_mounts(workload), _SHARED_TMP],
    }


def _server(
    workload: Workload,
    role: Role,
    image: str,
    ports: Sequence[int],
    args: Sequence[str],
    env: Mapping[str, object],
    limits: Mapping[str, object],
) -> Manifest:
    """Return the container of one of Pathways' servers. The user's arguments override ours of the same name."""
    program = workload.program(role)
    scratch = workload.pathways.scratch or f"{DEFAULT_SCRATCH}/{workload.name}"
    ours = [f"--server_port={ports[0]}", f"--gcs_scratch_location={scratch}", *args]
    overridden = {arg.partition("=")[0] for arg in program.argv}
    argv = [arg for arg in ours if arg.partition("=")[0] not in overridden]
    argv += program.argv
    return {
        "name": pods.CONTAINERS[role],
        **pods.image_fields(image),
        "args": [pods.literal(arg) for arg in argv],
        "env": pods.env_list({**env, **program.env}),
        "ports": [{"containerPort": port} for port in ports],
        "resources": pods.resources(workload, role, limits),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
