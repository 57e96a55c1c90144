"""Add up the time and the work of a trial's steady steps, in bounded memory.

Steps are judged in blocks of a fixed size, so nothing depends on the batches in which they arrived.
"""

import copy
import math
import operator
from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean, median

from benchmarks.measure.rows import Rows
from benchmarks.measure.settling import drift, unsettled_steps
from benchmarks.measure.streaming import Sample, is_in_whole
from benchmarks.measure.uneven_logs import ALMOST_NO_TIME, by_burst, by_dispatch
from benchmarks.spec.variant import Variant
from benchmarks.store.evidence import SLOW
from benchmarks.trainers.registry import trainer_of

MILLISECOND = 0.001
_BLOCK = 4096
"""Warm-up is looked for in the first block of each attempt."""
_CLOCK_NOISE_S = 0.1
"""A line may reach us this much later than another did, for no fault of the trainer's."""
_LATE = 1.1
_FEWEST_FOR_A_HABIT = 5


@dataclass
class Totals:
    """The sums and the samples of the timed steps."""

    timed_steps: int = 0
    seconds: Sample = field(default_factory=Sample)
    """The step times as they were logged."""
    evened_seconds: Sample = field(default_factory=Sample)
    """The step times after asynchronous dispatch was evened out."""
    tokens: Sample = field(default_factory=Sample)
    tflops: Sample = field(default_factory=Sample)
    slowest_s: float = 0
    total_s: float = 0
    total_steps: int = 0
    """The steps that `total_s` covers. Where steps are timed by their lines, one line may stand for several."""
    token_counts: float = 0
    token_count_rows: int = 0
    """The sum of the tokens that a device got through in a step, and the number of steps in that sum."""
    slow_steps: int = 0
    slow_excess_s: float = 0
    clock_s: float = 0
    logged_on_clock_s: float = 0
    """The time between the steps' lines, and what the trainer logged for those same steps."""
    waits_in_most_steps: bool = False
    """Whether nearly every line came later than its seconds explain. No delay of ours does that."""
    longest_warmup: int = 0
    was_uneven: bool = False

    @property
    def mean_s(self) -> float | None:
        if self.total_s <= 0:
            return None
        return float(f"{self.total_s / self.total_steps:.12g}")  # Without this, steps of 0.1 s would not give 0.1.

    @property
    def tokens_per_device_and_step(self) -> float | None:
        return self.token_counts / self.token_count_rows if self.token_counts else None

    @property
    def resolution_s(self) -> float:
        return MILLISECOND if is_in_whole(self.seconds.kept, MILLISECOND) else 0

    @property
    def slow_step_effect(self) -> float:
        return self.slow_excess_s / self.slow_steps / self.total_s if self.slow_steps else 0

    @property
    def unlogged_share(self) -> float:
        """Less time on the clock than was logged means nothing, since logs are replayed and pipes buffer."""
        excess_s = self.clock_s - self.logged_on_clock_s
        noise_s = 0 if self.waits_in_most_steps else _CLOCK_NOISE_S
        if excess_s <= noise_s or self.logged_on_clock_s <= 0:
            return 0
        return excess_s / self.logged_on_clock_s

    @property
    def drift(self) -> float:
        return drift(self.evened_seconds.kept, self.resolution_s) if self.evened_seconds else 0


class Timing:
    def __init__(self, variant: Variant, is_by_lines: bool) -> None:
        """With `is_by_lines`, the log has no seconds, and a step is timed by when its line arrived."""
        self.untimed = Counter[str]()
        """How many steps were left out because their lines said so, by reason."""
        self._warmup_steps = variant.settings.warmup_steps
        self._untimed_numbers = trainer_of(variant).untimed_steps(variant)
        self._counts_from_resume = trainer_of(variant).counts_steps_from_resume
        self._is_by_lines = is_by_lines
        self._totals = Totals()
        self._rows_by_attempt = Counter[int]()
        self._attempt: int | None = None
        self._block = Rows()
        self._is_first_block = True
        self._totals_with_block: Totals | None = None

    def add(self, attempt: int, rows: Rows, resumed_at: int) -> None:
        """Take in new steps. `resumed_at` is the step from which the trainer counts those that it profiles."""
        self._totals_with_block = None
        earlier_rows = self._rows_by_attempt[attempt]
        self._rows_by_attempt[attempt] += len(rows)
        if attempt != self._attempt:
            self._add_block(self._totals, self._block, is_last=True)
            self._attempt = attempt
            self._block = Rows()
            self._is_first_block = not earlier_rows
        self._block.extend(self._steady(rows, max(self._warmup_steps - earlier_rows, 0), resumed_at))
        while len(self._block) > _BLOCK:
            self._add_block(self._totals, self._block[:_BLOCK], is_last=False)
            self._block = self._block[_BLOCK:]
            self._is_first_block = False

    def totals(self) -> Totals:
        """Return the totals so far. More steps may be added afterwards."""
        if self._totals_with_block is None:
            self._totals_with_block = copy.deepcopy(self._totals)
            self._add_block(self._totals_with_block, self._block, is_last=True)
        return self._totals_with_block

    def _steady(self, rows: Rows, warmup_left: int, resumed_at: int) -> Rows:
        """Leave out the recipe's warm-up steps, and those that are known not to be steady."""
        is_any_marked = any(rows.untimed)
        if is_any_marked:
            self.untimed.update(filter(None, rows.untimed))
        if warmup_left:
            rows = rows[warmup_left:]
        if is_any_marked:
            rows = rows[[row for row, reason in enumerate(rows.untimed) if not reason]]
        if self._untimed_numbers:
            untimed = self._untimed_numbers
            origin = resumed_at if self._counts_from_resume else 0
            rows = rows[[row for row, number in enumerate(rows.step) if number - origin not in untimed]]
        if self._is_by_lines and not all(rows.stride):
            rows = rows[[row for row, stride in enumerate(rows.stride) if stride]]
        return rows

    def _add_block(self, totals: Totals, block: Rows, is_last: bool) -> None:
        if not block:
            return
        if self._is_by_lines:
            evened = by_burst(block, self._is_first_block)
        else:
            evened = by_dispatch(block, self._is_first_block, is_last)
        totals.was_uneven |= evened.was_uneven
        settling = 0
        if self._is_first_block:
            resolution_s = MILLISECOND if is_in_whole(evened.seconds, MILLISECOND) else 0
            settling = unsettled_steps(evened.seconds, resolution_s)
            totals.longest_warmup = max(totals.longest_warmup, self._warmup_steps + evened.start + settling)
        rows = block[evened.start + settling : evened.end]
        seconds = evened.seconds[settling:]
        if not rows:
            return

        _add_samples(totals, rows, seconds, logged=seconds if self._is_by_lines else rows.seconds)
        if self._is_by_lines:
            _add_time_by_lines(totals, rows, seconds)
        else:
            _add_logged_time(totals, rows, is_last)


def _add_samples(totals: Totals, rows: Rows, seconds: list[float], logged: list[float]) -> None:
    totals.timed_steps += len(rows)
    totals.seconds.add(logged)
    totals.evened_seconds.add(seconds)
    totals.tokens.add(rows.tokens)
    totals.tflops.add(rows.tflops)
    totals.slowest_s = max(totals.slowest_s, max(logged))
    usual_s = median(seconds)
    # A step that is one rounding unit longer is not slow.
    limit_s = max(SLOW * usual_s, usual_s + 1.5 * MILLISECOND)
    if max(seconds) > limit_s:
        excesses = [value - usual_s for value in seconds if value > limit_s]
        totals.slow_steps += len(excesses)
        totals.slow_excess_s += sum(excesses)


def _add_logged_time(totals: Totals, rows: Rows, is_last: bool) -> None:
    totals.total_s += math.fsum(rows.seconds)
    totals.total_steps += len(rows)
    # The last line may wait for the trainer's end: MaxText prints it only after its final checkpoint.
    on_clock = slice(-1 if is_last else None)
    totals.clock_s += sum(rows.wait[on_clock])
    totals.logged_on_clock_s += sum(map(operator.mul, rows.seconds[on_clock], rows.stride[on_clock]))
    if totals.total_steps == len(rows) >= _FEWEST_FOR_A_HABIT:
        timed = zip(rows.wait, rows.seconds, rows.stride, strict=True)
        late = sum(wait_s > _LATE * seconds * stride + 2 * MILLISECOND for wait_s, seconds, stride in timed)
        totals.waits_in_most_steps = late >= 0.75 * len(rows)
    if not any(rows.tokens):
        return
    # The seconds of a step that logs almost none are mostly rounding, so its rate says little about its tokens.
    quick_s = ALMOST_NO_TIME * fmean(rows.seconds)
    counts = [
        rate * seconds
        for rate, seconds in zip(rows.tokens, rows.seconds, strict=True)
        if rate and 0 < rate < math.inf and seconds >= quick_s
    ]
    totals.token_counts += sum(counts)
    totals.token_count_rows += len(counts)


def _add_time_by_lines(totals: Totals, rows: Rows, seconds: list[float]) -> None:
    block_s = math.fsum(map(operator.mul, seconds, rows.stride))
    block_steps = sum(rows.stride)
    totals.total_s += block_s
    totals.total_steps += block_steps
    rates = [rate for rate in rows.tokens if rate and 0 < rate < math.inf]
    if rates:
        # The logged rate is the measure here. Steps of equal work average to its harmonic mean.
        mean_rate = len(rates) / sum(1 / rate for rate in rates)
        totals.token_counts += mean_rate * block_s
        totals.token_count_rows += block_steps
