"""Share out the time of steps whose log books it unevenly: to one step for several, or to one line of a burst."""

from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from benchmarks.measure.rows import Rows

ALMOST_NO_TIME = 0.1
"""This fraction of the mean step, or less."""
_LARGEST_GROUP = 16
_LONGEST_WAIT_IN_A_BURST_S = 0.002
_SHORTEST_TIMED_S = 0.005
"""Lines that all arrive within this time were written at once."""


class Evened(NamedTuple):
    """The rows from `start` up to `end` can be timed, and these are their seconds."""

    start: int
    end: int
    seconds: list[float]
    was_uneven: bool = False


def by_dispatch(rows: Rows, is_first: bool, is_last: bool) -> Evened:
    """Even out asynchronous dispatch, in which every nth step logs the time of all n.

    At an attempt's two ends, only whole groups are kept. The others' time is booked outside the timed steps.
    """
    seconds = rows.seconds
    as_logged = Evened(0, len(seconds), seconds)
    quick = ALMOST_NO_TIME * fmean(seconds)
    if median(seconds) >= quick:
        return as_logged
    ends = [row + 1 for row, value in enumerate(seconds) if value >= quick]
    if not _are_regular(ends, seconds):
        return as_logged
    evened = list(seconds)
    for start, end in pairwise([0, *ends]):
        evened[start:end] = [fmean(seconds[start:end])] * (end - start)
    start = ends[0] if is_first else 0
    end = ends[-1] if is_last else len(seconds)
    return Evened(start, end, evened[start:end], was_uneven=True)


def _are_regular(ends: list[int], seconds: list[float]) -> bool:
    """Return whether the long steps come often, evenly and all through. If they do not, they are stalls."""
    sizes = {later - earlier for earlier, later in pairwise(ends)}
    if len(sizes) != 1:
        return False
    [size] = sizes
    long_steps = [seconds[end - 1] for end in ends]
    fill_the_block = ends[0] <= size and len(seconds) - ends[-1] < size
    return size <= _LARGEST_GROUP and fill_the_block and max(long_steps) < 2 * min(long_steps)


def by_burst(rows: Rows, is_first: bool) -> Evened:
    """Time steps by their lines. A pipe that buffers holds lines back, so the wait for a burst is for all its steps.

    An attempt's first burst is left out, since nothing says when its steps began.
    """
    waits = rows.wait
    count = len(waits)
    if is_first and sum(waits) < _SHORTEST_TIMED_S:
        return Evened(0, 0, [], was_uneven=True)
    at_once = min(ALMOST_NO_TIME * fmean(waits), _LONGEST_WAIT_IN_A_BURST_S)
    if min(waits) >= at_once:
        return Evened(0, count, rows.seconds)
    starts = [row for row, wait_s in enumerate(waits) if wait_s >= at_once]
    evened = list(rows.seconds)
    for start, end in pairwise([*starts, count]):
        evened[start:end] = [sum(waits[start:end]) / sum(rows.stride[start:end])] * (end - start)
    start = starts[0] if is_first else 0
    return Evened(start, count, evened[start:], was_uneven=2 * len(starts) <= count)
