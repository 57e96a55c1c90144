"""This back end runs workloads as JobSets, with or without Kueue.

Watches keep a `mirror` of the cluster. For each workload a `tracker` compares that with what it has reported so far,
and puts the difference in the `outbox`. So a missed change, an outage and a new client are all the same case.
"""

import math
import time
from collections.abc import Mapping, Sequence
from functools import partial

from runner.archives import ReadArchive, no_archives
from runner.errors import Unreachable
from runner.events import Event, StoredCursor
from runner.jobset import Manifest, jobset
from runner.kubernetes import control
from runner.kubernetes.agenda import Agenda
from runner.kubernetes.api import Api
from runner.kubernetes.checks import check_workloads, require_fit
from runner.kubernetes.delivery import check_delivery, deliver
from runner.kubernetes.finished_turns import note_finished_turns
from runner.kubernetes.mirror import Mirror
from runner.kubernetes.objects import Halt, JobSet
from runner.kubernetes.outbox import Cursor, Journal, Outbox
from runner.kubernetes.owners import Owner
from runner.kubernetes.tracker import Tracker
from runner.names import label_selector
from runner.settings import Cluster
from runner.workload import Method, Workload
from xla_flags.routing import Role

__all__ = ["Api", "KubernetesBackend"]

_WRONG_CLOCK_S = 30


class KubernetesBackend:
    """Calls raise Unreachable after `patience_s`.

    Following waits for the end of an outage however long it is, but gives up on a refusal after `patience_s`.
    """

    durable = True

    def __init__(
        self,
        cluster: Cluster,
        patience_s: float = 120,
        silence_s: float = 30,
        archives: ReadArchive = no_archives,
        owner: Owner | None = None,
    ) -> None:
        """With an `owner`, it marks the JobSets that it creates as that run's, and adopts or stops no others."""
        self._owner = owner
        self._archives = archives
        self.api = Api(cluster, patience_s, silence_s)
        self.context = self.api.context
        self._outbox = Outbox()
        self._agenda = Agenda(self._step)
        self._mirror = Mirror(self.api, self._agenda.wake, self._outbox.outage, self._outbox.fail)
        self._trackers: dict[str, Tracker] = {}

    def check(self, workloads: Sequence[Workload]) -> list[str]:
        warnings = check_workloads(self.api, workloads)
        check_delivery(self.api, workloads, self._archives)
        ahead_s = time.time() - self.now()
        if abs(ahead_s) > _WRONG_CLOCK_S:
            warnings.append(
                f"this machine's clock is {abs(ahead_s):,.0f} s {'ahead of' if ahead_s > 0 else 'behind'} the "
                "cluster's. Trials go by the cluster's, but a run's date and its lease do not. Set the clock right."
            )
        return warnings

    def submit(self, workload: Workload) -> str:
        require_fit(self.api, workload)
        uid = control.create(self.api, jobset(workload), self._owner)
        deliver(self.api, workload, uid, self._archives)
        return uid

    def find(self, name: str) -> str | None:
        source = self._find_own(name)
        return str(source["metadata"]["uid"]) if source else None

    def names_with(self, labels: Mapping[str, str]) -> list[str]:
        selector = label_selector(labels)
        sources, _ = self.api.list(self.api.path("jobsets"), selector)
        return [source["metadata"]["name"] for source in sources if "deletionTimestamp" not in source["metadata"]]

    def now(self) -> float:
        return self.api.clock.now()

    def follow(self, workload: Workload, uid: str, cursor: StoredCursor | None = None) -> None:
        """Follow the workload. If the cursor is past its end, Ended comes once more, so that nobody waits in vain."""
        name = workload.name
        earlier = self._trackers.get(name)
        if earlier:
            if earlier.uid == uid:
                return
            earlier.journal.dropped = True
        journal = Journal(self._outbox, name, Cursor.from_stored(cursor))
        wake = partial(self._agenda.wake, name)
        self._mirror.follow(name)
        self._trackers[name] = Tracker(self.api, self._mirror, journal, workload, uid, wake)
        wake()

    def events(self, timeout_s: float) -> list[Event]:
        return self._outbox.take(timeout_s)

    def disrupt(self, name: str, role: Role, method: Method) -> bool:
        uid = self._trackers[name].uid
        self._mirror.refresh(name, uid)
        return control.disrupt(self.api, self._mirror.view(name, uid).pods, role, method)

    def note_finished_turns(self, workload: Workload, uid: str, count: int) -> None:
        note_finished_turns(self.api, workload, uid, count)

    def stop(self, name: str) -> None:
        """Stop the workload, whether or not it is followed. One that has already ended keeps its outcome."""
        tracker = self._trackers.get(name)
        if tracker:
            tracker.is_stopped = True
            source = self.api.find(self.api.path("jobsets", name))
        else:
            source = self._find_own(name)
        if source:
            found = JobSet.read(source)
            if not found.outcome and (not tracker or tracker.uid == found.uid):
                why = Halt("stopped", "", self.now(), found.restarts, was_running=found.has_pods)
                control.halt(self.api, found, found.halt or why)

    def release(self, name: str) -> None:
        tracker = self._trackers.get(name)
        if tracker:
            self.api.delete(self.api.path("jobsets", name), tracker.uid)
            tracker.journal.dropped = True
            del self._trackers[name]
            self._mirror.release(name, tracker.uid)

    def close(self) -> None:
        self.api.close()
        self._agenda.close()
        self._outbox.close()

    def _find_own(self, name: str) -> Manifest | None:
        source = self.api.find(self.api.path("jobsets", name))
        if source and self._owner and not self._owner.owns(source["metadata"]):
            return None
        return source

    def _step(self, name: str) -> float:
        tracker = self._trackers.get(name)
        if not tracker:
            return math.inf
        try:
            return tracker.step()
        except Unreachable:
            return 1
        except Exception as fault:
            self._outbox.fail(fault)
            return 5
