"""The Kubernetes objects of a supervisor. No I/O."""

import base64
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from benchmarks.errors import InputError
from benchmarks.store.formats import encode
from benchmarks.supervision.supervisor import Supervisor, rights_for
from runner.jobset import Manifest
from runner.jobset.pods import MANAGED_BY, env_list, image_fields, literal, pod_field, volume_source
from runner.names import digest, readable_name
from runner.workload import FromSecret

SCHEDULE_LABEL, COMPONENT_LABEL = "slicebench/schedule", "app.kubernetes.io/component"
STORE, RECIPE, KEY = "slicebench/store", "slicebench/recipe", "slicebench/schedule-key"
JOB_NAME, JOB_UID = "SLICEBENCH_JOB_NAME", "SLICEBENCH_JOB_UID"
SHARED_ACCOUNT = "slicebench-supervisor"
"""For runs that are not scheduled. A bucket's access is granted by an account's name, so that must not vary."""
LONGEST_SCHEDULE_NAME = 40

_RECORD_FOLDER, _RECORD_FILE, _SCRATCH = "/etc/slicebench-run", "run.json", "/var/slicebench-scratch"
_MOST_IN_A_CONFIG_MAP = 1_000_000
_WEEK_S = 7 * 86400
# How Jobs' names end: a CronJob's in minutes since 1970, which a date such as 20261225 is not; `trigger`'s in seconds.
_TICK = re.compile(r"(29|[3-9]\d)\d{6}|t\d{10}")
_RBAC = "rbac.authorization.k8s.io"
_POD_FAILURES = [
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
    {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1, 2]}},  # the run's answer, or bad input
    {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [130, 143]}},  # told to leave
]


@dataclass(frozen=True)
class Bundle:
    owner: Manifest
    """The Job or the CronJob."""
    parts: Sequence[Manifest]
    """What its pods need."""
    probe: Manifest

    @property
    def items(self) -> list[Manifest]:
        return [*self.parts, self.owner]


def for_run(supervisor: Supervisor, secrets: Mapping[str, str], retry_failed: bool, *, is_stored: bool) -> Bundle:
    run_id = supervisor.record.id
    name = readable_name(["slicebench", run_id], f"{supervisor.store} {run_id}", limit=52)
    made = _Maker(supervisor, name, SHARED_ACCOUNT, carries_record=not is_stored)
    args = [f"--run={run_id}", *(["--retry-failed"] if retry_failed else [])]
    spec = {**made.job(args), "ttlSecondsAfterFinished": _WEEK_S}
    return Bundle(made.manifest("batch/v1", "Job", name, spec=spec), made.parts(secrets), made.probe(args))


def for_schedule(
    supervisor: Supervisor, secrets: Mapping[str, str], name: str, cron: str, time_zone: str, context: str
) -> Bundle:
    if len(name) > LONGEST_SCHEDULE_NAME or not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        raise InputError(
            f"The schedule's name {name!r} must be at most {LONGEST_SCHEDULE_NAME} lower-case letters, digits and "
            "dashes, with no dash at either end. Give another with --name."
        )
    # Schedules of one name on several clusters may share a store.
    key = f"{name}-{digest(f'{context} {supervisor.cluster.namespace}', 4)}"
    made = _Maker(supervisor, f"slicebench-{name}", f"slicebench-{name}", carries_record=True)
    args, labels = [f"--schedule={key}"], {**MANAGED_BY, SCHEDULE_LABEL: name}
    spec = {
        "schedule": cron,
        "timeZone": time_zone,
        "concurrencyPolicy": "Forbid",
        "startingDeadlineSeconds": 1800,
        "successfulJobsHistoryLimit": 3,
        "failedJobsHistoryLimit": 5,
        "jobTemplate": {"metadata": {"labels": labels}, "spec": made.job(args)},
    }
    cronjob = made.manifest("batch/v1", "CronJob", name, spec=spec)
    notes = {STORE: supervisor.store, RECIPE: supervisor.record.name, KEY: key}
    cronjob["metadata"] |= {"labels": labels, "annotations": notes}
    return Bundle(cronjob, made.parts(secrets), made.probe(args))


def scheduled_run_id(key: str, job_name: str, job_uid: str) -> str:
    """A tick that fires twice comes to the same run. A name that a person chose may come again for a new one."""
    ending = job_name.rpartition("-")[2]
    return f"{key}-{ending if _TICK.fullmatch(ending) else digest(job_uid)}"


@dataclass(frozen=True)
class _Maker:
    supervisor: Supervisor
    name: str
    own_account: str
    carries_record: bool

    def manifest(self, version: str, kind: str, name: str, **fields: object) -> Manifest:
        metadata = {"name": name, "namespace": self.supervisor.cluster.namespace, "labels": dict(MANAGED_BY)}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}

    def parts(self, secrets: Mapping[str, str]) -> list[Manifest]:
        parts = [] if self.supervisor.account else self._account()
        if self.carries_record:
            parts.append(self._record)
        if secrets:
            data = {name: base64.b64encode(os.fsencode(it)).decode() for name, it in secrets.items()}
            parts.append(self.manifest("v1", "Secret", self.name, data=data))
        return parts

    def job(self, args: Sequence[str]) -> Manifest:
        return {"backoffLimit": 20, "podFailurePolicy": {"rules": _POD_FAILURES}, "template": self._pod(args)}

    def probe(self, args: Sequence[str]) -> Manifest:
        spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": 600, "template": self._pod([*args, "--probe"])}
        return self.manifest("batch/v1", "Job", f"{self.name}-probe", spec=spec)

    @cached_property
    def _record(self) -> Manifest:
        record = self.supervisor.record
        if self.supervisor.secret_names:  # a short one is not masked in it
            record = record.model_copy(update={"command_line": ()})
        text = encode(record).decode()
        if len(text.encode()) > _MOST_IN_A_CONFIG_MAP:
            raise InputError(f"The recipe's {len(record.variants)} variants do not fit a ConfigMap. Split the matrix.")
        # A kubelet may serve a deleted ConfigMap to pods of a new one with its name: kubernetes/kubernetes#119733.
        name = f"{self.name}-{digest(text)}"
        return self.manifest("v1", "ConfigMap", name, immutable=True, data={_RECORD_FILE: text})

    def _account(self) -> list[Manifest]:
        rules = [
            {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}
            for (group, resource), verbs in rights_for(self.supervisor.record).items()
        ]
        subject = {"kind": "ServiceAccount", "name": self.own_account, "namespace": self.supervisor.cluster.namespace}
        role = {"apiGroup": _RBAC, "kind": "Role", "name": self.name}
        return [
            self.manifest("v1", "ServiceAccount", self.own_account),
            self.manifest(f"{_RBAC}/v1", "Role", self.name, rules=rules),
            self.manifest(f"{_RBAC}/v1", "RoleBinding", self.name, roleRef=role, subjects=[subject]),
        ]

    def _pod(self, args: Sequence[str]) -> Manifest:
        supervisor = self.supervisor
        argv = ["slicebench", "schedule", "supervise", f"--store={supervisor.store}", *args]
        volumes: dict[str, tuple[str, Manifest]] = {"scratch": (_SCRATCH, {"emptyDir": {}})}
        annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
        if self.carries_record:
            volumes["record"] = (_RECORD_FOLDER, {"configMap": {"name": self._record["metadata"]["name"]}})
            argv.append(f"--record={_RECORD_FOLDER}/{_RECORD_FILE}")
        if volume := supervisor.volume:
            volumes["store"] = (volume.path, volume_source(volume))
            annotations |= {"gke-gcsfuse/volumes": "true"} if volume.bucket else {}
        env = {
            JOB_NAME: pod_field("metadata.labels['batch.kubernetes.io/job-name']"),
            JOB_UID: pod_field("metadata.labels['batch.kubernetes.io/controller-uid']"),
            "XDG_STATE_HOME": _SCRATCH,
            **{name: FromSecret(secret=self.name, key=name) for name in supervisor.secret_names},
        }
        container = {
            "name": "supervisor",
            **image_fields(supervisor.image),
            "command": [literal(word) for word in argv],
            "env": env_list(env),
            "resources": {"requests": {"cpu": "100m", "memory": "512Mi"}},
            "volumeMounts": [{"name": name, "mountPath": path} for name, (path, _) in volumes.items()],
            "securityContext": {"allowPrivilegeEscalation": False},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        spec = {
            "restartPolicy": "Never",
            "shareProcessNamespace": True,  # as PID 1 it would ignore SIGTERM while it starts
            "serviceAccountName": supervisor.account or self.own_account,
            "imagePullSecrets": [{"name": name} for name in supervisor.cluster.image_pull_secrets],
            "containers": [container],
            "volumes": [{"name": name, **source} for name, (_, source) in volumes.items()],
        }
        labels = {**MANAGED_BY, COMPONENT_LABEL: "supervisor"}
        return {
            "metadata": {"labels": labels, "annotations": annotations},
            "spec": {k: v for k, v in spec.items() if v},
        }
