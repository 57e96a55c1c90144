"""Turn the events of a shared workload into those of its turns. Nothing here does I/O.

The turns share out the workload's time: each starts when the one before it ends. The same events from the same cursor
always give the same result, so a client may go over a turn again that an earlier client has finished.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, Self

from runner.events import (
    LEAD,
    STILL_RUNNING,
    Bookmark,
    Ended,
    Exited,
    Gap,
    Interrupted,
    Output,
    Started,
    StoredCursor,
    WorkloadEvent,
)
from runner.last_words.tails import Tail
from runner.turns.markers import Marker, marker_start, read_marker
from runner.workload import Workload

NO_PYTHON = (
    "`share_allocation` needs Python 3.9 or newer in the image, as `python3` or `python` on its PATH. Add that to the "
    "image, or set `share_allocation: false`."
)
_LOG_LOST = "Its part of the shared JobSet's log was rotated away or removed before it could be read."


@dataclass(frozen=True)
class TurnBegan:
    """Every host is up, and is starting the turn's trainer."""

    attempt: int
    at: float
    allocation: str
    """This names the set of pods. After a preemption the workload has another."""


@dataclass(frozen=True)
class TurnEnded:
    ended: Ended
    is_last: bool
    """The workload runs no further turn, whether or not it has any left."""


TurnEvent = WorkloadEvent | TurnBegan | TurnEnded


@dataclass
class _Position:
    """This is stored in cursors, so each field keeps its name and meaning."""

    turn: int = 0
    attempt: int = 0
    """The workload's attempt."""
    first_attempt: int = 0
    """The workload's attempt in which this turn came up. The turn counts its own attempts from there."""
    started_at: float | None = None
    """From this time on, the attempt's pods have been this turn's."""
    nodes: list[str] = field(default_factory=list)
    images: dict[str, str] = field(default_factory=dict)
    has_begun: bool = False
    is_repeating: bool = False
    """The pods are running an earlier turn again, since they did not know that it was finished."""
    has_own_fault: bool = False
    """A process of this turn has failed, and not only because it lost a peer."""
    held_exits: list[dict[str, Any]] = field(default_factory=list)
    """The cluster reports an exit at once, maybe before we have read the log up to the turn that it belongs to."""

    @classmethod
    def from_stored(cls, stored: StoredCursor) -> Self:
        return cls(**{entry.name: stored[entry.name] for entry in fields(cls) if entry.name in stored})


class Splitter:
    def __init__(self, name: str, turns: Sequence[Workload], cursor: StoredCursor | None = None) -> None:
        """`cursor` is from one of the Bookmarks that an earlier Splitter of this workload gave."""
        cursor = cursor or {}
        self.back_ends_cursor: StoredCursor | None = cursor.get("workload")
        """Follow the workload from here."""
        self._name = name
        self._turns = turns
        self._marker_start = marker_start(name)
        self._at = _Position.from_stored(cursor.get("turns", {}))
        self._is_over = False
        self._leads_tail: Tail | None = None
        """This has more lines than a marker can hold. It is None unless we have seen the turn from its beginning."""
        self._held_tails: dict[tuple[str, float], tuple[str, ...]] = {}
        """These stay out of the cursor, since they may hold secrets."""

    def take(self, event: WorkloadEvent) -> list[tuple[int, TurnEvent]]:
        """Return what the event means for the turns, each with the number of its turn."""
        found: list[tuple[int, TurnEvent]] = []
        if self._is_over:
            return found
        for turn_event in self._events_of(event):
            found.append((self._at.turn, turn_event))
            if isinstance(turn_event, TurnEnded) and turn_event.is_last:
                self._is_over = True
                break
        return found

    @property
    def _own_attempt(self) -> int:
        return self._at.attempt - self._at.first_attempt

    def _events_of(self, event: WorkloadEvent) -> Iterator[TurnEvent]:
        match event:
            case Output():
                yield from self._split(event)
            case Started():
                self._at.nodes = list(event.nodes)
                self._at.images = event.images
                yield self._started(event.at)
            case Exited():
                self._hold(event)
            case Gap():
                yield replace(event, attempt=self._own_attempt)
            case Interrupted():
                yield from self._held_exits()
                yield replace(event, attempt=self._own_attempt)
                self._at = _Position(self._at.turn, event.attempt + 1, self._at.first_attempt)
            case Ended():
                yield from self._end_of_the_workload(event)
            case Bookmark():
                yield Bookmark(self._name, {"workload": event.cursor, "turns": asdict(self._at)})
            case _:
                yield event

    def _started(self, at: float) -> Started:
        self._at.started_at = self._at.started_at or at
        return Started(self._name, self._own_attempt, self._at.started_at, tuple(self._at.nodes), self._at.images)

    def _split(self, output: Output) -> Iterator[TurnEvent]:
        start = 0
        for index in [index for index, line in enumerate(output.lines) if line.startswith(self._marker_start)]:
            yield from self._lines(output.lines[start:index], output.times[start:index])
            start = index + 1
            marker = read_marker(output.lines[index], self._marker_start)
            if marker:
                yield from self._follow(marker, output.times[index])
        yield from self._lines(output.lines[start:], output.times[start:])

    def _lines(self, lines: list[str], times: list[float]) -> Iterator[TurnEvent]:
        if not lines or self._at.is_repeating:
            return
        if self._leads_tail:
            self._leads_tail.extend(lines, times)
        yield Output(self._name, self._own_attempt, LEAD, lines, times)

    def _follow(self, marker: Marker, at: float) -> Iterator[TurnEvent]:
        if marker.kind == "no_python":
            yield from self._end_all(at, "failed", NO_PYTHON)
            return
        if marker.turn < self._at.turn:
            if not self._at.is_repeating and marker.kind != "begin":
                # We missed the repeat's beginning, so its lines were taken for this turn's.
                yield from self._end_turn(at, "lost", _LOG_LOST)
            self._at.is_repeating = marker.kind != "end"
            return
        while self._at.turn < marker.turn:
            yield from self._end_turn(at, "lost", _LOG_LOST)
        if marker.kind == "begin":
            yield from self._begin(at)
        elif marker.kind == "exit":
            yield from self._exit(marker)
        elif marker.outcome == "succeeded" and not self._at.has_begun:
            yield from self._end_turn(at, "lost", _LOG_LOST, marker.is_last)
        else:
            yield from self._end_turn(at, marker.outcome, "", marker.is_last)

    def _begin(self, at: float) -> Iterator[TurnEvent]:
        self._at.has_begun = True
        self._at.is_repeating = False
        self._leads_tail = Tail()
        allocation = self._name
        if self._at.attempt:
            allocation = f"{self._name}/{self._at.attempt + 1}"
        yield self._started(at)
        yield TurnBegan(self._own_attempt, at, allocation)

    def _exit(self, marker: Marker) -> Iterator[TurnEvent]:
        tail = self._leads_tail
        if marker.rank or not tail or marker.code is None:
            tail = Tail()
            tail.extend(*marker.last_lines())
        words = tail.last_words(self._turns[self._at.turn].error_rules, marker.code, marker.at)
        reason = ""
        if marker.code is None:
            # A process that was still running is to blame only if those that failed had just lost a peer.
            if self._at.has_own_fault or not words.error_at:
                return
            reason = STILL_RUNNING
        elif not (words.error and words.error.is_follow_on):
            self._at.has_own_fault = True
        source = f"trainer-{marker.rank}"
        yield Exited(
            self._name, self._own_attempt, marker.at, source, marker.code, reason, words.lines, error_at=words.error_at
        )

    def _hold(self, exited: Exited) -> None:
        if exited.reason == STILL_RUNNING:
            return
        # A trainer's container ends only if it is killed or taken away. Its last lines may be any turn's.
        if not exited.source.startswith("trainer"):
            self._held_tails[exited.source, exited.at] = exited.tail
        held = {"at": exited.at, "source": exited.source, "exit_code": exited.exit_code, "reason": exited.reason}
        self._at.held_exits.append(held)

    def _held_exits(self, until: float | None = None) -> Iterator[TurnEvent]:
        """Give out all the held exits, or else those of Pathways' servers up to a time."""
        for held in list(self._at.held_exits):
            if until is None or (held["at"] <= until and not held["source"].startswith("trainer")):
                self._at.held_exits.remove(held)
                tail = self._held_tails.pop((held["source"], held["at"]), ())
                yield Exited(self._name, self._own_attempt, tail=tail, **held)

    def _end_of_the_workload(self, ended: Ended) -> Iterator[TurnEvent]:
        yield from self._held_exits()
        if ended.outcome == "succeeded":
            yield from self._end_all(ended.at, "lost", _LOG_LOST)
        elif ended.outcome == "lost":  # Its other turns may have run unseen, so they are not sent again unasked.
            yield from self._end_all(ended.at, "lost", ended.message)
        else:
            yield from self._end_turn(ended.at, ended.outcome, ended.message, is_last=True)

    def _end_all(self, at: float, outcome: Literal["failed", "lost"], message: str) -> Iterator[TurnEvent]:
        while self._at.turn < len(self._turns):
            yield from self._end_turn(at, outcome, message, pods_go_on=False)

    def _end_turn(
        self,
        at: float,
        outcome: Literal["succeeded", "failed", "timed_out", "stopped", "lost"],
        message: str,
        is_last: bool = False,
        pods_go_on: bool = True,
    ) -> Iterator[TurnEvent]:
        at = max(at, self._at.started_at or at)  # The cluster's own times are whole seconds.
        yield from self._held_exits(until=at)
        is_last = is_last or self._at.turn == len(self._turns) - 1
        yield TurnEnded(Ended(self._name, at, outcome, message), is_last)
        self._leads_tail = None
        self._at = _Position(
            turn=self._at.turn + 1,
            attempt=self._at.attempt,
            first_attempt=self._at.attempt,
            nodes=self._at.nodes,
            images=self._at.images,
            held_exits=self._at.held_exits,
        )
        if pods_go_on:
            yield self._started(at)
