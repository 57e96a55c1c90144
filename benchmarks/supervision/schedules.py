"""The schedules of a namespace."""

import time
from collections.abc import Sequence
from typing import Any

from benchmarks.errors import InputError
from benchmarks.supervision.manifests import KEY, RECIPE, SCHEDULE_LABEL, STORE, scheduled_run_id
from benchmarks.supervision.sending import create, outcome_of, owned
from runner.jobset import Manifest
from runner.kubernetes.api import Api
from runner.names import RUN_LABEL
from xla_flags.spelling import did_you_mean


class Schedule:
    def __init__(self, api: Api, cronjob: Manifest) -> None:
        self._api, self._cronjob = api, {**cronjob, "apiVersion": "batch/v1", "kind": "CronJob"}
        self.name: str = cronjob["metadata"]["name"]
        self._notes = cronjob["metadata"]["annotations"]
        self.store: str = self._notes[STORE]
        self._path = api.path("cronjobs", self.name)

    def overview(self) -> dict[str, Any]:
        spec, jobs = self._cronjob["spec"], self._jobs()
        shown = next((job for job in jobs if not outcome_of(job)), jobs[-1] if jobs else None)
        return {
            "schedule": self.name,
            "recipe": self._notes[RECIPE],
            "cron": spec["schedule"],
            "time_zone": spec.get("timeZone"),
            "suspended": spec.get("suspend", False),
            "last_run": self._run_id(shown) if shown else None,
            "last_job": (outcome_of(shown) or "running") if shown else None,
            "store": self.store,
        }

    def set_suspended(self, suspended: bool) -> None:
        self._cronjob = self._api.request("PATCH", self._path, {"spec": {"suspend": suspended}})

    def trigger(self) -> tuple[str, str]:
        """Start a run now. Gives its id and its Job's name."""
        if going := [self._run_id(job) for job in self._jobs() if not outcome_of(job)]:
            raise InputError(f"The run {going[0]} is still going, and runs never overlap. Wait, or cancel it.")
        template = self._cronjob["spec"]["jobTemplate"]
        name = f"{self.name}-t{int(time.time())}"
        metadata = {
            **template["metadata"],
            "name": name,
            "annotations": {"cronjob.kubernetes.io/instantiate": "manual"},
        }
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": template["spec"]}
        create(self._api, owned(job, self._cronjob, controller=True))
        return self._run_id(job), name

    def delete(self) -> list[str]:
        """Its supervisors go too. Gives the runs that they leave unfinished."""
        jobs = self._jobs()
        self._api.delete(self._path, self._cronjob["metadata"]["uid"])
        return [self._run_id(job) for job in jobs if not outcome_of(job) or self._has_workloads(job)]

    def _has_workloads(self, job: Manifest) -> bool:
        return bool(self._api.list(self._api.path("jobsets"), f"{RUN_LABEL}={self._run_id(job)}")[0])

    def _jobs(self) -> list[Manifest]:
        jobs, _ = self._api.list(self._api.path("jobs"), f"{SCHEDULE_LABEL}={self.name}")
        return sorted(filter(self._is_ours, jobs), key=lambda job: job["metadata"]["creationTimestamp"])

    def _is_ours(self, job: Manifest) -> bool:
        """The Jobs of a deleted schedule of this name may not have been collected yet."""
        owners = (it for it in job["metadata"].get("ownerReferences", ()) if it["kind"] == "CronJob")
        return all(owner["uid"] == self._cronjob["metadata"]["uid"] for owner in owners)

    def _run_id(self, job: Manifest) -> str:
        return scheduled_run_id(self._notes[KEY], job["metadata"]["name"], job["metadata"].get("uid", ""))


def schedules(api: Api) -> Sequence[Schedule]:
    return [Schedule(api, cronjob) for cronjob in api.list(api.path("cronjobs"), SCHEDULE_LABEL)[0]]


def find_schedule(api: Api, name: str) -> Schedule:
    known = {it.name: it for it in schedules(api)}
    if name not in known:
        raise InputError(
            f"There is no schedule {name} in the namespace {api.namespace} of {api.context}."
            f"{did_you_mean(name, known)} See `slicebench schedule list`."
        )
    return known[name]
