"""Time `why` on profiles of 100 MB, and take its peak memory: python -m bench.large_profiles

Each is a small profile whose events are repeated: a real one of JAX on the CPU, and made-up ones of other shapes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.profiles.messages import message_class
from tests.support import sharded_loop
from tests.support.made_up_profiles import Plane, field, host_plane, space, tpu_plane, training_profile

SIZE = 100_000_000


def real_cpu_profile(folder):
    subprocess.run([sys.executable, sharded_loop.__file__, folder], check=True)
    return next(Path(folder).rglob("*.xplane.pb")).read_bytes()


def gpu_profile():
    kernels = []
    for number in range(2000):
        stats = {"correlation_id": number, "kernel_details": "grid:1,1,1", "tf_op": "XlaModule:", "name": "jit(f)/add"}
        stats |= {"hlo_op": f"fusion.{number}", "hlo_module": "jit_f", "program_id": 7}
        kernels.append((f"fusion_{number}", 10 * number, 8, stats))
    return space(Plane("/device:GPU:0").line("Stream #1(Compute)", kernels))


def python_calls_profile():
    calls = [(f"$train.py:{number % 500} call", number / 2, 0.4) for number in range(8000)]
    ops = [("fusion.1", "loop fusion", 0, 1000)]
    return space(tpu_plane(ops), host_plane([("PjitFunction(train_step)", 0, 1), *calls]))


def enlarged(data):
    """Return the profile with its events repeated later and later, until it has SIZE bytes."""
    profile = message_class("Space").FromString(data)
    lines = [line for plane in profile.planes for line in plane.lines]
    originals = [[(event, message_class("EventTimes").FromString(event)) for event in line.events] for line in lines]
    period_ps = max(sum([*times.offset_ps, *times.duration_ps]) for events in originals for _, times in events)
    size = len(data)
    shift_ps = 0
    while size < SIZE:
        shift_ps += period_ps
        for line, events in zip(lines, originals, strict=True):
            moved = [later(event, sum(times.offset_ps), shift_ps) for event, times in events]
            line.events.extend(moved)
            size += sum(len(event) + 2 for event in moved)
    return profile.SerializeToString()


def later(event, offset_ps, shift_ps):
    return event.replace(field(2, offset_ps), field(2, offset_ps + shift_ps), 1)


def measure(name, file):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "slicebench.py", "why", file], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"{name}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB", flush=True)


def write(shape, folder):
    (Path(folder) / "large.pb").write_bytes(enlarged(SHAPES[shape](folder)))


SHAPES = {
    "CPU, real": real_cpu_profile,
    "GPU kernels": lambda _: gpu_profile(),
    "TPU ops with no stats": lambda _: training_profile(steps=100),
    "Python calls": lambda _: python_calls_profile(),
}

if __name__ == "__main__":
    if sys.argv[1:]:
        write(*sys.argv[1:])
    else:
        for name in SHAPES:
            with tempfile.TemporaryDirectory() as scratch:
                # Another process writes it, since a child's peak memory includes that of its parent.
                subprocess.run([sys.executable, "-m", "bench.large_profiles", name, scratch], check=True)
                measure(name, f"{scratch}/large.pb")
