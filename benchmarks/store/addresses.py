"""Find and read files that are no part of a store, by their address: a path on this machine, or gs://bucket/path."""

import contextlib
import os
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from runner.errors import Unreachable

if TYPE_CHECKING:
    from benchmarks.store.gcs import Bucket


class File(NamedTuple):
    uri: str
    size: int


def is_in_a_bucket(address: str) -> bool:
    return address.startswith("gs://")


def file_at(address: str) -> File | None:
    """Return the file at the address, or None if there is none, or if it is a folder."""
    if is_in_a_bucket(address):
        folder, _, name = address.rpartition("/")
        if not name or folder == "gs:/":
            return None
        size = _bucket(folder).size_of(name)
        return None if size is None else File(address, size)
    with _errors_as_unreachable(address):
        path = Path(address)
        return File(address, path.stat().st_size) if path.is_file() else None


def files_matching(folder: str, pattern: str) -> list[File]:
    """Return the files below the folder that match the glob, in the order of their paths.

    `**` is any folders, and `{a,b}` is either. Links to folders are not followed.
    """
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
    # Only what lies below the plain folders at the pattern's start is listed, as checkpoints may lie beside it.
    plain_folders = takewhile(lambda name: not glob.is_magic(name, flags=flags), pattern.split("/")[:-1])
    start = "".join(f"{name}/" for name in plain_folders)
    top = f"{folder.rstrip('/')}/{start}"
    sizes = _bucket(top).sizes() if is_in_a_bucket(folder) else dict(_local_sizes(top))
    # In a bucket, some tools stand an empty object in for a folder.
    paths = [start + path for path in sorted(sizes) if path and not path.endswith("/")]
    matches = [path.removeprefix(start) for path in glob.globfilter(paths, pattern, flags=flags)]
    return [File(top + path, sizes[path]) for path in matches]


def read_file(address: str) -> bytes | None:
    """Return the file's bytes, or None if there is no such file."""
    if is_in_a_bucket(address):
        folder, _, name = address.rpartition("/")
        return _bucket(folder).read(name)
    with _errors_as_unreachable(address), contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return Path(address).read_bytes()
    return None


def _local_sizes(top: str) -> Iterator[tuple[str, int]]:
    for parent, _, names in os.walk(top, onerror=_raise_unless_missing):
        for name in names:
            path = Path(parent, name)
            with contextlib.suppress(OSError):  # It is a broken link, or it has just been removed.
                if path.is_file():
                    yield path.relative_to(top).as_posix(), path.stat().st_size


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise Unreachable(f"Cannot read {error.filename}: {error.strerror}.") from None


def _bucket(folder: str) -> "Bucket":
    from benchmarks.store.gcs import Bucket

    return Bucket(folder, called="folder")


@contextlib.contextmanager
def _errors_as_unreachable(address: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unreachable(f"Cannot read {address}: {error.strerror}.") from None
