"""The loop. Whatever it is about to do is in the store first, so it can be killed at any point and run again."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from benchmarks.errors import InputError
from benchmarks.loop.conclusion import stored_conclusion
from benchmarks.loop.images import ImageWatch
from benchmarks.loop.progress import Progress
from benchmarks.loop.recorder import Recorder
from benchmarks.loop.strategy import Strategy, without_outcome
from benchmarks.loop.submitter import Submitter
from benchmarks.loop.watchdog import Watchdog
from benchmarks.measure.goodput import last_heard
from benchmarks.measure.outcomes import Key, begun_trials, final_summary
from benchmarks.planning.trials import Trial, workload_for
from benchmarks.spec.secrets import Secrets
from benchmarks.store.lease import Lease
from benchmarks.store.records import Cause, Decision, Summary
from benchmarks.store.runs import StoredRun
from runner.backend import Backend
from runner.errors import Unreachable, WorkloadError
from runner.events import Ended, Outage, Started, Unreadable

_TICK_S = 0.2
_CANCELLED = Cause(kind="cancelled", message="The run was cancelled.")


class Driver:
    """Use it only while holding the run's lease."""

    def __init__(
        self, run: StoredRun, strategy: Strategy, backend: Backend, lease: Lease, secrets: Secrets, progress: Progress
    ) -> None:
        self.run, self.strategy, self.backend = run, strategy, backend
        self._lease, self._secrets, self._progress = lease, secrets, progress
        self._variants = run.variants()
        self._begun = begun_trials(run, self._variants)
        summaries = {key: final_summary(run, trial) for key, trial in self._begun.items()}
        self.outcomes: dict[Key, Summary] = {key: summary for key, summary in summaries.items() if summary}
        self._live: dict[str, Watchdog] = {}
        self._submitter, self._images = Submitter(run, backend, secrets), ImageWatch(progress)
        self._cancelled, self._polled = run.is_cancelled(), time.monotonic()
        self._in_outage = self._is_mid_list = False
        for key in self._begun.keys() - self.outcomes.keys():
            self._take_over(key)

    def retry_failed(self) -> None:
        self._release_finished()  # nothing would, once a retry has taken their place
        self.run.set_cancelled(False)
        self._cancelled = False
        self._start_anew([key for key, summary in self.outcomes.items() if summary.state != "succeeded"])

    def next_trials(self) -> list[Trial]:
        if self._cancelled and self.strategy.adaptive:  # Only the trials that have begun are left to stop.
            return without_outcome(self._begun.values(), self.outcomes)
        if stored_conclusion(self.run, self.outcomes):  # It holds even if this version would search further.
            return []
        wanted = self.strategy.next_trials(self.outcomes)
        return [self._begun.get((trial.variant.name, trial.round), trial) for trial in wanted]

    def send_all(self) -> None:
        """Submit every trial, and follow none."""
        if not self._cancelled:
            trials = [trial for trial in self.next_trials() if self._submitter.uid(trial) is None]
            for trial, uid in zip(trials, self._submit(trials), strict=True):
                if isinstance(uid, WorkloadError):
                    self._refused(trial, uid)

    def drive(self) -> None:
        self._progress.planned(len(self.outcomes), self.strategy.most_trials())
        try:
            self._release_finished()
            while trials := self.next_trials():
                self._run_all(trials)
                if self._cancelled:
                    break
        finally:
            self._save_what_was_taken()

    def _take_over(self, key: Key) -> None:
        """An earlier client left this trial without a summary. If its end is stored, it must not run again."""
        trial = self._begun[key]
        if self.backend.durable and self._submitter.uid(trial):
            return
        recorder = self._recorder(trial)
        tally = recorder.tally
        if tally.ended:
            self._conclude(recorder)
        elif not self.backend.durable and (tally.decision or self._cancelled):
            self._end_unfollowed(recorder, Decision(last_heard(tally) or time.time(), "cancelled", _CANCELLED))
        elif not self.backend.durable:  # its processes died with their client
            self._start_anew([key])

    def _save_what_was_taken(self) -> None:
        """Half a list of events is ahead of its cursor, and a run that was taken over is not ours to write."""
        for watchdog in () if self._is_mid_list else self._live.values():
            with contextlib.suppress(Unreachable, InputError):
                self._lease.check()
                watchdog.recorder.flush()

    def _run_all(self, trials: Sequence[Trial]) -> None:
        sent = {trial.id for trial in trials if self._may_exist(trial)}
        self._start([trial for trial in trials if trial.id in sent])
        waiting = deque(trial for trial in trials if trial.id not in sent)
        while waiting or self._live:
            if self._is_cancelled():
                self._cancel(waiting)
            self._start(self._admitted(waiting))
            if self._live:
                self._take_events()

    def _admitted(self, waiting: deque[Trial]) -> list[Trial]:
        record, admitted = self.run.record, list[Trial]()
        most_trials = (record.max_parallel or (math.inf if record.max_chips else 1)) if self.backend.durable else 1
        chips = sum(it.recorder.workload.chips for it in self._live.values())
        while waiting and len(self._live) + len(admitted) < most_trials:
            chips += waiting[0].variant.chips
            if chips > (record.max_chips or math.inf) and (self._live or admitted):
                break
            admitted.append(waiting.popleft())
        return admitted

    def _start(self, trials: Sequence[Trial]) -> None:
        for trial, uid in zip(trials, self._submit(trials), strict=True):
            if isinstance(uid, WorkloadError):
                self._refused(trial, uid)
                continue
            recorder = self._recorder(trial)
            self._live[recorder.workload.name] = Watchdog(recorder, self.backend, self._progress)
            self.backend.follow(recorder.workload, uid, recorder.tally.cursor)
            if recorder.tally.ended:
                self._finish(recorder)

    def _submit(self, trials: Sequence[Trial]) -> list[str | WorkloadError]:
        self._lease.check()
        for trial in trials:
            self._begun[trial.variant.name, trial.round] = trial
            if trial.variant.name not in self._variants:
                self._variants[trial.variant.name] = trial.variant
                self.run.add_variant(trial.variant)
        return self._submitter.submit(trials)

    def _take_events(self) -> None:
        events = self.backend.events(_TICK_S)
        self._lease.check()
        self._is_mid_list = True
        for event in events:
            if isinstance(event, Outage):
                self._in_outage = bool(event.reason)
                self._progress.say(
                    f"The cluster does not answer: {event.reason}" if event.reason else "It answers again."
                )
            elif watchdog := self._live.get(event.workload):
                watchdog.recorder.take(event)
                if isinstance(event, Started):
                    self._images.see(watchdog.recorder.trial, event)
                elif isinstance(event, Unreadable) and event.reason:
                    self._progress.say(f"{watchdog.recorder.trial}: waiting for its log. {event.reason}")
                elif not self.backend.durable:  # there is no cursor to wait for, and a list may be huge
                    watchdog.recorder.flush_if_due()
        self._is_mid_list = False
        for watchdog in list(self._live.values()):
            if watchdog.recorder.tally.ended:
                self._finish(watchdog.recorder)
            else:
                watchdog.recorder.flush_if_due()
                watchdog.look(self._in_outage)
        self._progress.update([it.recorder for it in self._live.values()])

    def _finish(self, recorder: Recorder) -> None:
        self._conclude(recorder)
        del self._live[recorder.workload.name]
        self.backend.release(recorder.workload.name)
        recorder.stored.mark_released()

    def _release_finished(self) -> None:
        """A client may have died between storing a result and cleaning up."""
        for key in self.outcomes if self.backend.durable else ():
            trial = self._begun[key]
            stored = self.run.trial(trial.id)
            if not stored.is_released() and (uid := self._submitter.uid(trial)):
                workload = workload_for(self.run.record, trial, self._secrets)
                self.backend.follow(workload, uid)
                self.backend.release(workload.name)
                stored.mark_released()

    def _refused(self, trial: Trial, refusal: WorkloadError) -> None:
        decision = Decision(time.time(), "failed", Cause(kind="refused", message=str(refusal)))
        self._end_unfollowed(self._recorder(trial), decision)

    def _end_unfollowed(self, recorder: Recorder, decision: Decision) -> None:
        recorder.note(decision)
        recorder.note(Ended(recorder.workload.name, decision.at, "stopped"))
        self._conclude(recorder)

    def _conclude(self, recorder: Recorder) -> None:
        trial = recorder.trial
        self._begun[trial.variant.name, trial.round] = trial
        self.outcomes[trial.variant.name, trial.round] = summary = recorder.finish()
        self._progress.finished(trial, summary)

    def _cancel(self, waiting: deque[Trial]) -> None:
        for watchdog in self._live.values():
            watchdog.stop("cancelled", _CANCELLED)
        while waiting:
            trial = waiting.popleft()
            if not self.strategy.adaptive:
                self._end_unfollowed(self._recorder(trial), Decision(time.time(), "cancelled", _CANCELLED))

    def _is_cancelled(self) -> bool:
        if not self._cancelled and time.monotonic() - self._polled > self.run.objects.poll_s:
            self._polled = time.monotonic()
            with contextlib.suppress(Unreachable):
                self._cancelled = self.run.is_cancelled()
        return self._cancelled

    def _start_anew(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._begun[key] = replace(self._begun[key], retry=self._begun[key].retry + 1)
            self.outcomes.pop(key, None)

    def _recorder(self, trial: Trial) -> Recorder:
        workload = workload_for(self.run.record, trial, self._secrets)
        return Recorder(trial, workload, self.run.trial(trial.id), self._secrets)

    def _may_exist(self, trial: Trial) -> bool:
        is_begun = (trial.variant.name, trial.round) in self._begun
        return self.backend.durable and is_begun and self._submitter.was_intended(trial)
