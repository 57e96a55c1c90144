"""The stored address of a file that a trial wrote."""

from benchmarks.record import Record


class Artifact(Record):
    """A file that a trial wrote, such as a profile. The store does not hold its bytes."""

    name: str
    """The key of `artifacts` whose glob it matches. Several files may share one."""
    uri: str
    """An absolute path, or gs://bucket/path."""
    size: int
    """Its bytes when the trial ended."""
