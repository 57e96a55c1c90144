"""Keep answers between runs. A cache that is damaged or read-only costs time, but never changes an answer."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# Raise it when a check would answer differently, so that older answers are no longer found.
_REVISION = 1


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "slicebench"
    return Path(os.environ.get("SLICEBENCH_CACHE") or default).expanduser().absolute()


def stamp(file: Path) -> tuple[str, int, int]:
    """Return a key that changes when the file is replaced."""
    status = file.stat()
    return str(file), status.st_size, status.st_mtime_ns


def recall(key: object, rebuild: Callable[[Any], T]) -> T | None:
    """Return what was remembered for the key, passed through `rebuild`, or None."""
    try:
        return rebuild(json.loads(_entry(key).read_bytes()))
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remember(key: object, value: object) -> None:
    entry = _entry(key)
    draft = entry.with_suffix(f".{uuid.uuid4().hex}")
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(value))
        draft.replace(entry)


def _entry(key: object) -> Path:
    digest = hashlib.sha256(json.dumps([_REVISION, key]).encode()).hexdigest()
    return cache_folder() / "checks" / f"{digest}.json"
