"""These constants turn peak rates into achieved ones. Their calibrated values are in calibrated.json."""

import json
import math
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.cost_model.errors import EstimateError
from runner.hardware.chips import Chip

CALIBRATED = Path(__file__).with_name("calibrated.json")
COUNTS = ("half_rate_depth", "rail_hosts")
"""These constants are not fractions."""
_MAY_BE_ZERO = ("half_rate_depth", "fusion", "low_precision", "activation_overlap", "weight_overlap")


@dataclass(frozen=True)
class Efficiencies:
    """Each field that is not in COUNTS is a fraction from 0 to 1. The defaults describe the ideal machine."""

    matmul: float = 1.0
    """The fraction of peak FLOP/s that the largest matrix products sustain."""
    half_rate_depth: float = 0.0
    """A product whose sums have this many terms runs at half that rate. Its start and end do not shrink with it."""
    attention: float = 1.0
    """The fraction of the matmul rate that attention reaches with heads 128 wide. The softmax takes the rest."""
    experts: float = 1.0
    """The fraction of the matmul rate that the products of routed experts reach."""
    sorting: float = 1.0
    """The fraction of peak memory bandwidth that is reached when tokens are moved row by row, to experts and back."""
    low_precision: float = 1.0
    """The fraction of the extra rate of fp8 or int8 that products reach, with their scaling."""
    hbm: float = 1.0
    """The fraction of peak memory bandwidth that is reached."""
    fusion: float = 1.0
    """The fraction of the layers' memory traffic that is fused away or hidden behind products."""
    link: float = 1.0
    """The fraction of ICI, NVLink or NeuronLink bandwidth that is reached."""
    network: float = 1.0
    """The fraction of the bandwidth between hosts or slices that is reached."""
    rail_hosts: float = math.inf
    """Up to this many hosts, a collective uses all of a host's network cards. Beyond, it falls towards one card."""
    activation_overlap: float = 1.0
    """The fraction of tensor, context, expert and pipeline transfers that run beside compute. Products wait on them."""
    weight_overlap: float = 1.0
    """The fraction of FSDP, data, cross-slice and host transfers that run beside compute. They can start early."""
    lockstep: float = 1.0
    """The fraction of its speed that a job keeps when its hosts double. Every step waits for the slowest host."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            highest = math.inf if field.name in COUNTS else 1
            may_be_zero = field.name in _MAY_BE_ZERO
            is_in_range = isinstance(value, int | float) and 0 <= value <= highest
            if not is_in_range or (value == 0 and not may_be_zero):
                raise EstimateError(f"the {field.name} efficiency is {value!r}; give a number in (0, {highest}]")


IDEAL = Efficiencies()


@cache
def _calibrated() -> Any:
    return json.loads(CALIBRATED.read_text(encoding="utf-8"))


@cache
def _of_family(family: str) -> Efficiencies:
    return Efficiencies(**_calibrated()["efficiencies"][family])


def is_calibrated(chip: Chip) -> bool:
    return chip.efficiency_family in _calibrated()["efficiencies"]


def efficiencies_of(chip: Chip) -> Efficiencies:
    """Return the calibrated constants of the chip's family."""
    if not is_calibrated(chip):
        raise EstimateError(
            f"{chip.name} is of the family {chip.efficiency_family}, which has no calibration, so its step time is "
            "not estimated; run it to measure that, and use `slicebench check` to estimate its memory"
        )
    return _of_family(chip.efficiency_family)


def error_band_of(chip: Chip) -> float:
    """Return the chip's band. A step is expected to take between 1 / (1 + band) and 1 + band times the estimate."""
    bands = _calibrated()["error_bands"]
    # Nothing is known of a chip that was added since the last calibration, so it gets the widest band.
    return float(bands.get(chip.name, max(bands.values())))
