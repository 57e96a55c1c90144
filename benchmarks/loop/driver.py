"""Drive a run's trials from their submission to their summaries.

The loop stores what it is about to do before it does it. So it can be killed at any point and run again.
"""

import contextlib
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from benchmarks.errors import InputError
from benchmarks.loop.allocation import Allocation, trials_of
from benchmarks.loop.budget import OVER_BUDGET, Budget, was_stopped_by_budget
from benchmarks.loop.conclusion import stored_conclusion
from benchmarks.loop.images import ImageWatch
from benchmarks.loop.progress import Progress
from benchmarks.loop.recorder import Recorder
from benchmarks.loop.strategy import Strategy, without_outcome
from benchmarks.loop.submitter import Submitter
from benchmarks.loop.waiting import Waiting
from benchmarks.loop.watchdog import Watchdog
from benchmarks.measure.goodput import last_heard
from benchmarks.measure.old_summaries import by_one_rule, finished_trials
from benchmarks.measure.outcomes import Key, begun_trials, with_earlier_tries
from benchmarks.planning.deadlines import Deadlines, deadlines_of
from benchmarks.planning.sharing import Sharing
from benchmarks.planning.trials import Trial, workload_for
from benchmarks.spec.secrets import Secrets
from benchmarks.store.lease import Lease
from benchmarks.store.records import Cause, Decision, Intent, Mark
from benchmarks.store.runs import StoredRun
from runner.backend import Backend, RunsTurns
from runner.errors import Unreachable, WorkloadError
from runner.events import Ended, Event, Outage, Started, Unreadable, WorkloadEvent
from runner.turns.splitting import TurnBegan, TurnEnded
from runner.workload import Workload

_TICK_S = 0.2
_CANCELLED = Cause(kind="cancelled", message="The run was cancelled.")
_TURN_LOST = Cause(kind="lost", message="Its shared JobSet ended while no client was following it.")


class Driver:
    """Runs the trials that a strategy asks for. Use it only while holding the run's lease.

    A back end is durable if its workloads outlive the client that submitted them, as those on a cluster do.
    """

    def __init__(
        self, run: StoredRun, strategy: Strategy, backend: Backend, lease: Lease, secrets: Secrets, progress: Progress
    ) -> None:
        self.run = run
        self.strategy = strategy
        self.backend = backend
        self._lease = lease
        self._secrets = secrets
        self._progress = progress
        self._variants = run.variants()
        self._begun = begun_trials(run, self._variants)
        self.outcomes = finished_trials(run, self._begun, strategy.remeasures)
        self._live: dict[str, Watchdog] = {}
        """The trials that are being followed, by the names of their workloads."""
        self._sharing = Sharing(run.record, secrets)
        self._waiting = Waiting(run.record, backend, self._sharing)
        self._allocations: dict[str, Allocation] = {}
        """Those of the live workloads that are shared, by their names."""
        self._may_note_turns = True
        self._submitter = Submitter(run, backend, secrets)
        self._images = ImageWatch(progress)
        self._cancelled = run.is_cancelled()
        self._cancellation_read_at = time.monotonic()
        self._in_outage = False
        self._is_mid_batch = False
        self._has_new_failure = False
        self._budget = Budget(run, self._begun, self.outcomes)
        for key in self._begun.keys() - self.outcomes.keys():
            self._take_over(key)
        self._retry_if_budget_was_raised()
        self._budget = Budget(run, self._begun, self.outcomes)  # It must also count the tries that were just replaced.

    def retry_failed(self) -> None:
        """Withdraw any cancellation, and make every trial that did not succeed run again, beside its partners."""
        # Once a retry has taken a trial's place, nothing else would release the old workload.
        self._release_finished()
        self.run.set_cancelled(False)
        self._cancelled = False
        again = self.strategy.to_retry(self.outcomes, self._variants)
        # A round's new tries share one number, by which a comparison knows that they ran together.
        retries: dict[int, int] = {}
        for (_, round_number), trial in self._begun.items():
            retries[round_number] = max(retries.get(round_number, 0), trial.retry + 1)
        for key in sorted(again & self.outcomes.keys(), key=lambda key: self.outcomes[key].state != "succeeded"):
            self._plan_retry(key, retries[key[1]])
            if self.strategy.asks_for_every_retry:
                self.run.trial(self._begun[key].id).mark_planned()

    def next_trials(self) -> list[Trial]:
        """Return the trials that the strategy wants next. One that has begun keeps its retry number."""
        if self._budget.is_spent:
            unfinished = without_outcome(self._begun.values(), self.outcomes)
            return [trial for trial in unfinished if self._may_have_been_sent(trial)]
        if self._cancelled and self.strategy.adaptive:  # Only the trials that have begun are left to stop.
            return without_outcome(self._begun.values(), self.outcomes)
        if stored_conclusion(self.run, self.outcomes):  # It holds even if this version would search further.
            return []
        wanted = self.strategy.next_trials(self.outcomes)
        trials = {_key_of(trial): self._begun.get(_key_of(trial), trial) for trial in wanted}
        # A trial that was sent before its variant proved hopeless holds chips, and must be followed to its end. So
        # must one whose turn has come in a shared JobSet.
        for trial in without_outcome(self._begun.values(), self.outcomes):
            if (self.strategy.gives_up and self._may_have_been_sent(trial)) or self._submitter.shared_intent(trial):
                trials.setdefault(_key_of(trial), trial)
        return list(trials.values())

    def send_all(self) -> None:
        """Submit every trial, and follow none."""
        if self._cancelled:
            return
        trials = [trial for trial in self.next_trials() if self._submitter.uid(trial) is None]
        for trial, uid in zip(trials, self._submit(trials, deadlines_of(trials)), strict=True):
            if isinstance(uid, WorkloadError):
                self._record_refusal(trial, uid)

    def drive(self) -> None:
        """Run trials until the strategy wants no more, or the run is cancelled."""
        self._progress.planned(len(self.outcomes), self.strategy.most_trials())
        try:
            self._release_finished()
            while trials := self.next_trials():
                self._run_all(trials)
                if self._cancelled or self._budget.is_spent:
                    break
        finally:
            self._flush_on_exit()

    def _take_over(self, key: Key) -> None:
        """Deal with a trial that an earlier client left without a summary."""
        trial = self._begun[key]
        if self.backend.durable and self._submitter.uid(trial) and not self._submitter.shared_intent(trial):
            return  # Its workload is on the back end, and will be followed from where that client stopped.
        recorder = self._recorder(trial)
        tally = recorder.tally
        if tally.ended:
            # Its end is stored, so it must not run again.
            self._record_outcome(recorder)
        elif not self.backend.durable:
            # Its processes died with their client.
            if tally.decision or self._cancelled:
                self._end_unfollowed(recorder, Decision(last_heard(tally) or time.time(), "cancelled", _CANCELLED))
            elif self._submitter.was_intended(trial):
                recorder.store_as_interrupted()
                self._plan_retry(key, trial.retry + 1)

    def _retry_if_budget_was_raised(self) -> None:
        stopped = [key for key, summary in self.outcomes.items() if was_stopped_by_budget(summary)]
        if not stopped or self._budget.is_spent or self._cancelled:
            return
        self._release_finished()
        for key in stopped:
            self._plan_retry(key, self._begun[key].retry + 1)

    def _flush_on_exit(self) -> None:
        """Store the steps and logs that are still buffered.

        Skip this if we stopped in the middle of a batch of events, since the cursor does not cover them yet. Also skip
        it if we have lost the lease.
        """
        if self._is_mid_batch:
            return
        for watchdog in self._live.values():
            with contextlib.suppress(Unreachable, InputError):
                self._lease.check()
                watchdog.recorder.flush()

    def _run_all(self, trials: Sequence[Trial]) -> None:
        """Run the trials to their ends, as many at once as the run's limits allow."""
        already_sent = []
        waiting = self._waiting
        for trial in trials:
            # Submitting adopts a workload that exists, but it would also create one that was only intended.
            if self._may_have_been_sent(trial) and (not self._cancelled or self._submitter.find(trial)):
                already_sent.append(trial)
            else:
                waiting.trials.append(trial)
        self._adopt(already_sent)
        while waiting.trials or self._live:
            if self._is_cancelled():
                self._cancel(waiting.trials)
            if self._has_new_failure:
                self._has_new_failure = False
                waiting.trials = deque(self.strategy.still_wanted(waiting.trials, self.outcomes))
            affordable = self._keep_to_budget(waiting.trials)
            live = [watchdog.recorder.workload for watchdog in self._live.values()]
            self._start_groups(waiting.take_those_that_fit(live, affordable))
            if self._live:
                self._take_events()

    def _keep_to_budget(self, waiting: deque[Trial]) -> int:
        """Return how many of the waiting trials may start. If the budget is spent, end the run."""
        live = [watchdog.recorder for watchdog in self._live.values()]
        now = self.backend.now()
        # Trials that wait for their turns have been sent already, so they are paid for first.
        promised = [trial for allocation in self._allocations.values() for trial in allocation.later_trials]
        affordable = self._budget.affordable([*promised, *waiting] if promised else waiting, live, now)
        affordable = max(affordable - len(promised), 0)
        is_stuck = bool(waiting) and not affordable and not live
        if not (is_stuck or self._budget.is_about_to_be_passed(live, now)):
            return affordable
        self._budget.mark_spent()
        waiting.clear()
        for watchdog in self._live.values():
            watchdog.stop("cancelled", OVER_BUDGET)
        return 0

    def _adopt(self, trials: Sequence[Trial]) -> None:
        """Follow the workloads that an earlier client has sent, or had set out to send."""
        intents = {trial.id: self._submitter.shared_intent(trial) for trial in trials}
        self._start([trial for trial in trials if not intents[trial.id]])
        # A client that died between two turns has left intents of both. The earlier turn is the live one.
        for intent in sorted(filter(None, intents.values()), key=lambda intent: intent.turn):
            if intent.workload not in self._allocations:
                allocation = Allocation(self._sharing, trials_of(intent, self._variants), intent.workload, intent.turn)
                self._waiting.remove(allocation.later_trials)
                self._start_shared(allocation)

    def _start_groups(self, groups: Sequence[Sequence[Trial]]) -> None:
        self._start([group[0] for group in groups if len(group) == 1])
        for group in groups:
            if len(group) > 1:
                self._start_shared(Allocation(self._sharing, group, self._sharing.name_of(group)))

    def _start(self, trials: Sequence[Trial]) -> None:
        """Submit the trials that have not been submitted, and follow all of them."""
        for trial, uid in zip(trials, self._submit(trials), strict=True):
            if isinstance(uid, WorkloadError):
                self._record_refusal(trial, uid)
                continue
            recorder = self._recorder(trial)
            self._watch(recorder)
            self.backend.follow(recorder.workload, uid, recorder.tally.cursor)
            if recorder.tally.ended:
                self._finish(recorder)

    def _start_shared(self, allocation: Allocation) -> None:
        """Submit the JobSet if that has not been done, and follow it from its live trial on."""
        self._lease.check()
        self._store_new_variants(allocation.trials)
        self._begun[_key_of(allocation.trial)] = allocation.trial
        uid = self._submitter.submit_shared(allocation)
        if isinstance(uid, WorkloadError):
            self._record_refusal(allocation.trial, uid)
            self._take_back(allocation)
            return
        allocation.uid = uid
        self._allocations[allocation.name] = allocation
        recorder = self._open_turn(allocation)
        self.backend.follow(allocation.workload, uid, allocation.go_on_from(recorder.tally.cursor))

    def _watch(self, recorder: Recorder) -> None:
        self._live[recorder.workload.name] = Watchdog(recorder, self.backend, self._progress, self.backend.now)

    def _submit(self, trials: Sequence[Trial], deadlines: Deadlines | None = None) -> list[str | WorkloadError]:
        self._lease.check()
        self._store_new_variants(trials)
        for trial in trials:
            self._begun[_key_of(trial)] = trial
        return self._submitter.submit(trials, deadlines or {})

    def _store_new_variants(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if trial.variant.name not in self._variants:
                self._variants[trial.variant.name] = trial.variant
                self.run.add_variant(trial.variant)

    def _take_events(self) -> None:
        """Record one batch of the back end's events, and then finish or check each live trial."""
        events = self.backend.events(_TICK_S)
        self._lease.check()
        self._is_mid_batch = True
        for event in events:
            self._take_event(event)
        self._is_mid_batch = False
        for watchdog in list(self._live.values()):
            if watchdog.recorder.tally.ended:
                self._finish(watchdog.recorder)
            else:
                watchdog.recorder.flush_if_due()
                watchdog.check(self._in_outage)
        self._progress.update([watchdog.recorder for watchdog in self._live.values()])

    def _take_event(self, event: Event) -> None:
        if isinstance(event, Outage):
            self._in_outage = bool(event.reason)
            if event.reason:
                self._progress.say(f"The cluster does not answer: {event.reason}")
            else:
                self._progress.say("It answers again.")
        elif event.workload in self._allocations:
            self._take_shared_event(self._allocations[event.workload], event)
        else:
            self._take_trials_event(event)

    def _take_trials_event(self, event: WorkloadEvent) -> None:
        watchdog = self._live.get(event.workload)
        if not watchdog:
            return
        recorder = watchdog.recorder
        recorder.take(event)
        if isinstance(event, Started):
            self._images.see(recorder.trial, event)
        elif isinstance(event, Unreadable) and event.reason:
            self._progress.say(f"{recorder.trial}: waiting for its log. {event.reason}")
        elif not self.backend.durable:
            # Such a back end has no cursor to wait for, and one batch may be huge.
            recorder.flush_if_due()

    def _take_shared_event(self, allocation: Allocation, event: WorkloadEvent) -> None:
        for turn_event in allocation.events_of(event):
            if isinstance(turn_event, TurnBegan):
                mark = Mark(turn_event.at, turn_event.attempt, "turn", turn_event.allocation)
                self._live[allocation.name].recorder.note(mark)
            elif isinstance(turn_event, TurnEnded):
                self._end_turn(allocation, turn_event)
                if allocation.name not in self._allocations:
                    return
            else:
                self._take_trials_event(turn_event)

    def _end_turn(self, allocation: Allocation, end: TurnEnded) -> None:
        """Store the live trial's outcome. Then go on to the next turn, or give the JobSet up."""
        recorder = self._live[allocation.name].recorder
        recorder.take(end.ended)
        decision = recorder.tally.decision
        # To stop a trial is to stop the JobSet. After a cancellation, its log may still hold finished turns.
        if end.is_last or (decision and decision.state != "cancelled"):
            self._finish(recorder)
            del self._allocations[allocation.name]
            self._take_back(allocation)
            return
        # The next intent comes first. Without it, a new client would take the JobSet for one that is over.
        self._submitter.pass_on(allocation)
        self._record_outcome(recorder)
        recorder.stored.mark_released()
        allocation.turn += 1
        following = self._open_turn(allocation)
        if decision:
            following.note(decision)

    def _open_turn(self, allocation: Allocation) -> Recorder:
        """Make the trial whose turn it is the live one."""
        self._begun[_key_of(allocation.trial)] = allocation.trial
        recorder = self._recorder(allocation.trial)
        self._watch(recorder)
        if allocation.turn and self._may_note_turns:
            assert isinstance(self.backend, RunsTurns)
            try:
                with contextlib.suppress(Unreachable):
                    self.backend.note_finished_turns(allocation.workload, allocation.uid, allocation.turn)
            except WorkloadError as refusal:
                self._may_note_turns = False
                self._progress.warn(f"after a preemption, finished trials would run again for nothing. {refusal}")
        return recorder

    def _take_back(self, allocation: Allocation) -> None:
        """Have the trials whose turns never came wait for another JobSet."""
        for trial in reversed(allocation.later_trials):
            if self._submitter.was_intended(trial):  # Its turn did come, under a client that died just then.
                self._end_unfollowed(self._recorder(trial), Decision(self.backend.now(), "lost", _TURN_LOST))
            else:
                self._waiting.trials.appendleft(trial)

    def _finish(self, recorder: Recorder) -> None:
        """Store an ended trial's summary, and only then release its workload."""
        self._record_outcome(recorder)
        del self._live[recorder.workload.name]
        self.backend.release(recorder.workload.name)
        recorder.stored.mark_released()

    def _release_finished(self) -> None:
        """Release the workloads that are left because a client died between storing a summary and cleaning up."""
        if not self.backend.durable:
            return
        for key in self.outcomes:
            trial = self._begun[key]
            stored = self.run.trial(trial.id)
            if stored.is_released():
                continue
            uid = self._submitter.uid(trial)
            if not uid:
                continue
            intent = self._submitter.shared_intent(trial)
            if not (intent and self._was_passed_on(intent)):
                workload = self._workload(trial)
                self.backend.follow(workload, uid)
                self.backend.release(workload.name)
            stored.mark_released()

    def _was_passed_on(self, intent: Intent) -> bool:
        """Return whether the intent's shared JobSet has become the workload of a later trial."""
        for following in trials_of(intent, self._variants)[intent.turn + 1 :]:
            its_intent = self._submitter.shared_intent(following)
            if its_intent and its_intent.workload == intent.workload:
                return True
        return False

    def _record_refusal(self, trial: Trial, refusal: WorkloadError) -> None:
        decision = Decision(self.backend.now(), "failed", Cause(kind="refused", message=str(refusal)))
        self._end_unfollowed(self._recorder(trial), decision)

    def _end_unfollowed(self, recorder: Recorder, decision: Decision) -> None:
        """End a trial that has no workload to follow, so that the back end will report no end of it."""
        recorder.note(decision)
        recorder.note(Ended(recorder.workload.name, decision.at, "stopped"))
        self._record_outcome(recorder)

    def _record_outcome(self, recorder: Recorder) -> None:
        trial = recorder.trial
        self._begun[_key_of(trial)] = trial
        recorder.record_artifacts(self.run.record)
        summary = with_earlier_tries(self.run, trial, recorder.finish())
        self._has_new_failure |= summary.state == "failed"
        self.outcomes[_key_of(trial)] = summary
        self._budget.count(trial, summary)
        if self.strategy.remeasures == "none":
            self.outcomes = by_one_rule(self.outcomes)
        self._progress.finished(trial, summary)

    def _cancel(self, waiting: deque[Trial]) -> None:
        """Stop the live trials, and empty `waiting`. In a fixed plan, the waiting trials are stored as cancelled."""
        for watchdog in self._live.values():
            watchdog.stop("cancelled", _CANCELLED)
        while waiting:
            trial = waiting.popleft()
            if not self.strategy.adaptive or self._may_have_been_sent(trial):
                self._end_unfollowed(self._recorder(trial), Decision(self.backend.now(), "cancelled", _CANCELLED))

    def _is_cancelled(self) -> bool:
        """Return whether the run is cancelled. The store is asked at most once in its `poll_s`."""
        if not self._cancelled and time.monotonic() - self._cancellation_read_at > self.run.objects.poll_s:
            self._cancellation_read_at = time.monotonic()
            with contextlib.suppress(Unreachable):
                self._cancelled = self.run.is_cancelled()
        return self._cancelled

    def _plan_retry(self, key: Key, retry: int) -> None:
        """Forget the trial's outcome, so that it runs again under this retry number."""
        self._begun[key] = replace(self._begun[key], retry=retry)
        self.outcomes.pop(key, None)

    def _recorder(self, trial: Trial) -> Recorder:
        return Recorder(trial, self._workload(trial), self.run.trial(trial.id), self._secrets)

    def _workload(self, trial: Trial) -> Workload:
        """Return the trial's workload, under the name of its JobSet if it shares that."""
        workload = workload_for(self.run.record, trial, self._secrets)
        intent = self._submitter.shared_intent(trial)
        return replace(workload, name=intent.workload) if intent else workload

    def _may_have_been_sent(self, trial: Trial) -> bool:
        """Return whether an earlier client may have left a workload of this trial on the back end."""
        return self.backend.durable and _key_of(trial) in self._begun and self._submitter.was_intended(trial)


def _key_of(trial: Trial) -> Key:
    return trial.variant.name, trial.round
