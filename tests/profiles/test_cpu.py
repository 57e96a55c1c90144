"""A CPU's ops are events of the host's threads."""

from benchmarks.profiles.reader import read_profile
from benchmarks.profiles.split import breakdown_of
from tests.support.made_up_profiles import Plane, space


def test_an_op_that_other_threads_finish_lasts_until_the_mark_of_its_end():
    launching, finishing = [], []
    for step in range(3):
        for device, duration in enumerate((40, 60)):
            flow = 10 * step + device + 1
            stats = {"hlo_op": "dot.1", "hlo_module": "jit_f", "program_id": 2, "run_id": step}
            launching.append(("dot.1", 100 * step + device, 1, {**stats, "device_ordinal": device, "_p": flow}))
            finishing.append(("end: dot.1", 100 * step + device + duration, 0.1, {"_c": flow}))
    profile = read_profile(space(Plane("/host:CPU").line("worker 1", finishing).line("worker 2", launching)))
    assert [set((device.ops.ends - device.ops.starts) / 1e6) for device in profile.devices] == [{40}, {60}]
    assert round(breakdown_of(profile).split.parts["matmul"] * 1e6) == 50


def test_ops_of_one_name_in_two_programs_stay_apart_and_the_one_of_each_step_counts_the_steps():
    events = [("add", 10, 500, {"hlo_op": "add", "hlo_module": "jit_eval", "program_id": 1})]
    for step in range(4):
        events.append(("train", 1000 + 100 * step, 90, {"step_num": step}))
        events.append(("add", 1000 + 100 * step, 30, {"hlo_op": "add", "hlo_module": "jit_step", "program_id": 2}))
    found = breakdown_of(read_profile(space(Plane("/host:CPU").line("python", events))))
    assert (found.windows[0].program, found.windows[0].steps, round(found.split.step_s * 1e6)) == ("jit_step", 3, 100)
