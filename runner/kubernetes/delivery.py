"""Send a workload's archive. Its pods wait for their volumes, so this may follow the JobSet that owns it."""

from collections.abc import Sequence

from runner.archives import LARGEST_ON_A_CLUSTER, ReadArchive
from runner.errors import WorkloadError
from runner.jobset import Manifest
from runner.jobset.archives import config_maps
from runner.kubernetes.api import Api, ApiError
from runner.workload import Workload

NEEDED_WITH_SOURCE = {("", "configmaps"): ("create", "get", "delete")}


def check_delivery(api: Api, workloads: Sequence[Workload], read: ReadArchive) -> None:
    """Raise WorkloadError if a source is too large, or if the cluster would not take its ConfigMaps."""
    sources = {workload.source.sha256 for workload in workloads if workload.source}
    size = max((len(read(sha256)) for sha256 in sources), default=0)
    if size > LARGEST_ON_A_CLUSTER:
        raise WorkloadError(
            f"`source` compresses to {size / 1e6:.1f} MB, and a cluster takes {LARGEST_ON_A_CLUSTER / 1e6:g} MB. "
            "Leave out data and assets, as in `source: {folder: ., exclude: [docs, tests, '*.npz']}`."
        )
    if sources:
        _create(api, {"metadata": {"generateName": "slicebench-"}}, dry_run=True)


def deliver(api: Api, workload: Workload, uid: str, read: ReadArchive) -> None:
    """Create the ConfigMaps of the workload's source. A second call completes what an interrupted client began."""
    if not workload.source:
        return
    try:
        for config_map in config_maps(workload, uid, read(workload.source.sha256)):
            path = api.path("configmaps", config_map["metadata"]["name"])
            while not _create(api, config_map):
                found = (api.find(path) or {}).get("metadata")
                if found and any(owner["uid"] == uid for owner in found.get("ownerReferences", ())):
                    break
                if found and not found.get("ownerReferences"):
                    raise WorkloadError(f"The ConfigMap {found['name']} is in the way of `source`. Delete it.")
                if found:  # An earlier JobSet of this name owned it, so it is about to be deleted anyway.
                    api.delete(path, found["uid"])
    except WorkloadError:  # Otherwise its pods would hold chips, and wait for ever.
        api.delete(api.path("jobsets", workload.name), uid)
        raise


def _create(api: Api, config_map: Manifest, dry_run: bool = False) -> bool:
    """Create the ConfigMap. Return False if it exists already."""
    try:
        api.request("POST", api.path("configmaps"), config_map, {"dryRun": "All" if dry_run else ""})
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise WorkloadError(f"`source` travels in ConfigMaps, and the cluster refuses them: {error}") from None
        return False
    return True
