"""Read steps from the lines that a trainer prints."""

import re
from collections.abc import Sequence
from itertools import compress
from operator import itemgetter
from typing import Any

from benchmarks.store.records import Steps

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LARGEST = 1e15  # A step or a time above this is garbage, and would overflow sums.

_Row = Sequence[Any]
"""The groups of one line that matched the pattern: each is a text, or None."""


class StepReader:
    """Finds steps in lines with a pattern. If the pattern has no `seconds`, a step is timed by when it was logged."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)
        self._groups = dict(self._pattern.groupindex)
        self._previous: dict[int, tuple[int, float]] = {}
        """The highest step of the current attempt and when it was logged, under that attempt's number."""

    def read(self, steps: Steps, lines: Sequence[str], times: Sequence[float]) -> None:
        """Append the steps in `lines` to `steps`.

        This is the hot path of a long run. So it works on whole columns with `map`, and has no loop over lines.
        """
        text = "".join(lines)
        if "\x1b" in text or "\r" in text:
            lines, times = _without_terminal_codes(lines, times)
        matches = list(map(self._pattern.search, lines))
        rows = list(map(re.Match.groups, filter(None, matches)))
        row_times = list(compress(times, matches))
        if rows and not self._append(steps, rows, row_times):
            # At least one row is bad. Try each by itself, to keep the good ones.
            for row, at in zip(rows, row_times, strict=True):
                self._append(steps, [row], [at])

    def _append(self, steps: Steps, rows: Sequence[_Row], times: Sequence[float]) -> bool:
        """Append all the rows. If one holds something that is not a usable number, append none and return False."""
        logs_seconds = "seconds" in self._groups
        try:
            numbers = list(map(int, self._column("step", rows)))
            seconds = list(map(float, self._column("seconds", rows))) if logs_seconds else []
            losses = _floats(self._column("loss", rows))
            tokens = _floats(self._column("tokens_per_s", rows))
            tflops = _floats(self._column("tflops_per_s", rows))
        except (ValueError, TypeError):
            return False
        if max(map(abs, numbers)) >= _LARGEST:
            return False
        if not logs_seconds:
            for number, at in zip(numbers, times, strict=True):
                seconds.append(self._seconds_since_previous(steps.attempt, number, at))
        elif not (min(seconds) >= 0 and sum(seconds) < _LARGEST):  # Written this way, the test also refuses NaN.
            return False
        steps.step.extend(numbers)
        steps.at.extend(times)
        steps.seconds.extend(seconds)
        steps.loss.extend(losses)
        steps.tokens.extend(tokens)
        steps.tflops.extend(tflops)
        return True

    def _column(self, group: str, rows: Sequence[_Row]) -> list[Any]:
        """Return what a named group matched in each row, or all None if the pattern has no such group."""
        if group not in self._groups:
            return [None] * len(rows)
        return list(map(itemgetter(self._groups[group] - 1), rows))

    def _seconds_since_previous(self, attempt: int, step: int, at: float) -> float:
        """Return the time per step since the previous one. If that is unknown return 0, so the step is not timed."""
        if attempt not in self._previous:
            self._previous = {attempt: (step, at)}
            return 0.0
        previous_step, previous_at = self._previous[attempt]
        if step <= previous_step:
            return 0.0
        self._previous[attempt] = (step, at)
        return max(at - previous_at, 0) / (step - previous_step)


def _without_terminal_codes(lines: Sequence[str], times: Sequence[float]) -> tuple[list[str], list[float]]:
    """Remove colours, and split lines at carriage returns. Return the new lines, and a time for each."""
    plain_lines: list[str] = []
    plain_times: list[float] = []
    for line, at in zip(lines, times, strict=True):
        for piece in _COLOUR.sub("", line).split("\r"):
            plain_lines.append(piece)
            plain_times.append(at)
    return plain_lines, plain_times


def _floats(texts: Sequence[Any]) -> list[float | None]:
    if all(texts):
        return list(map(float, texts))
    return [float(text) if text else None for text in texts]
