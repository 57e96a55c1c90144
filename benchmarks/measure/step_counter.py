"""Follow the step numbers of one attempt, and tell what it means when one comes again.

There are three reasons for that:

- An echo: the line is printed again, as by a progress bar or by several ranks that share a log. It counts once.
- A rewind: the trainer went back to a checkpoint, as elastic training does. It replays the steps, and then goes on.
- An epoch: the counter starts again, but the work is new. The steps are numbered on from the last epoch's.

A rewind to the start and an epoch both run through old numbers in order. A rewind brings back the early loss, and an
epoch goes on from the latest. Where the loss tells nothing, the one that passes the highest number so far is a rewind.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from benchmarks.measure.rows import Rows, Step
from benchmarks.measure.streaming import StepSet

_MOST_HELD = 50_000
"""If a counter that started again gets this far, it is taken to count epochs."""
_MOST_REWINDS = 1000
"""A log that goes back more often than this is taken to be full of echoes."""
_LEAST_FALL = 0.002
_CLEAR_FALL = 0.01
"""The loss must have moved by these fractions before it can show an epoch, or a rewind whose loss is not exact."""


@dataclass
class Replay:
    """A run of steps whose numbers were seen before."""

    before: Step
    """The last step before the counter went back."""
    first: Step
    last: Step
    held: Rows | None = field(default=None, repr=False, compare=False)
    """Its rows, for as long as they may turn out to be a new epoch."""
    is_copy: bool = False
    """Whether it began with the loss of the first step, as a new epoch should not."""

    @property
    def steps(self) -> int:
        return self.last.number - self.first.number + 1

    @property
    def took_time(self) -> bool:
        """Whether its lines came at the pace of real steps, and not all at once."""
        return self.last.at - self.first.at > (self.steps - 1) * self.last.seconds / 2


class StepCounter:
    def __init__(self, wanted: int | None = None) -> None:
        """`wanted` is the number of steps that the recipe asks for."""
        self.seen = StepSet()
        self.rewinds: list[Replay] = []
        self._wanted = wanted
        self._first: Step | None = None
        self._latest: Step | None = None
        """The latest step that was new."""
        self._offset = 0
        """This is added to the logged numbers, for the steps of earlier epochs."""
        self._stride = 1
        self._replay: Replay | None = None
        self._copied_laps: list[Replay] = []
        """The whole laps since the latest new step that were taken for rewinds because of their loss."""
        self._has_echoes = False

    def sort_out(self, rows: Rows) -> Iterator[Rows | Replay]:
        """Yield the new steps with their numbers counted across epochs, and each rewind that has become certain."""
        if self._replay is None and self._are_all_ahead(rows):
            yield self._accept(rows)
            return
        start = 0
        while start < len(rows):
            end = start + 1
            if rows.step[start] + self._offset in self.seen:
                yield from self._take_old_number(rows, start)
            else:
                yield from self._end_replay_with_new_step()
                end = self._end_of_new_steps(rows, start)
                yield self._accept(rows[start:end])
            start = end

    def close(self) -> Iterator[Rows | Replay]:
        """Yield what is left to decide when the log has ended."""
        replay = self._replay
        if replay is None:
            return
        self._replay = None
        laps = [*self._copied_laps, replay]
        held_laps = [lap.held for lap in laps if lap.held is not None]
        if replay.held is not None and not replay.is_copy and len(replay.held) > 1:
            yield self._begin_epoch(replay.held)
        elif self._wanted and len(self.seen) < self._wanted <= len(self.seen) + sum(map(len, held_laps)):
            # They got no further, and yet they complete the count. So they were epochs whose loss repeats.
            self.rewinds = [rewind for rewind in self.rewinds if rewind not in laps]
            yield from map(self._begin_epoch, held_laps)
        elif (replay.took_time or self._is_whole_lap(replay)) and not self._has_made_all():
            yield from self._count_rewind(replay)

    def _are_all_ahead(self, rows: Rows) -> bool:
        """Nearly always the numbers rise and are all new, and then they need no loop."""
        numbers = rows.step
        if self.seen and numbers[0] + self._offset <= self.seen.highest:
            return False
        return numbers == sorted(set(numbers))

    def _end_of_new_steps(self, rows: Rows, start: int) -> int:
        end = start + 1
        numbers = rows.step
        while end < len(numbers) and numbers[end] > numbers[end - 1] and numbers[end] + self._offset not in self.seen:
            end += 1
        return end

    def _accept(self, rows: Rows) -> Rows:
        if self._offset:
            rows.step = [number + self._offset for number in rows.step]
        self.seen.add_all(rows.step)
        self._copied_laps = []
        latest_numbers = rows.step[-2:]
        if self._latest:
            latest_numbers.insert(0, self._latest.number)
        for earlier, later in pairwise(latest_numbers):
            self._stride = max(later - earlier, 1)
        self._first = self._first or rows.step_in(0)
        self._latest = rows.step_in(-1)
        return rows

    def _take_old_number(self, rows: Rows, row: int) -> Iterator[Rows | Replay]:
        assert self._first and self._latest
        step = rows.step_in(row)
        replay = self._replay
        previous_number = replay.last.number if replay else self._latest.number - self._offset
        if self._has_echoes or step.number == previous_number:
            return
        if replay and step.number > previous_number:
            yield from self._extend_replay(replay, rows, row)
            return

        before = replay.last if replay else self._latest
        self._replay = None
        if replay and replay.held is not None and not replay.is_copy and self._is_whole_lap(replay):
            yield self._begin_epoch(replay.held)
        elif replay and not self._has_made_all():
            if self._is_whole_lap(replay) and sum(lap.steps for lap in self._copied_laps) < _MOST_HELD:
                self._copied_laps.append(replace(replay))
            yield from self._count_rewind(replay)

        if step.number > self._first.number:
            self._replay = Replay(before, step, step)
            return
        is_copy = self._is_copy_of_first(step)
        if not is_copy and (self._offset or self._goes_on_from_latest(step)):
            yield self._begin_epoch(rows[[row]])
        else:
            self._replay = Replay(before, step, step, rows[[row]], is_copy)

    def _extend_replay(self, replay: Replay, rows: Rows, row: int) -> Iterator[Rows]:
        replay.last = rows.step_in(row)
        if replay.held is None:
            return
        replay.held.extend(rows[row : row + 1])
        if len(replay.held) < _MOST_HELD:
            return
        if replay.is_copy:
            replay.held = None
        else:
            self._replay = None
            yield self._begin_epoch(replay.held)

    def _end_replay_with_new_step(self) -> Iterator[Replay]:
        replay = self._replay
        if replay is None:
            return
        assert self._latest
        self._replay = None
        has_caught_up = replay.last.number + self._offset >= self._latest.number
        if replay.took_time or (has_caught_up and not self._lines_keep_time()):
            yield from self._count_rewind(replay)
        else:
            self._conclude_echoes()

    def _count_rewind(self, replay: Replay) -> Iterator[Replay]:
        if len(self.rewinds) >= _MOST_REWINDS:
            self._conclude_echoes()
            return
        replay.held = None
        self.rewinds.append(replay)
        yield replay

    def _conclude_echoes(self) -> None:
        """Several writers share this log. So what looked like rewinds, where they took no time, were echoes too."""
        self.rewinds = [rewind for rewind in self.rewinds[: _MOST_REWINDS - 1] if rewind.took_time]
        self._has_echoes = True

    def _begin_epoch(self, rows: Rows) -> Rows:
        self._offset = self.seen.highest + self._stride - rows.step[0]
        return self._accept(rows)

    def _is_copy_of_first(self, step: Step) -> bool:
        """A new epoch has a new loss. A loss that never changes tells nothing, and then the count of steps decides."""
        assert self._first and self._latest
        has_loss_changed = self._latest.loss != self._first.loss
        if step.loss == self._first.loss:
            return has_loss_changed or (self._has_made_all() and not self._offset)
        return _is_near(step, self._first, than=self._latest, least_gap=_CLEAR_FALL)

    def _goes_on_from_latest(self, step: Step) -> bool:
        assert self._first and self._latest
        return _is_near(step, self._latest, than=self._first, least_gap=_LEAST_FALL)

    def _is_whole_lap(self, replay: Replay) -> bool:
        """Epochs may differ in length by a little."""
        assert self._first and self._latest
        lap = self._latest.number - self._first.number + 1
        return replay.first.number <= self._first.number and replay.steps >= 0.9 * lap

    def _has_made_all(self) -> bool:
        return self._wanted is not None and len(self.seen) >= self._wanted

    def _lines_keep_time(self) -> bool:
        """Whether the log is being written as the steps are made. A saved log that is printed again takes no time."""
        assert self._first and self._latest
        return Replay(self._first, self._first, self._latest).took_time


def _is_near(step: Step, other: Step, than: Step, least_gap: float) -> bool:
    """Return whether the step's loss is much nearer to that of `other` than to that of `than`."""
    if step.loss is None or other.loss is None or than.loss is None:
        return False
    gap = abs(other.loss - than.loss)
    return gap > least_gap * abs(other.loss) and abs(step.loss - other.loss) < gap / 4
