"""Read the ops of CPU devices. They are among the events of the host's threads, which all devices share."""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.profiles.ops import OpTable, Sighting
from benchmarks.profiles.planes import Events, Indexes, Plane, Times
from benchmarks.profiles.timelines import Device, joined

_STATS = ("program_id", "device_ordinal", "run_id")
_END = "end: "
"""An op that hands its work to other threads returns at once. An event whose name begins so marks its real end."""


class _Launch(NamedTuple):
    """One run of a program on one device."""

    program_id: int
    program_name: str
    device: int
    is_one_run: bool


def cpu_devices(plane: Plane, table: OpTable) -> list[Device]:
    reader = _Reader(plane)
    lines = [reader.ops_of(line, events) for line, events in plane.lines_with_events]
    events = joined([events for events, _ in lines])
    if not len(events.kinds):
        return []
    launch_numbers = np.concatenate([numbers for _, numbers in lines])
    ends = np.maximum(events.ends, reader.real_ends())
    ops = Events(_op_numbers(plane, events.kinds, launch_numbers, reader.launches, table), events.starts, ends)

    # The ops of a loop run on any thread, so the loop's own time cannot be told from theirs.
    is_control_flow = np.array([op.is_control_flow for op in table.ops])[ops.kinds]
    self_times = np.where(is_control_flow, 0, ops.ends - ops.starts)
    runs = _runs(ops, launch_numbers, len(reader.launches))
    ordinals = np.array([launch.device for launch in reader.launches])
    is_one_run = np.array([launch.is_one_run for launch in reader.launches])
    devices = []
    for ordinal in np.unique(ordinals):
        rows = ordinals[launch_numbers] == ordinal
        devices.append(Device(ops.at(rows), self_times[rows], runs.at(is_one_run & (ordinals == ordinal))))
    return devices


class _Reader:
    """Finds the ops on each line, and the marks of their ends."""

    def __init__(self, plane: Plane) -> None:
        self.launches: list[_Launch] = []
        self._plane = plane
        self._end_kinds = [kind for kind in plane.kinds if plane.name_of(kind).startswith(_END)]
        self._launch_numbers: dict[tuple[bytes, ...], int] = {}
        self._flows: list[bytes] = []
        self._ends_by_flow: dict[bytes, float] = {}

    def ops_of(self, line: Any, events: Events) -> tuple[Events, Indexes]:
        """Return the line's ops, and the place of each one's launch in `launches`."""
        op_kinds = self._plane.kinds_with_stat(line, events, "hlo_op")
        rows = np.flatnonzero(np.isin(events.kinds, op_kinds))
        flow_start = self._plane.start_of_stat("_p")
        numbers = []
        for row, stats in zip(rows.tolist(), self._plane.unparsed_stats(line, rows, (*_STATS, "_p")), strict=True):
            flow = b""
            if stats and stats[-1].startswith(flow_start):
                flow = stats[-1].removeprefix(flow_start)
                stats = stats[:-1]
            if stats not in self._launch_numbers:
                self._add_launch(stats, line, row)
            numbers.append(self._launch_numbers[stats])
            self._flows.append(flow)
        self._note_ends(line, events)
        return events.at(rows), np.array(numbers, np.int64)

    def real_ends(self) -> Times:
        """Return the marked end of each op that was read, in order."""
        return np.array([self._ends_by_flow.get(flow, -np.inf) for flow in self._flows])

    def _add_launch(self, key: tuple[bytes, ...], line: Any, row: int) -> None:
        stats = self._plane.stats_of_event(line, row)
        numbers = {name: value for name, value in stats.items() if isinstance(value, int)}
        name = str(stats.get("hlo_module") or "")
        self._launch_numbers[key] = len(self.launches)
        launch = _Launch(numbers.get("program_id", 0), name, numbers.get("device_ordinal", 0), "run_id" in stats)
        self.launches.append(launch)

    def _note_ends(self, line: Any, events: Events) -> None:
        """An op and its end share a number, which is the stat _p of the one and _c of the other."""
        rows = np.flatnonzero(np.isin(events.kinds, self._end_kinds))
        flow_start = self._plane.start_of_stat("_c")
        times = events.starts[rows].tolist()
        for time, stats in zip(times, self._plane.unparsed_stats(line, rows, ["_c"]), strict=True):
            if stats:
                self._ends_by_flow[stats[0].removeprefix(flow_start)] = time


def _op_numbers(
    plane: Plane, kinds: Indexes, launch_numbers: Indexes, launches: list[_Launch], table: OpTable
) -> Indexes:
    """An op's name is its own only within its program."""
    launches_by_program = {launch.program_id: launch for launch in launches}
    programs = list(launches_by_program.values())
    places = {program.program_id: place for place, program in enumerate(programs)}
    program_places = np.array([places[launch.program_id] for launch in launches])[launch_numbers]
    pairs, positions = np.unique(kinds * len(programs) + program_places, return_inverse=True)
    numbers = []
    for pair in pairs.tolist():
        kind, place = divmod(pair, len(programs))
        program = programs[place]
        numbers.append(table.number_of(Sighting(plane.name_of(kind), program.program_id, program.program_name)))
    return np.array(numbers, np.int64)[positions]


def _runs(ops: Events, launch_numbers: Indexes, launch_count: int) -> Events:
    """Return for each launch the time from its first op to its last."""
    runs = Events(np.arange(launch_count), np.full(launch_count, np.inf), np.full(launch_count, -np.inf))
    np.minimum.at(runs.starts, launch_numbers, ops.starts)
    np.maximum.at(runs.ends, launch_numbers, ops.ends)
    return runs
