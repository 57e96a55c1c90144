"""Read a saved log as entries, a little at a time. Its content says which format it has, and its name does not."""

import contextlib
import csv
import gzip
import io
import json
import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.measure.log_lines import without_colours
from benchmarks.measure.saved_logs import cloud_logging
from benchmarks.measure.saved_logs.entries import Entry, Origin, workload_of_pod
from benchmarks.measure.saved_logs.times import ISO_TIME, time_of
from benchmarks.spec.files import encoding_of
from benchmarks.text import counted
from benchmarks.trainers.base import Trainer

_GZIP = b"\x1f\x8b"
_ARCHIVES = (b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9")
_LONGEST_READ = 2**20
"""A longer line is read in parts. A JSON download may be all on one line."""
_LARGEST_JSON_VALUE = 16 * 2**20
_LINES_THAT_SHOW_THE_FORMAT = 20
_LINES_THAT_SHOW_A_CUT = 50
_JSON_OVER_LINES = re.compile(r'\s*(?:\[\s*\{\s*"|\{\s*[\r\n]\s*"|\{\s*"entries")')
_YAML_ENTRY = re.compile(r"^---\ninsertId: ", re.MULTILINE)
_BETWEEN_JSON_VALUES = re.compile(r"[\s,\[\]\ufeff]*")
_KUBECTL_PREFIXES = re.compile(
    r"(?:\[pod/(?P<pod>[^/\]\s]+)/(?P<container>[^\]\s]+)\] ?)?"
    rf"(?:(?=\S{{10}}T\S+(?:Z|[-+]\d\d:\d\d)(?:\s|$))(?P<stamp>{ISO_TIME})\s?)?"
)


class SavedFile:
    def __init__(self, path: Path, trainer: Trainer, listener: Listener) -> None:
        self._path = path
        self._trainer = trainer
        self._listener = listener
        self._cloud = cloud_logging.CloudEntries()
        self._has_records = False

    def entries(self) -> Iterator[Entry]:
        """Yield the file's entries in the file's order. Raises InputError if it cannot be read."""
        try:
            yield from self._entries_of(map(without_colours, self._lines()))
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror or error}.") from None
        except (zlib.error, csv.Error, RecursionError) as error:
            raise InputError(f"{self._path} is damaged: {error}. Save or download it again.") from None
        if self._cloud.is_cut:
            self._warn_of_cut()
        if self._cloud.unreadable_time:
            self._listener.warn(
                f"{self._path} has the timestamp {self._cloud.unreadable_time[:40]!r}, which is not a whole date or "
                "can be read in two ways. Its timestamps are not used. Import the file as it was downloaded."
            )

    def _lines(self) -> Iterator[str]:
        """Yield the lines with their ends."""
        with contextlib.ExitStack() as stack:
            data: Any = stack.enter_context(self._path.open("rb"))
            if data.peek(2).startswith(_GZIP):
                data = stack.enter_context(gzip.GzipFile(fileobj=data))
            try:
                start = data.peek(8)
                if start.startswith(_ARCHIVES):
                    raise InputError(
                        f"{self._path} is an archive or a workbook. Unpack it, or save it as CSV. Only gzip is read."
                    )
                text = io.TextIOWrapper(data, encoding_of(start), errors="replace")
                yield from iter(partial(text.readline, _LONGEST_READ), "")
            except EOFError:
                self._warn_of_cut()

    def _entries_of(self, lines: Iterator[str]) -> Iterator[Entry]:
        head = list(islice(lines, _LINES_THAT_SHOW_THE_FORMAT))
        if _YAML_ENTRY.search("".join(head)):
            raise InputError(
                f"{self._path} is in the YAML that `gcloud logging read` prints by default, which breaks long lines. "
                "Save it again with --format=json."
            )
        for number, line in enumerate(head):
            if self._starts_json("".join(head[number:])):
                return self._of_json(chain(head[number:], lines))
            if cloud_logging.csv_delimiter(line) and not line.lstrip().startswith("{"):
                return self._cloud.of_csv(line, chain(head[number + 1 :], lines))
        return self._of_lines(_without_cut_line(chain(head, lines)))

    @staticmethod
    def _starts_json(text: str) -> bool:
        """A plain log may print its settings as JSON too, so the keys must be those of entries or of steps."""
        return bool(_JSON_OVER_LINES.match(text) and re.search(r'"(insertId|\w+Payload|logName|\w+/\w+)"\s*:', text))

    def _of_json(self, lines: Iterable[str]) -> Iterator[Entry]:
        """Yield the entries of JSON arrays, or of objects that follow one another."""
        decoder = json.JSONDecoder()
        text = ""
        count = 0
        for block in _blocks(lines):
            text += block
            position = 0
            while True:
                between = _BETWEEN_JSON_VALUES.match(text, position)
                position = between.end() if between else position
                try:
                    value, position = decoder.raw_decode(text, position)
                except ValueError:
                    break
                count += 1
                yield from self._of_value(value) or ()
            text = text[position:]
            if len(text) > _LARGEST_JSON_VALUE:
                break
        if "{" not in text:
            return
        if len(text) > _LARGEST_JSON_VALUE or re.search(r'\}\s*,?\s*\{\s*"', text):
            raise InputError(
                f"{self._path} is not valid JSON after {counted(count, 'value')}, or has one of over "
                f"{_LARGEST_JSON_VALUE // 2**20} MiB. Save or download it again."
            )
        self._warn_of_cut()

    def _of_value(self, value: Any) -> list[Entry] | None:
        """Return the entries that a JSON value stands for, or None if it is neither Cloud Logging's nor a record."""
        if not isinstance(value, dict):
            return None
        if cloud_logging.is_entry(value):
            return list(self._cloud.of_json(value))
        if isinstance(value.get("entries"), list):  # This is how Cloud Logging's API answers.
            return [entry for member in value["entries"] for entry in self._of_value(member) or ()]
        line = self._trainer.line_of_record(value)
        if line is None:
            return None
        run_name = str(value.get("run_name") or "").strip()
        return [Entry(Origin(workload=run_name, is_metrics_file=True), line)]

    def _of_lines(self, lines: Iterable[str]) -> Iterator[Entry]:
        """Yield the entries of a plain log, of kubectl's output, or of JSON with one value on each line."""
        origin = Origin()
        damaged = 0
        for whole_line in lines:
            line = whole_line.rstrip("\n").lstrip("\ufeff")
            if line.lstrip().startswith("{"):
                entries = self._of_json_line(line)
                if entries is not None:
                    self._has_records = True
                    yield from entries
                    continue
                if self._has_records:
                    damaged += 1
                    continue
            prefixes = _KUBECTL_PREFIXES.match(line)
            assert prefixes
            # A line with no prefix is the rest of the one before it, as after a progress bar's carriage return.
            if prefixes["pod"] and (prefixes["pod"], prefixes["container"]) != (origin.pod, origin.container):
                origin = Origin(workload_of_pod(prefixes["pod"]), prefixes["pod"], prefixes["container"])
            at = time_of(prefixes["stamp"]) if prefixes["stamp"] else None
            yield Entry(origin, line[prefixes.end() :], at)
        if damaged:
            self._listener.warn(f"{self._path}: {counted(damaged, 'line')} of JSON could not be read.")

    def _of_json_line(self, line: str) -> list[Entry] | None:
        try:
            return self._of_value(json.loads(line.rstrip().removesuffix(",")))
        except ValueError:
            return None

    def _warn_of_cut(self) -> None:
        self._listener.warn(f"{self._path} is cut short. What comes before the cut is imported.")


def _blocks(lines: Iterable[str]) -> Iterator[str]:
    block = io.StringIO()
    for line in lines:
        block.write(line)
        if block.tell() >= _LONGEST_READ:
            yield block.getvalue()
            block = io.StringIO()
    yield block.getvalue()


def _without_cut_line(lines: Iterable[str]) -> Iterator[str]:
    """Leave out a last line that stops short of the lines like it, since `seconds: 12.2` may be cut to `seconds: 1`."""
    recent: deque[str] = deque(maxlen=_LINES_THAT_SHOW_A_CUT)
    for line in lines:
        if not line.endswith("\n") and not line.rstrip().endswith("}"):
            shape = _shape(line)
            shapes = set(map(_shape, recent))
            if shape not in shapes and any(other.startswith(shape) for other in shapes):
                continue
        recent.append(line)
        yield line


def _shape(line: str) -> str:
    """Return the line without its prefixes and with 0 for each run of digits."""
    prefixes = _KUBECTL_PREFIXES.match(line)
    assert prefixes
    return re.sub(r"\d+", "0", line[prefixes.end() :].rstrip())
