"""A back end reports on its workloads with these events.

Times are seconds since the epoch, and attempts count from 0. A `source` is a role and a rank, such as trainer-0 or
worker-17.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

LEAD = "trainer-0"
"""The lead is the first trainer process. Its output is the one that is read, and its steps are measured."""
TAIL_LINES = 200
LONGEST_LINE = 16_384
STILL_RUNNING = "StillRunning"
"""This is the reason of a process that had printed its error, but had not yet exited when the others lost it."""

StoredCursor = dict[str, Any]
"""This says how far a workload's events have been read. Only the back end that made it knows its keys."""

WaitKind = Literal["queued", "starting", "blocked", "no_image"]
"""These are the ways in which a workload can wait.

- queued: it holds nothing, since it has neither quota nor a node.
- starting: it holds something, but it shows no fault while it has chips. An image may be on its way.
- blocked: it has chips, and one of its pods cannot be placed. Or a pod that has its node cannot start.
- no_image: a pod cannot pull its image.
"""


@dataclass(frozen=True)
class Waiting:
    """The workload is not running yet, or it is between two attempts."""

    workload: str
    reason: str
    kind: WaitKind = "queued"


@dataclass(frozen=True)
class Finishing:
    """The attempt's trainers have finished, or one has failed. Its end follows once the cluster has noticed that."""

    workload: str
    holds_chips: bool


@dataclass(frozen=True)
class Started:
    """The attempt's first process runs. This comes again when more nodes or images become known."""

    workload: str
    attempt: int
    at: float
    nodes: tuple[str, ...] = ()
    images: dict[str, str] = field(default_factory=dict)
    """This has the digest of each role's image."""
    type: Literal["started"] = "started"


@dataclass(frozen=True)
class Output:
    """A process wrote these lines at these times. They are whole, and have no line ends."""

    workload: str
    attempt: int
    source: str
    lines: list[str]
    times: list[float]


@dataclass(frozen=True)
class Gap:
    """Output was written that can no longer be read."""

    workload: str
    attempt: int
    at: float
    source: str
    type: Literal["gap"] = "gap"


@dataclass(frozen=True)
class Unreadable:
    """The lead's output cannot be read for now. A `reason` of None means that it can be read again."""

    workload: str
    reason: str | None


@dataclass(frozen=True)
class Exited:
    """A process failed, or its pod was taken away. A signal N is exit code 128 + N."""

    workload: str
    attempt: int
    at: float
    source: str
    exit_code: int | None
    reason: str = ""
    """Examples are OOMKilled and Evicted."""
    tail: tuple[str, ...] = ()
    """These are its last lines. Where much came after its error, the lines around that take the place of most."""
    type: Literal["exited"] = "exited"
    error_at: float | None = None
    """It printed a fault of its own at this time. A process may hang for minutes after that."""


@dataclass(frozen=True)
class Interrupted:
    """The attempt is over and another will follow. Only a restart spends one of `max_restarts`."""

    workload: str
    attempt: int
    at: float
    kind: Literal["restart", "preemption"]
    message: str = ""
    type: Literal["interrupted"] = "interrupted"


@dataclass(frozen=True)
class Ended:
    """This is a workload's last event. All of its output that can be read comes before it."""

    workload: str
    at: float
    outcome: Literal["succeeded", "failed", "timed_out", "stopped", "lost"]
    message: str = ""
    type: Literal["ended"] = "ended"


@dataclass(frozen=True)
class Bookmark:
    """Following from `cursor` gives just the events that come after this one."""

    workload: str
    cursor: StoredCursor


@dataclass(frozen=True)
class Outage:
    """The back end cannot see its workloads. A `reason` of None means that it can see them again."""

    reason: str | None


WorkloadEvent = Waiting | Finishing | Started | Output | Gap | Unreadable | Exited | Interrupted | Ended | Bookmark
Event = WorkloadEvent | Outage
