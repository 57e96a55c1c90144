"""Give each instant of a stretch of time to the events that cover it, with no instant counted twice."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks.profiles.planes import Events, Times
from benchmarks.profiles.steps import Window


class Slices:
    """The window, cut wherever anything starts or ends. `free` holds the time of each slice that is not given away."""

    def __init__(self, window: Window, all_events: Sequence[Events]) -> None:
        self._window = window
        times = [self._clipped(times) for events in all_events for times in (events.starts, events.ends)]
        self._cuts = np.unique(np.concatenate([[window.start, window.end], *times]))
        self.free = np.diff(self._cuts)

    def give_to(self, events: Events) -> Times:
        """Share the free time of each slice among the events that cover it, and return what each event got."""
        firsts, lasts = self._bounds(events)
        starting = np.bincount(firsts, minlength=len(self._cuts))
        ending = np.bincount(lasts, minlength=len(self._cuts))
        running = np.cumsum(starting - ending)[:-1]
        shares = self.free / np.maximum(running, 1)
        self.free[running > 0] = 0
        return _sums_between(shares, firsts, lasts)

    def free_within(self, events: Events) -> Times:
        return _sums_between(self.free, *self._bounds(events))

    def _bounds(self, events: Events) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        firsts = np.searchsorted(self._cuts, self._clipped(events.starts))
        lasts = np.searchsorted(self._cuts, self._clipped(events.ends))
        return firsts, lasts

    def _clipped(self, times: Times) -> Times:
        return np.clip(times, self._window.start, self._window.end)


def _sums_between(values: Times, firsts: NDArray[np.intp], lasts: NDArray[np.intp]) -> Times:
    so_far = np.concatenate([[0], np.cumsum(values)])
    sums: Times = so_far[lasts] - so_far[firsts]
    return sums
