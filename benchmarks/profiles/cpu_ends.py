"""Tell when a CPU op really ended.

An op that hands its work to other threads returns at once, and the thread that finishes the work leaves a mark. That
mark comes late. The thread first runs the ops that waited for this one, and may lose its core to a thread that it woke.
"""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.profiles.planes import Events, Indexes, Plane, Times

_END_OF_OP = "end: "
_START_OF_TASK = "ThreadpoolListener::StartRegion"
_WAIT_FOR_RUN = "ThunkExecutor::Execute (wait for completion)"


class Launch(NamedTuple):
    """One run of a program on one device."""

    program_id: int
    program_name: str
    device: int
    run_id: int | None
    """If the profile has none, this stands for all runs of the program."""


class LineOps(NamedTuple):
    """The ops that one thread began, in the order of their starts."""

    events: Events
    launch_numbers: Indexes
    flows: list[bytes]
    """An op and the mark of its end share a number, which is the stat _p of the one and _c of the other."""


class _Mark(NamedTuple):
    time: float
    task_start: float
    """When the marking thread took up its task from the pool. If the profile does not tell, this is `time`."""
    thread: LineOps


class RealEnds:
    def __init__(self, plane: Plane, lines: list[LineOps], launches: list[Launch]) -> None:
        """`lines` has an item for each of the plane's lines, and `launches` one for each launch number."""
        self._plane = plane
        self._launches = launches
        self._marks: dict[bytes, _Mark] = {}
        self._ends_of_runs: dict[tuple[object, object], float] = {}
        names = {kind: plane.name_of(kind) for kind in plane.kinds}
        self._mark_kinds = [kind for kind, name in names.items() if name.startswith(_END_OF_OP)]
        self._task_kinds = [kind for kind, name in names.items() if name == _START_OF_TASK]
        self._wait_kinds = [kind for kind, name in names.items() if name == _WAIT_FOR_RUN]
        for (line, events), ops in zip(plane.lines_with_events, lines, strict=True):
            self._note_marks(line, events, ops)
            self._note_ends_of_runs(line, events)

    def of(self, ops: LineOps) -> Times:
        ends = ops.events.ends.tolist()
        for row, flow in enumerate(ops.flows):
            mark = self._marks.get(flow)
            if mark and mark.time > ends[row]:
                launch_number = ops.launch_numbers[row]
                successor_start = _start_of_successor(mark, launch_number, ends[row])
                real_end = min(successor_start, self._end_of_run(self._launches[launch_number]))
                ends[row] = max(ends[row], real_end)
        return np.array(ends)

    def _end_of_run(self, launch: Launch) -> float:
        return self._ends_of_runs.get((launch.run_id, launch.device), np.inf)

    def _note_marks(self, line: Any, events: Events, ops: LineOps) -> None:
        rows = np.flatnonzero(np.isin(events.kinds, self._mark_kinds))
        times = events.starts[rows]
        task_starts = np.sort(events.starts[np.isin(events.kinds, self._task_kinds)])
        tasks_so_far = np.searchsorted(task_starts, times, "right")
        is_in_a_task = tasks_so_far > 0
        own_task_starts = times.copy()
        own_task_starts[is_in_a_task] = task_starts[tasks_so_far[is_in_a_task] - 1]

        flow_start = self._plane.start_of_stat("_c")
        all_stats = self._plane.unparsed_stats(line, rows, ["_c"])
        for time, task_start, stats in zip(times.tolist(), own_task_starts.tolist(), all_stats, strict=True):
            if stats:
                self._marks[stats[0].removeprefix(flow_start)] = _Mark(time, task_start, ops)

    def _note_ends_of_runs(self, line: Any, events: Events) -> None:
        for row in np.flatnonzero(np.isin(events.kinds, self._wait_kinds)).tolist():
            stats = self._plane.stats_of_event(line, row)
            if "run_id" in stats:
                run = (stats["run_id"], stats.get("device_ordinal", 0))
                self._ends_of_runs[run] = max(events.ends[row], self._ends_of_runs.get(run, -np.inf))


def _start_of_successor(mark: _Mark, launch_number: int, returned_at: float) -> float:
    """Return when the marking thread went on to another op of the same launch, or else the time of the mark.

    Ops of other launches prove nothing: one device's thread ends a collective for all, after running its own ops.
    """
    starts = mark.thread.events.starts
    first_row = starts.searchsorted(max(mark.task_start, returned_at))
    for row in range(first_row, starts.searchsorted(mark.time)):
        if mark.thread.launch_numbers[row] == launch_number:
            return float(starts[row])
    return mark.time
