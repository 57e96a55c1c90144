"""Give each instant of a stretch of time to the events that cover it, with no instant counted twice."""

from collections.abc import Sequence

import numpy as np

from benchmarks.profiles.planes import Events, Times
from benchmarks.profiles.steps import Window


class Slices:
    """The window, cut wherever anything starts or ends. `free` holds the time of each slice that is not given away."""

    def __init__(self, window: Window, all_events: Sequence[Events]) -> None:
        times = [times for events in all_events for times in (events.starts, events.ends)]
        all_times = np.concatenate([[window.start, window.end], *times])
        self._cuts = np.unique(np.clip(all_times, window.start, window.end))
        self.free = np.diff(self._cuts)

    def give_to(self, events: Events) -> Times:
        """Share the free time of each slice among the events that cover it, and return what each event got.

        The events must be among those at which the window was cut.
        """
        last_cut = len(self._cuts) - 1
        firsts = np.minimum(np.searchsorted(self._cuts, events.starts), last_cut)
        lasts = np.minimum(np.searchsorted(self._cuts, events.ends), last_cut)
        starting = np.bincount(firsts, minlength=len(self._cuts))
        ending = np.bincount(lasts, minlength=len(self._cuts))
        running = np.cumsum(starting - ending)[:-1]
        given_so_far = _running_total(self.free / np.maximum(running, 1))
        self.free[running > 0] = 0
        given: Times = given_so_far[lasts] - given_so_far[firsts]
        return given

    def free_within(self, events: Events) -> Times:
        """Return the free time that each event covers. These may be any events."""
        free_so_far = _running_total(self.free)
        free: Times = np.interp(events.ends, self._cuts, free_so_far) - np.interp(
            events.starts, self._cuts, free_so_far
        )
        return free


def _running_total(times: Times) -> Times:
    return np.concatenate([[0], np.cumsum(times)])
