"""These are the errors that a back end raises. Users import them from here."""

from typing import Literal

ObjectKind = Literal["namespace", "queue", "priority class", "service account"]


class WorkloadError(ValueError):
    """A workload cannot run as it is described. The message names the fix."""


class MissingObjectError(WorkloadError):
    """The cluster lacks an object that a workload names."""

    def __init__(self, kind: ObjectKind, name: str, message: str) -> None:
        super().__init__(kind, name, message)
        self.kind = kind
        self.name = name
        self.message = message

    def __str__(self) -> str:
        return self.message


class Unreachable(Exception):
    """The cluster or the store did not answer, or will not let us in. This says nothing about any workload."""
