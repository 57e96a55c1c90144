"""A trial's step times, thinned as they are read, so that any number of steps takes the same memory."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmarks.spec.variant import Variant
from benchmarks.store.records import Steps
from benchmarks.store.runs import StoredTrial
from benchmarks.trainers.registry import trainer_of

MOST_POINTS = 400


@dataclass
class Bucket:
    """The least and the most are kept, so that one slow step in a million still shows."""

    least: float
    most: float
    total: float
    count: int

    def add(self, other: "Bucket") -> None:
        self.least, self.most = min(self.least, other.least), max(self.most, other.most)
        self.total, self.count = self.total + other.total, self.count + other.count


class Trace:
    def __init__(self, warmup_steps: int, untimed: Container[int] = ()) -> None:
        self.width = 1
        self.buckets: dict[int, Bucket] = {}
        """The timed steps, by their number divided by `width`."""
        self.untimed: list[tuple[int, float]] = []
        """The first of the steps that are left out of the step time."""
        self._warmup_steps, self._untimed, self._seen = warmup_steps, untimed, Counter[int]()

    @classmethod
    def read(cls, variant: Variant, stored: StoredTrial) -> Self:
        trace = cls(variant.settings.warmup_steps, trainer_of(variant).untimed_steps(variant))
        for chunk in filter(None, stored.chunks()):
            for steps in chunk.steps:
                trace.add(steps)
        return trace

    def add(self, steps: Steps) -> None:
        numbers, seconds = np.array(steps.step, dtype=float), np.array(steps.seconds, dtype=float)
        is_untimed = np.arange(len(numbers)) < self._warmup_steps - self._seen[steps.attempt]
        self._seen[steps.attempt] += len(numbers)
        if self._untimed:
            is_untimed |= np.array([number in self._untimed for number in steps.step], dtype=bool)
        is_usable = np.isfinite(seconds) & (seconds > 0)
        rows = np.flatnonzero(is_untimed & is_usable)[: MOST_POINTS - len(self.untimed)]
        self.untimed += [(steps.step[row], steps.seconds[row]) for row in rows]
        numbers, seconds = numbers[is_usable & ~is_untimed], seconds[is_usable & ~is_untimed]
        if not len(numbers):
            return
        while len({*self.buckets, *np.unique(numbers // self.width).tolist()}) > MOST_POINTS:
            self._halve()
        keys = numbers // self.width
        starts = np.flatnonzero(np.diff(keys, prepend=np.nan) != 0)
        for key, part in zip(keys[starts], np.split(seconds, starts[1:]), strict=True):
            self._put(int(key), Bucket(float(part.min()), float(part.max()), float(part.sum()), len(part)))

    def _halve(self) -> None:
        narrow, self.buckets, self.width = self.buckets, {}, self.width * 2
        for key, bucket in narrow.items():
            self._put(key // 2, bucket)

    def _put(self, key: int, bucket: Bucket) -> None:
        if self.buckets.setdefault(key, bucket) is not bucket:
            self.buckets[key].add(bucket)
