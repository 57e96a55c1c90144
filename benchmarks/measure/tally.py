"""Keep what is known of one trial so far, in bounded memory. A tally is fed live, or from the stored chunks."""

import heapq
import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from benchmarks.measure.streaming import Sample, StepSet
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Chunk, Decision, Mark, MarkKind, Steps, TrialEvent
from benchmarks.store.runs import StoredTrial
from benchmarks.trainers.registry import trainer_of
from runner.events import Ended, Exited, Gap, Interrupted, Started, StoredCursor

_MOST_PAUSES = 1000
_SHORTEST_PAUSE_S = 0.1
CLOCK_SLACK_S = 2
"""A kubelet's times are whole seconds, and its clock is not ours."""
_REPORTING_S = 60
"""How long it may take, after the grace period, until an exit is reported."""

_Earliness = tuple[int, float, bool]


@dataclass(frozen=True)
class Step:
    number: int
    at: float
    seconds: float
    loss: float | None


class Pause(NamedTuple):
    """The wait for one step."""

    length_s: float
    end: float
    attempt: int
    step_seconds: float
    """What the trainer logged for that step."""

    @property
    def start(self) -> float:
        return self.end - self.length_s


@dataclass
class Attempt:
    """One start of a trial's workload. Each restart or preemption begins another attempt."""

    started: float | None = None
    interrupted: Interrupted | None = None
    first: Step | None = None
    last: Step | None = None
    seen: StepSet = field(default_factory=StepSet)
    step_seconds: float = 0
    """The sum of the times that the trainer logged for its steps."""
    exits: list[Exited] = field(default_factory=list)
    """These are kept without their last lines, to save memory."""
    marks: list[Mark] = field(default_factory=list)

    @property
    def was_restarted(self) -> bool:
        """Whether it ended in a restart, as opposed to a preemption or the end of the trial."""
        return self.interrupted is not None and self.interrupted.kind == "restart"

    @property
    def fault_times(self) -> list[float]:
        """The times of its failed processes' exits, and of its interruption."""
        times = [exited.at for exited in self.exits]
        if self.interrupted:
            times.append(self.interrupted.at)
        return times

    def marked(self, kind: MarkKind) -> list[Mark]:
        return [mark for mark in self.marks if mark.kind == kind]


class Tally:
    """Adds up a trial's steps and events."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.attempts: defaultdict[int, Attempt] = defaultdict(Attempt)
        self.steps = StepSet()
        self.seconds = Sample()
        self.tokens = Sample()
        self.tflops = Sample()
        self.slowest_step_s = 0.0
        self.pauses: list[Pause] = []
        """The longest waits for a step, as a heap with the shortest of them first."""
        self.first_bad_loss: Step | None = None
        self.first_failure: Exited | None = None
        """The earliest failure. One that the loop caused counts only while there is no other."""
        self.latest_failure: Exited | None = None
        """The first failure of the latest attempt that had any."""
        self.decision: Decision | None = None
        self.ended: Ended | None = None
        self.marks: list[Mark] = []
        self.gaps = 0
        self.nodes: dict[str, None] = {}
        self.images: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        self.cursor: StoredCursor | None = None
        self.log_characters = 0
        self._untimed = trainer_of(variant).untimed_steps(variant)

    @classmethod
    def replayed(cls, variant: Variant, stored: StoredTrial) -> Self:
        """Return the tally of all that is stored of a trial. A chunk that cannot be read counts as a gap."""
        tally = cls(variant)
        for chunk in stored.chunks():
            if chunk is None:
                tally.gaps += 1
            else:
                tally.add_chunk(chunk)
        return tally

    @property
    def attempt(self) -> int:
        """The number of the latest attempt."""
        return max(self.attempts, default=0)

    @property
    def in_order(self) -> list[Attempt]:
        """The attempts, from the first to the latest."""
        return [attempt for _, attempt in sorted(self.attempts.items())]

    @property
    def started(self) -> float | None:
        times = [attempt.started for attempt in self.attempts.values() if attempt.started is not None]
        return min(times, default=None)

    @property
    def first_step(self) -> Step | None:
        for attempt in self.in_order:
            if attempt.first:
                return attempt.first
        return None

    @property
    def last_step(self) -> Step | None:
        for attempt in reversed(self.in_order):
            if attempt.last:
                return attempt.last
        return None

    def add_chunk(self, chunk: Chunk) -> None:
        for steps in chunk.steps:
            self.add_steps(steps)
        for event in chunk.happenings:
            self.add(event)
        self.versions |= chunk.versions
        self.cursor = chunk.cursor or self.cursor
        self.log_characters += sum(characters_in(log.lines) for log in chunk.logs)

    def add(self, event: TrialEvent) -> None:
        match event:
            case Started():
                attempt = self.attempts[event.attempt]
                if attempt.started is None or event.at < attempt.started:
                    attempt.started = event.at
                self.nodes |= dict.fromkeys(event.nodes)
                self.images |= event.images
            case Exited():
                self._add_exit(event)
            case Interrupted():
                self.attempts[event.attempt].interrupted = event
            case Ended():
                self.ended = event
            case Decision():
                self.decision = self.decision or event
            case Mark():
                self.marks.append(event)
                self.attempts[event.attempt].marks.append(event)
            case Gap():
                self.gaps += 1

    def add_steps(self, steps: Steps, start: int = 0) -> None:
        """Take in `steps` from row `start` on. A step that an attempt reports twice counts once."""
        if len(steps.step) <= start:
            return
        attempt = self.attempts[steps.attempt]
        warmup_left = max(self.variant.settings.warmup_steps - len(attempt.seen), 0)
        new = self._register_steps(attempt, steps, start)
        if new.step:
            self._find_pauses(attempt, new)
            self._advance(attempt, new)
            self._find_bad_loss(new)
            self._add_timings(new, warmup_left)

    def follows_from(self, mark: Mark, exited: Exited) -> bool:
        """Return whether what the loop did at `mark` explains this exit."""
        latest_s = self.variant.settings.grace_period + _REPORTING_S
        return mark.attempt == exited.attempt and -CLOCK_SLACK_S <= exited.at - mark.at <= latest_s

    def is_injected(self, exited: Exited) -> bool:
        """Return whether the loop caused this exit, by a disruption or by restarting a stalled trainer."""
        marks = self.attempts[exited.attempt].marks
        return any(mark.kind in ("disrupting", "stall") and self.follows_from(mark, exited) for mark in marks)

    def _add_exit(self, exited: Exited) -> None:
        def own_failures_first(failure: Exited) -> tuple[bool, _Earliness]:
            return self.is_injected(failure), _earliness(failure)

        def latest_attempt_first(failure: Exited) -> tuple[int, _Earliness]:
            return -failure.attempt, _earliness(failure)

        self.attempts[exited.attempt].exits.append(replace(exited, tail=()))
        self.first_failure = min(self.first_failure or exited, exited, key=own_failures_first)
        self.latest_failure = min(self.latest_failure or exited, exited, key=latest_attempt_first)

    def _register_steps(self, attempt: Attempt, steps: Steps, start: int) -> Steps:
        """Add the step numbers from row `start` on to the sets. Return the rows that are new to this attempt."""
        numbers = steps.step[start:]
        low = numbers[0]
        high = low + len(numbers)
        # Nearly always the numbers are consecutive and all new, and then they need no loop.
        if numbers == list(range(low, high)) and not attempt.seen.overlaps(low, high):
            attempt.seen.add(low, high)
            self.steps.add(low, high)
            return _rows(steps, slice(start, None))
        new_rows = []
        for row, number in enumerate(numbers, start):
            if attempt.seen.add(number, number + 1):
                self.steps.add(number, number + 1)
                new_rows.append(row)
        return _rows(steps, new_rows)

    def _find_pauses(self, attempt: Attempt, new: Steps) -> None:
        previous_at = attempt.last.at if attempt.last else new.at[0]
        waits = list(map(operator.sub, new.at, [previous_at, *new.at]))
        shortest_kept_s = self.pauses[0].length_s if len(self.pauses) == _MOST_PAUSES else _SHORTEST_PAUSE_S
        if max(waits) < shortest_kept_s:
            return
        long_rows = [row for row, wait_s in enumerate(waits) if wait_s >= shortest_kept_s]
        for row in long_rows:
            pause = Pause(waits[row], new.at[row], new.attempt, new.seconds[row])
            if len(self.pauses) < _MOST_PAUSES:
                heapq.heappush(self.pauses, pause)
            else:
                heapq.heappushpop(self.pauses, pause)

    def _advance(self, attempt: Attempt, new: Steps) -> None:
        if attempt.first is None:
            attempt.first = _step_in(new, 0)
        attempt.last = _step_in(new, -1)
        attempt.step_seconds += sum(new.seconds)

    def _find_bad_loss(self, new: Steps) -> None:
        # If the sum is finite then so is every loss, and a sum is much quicker than a loop.
        if self.first_bad_loss or math.isfinite(sum(filter(None, new.loss))):
            return
        for row, loss in enumerate(new.loss):
            if loss is not None and not math.isfinite(loss):
                self.first_bad_loss = _step_in(new, row)
                return

    def _add_timings(self, new: Steps, warmup_left: int) -> None:
        """Add the steps to the samples, except warm-up steps and those that the trainer says not to time."""
        timed = new
        if warmup_left:
            timed = _rows(timed, slice(warmup_left, None))
        if self._untimed:
            timed = _rows(timed, [row for row, number in enumerate(timed.step) if number not in self._untimed])
        self.seconds.add(timed.seconds)
        self.tokens.add(timed.tokens)
        self.tflops.add(timed.tflops)
        self.slowest_step_s = max(self.slowest_step_s, max(timed.seconds, default=0))


def characters_in(lines: Sequence[str]) -> int:
    """Return the size of the lines, counting a line break after each."""
    return sum(map(len, lines)) + len(lines)


def _step_in(steps: Steps, row: int) -> Step:
    return Step(steps.step[row], steps.at[row], steps.seconds[row], steps.loss[row])


def _rows(steps: Steps, rows: slice | list[int]) -> Steps:
    """Return a copy of `steps` that has only the given rows."""
    columns: list[list[Any]] = [steps.step, steps.at, steps.seconds, steps.loss, steps.tokens, steps.tflops]
    chosen = []
    for column in columns:
        if isinstance(rows, slice):
            chosen.append(column[rows])
        else:
            chosen.append([column[row] for row in rows])
    return Steps(steps.attempt, *chosen)


def _earliness(exited: Exited) -> _Earliness:
    """Return a key that sorts exits from the earliest to the latest."""
    # A kubelet's times are whole seconds. Within one second, exit status 1 is most often a rank that lost its peer.
    return exited.attempt, exited.at, exited.exit_code == 1
