"""Work out which pods make up the current attempt, and whether that attempt is over. Nothing here does I/O."""

from dataclasses import dataclass
from typing import Literal

from runner.kubernetes.mirror import View
from runner.kubernetes.objects import Halt, Outcome, Pod
from runner.kubernetes.outbox import Cursor


@dataclass(frozen=True)
class AttemptEnd:
    """This says how an attempt ends."""

    kind: Outcome | Literal["restart", "preemption"]
    message: str = ""
    at: float = 0
    imposed: bool = False
    """Its pods are being taken away on purpose, and through no fault of theirs."""
    surely_ran: bool = True
    """Its trainer is known to have run. So if we never saw its pod, output was lost."""


def is_suspended(view: View) -> bool:
    return bool((view.jobset and view.jobset.suspended) or (view.admission and view.admission.evicted))


def current_pods(view: View, cursor: Cursor) -> list[Pod]:
    """Return the pods of the attempt that the cursor is at.

    JobSet marks each pod with its restart. Nothing marks a preemption, but a preemption deletes every running pod.
    """
    pods = []
    for pod in view.pods:
        was_preempted_earlier = pod.created_at <= cursor.old_until and (pod.leaving or pod.finished)
        if pod.restarts == cursor.restarts and not was_preempted_earlier:
            pods.append(pod)
    unreported = _unreported_evictions(view, cursor)
    if unreported > 1:
        # These pods may be of several attempts. Only the lead that we saw is known to be of this one.
        return [pod for pod in pods if pod.uid == cursor.lead]
    if _has_new_lead(view, cursor) or (unreported and not is_suspended(view)):
        # The next attempt has begun, and its pods must be left out.
        return [pod for pod in pods if _is_of_preempted_attempt(pod, cursor)]
    return pods


def _is_of_preempted_attempt(pod: Pod, cursor: Cursor) -> bool:
    if pod.uid == cursor.lead:
        return True
    is_another_lead = pod.is_lead and cursor.lead
    return pod.leaving and not is_another_lead


def find_attempt_end(view: View, cursor: Cursor) -> AttemptEnd | None:
    """Return how the cursor's attempt ends, or None while it goes on."""
    jobset = view.jobset
    admission = view.admission
    if not jobset:
        return AttemptEnd("lost", "Its JobSet is gone.", imposed=True, surely_ran=False)
    halt = jobset.halt
    if not halt and cursor.halt:
        halt = Halt(*cursor.halt)
    if cursor.restarts < min(jobset.restarts, (halt or jobset).restarts):
        return AttemptEnd("restart")

    suspended = is_suspended(view)
    eviction = admission.eviction if admission else ""
    evicted_at = admission.evicted_at if admission else 0
    if _unreported_evictions(view, cursor) or _has_new_lead(view, cursor):
        return AttemptEnd("preemption", eviction, evicted_at, imposed=True, surely_ran=not suspended)
    if halt:
        return AttemptEnd(halt.outcome, halt.message, halt.at, imposed=True, surely_ran=halt.was_running)
    if jobset.outcome:
        return AttemptEnd(jobset.outcome, jobset.message, jobset.ended_at, imposed=jobset.outcome == "succeeded")
    if jobset.gone:
        return AttemptEnd("lost", "Its JobSet was deleted.", imposed=True, surely_ran=False)
    if admission and admission.is_given_up:
        outcome: Outcome = "timed_out" if "maximum execution time" in eviction else "failed"
        return AttemptEnd(outcome, eviction, evicted_at, imposed=True, surely_ran=outcome == "timed_out")
    if suspended and cursor.begun:
        return AttemptEnd("preemption", eviction or "Its JobSet was suspended.", evicted_at, imposed=True)
    return None


def _unreported_evictions(view: View, cursor: Cursor) -> int:
    return max(view.admission.evictions - cursor.evictions, 0) if view.admission else 0


def _has_new_lead(view: View, cursor: Cursor) -> bool:
    """Only a suspension replaces the lead's pod without a restart. So a new pod shows a suspension that we missed."""
    if not cursor.lead:
        return False
    return any(
        pod.is_lead and pod.restarts == cursor.restarts and pod.uid != cursor.lead and not pod.leaving
        for pod in view.pods
    )
