"""What is known of one trial so far, in bounded memory. It is fed live, or from the trial's stored chunks."""

import heapq
import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from benchmarks.measure.streaming import Sample, StepSet
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Chunk, Decision, Mark, Steps, TrialEvent
from benchmarks.store.runs import StoredTrial
from benchmarks.trainers.registry import trainer_of
from runner.events import Cursor, Ended, Exited, Gap, Interrupted, Started

_MOST_PAUSES = 1000
_SHORTEST_PAUSE_S = 0.1
CLOCK_SLACK_S = 2
"""A kubelet's times are whole seconds, and its clock is not ours."""
_REPORTING_S = 60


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
    started: float | None = None
    interrupted: Interrupted | None = None
    first: Step | None = None
    last: Step | None = None
    seen: StepSet = field(default_factory=StepSet)
    step_seconds: float = 0
    """Summed over its steps."""
    exits: list[Exited] = field(default_factory=list)
    """Without their tails."""
    marks: list[Mark] = field(default_factory=list)

    def marked(self, kind: str) -> list[Mark]:
        return [mark for mark in self.marks if mark.kind == kind]


class Tally:
    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.attempts: defaultdict[int, Attempt] = defaultdict(Attempt)
        self.steps = StepSet()
        self.seconds, self.tokens, self.tflops = Sample(), Sample(), Sample()
        self.slowest_step_s = 0.0
        self.pauses: list[Pause] = []
        """The longest ones, as a heap."""
        self.first_bad_loss: Step | None = None
        self.first_failure: Exited | None = None
        """One that the loop caused counts only while there is no other."""
        self.latest_failure: Exited | None = None
        """The first of the latest attempt that had any."""
        self.decision: Decision | None = None
        self.ended: Ended | None = None
        self.marks: list[Mark] = []
        self.gaps = 0
        self.nodes: dict[str, None] = {}
        self.images: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        self.cursor: Cursor | None = None
        self.log_characters = 0
        self._untimed = trainer_of(variant).untimed_steps(variant)

    @classmethod
    def replayed(cls, variant: Variant, stored: StoredTrial) -> Self:
        tally = cls(variant)
        for chunk in stored.chunks():
            if chunk is None:
                tally.gaps += 1
            else:
                tally.add_chunk(chunk)
        return tally

    @property
    def attempt(self) -> int:
        return max(self.attempts, default=0)

    @property
    def in_order(self) -> list[Attempt]:
        return [attempt for _, attempt in sorted(self.attempts.items())]

    @property
    def started(self) -> float | None:
        return min((it.started for it in self.attempts.values() if it.started is not None), default=None)

    @property
    def first_step(self) -> Step | None:
        return next((it.first for it in self.in_order if it.first), None)

    @property
    def last_step(self) -> Step | None:
        return next((it.last for it in reversed(self.in_order) if it.last), None)

    def add_chunk(self, chunk: Chunk) -> None:
        for steps in chunk.steps:
            self.add_steps(steps)
        for happening in chunk.happenings:
            self.add(happening)
        self.versions |= chunk.versions
        self.cursor = chunk.cursor or self.cursor
        self.log_characters += sum(characters_in(log.lines) for log in chunk.logs)

    def add(self, happening: TrialEvent) -> None:
        match happening:
            case Started():
                attempt = self.attempts[happening.attempt]
                attempt.started = happening.at if attempt.started is None else min(happening.at, attempt.started)
                self.nodes |= dict.fromkeys(happening.nodes)
                self.images |= happening.images
            case Exited():
                self._add_exit(happening)
            case Interrupted():
                self.attempts[happening.attempt].interrupted = happening
            case Ended():
                self.ended = happening
            case Decision():
                self.decision = self.decision or happening
            case Mark():
                self.marks.append(happening)
                self.attempts[happening.attempt].marks.append(happening)
            case Gap():
                self.gaps += 1

    def add_steps(self, steps: Steps, start: int = 0) -> None:
        """Take in `steps` from row `start` on. A step that an attempt reports twice counts once."""
        numbers = steps.step[start:]
        if not numbers:
            return
        attempt, low, high = self.attempts[steps.attempt], numbers[0], numbers[0] + len(numbers)
        warmup = max(self.variant.settings.warmup_steps - len(attempt.seen), 0)
        if numbers == list(range(low, high)) and not attempt.seen.overlaps(low, high):
            attempt.seen.add(low, high)
            self.steps.add(low, high)
            new = _rows(steps, slice(start, None))
        else:
            new = _rows(steps, [row for row, it in enumerate(numbers, start) if attempt.seen.add(it, it + 1)])
            for number in new.step:
                self.steps.add(number, number + 1)
        if new.step:
            self._find_pauses(attempt, new)
            self._follow(attempt, new)
            self._time(new, warmup)

    def follows_from(self, mark: Mark, exited: Exited) -> bool:
        """Whether what the loop did at `mark` explains this exit."""
        latest_s = self.variant.settings.grace_period + _REPORTING_S
        return mark.attempt == exited.attempt and -CLOCK_SLACK_S <= exited.at - mark.at <= latest_s

    def is_injected(self, exited: Exited) -> bool:
        marks = self.attempts[exited.attempt].marks
        return any(mark.kind in ("disrupting", "stall") and self.follows_from(mark, exited) for mark in marks)

    def _add_exit(self, exited: Exited) -> None:
        self.attempts[exited.attempt].exits.append(replace(exited, tail=()))
        self.first_failure = min(
            self.first_failure or exited, exited, key=lambda it: (self.is_injected(it), _earliness(it))
        )
        self.latest_failure = min(self.latest_failure or exited, exited, key=lambda it: (-it.attempt, _earliness(it)))

    def _find_pauses(self, attempt: Attempt, new: Steps) -> None:
        waits = list(map(operator.sub, new.at, [attempt.last.at if attempt.last else new.at[0], *new.at]))
        least = self.pauses[0].length_s if len(self.pauses) == _MOST_PAUSES else _SHORTEST_PAUSE_S
        for row in [row for row, wait in enumerate(waits) if wait >= least] if max(waits) >= least else ():
            keep = heapq.heappush if len(self.pauses) < _MOST_PAUSES else heapq.heappushpop
            keep(self.pauses, Pause(waits[row], new.at[row], new.attempt, new.seconds[row]))

    def _follow(self, attempt: Attempt, new: Steps) -> None:
        def step(row: int) -> Step:
            return Step(new.step[row], new.at[row], new.seconds[row], new.loss[row])

        attempt.first, attempt.last = attempt.first or step(0), step(-1)
        attempt.step_seconds += sum(new.seconds)
        if not self.first_bad_loss and not math.isfinite(sum(filter(None, new.loss))):
            self.first_bad_loss = next(
                (step(row) for row, it in enumerate(new.loss) if not math.isfinite(it or 0)), None
            )

    def _time(self, new: Steps, warmup: int) -> None:
        if self._untimed:
            new = _rows(new, [row for row, it in enumerate(new.step) if row >= warmup and it not in self._untimed])
        elif warmup:
            new = _rows(new, slice(warmup, None))
        self.seconds.add(new.seconds)
        self.tokens.add(new.tokens)
        self.tflops.add(new.tflops)
        self.slowest_step_s = max(self.slowest_step_s, max(new.seconds, default=0))


def characters_in(lines: Sequence[str]) -> int:
    return sum(map(len, lines)) + len(lines)


def _rows(steps: Steps, rows: slice | list[int]) -> Steps:
    columns: list[list[Any]] = [steps.step, steps.at, steps.seconds, steps.loss, steps.tokens, steps.tflops]
    return Steps(steps.attempt, *(it[rows] if isinstance(rows, slice) else [it[row] for row in rows] for it in columns))


def _earliness(exited: Exited) -> tuple[int, float, bool]:
    # A kubelet's times are whole seconds. Within one, exit status 1 is most often a rank that lost its peer.
    return exited.attempt, exited.at, exited.exit_code == 1
