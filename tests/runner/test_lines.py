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
