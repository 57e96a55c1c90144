"""Build the containers, pods and Jobs that the JobSets of both frameworks are made of."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from runner.jobset import archives, pairs, placement
from runner.jobset.patches import patched
from runner.preludes import with_libraries
from runner.settings import Volume
from runner.workload import Fact, FromSecret, Workload
from xla_flags.routing import Role

Manifest = dict[str, Any]

MANAGED_BY = {"app.kubernetes.io/managed-by": "slicebench"}
EXCLUSIVE_TOPOLOGY = "alpha.jobset.sigs.k8s.io/exclusive-topology"
NODE_POOL = "cloud.google.com/gke-nodepool"
UNSET_IMAGE = "image.invalid/set-the-recipes-image"
CONTAINERS: Mapping[Role, str] = {
    "trainer": "trainer",
    "proxy": "pathways-proxy",
    "server": "pathways-rm",
    "worker": "pathways-worker",
}
ROLES: Mapping[str, Role] = {
    **{container: role for role, container in CONTAINERS.items()},
    **dict.fromkeys(pairs.TRAINERS, "trainer"),
}
"""This has the role of each container that has one, by the container's name."""
FINISHED_TURNS = "SLICEBENCH_TURNS_FINISHED"
"""This variable, and the ConfigMap's key that fills it, say how many turns a starting pod leaves out."""

_GKE_GPU_DRIVER = "/usr/local/nvidia/lib64"

# A Job with a pod failure policy judges a deleted pod by its exit status. So 0 after SIGTERM must not reach it.
_FAIL_IF_TERMINATED = """\
slicebench_terminated=
trap 'slicebench_terminated=1 slicebench_again=1; [ "$!" ] || exit 143; kill "$!" 2>/dev/null' TERM
"$@" &
slicebench_again=1
while [ "$slicebench_again" ]; do slicebench_again=; wait "$!" 2>/dev/null; status=$?; done
[ "$status" = 0 ] && [ "$slicebench_terminated" ] && exit 143
exit "$status"
"""


class Expanded(str):
    """This is our own text, in which the kubelet is meant to expand $(NAME)."""


def literal(text: str) -> str:
    """Escape text so that it arrives as it is. The kubelet would expand $(NAME), and turn $$ into $."""
    return str(text) if isinstance(text, Expanded) else text.replace("$", "$$")


def pod_field(path: str) -> Manifest:
    return {"fieldRef": {"fieldPath": path}}


def jobset_label(name: str) -> Manifest:
    return pod_field(f"metadata.labels['jobset.sigs.k8s.io/{name}']")


def image_fields(image: str) -> Manifest:
    """Return a container's image and pull policy."""
    # By default a node would go on running whichever build it first pulled for a tag.
    policy = "IfNotPresent" if "@" in image else "Always"
    return {"image": image, "imagePullPolicy": policy}


def env_list(env: Mapping[str, object]) -> list[Manifest]:
    """Return a container's `env`. Each value is text, a FromSecret, or a `valueFrom` source."""
    entries: list[Manifest] = []
    for name, value in env.items():
        assert not isinstance(value, Fact), f"{name} was not filled in"
        if isinstance(value, str):
            entries.append({"name": name, "value": literal(value)})
        elif isinstance(value, FromSecret):
            entries.append({"name": name, "valueFrom": {"secretKeyRef": {"name": value.secret, "key": value.key}}})
        else:
            entries.append({"name": name, "valueFrom": value})
    return entries


def resources(workload: Workload, role: Role, defaults: Mapping[str, object]) -> Manifest:
    limits = {**defaults, **workload.cluster.resources.get(role, {})}
    return {"limits": {name: amount for name, amount in limits.items() if amount is not None}}


def volume_mounts(workload: Workload) -> list[Manifest]:
    mounts: list[Manifest] = [{"name": "shm", "mountPath": "/dev/shm"}]
    for index, volume in enumerate(workload.cluster.volumes):
        mounts.append({"name": f"volume-{index}", "mountPath": volume.path, "readOnly": volume.read_only})
    return mounts


def prepared(workload: Workload, argv: Iterable[str]) -> tuple[str, ...]:
    """Return a command that runs `argv` in the workload's source, and with its accelerator's libraries."""
    argv = tuple(argv)
    if workload.source:
        argv = archives.run_in(workload.source, argv)
    if workload.accelerator.platform == "gpu":
        argv = with_libraries(argv, _GKE_GPU_DRIVER)
    return argv


def finished_turns_config_map(workload: Workload) -> str:
    return f"{workload.name}-turns"


def trainer_container(
    workload: Workload,
    argv: Iterable[str],
    env: Mapping[str, object],
    limits: Mapping[str, object],
    name: str = CONTAINERS["trainer"],
) -> Manifest:
    mounts = volume_mounts(workload)
    if workload.source:
        mounts += [dict(mount) for mount in archives.MOUNTS]
    if workload.turns:  # Each turn is prepared by itself, with its own variables.
        key = {"name": finished_turns_config_map(workload), "key": FINISHED_TURNS, "optional": True}
        env = {**env, FINISHED_TURNS: {"configMapKeyRef": key}}
    else:
        argv = prepared(workload, argv)
    if workload.fatal_exit_codes:
        argv = ("sh", "-c", _FAIL_IF_TERMINATED, "trainer", *argv)
    if workload.containers_per_host > 1:
        argv = pairs.ending_with_the_other(tuple(argv), name, workload)
        mounts.append(dict(pairs.MOUNT))
    container = {
        "name": name,
        **image_fields(workload.image or UNSET_IMAGE),
        "command": [literal(word) for word in argv],
        "env": env_list(env),
        "resources": resources(workload, "trainer", limits),
        "volumeMounts": mounts,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    if workload.source and workload.source.folder_in_pod:
        container["workingDir"] = workload.source.folder_in_pod
    if "google.com/tpu" in limits and workload.cluster.privileged:
        container["securityContext"] = {"privileged": True}
    return container


def template_on_chips(workload: Workload, role: Role, spec: Manifest) -> Manifest:
    """Return the template of a pod that holds chips."""
    placed = {**placement.on_chips(workload), **spec}
    return pod_template(workload, [role], placed, placement.slice_annotations(workload))


def pod_template(
    workload: Workload, roles: Collection[Role], spec: Manifest, annotations: Mapping[str, str] | None = None
) -> Manifest:
    """Return a template of `spec` and what every pod has, with the user's patches for the roles that it holds."""
    cluster = workload.cluster
    on_host = cluster.host_network
    if on_host is None:
        on_host = workload.accelerator.platform == "tpu"
    spec = {
        "restartPolicy": "Never",
        # The pause container becomes PID 1. As PID 1, the trainer would ignore any signal that it does not handle.
        "shareProcessNamespace": True,
        "terminationGracePeriodSeconds": math.ceil(workload.grace_s),
        "hostNetwork": on_host,
        "dnsPolicy": "ClusterFirstWithHostNet" if on_host else None,
        "priorityClassName": cluster.priority,
        "serviceAccountName": cluster.service_account,
        "imagePullSecrets": [{"name": name} for name in cluster.image_pull_secrets],
        **spec,
        "volumes": [*_volumes(workload, roles), *spec.get("volumes", ())],
    }
    metadata: Manifest = {"labels": {**MANAGED_BY, **workload.labels}}
    annotations = dict(annotations or {})
    if any(volume.bucket for volume in cluster.volumes):
        annotations["gke-gcsfuse/volumes"] = "true"
    if annotations:
        metadata["annotations"] = annotations
    # Empty values are left out, but 0 and false are kept.
    spec = {key: value for key, value in spec.items() if value or value == 0}
    template = {"metadata": metadata, "spec": spec}
    for role in roles:
        patch = cluster.pod_patch.get(role)
        if patch is None:
            continue
        if workload.containers_per_host > 1:
            patch = pairs.patch_for_both(patch)
        template = patched(template, patch, role)
    for container in template["spec"]["containers"]:
        if workload.source and container["name"] in pairs.TRAINERS:
            archives.refuse_unpacking_on_volumes(workload.source, container)
    return template


def replicated_job(workload: Workload, name: str, replicas: int, pods: int, template: Manifest) -> Manifest:
    """Return one entry of `replicatedJobs`. A lost pod fails its Job at once, so that the JobSet restarts all pods."""
    spec = {"completionMode": "Indexed", "parallelism": pods, "completions": pods, "backoffLimit": 0}
    deadline_s = workload.time_limit_s or workload.attempt_limit_s
    if deadline_s:
        spec["activeDeadlineSeconds"] = math.ceil(deadline_s)
    names = [container["name"] for container in template["spec"]["containers"]]
    trainers = [name for name in names if name in pairs.TRAINERS]
    if workload.fatal_exit_codes and trainers:
        spec["podFailurePolicy"] = {"rules": [_fatal_exit_rule(workload, trainer) for trainer in trainers]}
    return {"name": name, "replicas": replicas, "template": {"spec": {**spec, "template": template}}}


def _fatal_exit_rule(workload: Workload, container: str) -> Manifest:
    codes = {"containerName": container, "operator": "In", "values": sorted(set(workload.fatal_exit_codes))}
    return {"action": "FailJob", "onExitCodes": codes}


def _volumes(workload: Workload, roles: Collection[Role]) -> list[Manifest]:
    volumes: list[Manifest] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    for index, volume in enumerate(workload.cluster.volumes):
        volumes.append({"name": f"volume-{index}", **volume_source(volume)})
    if workload.source and "trainer" in roles:
        volumes += archives.volumes(workload)
    if workload.containers_per_host > 1:
        volumes.append(dict(pairs.VOLUME))
    return volumes


def volume_source(volume: Volume) -> Manifest:
    if volume.pvc:
        return {"persistentVolumeClaim": {"claimName": volume.pvc}}
    if volume.bucket:
        attributes = {"bucketName": volume.bucket.removeprefix("gs://").rstrip("/"), "mountOptions": "implicit-dirs"}
        return {"csi": {"driver": "gcsfuse.csi.storage.gke.io", "volumeAttributes": attributes}}
    return {"hostPath": {"path": volume.host_path}}
