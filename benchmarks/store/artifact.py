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


class ArtifactProblem(Record):
    """Says why a trial's artifacts lack some files."""

    name: str
    kind: str
    """One of these, or a value of a later release:

    - no_match: the trial succeeded, and no file matches.
    - not_listed: the listing failed, as it does with no credentials.
    - out_of_reach: the files are on a pod's disk or a volume, or in a folder that trials share.
    - too_many: only the largest files are recorded.
    - unfit_name: a file's name holds a secret, or is not text.
    """
    message: str


class Listing(Record):
    """What was found in a trial's folders when it ended."""

    artifacts: tuple[Artifact, ...] = ()
    problems: tuple[ArtifactProblem, ...] = ()
