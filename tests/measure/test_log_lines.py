import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.loop import recorder as recording
from benchmarks.measure.log_lines import StepReader
from benchmarks.store.records import Steps
from benchmarks.trainers.standard_log import STEP_PATTERN
from runner.events import LEAD, Ended, Output, Started
from runner.kubernetes.log_lines import timed_lines
from tests.support.scripted_trials import T0, recorder_for, steps, successor_of, summary_of, variant

PLAIN = variant()
PREFIXES = [
    "",
    "I1225 05:14:17.718955 1404 metric_logger.py:265] ",
    "[rank 3] ",
    "\x1b[1;32mINFO\x1b[0m ",
    "\ufffd\x00 ",
]
DRESSINGS = [
    str,
    lambda line: line.replace("step: ", "step: \x1b[1m").replace(", seconds", "\x1b[0m, seconds"),
    lambda line: f"loading 10%\rloading 99%\r{line}",
    lambda line: f"{line}\r",
    lambda line: f"{line}\r 5 it/s, loss: 99",
    lambda line: f"{'x' * 50_000} {line}",
    lambda line: f"completed step: 9, sec{line}",
]
rows = st.lists(st.tuples(st.floats(1e-3, 1e4), st.floats(0, 20)), min_size=1, max_size=20)


def line_for(number, seconds, loss):
    return f"completed step: {number}, seconds: {seconds}, TFLOP/s/device: 1.5, loss: {loss}, lm_loss: 77"


def read(lines, pattern=STEP_PATTERN):
    found = Steps(0)
    StepReader(pattern).read(found, lines, [float(at) for at in range(len(lines))])
    assert len({len(it) for it in (found.step, found.at, found.seconds, found.loss, found.tokens, found.tflops)}) == 1
    return found


def test_each_group_of_the_pattern_fills_its_own_column():
    pattern = r"(?P<tflops_per_s>\S+) (?P<loss>\S+) (?P<step>\S+) (?P<tokens_per_s>\S+) (?P<seconds>\S+)"
    assert read(["1 2 3 4 5"], pattern) == Steps(0, step=[3], at=[0], seconds=[5], loss=[2], tokens=[4], tflops=[1])


@given(rows, st.randoms(), st.text())
def test_steps_are_read_through_colours_prefixes_progress_bars_and_chatter(rows, random, chatter):
    lines = []
    for number, row in enumerate(rows):
        lines += [chatter, random.choice(PREFIXES) + random.choice(DRESSINGS)(line_for(number, *row))]
    found = read(lines)
    assert list(zip(found.seconds, found.loss, strict=True)) == rows
    assert (found.step, found.at) == (list(range(len(rows))), list(range(1, len(lines), 2)))


def test_steps_that_overwrite_each_other_on_one_line_are_all_read():
    assert read(["\r".join(line_for(number, 1, 2) for number in range(3))]).step == [0, 1, 2]


@given(rows, st.binary().map(lambda it: it.replace(b"\n", b"")), st.integers(1, 300))
def test_bad_bytes_and_any_cut_of_the_stream_change_nothing(rows, junk, size):
    log = b"".join(
        b"2026-01-01T00:00:00Z %b %b\n" % (junk, line_for(number, *row).encode()) for number, row in enumerate(rows)
    )
    batches = timed_lines(log[start : start + size] for start in range(0, len(log), size))
    assert read([line for batch in batches for line in batch.texts]).seconds == [seconds for seconds, _ in rows]


@given(st.integers(0, 90))
def test_a_line_cut_short_harms_no_other(length):
    found = read([line_for(0, 1, 2), line_for(1, 1, 2)[:length], line_for(2, 1, 2)])
    assert found.step == ([0, 1, 2] if length > len("completed step: 1, seconds: ") else [0, 2])


@pytest.mark.parametrize(
    "bad", ["x 1 2", "1 x 2", "1 1 x", "1 nan 2", "1 inf 2", "1 -1 2", "1 1e300 2", "9" * 400 + " 1 2", " 1 2"]
)
def test_a_line_without_proper_numbers_is_passed_over(bad):
    assert read(["0 1 2", bad, "2 1 2"], r"(?P<step>\S*) (?P<seconds>\S+) (?P<loss>\S+)").step == [0, 2]


def test_a_pattern_without_seconds_times_steps_by_their_lines():
    assert read(["it 0", "chatter", "it 4", "it 5"], r"(it) (?P<step>\d+)").seconds == [0, 0.5, 1]


@given(st.integers(3, 30), st.integers(2, 4), st.randoms())
def test_ranks_that_share_a_log_count_each_step_once(count, ranks, random):
    recorder, turns = recorder_for(PLAIN), list(range(ranks)) * count
    random.shuffle(turns)
    numbers = [iter(range(count)) for _ in range(ranks)]
    printed = [(rank, next(numbers[rank])) for rank in turns]
    lines = [f"[{rank}] {line_for(number, 0.5, 9 - number / 10)}" for rank, number in printed]
    while lines:
        size = random.randint(1, len(lines))
        recorder.take(Output("w", 0, LEAD, lines[:size], [T0] * size))
        lines = lines[size:]
    found = summary_of(recorder)
    assert (found.steps, found.timed_steps, found.last_step) == (count, count - 2, count - 1)


def test_past_the_cap_on_logs_every_step_and_the_last_lines_are_still_stored(monkeypatch):
    monkeypatch.setattr(recording, "LOG_CAP", 10_000)
    recorder = recorder_for(PLAIN)
    recorder.take(Started("w", 0, T0))
    for start in range(0, 5000, 100):
        recorder.take(steps(0, range(start, start + 100), start))
    recorder.take(Ended("w", T0 + 5000, "succeeded"))
    recorder.finish()
    lines = [line for chunk in recorder.stored.chunks() for log in chunk.logs for line in log.lines]
    assert (len(lines), summary_of(successor_of(recorder)).steps) == (300 + 200, 5000)
    assert "step: 4999," in lines[-1]
