"""This module thins a trial's step times as it reads them, so that any number of steps takes the same memory."""

from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from benchmarks.spec.variant import Variant
from benchmarks.store.records import Steps, Summary
from benchmarks.store.runs import StoredTrial
from benchmarks.trainers.registry import trainer_of

MOST_POINTS = 400


@dataclass
class Bucket:
    """A bucket sums up neighbouring steps. It keeps the extremes, so that one slow step in a million still shows."""

    least: float
    most: float
    total: float
    count: int

    @property
    def mean(self) -> float:
        return self.total / self.count

    def add(self, other: "Bucket") -> None:
        self.least = min(self.least, other.least)
        self.most = max(self.most, other.most)
        self.total += other.total
        self.count += other.count


class Trace:
    def __init__(
        self, warmup_steps: int, untimed: Container[int] = (), settling_steps: int = 0, counts_from_resume: bool = True
    ) -> None:
        """After `warmup_steps`, each attempt takes `settling_steps` more to settle. Untimed ones do not count there."""
        self.width = 1
        self.buckets: dict[int, Bucket] = {}
        """The timed steps, by their number divided by `width`."""
        self.untimed: list[tuple[int, float]] = []
        """The number and the seconds of the first steps that are left out of the step time."""
        self._warmup_steps = warmup_steps
        self._untimed_numbers = untimed
        self._counts_from_resume = counts_from_resume
        self._seen_by_attempt = Counter[int]()
        self._settling_left: defaultdict[int, int] = defaultdict(lambda: settling_steps)
        self._first_numbers: dict[int, int] = {}

    @classmethod
    def read(cls, variant: Variant, stored: StoredTrial, summary: Summary) -> Self:
        warmup_steps = variant.settings.warmup_steps
        settling_steps = 0
        if summary.evidence:
            settling_steps = max(summary.evidence.longest_warmup - warmup_steps, 0)
        trainer = trainer_of(variant)
        trace = cls(warmup_steps, trainer.untimed_steps(variant), settling_steps, trainer.counts_steps_from_resume)
        for chunk in filter(None, stored.chunks()):
            for steps in chunk.steps:
                trace.add(steps)
        return trace

    def add(self, steps: Steps) -> None:
        numbers = np.array(steps.step, dtype=float)
        seconds = np.array(steps.seconds, dtype=float)
        is_untimed = self._left_out(steps)
        is_usable = np.isfinite(seconds) & (seconds > 0)

        room = MOST_POINTS - len(self.untimed)
        for row in np.flatnonzero(is_usable & is_untimed)[:room]:
            self.untimed.append((steps.step[row], steps.seconds[row]))
        is_timed = is_usable & ~is_untimed
        if is_timed.any():
            self._add_timed(numbers[is_timed], seconds[is_timed])

    def _left_out(self, steps: Steps) -> NDArray[np.bool_]:
        """Return whether each step is left out of the step time, as benchmarks.measure.timing decides it."""
        warmup_left = self._warmup_steps - self._seen_by_attempt[steps.attempt]
        self._seen_by_attempt[steps.attempt] += len(steps.step)
        is_untimed = np.arange(len(steps.step)) < warmup_left
        for rows in steps.untimed.values():
            is_untimed[rows] = True
        if self._untimed_numbers and steps.step:
            # A trainer counts the steps that it profiles from where it resumed.
            first_number = self._first_numbers.setdefault(steps.attempt, steps.step[0])
            resumed_at = first_number if first_number > 1 and self._counts_from_resume else 0
            is_untimed |= np.array([number - resumed_at in self._untimed_numbers for number in steps.step], dtype=bool)
        settling = np.flatnonzero(~is_untimed)[: self._settling_left[steps.attempt]]
        self._settling_left[steps.attempt] -= len(settling)
        is_untimed[settling] = True
        return is_untimed

    def _add_timed(self, numbers: NDArray[np.float64], seconds: NDArray[np.float64]) -> None:
        while len({*self.buckets, *np.unique(numbers // self.width).tolist()}) > MOST_POINTS:
            self._double_width()
        keys = numbers // self.width
        starts = np.flatnonzero(np.diff(keys, prepend=np.nan) != 0)
        for key, part in zip(keys[starts], np.split(seconds, starts[1:]), strict=True):
            self._put(int(key), Bucket(float(part.min()), float(part.max()), float(part.sum()), len(part)))

    def _double_width(self) -> None:
        narrow_buckets = self.buckets
        self.buckets = {}
        self.width *= 2
        for key, bucket in narrow_buckets.items():
            self._put(key // 2, bucket)

    def _put(self, key: int, bucket: Bucket) -> None:
        if key in self.buckets:
            self.buckets[key].add(bucket)
        else:
            self.buckets[key] = bucket
