"""Read the Storage objects that `xpk storage attach` leaves in a cluster."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from runner.errors import WorkloadError
from runner.kubernetes.api import Api, ApiError
from runner.settings import Volume
from xla_flags.spelling import did_you_mean

_STORAGES = "/apis/xpk.x-k8s.io/v1/storages"
_ANNOTATIONS = {
    "gcsfuse": {
        "gke-gcsfuse/volumes": "true",
        **{f"gke-gcsfuse/{resource}-limit": "0" for resource in ("cpu", "memory", "ephemeral-storage")},
    },
    "parallelstore": {"gke-parallelstore/volumes": "true"},
}


class Storage(NamedTuple):
    name: str
    volume: Volume
    annotations: Mapping[str, str]
    """The pods that mount it need these."""


def storages(api: Api, names: Sequence[str], warn: Callable[[str], None]) -> list[Storage]:
    """Return the storages that are named, and those that are marked with auto_mount."""
    try:
        specs = {found["metadata"]["name"]: found["spec"] for found in api.list(_STORAGES)[0]}
    except ApiError as error:
        if names and error.status != 404:
            raise WorkloadError(f"Cannot read xpk's storage: {error}. Use `cluster.volumes` instead.") from None
        if error.status != 404:
            warn(f"cannot read xpk's storage, so any that is marked auto_mount is not mounted: {error}")
        specs = {}
    for name in names:
        if name not in specs:
            raise WorkloadError(
                f"The cluster {api.context} has no xpk storage {name}.{did_you_mean(name, specs)} Attach it with "
                "`xpk storage attach`, or use `cluster.volumes`."
            )
    wanted = []
    for name, spec in specs.items():
        if name in names or spec.get("auto_mount"):
            volume = Volume(path=spec["mount_point"], pvc=spec["pvc"], read_only=bool(spec.get("readonly")))
            wanted.append(Storage(name, volume, _ANNOTATIONS.get(spec.get("type"), {})))
    return wanted
