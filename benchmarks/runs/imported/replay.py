"""Give a trial's saved lines to the recorder, as a back end gives it those of a live trial."""

import signal
from collections.abc import Iterator, Sequence
from itertools import islice

from benchmarks.loop.recorder import Recorder
from benchmarks.measure.causes import cause_of_early_stop
from benchmarks.measure.log_lines import is_timed_by_lines
from benchmarks.measure.saved_logs.grouping import FoundAttempt, FoundTrial
from benchmarks.measure.saved_logs.pieces import Piece, StepFinder, batches
from benchmarks.measure.saved_logs.spool import Line, Spool
from benchmarks.measure.saved_logs.times import DAY_S
from benchmarks.planning.trials import Trial
from benchmarks.runs.imported.disagreements import differing_params
from benchmarks.spec.secrets import Secrets
from benchmarks.store.records import Decision, Intent, Mark, MarkKind, Summary
from benchmarks.store.runs import StoredRun
from runner.events import LEAD, STILL_RUNNING, Ended, Exited, Interrupted, Output, Started
from runner.workload import Workload

_BATCHES_IN_A_CHUNK = 10
_STATUSES_OF_NO_FAILURE = (0, 128 + signal.SIGINT, 128 + signal.SIGTERM)
"""People often stop a benchmark once they have seen enough steps."""


class Replay:
    """Stores one trial that ran elsewhere."""

    def __init__(self, found: FoundTrial, round_number: int, spool: Spool, run: StoredRun, secrets: Secrets) -> None:
        self._found = found
        self._spool = spool
        self._variant = found.variant
        self._finder = StepFinder(found.variant)
        parts = [piece for attempt in found.attempts for piece, _ in attempt.parts()]
        self._has_clock = all(piece.has_clock for piece in parts) or (
            is_timed_by_lines(found.variant) and all(piece.has_times for piece in parts)
        )
        self._now = found.began or run.record.created
        """With no clock, the logged seconds move this on."""
        self._highest_step = -1
        self._latest_step = -1

        self._name = secrets.masked(found.workload)
        self._trial = Trial(found.variant, round_number)
        self._stored = run.trial(self._trial.id)
        workload = Workload(self._name, found.variant.accelerator, {})
        self._recorder = Recorder(self._trial, workload, self._stored, secrets)

    def store(self) -> Summary:
        """Store the trial's chunks and its summary, and return the summary."""
        self._stored.record(
            Intent(variant=self._variant.name, round=self._trial.round, retry=0, workload=self._name, at=self._now)
        )
        self._stored.mark_released()  # No back end has its workload.
        for file in self._found.files:
            self._mark("imported", str(file).encode(errors="replace").decode())
        for phrase in differing_params(self._found):
            self._mark("log_differs", phrase)
        if self._found.may_repeat_another:
            self._mark("maybe_one_run")
        if not self._has_clock:
            self._mark("no_clock")
        elif not _shows_its_start(next(self._found.attempts[0].parts())[0]):
            self._mark("no_start")

        has_failed = False
        for number, attempt in enumerate(self._found.attempts):
            if number:
                self._recorder.take(Interrupted(self._name, number - 1, self._now, "restart"))
            self._replay_attempt(number, attempt)
            exits = list(self._exits(number, attempt))
            for exited in exits:
                self._recorder.take(exited)
            has_failed = bool(exits)
        if has_failed:
            self._recorder.take(Ended(self._name, self._now, "failed"))
        else:
            # A log may end anywhere, so its steps are not held against the recipe's `steps`.
            self._recorder.note(Decision(self._now, "succeeded"))
            self._recorder.take(Ended(self._name, self._now, "stopped"))
        return self._recorder.finish()

    def _replay_attempt(self, number: int, attempt: FoundAttempt) -> None:
        parts = list(attempt.parts())
        if self._has_clock:
            self._now = _start_of(parts[0][0])
        self._highest_step = -1
        self._latest_step = -1
        self._recorder.take(Started(self._name, number, self._now))
        for piece, start in parts:
            lines = islice(self._spool.lines(piece.stream), start, piece.stop)
            for count, batch in enumerate(batches(lines), start=1):
                texts = [line.text for line in batch]
                times = self._times_by_clock(piece, batch) if self._has_clock else self._times_by_seconds(piece, texts)
                self._recorder.take(Output(self._name, number, LEAD, texts, times))
                if count % _BATCHES_IN_A_CHUNK == 0:
                    self._recorder.flush()
        if self._has_clock:
            self._now = _end_of(parts[-1][0])

    def _times_by_clock(self, piece: Piece, lines: Sequence[Line]) -> list[float]:
        times = []
        for line in lines:
            self._now = piece.time_of(line) or self._now
            times.append(self._now)
        return times

    def _times_by_seconds(self, piece: Piece, lines: Sequence[str]) -> list[float]:
        """Make up times that agree with the logged seconds. A step that another host prints again takes no time."""
        has_several_hosts = 2 * piece.repeats > len(piece.step) and not piece.stream.origin.is_metrics_file
        steps = self._finder.by_position(lines)
        times = []
        for position in range(len(lines)):
            if position in steps:
                step = steps[position].number
                is_echo = step <= self._highest_step if has_several_hosts else step == self._latest_step
                if not is_echo:
                    self._now += steps[position].seconds
                self._highest_step = max(self._highest_step, step)
                self._latest_step = step
            times.append(self._now)
        return times

    def _exits(self, number: int, attempt: FoundAttempt) -> Iterator[Exited]:
        """Yield an exit for each host whose log ends with a failure."""
        read = [piece for piece, _ in attempt.parts()]
        for piece in attempt.pieces:
            # A log that is cut well before the end does not show how its process ended.
            if piece.step and piece.step[-1] < attempt.last_step - 1:
                continue
            status = piece.exit_status
            if status in _STATUSES_OF_NO_FAILURE:
                continue
            if status is None and not cause_of_early_stop(list(piece.tail), self._variant):
                continue
            source = LEAD if piece in read else piece.stream.origin.pod or "another host"
            reason = STILL_RUNNING if status is None else ""
            yield Exited(self._name, number, self._now, source, status, reason, tuple(piece.tail))

    def _mark(self, kind: MarkKind, message: str = "") -> None:
        self._recorder.note(Mark(self._now, 0, kind, message))


def _shows_its_start(piece: Piece) -> bool:
    has_earlier_line = bool(piece.began and piece.began < piece.at[0])
    return has_earlier_line and (piece.has_start_up or piece.step[0] <= 1)


def _start_of(piece: Piece) -> float:
    """A line far from the steps has a date that is not its own, or comes from something else."""
    if piece.began and 0 < piece.at[0] - piece.began < DAY_S:
        return piece.began
    first_step_s = piece.seconds[0] if piece.seconds[0] > 0 else 0
    return piece.at[0] - first_step_s


def _end_of(piece: Piece) -> float:
    if piece.ended and 0 < piece.ended - piece.at[-1] < DAY_S:
        return piece.ended
    return piece.at[-1]
