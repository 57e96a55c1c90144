"""Read the ops of CPU devices. They are among the events of the host's threads, which all devices share."""

from typing import Any

import numpy as np

from benchmarks.profiles.cpu_ends import Launch, LineOps, RealEnds
from benchmarks.profiles.ops import OpTable, Sighting
from benchmarks.profiles.planes import Events, Indexes, Plane
from benchmarks.profiles.timelines import Device, joined

_STATS = ("program_id", "device_ordinal", "run_id")


def cpu_devices(plane: Plane, table: OpTable) -> list[Device]:
    reader = _Reader(plane)
    lines = [reader.ops_of(line, events) for line, events in plane.lines_with_events]
    events = joined([line.events for line in lines])
    if not len(events.kinds):
        return []
    launch_numbers = np.concatenate([line.launch_numbers for line in lines])
    real_ends = RealEnds(plane, lines, reader.launches)
    ends = np.concatenate([real_ends.of(line) for line in lines])
    ops = Events(_op_numbers(plane, events.kinds, launch_numbers, reader.launches, table), events.starts, ends)

    # The ops of a loop run on any thread, so the loop's own time cannot be told from theirs.
    is_control_flow = np.array([op.is_control_flow for op in table.ops])[ops.kinds]
    self_times = np.where(is_control_flow, 0, ops.ends - ops.starts)
    runs = _runs(ops, launch_numbers, len(reader.launches))
    ordinals = np.array([launch.device for launch in reader.launches])
    is_one_run = np.array([launch.run_id is not None for launch in reader.launches])
    devices = []
    for ordinal in np.unique(ordinals):
        rows = ordinals[launch_numbers] == ordinal
        devices.append(Device(ops.at(rows), self_times[rows], runs.at(is_one_run & (ordinals == ordinal))))
    return devices


class _Reader:
    """Finds the ops on each line, and the launches that they belong to."""

    def __init__(self, plane: Plane) -> None:
        self.launches: list[Launch] = []
        self._plane = plane
        self._launch_numbers: dict[tuple[bytes, ...], int] = {}

    def ops_of(self, line: Any, events: Events) -> LineOps:
        """Return the line's ops. The number of each one's launch is its place in `launches`."""
        op_kinds = self._plane.kinds_with_stat(line, events, "hlo_op")
        rows = np.flatnonzero(np.isin(events.kinds, op_kinds))
        rows = rows[np.argsort(events.starts[rows], kind="stable")]
        flow_start = self._plane.start_of_stat("_p")
        numbers = []
        flows = []
        for row, stats in zip(rows.tolist(), self._plane.unparsed_stats(line, rows, (*_STATS, "_p")), strict=True):
            flow = b""
            if stats and stats[-1].startswith(flow_start):
                flow = stats[-1].removeprefix(flow_start)
                stats = stats[:-1]
            if stats not in self._launch_numbers:
                self._add_launch(stats, line, row)
            numbers.append(self._launch_numbers[stats])
            flows.append(flow)
        return LineOps(events.at(rows), np.array(numbers, np.int64), flows)

    def _add_launch(self, key: tuple[bytes, ...], line: Any, row: int) -> None:
        stats = self._plane.stats_of_event(line, row)
        numbers = {name: value for name, value in stats.items() if isinstance(value, int)}
        name = str(stats.get("hlo_module") or "")
        self._launch_numbers[key] = len(self.launches)
        launch = Launch(numbers.get("program_id", 0), name, numbers.get("device_ordinal", 0), numbers.get("run_id"))
        self.launches.append(launch)


def _op_numbers(
    plane: Plane, kinds: Indexes, launch_numbers: Indexes, launches: list[Launch], table: OpTable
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
