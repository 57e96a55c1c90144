"""Have AXLearn take a profile. This follows `_maybe_stop_or_start_tracing` in its trainer.py, at 34aed43c.

AXLearn starts a trace once it has made `trace_at_steps` steps, and numbers its steps from 1. So with 5, it traces the
steps that it logs as 6, 7 and 8, and writes the file before it logs step 9.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.spec.keys.artifacts import window_of
from benchmarks.spec.recipe import Settings
from benchmarks.trainers.profiling import ProfiledSteps

_DEFAULT_STEPS_IN_A_TRACE = 3


@dataclass(frozen=True)
class LoggedSteps:
    """The steps that some traces slow down, by the numbers that AXLearn logs."""

    traces: Sequence[ProfiledSteps]

    def __contains__(self, number: object) -> bool:
        return isinstance(number, int) and any(number - 1 in trace for trace in self.traces)


def profile_flags(settings: Settings) -> dict[str, Any]:
    """Return the launcher's flags for `profile`. The recipe's params come after them, and win."""
    window = window_of(settings.profile)
    if window is None:
        return {}
    return {"trace_at_steps": window.first_step, "n_steps_for_each_trace": window.steps}


def traces_of(settings: Settings) -> list[ProfiledSteps]:
    """Return the traces that `profile` or the params ask for, with the earliest first."""
    flags = {**profile_flags(settings), **settings.params}
    lengths = _numbers_in(flags.get("n_steps_for_each_trace"))
    length = lengths[0] if lengths else _DEFAULT_STEPS_IN_A_TRACE
    return [ProfiledSteps(first, length) for first in sorted(_numbers_in(flags.get("trace_at_steps")))]


def _numbers_in(value: Any) -> list[int]:
    items = value if isinstance(value, list) else str(value).split(",")
    words = [str(item).strip() for item in items]
    return [int(word) for word in words if word.isdecimal()]
