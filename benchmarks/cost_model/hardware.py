"""Chips as the estimator sees them: names, families and matrix rates."""

import re

from benchmarks.cost_model.errors import EstimateError, unknown
from runner.hardware.chips import CHIPS, Chip

# Chips of one family share their efficiency constants.
FAMILIES = {
    "ampere": ("a100-40", "a100-80"),
    "hopper": ("h100", "h200"),
    "blackwell": ("b200",),
    "tpu-v4-v5": ("tpu-v4", "tpu-v5e", "tpu-v5p"),
    "tpu-v6-v7": ("tpu-v6e", "tpu-7x"),
    "trainium": ("trainium1", "trainium2"),
}
FAMILY_OF = {chip: family for family, chips in FAMILIES.items() for chip in chips}


def _spelling(name: str) -> str:
    return re.sub(r"tpu|nvidia|sxm\d?|gb|[\s_-]", "", name.lower())


_ALIASES = {"h100-80": "h100", "h200-141": "h200", "b200-180": "b200", "trn1": "trainium1", "trn2": "trainium2"}
_ALIASES |= {"v5litepod": "tpu-v5e", "trillium": "tpu-v6e", "v7x": "tpu-7x", "ironwood": "tpu-7x"}
_BY_SPELLING = {_spelling(alias): CHIPS[name] for alias, name in ({name: name for name in CHIPS} | _ALIASES).items()}


def find_chip(name: str) -> Chip:
    """A chip by its name or a usual spelling, such as `TPU v5p` or `a100-sxm-40gb`."""
    if chip := _BY_SPELLING.get(_spelling(name)):
        return chip
    raise unknown("chip", name, CHIPS)


def peak_tflops(chip: Chip, precision: str) -> float:
    if precision == "fp32":
        # A TPU multiplies float32 in one bfloat16 pass by default; the others are taken at TF32's half rate.
        return chip.bf16_tflops if chip.platform == "tpu" else chip.bf16_tflops / 2
    peak = {"fp8": chip.fp8_tflops, "int8": chip.int8_tops}.get(precision, chip.bf16_tflops)
    if peak is None:
        raise EstimateError(f"{chip.name} has no published {precision} rate; use bf16")
    return peak
