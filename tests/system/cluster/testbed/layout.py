"""Where everything is: files, addresses, nodes and images. They are fixed, so a machine holds one cluster."""

import os
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[4]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "slicebench-testbed"

STATE = Path("/var/tmp/slicebench-testbed")
LOGS = STATE / "logs"
SHARED = STATE / "shared"
KUBECONFIG = STATE / "kubeconfig"
CERTS = STATE / "certs"
CERT = CERTS / "tls.crt"
KEY = CERTS / "tls.key"
RECORD = STATE / "cluster.json"  # Written last: it marks the cluster as up.

CONTEXT = "slicebench-testbed"
MOUNTS_VARIABLE = "SLICEBENCH_TESTBED_MOUNTS"

PREFIX = "10.231"
NETWORK = f"{PREFIX}.0.0/16"
HOST_IP = f"{PREFIX}.0.1"
HUB_IP = f"{PREFIX}.0.2"  # The API server, DNS, webhooks, registry and GCS all listen here.
SERVICE_NETWORK = f"{PREFIX}.200.0/24"
API_SERVICE_IP = f"{PREFIX}.200.1"
API_URL = f"https://{HUB_IP}"
REGISTRY_PORT = 5000
GCS_PORT = 4443
GCS_URL = f"http://{HUB_IP}:{GCS_PORT}"

IMAGE = "localhost/slicebench:test"
PATHWAYS_IMAGE = "localhost/pathways-standin:test"
PAUSE_IMAGE = "localhost/pause:test"


@dataclass(frozen=True)
class Node:
    number: int
    name: str
    pool: str
    tpu: bool = False
    trainium: bool = False

    @property
    def ip(self) -> str:
        return f"{PREFIX}.0.{10 + self.number}"

    @property
    def pod_network(self) -> str:
        return f"{PREFIX}.{self.number}.0/24"

    @property
    def folder(self) -> Path:
        return STATE / "nodes" / self.name

    @property
    def labels(self) -> dict[str, str]:
        labels = {"cloud.google.com/gke-nodepool": self.pool}
        if self.tpu:
            labels["cloud.google.com/gke-tpu-accelerator"] = "tpu-v6e-slice"
            labels["cloud.google.com/gke-tpu-topology"] = "2x4"
        if self.trainium:
            labels["node.kubernetes.io/instance-type"] = "trn2.48xlarge"
        return labels

    @property
    def devices(self) -> dict[str, str]:
        devices = {"google.com/tpu": "4"} if self.tpu else {}
        if self.trainium:
            devices |= {"aws.amazon.com/neuron": "16", "vpc.amazonaws.com/efa": "16"}
        return devices


NODES = (
    Node(1, "cpu-0", "cpu-np"),
    Node(2, "tpu-a-0", "tpu-a", tpu=True),
    Node(3, "tpu-a-1", "tpu-a", tpu=True),
    Node(4, "tpu-b-0", "tpu-b", tpu=True, trainium=True),
    Node(5, "tpu-b-1", "tpu-b", tpu=True, trainium=True),
)
