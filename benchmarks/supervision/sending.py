"""Put a supervisor on the cluster, whole or not at all."""

import contextlib
import time
import uuid

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.supervision.manifests import SHARED_ACCOUNT, SupervisorManifests
from runner.errors import Unreachable
from runner.jobset import Manifest
from runner.jobset.pods import MANAGED_BY
from runner.kubernetes.api import Api, ApiError
from runner.kubernetes.control import STRICT
from runner.kubernetes.objects import condition

_SENDING = "slicebench/sending"
"""This annotation holds a random token, by which we know an object that we created ourselves."""
_PROBE_PATIENCE_S = 600  # An autoscaler may have to add a node.
_REASONS_THAT_LAST = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerError")
"""A container that waits for one of these reasons will not start, however long we wait."""
_MOST_TRIES_TO_REPLACE = 20


def send(api: Api, manifests: SupervisorManifests, listener: Listener, *, probe: bool) -> None:
    """Create a supervisor's objects. If anything fails, delete them again.

    The Job or CronJob is created first, so that it can own the others and deleting it removes them all. It stays
    suspended until the rest is there and the probe has passed.
    """
    wanted = manifests.owner
    owner = create(api, {**wanted, "spec": {**wanted["spec"], "suspend": True}})
    if not owner:
        raise _name_is_taken(api, wanted)
    try:
        for part in manifests.parts:
            if part["kind"] == "ServiceAccount" and part["metadata"]["name"] == SHARED_ACCOUNT:
                create(api, part)  # Other runs use it too, so it has no owner.
            else:
                create_or_replace(api, owned(part, owner))
        if probe:
            run_probe(api, owned(manifests.probe, owner), listener)
        api.request("PATCH", path_of(api, owner), {"spec": {"suspend": False}})
    except BaseException:
        with contextlib.suppress(Unreachable, ApiError):
            api.delete(path_of(api, owner), owner["metadata"]["uid"])
        raise


def create(api: Api, manifest: Manifest) -> Manifest | None:
    """Create the object and return it as the cluster has it. Return None if another object has its name."""
    kind = manifest["kind"]
    metadata = manifest["metadata"]
    token = uuid.uuid4().hex
    annotations = {**metadata.get("annotations", {}), _SENDING: token}
    marked = {**manifest, "metadata": {**metadata, "annotations": annotations}}
    try:
        return api.request("POST", api.path(f"{kind.lower()}s"), marked, STRICT)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            message = f"The cluster refuses the {kind} {metadata['name']}: {error}."
            if error.status == 403 and kind in ("ServiceAccount", "Role", "RoleBinding"):
                message += " Name an existing account with --supervisor-service-account."
            raise InputError(message) from None
    # The object that exists may be ours, from a first try whose reply was lost.
    found = api.find(path_of(api, manifest))
    if found and found["metadata"].get("annotations", {}).get(_SENDING) == token:
        return found
    return None


def path_of(api: Api, manifest: Manifest) -> str:
    return api.path(f"{manifest['kind'].lower()}s", manifest["metadata"]["name"])


def owned(manifest: Manifest, owner: Manifest, *, controller: bool = False) -> Manifest:
    """Return a copy of the manifest that belongs to `owner`, so that the cluster deletes it together with that."""
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
    }
    if controller:
        reference["controller"] = True
    return {**manifest, "metadata": {**manifest["metadata"], "ownerReferences": [reference]}}


def outcome_of(job: Manifest) -> str | None:
    """Return "succeeded" or "failed", or None while the Job is still going."""
    if condition(job, "Complete"):
        return "succeeded"
    if condition(job, "Failed"):
        return "failed"
    return None


def clear_the_way(api: Api, job: Manifest) -> None:
    """Delete the run's earlier Job, if there is one. Raises InputError if that Job's supervisor is running."""
    earlier = api.find(path_of(api, job))
    if not earlier:
        return
    if earlier.get("status", {}).get("ready"):
        raise InputError(f"The Job {job['metadata']['name']} is driving this run already. See `slicebench show`.")
    api.delete(path_of(api, job), earlier["metadata"]["uid"])


def create_or_replace(api: Api, manifest: Manifest) -> Manifest:
    """Create an owned object. Replace one of a deleted owner of the same name, which may not have been removed yet."""
    owner_name = manifest["metadata"]["ownerReferences"][0]["name"]
    for _ in range(_MOST_TRIES_TO_REPLACE):
        created = create(api, manifest)
        if created:
            return created
        found = api.find(path_of(api, manifest))
        if found:
            if not _is_ours(found, owner_name):
                break
            api.delete(path_of(api, manifest), found["metadata"]["uid"])
        time.sleep(0.2)
    raise _name_is_taken(api, manifest)


def _is_ours(found: Manifest, owner_name: str) -> bool:
    """Return whether slicebench made the object for an owner of this name."""
    metadata = found["metadata"]
    owner_names = [owner["name"] for owner in metadata.get("ownerReferences", ())]
    return owner_names == [owner_name] and MANAGED_BY.items() <= metadata.get("labels", {}).items()


def _name_is_taken(api: Api, manifest: Manifest) -> InputError:
    name = manifest["metadata"]["name"]
    advice = "Delete it, or choose another name."
    if manifest["kind"] == "CronJob":
        advice += f" If it is a schedule that you want to change: slicebench schedule update {name} RECIPE"
    return InputError(f"A {manifest['kind']} {name} exists in {api.namespace}. {advice}")


def run_probe(api: Api, job: Manifest, listener: Listener) -> None:
    """Run the probe's Job and delete it again. Raises InputError unless its pod succeeds."""
    pod_spec = job["spec"]["template"]["spec"]
    image = pod_spec["containers"][0]["image"]
    subject = f"A pod of {image}, as the service account {pod_spec['serviceAccountName']},"
    listener.say("Checking that a pod can write to the store and drive the run.")
    job_uid = create_or_replace(api, job)["metadata"]["uid"]
    try:
        _wait_for_probe(api, job_uid, subject, listener)
    finally:
        with contextlib.suppress(Unreachable):
            api.delete(path_of(api, job), job_uid)


def _wait_for_probe(api: Api, job_uid: str, subject: str, listener: Listener) -> None:
    """Wait until the Job's pod has succeeded. `subject` begins the sentence of any error."""
    deadline = time.monotonic() + _PROBE_PATIENCE_S
    last_detail = ""
    while time.monotonic() < deadline:
        pods, _ = api.list(api.path("pods"), f"batch.kubernetes.io/controller-uid={job_uid}")
        status = pods[0]["status"] if pods else {}
        if status.get("phase") == "Succeeded":
            return
        state = _most_specific_state(status)
        detail = state.get("message") or state.get("reason") or ""
        detail = detail.strip().removeprefix("Error: ")
        if status.get("phase") == "Failed" or state.get("reason") in _REASONS_THAT_LAST:
            message = f"{subject} cannot do the supervisor's work: {detail}"
            if state.get("reason") == "StartError":
                message += " The supervisor's image must hold slicebench."
            raise InputError(message)
        if state.get("message") and detail != last_detail:
            listener.say(f"  waiting: {detail}")
            last_detail = detail
        if not pods:
            refusal = _pod_refusal(api, job_uid)
            if refusal:
                raise InputError(f"{subject} cannot be made: {refusal}")
        time.sleep(0.5)
    raise InputError(f"{subject} did not finish in {_PROBE_PATIENCE_S} s. {last_detail} --no-probe goes on without it.")


def _most_specific_state(pod_status: Manifest) -> Manifest:
    """Return the part of a pod's status whose `reason` and `message` say the most about how the pod is doing."""
    container_states: list[Manifest] = []
    for container in pod_status.get("containerStatuses", ()):
        container_states += container["state"].values()
    if container_states:
        return container_states[-1]
    return condition({"status": pod_status}, "PodScheduled", "False") or pod_status


def _pod_refusal(api: Api, job_uid: str) -> str | None:
    """Return why a quota or a policy refuses the Job's pod, if one does. Only the Job's events show that."""
    with contextlib.suppress(ApiError):
        query = {"fieldSelector": f"involvedObject.uid={job_uid},reason=FailedCreate"}
        events = api.request("GET", api.path("events"), query=query)["items"]
        # A first refusal may pass by itself, so wait for a second one.
        if sum(event.get("count") or 1 for event in events) > 1:
            return str(events[-1]["message"])
    return None
