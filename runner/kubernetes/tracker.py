"""One followed workload: from the state of its objects to the events that have not been told yet."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from runner.events import LEAD, Ended, Exited, Gap, Interrupted, Started, Waiting
from runner.jobset import first_job_name
from runner.jobset.pods import CONTAINERS
from runner.kubernetes import control
from runner.kubernetes.api import Api, ApiError
from runner.kubernetes.attempts import Turn, current_pods, find_turn, is_suspended
from runner.kubernetes.failures import MOST_AT_ONCE, Failure, Jobs, new_failures, was_cut_short
from runner.kubernetes.logs import LeadLog, read_tail
from runner.kubernetes.mirror import Mirror, View
from runner.kubernetes.objects import JOBSET_LABEL, Halt, Pod
from runner.kubernetes.outbox import Journal, Progress
from runner.kubernetes.waiting import LOOK_AGAIN_S, Warnings, obstacle
from runner.names import digest
from runner.workload import Workload
from xla_flags.complaints import complaints

# A pod on a dead node never reports its end. This long after its grace period, we go on without it.
_OVERDUE_S = 30


class Tracker:
    def __init__(
        self, api: Api, mirror: Mirror, journal: Journal, workload: Workload, uid: str, wake: Callable[[], None]
    ) -> None:
        self.journal, self.uid, self.is_stopped = journal, uid, False
        self._api, self._mirror, self._workload, self._wake = api, mirror, workload, wake
        self._name = workload.name
        self._done = False
        self._halted_at = -math.inf
        self._warnings = Warnings(api)
        self._begin_attempt()

    def _begin_attempt(self) -> None:
        self._log: LeadLog | None = None
        self._jobs = Jobs()
        self._confirmed: object = None
        self._closing_since = math.inf
        self._waiting = ""

    def step(self) -> float:
        """Tell what there is to tell, and return how soon to look again if nothing changes. One thread at a time."""
        if not self._done and (ended := self.journal.progress.ended):
            self._end(Ended(self._name, *ended))
        if self._done or not self._mirror.is_current:
            return math.inf
        view, pods, turn, failures = self._look()
        lead = next((pod for pod in pods if pod.is_lead and self.journal.progress.lead in ("", pod.uid)), None)
        if pods:
            self.journal.tell(begun=True, **({"lead": lead.uid} if lead else {}))
        self._tell_started(pods, is_last_chance=bool(turn or failures))
        if turn:
            self._closing_since = min(self._closing_since, time.monotonic())
        overdue = time.monotonic() - self._closing_since > self._workload.grace_s + _OVERDUE_S
        self._read_log(lead, overdue)
        if failures:
            self._tell_failures(failures)
            return 0
        is_halting = self._keep_halted(view)
        if not turn:
            return min(self._tell_waiting(view, pods), self._enforce_time_limit())
        if is_halting or (self._log and not self.journal.progress.read_all):
            return 1
        if not overdue and not all(_is_settled(pod, turn) for pod in pods):
            return 1
        self._close_attempt(view, pods, lead, turn)
        return 0

    def _look(self) -> tuple[View, list[Pod], Turn | None, list[Failure]]:
        """The end of an attempt, and blame for a deletion, are taken only from objects that were read afresh."""
        while True:
            view, progress = self._mirror.view(self._name, self.uid), self.journal.progress
            pods, turn = current_pods(view, progress), find_turn(view, progress)
            failures = new_failures(self._workload, pods, progress, turn, self._jobs)
            deletion = next((failure.key for failure in failures if not failure.exit), None)
            if failures and failures[0].exit and not deletion and not turn:
                return view, pods, turn, failures  # no delay: their logs are about to go
            doubt = (turn and turn.kind, deletion)
            if not any(doubt) or doubt == self._confirmed:
                return view, pods, turn, failures
            if deletion or (turn and turn.kind == "failed"):
                self._jobs = self._read_jobs()
            self._mirror.refresh(self._name, self.uid)
            # A turn that a fresh reading refutes must be doubted again the next time that it shows.
            fresh = find_turn(self._mirror.view(self._name, self.uid), progress)
            self._confirmed = doubt if (fresh and fresh.kind) == doubt[0] else None

    def _read_jobs(self) -> Jobs:
        restarts = self.journal.progress.restarts
        selector = f"{JOBSET_LABEL}jobset-name={self._name},{JOBSET_LABEL}restart-attempt={restarts}"
        try:
            return Jobs.read(self._api.list(self._api.path("jobs"), selector)[0])
        except ApiError:
            return Jobs()

    def _tell_started(self, pods: Sequence[Pod], is_last_chance: bool) -> None:
        progress, started = self.journal.progress, [pod for pod in pods if pod.started_at]
        if not started:
            return
        nodes = tuple(sorted({pod.node for pod in pods if pod.node}))
        images: dict[str, str] = {
            container.role: container.digest
            for pod in sorted(started, key=lambda pod: pod.name, reverse=True)
            for container in pod.containers.values()
            if container.role and container.digest
        }
        placement = digest(repr((nodes, sorted(images.items()))))
        is_news = placement != progress.placement and len(nodes) >= progress.node_count
        is_whole = all(pod.started_at or pod.leaving for pod in pods)
        is_unstuck = self._waiting and is_whole and not any(pod.obstacle for pod in pods)
        # Not once for each of a thousand hosts.
        if is_unstuck or (is_news and (is_whole or is_last_chance or not progress.started_at)):
            at = progress.started_at or min(pod.started_at for pod in started)
            event = Started(self._name, progress.attempt, at, nodes, images)
            self.journal.tell(event, started_at=at, placement=placement, node_count=len(nodes))
            self._waiting = ""

    def _tell_waiting(self, view: View, pods: Sequence[Pod]) -> float:
        reason, again_s = obstacle(view, pods), math.inf
        unstarted = min((pod.name for pod in pods if not pod.started_at and not pod.leaving), default=None)
        has_started = self.journal.progress.started_at
        if not reason and (unstarted or not has_started):
            suspended, again_s = is_suspended(view), LOOK_AGAIN_S / 2
            reason = self._warnings.about(self._name if suspended else unstarted or first_job_name(self._workload))
            if not reason and not has_started:
                queue = view.jobset and view.jobset.queue
                reason = (f"Queued in {queue}" if queue else "Suspended") if suspended else "Starting its pods"
        if reason and reason != self._waiting:
            self._waiting = reason
            self.journal.tell(Waiting(self._name, reason))
        return again_s

    def _read_log(self, lead: Pod | None, overdue: bool) -> None:
        trainer = lead and lead.containers.get(CONTAINERS["trainer"])
        if lead and trainer and (trainer.started_at or trainer.exits) and not self.journal.progress.read_all:
            self._log = self._log or LeadLog(self._api, self.journal, lead, self._wake)
            self._log.update(lead, overdue, self.is_stopped)

    def _tell_failures(self, failures: Sequence[Failure]) -> None:
        with ThreadPoolExecutor(MOST_AT_ONCE) as threads:
            events = list(threads.map(self._exited, failures))
        progress = self.journal.progress
        halt = progress.halt
        if not halt and (refusals := complaints(line for event in events if event.exit_code for line in event.tail)):
            halt = list(Halt("failed", refusals[0].line, time.time(), progress.restarts))
        self.journal.tell(
            *sorted(events, key=lambda event: event.at),
            exits=progress.exits | {failure.key: failure.at for failure in failures},
            doomed=progress.doomed or any(failure.dooms for failure in failures),
            halt=halt,
        )

    def _exited(self, failure: Failure) -> Exited:
        pod, end, at = failure.pod, failure.exit, failure.at
        # A container may restart in place at any moment. Its last line shows which run a log is from.
        for previous in (False, True) if end else (False,):
            tail = read_tail(self._api, pod.name, failure.container, previous)
            has_moved_on = end and (end.restarted or not failure.dooms) and tail.times and tail.times[-1] >= at + 1
            is_doubtful = end and end.restarted and not previous and pod.containers[failure.container].running
            if tail.texts and not has_moved_on and not is_doubtful:
                lines = tail.texts
                at = max(at, min(tail.times[-1], at + 0.999)) if end else at  # finer than the pod's whole seconds
                break
        else:
            lines = end.message.splitlines() if end else []
        attempt = self.journal.progress.attempt
        return Exited(self._name, attempt, at, failure.source, end.code if end else None, failure.reason, tuple(lines))

    def _enforce_time_limit(self) -> float:
        """A Job's own deadline starts over with each attempt. The limit is for all of them together."""
        progress, limit_s = self.journal.progress, self._workload.time_limit_s
        if not (limit_s and progress.started_at and progress.spent_s):
            return math.inf
        left_s = progress.started_at + limit_s - progress.spent_s - time.time()
        if left_s <= 0:
            self.journal.tell(halt=list(Halt("timed_out", "", time.time(), progress.restarts)))
        return max(left_s, 0)

    def _keep_halted(self, view: View) -> bool:
        """Whether a halt has yet to take hold. Whoever began it may not have lived to finish it."""
        jobset, wanted = view.jobset, self.journal.progress.halt
        if not jobset or jobset.gone or jobset.outcome or not (why := jobset.halt or (wanted and Halt(*wanted))):
            return False
        may_resume = jobset.queue and view.admission and view.admission.active
        if jobset.halt and jobset.suspended and not may_resume:
            return False
        if time.monotonic() - self._halted_at > 2:
            control.halt(self._api, jobset, why)
            self._halted_at = time.monotonic()
        return True

    def _close_attempt(self, view: View, pods: Sequence[Pod], lead: Pod | None, turn: Turn) -> None:
        progress = self.journal.progress
        at = turn.at or time.time()
        if not turn.at and view.jobset:  # a client that comes late can still tell when the next attempt began
            at = min((pod.created_at for pod in view.pods if pod.restarts > progress.restarts), default=at)
        # A lead that we saw to its end, and that never started, wrote nothing.
        is_unread = not (lead.deleted_at or lead.finished) if lead else bool(progress.lead or turn.surely_ran)
        if is_unread and not progress.read_all and not self._workload.pathways.headless:
            self.journal.tell(Gap(self._name, progress.attempt, at, LEAD), read_all=True)

        if turn.kind == "restart" or turn.kind == "preemption":
            self._interrupt(view, pods, Interrupted(self._name, progress.attempt, at, turn.kind, turn.message))
        elif turn.kind == "failed" and not turn.imposed:
            timed_out, message = self._jobs.timed_out, self._jobs.failure or turn.message
            self._end(Ended(self._name, at, "timed_out" if timed_out else "failed", message))
        elif turn.kind == "succeeded" and (progress.doomed or any(map(was_cut_short, pods))):
            # The Job's controller may first hear of a deleted pod when that has exited with 0.
            self._end(Ended(self._name, at, "failed", "A trainer's pod was deleted before it had finished."))
        else:
            self._end(Ended(self._name, at, turn.kind, turn.message))

    def _interrupt(self, view: View, pods: Sequence[Pod], event: Interrupted) -> None:
        progress, at, preempted = self.journal.progress, event.at, event.kind == "preemption"
        evictions = view.admission.evictions if view.admission else 0
        following = Progress(
            attempt=progress.attempt + 1,
            restarts=progress.restarts + (not preempted),
            evictions=progress.evictions + (preempted and evictions > progress.evictions),
            spent_s=progress.spent_s + (max(at - progress.started_at, 0) if progress.started_at and pods else 0),
            old_until=max((pod.created_at for pod in pods), default=progress.old_until) if preempted else 0,
            halt=progress.halt,
        )
        self.journal.tell(event, **asdict(following))
        self._mirror.forget("pods", [*pods, *(pod for pod in view.pods if pod.restarts < progress.restarts)])
        self._begin_attempt()

    def _end(self, event: Ended) -> None:
        self._done = True
        self.journal.tell(event, ended=[event.at, event.outcome, event.message])


def _is_settled(pod: Pod, turn: Turn) -> bool:
    """Whether the attempt can be closed without waiting for this pod."""
    if pod.is_lead or turn.kind in ("stopped", "timed_out"):
        return pod.over
    return turn.kind != "preemption" or pod.leaving or pod.finished
