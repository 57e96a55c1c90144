"""Notice what the rotation of a log has taken. Nothing here does I/O.

Every 10 s the kubelet starts a new file for each log that has passed 10 MiB, and it serves only the newest file. A
stream that it is serving goes on to the end of the old file, and then to the newest one. Nothing marks either place.
"""

import re

from runner.kubernetes.log_lines import Lines

_SHORTEST_SKIP_S = 5
"""A file that was skipped spans at least the time between two of the kubelet's checks. This is half of that."""
_FEWEST_BYTES_LOST = 4 << 20
_LONGEST_SILENT_START_S = 600
_LINES_OF_A_HEAD = 500


class Jumps:
    """Finds the places in one stream where the kubelet may have skipped a file, or begun the same file again."""

    def __init__(self) -> None:
        self.skips: list[float] = []
        """The time of the line before each jump in the latest lines."""
        self._last_at: float | None = None
        self._first_stamps: set[str] = set()
        """The stamps of the lines after the jumps. Each may be the first of a file."""

    def add(self, lines: Lines, waited_s: float) -> int | None:
        """Take in the stream's next lines. Return the index of the line at which a file begins again, if one does.

        That happens after a skip, because the kubelet opens the newest file once for each rotation. A pause that we
        waited through is no jump: we were not behind then, so the kubelet had nothing to skip.
        """
        self.skips = []
        previous_at = self._last_at or lines.times[0]
        for index, at in enumerate(lines.times):
            if at < previous_at and lines.stamps[index] in self._first_stamps:
                return index
            if at - previous_at >= _SHORTEST_SKIP_S + (0 if index else waited_s):
                self._first_stamps.add(lines.stamps[index])
                self.skips.append(previous_at)
            previous_at = at
        self._last_at = previous_at
        return None


class Head:
    """Judges from a log's first lines whether its beginning was rotated away before we first read it."""

    def __init__(self, step_pattern: str | None, started_at: float) -> None:
        self._pattern = re.compile(step_pattern) if step_pattern else None
        self._started_at = started_at
        self._texts: list[str] = []
        self._times: list[float] = []

    @property
    def is_empty(self) -> bool:
        return not self._texts

    @property
    def is_full(self) -> bool:
        return len(self._texts) >= _LINES_OF_A_HEAD

    def add(self, lines: Lines) -> None:
        self._texts += lines.texts[:_LINES_OF_A_HEAD]
        self._times += lines.times[:_LINES_OF_A_HEAD]

    def is_lost(self) -> bool:
        """Return whether the log begins in mid-training, where a trainer that resumed from a checkpoint could not."""
        silent_s = self._times[0] - self._started_at
        steps = self._steps()
        if not steps or steps[0][1] <= 1:
            return False
        first_index, first_number = steps[0]
        last_index, last_number = steps[-1]
        if silent_s > _LONGEST_SILENT_START_S:
            return True
        if last_number <= first_number:
            return first_index == 0 and silent_s > _SHORTEST_SKIP_S and first_number > _LINES_OF_A_HEAD
        # At the log's own pace, would the earlier steps have filled a file, and was there time for them?
        share = first_number / (last_number - first_number)
        earlier_bytes = share * sum(len(text) + 40 for text in self._texts[first_index:last_index])
        earlier_s = share * (self._times[last_index] - self._times[first_index])
        begins_with_steps = first_index <= 1 + 2 * (last_index - first_index) / (len(steps) - 1)
        # The pace may have changed. A log with no lines of start-up gets more benefit of that doubt.
        slack = 50 if begins_with_steps else 2
        return earlier_bytes > _FEWEST_BYTES_LOST and earlier_s < slack * silent_s

    def _steps(self) -> list[tuple[int, int]]:
        """Return the index and the number of each step's line."""
        if not self._pattern or "step" not in self._pattern.groupindex:
            return []
        steps = []
        for index, text in enumerate(self._texts):
            match = self._pattern.search(text)
            if match and (match["step"] or "").isdecimal() and len(match["step"]) < 16:
                steps.append((index, int(match["step"])))
        return steps
