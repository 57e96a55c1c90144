"""The store is made of named objects that are written once. This file has their interface, and a folder of them.

Keys are paths with forward slashes.
"""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol, TypeVar

from runner.errors import Unreachable

T = TypeVar("T")

READERS = 16
"""How many reads are worth making at once."""
_TRIES_IN_A_RACE = 10


class Down(Unreachable):
    """The store may well answer if it is asked again later."""


class Objects(Protocol):
    """A place that holds objects. Every method raises Unreachable when the place cannot be used."""

    place: str
    poll_s: float
    """How often it is reasonable to ask this place whether something has changed."""

    def create(self, key: str, data: bytes) -> bool:
        """Write the object whole or not at all. Return False if it exists already."""

    def read(self, key: str) -> bytes | None:
        """Return the object, or None if there is none."""

    def names(self, folder: str) -> list[str]:
        """Return the sorted names of the objects and folders directly within `folder`."""

    def delete(self, key: str) -> None:
        """Delete the object, if there is one."""

    def size(self, folder: str) -> int:
        """Return the bytes of all objects below `folder`."""

    def delete_all(self, key: str) -> None:
        """Delete the object of that key and all objects below it, in no certain order."""

    def is_behind_a_link(self, key: str) -> bool:
        """Return whether a symbolic link leads the key elsewhere. The top folders, such as `runs`, may be links."""


class Folder:
    """Keeps objects as files below one folder."""

    poll_s = 0.5

    def __init__(self, root: Path) -> None:
        self._root = root
        self.place = str(root)

    def create(self, key: str, data: bytes) -> bool:
        with self._errors_as_unreachable():
            return _despite_races(lambda: _create(self._root / key, data))

    def read(self, key: str) -> bytes | None:
        with self._errors_as_unreachable(), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return (self._root / key).read_bytes()
        return None

    def names(self, folder: str) -> list[str]:
        with self._errors_as_unreachable(), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return sorted(name for name in os.listdir(self._root / folder) if not name.startswith("."))  # noqa: PTH208
        return []

    def delete(self, key: str) -> None:
        with self._errors_as_unreachable():
            (self._root / key).unlink(missing_ok=True)

    def size(self, folder: str) -> int:
        top = self._root / folder
        if top.is_symlink():
            return 0
        total = 0
        with self._errors_as_unreachable():
            for parent, _, names in os.walk(top):
                for name in names:
                    with contextlib.suppress(FileNotFoundError):
                        total += Path(parent, name).lstat().st_size
        return total

    def delete_all(self, key: str) -> None:
        """A link is removed, and what it leads to is not."""
        with self._errors_as_unreachable():
            _despite_races(lambda: _remove(self._root / key))

    def is_behind_a_link(self, key: str) -> bool:
        top, *names = key.split("/")
        path = self._root / top
        for name in names:
            path /= name
            if path.is_symlink():
                return True
        return False

    @contextlib.contextmanager
    def _errors_as_unreachable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unreachable(f"Cannot use the store {self.place}: {error.strerror}.") from None


def _despite_races(work: Callable[[], T]) -> T:
    """Do the work again if another client has removed a folder that it writes to, or written to one that it removes.

    That happens when a `resume` claims the lease of a run that `delete` is removing.
    """
    for _ in range(_TRIES_IN_A_RACE - 1):
        try:
            return work()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY):
                raise
    return work()


def _create(path: Path, data: bytes) -> bool:
    draft = path.with_name(f".{uuid.uuid4().hex}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        return _publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _publish(draft: Path, path: Path) -> bool:
    """Give the finished draft its name. Return False if that name is taken.

    A hard link fails if the name is taken, while a rename would overwrite the file. So we rename only on file systems
    that have no links, such as FUSE and FAT.
    """
    try:
        path.hardlink_to(draft)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        if error.errno == errno.EEXIST or path.exists():
            return False
        draft.rename(path)
    return True
