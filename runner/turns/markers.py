"""Read the lines by which the pods say where a turn begins and ends. in_pod.py prints them."""

import base64
import json
import zlib
from dataclasses import dataclass, fields
from typing import Literal

from runner.names import digest


@dataclass(frozen=True)
class Marker:
    kind: Literal["begin", "exit", "end", "no_python"]
    turn: int = 0
    """Turns are counted from 0."""

    # These are about a process that failed.
    rank: int = 0
    code: int | None = None
    """It is None if the process was still running, and was stopped."""
    at: float = 0
    tail: str = ""

    # These are about the end of a turn.
    outcome: Literal["succeeded", "failed", "timed_out"] = "failed"
    is_last: bool = False
    """A process could not be killed, so the pods run no further turn."""

    def last_lines(self) -> tuple[list[str], list[float]]:
        """Return the failed process's last lines, and their times."""
        timed_lines = json.loads(zlib.decompress(base64.b64decode(self.tail)))
        return [text for _, text in timed_lines], [at for at, _ in timed_lines]


def marker_start(workload_name: str) -> str:
    """Return the text with which each marker of this workload begins. Its trainers are never given it."""
    return f"[slicebench {digest(f'markers of {workload_name}', 16)}] "


def read_marker(line: str, start: str) -> Marker | None:
    """Return the marker, or None if the line is not a whole one."""
    if not line.startswith(start):
        return None
    try:
        details = json.loads(line.removeprefix(start))
        return Marker(**{entry.name: details[entry.name] for entry in fields(Marker) if entry.name in details})
    except (ValueError, TypeError):
        return None
