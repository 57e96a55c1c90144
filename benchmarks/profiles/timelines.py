"""What a profile holds once it is read: when each device ran which op, and what the trainer's thread did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from benchmarks.profiles.ops import Op
from benchmarks.profiles.planes import Events, Times

LAUNCH = "PjitFunction("
"""The name of an event begins so when Python calls a jitted function."""


def no_events() -> Events:
    return Events(np.empty(0, np.int64), np.empty(0), np.empty(0))


@dataclass(frozen=True)
class Device:
    ops: Events
    """The kind of each is its place in the profile's `ops`."""
    self_times: Times
    """For each of those, its duration less that of the ops within it."""
    runs: Events = field(default_factory=no_events)
    """The times during which a program was running, if the profile tells."""


@dataclass(frozen=True)
class Thread:
    """The host's thread that launches the programs."""

    events: Events = field(default_factory=no_events)
    names: Mapping[int, str] = field(default_factory=dict)
    """The name of each kind of event."""
    steps: Events = field(default_factory=no_events)
    """The events that `StepTraceAnnotation` made."""

    @cached_property
    def launch_names(self) -> dict[int, str]:
        return {kind: name for kind, name in self.names.items() if name.startswith(LAUNCH)}

    @cached_property
    def launches(self) -> Events:
        return self.events.at(np.isin(self.events.kinds, list(self.launch_names)))


@dataclass(frozen=True)
class Profile:
    platform: str
    """tpu, gpu or cpu."""
    ops: Sequence[Op]
    devices: Sequence[Device]
    thread: Thread
    has_dropped_events: bool


def joined(lines: Sequence[Events]) -> Events:
    if not lines:
        return no_events()
    kinds = np.concatenate([events.kinds for events in lines])
    starts = np.concatenate([events.starts for events in lines])
    ends = np.concatenate([events.ends for events in lines])
    return Events(kinds, starts, ends)
