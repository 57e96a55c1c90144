"""Read the log of one container of any JobSet, for a person."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from runner.errors import Unreachable, WorkloadError
from runner.jobset.pods import CONTAINERS
from runner.kubernetes.api import Api, ApiError
from runner.kubernetes.listing import Listed, pod_sources, read_again
from runner.kubernetes.log_lines import NoLog, timed_lines
from runner.kubernetes.objects import Pod
from xla_flags.routing import Role

# sinceTime counts whole seconds, and stdout's stamps may be out of order with stderr's.
_OVERLAP_S = 2


@dataclass(frozen=True)
class Wanted:
    role: Role = "trainer"
    slice: int = 0
    host: int = 0
    tail: int | None = None

    def __str__(self) -> str:
        return f"{self.role} on host {self.host} of slice {self.slice}"


def read_log(api: Api, workload: Listed, wanted: Wanted, follow: bool, say: Callable[[str], None]) -> Iterator[str]:
    """Yield the log's lines.

    With `follow`, this waits for the container, and goes on through restarts until the workload has finished.
    """
    reader: _Reader | None = None
    while True:
        found = _container(api, workload, wanted)
        if found:
            pod, container = found
            if not reader:
                reader = _Reader(api, pod, container, wanted.tail)
            elif reader.pod.uid != pod.uid:
                say(f"The workload has restarted. This is {pod.name}.")
                reader = _Reader(api, pod, container, tail=None)
            try:
                yield from reader.lines(follow and not workload.finished)
            except (ApiError, NoLog, Unreachable) as error:
                if not follow or workload.finished:
                    raise Unreachable(f"Cannot read the log of {pod.name}. {error}") from None
        elif not reader and (not follow or workload.finished):
            advice = "Its pods are gone, or it had none such." if workload.finished else "--follow waits for it."
            raise WorkloadError(f"{workload.name} is {workload.status} and has no {wanted} that started. {advice}")
        if not follow or workload.finished:
            return
        time.sleep(1)
        workload = read_again(api, workload)


def _container(api: Api, workload: Listed, wanted: Wanted) -> tuple[Pod, str] | None:
    """Return the newest pod in which the wanted container has started, and the container's name."""
    found = []
    for source in pod_sources(api, workload):
        pod = Pod.read(source)
        names = [entry["name"] for entry in source["spec"]["containers"]]
        others = [name for name in names if name not in CONTAINERS.values()]
        # xpk has other names for the trainer's container.
        is_xpks = wanted.role == "trainer" and others and not {"trainer", "worker"} & set(pod.roles)
        container = pod.containers.get(others[0] if is_xpks else CONTAINERS[wanted.role])
        if container and container.started_at and (pod.slice, pod.rank) == (wanted.slice, wanted.host):
            found.append((pod, container.name))
    return max(found, key=lambda pair: (pair[0].restarts, pair[0].created_at), default=None)


class _Reader:
    """This reads one container's log. Each read goes on from where the last one ended."""

    def __init__(self, api: Api, pod: Pod, container: str, tail: int | None) -> None:
        self.pod = pod
        self._api = api
        self._container = container
        self._tail = tail
        self._recent: dict[tuple[str, str], float] = {}
        self._first_at = 0.0
        self._last_at = 0.0

    def lines(self, follow: bool) -> Iterator[str]:
        query: dict[str, object] = {"container": self._container, "timestamps": "true", "follow": follow and "true"}
        if self._last_at:
            query["sinceTime"] = datetime.fromtimestamp(self._last_at - 1, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        else:
            query["tailLines"] = self._tail
        seen = set(self._recent)
        earliest = self._first_at if self._tail else 0  # A second read must not reach back before the tail.
        chunks = self._api.stream(self._api.path("pods", self.pod.name, "log"), query)
        for lines in timed_lines(chunks, is_final=not follow):
            self._first_at = self._first_at or lines.times[0]
            self._last_at = max(self._last_at, *lines.times)
            for stamp, at, text in zip(*lines, strict=True):
                if (stamp, text) not in seen and at >= earliest:
                    self._recent[stamp, text] = at
                    yield text
            self._recent = {line: at for line, at in self._recent.items() if at >= self._last_at - _OVERLAP_S}
