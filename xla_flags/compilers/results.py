"""These are the answers and the errors of a compiler check."""

from dataclasses import dataclass
from typing import Any, Literal

from xla_flags import complaints

Kind = Literal[complaints.Kind, "deprecated_flag", "ignored_flag", "not_checked"]


class NotCheckedError(Exception):
    """The compiler could not be asked, or its answer says nothing about the flags."""


class InstallError(NotCheckedError):
    """A version of a compiler could not be installed."""


@dataclass(frozen=True)
class Finding:
    kind: Kind
    message: str
    flags: tuple[str, ...] = ()
    """They are written as they were given. For a refusal, these flags cause it alone, and each one is needed."""
    is_failed_install: bool = False
    """The check was not made because libtpu could not be installed, and `message` says why."""

    @property
    def severity(self) -> Literal["error", "warning"]:
        return "warning" if self.kind in ("deprecated_flag", "ignored_flag") else "error"


@dataclass(frozen=True)
class Fix:
    """This is one edit for all the errors of a result. The edited flags went through the same check, and passed."""

    remove: tuple[str, ...] = ()
    add: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    compiler: str
    """This has names and versions, such as "libtpu 0.0.53.3 with jaxlib 0.10.2"."""
    method: str
    """This says how far the check goes, such as "parsed, and compiled for tpu-v6e"."""
    findings: tuple[Finding, ...] = ()
    fix: Fix | None = None
    cached: bool = False

    @property
    def status(self) -> Literal["accepted", "refused", "not_checked"]:
        errors = {finding.kind for finding in self.findings if finding.severity == "error"}
        if errors - {"not_checked"}:
            return "refused"
        return "not_checked" if errors else "accepted"

    @property
    def ok(self) -> bool:
        return self.status == "accepted"


def cached_result(stored: dict[str, Any]) -> Result:
    """Rebuild a result from the JSON of its `dataclasses.asdict`."""
    findings = tuple(Finding(each["kind"], each["message"], tuple(each["flags"])) for each in stored["findings"])
    fix = Fix(tuple(stored["fix"]["remove"]), tuple(stored["fix"]["add"])) if stored["fix"] else None
    return Result(stored["compiler"], stored["method"], findings, fix, cached=True)
