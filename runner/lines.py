"""Split a program's output into lines, as it arrives in chunks of any size."""

from runner.events import LONGEST_LINE


class LineSplitter:
    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, chunk: bytes) -> list[str]:
        """Return the lines that this chunk completes, without their line ends."""
        whole, newline, unfinished = (self._unfinished + chunk).rpartition(b"\n")
        if len(unfinished) > LONGEST_LINE:
            # Keep both ends, because a step's line may follow a progress bar with no line end between them.
            unfinished = unfinished[: LONGEST_LINE // 2] + unfinished[-LONGEST_LINE // 2 :]
        self._unfinished = unfinished
        return _decoded(whole) if newline else []

    def rest(self) -> list[str]:
        """Return the last line if it has no line end yet, and otherwise nothing."""
        return _decoded(self._unfinished) if self._unfinished else []


def _decoded(data: bytes) -> list[str]:
    text = data.decode(errors="replace")
    return text.replace("\r\n", "\n").removesuffix("\r").split("\n")
