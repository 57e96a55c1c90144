"""Describe one chip. Rates are dense and for one chip. None means that no figure is published."""

from dataclasses import dataclass, field
from typing import Literal

from runner.hardware.hosts import Host
from runner.hardware.tpus import TpuFamily

Platform = Literal["tpu", "gpu", "neuron", "cpu"]

GB = 10**9
GIB = 2**30


@dataclass(frozen=True, kw_only=True)
class Chip:
    name: str
    aliases: tuple[str, ...] = ()
    """An estimate takes these names for the chip too."""
    platform: Platform
    efficiency_family: str
    """Chips of one family share their efficiencies, which are in benchmarks/cost_model/calibrated.json. If the
    family is not there, the chip can be run, but its step time is not estimated."""
    bf16_tflops: float
    fp8_tflops: float | None
    int8_tops: float | None
    hbm_bytes: int
    hbm_gb_per_s: float
    interconnect_gb_per_s: float
    """This is the rate of ICI, NVLink or NeuronLink over all links in both directions. AWS states no direction."""
    scale_out_gbit_per_s: float | None
    """This is the rate between slices for a TPU, and between hosts for any other chip."""
    chips_per_host: int
    links_span_hosts: bool = False
    """NVLink or NeuronLink can also join its hosts, if a job is set up for that."""
    devices_per_chip: int = 1
    matrix_unit: int | None = None
    """The side of the square array that multiplies matrices. A GPU has many small units instead."""
    torus_dims: int | None = None
    ici_link_gb_per_s: float | None = None
    """This is the rate of one link in one direction."""
    tpu: TpuFamily | None = field(default=None, compare=False, repr=False)
    """A TPU has this, and no `hosts`."""
    hosts: tuple[Host, ...] = field(default=(), compare=False, repr=False)
    """A recipe asks for any other chip by the name of one of these."""
