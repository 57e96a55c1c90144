"""Say what a command left unchecked because libtpu could not be installed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from benchmarks.checks.static import Finding

_MOST_NAMES = 4


@dataclass(frozen=True)
class Unchecked:
    part: Literal["the TPU flags", "the model's compile"]
    reason: str
    """This says why the install failed."""
    finding: Finding
    """This reports the failure for one variant. Text output shows `unchecked_summaries` in its place."""


def unchecked_summaries(by_variant: Iterable[tuple[str, Unchecked]]) -> Iterator[str]:
    """Yield a message for each install that failed. It gives the reason, and what each variant was not checked for."""
    by_reason: dict[str, dict[str, list[str]]] = {}
    for name, unchecked in by_variant:
        names_by_part = by_reason.setdefault(unchecked.reason, {})
        names_by_part.setdefault(unchecked.part, []).append(name)
    for reason, names_by_part in by_reason.items():
        lines = [f"  Left unchecked: {part} of {_listed(names)}." for part, names in names_by_part.items()]
        yield "\n".join([reason, *lines])


def _listed(names: list[str]) -> str:
    shown = "; ".join(names[:_MOST_NAMES])  # A variant's name may hold commas.
    if len(names) > _MOST_NAMES:
        return f"{shown}; and {len(names) - _MOST_NAMES:,} more"
    return shown
