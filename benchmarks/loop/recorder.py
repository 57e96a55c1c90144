"""Takes in one trial's events, keeps its tally, and writes it all to the store in chunks."""

import time
from collections import deque
from dataclasses import replace

from benchmarks.errors import InputError
from benchmarks.measure.log_lines import StepReader
from benchmarks.measure.summary import TAIL_SHOWN, summarise
from benchmarks.measure.tally import Tally, characters_in
from benchmarks.planning.trials import Trial
from benchmarks.spec.secrets import Secrets
from benchmarks.store.records import Chunk, Log, Mark, Steps, Summary, TrialEvent
from benchmarks.store.runs import StoredTrial
from benchmarks.trainers.registry import trainer_of
from runner.events import (
    LEAD,
    TAIL_LINES,
    Bookmark,
    Cursor,
    Ended,
    Exited,
    Gap,
    Interrupted,
    Output,
    Started,
    Unreadable,
    Waiting,
)
from runner.workload import Workload

LOG_CAP = 32 * 2**20
"""Characters of log kept for each trial. Past it, steps and the tails of attempts are still stored."""
_MOST_STEPS_IN_A_CHUNK = 20_000
_FLUSH_EVERY_S = (2, 60)

WorkloadEvent = Waiting | Started | Output | Gap | Unreadable | Exited | Interrupted | Ended | Bookmark


class Recorder:
    def __init__(self, trial: Trial, workload: Workload, stored: StoredTrial, secrets: Secrets) -> None:
        self.trial, self.workload, self.stored = trial, workload, stored
        self.tally = Tally.replayed(trial.variant, stored)
        self.waiting: str | None = None
        self.is_unreadable = False
        self.lines_taken = self.steps_taken = 0
        """By this client, from the lead, with repeats."""
        self._secrets = secrets
        self._reader = StepReader(trial.variant.settings.step_pattern or trainer_of(trial.variant).step_pattern)
        self._number, self._chunk = stored.next_chunk_number(), Chunk()
        self._began = self._flushed = time.monotonic()
        self._cursor: Cursor | None = self.tally.cursor
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)
        self._tail_attempt = 0

    def take(self, event: WorkloadEvent) -> None:
        match event:
            case Output():
                self._take_output(event)
            case Waiting():
                self.waiting = event.reason
            case Unreadable():
                self.is_unreadable = bool(event.reason)
            case Bookmark():
                self._cursor = event.cursor
            case Exited():
                self.note(replace(event, tail=tuple(self._masked(list(event.tail)))))
            case _:
                if isinstance(event, Ended) and self.waiting:
                    self.note(Mark(event.at, self.tally.attempt, "waiting", self.waiting))
                self.waiting = None
                self.note(event)

    def note(self, happening: TrialEvent) -> None:
        self.tally.add(happening)
        self._chunk.happenings.append(happening)

    def commit(self, happening: TrialEvent) -> None:
        """Store it now, ahead of acting on it."""
        self.note(happening)
        self.flush()

    def flush_if_due(self) -> None:
        """Call only when the cursor, if any, covers all that was taken. Old trials write less often."""
        now, (soonest, latest) = time.monotonic(), _FLUSH_EVERY_S
        is_due = now - self._flushed > min(max((now - self._began) / 30, soonest), latest)
        if is_due or self._chunk.happenings or sum(len(it.step) for it in self._chunk.steps) > _MOST_STEPS_IN_A_CHUNK:
            self.flush()

    def flush(self) -> None:
        chunk, self._flushed = self._chunk, time.monotonic()
        if chunk.logs or chunk.happenings or chunk.versions or any(it.step for it in chunk.steps):
            if not self.stored.add_chunk(self._number, chunk.model_copy(update={"cursor": self._cursor})):
                raise InputError(f"Another client is recording {self.trial}. Leave the run to it.")
            self._number, self._chunk = self._number + 1, Chunk()

    def finish(self) -> Summary:
        if self.tally.log_characters > LOG_CAP and self._tail:
            self._chunk.logs.append(Log(self._tail_attempt, LEAD, self._masked(list(self._tail))))
        self.flush()
        summary = summarise(self.trial, self.workload.name, self.tally)
        if summary.state != "succeeded" and not summary.log_tail:
            summary = summary.model_copy(update={"log_tail": tuple(self._masked(list(self._tail)[-TAIL_SHOWN:]))})
        self.stored.record(summary)
        return summary

    def _take_output(self, output: Output) -> None:
        tally, chunk = self.tally, self._chunk
        if output.source == LEAD:
            if not tally.attempts[output.attempt].first:
                chunk.versions.update(trainer_of(self.trial.variant).versions(output.lines))
                tally.versions |= chunk.versions
            if not chunk.steps or chunk.steps[-1].attempt != output.attempt:
                chunk.steps.append(Steps(output.attempt))
            steps, before = chunk.steps[-1], len(chunk.steps[-1].step)
            self._reader.read(steps, output.lines, output.times)
            tally.add_steps(steps, before)
            self.lines_taken += len(output.lines)
            if len(steps.step) > before:
                self.steps_taken, self.waiting = self.steps_taken + len(steps.step) - before, None
            self._tail.extend(output.lines[-TAIL_LINES:])
            self._tail_attempt = output.attempt
        if tally.log_characters <= LOG_CAP:
            self._log(output)

    def _log(self, output: Output) -> None:
        logs = self._chunk.logs
        log = next((it for it in logs if (it.attempt, it.source) == (output.attempt, output.source)), None)
        if log is None:
            logs.append(log := Log(output.attempt, output.source, []))
        log.lines.extend(self._masked(output.lines))
        self.tally.log_characters += characters_in(output.lines)
        if self.tally.log_characters > LOG_CAP:
            self.note(
                Mark(time.time(), output.attempt, "log_capped", f"Logs past {LOG_CAP // 2**20} MiB are not stored.")
            )

    def _masked(self, lines: list[str]) -> list[str]:
        return self._secrets.masked("\n".join(lines)).split("\n") if self._secrets and lines else lines
