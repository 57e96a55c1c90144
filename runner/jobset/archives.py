"""Build the ConfigMaps in which an archive reaches the pods.

ConfigMaps need no image, no bucket and no live client, and they are deleted with their JobSet.
"""

import base64
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from runner.archives import Archive
from runner.errors import WorkloadError
from runner.preludes import with_source, with_source_over
from runner.workload import Workload

PARTS = "/slicebench/parts"
SCRATCH = "/slicebench/source"
MOUNTS = ({"name": "source-parts", "mountPath": PARTS}, {"name": "source", "mountPath": SCRATCH})


def run_in(source: Archive, argv: Sequence[str]) -> tuple[str, ...]:
    """Return a command that unpacks the archive, and runs `argv` in it."""
    if source.folder_in_pod:
        return with_source_over(argv, PARTS, SCRATCH, source.folder_in_pod)
    return with_source(argv, PARTS, SCRATCH)


def refuse_unpacking_on_volumes(source: Archive, container: dict[str, Any]) -> None:
    """Raise WorkloadError if the archive's files could replace those on one of the container's volumes."""
    if not source.folder_in_pod:
        return
    folder = PurePosixPath(source.folder_in_pod)
    for mount in container.get("volumeMounts", ()):
        path = PurePosixPath(mount.get("mountPath", ""))
        if path.is_relative_to(folder) or folder.is_relative_to(path):
            raise WorkloadError(
                f"`source` goes to {folder}, where it could overwrite the files of the volume at {path}. Mount that "
                "elsewhere, or give the source a new folder with --set source_in_pod=null."
            )


def config_map_names(workload: Workload) -> list[str]:
    source = workload.source
    if not source:
        return []
    return [f"{workload.name}-source-{source.sha256[:12]}-{part}" for part in range(source.parts)]


def volumes(workload: Workload) -> list[dict[str, Any]]:
    sources = [{"configMap": {"name": name}} for name in config_map_names(workload)]
    return [{"name": "source-parts", "projected": {"sources": sources}}, {"name": "source", "emptyDir": {}}]


def config_maps(workload: Workload, uid: str, compressed: bytes) -> list[dict[str, Any]]:
    assert workload.source
    owner = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "name": workload.name, "uid": uid}
    names = config_map_names(workload)
    parts = workload.source.split(compressed)
    manifests = []
    for index, (name, part) in enumerate(zip(names, parts, strict=True)):
        manifest = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "labels": dict(workload.labels), "ownerReferences": [owner]},
            "immutable": True,
            "binaryData": {f"part-{index:03}": base64.b64encode(part).decode()},
        }
        manifests.append(manifest)
    return manifests
