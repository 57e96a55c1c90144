"""Keep the entries of saved logs in a temporary database on disk, so that a log of any size can be sorted."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure.saved_logs.entries import Entry, Origin
from runner.lines import shortened


class Line(NamedTuple):
    text: str
    at: float | None
    """The time that kubectl or Cloud Logging put beside it."""


@dataclass(eq=False)
class Stream:
    """The lines that one file has from one container."""

    number: int
    file: Path
    origin: Origin
    first_at: float | None = None
    last_at: float | None = None
    """The times of its first and its last entry, in the file's order."""
    lacks_times: bool = False
    is_newest_first: bool = False

    @property
    def is_sorted_by_time(self) -> bool:
        return self.origin.is_unordered and not self.lacks_times


class Spool:
    """Its methods raise sqlite3.OperationalError if the disk is full."""

    def __init__(self) -> None:
        # With no name, SQLite makes a file that only this process can see, and that is gone when the process is.
        self._database = sqlite3.connect("")
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute("CREATE TABLE entries (stream INTEGER, at REAL, id BLOB, text BLOB)")
        self._database.execute("CREATE INDEX by_stream ON entries (stream)")
        self._stream_count = 0

    def close(self) -> None:
        self._database.close()

    def add(self, file: Path, entries: Iterable[Entry]) -> list[Stream]:
        """Keep a file's entries, and return its streams."""
        streams: dict[Origin, Stream] = {}
        self._database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", self._rows(file, entries, streams))
        for stream in streams.values():
            if stream.is_sorted_by_time and stream.first_at and stream.last_at:
                stream.is_newest_first = stream.first_at > stream.last_at
        return list(streams.values())

    def lines(self, stream: Stream) -> Iterator[Line]:
        """Yield the stream's lines in the order in which they were printed. An entry that came twice counts once."""
        order = "rowid DESC" if stream.is_newest_first else "rowid"
        if stream.is_sorted_by_time:
            order = f"at, {order}"
        rows = self._database.execute(
            f"SELECT at, id, text FROM entries WHERE stream = ? ORDER BY {order}", (stream.number,)
        )
        has_usable_times = not (stream.origin.is_unordered and stream.lacks_times)
        moment = None
        seen_at_that_moment: set[tuple[bytes, bytes]] = set()
        for at, entry_id, text in rows:
            if stream.is_sorted_by_time:
                if at != moment:
                    moment = at
                    seen_at_that_moment.clear()
                if (entry_id, text) in seen_at_that_moment:
                    continue
                seen_at_that_moment.add((entry_id, text))
            yield Line(text.decode(errors="replace"), at if has_usable_times else None)

    def _rows(
        self, file: Path, entries: Iterable[Entry], streams: dict[Origin, Stream]
    ) -> Iterator[tuple[int, float | None, bytes, bytes]]:
        for entry in entries:
            stream = streams.get(entry.origin)
            if stream is None:
                self._stream_count += 1
                stream = Stream(self._stream_count, file, entry.origin, first_at=entry.at)
                streams[entry.origin] = stream
            stream.last_at = entry.at
            stream.lacks_times |= entry.at is None
            # JSON can spell half of a character, which is not valid UTF-8.
            text = shortened(entry.text.encode(errors="replace"))
            yield stream.number, entry.at, entry.id.encode(errors="replace"), text
