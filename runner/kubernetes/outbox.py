"""Hold events until the consumer takes them, with the cursor that each workload's events lead to."""

import threading
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from runner.events import Bookmark, Event, Outage, Output, StoredCursor

_MOST_BYTES_HELD = 8 << 20
_LINE_OVERHEAD = 80


@dataclass(frozen=True)
class Cursor:
    """A cursor says what has been reported of a workload. It is stored, so each field keeps its name and meaning."""

    attempt: int = 0
    restarts: int = 0
    evictions: int = 0
    spent_s: float = 0
    """Earlier attempts ran for this long."""
    old_until: float = 0
    """The last pod of a preempted attempt was created at this time."""
    halt: list[Any] | None = None
    """These are the fields of a Halt, once we have decided to end the workload."""
    ended: list[Any] | None = None
    """These are the time, the outcome and the message of its Ended event."""

    # The rest is about the current attempt.
    begun: bool = False
    """Pods of the attempt have been seen."""
    started_at: float = 0
    placement: str = ""
    """This is a digest of the nodes and images in the last Started event."""
    node_count: int = 0
    exits: dict[str, float] = field(default_factory=dict)
    """This has the time of each failure that was reported, by its key."""
    doomed: bool = False
    """A failure has been reported that brings down all the pods of the attempt."""
    lead: str = ""
    """This is the UID of the pod of the first trainer, whose log is read."""
    stamp: str = ""
    """This is the kubelet's timestamp on the last line that was reported."""
    repeats: int = 0
    """So many of the reported lines had that very timestamp."""
    read_all: bool = False
    """No more of the log is to come."""

    @classmethod
    def from_stored(cls, stored: StoredCursor | None) -> Self:
        """Read a stored cursor. Keys that another version added are passed over."""
        stored = stored or {}
        known = {entry.name: stored[entry.name] for entry in fields(cls) if entry.name in stored}
        return cls(**known)


class Outbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._events: list[Event] = []
        self._reached: dict[str, Cursor] = {}
        self._bytes_held = 0
        self._closed = False
        self._fault: Exception | None = None

    def report(self, journal: "Journal", events: tuple[Event, ...], changes: dict[str, Any]) -> None:
        with self._changed:
            # Only output waits for room. All other events are small, and may be urgent.
            size = sum(_size(event) for event in events if isinstance(event, Output))
            if size:
                self._changed.wait_for(lambda: self._bytes_held < _MOST_BYTES_HELD or self._closed or journal.dropped)
            journal.cursor = replace(journal.cursor, **changes)
            if events and not journal.dropped:
                self._bytes_held += size
                for event in events:
                    self._add(event)
                self._reached[journal.name] = journal.cursor
                self._changed.notify_all()

    def _add(self, event: Event) -> None:
        """Join output to what came before. The kubelet sends single lines, and the consumer is quicker with many."""
        last = self._events[-1] if self._events else None
        if isinstance(event, Output) and isinstance(last, Output) and last.workload == event.workload:
            last.lines.extend(event.lines)
            last.times.extend(event.times)
        else:
            self._events.append(event)

    def outage(self, reason: str | None) -> None:
        with self._changed:
            self._events.append(Outage(reason))
            self._changed.notify_all()

    def fail(self, fault: Exception) -> None:
        """Hand a thread's exception to the consumer, who would otherwise wait for ever."""
        with self._changed:
            self._fault = fault
            self._changed.notify_all()

    def take(self, timeout_s: float) -> list[Event]:
        with self._changed:
            self._changed.wait_for(lambda: self._events or self._fault, min(timeout_s, threading.TIMEOUT_MAX))
            if self._fault and not self._events:
                fault = self._fault
                self._fault = None
                raise fault
            bookmarks = [Bookmark(name, asdict(cursor)) for name, cursor in self._reached.items()]
            events = [*self._events, *bookmarks]
            self._events = []
            self._reached = {}
            self._bytes_held = 0
            self._changed.notify_all()
            return events

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()


@dataclass
class Journal:
    """A journal puts one workload's events into the outbox, and keeps its cursor."""

    outbox: Outbox
    name: str
    cursor: Cursor
    dropped: bool = False
    """The workload is no longer followed, so its events are thrown away."""

    def report(self, *events: Event, **changes: Any) -> None:
        """Add events and advance the cursor as one step, so that no bookmark falls between the two."""
        self.outbox.report(self, events, changes)


def _size(output: Output) -> int:
    return sum(map(len, output.lines)) + _LINE_OVERHEAD * len(output.lines)
