"""Write the Kubernetes objects of a supervisor. Nothing here talks to a cluster."""

import base64
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from benchmarks.errors import InputError
from benchmarks.store.formats import encode
from benchmarks.supervision.supervisor import Supervisor, rights_for
from runner.jobset import Manifest
from runner.jobset.pods import MANAGED_BY, env_list, image_fields, literal, pod_field, volume_source
from runner.names import digest, readable_name
from runner.workload import FromSecret

SCHEDULE_LABEL = "slicebench/schedule"
COMPONENT_LABEL = "app.kubernetes.io/component"
STORE_ANNOTATION = "slicebench/store"
RECIPE_ANNOTATION = "slicebench/recipe"
KEY_ANNOTATION = "slicebench/schedule-key"
# These environment variables tell a supervisor which Job it belongs to.
JOB_NAME = "SLICEBENCH_JOB_NAME"
JOB_UID = "SLICEBENCH_JOB_UID"
SHARED_ACCOUNT = "slicebench-supervisor"
"""All runs without a schedule use this account. Access to a bucket is granted by name, so the name must not vary."""
LONGEST_SCHEDULE_NAME = 40
RECORD_FILE = "run.json"

_RECORD_FOLDER = "/etc/slicebench-run"
_SCRATCH = "/var/slicebench-scratch"
_MOST_IN_A_CONFIG_MAP = 1_000_000
_WEEK_S = 7 * 86400
# A CronJob ends its Jobs' names with the minutes since 1970, and `trigger` with "t" and the seconds. A date that a
# person has typed, such as 20261225, must not match.
_TICK = re.compile(r"(29|[3-9]\d)\d{6}|t\d{10}")
_RBAC = "rbac.authorization.k8s.io"
_POD_FAILURES = [
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
    # The run has failed, or its input is bad. A successor would come to the same end.
    {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1, 2]}},
    # The supervisor got SIGINT or SIGTERM.
    {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [130, 143]}},
]


@dataclass(frozen=True)
class SupervisorManifests:
    """Holds all the objects that are sent for one supervised run or one schedule."""

    owner: Manifest
    """The Job or the CronJob. Deleting it deletes the rest."""
    parts: Sequence[Manifest]
    """The objects that its pods need."""
    probe: Manifest
    """A Job that checks whether such a pod can do the work."""

    @property
    def items(self) -> list[Manifest]:
        return [*self.parts, self.owner]


def for_run(
    supervisor: Supervisor, secrets: Mapping[str, str], retry_failed: bool, *, is_stored: bool
) -> SupervisorManifests:
    """Return the manifests of a Job that drives one run. If the run is not stored yet, they carry its record."""
    run_id = supervisor.record.id
    name = job_name_for_run(supervisor.store, run_id)
    maker = _Maker(supervisor, name, SHARED_ACCOUNT, carries_record=not is_stored)
    args = [f"--run={run_id}"]
    if retry_failed:
        args.append("--retry-failed")
    spec = {**maker.job_spec(args), "ttlSecondsAfterFinished": _WEEK_S}
    job = maker.manifest("batch/v1", "Job", name, spec=spec)
    return SupervisorManifests(job, maker.parts(secrets), maker.probe(args))


def job_name_for_run(store: str, run_id: str) -> str:
    return readable_name(["slicebench", run_id], f"{store} {run_id}", limit=52)


def for_schedule(
    supervisor: Supervisor, secrets: Mapping[str, str], name: str, cron: str, time_zone: str, context: str
) -> SupervisorManifests:
    """Return the manifests of a CronJob that drives a new run at each tick."""
    if len(name) > LONGEST_SCHEDULE_NAME or not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        raise InputError(
            f"The schedule's name {name!r} must be at most {LONGEST_SCHEDULE_NAME} lower-case letters, digits and "
            "dashes, with no dash at either end. Give another with --name."
        )
    # Schedules of one name on several clusters may share a store.
    where = f"{context} {supervisor.cluster.namespace}"
    key = f"{name}-{digest(where, 4)}"
    maker = _Maker(supervisor, f"slicebench-{name}", account_of_schedule(name), carries_record=True)
    return _schedule(maker, secrets, name, key, cron, time_zone)


def for_update(
    supervisor: Supervisor, secrets: Mapping[str, str], name: str, cron: str, time_zone: str, key: str
) -> SupervisorManifests:
    """Return the manifests of a later version of the schedule with this key. Its parts have names of their own."""
    version = digest(supervisor.record.id, 4)
    maker = _Maker(supervisor, f"slicebench-{name}-{version}", account_of_schedule(name), carries_record=True)
    return _schedule(maker, secrets, name, key, cron, time_zone)


def account_of_schedule(name: str) -> str:
    """Return the service account that is made for a schedule, unless the user names one."""
    return f"slicebench-{name}"


def record_name_in(job: Manifest) -> str:
    """Return the name of the ConfigMap from which a schedule's Job, or its template, reads the record."""
    volumes = {volume["name"]: volume for volume in job["spec"]["template"]["spec"]["volumes"]}
    return str(volumes["record"]["configMap"]["name"])


def name_of_parts(record_name: str) -> str:
    """Return the name of the Secret, the Role and the RoleBinding that go with this ConfigMap."""
    return record_name.rpartition("-")[0]


def _schedule(
    maker: "_Maker", secrets: Mapping[str, str], name: str, key: str, cron: str, time_zone: str
) -> SupervisorManifests:
    supervisor = maker.supervisor
    args = [f"--schedule={key}"]
    labels = {**MANAGED_BY, SCHEDULE_LABEL: name}
    spec = {
        "schedule": cron,
        "timeZone": time_zone,
        "concurrencyPolicy": "Forbid",
        "startingDeadlineSeconds": 1800,
        "successfulJobsHistoryLimit": 3,
        "failedJobsHistoryLimit": 5,
        "jobTemplate": {"metadata": {"labels": labels}, "spec": maker.job_spec(args)},
    }
    cronjob = maker.manifest("batch/v1", "CronJob", name, spec=spec)
    cronjob["metadata"]["labels"] = labels
    cronjob["metadata"]["annotations"] = {
        STORE_ANNOTATION: supervisor.store,
        RECIPE_ANNOTATION: supervisor.record.name,
        KEY_ANNOTATION: key,
    }
    return SupervisorManifests(cronjob, maker.parts(secrets), maker.probe(args))


def scheduled_run_id(key: str, job_name: str, job_uid: str) -> str:
    """Return the id of the run that a schedule's Job drives.

    The id comes from the tick's time, so a tick that fires twice makes one run. For a Job that a person has named, it
    comes from the Job's UID, since that name may be used again for a new run.
    """
    ending = job_name.rpartition("-")[2]
    if _TICK.fullmatch(ending):
        return f"{key}-{ending}"
    return f"{key}-{digest(job_uid)}"


class _PodVolume(NamedTuple):
    name: str
    path: str
    source: Manifest


@dataclass(frozen=True)
class _Maker:
    """Writes the manifests that a Job and a CronJob have in common."""

    supervisor: Supervisor
    name: str
    own_account: str
    """The service account that is made unless the user names one."""
    carries_record: bool
    """Whether the pod reads the run's record from a ConfigMap, and not from the store."""

    def manifest(self, version: str, kind: str, name: str, **fields: object) -> Manifest:
        metadata = {"name": name, "namespace": self.supervisor.cluster.namespace, "labels": dict(MANAGED_BY)}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}

    def parts(self, secrets: Mapping[str, str]) -> list[Manifest]:
        parts = [] if self.supervisor.account else self._account_and_role()
        if self.carries_record:
            parts.append(self._record_config_map)
        if secrets:
            data = {name: base64.b64encode(os.fsencode(value)).decode() for name, value in secrets.items()}
            parts.append(self.manifest("v1", "Secret", self.name, data=data))
        return parts

    def job_spec(self, args: Sequence[str]) -> Manifest:
        return {"backoffLimit": 20, "podFailurePolicy": {"rules": _POD_FAILURES}, "template": self._pod(args)}

    def probe(self, args: Sequence[str]) -> Manifest:
        spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": 600, "template": self._pod([*args, "--probe"])}
        return self.manifest("batch/v1", "Job", f"{self.name}-probe", spec=spec)

    @cached_property
    def _record_config_map(self) -> Manifest:
        record = self.supervisor.record
        if self.supervisor.secret_names:
            # A short secret is not masked in the command line, so that is left out.
            record = record.model_copy(update={"command_line": ()})
        text = encode(record).decode()
        if len(text.encode()) > _MOST_IN_A_CONFIG_MAP:
            raise InputError(f"The recipe's {len(record.variants)} variants do not fit a ConfigMap. Split the matrix.")
        # A kubelet may serve a deleted ConfigMap to pods of a new one with its name: kubernetes/kubernetes#119733.
        name = f"{self.name}-{digest(text)}"
        return self.manifest("v1", "ConfigMap", name, immutable=True, data={RECORD_FILE: text})

    def _account_and_role(self) -> list[Manifest]:
        rules = []
        for (group, resource), verbs in rights_for(self.supervisor.record).items():
            rules.append({"apiGroups": [group], "resources": [resource], "verbs": list(verbs)})
        subject = {"kind": "ServiceAccount", "name": self.own_account, "namespace": self.supervisor.cluster.namespace}
        role = {"apiGroup": _RBAC, "kind": "Role", "name": self.name}
        return [
            self.manifest("v1", "ServiceAccount", self.own_account),
            self.manifest(f"{_RBAC}/v1", "Role", self.name, rules=rules),
            self.manifest(f"{_RBAC}/v1", "RoleBinding", self.name, roleRef=role, subjects=[subject]),
        ]

    def _pod(self, args: Sequence[str]) -> Manifest:
        supervisor = self.supervisor
        volumes = self._volumes()
        annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
        if supervisor.volume and supervisor.volume.bucket:
            annotations["gke-gcsfuse/volumes"] = "true"
        spec = {
            "restartPolicy": "Never",
            "shareProcessNamespace": True,  # As PID 1, the supervisor would ignore SIGTERM while it starts.
            "serviceAccountName": supervisor.account or self.own_account,
            "imagePullSecrets": [{"name": name} for name in supervisor.cluster.image_pull_secrets],
            "containers": [self._container(args, volumes)],
            "volumes": [{"name": volume.name, **volume.source} for volume in volumes],
        }
        return {
            "metadata": {"labels": {**MANAGED_BY, COMPONENT_LABEL: "supervisor"}, "annotations": annotations},
            "spec": {key: value for key, value in spec.items() if value},
        }

    def _volumes(self) -> list[_PodVolume]:
        volumes = [_PodVolume("scratch", _SCRATCH, {"emptyDir": {}})]
        if self.carries_record:
            config_map_name = self._record_config_map["metadata"]["name"]
            volumes.append(_PodVolume("record", _RECORD_FOLDER, {"configMap": {"name": config_map_name}}))
        store_volume = self.supervisor.volume
        if store_volume:
            volumes.append(_PodVolume("store", store_volume.path, volume_source(store_volume)))
        return volumes

    def _container(self, args: Sequence[str], volumes: Sequence[_PodVolume]) -> Manifest:
        supervisor = self.supervisor
        argv = ["slicebench", "schedule", "supervise", f"--store={supervisor.store}", *args]
        if self.carries_record:
            argv.append(f"--record={_RECORD_FOLDER}/{RECORD_FILE}")
        env = {
            JOB_NAME: pod_field("metadata.labels['batch.kubernetes.io/job-name']"),
            JOB_UID: pod_field("metadata.labels['batch.kubernetes.io/controller-uid']"),
            "XDG_STATE_HOME": _SCRATCH,
            **{name: FromSecret(secret=self.name, key=name) for name in supervisor.secret_names},
        }
        return {
            "name": "supervisor",
            **image_fields(supervisor.image),
            "command": [literal(word) for word in argv],
            "env": env_list(env),
            "resources": {"requests": {"cpu": "100m", "memory": "512Mi"}},
            "volumeMounts": [{"name": volume.name, "mountPath": volume.path} for volume in volumes],
            "securityContext": {"allowPrivilegeEscalation": False},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
