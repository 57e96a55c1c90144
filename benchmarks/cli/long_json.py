"""Prints JSON that lists many thousands of runs, without ever holding all of it as text."""

import json
import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from benchmarks.record import Record

_INDENT = "  "


def print_json_with_runs(data: Mapping[str, Any], runs: Iterable[Record]) -> None:
    """Print `data` as `print_json` would, with `runs` as the value of its key "runs"."""
    separator = "{\n"
    for key, value in data.items():
        sys.stdout.write(f"{separator}{_INDENT}{json.dumps(key)}: ")
        if key == "runs":
            _write_list(runs)
        else:
            sys.stdout.write(_indented(value, levels=1).lstrip())
        separator = ",\n"
    sys.stdout.write("\n}\n")
    sys.stdout.flush()


def _write_list(records: Iterable[Record]) -> None:
    is_empty = True
    for record in records:
        sys.stdout.write("[\n" if is_empty else ",\n")
        sys.stdout.write(_indented(record.model_dump(mode="json"), levels=2))
        is_empty = False
    sys.stdout.write("[]" if is_empty else f"\n{_INDENT}]")


def _indented(value: Any, levels: int) -> str:
    return textwrap.indent(json.dumps(value, indent=_INDENT), _INDENT * levels)
