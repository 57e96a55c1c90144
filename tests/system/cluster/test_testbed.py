"""The test cluster has what the other tests rely on."""

import json
import urllib.request
from pathlib import Path

import pytest
from kubernetes import config

from tests.system.cluster.testbed.host import HarnessError, run
from tests.system.cluster.testbed.layout import NETWORK
from tests.system.cluster.testbed.manifests import jobset, pod_spec


def wait_for_phases(cluster, namespace, *wanted, selector=""):
    def reached():
        pods = cluster.core.list_namespaced_pod(namespace, label_selector=selector).items
        phases = [pod.status.phase for pod in pods]
        assert "Failed" not in phases, [cluster.kubectl("logs", "-n", namespace, pod.metadata.name) for pod in pods]
        return phases == list(wanted)

    cluster.wait_for(f"pods to be {wanted}", reached)


def start_pod(cluster, namespace, spec, phase):
    cluster.core.create_namespaced_pod(namespace, {"metadata": {"name": "pod"}, "spec": spec})
    wait_for_phases(cluster, namespace, phase)


def test_nodes_are_ready_and_pass_as_accelerator_hosts(cluster):
    def devices(selector, resource):
        return [node.status.allocatable[resource] for node in cluster.core.list_node(label_selector=selector).items]

    nodes = cluster.core.list_node().items
    assert [c.status for node in nodes for c in node.status.conditions if c.type == "Ready"] == ["True"] * 5
    assert devices("cloud.google.com/gke-nodepool=cpu-np", "cpu") == ["192"]
    assert devices("cloud.google.com/gke-tpu-topology=2x4", "google.com/tpu") == ["4"] * 4
    assert devices("node.kubernetes.io/instance-type=trn2.48xlarge", "aws.amazon.com/neuron") == ["16"] * 2


def test_the_default_kubeconfig_is_the_test_clusters(cluster):
    contexts, _ = config.list_kube_config_contexts()
    assert [context["name"] for context in contexts] == [cluster.context]


def test_two_pods_of_a_jobset_meet_by_dns_and_import_jax(cluster, namespace):
    program = """
import os, socket, time
import jax

def connect():
    while True:
        try:
            return socket.create_connection(("pair-job-0-0.pair", 7000))
        except OSError:
            time.sleep(0.5)

rank = os.environ["JOB_COMPLETION_INDEX"]
peer = socket.create_server(("", 7000)).accept()[0] if rank == "0" else connect()
peer.sendall(rank.encode())
print(rank, "met", peer.recv(1).decode(), "on", jax.default_backend())
"""
    pod = pod_spec(cluster.image, command=["python", "-c", program])
    own_node = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}
    pod["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [own_node]}}
    cluster.apply(jobset(namespace, "pair", pod, pods=2))
    wait_for_phases(cluster, namespace, "Succeeded", "Succeeded")
    logs = cluster.kubectl("logs", "-n", namespace, "-l", "jobset.sigs.k8s.io/jobset-name=pair")
    assert {"0 met 1 on cpu", "1 met 0 on cpu"} <= set(logs.splitlines())


def test_the_webhook_refuses_an_overlong_name(cluster, namespace):
    with pytest.raises(HarnessError, match="JobSet name is too long"):
        cluster.apply(jobset(namespace, "n" * 60, pod_spec(cluster.image)))


def test_a_pod_reaches_the_checkout_the_api_gcs_and_its_host_folder(cluster, namespace, host_dir, pod_pythonpath):
    program = f"""
import json, os, pathlib, slicebench
from google.cloud import storage
from kubernetes import client, config

config.load_incluster_config()
storage.Client(project="test").create_bucket("{namespace}").blob("note").upload_from_string("from a pod")
seen = [slicebench.__file__, os.access(slicebench.__file__, os.W_OK), client.VersionApi().get_code().major]
pathlib.Path("/out/seen").write_text(json.dumps(seen))
"""
    spec = pod_spec(
        cluster.image,
        command=["python3", "-c", program],
        env=[{"name": "PYTHONPATH", "value": pod_pythonpath}],
        volumeMounts=[{"name": "out", "mountPath": "/out"}],
    )
    spec["volumes"] = [{"name": "out", "hostPath": {"path": str(host_dir)}}]
    start_pod(cluster, namespace, spec, "Succeeded")
    assert json.loads((host_dir / "seen").read_text()) == [str(Path(pod_pythonpath, "slicebench.py")), False, "1"]
    with urllib.request.urlopen(f"{cluster.gcs_endpoint}/storage/v1/b/{namespace}/o/note?alt=media") as reply:
        assert reply.read() == b"from a pod"


def test_the_pathways_standin_prints_its_flags(cluster, namespace):
    spec = pod_spec(
        cluster.pathways_image,
        args=["--port=1", "a b"],
        env=[{"name": "XLA_FLAGS", "value": "--x"}],
        imagePullPolicy="Always",
        securityContext={"privileged": True},
        resources={"limits": {"cpu": "24", "memory": "100G"}},
    )
    start_pod(cluster, namespace, spec, "Running")
    cluster.wait_for("its line", lambda: cluster.kubectl("logs", "-n", namespace, "pod"))
    printed = json.loads(cluster.kubectl("logs", "-n", namespace, "pod"))
    assert printed == {"argv": ["--port=1", "a b"], "XLA_FLAGS": "--x", "LIBTPU_INIT_ARGS": None}


def test_a_higher_priority_preempts_within_a_queue(cluster, namespace, make_queue):
    labels = {"kueue.x-k8s.io/queue-name": make_queue(cpu=1)}
    pod = pod_spec(cluster.image, command=["sleep", "600"], resources={"requests": {"cpu": "1"}})
    for priority in ("low", "high"):
        cluster.apply(jobset(namespace, priority, {**pod, "priorityClassName": priority}, labels=labels))
        wait_for_phases(cluster, namespace, "Running", selector=f"jobset.sigs.k8s.io/jobset-name={priority}")
    assert cluster.kubectl("get", "-n", namespace, "jobset/low", "-o=jsonpath={.spec.suspend}") == "true"


def test_no_route_leads_out(cluster, namespace):
    spec = {**pod_spec(cluster.image, command=["sleep", "600"]), "hostNetwork": True}
    start_pod(cluster, namespace, spec, "Running")
    routes = cluster.kubectl("exec", "-n", namespace, "pod", "--", "/busybox", "ip", "route").splitlines()
    assert {route.split(".")[0] for route in routes} == {"10"}, "a node has a default route"
    assert run("ip", "route", "show", NETWORK).split() == ["unreachable", NETWORK]


def test_pods_outlive_an_api_outage(cluster, namespace, api_outage):
    start_pod(cluster, namespace, pod_spec(cluster.image, command=["sleep", "600"]), "Running")
    with api_outage(), pytest.raises(HarnessError, match="refused"):
        cluster.kubectl("get", "nodes")
    assert cluster.kubectl("exec", "-n", namespace, "pod", "--", "echo", "alive") == "alive\n"
