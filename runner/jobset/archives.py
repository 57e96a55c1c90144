"""Build the ConfigMaps in which an archive reaches the pods.

ConfigMaps need no image, no bucket and no live client, and they are deleted with their JobSet.
"""

import base64
from typing import Any

from runner.workload import Workload

PARTS = "/slicebench/parts"
SCRATCH = "/slicebench/source"
MOUNTS = ({"name": "source-parts", "mountPath": PARTS}, {"name": "source", "mountPath": SCRATCH})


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
