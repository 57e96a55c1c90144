"""List, change, trigger and delete the schedules of a namespace."""

import time
from collections.abc import Sequence
from typing import Any

from benchmarks.errors import InputError
from benchmarks.store.formats import NewerFormatError, decode
from benchmarks.store.records import RunRecord
from benchmarks.supervision.cron import DEFAULT_TIME_ZONE
from benchmarks.supervision.manifests import (
    KEY_ANNOTATION,
    RECIPE_ANNOTATION,
    RECORD_FILE,
    SCHEDULE_LABEL,
    STORE_ANNOTATION,
    account_of_schedule,
    record_name_in,
    scheduled_run_id,
)
from benchmarks.supervision.sending import create, outcome_of, owned
from runner.jobset import Manifest
from runner.kubernetes.api import Api
from runner.names import RUN_LABEL
from xla_flags.spelling import did_you_mean


class Schedule:
    """Acts on the CronJob of one schedule, and on its Jobs."""

    def __init__(self, api: Api, cronjob: Manifest) -> None:
        self._api = api
        # The items of a listing come without their kind.
        self.cronjob = {**cronjob, "apiVersion": "batch/v1", "kind": "CronJob"}
        self.name: str = cronjob["metadata"]["name"]
        self.store: str = cronjob["metadata"]["annotations"][STORE_ANNOTATION]
        self.key: str = cronjob["metadata"]["annotations"][KEY_ANNOTATION]
        self._path = api.path("cronjobs", self.name)

    @property
    def cron(self) -> str:
        return str(self.cronjob["spec"]["schedule"])

    @property
    def time_zone(self) -> str:
        return str(self.cronjob["spec"].get("timeZone", DEFAULT_TIME_ZONE))

    @property
    def image(self) -> str:
        """The image of its supervisors."""
        return str(self._pod_spec["containers"][0]["image"])

    @property
    def account(self) -> str | None:
        """The service account of its supervisors, unless that is the one that was made for them."""
        account = str(self._pod_spec["serviceAccountName"])
        return None if account == account_of_schedule(self.name) else account

    def record(self) -> RunRecord | None:
        """Return the record of which each of its runs gets a copy, or None if that cannot be read."""
        name = record_name_in(self.cronjob["spec"]["jobTemplate"])
        config_map = self._api.find(self._api.path("configmaps", name))
        if config_map is None:
            return None
        try:
            return decode(config_map["data"][RECORD_FILE].encode(), RunRecord)
        except (NewerFormatError, ValueError):
            return None

    def records_in_use(self) -> set[str]:
        """Return the names of the ConfigMaps that its next Job, and those that are going, read their records from."""
        jobs = [job for job in self._jobs() if not outcome_of(job)]
        return set(map(record_name_in, [self.cronjob["spec"]["jobTemplate"], *jobs]))

    def overview(self) -> dict[str, Any]:
        """Return the schedule's row for `schedule list`."""
        spec = self.cronjob["spec"]
        last_run = None
        last_job = None
        job = self._job_to_show()
        if job:
            last_run = self._run_id(job)
            last_job = outcome_of(job) or "running"
        return {
            "schedule": self.name,
            "recipe": self.cronjob["metadata"]["annotations"][RECIPE_ANNOTATION],
            "cron": spec["schedule"],
            "time_zone": spec.get("timeZone"),
            "suspended": spec.get("suspend", False),
            "last_run": last_run,
            "last_job": last_job,
            "store": self.store,
        }

    def set_suspended(self, suspended: bool) -> None:
        self.change({"spec": {"suspend": suspended}})

    def set_timing(self, cron: str, time_zone: str) -> None:
        self.change({"spec": {"schedule": cron, "timeZone": time_zone}})

    def change(self, patch: Manifest) -> None:
        """Apply a merge patch to the CronJob."""
        self.cronjob = self._api.request("PATCH", self._path, patch)

    def trigger(self) -> tuple[str, str]:
        """Start a run now. Return its id and the name of its Job."""
        for earlier in self._jobs():
            if not outcome_of(earlier):
                run_id = self._run_id(earlier)
                raise InputError(f"The run {run_id} is still going, and runs never overlap. Wait, or cancel it.")
        template = self.cronjob["spec"]["jobTemplate"]
        name = f"{self.name}-t{int(time.time())}"
        metadata = {
            **template["metadata"],
            "name": name,
            "annotations": {"cronjob.kubernetes.io/instantiate": "manual"},
        }
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": template["spec"]}
        create(self._api, owned(job, self.cronjob, controller=True))
        return self._run_id(job), name

    def delete(self) -> list[str]:
        """Delete the schedule and its supervisors. Return the ids of the runs that they leave unfinished."""
        jobs = self._jobs()
        self._api.delete(self._path, self.cronjob["metadata"]["uid"])
        return [self._run_id(job) for job in jobs if not outcome_of(job) or self._has_workloads(job)]

    @property
    def _pod_spec(self) -> Manifest:
        spec: Manifest = self.cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]
        return spec

    def _job_to_show(self) -> Manifest | None:
        """Return the oldest Job that is still going, or else the newest one."""
        jobs = self._jobs()
        for job in jobs:
            if not outcome_of(job):
                return job
        return jobs[-1] if jobs else None

    def _has_workloads(self, job: Manifest) -> bool:
        jobsets, _ = self._api.list(self._api.path("jobsets"), f"{RUN_LABEL}={self._run_id(job)}")
        return bool(jobsets)

    def _jobs(self) -> list[Manifest]:
        """Return the schedule's Jobs, oldest first."""
        jobs, _ = self._api.list(self._api.path("jobs"), f"{SCHEDULE_LABEL}={self.name}")
        ours = [job for job in jobs if self._is_ours(job)]
        return sorted(ours, key=lambda job: job["metadata"]["creationTimestamp"])

    def _is_ours(self, job: Manifest) -> bool:
        """Return False for a Job of a deleted schedule of this name, which the cluster may not have removed yet."""
        for owner in job["metadata"].get("ownerReferences", ()):
            if owner["kind"] == "CronJob" and owner["uid"] != self.cronjob["metadata"]["uid"]:
                return False
        return True

    def _run_id(self, job: Manifest) -> str:
        metadata = job["metadata"]
        return scheduled_run_id(self.key, metadata["name"], metadata.get("uid", ""))


def schedules(api: Api) -> Sequence[Schedule]:
    """Return the schedules in the namespace of `api`."""
    cronjobs, _ = api.list(api.path("cronjobs"), SCHEDULE_LABEL)
    return [Schedule(api, cronjob) for cronjob in cronjobs]


def find_schedule(api: Api, name: str) -> Schedule:
    """Return the schedule of that name. Raises InputError if there is none."""
    known = {schedule.name: schedule for schedule in schedules(api)}
    if name not in known:
        raise InputError(
            f"There is no schedule {name} in the namespace {api.namespace} of {api.context}."
            f"{did_you_mean(name, known)} See `slicebench schedule list`."
        )
    return known[name]
