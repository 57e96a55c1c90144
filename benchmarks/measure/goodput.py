"""Where a trial's time went, from its first start to its end: into steps that were kept, or into badput."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, get_args

from benchmarks.measure.recoveries import recoveries
from benchmarks.measure.tally import Attempt, Pause, Tally
from benchmarks.store.records import Badput, Span

Kind = Literal["training"] | Badput

_MOST_SPANS = 200


@dataclass(frozen=True)
class Account:
    goodput: float | None = None
    badput_s: dict[Badput, float] = field(default_factory=dict)
    timeline: tuple[Span, ...] = ()
    repeated_steps: int = 0


class _Ledger:
    """Books each moment once and in order, so the parts add up whatever the clocks of pods and trainers say."""

    def __init__(self, start: float, end: float) -> None:
        self.now, self._end = start, end
        self.seconds: dict[Kind, float] = defaultdict(float)
        self.spans: list[Span] = []

    def book(self, until: float, kind: Kind, share: float = 1) -> None:
        """The rest of the time, after `share`, passed between steps."""
        start, until = self.now, min(until, self._end)
        if until <= start:
            return
        self.seconds[kind] += (until - start) * share
        self.seconds["other"] += (until - start) * (1 - share)
        self.now = until
        _extend(self.spans, start, until, kind)


@dataclass(frozen=True)
class _Training:
    """An attempt's steps on the wall clock."""

    start: float
    end: float
    steps: int
    kept: int
    step_s: float
    breaks: Sequence[tuple[float, float, Kind]]


def account_of(tally: Tally) -> Account:
    """For a trial that is still going, up to the last that was heard of it."""
    start, end = tally.started, tally.ended.at if tally.ended else last_heard(tally)
    if start is None or end is None or end <= start:
        return Account()
    ledger, trainings, attempts = _Ledger(start, end), _trainings(tally), sorted(tally.attempts.items())
    between: Kind = "startup"
    for number, attempt in attempts:
        if attempt.started is not None:
            ledger.book(attempt.started, between)
        if training := trainings.get(number):
            ledger.book(training.start, "startup")
            _book_training(ledger, training)
        if stalls := attempt.marked("stall"):
            ledger.book(stalls[-1].at, "stall")
        elif not training and attempt.started is not None:
            over = [it.at for it in (*attempt.exits, attempt.interrupted) if it]
            ledger.book(min(over, default=end if number == attempts[-1][0] else start), "startup")
        if attempt.interrupted:
            between = "preemption" if attempt.interrupted.kind == "preemption" else "recovery"
        elif attempt.started is not None:
            between = "stall" if stalls and stalls[-1].at >= ledger.now else "other"
    ledger.book(end, between)
    return Account(
        goodput=min(round(ledger.seconds["training"] / (end - start), 9), 1.0),
        badput_s={kind: seconds for kind in get_args(Badput) if (seconds := round(ledger.seconds[kind], 6))},
        timeline=tuple(_coarse(ledger.spans) if len(ledger.spans) > _MOST_SPANS else ledger.spans),
        repeated_steps=sum(it.steps - it.kept for it in trainings.values()),
    )


def last_heard(tally: Tally) -> float | None:
    times = (
        at
        for it in tally.attempts.values()
        for at in (it.started, *(event.at for event in (it.last, it.interrupted, *it.exits, *it.marks) if event))
    )
    return max((at for at in times if at is not None), default=None)


def _trainings(tally: Tally) -> dict[int, _Training]:
    """Steps go by their numbers, since some trainers log only every nth. A step is kept unless it was made again."""
    pauses = _explained_pauses(tally)
    trainings, made_again = {}, math.inf
    following: Attempt | None = None
    for number, attempt in sorted(tally.attempts.items(), reverse=True):
        if not (attempt.first and attempt.last):
            continue
        step_s, low, high = _usual_step_s(attempt, pauses[number]), attempt.first.number, attempt.last.number
        start, end = attempt.first.at - step_s, attempt.last.at
        # Where a log was lost, the step that the next attempt went on from shows that steps were made all the same.
        if tally.gaps and following and following.first and following.first.number > high + 1:
            unseen = following.first.number - 1 - high
            high, end = high + unseen, max(min(end + unseen * step_s, following.started or end), end)
        if tally.gaps and low > 1 and attempt.first is tally.first_step:
            low, start = 0, start - low * step_s
        steps = max(high - low + 1, len(attempt.seen))
        kept = int(min(max(made_again - low, 0), steps))
        breaks = sorted(
            (it.start, it.end - step_s, kind) for it, kind in pauses[number].items() if it.length_s > step_s
        )
        trainings[number] = _Training(start, end, steps, kept, step_s, breaks)
        made_again, following = min(made_again, low), attempt
    return trainings


def _explained_pauses(tally: Tally) -> dict[int, dict[Pause, Kind]]:
    """By attempt: where it stood still and then went on by itself."""
    pauses: dict[int, dict[Pause, Kind]] = defaultdict(dict)
    for pause in tally.pauses:
        if any(pause.start < mark.at < pause.end for mark in tally.attempts[pause.attempt].marked("stall")):
            pauses[pause.attempt][pause] = "stall"
    for recovery in recoveries(tally):
        if recovery.pause:
            pauses[recovery.attempt][recovery.pause] = "recovery"
    return pauses


def _usual_step_s(attempt: Attempt, pauses: Collection[Pause]) -> float:
    """The mean, without the first step and those after a fault: their excess is start-up and recovery."""
    assert attempt.first
    others = len(attempt.seen) - 1 - len(pauses)
    seconds = attempt.step_seconds - attempt.first.seconds - sum(it.step_seconds for it in pauses)
    return max(seconds, 0) / others if others > 0 else attempt.first.seconds


def _book_training(ledger: _Ledger, training: _Training) -> None:
    stepping_s = training.end - ledger.now - sum(end - start for start, end, _ in training.breaks)
    share = min(training.steps * training.step_s / stepping_s, 1) if stepping_s > 0 else 1
    kept_s = stepping_s * training.kept / training.steps if training.kept < training.steps else math.inf
    for start, end, kind in (*training.breaks, (training.end, training.end, "other")):
        began = ledger.now
        ledger.book(min(start, began + kept_s), "training", share)
        kept_s -= ledger.now - began
        ledger.book(start, "repeated_steps", share)
        ledger.book(end, kind)


def _coarse(spans: Sequence[Span]) -> list[Span]:
    """Equal stretches, each of the kind that takes up most of it."""
    start, end = spans[0].start, spans[-1].end
    edges = [*(start + (end - start) * index / _MOST_SPANS for index in range(_MOST_SPANS)), end]
    coarse: list[Span] = []
    position = 0
    for low, high in pairwise(edges):
        taken: dict[Kind, float] = defaultdict(float)
        while True:
            span = spans[position]
            taken[span.kind] += min(span.end, high) - max(span.start, low)
            if span.end >= high:
                break
            position += 1
        _extend(coarse, low, high, max(taken, key=taken.__getitem__))
    return coarse


def _extend(spans: list[Span], start: float, end: float, kind: Kind) -> None:
    if spans and spans[-1].kind == kind:
        start = spans.pop().start
    spans.append(Span(start=start, end=end, kind=kind))
