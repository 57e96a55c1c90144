import pytest

from runner.events import LONGEST_LINE
from runner.lines import LineSplitter


def test_a_line_is_given_once_it_is_whole():
    splitter = LineSplitter()
    assert splitter.feed(b"one\r") == []
    assert splitter.feed(b"\n\ntw\xc3") == ["one", ""]
    assert splitter.feed(b"\xb6\n") == ["twö"]
    assert splitter.rest() == []
    assert splitter.feed(b"three") == []
    assert splitter.rest() == ["three"]


def test_a_huge_line_keeps_both_ends():
    splitter = LineSplitter()
    splitter.feed(b"start" + b"." * 3 * LONGEST_LINE + b"end")
    [line] = splitter.feed(b"\n")
    assert (line[:5], line[-3:], len(line)) == ("start", "end", LONGEST_LINE)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 100])
@pytest.mark.parametrize("log", [b"\rone\rtwo\r\r\rthree\r\n\nfour", b"one\rtwo\rthree\r\r\n\r\n\rfour\r"])
def test_a_carriage_return_ends_a_line_however_the_stream_is_cut_up(log, size):
    splitter = LineSplitter()
    lines = [line for start in range(0, len(log), size) for line in splitter.feed(log[start : start + size])]
    assert lines + splitter.rest() == ["one", "two", "three", "", "four"]


def test_a_progress_bar_longer_than_any_line_loses_nothing():
    splitter = LineSplitter()
    lines = [line for step in range(5000) for line in splitter.feed(b"\rstep %d" % step)]
    assert lines == [f"step {step}" for step in range(4999)]
