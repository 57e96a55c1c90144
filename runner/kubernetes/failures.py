"""Which exits and deletions are failures, and which merely follow from a teardown. No I/O."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runner.jobset import Manifest
from runner.jobset.pods import CONTAINERS
from runner.kubernetes.attempts import Turn
from runner.kubernetes.objects import Container, Exit, Pod, condition, seconds
from runner.kubernetes.outbox import Progress
from runner.workload import Workload

# When a thousand hosts fail together, the first few say all that there is to say.
MOST_AT_ONCE = 8
_AT_ONCE_S = 60
_SIGNALLED = (137, 143)


@dataclass(frozen=True)
class Failure:
    key: str
    pod: Pod
    container: str
    source: str
    at: float
    noticed: float
    reason: str
    exit: Exit | None
    """None for a pod that was taken away."""
    dooms: bool


@dataclass(frozen=True)
class Jobs:
    """What a workload's Jobs say of why their pods go."""

    deadline: float = math.inf
    timed_out: bool = False
    failure: str = ""

    @classmethod
    def read(cls, sources: Sequence[Manifest]) -> "Jobs":
        failures = [found for job in sources if (found := condition(job, "FailureTarget") or condition(job, "Failed"))]
        deadlines = [
            seconds(job["status"]["startTime"]) + job["spec"]["activeDeadlineSeconds"]
            for job in sources
            if "startTime" in job.get("status", {}) and "activeDeadlineSeconds" in job["spec"]
        ]
        return cls(
            min(deadlines, default=math.inf),
            any(found.get("reason") == "DeadlineExceeded" for found in failures),
            next((found.get("message") or "A Job failed" for found in failures), ""),
        )


def new_failures(
    workload: Workload, pods: Sequence[Pod], progress: Progress, turn: Turn | None, jobs: Jobs
) -> list[Failure]:
    """Those not yet told, earliest first."""
    imposed = bool(turn and turn.imposed)
    # Once peers are being taken away on purpose, or Pathways' client is done, the others may well crash.
    excused_from = min(
        (
            jobs.deadline,
            *(pod.deleted_at for pod in pods if imposed and pod.deleted_at),
            *(end.at for pod in pods if workload.on_pathways for end in _trainer_exits(pod) if not end.code),
        )
    )
    candidates = [failure for pod in pods for failure in _candidates(workload, pod)]
    told, doomed, found = dict(progress.exits), progress.doomed, []
    for failure in sorted(candidates, key=lambda failure: (failure.at, failure.noticed)):
        pod = failure.pod
        if failure.key in told or failure.at >= excused_from:
            continue
        if not failure.exit:
            # After a restart or a failure, only a deletion that we saw begin can be told from the teardown.
            unclear = turn and not (pod.seen_alive and pod.deleted_at)
            is_teardown = doomed or unclear or (told and (turn or jobs.failure))
            if imposed or (is_teardown and not pod.disruption):
                continue
        if (
            failure.source.endswith("-0")
            or sum(abs(failure.at - at) < _AT_ONCE_S for at in told.values()) < MOST_AT_ONCE
        ):
            told[failure.key], doomed = failure.at, doomed or failure.dooms
            found.append(failure)
    return found


def was_cut_short(pod: Pod) -> bool:
    """Whether its trainer ended only because the pod was deleted, whatever its exit status."""
    return any(_follows_deletion(pod, end) for end in _trainer_exits(pod))


def _trainer_exits(pod: Pod) -> list[Exit]:
    trainer = pod.containers.get(CONTAINERS["trainer"])
    return list(trainer.exits.values()) if trainer else []


def _candidates(workload: Workload, pod: Pod) -> Iterator[Failure]:
    if not pod.roles:
        return
    role = pod.roles[0]
    rank = pod.slice * workload.accelerator.hosts + pod.rank
    in_place = role == "worker"  # their Job restarts and replaces Pathways' workers by itself
    ended_itself = False
    for container in pod.containers.values():
        for key, end in container.exits.items():
            if _is_own(pod, container, end):
                is_last = not (in_place or container.is_sidecar)
                ended_itself |= is_last and bool(end.code or container.role)
                if end.code:
                    reason = "" if end.reason == "Error" else end.reason
                    reason = reason if container.role else f"{reason} in {container.name}".strip()
                    source = f"{container.role or role}-{rank}"
                    yield Failure(key, pod, container.name, source, end.at, end.noticed, reason, end, is_last)
    if (pod.leaving or (pod.disruption and pod.finished)) and not ended_itself:
        at, reason = pod.deleted_at or pod.last_heard_at, pod.disruption or "Deleted"
        source = f"{role}-{rank}"
        yield Failure(pod.uid[-12:], pod, CONTAINERS[role], source, at, pod.noticed_leaving, reason, None, not in_place)


def _follows_deletion(pod: Pod, end: Exit) -> bool:
    """Kubernetes' times are whole seconds, so ties go by what we saw first."""
    return bool(pod.deleted_at) and (end.at, end.noticed) >= (pod.deleted_at, pod.noticed_leaving)


def _is_own(pod: Pod, container: Container, end: Exit) -> bool:
    """Whether the container ended by itself."""
    if _follows_deletion(pod, end):
        return False
    if pod.deleted_at and not pod.seen_alive and end.code in _SIGNALLED and end.reason != "OOMKilled":
        return False  # we came too late to know when the deletion began
    if end.restarted:
        return True
    main = [other for other in pod.containers.values() if other.role and not other.is_sidecar]
    ends_with_pod = container.is_sidecar and (pod.finished or any(other.ended for other in main))
    return not (ends_with_pod or pod.disruption)
