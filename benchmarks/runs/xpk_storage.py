"""The mounts that xpk would add to a workload, as a layer of settings."""

import contextlib
from collections.abc import Sequence

from benchmarks.listener import Listener
from benchmarks.spec.layers import Layer, merged
from runner.kubernetes import Api
from runner.kubernetes.xpk_storage import storages
from runner.settings import Cluster


def mounts_layer(cluster: Cluster, names: Sequence[str], listener: Listener) -> Layer | None:
    """Return mounts for the named Storage objects and for those marked auto_mount, or None if there are none."""
    with contextlib.closing(Api(cluster)) as api:
        found = storages(api, names, listener.warn)
    if not found:
        return None
    places = ", ".join(f"{storage.name} at {storage.volume.path}" for storage in found)
    listener.say(f"Mounting xpk's storage: {places}.")
    volumes = [*cluster.volumes, *(storage.volume for storage in found)]
    patch = {"metadata": {"annotations": merged(storage.annotations for storage in found)}}
    mounts = {
        "volumes": [volume.model_dump() for volume in volumes],
        "service_account": cluster.service_account or "xpk-sa",
        "pod_patch": {"trainer": patch, "worker": patch},
    }
    return Layer({"cluster": mounts}, "xpk's storage")
