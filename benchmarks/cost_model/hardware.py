"""Find a chip by any of its usual spellings, and give its peak rate for a precision and its kernels' tiles."""

import math
import re
from typing import NamedTuple

from benchmarks.cost_model.errors import EstimateError, unknown
from runner.hardware.chips import CHIPS, Chip

_IGNORED_IN_A_NAME = re.compile(r"tpu|nvidia|sxm\d?|[\s_-]")
# Only after a number is this a unit. In gb200 it is what tells the chip from b200.
_GIGABYTES = re.compile(r"(?<=\d)gb")


def find_chip(name: str) -> Chip:
    """Return a chip by its name, an alias or a usual spelling, such as `TPU v5p` or `a100-sxm-40gb`."""
    wanted = _spelling(name)
    for chip in CHIPS.values():
        if any(_spelling(known) == wanted for known in (chip.name, *chip.aliases)):
            return chip
    raise unknown("chip", name, CHIPS)


def peak_tflops(chip: Chip, precision: str) -> float:
    """Return the chip's peak rate for matrix products. Raises EstimateError if none is published."""
    if precision == "fp32":
        # A TPU multiplies float32 in one bfloat16 pass by default. Other chips are taken at TF32's rate, which is half.
        return chip.bf16_tflops if chip.platform == "tpu" else chip.bf16_tflops / 2
    low_precision_rates = {"fp8": chip.fp8_tflops, "int8": chip.int8_tops}
    peak = low_precision_rates.get(precision, chip.bf16_tflops)
    if peak is None:
        raise EstimateError(f"{chip.name} has no published {precision} rate; use bf16")
    return peak


class Tiles(NamedTuple):
    """Kernels compute whole tiles of these sizes, however little of one they need."""

    matrix_unit: int
    attention: int
    """The side of a block of attention's scores."""
    local_attention: int
    expert_rows: int

    def padded(self, width: float) -> int:
        """Return `width`, rounded up to whole matrix units."""
        return math.ceil(width / self.matrix_unit) * self.matrix_unit


def tiles_of(chip: Chip) -> Tiles:
    """Return the tiles that tuned kernels use on this chip."""
    unit = chip.matrix_unit or 1
    if chip.platform == "gpu":
        return Tiles(unit, attention=128, local_attention=128, expert_rows=128)
    if chip.platform == "neuron":
        return Tiles(unit, attention=512, local_attention=512, expert_rows=512)
    # MaxText's tuned configs have blocks of about eight matrix units, and smaller ones under a window. Its default
    # for the experts' rows is 512.
    return Tiles(unit, attention=8 * max(128, unit), local_attention=1024, expert_rows=512)


def _spelling(name: str) -> str:
    return _GIGABYTES.sub("", _IGNORED_IN_A_NAME.sub("", name.lower()))
