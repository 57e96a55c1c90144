"""Why a workload is not running."""

import time
from collections.abc import Sequence

from runner.kubernetes.api import Api, ApiError
from runner.kubernetes.attempts import is_suspended
from runner.kubernetes.mirror import View
from runner.kubernetes.objects import Pod, explained

LOOK_AGAIN_S = 5


def obstacle(view: View, pods: Sequence[Pod]) -> str:
    """What the objects themselves say."""
    if not is_suspended(view):
        stuck = min((pod for pod in pods if pod.obstacle and not pod.leaving), key=lambda pod: pod.name, default=None)
        return stuck.obstacle if stuck else ""
    if view.admission and not view.admission.active:
        return f"Kueue's Workload {view.admission.name} is deactivated"
    if view.admission:
        queue = view.jobset and view.jobset.queue
        return f"Queued in {queue or 'Kueue'}: {view.admission.obstacle or 'waiting for its turn'}"
    return ""


class Warnings:
    """A volume that won't mount, or a pod that can't be created, shows only in Kubernetes' Events."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._subject, self._latest, self._due = "", "", 0.0

    def about(self, name: str) -> str:
        """The object's latest warning. Most waits are short, so the first look is put off."""
        if name != self._subject:
            self._subject, self._latest, self._due = name, "", time.monotonic() + LOOK_AGAIN_S / 2
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + LOOK_AGAIN_S
            query = {"fieldSelector": f"involvedObject.name={name},type=Warning"}
            try:
                events = self._api.request("GET", self._api.path("events"), query=query)["items"]
            except ApiError:
                events = []
            events = [event for event in events if event.get("reason") != "FailedScheduling"]  # the pod says that
            self._latest = explained(max(events, key=lambda event: event.get("lastTimestamp") or "", default={}))
        return self._latest
