"""Share a few threads among the workloads that are due. Two threads never work on the same workload."""

import math
import threading
import time
from collections.abc import Callable

from runner.kubernetes.api import THREADS


class Agenda:
    def __init__(self, work: Callable[[str], float]) -> None:
        """`work` takes a workload's name, and returns the seconds until that workload is due again."""
        self._work = work
        self._changed = threading.Condition()
        self._due: dict[str, float] = {}
        self._busy: set[str] = set()
        self._threads = 0
        self._closed = False

    def wake(self, name: str, after_s: float = 0) -> None:
        with self._changed:
            self._due[name] = min(self._due.get(name, math.inf), time.monotonic() + after_s)
            if self._threads < min(len(self._busy | self._due.keys()), THREADS):
                self._threads += 1
                threading.Thread(target=self._serve, name="follow", daemon=True).start()
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _serve(self) -> None:
        while name := self._take():
            again_s = self._work(name)
            with self._changed:
                self._busy.remove(name)
                if again_s < math.inf:
                    self.wake(name, again_s)

    def _take(self) -> str | None:
        with self._changed:
            while not self._closed:
                free = ((due, name) for name, due in self._due.items() if name not in self._busy)
                due, name = min(free, default=(math.inf, ""))
                wait_s = due - time.monotonic()
                if wait_s <= 0:
                    del self._due[name]
                    self._busy.add(name)
                    self._changed.notify()  # Another thread must now wait for the next one that is due.
                    return name
                self._changed.wait(min(wait_s, 3600))
            return None
