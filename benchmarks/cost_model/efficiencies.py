"""The constants that turn peak rates into achieved ones, and their calibrated values."""

import json
import math
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.cost_model.errors import EstimateError
from runner.hardware.chips import Chip

CALIBRATED = Path(__file__).with_name("calibrated.json")


@dataclass(frozen=True)
class Efficiencies:
    """Shares from 0 to 1, but for `rail_hosts`. The defaults are the ideal machine."""

    matmul: float = 1.0
    """Of peak FLOP/s, sustained in large matrix products."""
    attention: float = 1.0
    """Of the matmul rate, in attention, where the softmax and narrow heads hold the matrix units up."""
    experts: float = 1.0
    """Of the matmul rate, in routed experts, with their dispatch and uneven loads."""
    low_precision: float = 1.0
    """Of the extra rate that fp8 or int8 promises, left after scaling and casts."""
    hbm: float = 1.0
    """Of peak memory bandwidth."""
    fusion: float = 1.0
    """Of the layers' memory traffic, fused away or hidden behind products."""
    link: float = 1.0
    """Of ICI, NVLink or NeuronLink bandwidth."""
    network: float = 1.0
    """Of the bandwidth between hosts or slices."""
    rail_hosts: float = math.inf
    """Hosts over which a collective uses all of a host's network cards. Beyond, it falls towards one card's rate."""
    activation_overlap: float = 1.0
    """Of tensor, context, expert and pipeline transfers, which the next product waits for, run beside compute."""
    weight_overlap: float = 1.0
    """The same for FSDP, data, cross-slice and host transfers, which can be started well ahead."""
    lockstep: float = 1.0
    """Of its speed that a job keeps each time its hosts double, since every step waits for the slowest."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value, highest = getattr(self, field.name), math.inf if field.name == "rail_hosts" else 1
            may_be_zero = field.name in ("fusion", "low_precision", "activation_overlap", "weight_overlap")
            if not isinstance(value, int | float) or not 0 <= value <= highest or (value == 0 and not may_be_zero):
                raise EstimateError(f"the {field.name} efficiency is {value!r}; give a number in (0, {highest}]")


IDEAL = Efficiencies()


@cache
def _calibrated() -> Any:
    return json.loads(CALIBRATED.read_text(encoding="utf-8"))


@cache
def _of_family(family: str) -> Efficiencies:
    return Efficiencies(**_calibrated()["efficiencies"][family])


def efficiencies_of(chip: Chip) -> Efficiencies:
    families = _calibrated()["efficiencies"]
    if chip.efficiency_family not in families:
        raise EstimateError(
            f"{chip.name} is of the family {chip.efficiency_family}, which has no calibration; "
            f"the calibrated families are {', '.join(families)}"
        )
    return _of_family(chip.efficiency_family)


def error_band_of(chip: Chip) -> float:
    """The step is expected to take between 1 / (1 + band) and 1 + band times the estimate."""
    bands = _calibrated()["error_bands"]
    # Nothing is known of a chip that was added since the last calibration, so it gets the widest band.
    return float(bands.get(chip.name, max(bands.values())))
