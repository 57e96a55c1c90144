"""Read the entries that Cloud Logging gives as JSON or CSV. Their fields are those of its LogEntry."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from benchmarks.measure.log_lines import without_colours
from benchmarks.measure.saved_logs.entries import REPLICATED_JOB, Entry, Origin, workload_of_pod
from benchmarks.measure.saved_logs.times import ISO_TIME, time_of

_KEYS_OF_AN_ENTRY = {"textPayload", "jsonPayload", "protoPayload", "insertId", "logName"}
# A field is known by the letters of its path, since the console, gcloud and spreadsheets each spell it their own way.
_FIELD_BY_LETTERS = {
    "textpayload": "text",
    "jsonpayloadmessage": "message",
    "jsonpayloadmsg": "message",
    "timestamp": "timestamp",
    "insertid": "id",
    "resourcelabelspodname": "pod",
    "podname": "pod",
    "resourcelabelsinstanceid": "machine",
    "resourcelabelscontainername": "container",
    "containername": "container",
    "labelsk8spodjobsetsigsk8siojobsetname": "jobset",
    "labelsk8spodbatchkubernetesiojobname": "job",
    "labelsk8spodjobname": "job",
}
_DELIMITERS = ",;\t|"
_LONGEST_CELL = 2**20
"""An entry has at most 256 KiB, which is more than the csv module takes by default."""


class CloudEntries:
    """Turns the entries of one file into ours."""

    def __init__(self) -> None:
        self.unreadable_time: str | None = None
        """The first timestamp that could not be read."""
        self.is_cut = False
        """Whether a CSV file ends in the middle of a row."""

    def of_json(self, entry: Mapping[str, Any]) -> Iterator[Entry]:
        fields = dict(_known_fields(entry, ""))
        if entry.get("jsonPayload") and "message" not in fields:
            fields["message"] = json.dumps(entry["jsonPayload"])  # The trainer printed this line as JSON.
        return self._of_fields(fields)

    def of_csv(self, header: str, lines: Iterable[str]) -> Iterator[Entry]:
        """Yield the entries of the rows below a header. Raises csv.Error."""
        delimiter = csv_delimiter(header)
        assert delimiter
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        names = [_field_named(title) for title in _cells(header, delimiter)]
        # Otherwise a space at the start of a cell is its own. It may be a traceback's indent.
        is_padded = f"{delimiter} " in header
        for row in self._whole_rows(lines, delimiter, is_padded):
            fields = {name: cell for name, cell in zip(names, row, strict=False) if name and cell}
            is_header_again = _field_named(fields.get("timestamp", "")[:20]) == "timestamp"
            if not is_header_again:
                yield from self._of_fields(fields)

    def _whole_rows(self, lines: Iterable[str], delimiter: str, is_padded: bool) -> Iterator[list[str]]:
        """Leave out a last row that was cut, since `seconds: 12.2` may have become `seconds: 1`."""
        latest_line = ""

        def watched_lines() -> Iterator[str]:
            nonlocal latest_line
            for latest_line in lines:  # noqa: UP028
                yield latest_line
            latest_line = ""  # The reader asks for more before it gives a row only if a quote is still open.

        previous: list[str] = []
        for row in csv.reader(watched_lines(), delimiter=delimiter, skipinitialspace=is_padded):
            if any(row) and not latest_line.endswith("\n"):
                self.is_cut = not latest_line or _stops_short(row, previous)
            if not self.is_cut:
                yield row
            previous = row or previous

    def _of_fields(self, fields: Mapping[str, str]) -> Iterator[Entry]:
        text = fields.get("text") or fields.get("message")
        if not text:
            return
        labels = {name: value.strip("'\" ") for name, value in fields.items()}
        at = None
        if labels.get("timestamp"):
            at = time_of(labels["timestamp"])
            if at is None and self.unreadable_time is None:
                self.unreadable_time = labels["timestamp"]
        pod = labels.get("pod", "")
        workload = labels.get("jobset") or _workload_of_job(labels.get("job", "")) or workload_of_pod(pod)
        origin = Origin(workload, pod or labels.get("machine", ""), labels.get("container", ""), is_unordered=True)
        # An entry may hold a whole traceback.
        for number, line in enumerate(without_colours(text).splitlines()):
            yield Entry(origin, line, at, f"{labels.get('id', '')}/{number}")


def is_entry(value: Mapping[str, Any]) -> bool:
    return not _KEYS_OF_AN_ENTRY.isdisjoint(value)


def csv_delimiter(line: str) -> str | None:
    """Return the delimiter if the line is the header of a download as CSV, and otherwise None."""
    if "payload" not in line.lower():
        return None
    for delimiter in _DELIMITERS:
        if any(_field_named(title) in ("text", "message") for title in _cells(line, delimiter)):
            return delimiter
    return None


def _stops_short(row: Sequence[str], previous: Sequence[str]) -> bool:
    """Return whether a row has fewer cells than the one before it, or only a part of the timestamp at its end."""
    if len(row) != len(previous):
        return len(row) < len(previous)
    return bool(re.fullmatch(rf"{ISO_TIME}(?<=Z)", previous[-1])) and not row[-1].endswith("Z")


def _cells(line: str, delimiter: str) -> list[str]:
    """A header needs no parser, since its quotes are not among the letters that count."""
    return line.split(delimiter)


def _workload_of_job(job: str) -> str:
    """A JobSet has a Job for each slice, and they are one workload."""
    return re.sub(rf"{REPLICATED_JOB}-\d+$", "", job)


def _known_fields(value: Mapping[str, Any], path: str) -> Iterator[tuple[str, str]]:
    for key, member in value.items():
        if isinstance(member, dict):
            yield from _known_fields(member, path + key)
        elif isinstance(member, str) and (name := _field_named(path + key)):
            yield name, member


@lru_cache(maxsize=1024)
def _field_named(path: str) -> str | None:
    return _FIELD_BY_LETTERS.get(re.sub(r"[^a-z0-9]", "", path.lower()))
