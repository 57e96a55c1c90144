"""Tell from the step numbers whether a trial made the steps that were asked for, and whether its log has them all."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.measure.streaming import StepSet

_LEAST_ROUND_STRIDE = 10


class Coverage(NamedTuple):
    stride: int
    """Some trainers log only every nth step. This is that n, where the log ends."""
    holes: int
    missing_lines: int


class _Jump(NamedTuple):
    length: int
    to_step: int


class _Stretch(NamedTuple):
    """The first and the last step at which a stride was in use."""

    first: int
    last: int


def coverage_of(steps: StepSet) -> Coverage:
    """Find the holes: jumps of at least twice a stride that the log has on both their sides, or of twice any stride.

    So a trainer may log its first few steps and then every hundredth.
    """
    strides = _strides(steps)
    if not strides:
        mean_jump = (steps.highest - steps.lowest) // (len(steps) - 1) if len(steps) > 1 else 1
        return Coverage(mean_jump, 0, 0)
    holes = 0
    missing_lines = 0
    for jump in _jumps(steps):
        around = [stride for stride, stretch in strides.items() if stretch.first < jump.to_step < stretch.last]
        usual = min(around, default=max(strides))
        if jump.length >= 2 * usual:
            holes += 1
            missing_lines += round(jump.length / usual) - 1
    return Coverage(max(strides, key=lambda stride: strides[stride].last), holes, missing_lines)


def _strides(steps: StepSet) -> dict[int, _Stretch]:
    """Return the lengths of jump that look intended: they come twice in a row, or end on a multiple of themselves."""
    strides: dict[int, _Stretch] = {}
    previous_length = 0
    for length, to_step in _jumps(steps):
        if length == previous_length or (length >= _LEAST_ROUND_STRIDE and to_step % length == 0):
            first = strides[length].first if length in strides else to_step
            strides[length] = _Stretch(first, to_step)
        previous_length = length
    return strides


def _jumps(steps: StepSet) -> Iterator[_Jump]:
    """Yield the jumps between neighbouring numbers. A long row of ones is yielded as two."""
    previous = None
    for start, stop in steps.ranges():
        if previous is not None:
            yield _Jump(start - previous, start)
        for to_step in range(max(start + 1, stop - 2), stop):
            yield _Jump(1, to_step)
        previous = stop - 1
