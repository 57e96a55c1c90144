"""A plane is what one device or one host recorded: lines of events, whose names and stats are kept in tables."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.profiles.messages import message_class, text_of

Times = NDArray[np.float64]
"""Picoseconds. Whole numbers of them are exact for over two hours."""
Indexes = NDArray[np.int64]
StatValue = int | str | bytes

PS_PER_S = 1e12
_EVENTS_AT_ONCE = 20_000
_END_OF_AN_EVENT = -5
"""No event has this kind, offset or duration."""


@dataclass(frozen=True)
class Events:
    """The events of one line, as columns."""

    kinds: Indexes
    starts: Times
    ends: Times

    def at(self, rows: Any) -> "Events":
        return Events(self.kinds[rows], self.starts[rows], self.ends[rows])


class Plane:
    def __init__(self, message: Any, first_timestamp_ns: int) -> None:
        """Times are counted from `first_timestamp_ns`, which all planes of a file share."""
        self.name = text_of(message.name)
        self.lines = [line for line in message.lines if line.events]
        self.kinds = {entry.key: entry.value for entry in message.event_kinds}
        self._stat_names = {entry.key: text_of(entry.value.name) for entry in message.stat_kinds}
        self._stat_kinds = {name: kind for kind, name in self._stat_names.items()}
        self._first_timestamp_ns = first_timestamp_ns
        self.stats = self._values_of(message.stats)

    def name_of(self, kind: int) -> str:
        return text_of(self.kinds[kind].name) if kind in self.kinds else ""

    @cached_property
    def lines_with_events(self) -> list[tuple[Any, Events]]:
        return [(line, self.events_of(line)) for line in self.lines]

    def lines_named(self, name: str) -> list[Any]:
        return [line for line in self.lines if text_of(line.name) == name]

    def events_of(self, line: Any) -> Events:
        """Return the kinds and times of the line's events. Python would take seconds to visit each by itself.

        Protobuf reads joined messages as one, whose repeated fields list the values of all. An event leaves out a
        field that is 0, so a marker after each event keeps the columns in step.
        """
        event_times = message_class("EventTimes")
        end = [_END_OF_AN_EVENT]
        marker = event_times(kind=end, offset_ps=end, duration_ps=end).SerializeToString()
        count = len(line.events)
        events = Events(np.empty(count, np.int64), np.empty(count), np.empty(count))
        line_start = float(line.timestamp_ns - self._first_timestamp_ns) * 1000
        for first in range(0, count, _EVENTS_AT_ONCE):
            rows = slice(first, first + _EVENTS_AT_ONCE)
            joined = event_times.FromString(marker.join(line.events[rows]) + marker)
            events.kinds[rows] = _one_value_each(joined.kind)
            events.starts[rows] = line_start + _one_value_each(joined.offset_ps)
            events.ends[rows] = events.starts[rows] + np.maximum(_one_value_each(joined.duration_ps), 0)
        return events

    def stats_of_kind(self, kind: int) -> dict[str, StatValue]:
        return self._values_of(self.kinds[kind].stats) if kind in self.kinds else {}

    def kinds_with_stat(self, line: Any, events: Events, name: str) -> list[int]:
        """Return the kinds of the line's events that have this stat. The first event of a kind speaks for all."""
        if name not in self._stat_kinds:
            return []
        kinds, first_rows = np.unique(events.kinds, return_index=True)
        all_stats = self.unparsed_stats(line, first_rows, [name])
        return [kind for kind, stats in zip(kinds.tolist(), all_stats, strict=True) if stats]

    def stats_of_event(self, line: Any, row: int) -> dict[str, StatValue]:
        unparsed = message_class("EventStats").FromString(line.events[row]).stats
        return self._values_of(map(message_class("Stat").FromString, unparsed))

    def unparsed_stats(self, line: Any, rows: Indexes, names: Iterable[str]) -> Iterator[tuple[bytes, ...]]:
        """Yield the stats of these names for each of those events. Most repeat, so a caller parses each only once."""
        event_stats = message_class("EventStats")
        # As in `events_of`, the events are read as one, and here an empty stat marks the end of each.
        marker = event_stats(stats=[b""]).SerializeToString()
        starts = [re.escape(self.start_of_stat(name)) for name in names]
        is_wanted_or_marker = re.compile(b"|".join([*starts, rb"\Z"])).match
        events = line.events
        for first in range(0, len(rows), _EVENTS_AT_ONCE):
            chosen = [events[row] for row in rows[first : first + _EVENTS_AT_ONCE].tolist()]
            found: tuple[bytes, ...] = ()
            for stat in filter(is_wanted_or_marker, event_stats.FromString(marker.join(chosen) + marker).stats[:]):
                if stat:
                    found += (stat,)
                else:
                    yield found
                    found = ()

    def start_of_stat(self, name: str) -> bytes:
        """Return the bytes with which an unparsed stat of this name begins. Its value follows them."""
        start: bytes = message_class("Stat")(kind=self._stat_kinds.get(name, -1)).SerializeToString()
        return start

    def _values_of(self, stats: Iterable[Any]) -> dict[str, StatValue]:
        return {self._stat_names.get(stat.kind, ""): self._value_of(stat) for stat in stats}

    def _value_of(self, stat: Any) -> StatValue:
        if stat.ref_value:
            return self._stat_names.get(stat.ref_value, "")
        if stat.str_value:
            return text_of(stat.str_value)
        value: StatValue = stat.bytes_value or stat.uint64_value or stat.int64_value
        return value


def _one_value_each(values_and_markers: Any) -> Indexes:
    values = np.array(values_and_markers[:], np.int64)
    before_markers = values[np.flatnonzero(values == _END_OF_AN_EVENT) - 1]
    return np.where(before_markers == _END_OF_AN_EVENT, 0, before_markers)
