"""The trials that have no workload yet, and which of them may start next."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice

from benchmarks.planning.sharing import Sharing
from benchmarks.planning.trials import Trial
from benchmarks.store.records import RunRecord
from runner.backend import Backend, RunsTurns
from runner.workload import Workload


class Waiting:
    """Hands out a batch's trials in their order, within the run's limits on trials and chips at once."""

    def __init__(self, record: RunRecord, backend: Backend, sharing: Sharing) -> None:
        self.trials: deque[Trial] = deque()
        self._record = record
        self._backend = backend
        self._sharing = sharing

    def take_those_that_fit(self, live: Sequence[Workload], affordable: int) -> list[list[Trial]]:
        """Take as many workloads from the front as may start beside the live ones, each as its trials."""
        most_chips = self._record.max_chips or math.inf
        chips = sum(workload.chips for workload in live)
        taken: list[list[Trial]] = []
        while affordable and len(live) + len(taken) < self._most_at_once():
            chips += self.trials[0].variant.chips
            # A trial that is over the limit by itself runs alone. Otherwise it would wait for ever.
            if chips > most_chips and (live or taken):
                break
            group = [self.trials.popleft()]
            if self._record.share_allocation and isinstance(self._backend, RunsTurns):
                group = self._sharing.with_companions(group[0], list(islice(self.trials, affordable - 1)))
                self.remove(group[1:])
            affordable -= len(group)
            taken.append(group)
        return taken

    def remove(self, trials: Iterable[Trial]) -> None:
        keys = {(trial.variant.name, trial.round) for trial in trials}
        self.trials = deque(trial for trial in self.trials if (trial.variant.name, trial.round) not in keys)

    def _most_at_once(self) -> float:
        if not self._backend.durable:
            return 1
        if self._record.max_parallel:
            return self._record.max_parallel
        return math.inf if self._record.max_chips else 1
