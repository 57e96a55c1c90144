"""Turn the bytes of a kubelet's log into lines with their times.

The runtime holds text back until a newline comes, or until it has 16 KiB. The kubelet joins such parts again, with the
time of the first. So a progress bar arrives in blocks, as one endless line with one timestamp.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from runner.lines import shortened


class Lines(NamedTuple):
    stamps: list[str]
    times: list[float]
    texts: list[str]

    def part(self, start: int, stop: int | None = None) -> "Lines":
        return Lines(self.stamps[start:stop], self.times[start:stop], self.texts[start:stop])


class NoLog(Exception):
    """The kubelet reports its errors within the log's body, as a line with no timestamp."""


def timed_lines(chunks: Iterable[bytes], is_final: bool = True) -> Iterator[Lines]:
    """Yield the whole lines of a log that has timestamps. Only a final log may lack its last line end.

    A carriage return ends a line too.
    """
    unfinished = b""
    is_first = True
    is_headless = False
    for chunk in chunks:
        whole, unfinished = _cut(unfinished + chunk)
        if whole and is_first:
            is_first = False
            # A read from a given time may begin within a long line, whose timestamp was on its first part.
            is_headless = _time_of(whole[0].partition(" ")[0]) is None
            if is_headless:
                del whole[0]
        if whole:
            is_headless = False
            yield from _parse(whole)
    if is_headless and not unfinished:
        raise NoLog
    if unfinished and not unfinished.endswith(b"\r"):
        if not is_final:
            raise NoLog
        yield from _parse([unfinished.decode(errors="replace")])


def _cut(data: bytes) -> tuple[list[str], bytes]:
    """Return the lines that can be given now, and the rest. A progress bar's finished part is among those lines."""
    whole, newline, unfinished = data.rpartition(b"\n")
    lines = whole.decode(errors="replace").split("\n") if newline else []
    if b"\r" in unfinished:
        finished, _, last_piece = unfinished.rpartition(b"\r")
        stamp = finished.partition(b" ")[0]
        if _time_of(stamp.decode(errors="replace")) is not None:
            lines.append(finished.decode(errors="replace") + "\r")
            unfinished = stamp + b" \r" + last_piece
    return lines, shortened(unfinished)


def _time_of(stamp: str) -> float | None:
    try:
        return datetime.fromisoformat(stamp).timestamp()
    except ValueError:
        return None


def _parse(stamped_lines: list[str]) -> Iterator[Lines]:
    lines = Lines([], [], [])
    broken = False
    for line in stamped_lines:
        stamp, _, text = line.partition(" ")
        at = _time_of(stamp)
        if at is None:
            broken = True
            break
        pieces = filter(None, text.split("\r")) if "\r" in text else (text,)
        for piece in pieces:
            lines.stamps.append(stamp)
            lines.times.append(at)
            lines.texts.append(piece)
    if lines.texts:
        yield lines
    if broken:
        raise NoLog
