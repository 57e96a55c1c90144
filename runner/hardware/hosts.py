"""Describe the GPU and Trainium hosts that hold a chip. Each chip's row lists its own.

GPU names, GKE labels and taints are xpk's (1.16.0). The Trainium types are those of EC2's API (botocore 1.45.11), and
trn2n.48xlarge. Their sizes are from the Neuron SDK (81ce03a) and the table of platforms in Neuron's driver.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

EFA = "vpc.amazonaws.com/efa"
ARM_TAINT = "kubernetes.io/arch"
"""GKE gives this taint to every node with Arm CPUs."""


@dataclass(frozen=True, kw_only=True)
class Host:
    name: str
    """A recipe gives this as its `accelerator`."""
    chips: int
    node_selector: Mapping[str, str]
    resources: Mapping[str, int]
    other_taints: tuple[str, ...] = ()
    """Its node has taints with these keys, besides the one that is named after its chips' resource."""
    links_span_hosts: bool = False
    """This type of host can have fast links to other hosts, although its chip's other types cannot."""
    xpk_placement_policy: str | None = None
    """Where its node pool needs a placement policy, this is the name that xpk gives that policy."""
    trains_alone: bool = False
    """It is too small to be one of the several hosts of a job."""


def gpu_host(name: str, *, gpus: int, gke_accelerator: str) -> Host:
    return Host(
        name=name,
        chips=gpus,
        node_selector={"cloud.google.com/gke-accelerator": gke_accelerator},
        resources={"nvidia.com/gpu": gpus},
    )


def gb200_host(name: str) -> Host:
    host = gpu_host(name, gpus=4, gke_accelerator="nvidia-gb200")
    return replace(host, other_taints=(ARM_TAINT,), xpk_placement_policy="gb200-4-1x72-placement-policy")


def gpu_hosts(prefix: str, *, gke_accelerator: str) -> tuple[Host, ...]:
    """Return the hosts PREFIX-1, PREFIX-2, PREFIX-4 and PREFIX-8, which have that many GPUs."""
    return tuple(gpu_host(f"{prefix}-{gpus}", gpus=gpus, gke_accelerator=gke_accelerator) for gpus in (1, 2, 4, 8))


def trainium_host(instance_type: str, *, chips: int, efa_devices: int, links_span_hosts: bool = False) -> Host:
    """Return the host of an AWS instance type. Its pod asks for `efa_devices` network devices, if that is not 0."""
    resources = {"aws.amazon.com/neuron": chips}
    if efa_devices:
        resources[EFA] = efa_devices
    return Host(
        name=instance_type,
        chips=chips,
        node_selector={"node.kubernetes.io/instance-type": instance_type},
        resources=resources,
        links_span_hosts=links_span_hosts,
        trains_alone=chips == 1,
    )
