"""Which pods make up the current attempt, and whether that attempt is over. No I/O."""

from dataclasses import dataclass
from typing import Literal

from runner.kubernetes.mirror import View
from runner.kubernetes.objects import Halt, Outcome, Pod
from runner.kubernetes.outbox import Progress


@dataclass(frozen=True)
class Turn:
    """How an attempt ends."""

    kind: Outcome | Literal["restart", "preemption"]
    message: str = ""
    at: float = 0
    imposed: bool = False
    """Its pods are being taken away on purpose, and through no fault of theirs."""
    surely_ran: bool = True


def is_suspended(view: View) -> bool:
    return bool((view.jobset and view.jobset.suspended) or (view.admission and view.admission.evicted))


def current_pods(view: View, progress: Progress) -> list[Pod]:
    """JobSet marks each pod with its restart. Nothing marks a preemption, but it deletes every running pod."""
    pods = [
        pod
        for pod in view.pods
        if pod.restarts == progress.restarts
        and not (pod.created_at <= progress.old_until and (pod.leaving or pod.finished))
    ]
    untold = _untold_evictions(view, progress)
    if untold > 1:
        return [pod for pod in pods if pod.uid == progress.lead]
    if _has_new_lead(view, progress) or (untold and not is_suspended(view)):
        return [
            pod for pod in pods if pod.uid == progress.lead or (pod.leaving and not (pod.is_lead and progress.lead))
        ]
    return pods


def find_turn(view: View, progress: Progress) -> Turn | None:
    jobset, admission = view.jobset, view.admission
    if not jobset:
        return Turn("lost", "Its JobSet is gone.", imposed=True, surely_ran=False)
    halt = jobset.halt or (Halt(*progress.halt) if progress.halt else None)
    if progress.restarts < min(jobset.restarts, (halt or jobset).restarts):
        return Turn("restart")

    suspended = is_suspended(view)
    eviction, evicted_at = (admission.eviction, admission.evicted_at) if admission else ("", 0)
    if _untold_evictions(view, progress) or _has_new_lead(view, progress):
        return Turn("preemption", eviction, evicted_at, imposed=True, surely_ran=not suspended)
    if halt:
        return Turn(halt.outcome, halt.message, halt.at, imposed=True, surely_ran=halt.was_running)
    if jobset.outcome:
        return Turn(jobset.outcome, jobset.message, jobset.ended_at, imposed=jobset.outcome == "succeeded")
    if jobset.gone:
        return Turn("lost", "Its JobSet was deleted.", imposed=True, surely_ran=False)
    if admission and admission.is_given_up:
        outcome: Outcome = "timed_out" if "maximum execution time" in eviction else "failed"
        return Turn(outcome, eviction, evicted_at, imposed=True, surely_ran=outcome == "timed_out")
    if suspended and progress.begun:
        return Turn("preemption", eviction or "Its JobSet was suspended.", evicted_at, imposed=True)
    return None


def _untold_evictions(view: View, progress: Progress) -> int:
    return max(view.admission.evictions - progress.evictions, 0) if view.admission else 0


def _has_new_lead(view: View, progress: Progress) -> bool:
    """Only a suspension replaces the lead without a restart, so this shows one that came and went unseen."""
    return bool(progress.lead) and any(
        pod.is_lead and pod.restarts == progress.restarts and pod.uid != progress.lead and not pod.leaving
        for pod in view.pods
    )
