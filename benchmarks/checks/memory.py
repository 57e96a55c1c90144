"""Say whether a variant's model fits its chips, by the estimate. A dry run imports this only under --check."""

from typing import NamedTuple

from benchmarks.checks.static import Finding
from benchmarks.cost_model import EstimateError
from benchmarks.cost_model.memory import memory_of
from benchmarks.estimates.variants import training_of
from benchmarks.spec.keys.checks import Checks
from benchmarks.spec.variant import Variant
from benchmarks.text import figure
from runner.hardware.chips import GIB

# The estimate is not exact, and compilers recompute to fit, so a little too much says nothing.
_MAY_NOT_FIT = 1.05
_CANNOT_FIT = 2

_ADVICE = (
    "Use a smaller batch, more recomputation or more chips. `slicebench estimate` shows the parts, and "
    "`slicebench check --compile` asks the compiler."
)


class MemoryFindings(NamedTuple):
    line: str | None = None
    """This gives the estimate, or says why there is none. It is None where there is no chip."""
    findings: tuple[Finding, ...] = ()
    estimated_gib: float | None = None


def check_memory(variant: Variant, checks: Checks, has_params_elsewhere: bool) -> MemoryFindings:
    """Return an error for a model that is far too large, and a warning for a nearer miss."""
    if variant.accelerator.chip is None:
        return MemoryFindings()
    try:
        memory = memory_of(training_of(variant))
    except EstimateError as error:
        return MemoryFindings(f"not estimated: {error}")
    figures = f"{figure(memory.total_gib, 3)} GiB a chip, of {memory.capacity / GIB:.1f}"
    findings = []
    if memory.total > _CANNOT_FIT * memory.capacity and checks.memory and not has_params_elsewhere:
        message = (
            f"The model does not fit, by its estimate of {figures}. {_ADVICE} If you know that it fits, set "
            "`check.memory` to false."
        )
        findings.append(Finding(severity="error", message=message))
    elif memory.total > _MAY_NOT_FIT * memory.capacity:
        message = f"The model may not fit: it is estimated at {figures}. {_ADVICE}"
        if has_params_elsewhere:
            message += " The estimate knows only the params that are in `params`."
        findings.append(Finding(severity="warning", message=message))
    return MemoryFindings(f"estimated at {figures}", tuple(findings), memory.total_gib)
