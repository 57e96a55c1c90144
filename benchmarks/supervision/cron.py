"""Check a schedule's cron expression and time zone. The API server does so too, but a dry run has no server."""

import re
import zoneinfo
from typing import NamedTuple

from benchmarks.errors import InputError
from xla_flags.spelling import did_you_mean

DEFAULT_TIME_ZONE = "Etc/UTC"

_MACROS = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_TERM = re.compile(r"(?:[*?]|(\w{1,3})(?:-(\w{1,3}))?)(?:/0*[1-9]\d*)?", re.ASCII)
"""One member of a field's list: *, a value or a range, with an optional /step. The groups are the range's ends."""


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    words: tuple[str, ...] = ()
    """Names that may stand for the values, from `low` on."""


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, _MONTHS),
    _Field("day of the week", 0, 6, _DAYS),
)


def check_timing(cron: str, time_zone: str) -> None:
    """Raise InputError, with every problem, if Kubernetes would refuse the expression or the zone."""
    problems = [f"--cron {cron!r}: {problem}" for problem in _cron_problems(cron)]
    try:
        zoneinfo.ZoneInfo(time_zone)
    except (KeyError, ValueError, OSError):
        zones = zoneinfo.available_timezones()
        if zones:  # A slim image may have no zones at all, and then we cannot judge.
            hint = did_you_mean(time_zone, zones) or " Write it like America/New_York."
            problems.append(f"--time-zone: there is no zone {time_zone}.{hint}")
    if problems:
        raise InputError(*problems)


def _cron_problems(cron: str) -> list[str]:
    if cron in _MACROS:
        return []
    if "TZ=" in cron:
        return ["give the zone with --time-zone."]
    texts = cron.split()
    if len(texts) != len(_FIELDS):
        return ["it needs five fields (minute, hour, day, month, weekday), such as '0 2 * * *', or a word like @daily."]
    problems = []
    for text, field in zip(texts, _FIELDS, strict=True):
        if not all(_is_valid(term, field) for term in text.lower().split(",")):
            problems.append(
                f"{text} is no {field.name}. Use *, or values from {field.low} to {field.high}, with lists, ranges and "
                "/steps."
            )
    return problems


def _is_valid(term: str, field: _Field) -> bool:
    match = _TERM.fullmatch(term)
    if not match:
        return False
    ends = []
    for word in match.groups():
        if word is None:
            continue
        if word in field.words:
            ends.append(field.low + field.words.index(word))
        elif word.isdigit():
            ends.append(int(word))
        else:
            return False
    return ends == sorted(ends) and all(field.low <= end <= field.high for end in ends)
