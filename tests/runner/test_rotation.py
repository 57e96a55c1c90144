"""What a kubelet's log shows of progress bars and of rotation. tests/system/cluster has the real thing."""

import pytest

from runner.kubernetes.log_lines import Lines, NoLog, timed_lines
from runner.kubernetes.rotation import Head, Jumps

STAMP = b"2026-01-02T03:04:05.123456789Z "


def at_times(*times):
    return Lines([str(at) for at in times], list(times), ["text"] * len(times))


def texts(chunks, **options):
    return [text for lines in timed_lines(chunks, **options) for text in lines.texts]


@pytest.mark.parametrize("size", [1, 7, 16_384])
def test_every_step_of_a_bar_is_a_line_however_it_is_cut_up(size):
    steps = [f"step {number}" for number in range(3000 if size > 7 else 20)]
    log = STAMP + "".join(f"\r{step}" for step in steps).encode() + b"\r\n" + STAMP + b"done\n"
    assert texts(log[start : start + size] for start in range(0, len(log), size)) == [*steps, "done"]


def test_a_read_may_begin_within_a_long_line():
    assert texts([b"ep 7\rstep 8", b"\rstep 9\n" + STAMP + b"next\n"]) == ["next"]
    with pytest.raises(NoLog):
        texts([b"failed to open the log file\n"])


def test_a_jump_counts_only_if_we_did_not_wait_through_it():
    jumps = Jumps()
    jumps.add(at_times(100, 101), 0)
    jumps.add(at_times(131, 132), 29.9)
    assert jumps.skips == []
    jumps.add(at_times(150, 151, 170), 0.1)
    assert jumps.skips == [132, 151]


def test_a_file_that_begins_again_is_noticed_and_lines_out_of_order_are_not():
    jumps = Jumps()
    assert jumps.add(at_times(100, 120, 120, 121.001, 121), 0) is None
    assert jumps.add(at_times(122, 120, 121), 0) == 1


@pytest.mark.parametrize(
    ("start_up_lines", "numbers", "step_s", "silent_s", "is_lost"),
    [
        (0, range(300), 1, 3000, False),
        (0, range(100, 3000, 100), 1, 100, False),
        (80, range(50_000, 50_300), 1, 20, False),
        (0, range(90_000, 90_300), 1, 2, False),
        (0, range(90_000, 90_300), 0.001, 12, True),
        (80, range(700, 1000), 10, 7200, True),
        (0, [13_000], 1, 13, True),
        (5, [], 1, 30, False),
    ],
)
def test_a_lost_head_is_told_from_a_slow_start_and_a_checkpoint(start_up_lines, numbers, step_s, silent_s, is_lost):
    lines = ["starting"] * start_up_lines + [f"completed step {number}, and so on" for number in numbers]
    times = [1000 + silent_s + step_s * max(index - start_up_lines, 0) for index in range(len(lines))]
    head = Head(r"step (?P<step>\d+)", started_at=1000)
    head.add(Lines([""] * len(lines), times, lines))
    assert head.is_lost() == is_lost


def test_a_burst_that_is_rotated_in_the_containers_first_seconds_is_a_lost_head():
    lines = ["." * 300, *(f"step {number} {'.' * 1000}" for number in range(15_000, 15_500))]
    head = Head(r"step (?P<step>\d+)", started_at=1000)
    head.add(Lines([""] * len(lines), [1001.5 + index / 2000 for index in range(len(lines))], lines))
    assert head.is_lost()
