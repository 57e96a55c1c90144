"""Find the whole steps in a device's timeline.

The host's own marks cannot give their times, since a host runs ahead of its devices. So a step lasts from one start of
the main program on the device to the next, which includes every wait between the two.
"""

import math
from collections import defaultdict
from statistics import mode
from typing import NamedTuple

import numpy as np

from benchmarks.profiles.ops import Program
from benchmarks.profiles.planes import PS_PER_S, Times
from benchmarks.profiles.timelines import Device, Profile

_CLEARLY_SHORTER = 0.6
"""A profiler slows a step. So a program whose period is below this share of the logged step runs several times."""


class Window(NamedTuple):
    """The stretch of a device's time that is split."""

    start: float
    end: float
    steps: int
    program: str
    """The name of the program that takes the most time."""
    runs_per_step: int
    is_whole: bool
    """If false, the profile has only one step, and the wait between two steps is not in it."""


def window_of(profile: Profile, device: Device, logged_step_s: float | None) -> Window:
    marked_steps = len(profile.thread.steps.kinds)
    program, run_starts = _main_program(profile, device, marked_steps)
    if marked_steps:
        runs_per_step = max(round(len(run_starts) / marked_steps), 1)
    else:
        runs_per_step = _runs_per_logged_step(run_starts, logged_step_s)
    step_starts = run_starts[::runs_per_step]
    if len(step_starts) > 1:
        return Window(
            float(step_starts[0]), float(step_starts[-1]), len(step_starts) - 1, program.name, runs_per_step, True
        )
    start = min(device.ops.starts.min(), profile.thread.steps.starts.min(initial=np.inf))
    return Window(start, device.ops.ends.max(), max(marked_steps, 1), program.name, runs_per_step, marked_steps > 1)


def _main_program(profile: Profile, device: Device, marked_steps: int) -> tuple[Program, Times]:
    """Return the program that takes the most time, and when each run began. One that is no part of each step loses."""
    counts = np.bincount(device.ops.kinds, minlength=len(profile.ops))
    times = np.bincount(device.ops.kinds, device.self_times, len(profile.ops))
    first_starts = np.full(len(profile.ops), np.inf)
    np.minimum.at(first_starts, device.ops.kinds, device.ops.starts)
    numbers_by_program: defaultdict[Program, list[int]] = defaultdict(list)
    for number in np.flatnonzero(counts).tolist():
        numbers_by_program[profile.ops[number].program].append(number)

    def op_of_each_run(program: Program) -> int:
        """Return the first op that runs once in each run. The profile may miss an op at either end, or between."""
        numbers = numbers_by_program[program]
        numbers = [number for number in numbers if not profile.ops[number].is_nested] or numbers
        fewest = counts[numbers].min()
        runs = mode(counts[number] for number in numbers if counts[number] <= fewest + 1)
        return min((number for number in numbers if counts[number] == runs), key=first_starts.__getitem__)

    def rank(program: Program) -> tuple[bool, bool, float]:
        """What a GPU does outside any program has the program with no name."""
        is_in_each_step = counts[op_of_each_run(program)] >= marked_steps - 1
        return bool(program.name), bool(is_in_each_step), times[numbers_by_program[program]].sum()

    program = max(numbers_by_program, key=rank)
    return program, np.sort(device.ops.starts[device.ops.kinds == op_of_each_run(program)])


def _runs_per_logged_step(run_starts: Times, logged_step_s: float | None) -> int:
    """With no marks, only the log can tell that a step launches the program several times."""
    runs = len(run_starts)
    if not logged_step_s or runs < 2 or run_starts[0] == run_starts[-1]:
        return 1

    def share_of_logged_step(runs_per_step: int) -> float:
        step_starts = run_starts[::runs_per_step]
        return float(step_starts[-1] - step_starts[0]) / (len(step_starts) - 1) / PS_PER_S / logged_step_s

    if share_of_logged_step(1) > _CLEARLY_SHORTER:
        return 1
    divisors = [count for count in range(1, runs // 2 + 1) if runs % count == 0 and share_of_logged_step(count) > 0]
    return min(divisors, key=lambda count: abs(math.log(share_of_logged_step(count))))
