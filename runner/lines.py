"""Split a program's output into lines, as it arrives in chunks of any size."""

import re

from runner.events import LONGEST_LINE

_RETURNS_AT_LINE_START = re.compile(rb"(?<![^\n\r])\r")


class LineSplitter:
    """A carriage return ends a line too, because a progress bar may never print a newline."""

    def __init__(self) -> None:
        self._unfinished = b""

    def only_ends_earlier_text(self, chunk: bytes) -> bool:
        """Return whether the next line's text is all here already, and this chunk only shows that it is whole."""
        if not self._unfinished.strip(b"\r"):
            return False
        return self._unfinished.endswith(b"\r") or chunk.startswith((b"\r", b"\n"))

    def feed(self, chunk: bytes) -> list[str]:
        """Return the lines that this chunk completes, without their line ends."""
        data = self._unfinished + chunk
        if b"\r" in data:
            data = _with_newlines(data)
        whole, newline, unfinished = data.rpartition(b"\n")
        self._unfinished = shortened(unfinished)
        return _decoded(whole) if newline else []

    def rest(self) -> list[str]:
        """Return the last line if it has no line end yet, and otherwise nothing."""
        rest = self._unfinished.removesuffix(b"\r")
        return _decoded(rest) if rest else []


def _with_newlines(data: bytes) -> bytes:
    """Turn the carriage returns that end some text into newlines. One at the very end stays: a newline may follow."""
    last_return = b"\r" if data.endswith(b"\r") else b""
    data = _RETURNS_AT_LINE_START.sub(b"", data.rstrip(b"\r"))
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") + last_return


def shortened(line: bytes) -> bytes:
    """Keep both ends of a huge line, because a step may follow a row of dots with no line end between them."""
    if len(line) <= LONGEST_LINE:
        return line
    return line[: LONGEST_LINE // 2] + line[-LONGEST_LINE // 2 :]


def _decoded(data: bytes) -> list[str]:
    return data.decode(errors="replace").split("\n")
