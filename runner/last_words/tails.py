"""Keep a process's last lines, and among them its last error, however much it printed after that."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from runner.events import TAIL_LINES
from runner.last_words.errors import LastError, last_error
from runner.last_words.rules import ErrorRules
from runner.last_words.shapes import is_dump

SEARCHED_LINES = 10_000
"""The error is looked for in this many last lines."""
_LONGEST_SHUTDOWN_S = 600
"""JAX waits five minutes for the other processes before it exits. A much older error did not end the process."""


class LastWords(NamedTuple):
    lines: tuple[str, ...]
    error: LastError | None
    error_at: float | None
    """When the process printed a fault of its own."""


class Tail:
    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=SEARCHED_LINES)
        self._times: deque[float] = deque(maxlen=SEARCHED_LINES)
        self._frames_in_a_row = 0

    def extend(self, lines: Sequence[str], times: Sequence[float]) -> None:
        """Add lines. The middle of an endless stack dump is left out, so that it does not push the error away."""
        is_all_dump = bool(lines) and is_dump(lines[0]) and is_dump(lines[-1])
        self._frames_in_a_row = self._frames_in_a_row + len(lines) if is_all_dump else 0
        if self._frames_in_a_row > TAIL_LINES:
            kept = [index for index, line in enumerate(lines) if line and not is_dump(line)]
            lines = [lines[index] for index in kept]
            times = [times[index] for index in kept]
        self._lines.extend(lines)
        self._times.extend(times)

    @property
    def lines(self) -> list[str]:
        return list(self._lines)

    def last_words(self, rules: ErrorRules, exit_code: int | None, ended_at: float) -> LastWords:
        lines = self.lines
        error = last_error(lines, rules, exit_code)
        error_at = None
        if error and error.is_own and ended_at - self._times[error.printed.index] < _LONGEST_SHUTDOWN_S:
            error_at = self._times[error.printed.index]
        return LastWords(excerpt(lines, error, TAIL_LINES), error, error_at)


def excerpt(lines: Sequence[str], error: LastError | None, count: int) -> tuple[str, ...]:
    """Return the last `count` lines. If the error is further up, most of them make way for the lines around it."""
    if not error or len(lines) <= count:
        return tuple(lines[-count:])
    last_count = max(count // 10, 1)
    start = error.printed.index - count * 2 // 3
    stop = start + count - last_count - 1
    if stop + 1 >= len(lines) - last_count:
        return tuple(lines[-count:])
    return (*lines[max(start, 0) : stop], "[...]", *lines[-last_count:])
