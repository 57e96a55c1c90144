"""What each kind of chip can do.

Sources: Google's TPU documentation, jax-ml/scaling-book (0819a7d), stas00/ml-engineering (744d01e) and the AWS Neuron
SDK's architecture pages (81ce03a). Rates are dense, per chip. None means that no figure is published.
"""

from dataclasses import dataclass
from typing import Literal

Platform = Literal["tpu", "gpu", "neuron", "cpu"]

GB = 10**9
GIB = 2**30


@dataclass(frozen=True)
class Chip:
    name: str
    platform: Platform
    bf16_tflops: float
    fp8_tflops: float | None
    int8_tops: float | None
    hbm_bytes: int
    hbm_gb_per_s: float
    interconnect_gb_per_s: float
    """ICI, NVLink or NeuronLink: all links, both directions (AWS does not state the direction)."""
    scale_out_gbit_per_s: float | None
    """Between slices, or off TPU between hosts."""
    chips_per_host: int
    devices_per_chip: int = 1
    torus_dims: int | None = None
    ici_link_gb_per_s: float | None = None
    """One link, one direction."""


CHIPS = {
    chip.name: chip
    for chip in (
        Chip("tpu-v4", "tpu", 275, None, 275, 32 * GIB, 1200, 540, None, 4, 1, 3, 45),
        Chip("tpu-v5e", "tpu", 197, None, 394, 16 * GIB, 820, 400, None, 4, 1, 2, 45),
        Chip("tpu-v5p", "tpu", 459, 459, 918, 95 * GIB, 2765, 1200, 50, 4, 1, 3, 90),
        Chip("tpu-v6e", "tpu", 918, 918, 1836, 32 * GIB, 1638, 800, 100, 4, 1, 2, 90),
        Chip("tpu-7x", "tpu", 2307, 4614, None, 192 * GIB, 7380, 1200, 100, 4, 2, 3, 100),
        Chip("a100-40", "gpu", 312, None, 624, 40 * GB, 1555, 600, 200, 8),
        Chip("a100-80", "gpu", 312, None, 624, 80 * GB, 2039, 600, 200, 8),
        Chip("h100", "gpu", 989, 1979, 1979, 80 * GB, 3350, 900, 400, 8),
        Chip("h200", "gpu", 989, 1979, 1979, 141 * GB, 4800, 900, 400, 8),
        Chip("b200", "gpu", 2250, 4500, 4500, 180 * GB, 8000, 1800, 400, 8),
        Chip("trainium1", "neuron", 190, 190, 380, 32 * GIB, 880, 384, 50, 16, 2, 2),
        Chip("trainium2", "neuron", 667, 1299, None, 96 * GIB, 2900, 1024, 200, 16, 4, 2),
    )
}
