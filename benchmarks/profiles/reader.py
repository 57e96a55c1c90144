"""Read an .xplane.pb file, as JAX's profiler writes it on TPU, GPU and CPU."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from benchmarks.profiles import gpu, tpu
from benchmarks.profiles.cpu import cpu_devices
from benchmarks.profiles.messages import message_class
from benchmarks.profiles.ops import OpTable
from benchmarks.profiles.planes import Events, Plane
from benchmarks.profiles.timelines import Device, Profile, Thread

_EVALUATION = re.compile(r"eval|valid|test", re.I)


class NotAProfileError(Exception):
    """The bytes are cut short, damaged or something else."""


def read_profile(data: bytes) -> Profile:
    try:
        return _profile_of(message_class("Space").FromString(data))
    except (DecodeError, ValueError, RecursionError):
        raise NotAProfileError from None


def _profile_of(space: Any) -> Profile:
    timestamps = [line.timestamp_ns for plane in space.planes for line in plane.lines if line.events]
    first_timestamp_ns = min(timestamps, default=0)
    planes = [Plane(plane, first_timestamp_ns) for plane in space.planes]
    # Almost any bytes can pass for a protobuf message, but a profile's planes have these names.
    if not any(plane.name.startswith(("/host:", "/device:")) for plane in planes):
        raise NotAProfileError
    hosts = [plane for plane in planes if plane.name.startswith("/host:CPU")]
    table = OpTable(planes)
    platform, devices = _devices(planes, hosts, table)
    has_dropped_events = any(plane.stats.get("dropped_traces") for plane in planes)
    return Profile(platform, table.ops, devices, _main_thread(hosts), has_dropped_events)


def _devices(planes: Sequence[Plane], hosts: Sequence[Plane], table: OpTable) -> tuple[str, list[Device]]:
    """A host's events are taken for ops only where there is no chip, since those that launch kernels look alike."""
    tpus = [tpu.tpu_device(plane, table) for plane in planes if tpu.PLANE_NAME.fullmatch(plane.name)]
    if tpus:
        return "tpu", _with_ops(tpus)
    gpus = [gpu.gpu_device(plane, table) for plane in planes if gpu.PLANE_NAME.fullmatch(plane.name)]
    if _with_ops(gpus):
        return "gpu", _with_ops(gpus)
    return "cpu", [device for plane in hosts for device in cpu_devices(plane, table)]


def _with_ops(devices: Sequence[Device]) -> list[Device]:
    return [device for device in devices if len(device.ops.kinds)]


def _main_thread(hosts: Sequence[Plane]) -> Thread:
    """Return the thread that marks the most steps or, if none does, the one that launches the most programs."""
    threads = [Thread()]
    for plane in hosts:
        names = {kind: plane.name_of(kind) for kind in plane.kinds}
        threads += [Thread(events, names, _steps(plane, line, events)) for line, events in plane.lines_with_events]
    return max(threads, key=lambda thread: (len(thread.steps.kinds), len(thread.launches.kinds)))


def _steps(plane: Plane, line: Any, events: Events) -> Events:
    """A loop may mark its evaluations as steps too, so only one name counts."""

    def rank(kind: int) -> tuple[bool, int]:
        return not _EVALUATION.search(plane.name_of(kind)), int(np.count_nonzero(events.kinds == kind))

    kinds = plane.kinds_with_stat(line, events, "step_num")
    return events.at(events.kinds == max(kinds, key=rank) if kinds else slice(0))
