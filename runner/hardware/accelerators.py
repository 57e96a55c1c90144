"""An accelerator is one slice: its hosts, its chips, and how Kubernetes finds them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from math import prod

from runner.errors import WorkloadError
from runner.hardware import tpus
from runner.hardware.chips import CHIPS, Chip, Platform
from runner.hardware.hosts import HOSTS
from xla_flags.spelling import did_you_mean

_CPU = re.compile(r"cpu-([1-9]\d{0,3})x([1-9]\d{0,3})", re.ASCII)
_TPU = re.compile(r"([a-z0-9]+)-(\d{1,6}(?:x\d{1,6}){0,2})", re.ASCII)


@dataclass(frozen=True)
class Accelerator:
    name: str
    platform: Platform
    hosts: int
    chips_per_host: int
    """On CPU, each JAX device counts as a chip."""
    chip: Chip | None = None
    node_selector: Mapping[str, str] = field(default_factory=dict)
    resources: Mapping[str, int] = field(default_factory=dict)
    """What one pod asks for. The first is the chips themselves."""
    topology: str | None = None
    pathways_instance_type: str | None = None
    generation: str | None = None
    """For a TPU, libtpu's name for its generation, such as v5e."""
    counted_size: int | None = None
    """For a TPU, the number in a name such as v5p-128, even where the slice was named by its shape."""

    @property
    def chips(self) -> int:
        return self.hosts * self.chips_per_host

    @property
    def devices_per_chip(self) -> int:
        return self.chip.devices_per_chip if self.chip else 1

    @property
    def devices_per_host(self) -> int:
        return self.chips_per_host * self.devices_per_chip

    @property
    def devices(self) -> int:
        return self.hosts * self.devices_per_host


@cache
def find_accelerator(name: str) -> Accelerator:
    """By xpk's name (v6e-256, v5p-4x4x8, h100-80gb-8), an AWS instance type, or cpu-HOSTSxDEVICES."""
    name = name.strip().lower()
    if cpu := _CPU.fullmatch(name):
        return Accelerator(name, "cpu", hosts=int(cpu[1]), chips_per_host=int(cpu[2]))
    if host := HOSTS.get(name):
        chip = CHIPS[host.chip]
        return Accelerator(name, chip.platform, 1, host.chips, chip, host.node_selector, host.resources)
    tpu = _TPU.fullmatch(name)
    if tpu and (family := tpus.FAMILIES.get(tpus.FAMILY_ALIASES.get(tpu[1], tpu[1]))):
        return _tpu_slice(family, tpu[2], name)
    families = [f"{family}-{name.rpartition('-')[2]}" for family in (*tpus.FAMILIES, *tpus.FAMILY_ALIASES)]
    raise WorkloadError(
        f"There is no accelerator {name!r}.{did_you_mean(name, [*HOSTS, *families])} "
        "Names look like v6e-256, v5p-4x4x8, h100-80gb-8, trn2.48xlarge or cpu-2x2 (hosts x devices)."
    )


def _tpu_slice(family: tpus.TpuFamily, size: str, name: str) -> Accelerator:
    shape = tpus.topology_for(family, size)
    if shape is None:
        wanted = prod(map(int, size.split("x"))) * (family.counted_per_chip if "x" in size else 1)
        nearest = sorted(sorted(tpus.counts(family), key=lambda count: abs(count - wanted))[:8])
        valid = ", ".join(f"{name.partition('-')[0]}-{count}" for count in nearest)
        raise WorkloadError(f"There is no slice {name}. The nearest valid sizes are {valid}.")
    chips, topology = prod(shape), "x".join(map(str, shape))
    chips_per_host = min(chips, 4)
    counted_name = f"{family.name}-{chips * family.counted_per_chip}"
    selector = {
        "cloud.google.com/gke-tpu-accelerator": family.gke_accelerator,
        "cloud.google.com/gke-tpu-topology": topology,
    }
    if family.needs_placement_policy and chips > chips_per_host:
        selector["cloud.google.com/placement-policy-name"] = f"{counted_name}-{topology}-placement-policy"
    return Accelerator(
        name=f"{family.name}-{size}",
        platform="tpu",
        hosts=chips // chips_per_host,
        chips_per_host=chips_per_host,
        chip=CHIPS[family.chip] if family.chip else None,
        node_selector=selector,
        resources={"google.com/tpu": chips_per_host},
        topology=topology,
        pathways_instance_type=f"{family.pathways_name}:{topology}",
        generation=family.name.replace("v5litepod", "v5e"),
        counted_size=chips * family.counted_per_chip,
    )
