"""Read steps from the lines that a trainer prints."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress
from operator import itemgetter
from typing import Any

from benchmarks.spec.variant import Variant
from benchmarks.store.records import Steps
from benchmarks.trainers.registry import trainer_of

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LARGEST = 1e15  # A step or a time above this is garbage, and would overflow sums.

_Row = Sequence[Any]
"""The groups of one line that matched the pattern: each is a text, or None."""


def step_pattern_of(variant: Variant) -> str:
    return variant.settings.step_pattern or trainer_of(variant).step_pattern


def is_timed_by_lines(variant: Variant) -> bool:
    """Return whether the variant's log has no seconds, so that a step is timed by when its line arrived."""
    return "seconds" not in re.compile(step_pattern_of(variant)).groupindex


class StepReader:
    """Finds steps in lines with a pattern. If the pattern has no `seconds`, a step is timed by when it was logged."""

    def __init__(self, pattern: str, untimed_lines: Mapping[str, str] | None = None) -> None:
        """`untimed_lines` has a pattern for each reason that a line can give for its step not being steady."""
        self._untimed_lines = {reason: re.compile(marker) for reason, marker in (untimed_lines or {}).items()}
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
            lines, times = without_terminal_codes(lines, times)
        matches = list(map(self._pattern.search, lines))
        rows = list(map(re.Match.groups, filter(None, matches)))
        if not rows:
            return
        row_times = list(compress(times, matches))
        step_lines = list(compress(lines, matches))
        text = "\n".join(step_lines)
        markers = {reason: marker for reason, marker in self._untimed_lines.items() if marker.search(text)}
        if not markers and self._append(steps, rows, row_times, needs_seconds=True):
            return
        # At least one row is bad or not steady. Take each by itself, to keep the good ones.
        for row, at, line in zip(rows, row_times, step_lines, strict=True):
            reason = next((reason for reason, marker in markers.items() if marker.search(line)), None)
            if self._append(steps, [row], [at], needs_seconds=reason is None) and reason:
                steps.untimed.setdefault(reason, []).append(len(steps.step) - 1)

    def split_at(self, step: int, lines: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the lines that come before the line of this step, and the others."""
        plain_lines, _ = without_terminal_codes(lines, [0] * len(lines))
        for position, line in enumerate(plain_lines):
            found = self._pattern.search(line)
            number = found["step"] if found else None
            if number and number.strip().isdecimal() and int(number) == step:
                return plain_lines[:position], plain_lines[position:]
        return plain_lines, []

    def _append(self, steps: Steps, rows: Sequence[_Row], times: Sequence[float], needs_seconds: bool) -> bool:
        """Append all the rows. If one holds something that is not a usable number, append none and return False."""
        logs_seconds = "seconds" in self._groups
        seconds_texts = self._column("seconds", rows)
        if not needs_seconds:
            seconds_texts = [text or "0" for text in seconds_texts]
        try:
            numbers = list(map(int, self._column("step", rows)))
            seconds = list(map(float, seconds_texts)) if logs_seconds else []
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


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def without_terminal_codes(lines: Sequence[str], times: Sequence[float]) -> tuple[list[str], list[float]]:
    """Remove colours, and split lines at carriage returns. Return the new lines, and a time for each."""
    plain_lines: list[str] = []
    plain_times: list[float] = []
    for line, at in zip(lines, times, strict=True):
        for piece in without_colours(line).split("\r"):
            plain_lines.append(piece)
            plain_times.append(at)
    return plain_lines, plain_times


def _floats(texts: Sequence[Any]) -> list[float | None]:
    if all(texts):
        return list(map(float, texts))
    return [float(text) if text else None for text in texts]
