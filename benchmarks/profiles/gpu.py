"""Read a GPU's plane. It has a line of kernels for each stream, and one op may launch several kernels."""

import re
from typing import Any

import numpy as np

from benchmarks.profiles.messages import text_of
from benchmarks.profiles.ops import OpTable, Sighting
from benchmarks.profiles.parts import CONTROL_FLOW, GPU_COPY
from benchmarks.profiles.planes import Events, Plane, StatValue
from benchmarks.profiles.timelines import Device, joined

PLANE_NAME = re.compile(r"/device:GPU:\d+")
_STATS = ("hlo_op", "program_id")
_NUMBER_OF_A_KERNEL = re.compile(r"_(\d+)$")
_LONGEST_NAME = 80


def gpu_device(plane: Plane, table: OpTable) -> Device:
    streams = [line for line in plane.lines if text_of(line.name).startswith("Stream")]
    ops = joined([_ops_of(plane, stream, table) for stream in streams])
    return Device(ops, ops.ends - ops.starts)


def _ops_of(plane: Plane, stream: Any, table: OpTable) -> Events:
    events = plane.events_of(stream)
    rows = np.arange(len(events.kinds))
    known: dict[tuple[int, tuple[bytes, ...]], int] = {}
    numbers = []
    for row, key in enumerate(zip(events.kinds.tolist(), plane.unparsed_stats(stream, rows, _STATS), strict=True)):
        if key not in known:
            sighting = _sighting(plane.name_of(key[0]), plane.stats_of_event(stream, row), table)
            known[key] = table.number_of(sighting)
        numbers.append(known[key])
    return Events(np.array(numbers, np.int64), events.starts, events.ends)


def _sighting(kernel: str, stats: dict[str, StatValue], table: OpTable) -> Sighting:
    program_id = stats.get("program_id")
    program_id = program_id if isinstance(program_id, int) else 0
    seen = Sighting(
        name=str(stats.get("hlo_op") or "").rpartition("::")[2],
        program_id=program_id,
        program_name=str(stats.get("hlo_module") or ""),
        path=str(stats.get("name") or ""),
        kernel=kernel,
    )
    copy = GPU_COPY.match(kernel)
    if copy:
        return seen._replace(name=seen.name or copy[0], category=copy[0])
    if _is_own_op(seen, table):
        return seen
    # Within a CUDA graph, a kernel does not name its own op. But the kernel of a fusion is named after it.
    fusion = _NUMBER_OF_A_KERNEL.sub(r".\1", kernel)
    if table.has_instruction(program_id, fusion):
        return seen._replace(name=fusion)
    return seen._replace(name=kernel.removeprefix("void ")[:_LONGEST_NAME], category="kernel")


def _is_own_op(seen: Sighting, table: OpTable) -> bool:
    holds_others = seen.name.startswith(("command_buffer", *CONTROL_FLOW))
    return not holds_others and table.has_instruction(seen.program_id, seen.name)
