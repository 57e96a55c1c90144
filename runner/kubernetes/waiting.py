"""Find out why a workload is not running."""

import time
from collections.abc import Sequence

from runner.jobset import Manifest
from runner.kubernetes.api import Api, ApiError
from runner.kubernetes.attempts import is_suspended
from runner.kubernetes.mirror import View
from runner.kubernetes.objects import Pod, explained

POLL_INTERVAL_S = 5


def obstacle(view: View, pods: Sequence[Pod]) -> str:
    """Return the reason that the workload's own objects give, or an empty string."""
    if not is_suspended(view):
        stuck = [pod for pod in pods if pod.obstacle and not pod.leaving]
        if not stuck:
            return ""
        return min(stuck, key=lambda pod: pod.name).obstacle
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
        self._subject = ""
        self._latest = ""
        self._due = 0.0

    def about(self, name: str) -> str:
        """Return the object's latest warning. Most waits are short, so the first request is put off."""
        if name != self._subject:
            self._subject = name
            self._latest = ""
            self._due = time.monotonic() + POLL_INTERVAL_S / 2
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + POLL_INTERVAL_S
            query = {"fieldSelector": f"involvedObject.name={name},type=Warning"}
            try:
                events = self._api.request("GET", self._api.path("events"), query=query)["items"]
            except ApiError:
                events = []
            # The pod itself says when it cannot be scheduled.
            events = [event for event in events if event.get("reason") != "FailedScheduling"]
            latest: Manifest = max(events, key=lambda event: event.get("lastTimestamp") or "", default={})
            self._latest = explained(latest)
        return self._latest
