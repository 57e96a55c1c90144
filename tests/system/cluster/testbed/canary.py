"""A workload that can only finish when every controller and every kubelet is at work."""

from typing import Any

NAME = "everywhere"


def pod_on_every_node(namespace: str, queue: str, image: str, nodes: list[str]) -> dict[str, Any]:
    return {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": NAME, "namespace": namespace, "labels": {"kueue.x-k8s.io/queue-name": queue}},
        "spec": {"replicatedJobs": [_job_on(node, image) for node in nodes]},
    }


def _job_on(node: str, image: str) -> dict[str, Any]:
    container = {"name": "main", "image": image, "command": ["true"], "resources": {"requests": {"cpu": "1"}}}
    pod = {
        "restartPolicy": "Never",
        "nodeSelector": {"kubernetes.io/hostname": node},
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
    }
    return {"name": node, "template": {"spec": {"template": {"spec": pod}}}}
