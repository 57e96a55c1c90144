"""Named objects that are written once. Keys are paths with forward slashes."""

import contextlib
import errno
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from runner.errors import Unreachable

READERS = 16
"""How many reads are worth making at once."""


class Down(Unreachable):
    """The store may well answer if it is asked again later."""


class Objects(Protocol):
    """Any method raises Unreachable when the place cannot be used."""

    place: str
    poll_s: float
    """How often it is reasonable to ask for news."""

    def create(self, key: str, data: bytes) -> bool:
        """Write it whole or not at all. False if it exists already."""

    def read(self, key: str) -> bytes | None: ...

    def names(self, folder: str) -> list[str]:
        """The objects and folders directly within `folder`, sorted."""

    def delete(self, key: str) -> None: ...


class Folder:
    poll_s = 0.5

    def __init__(self, root: Path) -> None:
        self._root, self.place = root, str(root)

    def create(self, key: str, data: bytes) -> bool:
        path = self._root / key
        draft = path.with_name(f".{uuid.uuid4().hex}")
        with self._reporting():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                return _publish(draft, path)
            finally:
                draft.unlink(missing_ok=True)

    def read(self, key: str) -> bytes | None:
        with self._reporting(), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return (self._root / key).read_bytes()
        return None

    def names(self, folder: str) -> list[str]:
        with self._reporting(), contextlib.suppress(FileNotFoundError):
            return sorted(name for name in os.listdir(self._root / folder) if not name.startswith("."))  # noqa: PTH208
        return []

    def delete(self, key: str) -> None:
        with self._reporting():
            (self._root / key).unlink(missing_ok=True)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unreachable(f"Cannot use the store {self.place}: {error.strerror}.") from None


def _publish(draft: Path, path: Path) -> bool:
    """A link fails where the name is taken, which a rename does not; but FUSE and FAT have no links."""
    try:
        path.hardlink_to(draft)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        if error.errno == errno.EEXIST or path.exists():
            return False
        draft.rename(path)
    return True
