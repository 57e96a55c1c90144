"""This module chooses the format of a report or an export, and writes it to a file."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.errors import InputError

REPORT_FORMATS = ("html", "markdown")

_FORMAT_BY_SUFFIX = {
    ".csv": "csv",
    ".htm": "html",
    ".html": "html",
    ".jsonl": "jsonl",
    ".markdown": "markdown",
    ".md": "markdown",
    ".ndjson": "jsonl",
    ".xml": "junit",
}


def format_of(file: str | None, formats: Sequence[str], has_format_option: bool = True) -> str:
    """Return the format that a file's suffix stands for. With no file or no suffix, return the first of `formats`."""
    suffix = Path(file or "").suffix.lower()
    if not suffix:
        return formats[0]
    if _FORMAT_BY_SUFFIX.get(suffix) not in formats:
        suffixes = [suffix for suffix, its_format in _FORMAT_BY_SUFFIX.items() if its_format in formats]
        fix = f"Give --format: {', '.join(formats)}" if has_format_option else f"End it in one of {' '.join(suffixes)}"
        raise InputError(f"The name {file} does not tell the format. {fix}.")
    return _FORMAT_BY_SUFFIX[suffix]


def write_file(file: str, text: str) -> None:
    """Write the text as UTF-8, over any file of that name."""
    try:
        Path(file).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Give another --output.") from None
