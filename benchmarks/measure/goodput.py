"""Work out where a trial's time went, from its first start to its end: into steps that were kept, or into badput."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple, get_args

from benchmarks.measure.recoveries import recoveries
from benchmarks.measure.tally import Attempt, Pause, Tally
from benchmarks.store.records import Badput, Span

Kind = Literal["training"] | Badput

_MOST_SPANS = 200


@dataclass(frozen=True)
class Account:
    """Says how a trial's time was spent. The fields have the meanings that they have in a Summary."""

    goodput: float | None = None
    badput_s: dict[Badput, float] = field(default_factory=dict)
    timeline: tuple[Span, ...] = ()
    repeated_steps: int = 0


class _Ledger:
    """Books each moment once and in order, so the parts add up whatever the clocks of pods and trainers say."""

    def __init__(self, start: float, end: float) -> None:
        self.now = start
        """All time before this has been booked."""
        self._end = end
        self.seconds: dict[Kind, float] = defaultdict(float)
        self.spans: list[Span] = []

    def book(self, until: float, kind: Kind, share: float = 1) -> None:
        """Book the time from `now` to `until`. Only `share` of it goes to `kind`, and the rest passed between steps."""
        start = self.now
        until = min(until, self._end)
        if until <= start:
            return
        self.seconds[kind] += (until - start) * share
        self.seconds["other"] += (until - start) * (1 - share)
        self.now = until
        _extend(self.spans, start, until, kind)


class _Break(NamedTuple):
    """A time in which an attempt stood still, and after which it went on."""

    start: float
    end: float
    kind: Kind


@dataclass(frozen=True)
class _Training:
    """Places an attempt's steps on the wall clock."""

    start: float
    end: float
    steps: int
    kept: int
    """How many of the steps no later attempt had to make again."""
    step_s: float
    breaks: Sequence[_Break]


def account_of(tally: Tally) -> Account:
    """Return where the trial's time went. For a trial that is still going, count up to its last sign of life."""
    start = tally.started
    end = tally.ended.at if tally.ended else last_heard(tally)
    if start is None or end is None or end <= start:
        return Account()
    ledger = _Ledger(start, end)
    trainings = _trainings(tally)
    _book_attempts(ledger, tally, trainings, end)
    badput_s: dict[Badput, float] = {}
    for kind in get_args(Badput):
        seconds = round(ledger.seconds[kind], 6)
        if seconds:
            badput_s[kind] = seconds
    spans = ledger.spans
    if len(spans) > _MOST_SPANS:
        spans = _coarse(spans)
    repeated_steps = sum(training.steps - training.kept for training in trainings.values())
    for attempt in tally.attempts.values():
        repeated_steps += sum(rewind.steps for rewind in attempt.counter.rewinds)
    return Account(
        goodput=min(round(ledger.seconds["training"] / (end - start), 9), 1.0),
        badput_s=badput_s,
        timeline=tuple(spans),
        repeated_steps=repeated_steps,
    )


def last_heard(tally: Tally) -> float | None:
    """Return the time of the latest thing that is known to have happened in any attempt."""
    times = []
    for attempt in tally.attempts.values():
        if attempt.started is not None:
            times.append(attempt.started)
        if attempt.last:
            times.append(attempt.last.at)
        times += attempt.fault_times
        times += [mark.at for mark in attempt.marks]
    return max(times, default=None)


def _book_attempts(ledger: _Ledger, tally: Tally, trainings: Mapping[int, _Training], end: float) -> None:
    latest_number = tally.attempt
    kind_between_attempts: Kind = "startup"
    for number, attempt in sorted(tally.attempts.items()):
        if attempt.started is not None:
            ledger.book(attempt.started, kind_between_attempts)
        training = trainings.get(number)
        if training:
            ledger.book(training.start, "startup")
            _book_training(ledger, training)
        stalls = attempt.marked("stall")
        if stalls:
            ledger.book(stalls[-1].at, "stall")
        elif not training and attempt.started is not None:
            # An attempt that made no step was starting up until it failed, or until the trial ended.
            if attempt.fault_times:
                ledger.book(min(attempt.fault_times), "startup")
            elif number == latest_number:
                ledger.book(end, "startup")
        if attempt.interrupted:
            kind_between_attempts = "preemption" if attempt.interrupted.kind == "preemption" else "recovery"
        elif attempt.started is not None:
            is_still_stalled = stalls and stalls[-1].at >= ledger.now
            kind_between_attempts = "stall" if is_still_stalled else "other"
    ledger.book(end, kind_between_attempts)


def _trainings(tally: Tally) -> dict[int, _Training]:
    """Return the training of each attempt that made a step, by the attempt's number.

    Steps are counted by their numbers, since some trainers log only every nth. A step is kept unless a later attempt
    made it again, so this goes from the latest attempt to the first.
    """
    pauses = _explained_pauses(tally)
    trainings = {}
    lowest_later_step = math.inf
    following: Attempt | None = None
    for number, attempt in sorted(tally.attempts.items(), reverse=True):
        if not (attempt.first and attempt.last):
            continue
        step_s = _usual_step_s(attempt, pauses[number])
        first_number = attempt.first.number
        last_number = attempt.last.number
        start = attempt.first.at - step_s
        end = attempt.last.at
        # If the end of this log was lost, the next attempt's first step shows how many steps were made all the same.
        if tally.gaps and following and following.first and following.first.number > last_number + 1:
            unseen = following.first.number - 1 - last_number
            last_number += unseen
            likely_end = min(end + unseen * step_s, following.started or end)
            end = max(likely_end, end)
        # If the start of the trial's log was lost, so were the steps before the first one that we saw.
        if tally.gaps and first_number > 1 and attempt.first is tally.first_step:
            start -= first_number * step_s
            first_number = 0
        steps = max(last_number - first_number + 1, len(attempt.seen))
        kept = int(min(max(lowest_later_step - first_number, 0), steps))
        breaks = _breaks(pauses[number], step_s)
        for rewind in attempt.counter.rewinds:
            breaks.append(_Break(max(rewind.first.at - step_s, rewind.before.at), rewind.last.at, "repeated_steps"))
            end = max(end, rewind.last.at)
        trainings[number] = _Training(start, end, steps, kept, step_s, sorted(breaks))
        lowest_later_step = min(lowest_later_step, first_number)
        following = attempt
    return trainings


def _breaks(pauses: Mapping[Pause, Kind], step_s: float) -> list[_Break]:
    """Return the pauses, each without the step that ended it."""
    breaks = []
    for pause, kind in pauses.items():
        if pause.length_s > step_s:
            breaks.append(_Break(pause.start, pause.end - step_s, kind))
    return breaks


def _explained_pauses(tally: Tally) -> dict[int, dict[Pause, Kind]]:
    """Return, for each attempt's number, the pauses that a stall or a fault explains."""
    pauses: dict[int, dict[Pause, Kind]] = defaultdict(dict)
    for pause in tally.pauses:
        stalls = tally.attempts[pause.attempt].marked("stall")
        if any(pause.start < stall.at < pause.end for stall in stalls):
            pauses[pause.attempt][pause] = "stall"
    for recovery in recoveries(tally):
        if recovery.pause:
            pauses[recovery.attempt][recovery.pause] = "recovery"
    return pauses


def _usual_step_s(attempt: Attempt, pauses: Collection[Pause]) -> float:
    """Return the attempt's mean step time.

    The first step and the steps after faults are left out, since their extra time is start-up and recovery.
    """
    assert attempt.first
    usual_steps = len(attempt.seen) - 1 - len(pauses)
    if usual_steps <= 0:
        return attempt.first.seconds
    seconds = attempt.step_seconds - attempt.first.seconds - sum(pause.step_seconds for pause in pauses)
    return max(seconds, 0) / usual_steps


def _book_training(ledger: _Ledger, training: _Training) -> None:
    """Book an attempt's steps: first those that were kept, then those that were made again, with its breaks between."""
    breaks_s = sum(end - start for start, end, _ in training.breaks)
    stepping_s = training.end - ledger.now - breaks_s
    share_in_steps = 1.0
    if stepping_s > 0:
        share_in_steps = min(training.steps * training.step_s / stepping_s, 1)
    kept_s_left = math.inf
    if training.kept < training.steps:
        kept_s_left = stepping_s * training.kept / training.steps
    # An empty break at the end lets the same loop book the steps after the last real break.
    for start, end, kind in (*training.breaks, _Break(training.end, training.end, "other")):
        began = ledger.now
        ledger.book(min(start, began + kept_s_left), "training", share_in_steps)
        kept_s_left -= ledger.now - began
        ledger.book(start, "repeated_steps", share_in_steps)
        ledger.book(end, kind)


def _coarse(spans: Sequence[Span]) -> list[Span]:
    """Cut the time into equal stretches, and give each the kind that takes up most of it."""
    start = spans[0].start
    end = spans[-1].end
    edges = [start + (end - start) * index / _MOST_SPANS for index in range(_MOST_SPANS)]
    edges.append(end)
    coarse: list[Span] = []
    position = 0
    for low, high in pairwise(edges):
        seconds: dict[Kind, float] = defaultdict(float)
        while True:
            span = spans[position]
            seconds[span.kind] += min(span.end, high) - max(span.start, low)
            if span.end >= high:
                break
            position += 1
        main_kind = max(seconds, key=seconds.__getitem__)
        _extend(coarse, low, high, main_kind)
    return coarse


def _extend(spans: list[Span], start: float, end: float, kind: Kind) -> None:
    """Append a span, or lengthen the last one if it is of the same kind."""
    if spans and spans[-1].kind == kind:
        start = spans.pop().start
    spans.append(Span(start=start, end=end, kind=kind))
