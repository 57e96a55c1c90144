"""Work out how long collectives take at the links' peak rates."""

import math
from typing import NamedTuple

from benchmarks.cost_model.training import Layout
from runner.hardware.chips import Chip

# These are assumed, since the chip table has no figure for them.
UNPUBLISHED_SCALE_OUT_GBIT_PER_S = 25
HOST_LINK_BYTES_PER_S = 32e9
LINK_HOP_S = 1e-6
NETWORK_HOP_S = 5e-6


class Transfer(NamedTuple):
    link_s: float = 0.0
    """The seconds on ICI, NVLink or NeuronLink."""
    network_s: float = 0.0
    """The seconds between hosts, through one chip's network card."""
    cards: float = 1.0
    """The group can use this many network cards of one host at once."""
    hosts: float = 1.0
    latency_s: float = 0.0


NOTHING = Transfer()


class Fabric:
    """A TPU slice is a torus. Other chips have fast links within a host, and a network between hosts."""

    def __init__(self, chip: Chip, layout: Layout) -> None:
        self.per_host = chip.chips_per_host
        self.network_rate = (chip.scale_out_gbit_per_s or UNPUBLISHED_SCALE_OUT_GBIT_PER_S) * 1e9 / 8
        self.link_rate = chip.interconnect_gb_per_s * 1e9 / 2
        self.torus_dims = 0
        if chip.ici_link_gb_per_s and chip.torus_dims:
            self.torus_dims = chip.torus_dims
            slice_chips = layout.chips // layout.slices
            self.side = max(2.0, slice_chips ** (1 / chip.torus_dims))
            # Only a full 16x16 pod, or whole 4x4x4 cubes, close their axes into rings that carry data both ways.
            fewest_chips_with_rings = 256 if chip.torus_dims == 2 else 64
            directions = 2 if slice_chips >= fewest_chips_with_rings else 1
            self.link_rate = chip.ici_link_gb_per_s * 1e9 * directions

    def _axes(self, group: int) -> float:
        """Return how many axes of the torus a group of this many chips spreads over."""
        return min(self.torus_dims, max(1.0, math.log(group, self.side)))

    def gather(self, size: float, count: float, group: int, stride: int) -> Transfer:
        """Time `count` all-gathers or reduce-scatters of `size` bytes, among `group` chips that lie `stride` apart."""
        if group == 1:
            return NOTHING
        moved = size * count
        link_s = moved * (1 - 1 / group) / self.link_rate
        if self.torus_dims:
            axes = self._axes(group)
            return Transfer(link_s / axes, latency_s=count * axes * group ** (1 / axes) * LINK_HOP_S)
        local = min(group, max(1.0, self.per_host / stride))
        hosts = group / local
        latency_s = count * ((local - 1) * LINK_HOP_S + (hosts - 1) * NETWORK_HOP_S)
        network_s = moved * (1 - 1 / hosts) / self.network_rate
        return Transfer(link_s if local > 1 else 0.0, network_s, cards=local, hosts=hosts, latency_s=latency_s)

    def all_to_all(self, size: float, count: float, group: int, stride: int) -> Transfer:
        """Time `count` exchanges in which each chip sends `size` bytes in all, a different piece to every other."""
        transfer = self.gather(size, count, group, stride)
        if group == 1 or not self.torus_dims:
            return transfer._replace(cards=1.0)
        axes = self._axes(group)
        hops = max(1.0, axes * group ** (1 / axes) / 4)
        return transfer._replace(link_s=transfer.link_s * hops)

    def send(self, size: float, chips: int) -> Transfer:
        """Time sending `size` bytes to the next pipeline stage, in a layout of this many chips."""
        if self.torus_dims or chips <= self.per_host:
            return Transfer(size / self.link_rate)
        return Transfer(network_s=size / self.network_rate)

    def across_slices_s(self, size: float, slices: int) -> float:
        """Return the seconds that a collective of `size` bytes spends between TPU slices."""
        return size * (1 - 1 / slices) / self.network_rate if self.torus_dims else 0.0
