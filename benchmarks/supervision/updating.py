"""Change a schedule in place, whole or not at all.

An update never edits the parts that a supervisor's pod uses: its record, its secrets and its Role. It makes new ones
under a new name, and then points the CronJob at them in one step. So a run that is going keeps all that it needs.
"""

import contextlib
from collections.abc import Collection, Sequence

from benchmarks.listener import Listener
from benchmarks.supervision.manifests import SupervisorManifests, name_of_parts, record_name_in
from benchmarks.supervision.schedules import Schedule
from benchmarks.supervision.sending import create, create_or_replace, owned, run_probe
from runner.errors import Unreachable
from runner.jobset import Manifest
from runner.jobset.pods import MANAGED_BY
from runner.kubernetes.api import Api, ApiError
from runner.names import label_selector

_PARTS_BESIDE_THE_RECORD = ("secrets", "rolebindings", "roles")


def update(api: Api, schedule: Schedule, manifests: SupervisorManifests, listener: Listener, *, probe: bool) -> None:
    """Make the schedule start its later runs from these manifests. If the probe fails, it stays as it was."""
    cronjob = schedule.cronjob
    previous_record = record_name_in(cronjob["spec"]["jobTemplate"])
    try:
        for part in manifests.parts:
            if part["kind"] == "ServiceAccount":
                create(api, owned(part, cronjob))  # One that exists stays, since running pods hold its tokens.
            else:
                create_or_replace(api, owned(part, cronjob))
        if probe:
            run_probe(api, owned(manifests.probe, cronjob), listener)
    except BaseException:
        with contextlib.suppress(Unreachable, ApiError):
            _delete_parts(api, cronjob, record_name_in(manifests.owner["spec"]["jobTemplate"]))
        raise
    schedule.change(_changes_for(cronjob, manifests.owner))
    try:
        _delete_older_parts(api, cronjob, previous_record, schedule.records_in_use())
    except (Unreachable, ApiError) as error:
        listener.warn(f"parts of the schedule's earlier versions are left until its next update: {error}")


def _changes_for(current: Manifest, wanted: Manifest) -> Manifest:
    """Return a merge patch. It leaves `suspend` alone, and what an administrator has added, such as a toleration."""
    template = wanted["spec"]["jobTemplate"]["spec"]["template"]
    pod_spec = {"imagePullSecrets": None, **template["spec"], **_lists_with_additions(current, template["spec"])}
    return {
        "metadata": {"annotations": wanted["metadata"]["annotations"]},
        "spec": {
            "schedule": wanted["spec"]["schedule"],
            "timeZone": wanted["spec"]["timeZone"],
            "jobTemplate": {"spec": {"template": {**template, "spec": pod_spec}}},
        },
    }


def _lists_with_additions(current: Manifest, wanted_pod: Manifest) -> Manifest:
    """Return the pod's containers and volumes. A merge patch replaces a list whole, with all that was added to it."""
    job = current["spec"]["jobTemplate"]
    pod = job["spec"]["template"]["spec"]
    (wanted,) = wanted_pod["containers"]
    old = next(container for container in pod["containers"] if container["name"] == wanted["name"])
    old_secret = name_of_parts(record_name_in(job))
    env_to_keep = [variable for variable in old["env"] if _secret_of(variable) != old_secret]
    container = {
        **old,
        **{key: wanted[key] for key in ("image", "imagePullPolicy", "command")},
        "env": _merged_by_name(env_to_keep, wanted["env"]),
        "volumeMounts": _merged_by_name(old["volumeMounts"], wanted["volumeMounts"]),
    }
    return {
        "containers": _merged_by_name(pod["containers"], [container]),
        "volumes": _merged_by_name(pod["volumes"], wanted_pod["volumes"]),
    }


def _secret_of(variable: Manifest) -> str | None:
    name: str | None = variable.get("valueFrom", {}).get("secretKeyRef", {}).get("name")
    return name


def _merged_by_name(old: Sequence[Manifest], new: Sequence[Manifest]) -> list[Manifest]:
    new_names = {item["name"] for item in new}
    return [*new, *(item for item in old if item["name"] not in new_names)]


def _delete_older_parts(api: Api, cronjob: Manifest, previous_record: str, in_use: Collection[str]) -> None:
    """The parts of the previous version stay, because a tick may have begun with them a moment ago."""
    config_maps, _ = api.list(api.path("configmaps"), label_selector(MANAGED_BY))
    created_by_name = {}
    for config_map in config_maps:
        if _belongs_to(config_map, cronjob):
            created_by_name[config_map["metadata"]["name"]] = config_map["metadata"]["creationTimestamp"]
    for name, created in created_by_name.items():
        # A newer one may belong to an update that someone else is making.
        if name not in in_use and created < created_by_name.get(previous_record, ""):
            _delete_parts(api, cronjob, name)


def _delete_parts(api: Api, cronjob: Manifest, record_name: str) -> None:
    """The record goes last, since it is how a later update finds the others."""
    paths = [api.path(plural, name_of_parts(record_name)) for plural in _PARTS_BESIDE_THE_RECORD]
    for path in [*paths, api.path("configmaps", record_name)]:
        found = api.find(path)
        if found and _belongs_to(found, cronjob):
            api.delete(path, found["metadata"]["uid"])


def _belongs_to(part: Manifest, cronjob: Manifest) -> bool:
    owners = part["metadata"].get("ownerReferences", ())
    return any(owner["uid"] == cronjob["metadata"]["uid"] for owner in owners)
