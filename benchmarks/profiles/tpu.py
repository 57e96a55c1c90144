"""Read a TPU's plane. It has one line of ops, in which a loop holds the ops of its body."""

import re

import numpy as np

from benchmarks.profiles.ops import OpTable, Sighting, program_named
from benchmarks.profiles.planes import Events, Plane, Times
from benchmarks.profiles.timelines import Device, joined

PLANE_NAME = re.compile(r"/device:TPU:\d+")
"""A SparseCore's plane has a longer name. It is left out, as its work shows where the TensorCore waits for it."""
_CUSTOM_CALL_TARGET = re.compile(r'(?:custom_call_target|_xla_host_transfer_handler_name)="([^"]*)"')


def tpu_device(plane: Plane, table: OpTable) -> Device:
    events = joined([plane.events_of(line) for line in plane.lines_named("XLA Ops")])
    runs = joined([plane.events_of(line) for line in plane.lines_named("XLA Modules")])
    programs = [program_named(plane.name_of(kind)) for kind in np.unique(runs.kinds).tolist()]
    names_by_id = {program.id: program.name for program in programs if program}

    kinds, positions = np.unique(events.kinds, return_inverse=True)
    numbers = [table.number_of(_sighting(plane, kind, names_by_id)) for kind in kinds.tolist()]
    ops = Events(np.array(numbers, np.int64)[positions], events.starts, events.ends)
    return Device(ops, _self_times(ops), runs)


def _sighting(plane: Plane, kind: int, program_names: dict[int, str]) -> Sighting:
    """The name of an op's event is its whole line of HLO."""
    text = plane.name_of(kind)
    stats = plane.stats_of_kind(kind)
    program_id = stats.get("program_id")
    program_id = program_id if isinstance(program_id, int) else 0
    return Sighting(
        name=text.removeprefix("%").partition(" ")[0],
        program_id=program_id,
        program_name=program_names.get(program_id, ""),
        category=str(stats.get("hlo_category") or ""),
        path=str(stats.get("tf_op") or ""),
        kernel=" ".join(_CUSTOM_CALL_TARGET.findall(text)),
    )


def _self_times(ops: Events) -> Times:
    """Peel the ops level by level, and take each one's duration from that of the op that holds it."""
    durations = ops.ends - ops.starts
    self_times = durations.copy()
    rows = np.lexsort((-ops.ends, ops.starts))
    holders = None
    while len(rows):
        ends = ops.ends[rows]
        is_outermost = np.concatenate([[True], ends[1:] > np.maximum.accumulate(ends)[:-1]])
        if holders is not None:
            np.subtract.at(self_times, holders[is_outermost], durations[rows[is_outermost]])
        latest_outermost = rows[is_outermost][np.cumsum(is_outermost) - 1]
        holders = latest_outermost[~is_outermost]
        rows = rows[~is_outermost]
    return np.maximum(self_times, 0)
