"""Split a profile's step into parts that add up to it.

Each instant of a device's time goes to one place. Compute ops that run at once share it. It goes to a transfer only
while nothing computes, and to a collective only while nothing else runs. The rest is a wait, for input or otherwise.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from benchmarks.profiles.host import Activities, activities_of, shown_name
from benchmarks.profiles.ops import Op
from benchmarks.profiles.parts import GPU_COPY, PARTS, Part
from benchmarks.profiles.planes import PS_PER_S
from benchmarks.profiles.slices import Slices
from benchmarks.profiles.steps import Window, window_of
from benchmarks.profiles.timelines import Device, Profile

K = TypeVar("K", bound=Hashable)

_PRECEDENCE: tuple[tuple[Part, ...], ...] = (("matmul", "other_compute"), ("transfers", "input"), ("collectives",))


class Split(NamedTuple):
    """Seconds in a step, as the mean over devices and steps."""

    parts: Mapping[Part, float]
    ops: Mapping[Op, float]
    waits: Mapping[str, float]
    """What the trainer's thread was doing while the devices ran no program."""

    @property
    def step_s(self) -> float:
        return sum(self.parts.values())


@dataclass(frozen=True)
class Breakdown:
    """All that is kept of a profile, or of those that several hosts took."""

    platform: str
    windows: Sequence[Window]
    """One for each device."""
    split: Split
    categories: Mapping[str, float]
    """Seconds of self time in the whole profile, summed over the devices."""
    outside_programs_s: float
    """The same for a GPU's kernels and copies that belong to no program. As in XProf, `categories` lacks them."""
    has_marked_steps: bool
    has_dropped_events: bool


def breakdown_of(profile: Profile, logged_step_s: float | None = None) -> Breakdown:
    """Return where the time goes in a profile that has ops. The trainer's log helps to find steps that have no mark."""
    windows = []
    splits = []
    activities: dict[str, Activities] = {}
    for device in _working_devices(profile):
        window = window_of(profile, device, logged_step_s)
        if window.program not in activities:
            activities[window.program] = activities_of(profile.thread, window.program, window.end - window.start)
        windows.append(window)
        splits.append(_split_of(profile, device, window, activities[window.program]))
    self_times = _self_times(profile)
    listed = _listed_ops(self_times)
    return Breakdown(
        platform=profile.platform,
        windows=windows,
        split=mean_split(splits),
        categories=totals((op.category, self_s) for op, self_s in self_times.items() if op in listed),
        outside_programs_s=sum(self_s for op, self_s in self_times.items() if op not in listed),
        has_marked_steps=bool(len(profile.thread.steps.kinds)),
        has_dropped_events=profile.has_dropped_events,
    )


def combined(breakdowns: Sequence[Breakdown]) -> Breakdown:
    """Return one breakdown for the files of several hosts, or of several stretches of one trial."""
    device_steps = [sum(window.steps for window in each.windows) for each in breakdowns]
    return Breakdown(
        platform=breakdowns[0].platform,
        windows=[window for each in breakdowns for window in each.windows],
        split=mean_split([each.split for each in breakdowns], device_steps),
        categories=totals(item for each in breakdowns for item in each.categories.items()),
        outside_programs_s=sum(each.outside_programs_s for each in breakdowns),
        has_marked_steps=all(each.has_marked_steps for each in breakdowns),
        has_dropped_events=any(each.has_dropped_events for each in breakdowns),
    )


def mean_split(splits: Sequence[Split], weights: Sequence[int] | None = None) -> Split:
    weights = weights or [1] * len(splits)
    shares = [weight / sum(weights) for weight in weights]

    def mean(all_seconds: Sequence[Mapping[K, float]]) -> dict[K, float]:
        weighted = zip(all_seconds, shares, strict=True)
        return totals((key, share * value) for seconds, share in weighted for key, value in seconds.items())

    return Split(
        parts=mean([split.parts for split in splits]),
        ops=mean([split.ops for split in splits]),
        waits=mean([split.waits for split in splits]),
    )


def totals(items: Iterable[tuple[K, float]]) -> dict[K, float]:
    """Return the sum of the values of each key."""
    sums: defaultdict[K, float] = defaultdict(float)
    for key, value in items:
        sums[key] += value
    return dict(sums)


def _working_devices(profile: Profile) -> list[Device]:
    """A device that only took part in a stray copy would count as one that idles through every step."""
    is_work = np.array([op.part != "transfers" for op in profile.ops])
    busy_times = [device.self_times[is_work[device.ops.kinds]].sum() for device in profile.devices]
    least_busy = max(busy_times) / 20
    return [device for device, busy in zip(profile.devices, busy_times, strict=True) if busy >= least_busy]


def _self_times(profile: Profile) -> dict[Op, float]:
    self_times = np.zeros(len(profile.ops))
    for device in profile.devices:
        self_times += np.bincount(device.ops.kinds, device.self_times, len(profile.ops))
    seconds = zip(profile.ops, (self_times / PS_PER_S).tolist(), strict=True)
    return totals((op, self_s) for op, self_s in seconds if self_s)


def _listed_ops(ops: Collection[Op]) -> set[Op]:
    """Return the ops of programs. Where XLA compiled nothing, as under TensorFlow, all kernels count."""
    in_programs = {op for op in ops if op.program.id or op.program.name}
    return in_programs or {op for op in ops if not GPU_COPY.match(op.category)}


def _split_of(profile: Profile, device: Device, window: Window, host: Activities) -> Split:
    slices = Slices(window, [device.ops, device.runs, host.input])
    per_step_s = 1 / PS_PER_S / window.steps
    op_seconds = np.zeros(len(profile.ops))
    for parts in _PRECEDENCE:
        has_its_turn = np.array([op.part in parts and not op.is_control_flow for op in profile.ops])
        events = device.ops.at(has_its_turn[device.ops.kinds])
        op_seconds += np.bincount(events.kinds, slices.give_to(events) * per_step_s, len(profile.ops))
    ops = totals((op, seconds) for op, seconds in zip(profile.ops, op_seconds.tolist(), strict=True) if seconds)

    # A gap within a running program is no wait for the host, whatever the host does meanwhile.
    gaps = slices.give_to(device.runs).sum()
    kinds = np.unique(host.outermost.kinds)
    times = np.bincount(np.searchsorted(kinds, host.outermost.kinds), slices.free_within(host.outermost))
    waits = dict(zip(kinds.tolist(), times.tolist(), strict=True))
    waits_for_input = slices.give_to(host.input).sum()

    parts_s = dict.fromkeys(PARTS, 0.0) | totals((op.part, seconds) for op, seconds in ops.items())
    parts_s["input"] += float(waits_for_input) * per_step_s
    parts_s["idle"] += float(gaps + slices.free.sum()) * per_step_s
    names = profile.thread.names
    named_waits = totals((shown_name(names.get(kind, "")), time * per_step_s) for kind, time in waits.items() if time)
    return Split(parts_s, ops, named_waits)
