"""Keep what is known of one trial so far, in bounded memory. A tally is fed live, or from the stored chunks."""

import heapq
import operator
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from benchmarks.measure.compile_cache import add_lookups
from benchmarks.measure.failures import Failures
from benchmarks.measure.log_lines import is_timed_by_lines
from benchmarks.measure.losses import Losses, first_bad_loss
from benchmarks.measure.metrics import Metrics
from benchmarks.measure.rows import Rows, Step
from benchmarks.measure.step_counter import Replay, StepCounter
from benchmarks.measure.streaming import StepSet
from benchmarks.measure.timing import Timing
from benchmarks.spec.variant import Variant
from benchmarks.store.artifact import Listing
from benchmarks.store.records import Chunk, Decision, Mark, MarkKind, Steps, TrialEvent
from benchmarks.store.runs import StoredTrial
from benchmarks.trainers.registry import trainer_of
from runner.events import LEAD, TAIL_LINES, Ended, Exited, Gap, Interrupted, Started, StoredCursor

_MOST_PAUSES = 1000
_SHORTEST_PAUSE_S = 0.1
CLOCK_SLACK_S = 2
"""A kubelet's times are whole seconds, and its clock is not ours."""
_REPORTING_S = 60
"""How long it may take, after the grace period, until an exit is reported."""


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
    counter: StepCounter = field(default_factory=StepCounter)
    previous: Step | None = None
    """The step whose line came last, even if it was a replay. The wait for the next step begins there."""
    step_seconds: float = 0
    """The sum of the times that the trainer logged for its steps."""
    exits: list[Exited] = field(default_factory=list)
    """These are kept without their last lines, to save memory."""
    marks: list[Mark] = field(default_factory=list)

    @property
    def seen(self) -> StepSet:
        return self.counter.seen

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
        wanted = variant.settings.steps
        self.attempts: defaultdict[int, Attempt] = defaultdict(lambda: Attempt(counter=StepCounter(wanted)))
        self.steps = StepSet()
        self.is_timed_by_lines = is_timed_by_lines(variant)
        self.timing = Timing(variant, self.is_timed_by_lines)
        self.losses = Losses()
        self.metrics = Metrics(variant)
        self.devices: int | None = None
        """The fewest JAX devices that any attempt logged."""
        self.has_made_its_steps = False
        """Whether a trainer that does not stop by itself has come as far as the recipe asks."""
        self.first_surplus_step: int | None = None
        """The first step that such a trainer made beyond that, while it was being stopped."""
        self.last_lines: deque[str] = deque(maxlen=TAIL_LINES)
        """The end of the first process's output."""
        self.pauses: list[Pause] = []
        """The longest waits for a step, as a heap with the shortest of them first."""
        self.first_bad_loss: Step | None = None
        self.failures = Failures(variant, self.is_injected)
        self.decision: Decision | None = None
        self.ended: Ended | None = None
        self.marks: list[Mark] = []
        self.gaps = 0
        self.nodes: dict[str, None] = {}
        self.images: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        self.cache_lookups: dict[str, bool] = {}
        """Whether each program hit the compile cache before the first step, by the program's name."""
        self.cache_error: str | None = None
        self.listing: Listing | None = None
        self.cursor: StoredCursor | None = None
        self.log_characters = 0
        self._step_limit = None if trainer_of(variant).stops_by_itself else variant.settings.steps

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

    def messages(self, kind: MarkKind) -> tuple[str, ...]:
        """Return the message of each of the trial's marks of this kind."""
        return tuple(mark.message for mark in self.marks if mark.kind == kind)

    def add_chunk(self, chunk: Chunk) -> None:
        for steps in chunk.steps:
            self.add_steps(steps)
        for readings in chunk.readings:
            self.metrics.add(readings)
        for log in chunk.logs:
            if log.source == LEAD:
                self.last_lines.extend(log.lines[-TAIL_LINES:])
        self.add_devices(chunk.devices)
        for event in chunk.happenings:
            self.add(event)
        self.versions |= chunk.versions
        add_lookups(self.cache_lookups, chunk.cache_lookups)
        self.cache_error = self.cache_error or chunk.cache_error
        self.listing = chunk.listing or self.listing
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
                for number, attempt in sorted(self.attempts.items()):
                    self._add_sorted_out(number, attempt.counter.close())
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
        rows = Rows.of(steps, start)
        if self._step_limit:
            rows = self._within_limit(rows, self._step_limit)
        if rows:
            self.first_bad_loss = self.first_bad_loss or first_bad_loss(rows)
            self._add_sorted_out(steps.attempt, self.attempts[steps.attempt].counter.sort_out(rows))

    def add_devices(self, devices: int | None) -> None:
        if devices is not None:
            self.devices = min(devices, self.devices or devices)

    def follows_from(self, mark: Mark, exited: Exited) -> bool:
        """Return whether what the loop did at `mark` explains this exit."""
        latest_s = self.variant.settings.grace_period + _REPORTING_S
        return mark.attempt == exited.attempt and -CLOCK_SLACK_S <= exited.at - mark.at <= latest_s

    def is_injected(self, exited: Exited) -> bool:
        """Return whether the loop caused this exit, by a disruption or by restarting a stalled trainer."""
        marks = self.attempts[exited.attempt].marks
        return any(mark.kind in ("disrupting", "stall") and self.follows_from(mark, exited) for mark in marks)

    def _add_exit(self, exited: Exited) -> None:
        self.attempts[exited.attempt].exits.append(replace(exited, tail=()))
        self.failures.add(exited)

    def _within_limit(self, rows: Rows, wanted: int) -> Rows:
        """Drop the steps that a trainer makes while it is being stopped, so that every trial ends at the same one."""
        first = self.first_step
        first_number = first.number if first else rows.step[0]
        if self.gaps:
            first_number = min(first_number, 1)
        last_number = first_number + wanted - 1
        if max(rows.step) >= last_number:
            self.has_made_its_steps = True
        if self.first_surplus_step is None:
            self.first_surplus_step = next((number for number in rows.step if number > last_number), None)
        return rows[[row for row, number in enumerate(rows.step) if number <= last_number]]

    def _add_sorted_out(self, number: int, pieces: Iterable[Rows | Replay]) -> None:
        for piece in pieces:
            if isinstance(piece, Replay):
                self._keep_pause(pause_before(piece, number))
                self.attempts[number].previous = piece.last
            else:
                self._add_new_steps(number, piece)

    def _add_new_steps(self, number: int, rows: Rows) -> None:
        attempt = self.attempts[number]
        previous = attempt.previous or rows.step_in(0)
        rows.wait = list(map(operator.sub, rows.at, [previous.at, *rows.at]))
        rows.stride = list(map(operator.sub, rows.step, [previous.number, *rows.step]))
        if rows.stride[0] <= 0:
            rows.stride[0] = 0
            rows.wait[0] = 0
        if self.is_timed_by_lines:
            rows.wait = [max(wait_s, 0) for wait_s in rows.wait]
            rows.seconds = [wait_s / (stride or 1) for wait_s, stride in zip(rows.wait, rows.stride, strict=True)]

        self.steps.add_all(rows.step)
        attempt.first = attempt.first or rows.step_in(0)
        attempt.last = rows.step_in(-1)
        attempt.previous = attempt.last
        attempt.step_seconds += sum(rows.seconds)
        self._find_pauses(number, rows)
        self.losses.add(rows)
        self.timing.add(number, rows, self._resumed_at(number, attempt.first))
        if self._step_limit and len(self.steps) >= self._step_limit:
            self.has_made_its_steps = True

    def _resumed_at(self, number: int, first: Step) -> int:
        """Return the step at which attempt `number` resumed from a checkpoint, or 0 if it began anew."""
        if number == 0 and self.gaps:
            return 0  # The start of the log was lost, so the first step that we saw is not where it began.
        # Step 1 is the start for a trainer that counts from 1. For any other it follows the checkpoint of step 0.
        if first.number > 1 or 0 in self.steps:
            return first.number
        return 0

    def _find_pauses(self, number: int, rows: Rows) -> None:
        shortest_kept_s = self.pauses[0].length_s if len(self.pauses) == _MOST_PAUSES else _SHORTEST_PAUSE_S
        if max(rows.wait) < shortest_kept_s:
            return
        long_rows = [row for row, wait_s in enumerate(rows.wait) if wait_s >= shortest_kept_s]
        for row in long_rows:
            self._keep_pause(Pause(rows.wait[row], rows.at[row], number, rows.seconds[row]))

    def _keep_pause(self, pause: Pause) -> None:
        if len(self.pauses) < _MOST_PAUSES:
            heapq.heappush(self.pauses, pause)
        else:
            heapq.heappushpop(self.pauses, pause)


def pause_before(rewind: Replay, attempt: int) -> Pause:
    """Return the wait for a rewind's first step. That step is in no sum of steps, so a usual one stands for it."""
    return Pause(rewind.first.at - rewind.before.at, rewind.first.at, attempt, rewind.before.seconds)


def characters_in(lines: Sequence[str]) -> int:
    """Return the size of the lines, counting a line break after each."""
    return sum(map(len, lines)) + len(lines)
