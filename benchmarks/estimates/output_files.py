"""Name and write the files that `estimate` leaves behind."""

import json
from pathlib import Path

from benchmarks.errors import InputError
from runner.names import slug

_LONGEST_STEM = 200


def save_json(result: object, name: str, folder: Path) -> Path:
    """Write `result` to a file in `folder` that is named after `name`, and return its path."""
    stem = slug(name)[:_LONGEST_STEM] or "estimate"
    file = folder / f"{stem}.json"
    write_file(file, json.dumps(result, indent=2) + "\n")
    return file


def unused_layouts_file(name: str, folder: Path) -> Path:
    """Return the first of NAME_layouts.yaml, NAME_layouts_2.yaml and so on that does not exist."""
    stem = slug(name)[:_LONGEST_STEM].replace("-", "_")
    file = folder / f"{stem}_layouts.yaml"
    number = 1
    while file.exists():
        number += 1
        file = folder / f"{stem}_layouts_{number}.yaml"
    return file


def write_file(file: Path, text: str) -> None:
    """Write the file and make its folder. Raises InputError if that fails."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None
