"""Timelines whose right split is known, in the shapes that each platform writes."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.profiles import planes
from benchmarks.profiles.reader import NotAProfileError, read_profile
from benchmarks.profiles.split import breakdown_of, combined
from tests.support.made_up_profiles import Plane, host_plane, space, tpu_plane, training_profile


def breakdown(data, logged_step_s=None):
    return breakdown_of(read_profile(data), logged_step_s)


def in_us(seconds):
    return {key: round(value * 1e6, 6) for key, value in seconds.items() if round(value * 1e6, 6)}


def parts_of(data, logged_step_s=None):
    return in_us(breakdown(data, logged_step_s).split.parts)


def repeated(events, period=100, steps=3, start_at=1):
    """Repeats a step's events. `start_at` is the place of the start among an event's items."""
    return [
        (*event[:start_at], event[start_at] + step * period, *event[start_at + 1 :])
        for step in range(steps)
        for event in events
    ]


def gpu_plane(streams, number=0):
    plane = Plane(f"/device:GPU:{number}")
    for index, kernels in enumerate(streams):
        plane.line(f"Stream #{index}(Compute)", repeated(kernels))
    return plane


def test_a_tpu_step_has_all_six_parts_and_its_loop_has_no_time_of_its_own():
    found = breakdown(training_profile())
    expected = {"matmul": 500, "other_compute": 200, "collectives": 100, "transfers": 50, "input": 100, "idle": 50}
    assert in_us(found.split.parts) == expected
    assert in_us(found.categories) == {
        "convolution fusion": 2000,
        "loop fusion": 800,
        "all-gather": 400,
        "copy-done": 200,
    }
    assert in_us(found.split.waits) == {"data.py: load_next_batch": 100}
    assert {(op.name, op.scope, op.phase) for op in found.split.ops if "fusion" in op.name} == {
        ("fusion.1", "mlp", "forward"),
        ("fusion.2", "attention", "backward"),
    }


def test_self_time_leaves_out_the_ops_within_at_any_depth():
    ops = [
        ("while.1", "while", 0, 100),
        ("call.1", "call", 0, 60),
        ("a", "loop fusion", 0, 20),
        ("b", "loop fusion", 20, 30),
        ("c", "copy", 60, 30),
        ("d", "copy", 100, 5),
    ]
    assert in_us(breakdown(space(tpu_plane(ops))).categories) == {
        "while": 10,
        "call": 10,
        "loop fusion": 50,
        "copy": 35,
    }


def test_a_collective_counts_only_while_nothing_else_runs():
    compute = [("sm90_xmma_gemm_bf16", 0, 40), ("loop_add_fusion", 70, 10)]
    others = [("ncclDevKernel_AllGather_RING_LL", 20, 45)], [("MemcpyH2D", 35, 15)]
    expected = {"matmul": 40, "transfers": 10, "collectives": 15, "other_compute": 10, "idle": 25}
    assert parts_of(space(gpu_plane([compute, *others]))) == expected


def test_kernels_that_run_at_once_share_their_time():
    plane = gpu_plane([[("cutlass_gemm", 0, 40)], [("loop_convert_fusion", 20, 40)]])
    assert parts_of(space(plane)) == {"matmul": 30, "other_compute": 30, "idle": 40}


def test_lines_that_xprof_derives_and_sparse_cores_are_not_counted_again():
    gpu = gpu_plane([[("gemm", 0, 40)]]).line("XLA Ops", repeated([("dot.1", 0, 40)]))
    assert in_us(breakdown(space(gpu)).categories) == {"kernel": 120}
    sparse_core = Plane("/device:TPU:0 SparseCore 0").line("XLA Ops", [("x", 0, 1000)])
    assert parts_of(training_profile() + space(sparse_core)) == parts_of(training_profile())


def test_a_gpus_categories_lack_what_belongs_to_no_program_and_its_step_does_not():
    in_program = {"hlo_op": "dot.1", "hlo_module": "jit_f", "program_id": 3}
    found = breakdown(space(gpu_plane([[("gemm", 0, 40, in_program), ("CopyDeviceToDevice", 50, 10)]])))
    assert (in_us(found.categories), round(found.outside_programs_s * 1e6)) == ({"kernel": 120}, 30)
    assert in_us(found.split.parts) == {"matmul": 40, "transfers": 10, "idle": 50}


def test_input_that_hides_behind_a_running_program_is_not_input():
    ops = repeated([("a", "convolution", 0, 30), ("b", "convolution", 50, 30)], start_at=2)
    runs = repeated([(0, 80)], start_at=0)
    host = repeated([("PjitFunction(train_step)", 0, 1), ("input", 5, 85)])
    assert parts_of(space(tpu_plane(ops, runs), host_plane(host))) == {"matmul": 60, "input": 10, "idle": 30}


def test_a_host_that_runs_ahead_does_not_shorten_the_step():
    ops = repeated([("a", "convolution", 0, 95)], start_at=2)
    marks = [("train", step, 1, {"step_num": step}) for step in range(3)]
    assert parts_of(space(tpu_plane(ops), host_plane(marks))) == {"matmul": 95, "idle": 5}


@pytest.mark.parametrize(
    ("spans", "waits_for_input"),
    [
        ([("$loop.py:3 get_batch", 50, 30), ("$time sleep", 51, 28)], 30),
        ([("$builtins next", 50, 30), ("$loop.py:3 generate", 51, 28)], 30),
        ([("IteratorGetNext", 50, 30)], 30),
        ([("$loop.py:3 prepare", 45, 40), ("$grain.py:9 __next__", 50, 20)], 20),
        ([("$contextlib.py:141 __exit__", 50, 30), ("$builtins next", 51, 28)], 0),
        ([("$loop.py:3 train_on_batch", 0, 90)], 0),
        ([("$loop.py:3 load_checkpoint", 50, 30)], 0),
        ([("$loop.py:3 save_checkpoint", 50, 30), ("$io.py:8 serialize_data", 51, 28)], 0),
        ([("$loop.py:3 load_log_mel_batch", 50, 30)], 30),
        ([("DATA_LOADING", 50, 30)], 30),
        ([("$queue.py:154 get", 50, 30)], 30),
        ([("$time sleep", 50, 30)], 0),
    ],
)
def test_what_counts_as_a_wait_for_input(spans, waits_for_input):
    ops = repeated([("a", "convolution", 2, 38)], start_at=2)
    host = repeated([("PjitFunction(train_step)", 1, 1), *spans])
    parts = parts_of(space(tpu_plane(ops, repeated([(2, 38)], start_at=0)), host_plane(host)))
    assert (parts.get("input", 0), parts["idle"]) == (waits_for_input, 62 - waits_for_input)


def test_another_threads_input_is_no_wait():
    data = space(tpu_plane(repeated([("a", "convolution", 0, 40)], start_at=2)))
    host = host_plane(repeated([("PjitFunction(train_step)", 0, 1)])).line("prefetcher", repeated([("input", 0, 99)]))
    assert parts_of(data + space(host)) == {"matmul": 40, "idle": 60}


def test_a_step_may_run_its_program_several_times():
    plane = tpu_plane(repeated([("a", "convolution", start, 10) for start in (0, 10, 20)], steps=4, start_at=2))
    marks = host_plane([("train", 100 * step, 90, {"step_num": step}) for step in range(4)])
    assert parts_of(space(plane, marks)) == {"matmul": 30, "idle": 70}
    assert parts_of(space(plane), logged_step_s=95e-6) == {"matmul": 30, "idle": 70}
    assert parts_of(space(plane))["matmul"] == 10


def test_a_profile_that_begins_and_ends_within_steps_gives_whole_steps():
    step = [("a", "convolution", 0, 40), ("b", "loop fusion", 40, 20), ("c", "loop fusion", 60, 20)]
    ops = repeated(step, steps=5, start_at=2)[2:-1]
    assert parts_of(space(tpu_plane(ops))) == {"matmul": 40, "other_compute": 40, "idle": 20}


def test_a_kernel_that_the_profiler_missed_does_not_lose_a_step():
    kernels = repeated([("gemm", 0, 40), ("tiny", 40, 0), ("add", 50, 10)], steps=5)
    del kernels[7]
    plane = Plane("/device:GPU:0").line("Stream #1", kernels)
    assert parts_of(space(plane)) == {"matmul": 40, "other_compute": 10, "idle": 50}


def test_one_step_is_split_but_is_not_whole():
    found = breakdown(training_profile(steps=1))
    assert (in_us(found.split.parts)["input"], found.windows[0].is_whole) == (100, False)


def test_devices_and_hosts_are_averaged_and_an_unused_device_is_not():
    def device(number, matmul):
        return tpu_plane(repeated([("a", "convolution", 0, matmul)], start_at=2), number=number)

    two = breakdown(space(device(0, 20), device(1, 40), tpu_plane([("c", "copy", 0, 0.1)], number=2)))
    assert in_us(two.split.parts) == {"matmul": 30, "idle": 70}
    assert in_us(combined([two, breakdown(space(device(0, 60)))]).split.parts) == {"matmul": 40, "idle": 60}


def test_lines_that_count_from_1970_keep_their_precision():
    now_ns = 1_790_000_000 * 10**9
    plane = Plane("/device:GPU:0").line("Stream #1", repeated([("gemm", 0, 40.001)]), now_ns)
    plane.line("Stream #2", repeated([("ncclAllReduce", 0, 20)]), now_ns + 30_000)
    assert parts_of(space(plane)) == {"matmul": 40.001, "collectives": 9.999, "idle": 50}


KERNELS = {"gemm": "matmul", "add": "other_compute", "nccl": "collectives", "MemcpyD2H": "transfers"}


@given(st.lists(st.tuples(st.sampled_from(list(KERNELS)), st.integers(1, 60), st.integers(0, 39)), max_size=8))
def test_the_parts_are_those_of_a_count_of_each_microsecond(kernels):
    expected = dict.fromkeys(["idle", *KERNELS.values()], 0)
    for instant in range(100):
        running = [KERNELS[name] for name, start, duration in kernels if start <= instant < start + duration]
        winners = [part for part in running if part in ("matmul", "other_compute")]
        winners = winners or [part for part in running if part == "transfers"] or running or ["idle"]
        for part in winners:
            expected[part] += 1e-6 / len(winners)
    streams = [[("first", 0, 0)], *([kernel] for kernel in kernels)]
    assert parts_of(space(gpu_plane(streams))) == pytest.approx(in_us(expected))


def test_a_long_line_is_read_in_pieces(monkeypatch):
    whole = parts_of(training_profile())
    monkeypatch.setattr(planes, "_EVENTS_AT_ONCE", 3)
    assert parts_of(training_profile()) == whole


def test_damaged_bytes_are_refused_or_read_and_raise_nothing_else():
    data = training_profile(steps=2)
    chance = random.Random(0)
    refused = 0
    for _ in range(400):
        damaged = bytearray(data[: chance.choice([len(data), len(data), chance.randrange(len(data))])])
        for _ in range(min(2, len(damaged))):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        try:
            profile = read_profile(bytes(damaged))
        except NotAProfileError:
            refused += 1
            continue
        if profile.devices:
            assert min(breakdown_of(profile).split.parts.values()) >= 0
    assert 100 < refused < 400


def marks_and_launches(steps, launched="train_step", period=100):
    events = []
    for step in range(steps):
        events += [
            ("train", period * step, 90, {"step_num": step}),
            (f"PjitFunction({launched})", period * step + 1, 2),
        ]
    return events


def cpu_op(program, program_id, start, duration):
    return "dot", start, duration, {"hlo_op": "dot", "hlo_module": program, "program_id": program_id}


@pytest.mark.parametrize("launched", ["train_step", "jit(train_step)"])
def test_runs_that_were_queued_before_the_profile_do_not_lengthen_the_step(launched):
    plane = tpu_plane(repeated([("a", "convolution", 0, 100)], steps=12, start_at=2), [(0, 1200)])
    assert parts_of(space(plane, host_plane(marks_and_launches(3, launched)))) == {"matmul": 100}


def test_an_evaluation_does_not_pass_for_the_step_however_long_it_is():
    events = [*marks_and_launches(4), *(cpu_op("jit_train_step", 1, 100 * step + 5, 30) for step in range(4))]
    for step in range(40):
        start = 400 + 50 * step
        events += [("eval", start, 49, {"step_num": step}), ("PjitFunction(eval_step)", start + 1, 2)]
        events.append(cpu_op("jit_eval_step", 2, start + 3, 45))
    (window,) = breakdown(space(host_plane(events))).windows
    assert (window.program, window.steps, round(window.step_s * 1e6)) == ("jit_train_step", 3, 100)
    assert window.overall_step_s > 5 * window.step_s


def test_a_step_that_is_compiled_for_two_shapes_counts_each_run():
    ops = [cpu_op("jit_train_step", 1 + step % 2, 100 * step + 5, 30) for step in range(6)]
    assert parts_of(space(host_plane([*marks_and_launches(6), *ops]))) == {"matmul": 30, "idle": 70}
