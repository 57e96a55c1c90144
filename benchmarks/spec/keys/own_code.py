"""These recipe keys bring the user's own code, and say what runs before and after it."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Discriminator, StringConstraints, Tag

from benchmarks.spec.keys.values import Word, Words
from runner.settings import Count, Section, Text


def _version(text: str) -> str:
    if not re.fullmatch(r"\d[\w.+]*", text, re.ASCII):
        raise ValueError("Give a version, such as 0.0.46. For a libtpu.so of your own, set env.TPU_LIBRARY_PATH")
    return text


def _absolute_folder(text: str) -> str:
    names = [name for name in text.split("/") if name not in ("", ".")]
    if not text.startswith("/") or not names or ".." in names:
        raise ValueError("Give the full path of a folder in the pod, such as /app")
    return "/" + "/".join(names)


class Source(Section):
    """A working tree. A variant always has this long form, with all that was found when its snapshot was taken."""

    folder: Text
    """The folder to take the snapshot of."""
    exclude: Words = ()
    """Patterns for files and folders to leave out, besides those that git ignores."""
    sha256: Text | None = None
    """The digest of the files. A recipe that gives it is refused if the files differ."""
    commit: Text | None = None
    """The commit that was checked out. The snapshot fills this in."""
    uncommitted: Text | None = None
    """A summary of what differs from the commit. The whole diff is in the store."""
    size: Count = 0
    """The size of the snapshot, in bytes."""


def _kind_of_source(value: Any) -> str:
    return "(long)" if isinstance(value, dict | Section) else "(short)"


SourceSetting = Annotated[
    Annotated[Text, Tag("(short)")] | Annotated[Source, Tag("(long)")], Discriminator(_kind_of_source)
]


class OwnCodeKeys(Section):
    workload_name: Annotated[str, StringConstraints(pattern=r"^[a-z]([a-z0-9-]*[a-z0-9])?$")] | None = None
    """The JobSet's name. Where a run has several trials, each adds a suffix to it."""
    libtpu: Annotated[Word, AfterValidator(_version)] | None = None
    """A version of libtpu to install before the trainer starts. By default the image's is used."""
    source: SourceSetting | None = None
    """A working tree, uncommitted edits included. The trainer runs in a snapshot of it."""
    source_in_pod: Annotated[Text, AfterValidator(_absolute_folder)] | None = None
    """On a cluster, `source` is laid over this folder of the image, as xpk does with /app, and is not put on
    PYTHONPATH. By default it gets a new folder."""
    setup: Words = ()
    """Shell commands to run before each trainer process. What they export reaches it."""
    after: Words = ()
    """Shell commands to run after each trainer process, however it ended."""
