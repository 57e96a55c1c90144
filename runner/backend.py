"""This is the interface between the loop and whatever runs workloads. tests/runner/contract.py holds its tests."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from runner.events import Event, StoredCursor
from runner.workload import Method, Workload
from xla_flags.routing import Role


class Backend(Protocol):
    """A back end restarts a failed workload as a whole, unless its exit code is fatal or its error would recur."""

    durable: bool
    """If this is true, workloads outlive the client, so that another client can follow them."""

    def check(self, workloads: Sequence[Workload]) -> list[str]:
        """Raise WorkloadError for what would fail, or Unreachable; return warnings. This starts nothing."""

    def submit(self, workload: Workload) -> str:
        """Start the workload, or adopt it if it exists already, and return its UID. Threads may call this at once."""

    def find(self, name: str) -> str | None:
        """Return the UID of the workload that `submit` would adopt, if there is one. This starts nothing."""

    def names_with(self, labels: Mapping[str, str]) -> list[str]:
        """Return the names of the workloads that have all these labels, whichever client has sent them."""

    def now(self) -> float:
        """Return the time by the clock that the events' times are from."""

    def follow(self, workload: Workload, uid: str, cursor: StoredCursor | None = None) -> None:
        """Include the workload in `events`, from `cursor` on. One that is gone ends as lost."""

    def events(self, timeout_s: float) -> list[Event]:
        """Return what has happened since the last call. If nothing has, wait up to `timeout_s` for an event.

        From a durable back end, a workload's events in one list are always followed by a Bookmark in that list.
        """

    def disrupt(self, name: str, role: Role, method: Method) -> bool:
        """End the role's first process, as a real fault would. Return False if there was no such process."""

    def stop(self, name: str) -> None:
        """Have the workload end for good, with SIGTERM first. Its Ended event follows, as stopped."""

    def release(self, name: str) -> None:
        """Remove what is left of a followed workload. Call it only once the result is stored."""

    def close(self) -> None:
        """Stop following. Workloads that are not durable end, and leave no process behind."""


@runtime_checkable
class RunsTurns(Protocol):
    """A back end on which several trials can take turns in one workload. See runner/turns."""

    def note_finished_turns(self, workload: Workload, uid: str, count: int) -> None:
        """Have later attempts leave out the first `count` turns. Raises WorkloadError if that is refused."""
