"""A CPU's ops are events of the host's threads."""

import pytest

from benchmarks.profiles.reader import read_profile
from benchmarks.profiles.split import breakdown_of
from tests.support.made_up_profiles import Plane, space

TASK = "ThreadpoolListener::StartRegion"
WAIT = "ThunkExecutor::Execute (wait for completion)"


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


def op(name, start, duration, flow, device=0, run=1):
    stats = {"hlo_op": name, "hlo_module": "jit_f", "program_id": 2, "run_id": run, "device_ordinal": device}
    return (name, start, duration, {**stats, "_p": flow})


def mark(name, time, flow):
    return (f"end: {name}", time, 0.1, {"_c": flow})


def ends_of(*threads):
    plane = Plane("/host:CPU")
    for number, events in enumerate(threads):
        plane.line(f"worker {number}", events)
    profile = read_profile(space(plane))
    ends = {}
    for device in profile.devices:
        ends |= {profile.ops[kind].name: end / 1e6 for kind, end in zip(device.ops.kinds, device.ops.ends, strict=True)}
    return ends


@pytest.mark.parametrize("order", [list, reversed])
def test_an_op_has_ended_when_the_finishing_thread_goes_on_to_the_next(order):
    earlier_task = [(TASK, 5, 0), op("independent", 6, 10, flow=2)]
    last_task = [(TASK, 20, 0), op("sine", 30, 20, flow=3), op("sort", 50, 40, flow=4), mark("dot", 91, flow=1)]
    ends = ends_of([op("dot", 0, 1, flow=1)], order(earlier_task + last_task))
    assert ends == {"dot": 30, "independent": 16, "sine": 50, "sort": 90}


def test_the_mark_holds_where_the_profile_does_not_tell_the_tasks_of_a_thread_apart():
    assert ends_of([op("dot", 0, 1, flow=1)], [op("independent", 6, 10, flow=2), mark("dot", 40, flow=1)])["dot"] == 40


def test_a_collective_lasts_while_the_thread_that_ends_it_works_for_another_device():
    late_device = [(TASK, 2, 0), op("dot", 3, 50, flow=2, device=1), op("all-reduce.1", 53, 30, flow=3, device=1)]
    finishing = [op("add", 60, 10, flow=4), mark("all-reduce", 71, flow=1)]
    assert ends_of([op("all-reduce", 0, 1, flow=1)], late_device + finishing)["all-reduce"] == 60


def test_an_op_does_not_outlast_its_own_run_when_the_marking_thread_loses_its_core():
    launching = [op("dot", 0, 1, flow=1), (WAIT, 1, 39, {"run_id": 1, "device_ordinal": 0})]
    other_device = [(WAIT, 1, 9, {"run_id": 1, "device_ordinal": 1})]
    other_run = [(WAIT, 1, 19, {"run_id": 2, "device_ordinal": 0})]
    assert ends_of(launching, other_device, other_run, [(TASK, 2, 0), mark("dot", 5000, flow=1)]) == {"dot": 40}


def test_ops_of_one_name_in_two_programs_stay_apart_and_the_one_of_each_step_counts_the_steps():
    events = [("add", 10, 500, {"hlo_op": "add", "hlo_module": "jit_eval", "program_id": 1})]
    for step in range(4):
        events.append(("train", 1000 + 100 * step, 90, {"step_num": step}))
        events.append(("add", 1000 + 100 * step, 30, {"hlo_op": "add", "hlo_module": "jit_step", "program_id": 2}))
    found = breakdown_of(read_profile(space(Plane("/host:CPU").line("python", events))))
    assert (found.windows[0].program, found.windows[0].steps, round(found.split.step_s * 1e6)) == ("jit_step", 3, 100)
