"""A durable back end whose shared JobSets play made-up logs. It outlives the clients that use it."""

import contextlib
import json

from runner.errors import WorkloadError
from runner.events import LEAD, Bookmark, Ended, Output, Started
from runner.turns.markers import marker_start

STEPS = 6
PULL_S = 100


class ScriptedCluster:
    durable = True

    def __init__(self, monkeypatch, events_in_a_batch=5):
        self.sent = []
        self.jobsets = {}
        """The events of each JobSet that exists, by its name."""
        self.finished_turns = {}
        self.refuses_config_maps = False
        self.edit = lambda workload, events: events
        """A test may change what the JobSets play."""
        self.time = 1000.0
        self._batch = events_in_a_batch
        self._followed = {}
        monkeypatch.setattr("benchmarks.runs.drive.open_backend", lambda *_, **__: contextlib.closing(self))
        monkeypatch.setattr("benchmarks.runs.cancelling._clean_up", lambda *_: None)

    def check(self, workloads):
        return []

    def names_with(self, labels):
        return []

    def now(self):
        return self.time

    def submit(self, workload):
        if workload.name not in self.jobsets:
            self.sent.append(workload)
            self.jobsets[workload.name] = self.edit(workload, script_of(workload, self.time))
        return f"uid-{workload.name}"

    def find(self, name):
        return f"uid-{name}" if name in self.jobsets else None

    def follow(self, workload, uid, cursor=None):
        self._followed[workload.name] = cursor["read"] if cursor else 0

    def events(self, timeout_s):
        found = []
        for name, read in self._followed.items():
            if name not in self.jobsets:
                found.append(Ended(name, self.time, "lost"))
                continue
            batch = self.jobsets[name][read : read + self._batch]
            self._followed[name] = read + len(batch)
            found += [*batch, Bookmark(name, {"read": self._followed[name]})]
            for event in batch:
                self.time = max(self.time, event.times[-1] if isinstance(event, Output) else event.at)
        return found

    def note_finished_turns(self, workload, uid, count):
        if self.refuses_config_maps:
            raise WorkloadError("It is forbidden.")
        self.finished_turns[workload.name] = count

    def stop(self, name):
        read = self._followed[name]
        self.jobsets[name] = [*self.jobsets[name][:read], Ended(name, self.time, "stopped")]

    def release(self, name):
        self.jobsets.pop(name, None)
        del self._followed[name]

    def close(self):
        self._followed = {}


def marker(name, kind, turn, **details):
    return marker_start(name) + json.dumps({"kind": kind, "turn": turn, **details})


def lines_of_turn(name, turn):
    steps = [f"completed step: {step}, seconds: 1" for step in range(STEPS)]
    return [marker(name, "begin", turn), *steps, marker(name, "end", turn, outcome="succeeded")]


def played(name, lines, start, attempt=0):
    """Return an event for each line, a second apart."""
    return [Output(name, attempt, LEAD, [line], [start + index]) for index, line in enumerate(lines)]


def script_of(workload, start):
    name = workload.name
    lines = [line for turn in range(workload.turns) for line in lines_of_turn(name, turn)]
    lines = lines or lines_of_turn(name, 0)[1:-1]
    end = Ended(name, start + PULL_S + len(lines), "succeeded")
    return [Started(name, 0, start, ("n1", "n2")), *played(name, lines, start + PULL_S), end]
