"""Find the whole steps in a device's timeline.

The host's own marks cannot give their times, since a host runs ahead of its devices. So a step lasts from one start of
the main program on the device to the next, which includes every wait between the two.
"""

import math
from collections import defaultdict
from statistics import median_low, mode
from typing import NamedTuple

import numpy as np

from benchmarks.profiles.host import launches_of
from benchmarks.profiles.planes import PS_PER_S, Indexes, Times
from benchmarks.profiles.timelines import Device, Profile, Thread

_CLEARLY_SHORTER = 0.6
"""A profiler slows a step. So a program whose period is below this share of the logged step runs several times."""


class Window(NamedTuple):
    """The stretch of a device's time that is split."""

    start: float
    end: float
    steps: int
    program: str
    """The name of the main program."""
    runs_per_step: int
    is_whole: bool
    """If false, the profile has only one step, and the wait between two steps is not in it."""
    overall_step_s: float
    """The mean step if all that lies before and after the window counts too."""

    @property
    def step_s(self) -> float:
        return (self.end - self.start) / self.steps / PS_PER_S


class _Candidate(NamedTuple):
    """The programs of one name. A function is compiled once for each shape of its batch."""

    name: str
    run_starts: Times
    self_time: float
    has_backward_pass: bool


def window_of(profile: Profile, device: Device, logged_step_s: float | None) -> Window:
    marks = profile.thread.steps
    program = _main_program(profile, device)
    if len(marks.kinds):
        runs_per_step = max(_runs_per_mark(program, profile.thread), 1)
    else:
        runs_per_step = _runs_per_logged_step(program.run_starts, logged_step_s)
    step_starts = program.run_starts[::runs_per_step].tolist()
    first = min(device.ops.starts.min(), marks.starts.min(initial=np.inf))
    last = max(device.ops.ends.max(), marks.ends.max(initial=-np.inf))
    overall_step_s = float(last - first) / len(step_starts) / PS_PER_S
    if len(step_starts) == 1:
        return Window(float(first), float(last), 1, program.name, runs_per_step, False, overall_step_s)
    steps = len(step_starts) - 1
    return Window(step_starts[0], step_starts[-1], steps, program.name, runs_per_step, True, overall_step_s)


def _main_program(profile: Profile, device: Device) -> _Candidate:
    """Return the program that takes the most time. An evaluation may take more, and must not pass for the step."""
    candidates = _candidates(profile, device)
    most_time = max(candidate.self_time for candidate in candidates)

    def rank(candidate: _Candidate) -> tuple[bool, bool, bool, float]:
        is_a_program = bool(candidate.name)  # What a GPU does outside any program has no name.
        is_in_most_steps = bool(len(profile.thread.steps.kinds)) and _runs_per_mark(candidate, profile.thread) > 0
        is_training = candidate.has_backward_pass and candidate.self_time > most_time / 20
        return is_a_program, is_in_most_steps, is_training, candidate.self_time

    return max(candidates, key=rank)


def _candidates(profile: Profile, device: Device) -> list[_Candidate]:
    counts = np.bincount(device.ops.kinds, minlength=len(profile.ops))
    times = np.bincount(device.ops.kinds, device.self_times, len(profile.ops))
    first_starts = np.full(len(profile.ops), np.inf)
    np.minimum.at(first_starts, device.ops.kinds, device.ops.starts)
    numbers_by_name_and_id: defaultdict[str, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number in np.flatnonzero(counts).tolist():
        program = profile.ops[number].program
        numbers_by_name_and_id[program.name][program.id].append(number)

    candidates = []
    for name, numbers_by_id in numbers_by_name_and_id.items():
        anchors = [_op_of_each_run(profile, numbers, counts, first_starts) for numbers in numbers_by_id.values()]
        run_starts = np.sort(device.ops.starts[np.isin(device.ops.kinds, anchors)])
        all_numbers = [number for numbers in numbers_by_id.values() for number in numbers]
        has_backward_pass = any(profile.ops[number].phase == "backward" for number in all_numbers)
        candidates.append(_Candidate(name, run_starts, times[all_numbers].sum(), has_backward_pass))
    return candidates


def _op_of_each_run(profile: Profile, numbers: list[int], counts: Indexes, first_starts: Times) -> int:
    """Return the first of a program's ops that runs once in each run. The profile may miss an op here and there."""
    numbers = [number for number in numbers if not profile.ops[number].is_nested] or numbers
    fewest = counts[numbers].min()
    runs = mode(counts[number] for number in numbers if counts[number] <= fewest + 1)
    return min((number for number in numbers if counts[number] == runs), key=first_starts.__getitem__)


def _runs_per_mark(program: _Candidate, thread: Thread) -> int:
    """Return how often the program runs in a typical step.

    The host's launches tell that best, since a device may still be working off those from before the profile began.
    """
    marks = np.sort(thread.steps.starts)
    launches = launches_of(thread, program.name).starts
    if not len(launches):
        return round(len(program.run_starts) / len(marks))
    launches_so_far = np.searchsorted(launches, [*marks, thread.steps.ends.max()])
    return int(median_low(np.diff(launches_so_far)))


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
    return min(divisors, key=lambda count: abs(math.log(share_of_logged_step(count))), default=1)
