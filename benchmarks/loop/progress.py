"""A listener that also hears how the trials of a run are going."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from benchmarks.listener import Listener

if TYPE_CHECKING:  # A dry run needs none of these.
    from benchmarks.loop.recorder import Recorder
    from benchmarks.planning.trials import Trial
    from benchmarks.store.records import Summary


class Progress(Listener):
    """This one shows nothing. The command line and the Python API each have a subclass."""

    def planned(self, finished: int, most: int) -> None:
        """Hear how many trials have finished, and how many the run may take in all."""

    def update(self, live: Collection[Recorder]) -> None:
        """Hear which trials are running. This is called often, whether or not anything changed."""

    def finished(self, trial: Trial, summary: Summary) -> None:
        """Hear that a trial has ended, and how."""
