"""A stored trial that tests feed with events of their own."""

import sys
from pathlib import Path

from benchmarks.loop.recorder import Recorder
from benchmarks.measure.summary import summarise
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.planning.trials import Trial
from benchmarks.spec.layers import Layer
from benchmarks.spec.secrets import Secrets
from benchmarks.store.runs import StoredTrial
from runner.events import LEAD, Output
from runner.workload import Workload

RESUMING_TRAINER = [sys.executable, "-S", str(Path(__file__).with_name("resuming_trainer.py"))]
T0 = 1_700_000_000


class Memory(dict):
    place, poll_s = "memory", 0

    def create(self, key, data):
        return key not in self and self.setdefault(key, data) is data

    def read(self, key):
        return self.get(key)

    def names(self, folder):
        return sorted(key.removeprefix(f"{folder}/") for key in self if key.startswith(f"{folder}/"))


def variant(**keys):
    return make_plan(Request([Layer({"name": "soak", "command": ["train"], **keys}, "test")])).variants[0]


def recorder_for(variant, objects=None):
    stored = StoredTrial(Memory() if objects is None else objects, "trial")
    return Recorder(Trial(variant, 1), Workload("w", variant.accelerator, {}), stored, Secrets())


def successor_of(recorder):
    return recorder_for(recorder.trial.variant, recorder.stored.objects)


def steps(attempt, numbers, first_at, every=1.0, seconds=None):
    lines = [f"completed step: {number}, seconds: {seconds or every}, loss: 2.5" for number in numbers]
    return Output("w", attempt, LEAD, lines, [T0 + first_at + every * index for index in range(len(lines))])


def summary_of(recorder):
    return summarise(recorder.trial, "w", recorder.tally)
