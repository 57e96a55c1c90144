"""GPU and Trainium hosts. GPU names and GKE labels are xpk's (1.16.0); Trainium's are from the Neuron SDK (81ce03a)."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Host:
    chip: str
    chips: int
    node_selector: Mapping[str, str]
    resources: Mapping[str, int]


def _gpus(prefix: str, chip: str, gke_accelerator: str) -> dict[str, Host]:
    selector = {"cloud.google.com/gke-accelerator": gke_accelerator}
    return {f"{prefix}-{count}": Host(chip, count, selector, {"nvidia.com/gpu": count}) for count in (1, 2, 4, 8)}


def _trainium(instance_type: str, chip: str, efa_devices: int) -> dict[str, Host]:
    selector = {"node.kubernetes.io/instance-type": instance_type}
    return {
        instance_type: Host(chip, 16, selector, {"aws.amazon.com/neuron": 16, "vpc.amazonaws.com/efa": efa_devices})
    }


HOSTS = {
    **_gpus("a100-40gb", "a100-40", "nvidia-tesla-a100"),
    **_gpus("a100-80gb", "a100-80", "nvidia-a100-80gb"),
    **_gpus("h100-80gb", "h100", "nvidia-h100-80gb"),
    **_gpus("h100-mega-80gb", "h100", "nvidia-h100-mega-80gb"),
    **_gpus("h200-141gb", "h200", "nvidia-h200-141gb"),
    **_gpus("b200", "b200", "nvidia-b200"),
    **_trainium("trn1.32xlarge", "trainium1", 8),
    **_trainium("trn1n.32xlarge", "trainium1", 16),
    **_trainium("trn2.48xlarge", "trainium2", 16),
    **_trainium("trn2n.48xlarge", "trainium2", 16),
}
