"""Describe the GPU and Trainium hosts that hold a chip. Each chip's row in chips.py lists its own.

GPU names and GKE labels are xpk's (1.16.0). Trainium's are from the Neuron SDK (81ce03a).
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Host:
    name: str
    """A recipe gives this as its `accelerator`."""
    chips: int
    node_selector: Mapping[str, str]
    resources: Mapping[str, int]


def gpu_hosts(prefix: str, *, gke_accelerator: str) -> tuple[Host, ...]:
    """Return the hosts PREFIX-1, PREFIX-2, PREFIX-4 and PREFIX-8, which have that many GPUs."""
    hosts = []
    for count in (1, 2, 4, 8):
        host = Host(
            name=f"{prefix}-{count}",
            chips=count,
            node_selector={"cloud.google.com/gke-accelerator": gke_accelerator},
            resources={"nvidia.com/gpu": count},
        )
        hosts.append(host)
    return tuple(hosts)


def trainium_host(instance_type: str, *, chips: int, efa_devices: int) -> Host:
    """Return the host of an AWS instance type."""
    return Host(
        name=instance_type,
        chips=chips,
        node_selector={"node.kubernetes.io/instance-type": instance_type},
        resources={"aws.amazon.com/neuron": chips, "vpc.amazonaws.com/efa": efa_devices},
    )
