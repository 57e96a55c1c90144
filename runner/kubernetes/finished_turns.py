"""Tell the pods that a shared workload gets after a preemption how many of its turns are finished."""

from runner.errors import WorkloadError
from runner.jobset.pods import FINISHED_TURNS, finished_turns_config_map
from runner.kubernetes.api import Api, ApiError
from runner.workload import Workload

NEEDED_WITH_TURNS = ("create", "patch")
"""These verbs are needed for ConfigMaps."""


def note_finished_turns(api: Api, workload: Workload, uid: str, count: int) -> None:
    """Write the count to a ConfigMap that is deleted with the JobSet."""
    name = finished_turns_config_map(workload)
    owner = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "name": workload.name, "uid": uid}
    config_map = {
        "metadata": {"name": name, "labels": dict(workload.labels), "ownerReferences": [owner]},
        "data": {FINISHED_TURNS: str(count)},
    }
    try:
        try:
            api.request("POST", api.path("configmaps"), config_map)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            api.request("PATCH", api.path("configmaps", name), config_map)
    except ApiError as error:
        raise WorkloadError(f"The cluster refuses the ConfigMap {name}: {error}") from None
