"""Take in one trial's events, keep its tally, and write it all to the store in chunks."""

import time
from collections.abc import Sequence

from benchmarks.errors import InputError
from benchmarks.loop.artifacts import list_artifacts
from benchmarks.loop.masks import Masks
from benchmarks.measure.causes import shown_tail
from benchmarks.measure.compile_cache import CacheLines, add_lookups
from benchmarks.measure.log_lines import StepReader, step_pattern_of
from benchmarks.measure.metrics import MetricReader
from benchmarks.measure.summary import TAIL_SHOWN, summarise
from benchmarks.measure.tally import Tally, characters_in
from benchmarks.planning.artifacts import named_files
from benchmarks.planning.trials import Trial
from benchmarks.spec.secrets import Secrets
from benchmarks.store.records import Chunk, Log, Mark, RunRecord, Steps, Summary, TrialEvent
from benchmarks.store.runs import StoredTrial
from benchmarks.trainers.registry import trainer_of
from runner.events import (
    LEAD,
    TAIL_LINES,
    Bookmark,
    Ended,
    Exited,
    Finishing,
    Gap,
    Interrupted,
    Output,
    StoredCursor,
    Unreadable,
    Waiting,
    WorkloadEvent,
)
from runner.workload import Workload

LOG_CAP = 32 * 2**20
"""How many characters of log are kept for each trial. After that, steps and the tails of attempts are still stored."""
_MOST_STEPS_IN_A_CHUNK = 20_000
_SHORTEST_FLUSH_INTERVAL_S = 2
_LONGEST_FLUSH_INTERVAL_S = 60
_AGE_PER_FLUSH_INTERVAL = 30
"""Between those limits, a trial that we have followed for 300 s is written every 10 s."""
_LONGEST_CACHE_ERROR = 300
_LATEST_STEPS_KEPT = 2
"""Ranks that hang together are at most one logged step apart. To keep more would hide short rewinds and epochs."""


class Recorder:
    """Records one trial. It goes on from whatever earlier clients have stored of that trial."""

    def __init__(self, trial: Trial, workload: Workload, stored: StoredTrial, secrets: Secrets) -> None:
        self.trial = trial
        self.workload = workload
        self.stored = stored
        self.tally = Tally.replayed(trial.variant, stored)
        self.waiting: Waiting | None = None
        """What the workload is waiting for, if it is."""
        self.finishing: Finishing | None = None
        """This is set while the current attempt waits for the cluster to notice that it is over."""
        self.checked_at: float | None = None
        """When the loop last looked at the trial, by the back end's clock."""
        self.is_unreadable = False
        """Whether the trainer's log is out of reach at the moment."""
        self.lines_taken = 0
        """The lines that this client has read from trainer 0, including repeated ones."""
        self.steps_taken = 0
        """The steps in those lines, without the batches that only repeat the latest steps."""
        self._latest_steps: dict[int, list[int]] = {}
        """The different steps that the current attempt logged last, latest first, under that attempt's number."""
        self._masks = Masks(trial.variant, secrets)
        self._trainer = trainer_of(trial.variant)
        self._reader = StepReader(step_pattern_of(trial.variant), self._trainer.untimed_lines(trial.variant))
        self._metric_reader = MetricReader(trial.variant)
        self._chunk = Chunk()
        """All that has not been stored yet."""
        self._chunk_number = stored.next_chunk_number()
        self._began_at = time.monotonic()
        self._flushed_at = self._began_at
        self._cursor: StoredCursor | None = self.tally.cursor
        self._tail = self.tally.last_lines
        self._tail_attempt = 0

    @property
    def last_line(self) -> str | None:
        """The last line with any text that trainer 0 has printed, with its secrets masked."""
        return next((line for line in reversed(self._tail) if line.strip()), None)

    def take(self, event: WorkloadEvent) -> None:
        """Take in an event from the back end. It is stored with the next flush."""
        match event:
            case Output():
                self._take_output(event)
            case Waiting():
                self.waiting = self._masks.event(event)
            case Finishing():
                self.finishing = event
            case Unreadable():
                self.is_unreadable = bool(event.reason)
            case Bookmark():
                self._cursor = event.cursor
            case Exited():
                self.note(event)
            case _:
                if isinstance(event, Ended) and self.waiting:
                    self.note(Mark(event.at, self.tally.attempt, "waiting", self.waiting.reason))
                if isinstance(event, Interrupted):
                    self.finishing = None
                if not isinstance(event, Gap):
                    self.waiting = None
                self.note(event)

    def note(self, event: TrialEvent) -> None:
        """Add the event to the tally, and to the next chunk."""
        event = self._masks.event(event)
        self.tally.add(event)
        self._chunk.happenings.append(event)

    def commit(self, event: TrialEvent) -> None:
        """Add the event and store it now. Call this before acting on it."""
        self.note(event)
        self.flush()

    def flush_if_due(self) -> None:
        """Flush if there is a new event, if many steps are buffered, or if the last flush is long enough ago.

        Call this only when the cursor, if the back end has one, covers all that was taken in.
        """
        now = time.monotonic()
        interval_s = (now - self._began_at) / _AGE_PER_FLUSH_INTERVAL
        interval_s = min(max(interval_s, _SHORTEST_FLUSH_INTERVAL_S), _LONGEST_FLUSH_INTERVAL_S)
        is_time = now - self._flushed_at > interval_s
        if is_time or self._chunk.happenings or self._buffered_steps() > _MOST_STEPS_IN_A_CHUNK:
            self.flush()

    def flush(self) -> None:
        """Store all that is buffered as one chunk, together with the cursor."""
        self._flushed_at = time.monotonic()
        chunk = self._chunk
        has_facts = chunk.versions or chunk.readings or chunk.cache_lookups or chunk.listing
        if not (chunk.logs or chunk.happenings or has_facts or self._buffered_steps()):
            return
        so_far = {"devices": self.tally.devices, "cache_error": self.tally.cache_error}
        chunk = chunk.model_copy(update={"cursor": self._masks.cursor(self._cursor), **so_far})
        if not self.stored.add_chunk(self._chunk_number, chunk):
            raise InputError(f"Another client is recording {self.trial}. Leave the run to it.")
        self._chunk = Chunk()
        self._chunk_number += 1

    def record_artifacts(self, run: RunRecord) -> None:
        """List the files of a trial that has ended. They go into a chunk, so that a rebuilt summary has them too."""
        if self.tally.listing or not named_files(self.trial.variant):
            return
        outcome = summarise(self.trial, self.workload.name, self.tally)
        if outcome.started is None and outcome.state in ("cancelled", "failed"):
            return  # It never ran.
        self.flush()  # A listing may take long, and the trial's end must not wait for it.
        self.tally.listing = list_artifacts(run, self.trial, outcome, self._masks)
        self._chunk = Chunk(listing=self.tally.listing)

    def finish(self) -> Summary:
        """Store what is buffered and then the trial's summary, and return the summary."""
        if self.tally.log_characters > LOG_CAP and self._tail:
            self._chunk.logs.append(Log(self._tail_attempt, LEAD, list(self._tail)))
        self.flush()
        summary = summarise(self.trial, self.workload.name, self.tally)
        if summary.state != "succeeded" and not summary.log_tail:
            last_lines = shown_tail(list(self._tail), self.trial.variant, TAIL_SHOWN)
            summary = summary.model_copy(update={"log_tail": last_lines})
        self.stored.record(summary)
        return summary

    def store_as_interrupted(self) -> None:
        """Store how far a trial had come when it died with its client, since another try takes its place."""
        if self.tally.last_step:
            self.stored.record_interruption(summarise(self.trial, self.workload.name, self.tally))

    def _buffered_steps(self) -> int:
        return sum(len(steps.step) for steps in self._chunk.steps)

    def _take_output(self, output: Output) -> None:
        is_kept = self.tally.log_characters <= LOG_CAP
        masked = self._masks.lines(output.lines if is_kept else output.lines[-TAIL_LINES:])
        is_starting = self.tally.first_step is None
        if output.source == LEAD:
            self._read_start_up(output)
            was_past_the_end = self.tally.first_surplus_step is not None
            self._read_steps(output)
            self._read_metrics(output, was_past_the_end)
            self.lines_taken += len(output.lines)
            self._tail.extend(masked[-TAIL_LINES:])
            self._tail_attempt = output.attempt
        if is_starting:
            self._read_cache_lines(output.lines)
        if is_kept:
            self._keep_lines(output, masked)

    def _read_start_up(self, output: Output) -> None:
        # A trainer prints its versions and its devices before its first step.
        if self.tally.attempts[output.attempt].first:
            return
        self._chunk.versions.update(self._trainer.versions(output.lines))
        self.tally.versions |= self._chunk.versions
        self.tally.add_devices(self._trainer.devices(output.lines))

    def _read_cache_lines(self, lines: Sequence[str]) -> None:
        """All that came before the first step counts, in any attempt. That step waits for any process that compiles."""
        first_step = self.tally.first_step
        if first_step:
            lines, _ = self._reader.split_at(first_step.number, lines)
        found = CacheLines(lines)
        add_lookups(self._chunk.cache_lookups, found.lookups)
        add_lookups(self.tally.cache_lookups, found.lookups)
        if found.error and not self.tally.cache_error:
            self.tally.cache_error = self._masks.lines([found.error])[0][:_LONGEST_CACHE_ERROR]

    def _read_metrics(self, output: Output, was_past_the_end: bool) -> None:
        lines = output.lines
        found = []
        if not was_past_the_end and self.tally.first_surplus_step is not None:
            last_that_count, lines = self._reader.split_at(self.tally.first_surplus_step, lines)
            found += self._metric_reader.read(output.attempt, last_that_count)
        if self.tally.first_surplus_step is None:
            found += self._metric_reader.read(output.attempt, lines)
        else:
            found += self._metric_reader.read_surplus(output.attempt, lines)
        for readings in found:
            masked = self._masks.readings(readings)
            self._chunk.readings.append(masked)
            self.tally.metrics.add(masked)

    def _read_steps(self, output: Output) -> None:
        buffered = self._chunk.steps
        if not buffered or buffered[-1].attempt != output.attempt:
            buffered.append(Steps(output.attempt))
        steps = buffered[-1]
        first_new_row = len(steps.step)
        self._reader.read(steps, output.lines, output.times)
        self.tally.add_steps(steps, first_new_row)
        if len(steps.step) > first_new_row:
            self._count_steps(output.attempt, steps.step[first_new_row:])
            self.waiting = None

    def _count_steps(self, attempt: int, numbers: list[int]) -> None:
        """Count the steps unless they are all repeats, since a trainer that hangs may go on drawing its last step."""
        before = self._latest_steps.get(attempt, [])
        latest = list(dict.fromkeys(numbers[::-1] + before))
        if len(latest) > len(before):
            self.steps_taken += len(numbers)
        self._latest_steps = {attempt: latest[:_LATEST_STEPS_KEPT]}

    def _keep_lines(self, output: Output, masked: list[str]) -> None:
        self._buffered_log(output).lines.extend(masked)
        self.tally.log_characters += characters_in(output.lines)
        if self.tally.log_characters > LOG_CAP:
            message = f"Logs past {LOG_CAP // 2**20} MiB are not stored."
            self.note(Mark(output.times[-1], output.attempt, "log_capped", message))

    def _buffered_log(self, output: Output) -> Log:
        """Return the chunk's log for the output's attempt and source, adding one if there is none."""
        for log in self._chunk.logs:
            if log.attempt == output.attempt and log.source == output.source:
                return log
        log = Log(output.attempt, output.source, [])
        self._chunk.logs.append(log)
        return log
