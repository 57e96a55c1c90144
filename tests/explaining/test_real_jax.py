"""Profiles and dumps that real JAX makes on the CPU. How often a part is rightly named is for bench/why.py."""

import subprocess
import sys
from collections import Counter

import pytest

import benchmarks
from benchmarks.profiles.reader import read_profile
from tests.conftest import ROOT
from tests.support import sharded_loop


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    top = tmp_path_factory.mktemp("real")
    for name in ("plain", "remat"):
        subprocess.run([sys.executable, sharded_loop.__file__, top / name, name], check=True)
    return top / "plain", top / "remat"


def test_a_sharded_loop_with_and_without_recomputation(folders):
    result = benchmarks.why(*folders)
    (explanation,) = result.variants
    for side in result.sides:
        seconds = {part.name: part.seconds for part in side.parts}
        assert (side.platform, side.devices, side.steps) == ("cpu", 2, 3)
        assert sum(seconds.values()) == pytest.approx(side.step_s)
        assert seconds["input"] >= sharded_loop.WAIT_S
        assert min(seconds["matmul"], seconds["other_compute"], seconds["collectives"]) > 0
        assert {op.scope for op in side.ops if op.part == "matmul"} == {"mlp"}
        assert side.waits[0].name == "sharded_loop.py: load_batch"
    phases = {phase.name: phase for phase in explanation.phases}
    assert phases["recomputation"].baseline_s == 0 < phases["recomputation"].variant_s
    assert min(phases["forward"].baseline_s, phases["backward"].baseline_s) > 0

    program = explanation.program
    layers = sharded_loop.LAYERS
    assert (program.name, program.differs) == ("jit_update", True)
    assert (program.matmuls.baseline, program.matmuls.variant) == (3 * layers, 4 * layers)
    assert program.recomputed_ops.baseline == 0 < program.recomputed_ops.variant
    assert 0 < program.peak_memory_bytes.variant != program.peak_memory_bytes.baseline
    (gathers,) = [each for each in program.collectives if each.kind == "all-gather"]
    assert (gathers.count.baseline, gathers.asynchronous.baseline) == (2 * layers, 0)
    assert gathers.bytes.baseline == 2 * layers * sharded_loop.WIDTH**2 * 4

    # JAX's own reader sees the same ops. Ours may last longer, since other threads may finish them.
    from jax.profiler import ProfileData

    (file,) = folders[0].rglob("*.xplane.pb")
    profile = read_profile(file.read_bytes())
    lines = ProfileData.from_file(str(file)).find_plane_with_name("/host:CPU").lines
    theirs = [event for line in lines for event in line.events if "hlo_op" in dict(event.stats)]
    ours = [profile.ops[kind].name for device in profile.devices for kind in device.ops.kinds]
    assert Counter(ours) == Counter(event.name for event in theirs)
    our_ns = sum((device.ops.ends - device.ops.starts).sum() for device in profile.devices) / 1000
    assert our_ns >= sum(event.duration_ns for event in theirs)


def test_a_plain_loop_that_profiles_itself_under_the_command_trainer(cli):
    recipe = cli.recipe(
        command=[sys.executable, str(ROOT / "tests/support/plain_loop.py")],
        artifacts={"traces": "profile/**/*.xplane.pb"},
        matrix={"side": {"before": {}, "after": {"env": {"INPUT_WAIT_S": "0.05", "UNMARKED": "1"}}}},
    )
    cli("run", recipe, "--run-id", "r")
    result = cli.json("why", "r")
    (explanation,) = result["variants"]
    (waiting,) = [part for part in explanation["parts"] if part["name"] == "input"]
    assert waiting["variant_s"] >= 0.05 > waiting["baseline_s"]
    assert sum(part["change_s"] for part in explanation["parts"]) == pytest.approx(explanation["change_s"])
    assert "gives no interval" in explanation["answer"]
    # The count of runs in a step follows the logged times, and so the machine's load. test_runs.py pins it.
    (note,) = result["notes"]
    assert note.startswith("No StepTraceAnnotation marks the steps of after, so a step is taken to be ")
    assert note.endswith(" of jit_train_step.")
