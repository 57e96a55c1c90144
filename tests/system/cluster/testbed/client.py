"""The running cluster, as a test sees it."""

import json
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from kubernetes import client, config

from . import control_plane, layout, sandbox
from .addons import FLAVOR, KUEUE_API
from .host import HarnessError, locked, wait_for
from .kubectl import apply, kubectl
from .lifecycle import is_up
from .manifests import jobset, pod_spec


class Cluster:
    kubeconfig = layout.KUBECONFIG
    context = layout.CONTEXT
    image = layout.IMAGE
    pathways_image = layout.PATHWAYS_IMAGE
    gcs_endpoint = layout.GCS_URL
    shared = layout.SHARED

    kubectl = staticmethod(kubectl)
    apply = staticmethod(apply)
    wait_for = staticmethod(wait_for)

    def __init__(self) -> None:
        if not is_up():
            raise HarnessError("The test cluster is not up. Run `make test-cluster`, or `make cluster-up` first.")
        self.api: Any = config.new_client_from_config(str(self.kubeconfig), self.context)
        self.core: Any = client.CoreV1Api(self.api)
        self.batch: Any = client.BatchV1Api(self.api)
        self.custom: Any = client.CustomObjectsApi(self.api)

    def pythonpath(self, checkout: Path = layout.CHECKOUT) -> str:
        """The PYTHONPATH with which pods run this checkout, whichever one started the cluster."""
        if not any(checkout.is_relative_to(mount) for mount in json.loads(layout.RECORD.read_text())["mounts"]):
            raise HarnessError(f"Pods cannot see {checkout}. Start the cluster with it in {layout.MOUNTS_VARIABLE}.")
        return str(checkout)

    @contextmanager
    def namespace(self) -> Iterator[str]:
        """The name of a new namespace that is ready for pods, and is deleted after the block."""
        name = f"test-{secrets.token_hex(4)}"
        self.core.create_namespace({"metadata": {"name": name}})
        try:
            wait_for("its service account", lambda: self.core.list_namespaced_service_account(name).items)
            yield name
        finally:
            self.core.delete_namespace(name)

    def create_queue(self, namespace: str, name: str, quota: dict[str, int | str]) -> None:
        """A LocalQueue and a ClusterQueue of one name, within which higher priorities preempt lower ones."""
        resources = [{"name": resource, "nominalQuota": amount} for resource, amount in quota.items()]
        spec = {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [
                {"coveredResources": list(quota), "flavors": [{"name": FLAVOR, "resources": resources}]}
            ],
        }
        # Owned by the namespace, so that it goes when that does.
        uid = self.core.read_namespace(namespace).metadata.uid
        owner = {"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid}
        cluster_queue = {"kind": "ClusterQueue", "metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec}
        local_queue = {
            "kind": "LocalQueue",
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"clusterQueue": name},
        }
        apply(*({"apiVersion": KUEUE_API, **queue} for queue in (cluster_queue, local_queue)))
        kubectl("wait", "--for=condition=Active", f"localqueue/{name}", "-n", namespace, "--timeout=120s")

    @contextmanager
    def api_outage(self) -> Iterator[None]:
        """Kill the API server for the length of the block. Pods keep running."""
        control_plane.kill_api_server()
        try:
            yield
        finally:
            control_plane.start_api_server()

    def wait_until_caught_up(self) -> None:
        """Wait until Kueue, JobSet, the controllers, the scheduler and every kubelet act on what is new.

        After an outage the API server answers long before that, because each of their watches backs off on its own,
        for up to a minute. A workload that is sent meanwhile can reach its time limit before its pod has run.
        """
        wait_for("the controllers to catch up", self._run_canary, seconds=400)

    def _run_canary(self) -> bool:
        """Run a queued JobSet on each node. Each try makes new ones, since a lagging Kueue can drop one for good."""
        nodes = [node.metadata.name for node in self.core.list_node().items]
        with self.namespace() as namespace:
            self.create_queue(namespace, namespace, {"cpu": len(nodes)})
            labels = {"kueue.x-k8s.io/queue-name": namespace}
            pod = pod_spec(self.image, command=["true"], resources={"requests": {"cpu": "1"}})
            for node in nodes:
                pod_on_node = {**pod, "nodeSelector": {"kubernetes.io/hostname": node}}
                apply(jobset(namespace, node, pod_on_node, labels=labels))
            kubectl("wait", "--for=condition=Completed", "jobsets", "--all", "-n", namespace, "--timeout=30s")
        return True

    @contextmanager
    def lagging_controllers(self) -> Iterator[None]:
        """Pause the controller manager for the length of the block. The API server and the kubelets go on."""
        sandbox.shell("kill -STOP $(cat /run/controller-manager.pid)")
        try:
            yield
        finally:
            sandbox.shell("kill -CONT $(cat /run/controller-manager.pid)")

    @contextmanager
    def turn(self, *, alone: bool) -> Iterator[None]:
        """Share the cluster with other test processes, or wait to have it alone."""
        with ExitStack() as stack:
            # Newcomers queue at the gate behind one who waits to be alone, who would otherwise starve.
            with locked(layout.STATE / "gate.lock"):
                stack.enter_context(locked(layout.STATE / "turn.lock", shared=not alone))
            yield
