"""Recognise the shapes that errors have in a log: Python's tracebacks, C++'s fatal lines, and stack dumps."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

Shape = Literal["exception", "logged_exception", "fatal", "crash", "line"]
"""An `exception` was not caught, and a `logged_exception` may have been. A `crash` names a signal but no reason."""

_MOST_LINES_OF_A_MESSAGE = 12
_LONGEST_LINE_SEARCHED = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_DATE_AND_TIME = rf"\d{{4}}-\d\d-\d\d[T ]{_TIME}(?:Z|[+-]\d\d:?\d\d)?"
# Launchers and loggers put a rank, a pod's name or a time before each line.
_PREFIX = re.compile(
    rf"(?:(?:\[(?!Errno)[^\]]{{1,80}}\]:?|\(\w+ pid=[^)]*\)|\d{{1,4}}:|{_DATE_AND_TIME}:?|[\w.-]+ +\|) )*"
)
# These are the headers of absl and glog, of TSL, and of Python's logging.
_HEADER = re.compile(
    rf"(?:^|(?<=\s))(?P<glog>[IWEF])\d{{4}} {_TIME} +\d+ [^\s\]]+\] "
    r"|(?:^|(?<=\s))(?P<tsl>[IWEF]) \S+:\d+\] "
    rf"|^(?P<python>DEBUG|INFO|WARNING|ERROR|CRITICAL|FATAL)(?::{_DATE_AND_TIME}:[\w.]+:\d+: |:[\w.]+:|:? )"
)
_WARNING = re.compile(r"\bWARN(?:ING)?\b|\wWarning: |\b[Ww]arning:|\b[Rr]etrying\b|\bwill retry\b")
_FRAME = re.compile(r'  File "[^"]*", line \d+')
_DUMP = re.compile(r'@ +(?:0x[0-9a-f]+|\.\.\.)|  File "[^"]*", line \d+ in |[Tt]hread 0x[0-9a-f]+|^ *#\d+ +0x[0-9a-f]+')
_EXCEPTION = re.compile(r"(?:[\w<>]+\.)*_?[A-Za-z]\w*(?:: |:?$)")
_BARE_EXCEPTION = re.compile(r"(?:\w+\.)*[A-Z]\w*(?:Error|Exception): ")
_ENDS_MESSAGE = re.compile(r"Traceback \(most|During handling of|The above exception|-{20}|\*\*\* |Exception ignored")
_IS_ASIDE = re.compile(r"Exception ignored|Exception in thread|Error in atexit|--- Logging error")
_ANNOUNCES_TRACEBACK = re.compile(r"exception|retry|ignor|fall(?:ing)? back|continuing|:$", re.IGNORECASE)
_COMPLAINT = re.compile(r"fail|error|could ?n[o']t|can ?n?[o']t|unable|skip|going on|problem", re.IGNORECASE)
_CPP_SOURCE = re.compile(r"\.(?:cc|cpp|h):\d+\] ")
_OUTERMOST_FRAME = re.compile(r", in (?:<module>|_run_module_as_main)$")
_FATAL = re.compile(r"Check failed: |terminate called after throwing|LLVM ERROR: |Assertion .* failed")
_CRASH = re.compile(r"Fatal Python error: |terminate called without|Segmentation fault|Bus error")


@dataclass(frozen=True)
class Printed:
    """An error as it was printed."""

    shape: Shape
    index: int
    """The number of its first line. For an exception that is the line with its type, below the frames."""
    lines: tuple[str, ...]
    """Its message, without prefixes and headers."""
    earlier: "Printed | None" = None
    """The exception that it was raised from, or during the handling of."""
    is_raised_from_earlier: bool = False
    follows_complaint: bool = False
    """Just before its traceback, a Python logger said that something had failed."""
    begins_at_the_top: bool = True
    """Its traceback begins at the top of the program, as that of an uncaught exception does."""

    @property
    def indexes(self) -> range:
        return range(self.index, self.index + len(self.lines))


def plain(line: str) -> str:
    """Return a line as a terminal would leave it, without colours. A long one is cut, to keep the search quick."""
    return _COLOUR.sub("", line).rstrip().rpartition("\r")[2][:_LONGEST_LINE_SEARCHED]


def is_dump(line: str) -> bool:
    """Return whether the line is a frame of a stack dump."""
    return bool(_DUMP.search(line))


def is_warning(line: str) -> bool:
    # CUDA's allocator logs each refusal as an error, and then asks for less.
    return _level(line) == "W" or bool(_WARNING.search(line)) or " from device: CUDA_ERROR_OUT_OF_MEMORY" in line


def is_error(line: str) -> bool:
    """Return whether the line calls itself an error."""
    text = _without_prefix(line)
    return _level(line) in ("E", "C") or bool(_BARE_EXCEPTION.match(text)) or text.lower().startswith("error")


def has_header(line: str) -> bool:
    return _level(line) is not None


def single_line(lines: Sequence[str], index: int, shape: Shape = "line") -> Printed:
    """Return the error that begins at this line and has no traceback."""
    text = _without_prefix(lines[index])
    header = _HEADER.search(text)
    if header:
        text = text[header.end() :]
    following = [_without_prefix(line) for line in lines[index + 1 : index + _MOST_LINES_OF_A_MESSAGE]]
    return Printed(shape, index, (text.strip(), *_rest_of_message(following)))


def fatal_lines(lines: Sequence[str]) -> Iterator[Printed]:
    for index, line in enumerate(lines):
        level = _level(line)
        if level == "F" or (level is None and _FATAL.search(line) and not _BARE_EXCEPTION.search(line)):
            yield single_line(lines, index, "fatal")
        elif _CRASH.search(line) and not is_warning(line):
            yield single_line(lines, index, "crash")


def exceptions(lines: Sequence[str]) -> Iterator[Printed]:
    """Yield the exception at the end of each traceback.

    Whatever stands before a frame stands before the traceback's other lines too, so any prefix is passed over.
    """
    column = None
    shape: Shape = "exception"
    previous: Printed | None = None
    link = ""
    follows_complaint = False
    begins_at_the_top = True
    for index, line in enumerate(lines):
        frame = _FRAME.search(line)
        if "During handling of the above" in line or "was the direct cause of" in line:
            link = line
        elif "Traceback (most recent call last)" in line:
            if not link:
                line_before = lines[index - 1] if index else ""
                shape = _shape_after(line_before)
                follows_complaint = _is_pythons_complaint(line_before)
        elif frame and not is_dump(line):
            if column is None:
                begins_at_the_top = bool(_OUTERMOST_FRAME.search(line))
            column = frame.start()
        elif column is not None and _EXCEPTION.match(line, column) and not has_header(line[column:]):
            following = [other[column:] for other in lines[index + 1 : index + _MOST_LINES_OF_A_MESSAGE]]
            message = (line[column:], *_rest_of_message(following))
            earlier = previous if link else None
            is_raised_from = "direct cause" in link
            previous = Printed(shape, index, message, earlier, is_raised_from, follows_complaint, begins_at_the_top)
            yield previous
            column = None
            link = ""


def _shape_after(line: str) -> Shape:
    """Return the shape of a traceback that follows this line."""
    is_announced = (has_header(line) or is_warning(line)) and _ANNOUNCES_TRACEBACK.search(line)
    if is_announced or _IS_ASIDE.search(line):
        return "logged_exception"
    return "exception"


def _is_pythons_complaint(line: str) -> bool:
    """Return whether a Python logger says here that something failed. The loggers of C++ add no traceback."""
    return _level(line) in ("W", "E") and bool(_COMPLAINT.search(line)) and not _CPP_SOURCE.search(line)


def _rest_of_message(following: Sequence[str]) -> Iterator[str]:
    for line in following:
        if has_header(line) or is_warning(line) or is_dump(line) or _ENDS_MESSAGE.match(line):
            return
        if line.strip():
            yield line.strip()


def _without_prefix(line: str) -> str:
    prefix = _PREFIX.match(line)
    return line[prefix.end() :] if prefix else line


def _level(line: str) -> str | None:
    """Return the first letter of the level in the line's header."""
    header = _HEADER.search(_without_prefix(line))
    if not header:
        return None
    return (header["glog"] or header["tsl"] or header["python"])[0]
