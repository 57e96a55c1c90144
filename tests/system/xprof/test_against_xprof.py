"""XProf and our reader must find the same self times in traces of a TPU's and a GPU's shape."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import benchmarks
from benchmarks.profiles.messages import message_class
from benchmarks.profiles.reader import read_profile
from tests.support import sharded_loop
from tests.support.made_up_profiles import Plane, field, space, tpu_plane
from tests.system.maxtext.environment import CACHE, OFFLINE

VERSION = "2.24.4"


@pytest.fixture(scope="module")
def xprof():
    folder = CACHE / f"xprof-{VERSION}"
    python = folder / "bin/python"
    if not (folder / "installed").exists():
        uv = Path(sys.executable).with_name("uv")
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([uv, "venv", "--python", sys.executable, folder], check=True)
        subprocess.run([uv, "pip", "install", "--python", python, f"xprof=={VERSION}"], check=True)
        (folder / "installed").touch()

    def categories_in(file):
        argv = [*OFFLINE, python, Path(__file__).with_name("ask_xprof.py"), file]
        return json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE, timeout=300).stdout)

    return categories_in


def nested_ops(chance, start, end, depth=0):
    """Yield ops between the two times, with gaps, and with loops and calls that hold more."""
    while (duration := chance.randint(1, 4000 // 6**depth)) + start < end:
        holders = ["while", "call"] if depth < 2 else []
        category = chance.choice(["convolution fusion", "loop fusion", "all-gather", "copy-done", *holders])
        yield f"{category.replace(' ', '_')}.{depth}{chance.randrange(5)}", category, start, duration
        if category in holders:
            yield from nested_ops(chance, start + chance.randrange(2), start + duration, depth + 1)
        start += duration + chance.randrange(3)


def test_a_tpus_nested_ops(xprof, tmp_path):
    chance = random.Random(0)
    planes = [tpu_plane(nested_ops(chance, 0, 100_000), [(0, 100_000)], number) for number in range(2)]
    file = tmp_path / "tpu.xplane.pb"
    file.write_bytes(space(*planes))
    theirs = xprof(file)
    assert len(theirs) == 6
    assert benchmarks.why(file).categories == pytest.approx(theirs, rel=1e-6)


def test_a_gpus_kernels_of_a_real_program(xprof, tmp_path):
    """The program and the ops' times are those of a real run on the CPU, written as a GPU writes them."""
    subprocess.run([sys.executable, sharded_loop.__file__, tmp_path], check=True)
    real = next(tmp_path.rglob("*.xplane.pb")).read_bytes()
    (programs,) = [plane for plane in message_class("Space").FromString(real).planes if plane.name == b"/host:metadata"]
    profile = read_profile(real)
    planes = []
    for number, device in enumerate(profile.devices):
        kernels = [("MemcpyH2D", 0, 500)]
        for kind, start, end in sorted(zip(*vars(device.ops).values(), strict=True), key=lambda event: event[1]):
            op = profile.ops[kind]
            if not op.is_control_flow:
                stats = {"hlo_op": op.name, "hlo_module": op.program.name, "program_id": op.program.id}
                kernels.append((f"kernel_of_{op.category}", start / 1e6, (end - start) / 1e6, stats))
        planes.append(Plane(f"/device:GPU:{number}").line("Stream #1(Compute)", kernels))
    file = tmp_path / "gpu.xplane.pb"
    file.write_bytes(field(1, programs.SerializeToString()) + space(*planes))

    theirs = xprof(file)
    ours = benchmarks.why(file).categories
    assert sum(ours.values()) == pytest.approx(sum(theirs.values()), rel=1e-6)
    for category in ("loop fusion", "all-gather", "all-reduce"):
        assert ours[category] == pytest.approx(theirs[category], rel=1e-6)
