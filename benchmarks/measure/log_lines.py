"""Read steps from the lines that a trainer prints."""

import re
from collections.abc import Sequence
from itertools import chain, compress
from operator import itemgetter
from typing import Any

from benchmarks.spec.recipe import STEP_GROUPS
from benchmarks.store.records import Steps

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LARGEST = 1e15  # a step or a time past this is garbage, and would overflow sums

_Columns = tuple[list[int], list[float], list[float | None], list[float | None], list[float | None]]


class StepReader:
    """A pattern without `seconds` times each step by when its line was written."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)
        self._previous: dict[int, tuple[int, float]] = {}

    def read(self, steps: Steps, lines: Sequence[str], times: Sequence[float]) -> None:
        """Append to `steps`. This is the hot path of a long run, so it works on columns and not on lines."""
        text = "".join(lines)
        if "\x1b" in text or "\r" in text:
            parts = [_COLOUR.sub("", line).split("\r") for line in lines]
            lines = list(chain.from_iterable(parts))
            times = [at for at, pieces in zip(times, parts, strict=True) for _ in pieces]
        matches = list(map(self._pattern.search, lines))
        rows, times = list(map(re.Match.groups, filter(None, matches))), list(compress(times, matches))
        if rows and not self._append(steps, rows, times):
            for row, at in zip(rows, times, strict=True):
                self._append(steps, [row], [at])

    def _append(self, steps: Steps, rows: Sequence[Sequence[str | None]], times: Sequence[float]) -> bool:
        """All of them, or none if one holds something that is no number."""
        try:
            numbers, seconds, losses, tokens, tflops = self._columns(rows)
        except (ValueError, TypeError):
            return False
        if not (max(map(abs, numbers)) < _LARGEST and min(seconds) >= 0 and sum(seconds) < _LARGEST):
            return False
        if "seconds" not in self._pattern.groupindex:
            seconds = [self._since_previous(steps.attempt, *step) for step in zip(numbers, times, strict=True)]
        steps.step.extend(numbers)
        steps.at.extend(times)
        steps.seconds.extend(seconds)
        steps.loss.extend(losses)
        steps.tokens.extend(tokens)
        steps.tflops.extend(tflops)
        return True

    def _columns(self, rows: Sequence[Sequence[Any]]) -> _Columns:
        groups = self._pattern.groupindex
        absent: list[Any] = [None] * len(rows)
        numbers, seconds, losses, tokens, tflops = (
            list(map(itemgetter(groups[name] - 1), rows)) if name in groups else absent for name in STEP_GROUPS
        )
        durations = list(map(float, seconds)) if "seconds" in groups else [0.0]
        return list(map(int, numbers)), durations, _floats(losses), _floats(tokens), _floats(tflops)

    def _since_previous(self, attempt: int, step: int, at: float) -> float:
        """0 where it is unknown, which counts the step without timing it."""
        last_step, last_at = self._previous.get(attempt, (step, at))
        if step > last_step or attempt not in self._previous:
            self._previous = {attempt: (step, at)}
        return max(at - last_at, 0) / (step - last_step) if step > last_step else 0.0


def _floats(texts: Sequence[Any]) -> list[float | None]:
    return list(map(float, texts)) if all(texts) else [float(text) if text else None for text in texts]
