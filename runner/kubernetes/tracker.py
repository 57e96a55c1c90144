"""Follow one workload: compare the state of its objects with its cursor, and report the difference as events.

The lead is the pod of the first trainer, whose log is read.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict

from runner.events import LEAD, Ended, Finishing, Gap, Interrupted, Started, Waiting
from runner.jobset.pods import CONTAINERS
from runner.kubernetes import control
from runner.kubernetes.api import Api, ApiError
from runner.kubernetes.attempts import AttemptEnd, current_pods, find_attempt_end, is_suspended
from runner.kubernetes.failures import Failure, Jobs, new_failures, was_cut_short
from runner.kubernetes.last_lines import LastLines
from runner.kubernetes.logs import LeadLog
from runner.kubernetes.mirror import Mirror, View
from runner.kubernetes.objects import JOBSET_LABEL, Halt, Outcome, Pod
from runner.kubernetes.outbox import Cursor, Journal
from runner.kubernetes.waiting import (
    POLL_INTERVAL_S,
    Warnings,
    first_incomplete_job,
    obstacle,
    wait_kind,
    waits_for_controllers,
)
from runner.names import digest
from runner.workload import Workload

# A pod on a dead node never reports its end, and JobSet's controller stops no pod while it cannot create a Job.
# This long after its grace period, we go on without such a pod.
_OVERDUE_S = 30


class Tracker:
    def __init__(
        self, api: Api, mirror: Mirror, journal: Journal, workload: Workload, uid: str, wake: Callable[[], None]
    ) -> None:
        self.journal = journal
        self.uid = uid
        self.is_stopped = False
        self._api = api
        self._mirror = mirror
        self._workload = workload
        self._wake = wake
        self._name = workload.name
        self._done = False
        self._halted_at = -math.inf
        self._pod_warnings = Warnings(api)
        self._jobset_warnings = Warnings(api)
        self._last_lines = LastLines(api, workload)
        self._begin_attempt()

    def _begin_attempt(self) -> None:
        self._log: LeadLog | None = None
        self._jobs = Jobs()
        self._confirmed: object = None
        self._closing_since = math.inf
        self._waiting: Waiting | None = None
        self._finishing: Finishing | None = None

    def step(self) -> float:
        """Report what is new, and return the seconds until the next step if nothing changes.

        Only one thread may call this at a time.
        """
        ended = self.journal.cursor.ended
        if ended and not self._done:
            self._end(Ended(self._name, *ended))
        if self._done or not self._mirror.is_current:
            return math.inf
        view, pods, ending, failures = self._observe()
        lead = next((pod for pod in pods if pod.is_lead and self.journal.cursor.lead in ("", pod.uid)), None)
        if lead:
            self.journal.report(begun=True, lead=lead.uid)
        elif pods:
            self.journal.report(begun=True)
        self._report_started(pods, is_last_chance=bool(ending or failures))
        if ending:
            self._closing_since = min(self._closing_since, time.monotonic())
        overdue = time.monotonic() - self._closing_since > self._workload.grace_s + _OVERDUE_S
        self._read_log(lead, overdue)
        if failures:
            self._report_failures(failures, pods, lead)
            return 0
        is_halting = self._keep_halted(view)
        self._report_finishing(pods)
        if not ending:
            return min(self._report_waiting(view, pods), self._enforce_time_limit())
        if is_halting or (self._log and not self.journal.cursor.read_all):
            return 1
        if not overdue and not all(_is_settled(pod, ending) for pod in pods):
            return 1
        self._close_attempt(view, pods, lead, ending)
        return 0

    def _observe(self) -> tuple[View, list[Pod], AttemptEnd | None, list[Failure]]:
        """Return the workload's objects, the attempt's pods, how the attempt ends, and its new failures.

        The watches may lag behind one another. So the end of an attempt, and blame for a deletion, count only once
        the objects have been read again from the API.
        """
        while True:
            view = self._mirror.view(self._name, self.uid)
            cursor = self.journal.cursor
            pods = current_pods(view, cursor)
            ending = find_attempt_end(view, cursor)
            failures = new_failures(self._workload, pods, cursor, ending, self._jobs)
            deletion = next((failure.key for failure in failures if not failure.exit), None)
            if failures and failures[0].exit and not deletion and not ending:
                # Exits are reported without delay, because their logs are about to be deleted.
                return view, pods, ending, failures
            kind = ending.kind if ending else None
            to_confirm = (kind, deletion)
            if not any(to_confirm) or to_confirm == self._confirmed:
                return view, pods, ending, failures
            if deletion or kind == "failed":
                self._jobs = self._read_jobs()
            self._mirror.refresh(self._name, self.uid)
            fresh = find_attempt_end(self._mirror.view(self._name, self.uid), cursor)
            fresh_kind = fresh.kind if fresh else None
            # If the API does not show the same end, forget this check, so that the next sign of an end is checked too.
            self._confirmed = to_confirm if fresh_kind == kind else None

    def _read_jobs(self) -> Jobs:
        restarts = self.journal.cursor.restarts
        selector = f"{JOBSET_LABEL}jobset-name={self._name},{JOBSET_LABEL}restart-attempt={restarts}"
        try:
            return Jobs.read(self._api.list(self._api.path("jobs"), selector)[0])
        except ApiError:
            return Jobs()

    def _report_started(self, pods: Sequence[Pod], is_last_chance: bool) -> None:
        cursor = self.journal.cursor
        started = [pod for pod in pods if pod.started_at]
        if not started:
            return
        nodes = tuple(sorted({pod.node for pod in pods if pod.node}))
        images = _images_by_role(started)
        placement = digest(repr((nodes, sorted(images.items()))))
        is_news = placement != cursor.placement and len(nodes) >= cursor.node_count
        is_whole = all(pod.started_at or pod.leaving for pod in pods)
        is_waiting = any(pod.obstacle for pod in pods) or first_incomplete_job(self._workload, pods)
        is_unstuck = self._waiting and is_whole and not is_waiting
        # Report the first pod and then the whole set, so that a thousand hosts do not make a thousand events.
        if is_unstuck or (is_news and (is_whole or is_last_chance or not cursor.started_at)):
            at = cursor.started_at or min(pod.started_at for pod in started)
            event = Started(self._name, cursor.attempt, at, nodes, images)
            self.journal.report(event, started_at=at, placement=placement, node_count=len(nodes))
            self._waiting = None

    def _report_finishing(self, pods: Sequence[Pod]) -> None:
        """Say when only the controllers have yet to act, so that the wait for them is not taken for a stall."""
        if not waits_for_controllers(pods, self.journal.cursor.doomed):
            return
        finishing = Finishing(self._name, holds_chips=not all(pod.over for pod in pods))
        if finishing != self._finishing:
            self._finishing = finishing
            self.journal.report(finishing)

    def _report_waiting(self, view: View, pods: Sequence[Pod]) -> float:
        """Report why the workload waits if that has changed, and return the seconds until the next check."""
        reason = obstacle(view, pods)
        warning = ""
        again_s = math.inf
        unstarted = min((pod.name for pod in pods if not pod.started_at and not pod.leaving), default=None)
        awaited = unstarted or first_incomplete_job(self._workload, pods)
        if not reason and (awaited or not self.journal.cursor.started_at):
            again_s = POLL_INTERVAL_S / 2
            if awaited and not is_suspended(view):
                warning = self._pod_warnings.about(awaited)
            if not (warning or unstarted):
                warning = self._jobset_warnings.about(self._name)
            reason = warning or _usual_wait(view)
        waiting = Waiting(self._name, reason, wait_kind(self._workload, view, pods, bool(warning)))
        if reason and waiting != self._waiting:
            self._waiting = waiting
            self.journal.report(waiting)
        return again_s

    def _read_log(self, lead: Pod | None, overdue: bool) -> None:
        trainer = lead and lead.containers.get(CONTAINERS["trainer"])
        if lead and trainer and (trainer.started_at or trainer.exits) and not self.journal.cursor.read_all:
            step_pattern = self._workload.error_rules.step_pattern
            self._log = self._log or LeadLog(self._api, self.journal, lead, step_pattern, self._wake)
            self._log.update(lead, overdue, self.is_stopped)

    def _report_failures(self, failures: Sequence[Failure], pods: Sequence[Pod], lead: Pod | None) -> None:
        cursor = self.journal.cursor
        events = self._last_lines.exits(failures, cursor.attempt)
        if not cursor.exits:
            culprit = self._last_lines.culprit(events, failures, pods)
            if culprit:
                events.append(culprit)
        halt = cursor.halt
        if not halt and self._last_lines.would_recur(events, lead):
            # The error itself is not written on the JobSet, because it may quote a secret.
            now = self._api.clock.now()
            halt = list(Halt("failed", "A restart would only repeat its error.", now, cursor.restarts))
        self.journal.report(
            *sorted(events, key=lambda event: event.at),
            exits=cursor.exits | {failure.key: failure.at for failure in failures},
            doomed=cursor.doomed or any(failure.ends_attempt for failure in failures),
            halt=halt,
        )

    def _enforce_time_limit(self) -> float:
        """Halt the workload at its time limit, and return the seconds that are left.

        A Job's own deadline starts over with each attempt, but the limit is for all the attempts together.
        """
        cursor = self.journal.cursor
        limit_s = self._workload.time_limit_s
        if not (limit_s and cursor.started_at and cursor.spent_s):
            return math.inf
        now = self._api.clock.now()
        left_s = cursor.started_at + limit_s - cursor.spent_s - now
        if left_s <= 0:
            self.journal.report(halt=list(Halt("timed_out", "", now, cursor.restarts)))
        return max(left_s, 0)

    def _keep_halted(self, view: View) -> bool:
        """Repeat a halt that has not taken effect yet, and return whether there is one.

        The client that began the halt may have ended before it could finish it.
        """
        jobset = view.jobset
        if not jobset or jobset.gone or jobset.outcome:
            return False
        why = jobset.halt
        wanted = self.journal.cursor.halt
        if not why and wanted:
            why = Halt(*wanted)
        if not why:
            return False
        may_resume = jobset.queue and view.admission and view.admission.active
        if jobset.halt and jobset.suspended and not may_resume:
            return False
        if time.monotonic() - self._halted_at > 2:
            control.halt(self._api, jobset, why)
            self._halted_at = time.monotonic()
        return True

    def _close_attempt(self, view: View, pods: Sequence[Pod], lead: Pod | None, ending: AttemptEnd) -> None:
        cursor = self.journal.cursor
        at = ending.at or self._api.clock.now()
        if not ending.at and view.jobset:  # A client that comes late can still see when the next attempt began.
            at = min((pod.created_at for pod in view.pods if pod.restarts > cursor.restarts), default=at)
        if lead:
            # If we saw the lead's pod to its end and have read no log, then it never started and wrote nothing.
            is_unread = not (lead.deleted_at or lead.finished)
        else:
            is_unread = bool(cursor.lead or ending.surely_ran)
        if is_unread and not cursor.read_all and not self._workload.pathways.headless:
            self.journal.report(Gap(self._name, cursor.attempt, at, LEAD), read_all=True)

        if ending.kind == "restart" or ending.kind == "preemption":
            self._interrupt(view, pods, Interrupted(self._name, cursor.attempt, at, ending.kind, ending.message))
        elif ending.kind == "failed" and not ending.imposed:
            outcome: Outcome = "timed_out" if self._jobs.timed_out else "failed"
            self._end(Ended(self._name, at, outcome, self._jobs.failure or ending.message))
        elif ending.kind == "succeeded" and (cursor.doomed or any(map(was_cut_short, pods))):
            # The Job's controller may first hear of a deleted pod when that has exited with 0.
            self._end(Ended(self._name, at, "failed", "A trainer's pod was deleted before it had finished."))
        else:
            self._end(Ended(self._name, at, ending.kind, ending.message))

    def _interrupt(self, view: View, pods: Sequence[Pod], event: Interrupted) -> None:
        """Report the interruption, and move the cursor on to the next attempt."""
        cursor = self.journal.cursor
        restarts = cursor.restarts
        evictions = cursor.evictions
        old_until: float = 0
        if event.kind == "preemption":
            old_until = max((pod.created_at for pod in pods), default=cursor.old_until)
            if view.admission and view.admission.evictions > evictions:
                evictions += 1
        else:
            restarts += 1
        spent_s = cursor.spent_s
        if cursor.started_at and pods:
            spent_s += max(event.at - cursor.started_at, 0)
        following = Cursor(
            attempt=cursor.attempt + 1,
            restarts=restarts,
            evictions=evictions,
            spent_s=spent_s,
            old_until=old_until,
            halt=cursor.halt,
        )
        self.journal.report(event, **asdict(following))
        of_earlier_restarts = [pod for pod in view.pods if pod.restarts < cursor.restarts]
        self._mirror.forget("pods", [*pods, *of_earlier_restarts])
        self._begin_attempt()

    def _end(self, event: Ended) -> None:
        self._done = True
        self.journal.report(event, ended=[event.at, event.outcome, event.message])


def _is_settled(pod: Pod, ending: AttemptEnd) -> bool:
    """Return whether the attempt can be closed without waiting for this pod."""
    if pod.is_lead or ending.kind in ("stopped", "timed_out"):
        return pod.over
    return ending.kind != "preemption" or pod.leaving or pod.finished


def _images_by_role(pods: Sequence[Pod]) -> dict[str, str]:
    """Return the digest of each role's image. Where pods differ, the first by name counts."""
    images: dict[str, str] = {}
    for pod in sorted(pods, key=lambda pod: pod.name, reverse=True):
        for container in pod.containers.values():
            if container.role and container.digest:
                images[container.role] = container.digest
    return images


def _usual_wait(view: View) -> str:
    if not is_suspended(view):
        return "Starting its pods"
    if view.jobset and view.jobset.queue:
        return f"Queued in {view.jobset.queue}"
    return "Suspended"
