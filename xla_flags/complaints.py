"""Recognise, in what a compiler printed, that it will not take its flags. No restart can mend these."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Kind = Literal["unknown_flag", "bad_flag_value", "refused_flags"]

_PATTERNS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("unknown_flag", re.compile(r"Unknown command line flag '([^']+)'")),
    ("unknown_flag", re.compile(r"Unknown flags? in XLA_FLAGS: (.*)")),
    ("bad_flag_value", re.compile(r"Illegal value '.*' specified for flag '([^']+)'")),
    ("bad_flag_value", re.compile(r"Couldn't interpret value .* for flag (\w+)")),
    ("bad_flag_value", re.compile(r"Illegal value for --(\w+)")),
    ("refused_flags", re.compile(r"FAILED_PRECONDITION: .*Please disable it with (\w+)")),
)


@dataclass(frozen=True)
class Complaint:
    kind: Kind
    names: tuple[str, ...]
    line: str


def complaints(lines: Iterable[str]) -> list[Complaint]:
    """Return the complaints about flags among these lines of output."""
    found = []
    for line in lines:
        for kind, pattern in _PATTERNS:
            match = pattern.search(line)
            if match:
                names = re.findall(r"(?:^|\s)--([\w-]+)", match[1]) or [match[1]]
                found.append(Complaint(kind, tuple(names), line[match.start() :].strip()))
    return found
