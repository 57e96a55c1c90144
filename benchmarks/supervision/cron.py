"""When a schedule ticks. The API server checks this too, but a dry run has no server."""

import re
import zoneinfo

from benchmarks.errors import InputError
from xla_flags.spelling import did_you_mean

_MACROS = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day of the month", 1, 31, ()),
    ("month", 1, 12, _MONTHS),
    ("day of the week", 0, 6, _DAYS),
)
_TERM = re.compile(r"(?:[*?]|(\w{1,3})(?:-(\w{1,3}))?)(?:/0*[1-9]\d*)?", re.ASCII)


def check_timing(cron: str, time_zone: str) -> None:
    problems = [f"--cron {cron!r}: {problem}" for problem in _problems(cron)]
    try:
        zoneinfo.ZoneInfo(time_zone)
    except (KeyError, ValueError, OSError):
        if zones := zoneinfo.available_timezones():  # a slim image may have none
            hint = did_you_mean(time_zone, zones) or " Write it like America/New_York."
            problems.append(f"--time-zone: there is no zone {time_zone}.{hint}")
    if problems:
        raise InputError(*problems)


def _problems(cron: str) -> list[str]:
    if cron in _MACROS:
        return []
    if "TZ=" in cron:
        return ["give the zone with --time-zone."]
    if len(cron.split()) != len(_FIELDS):
        return ["it needs five fields (minute, hour, day, month, weekday), such as '0 2 * * *', or a word like @daily."]
    return [
        f"{text} is no {what}. Use *, or values from {low} to {high}, with lists, ranges and /steps."
        for text, (what, low, high, names) in zip(cron.split(), _FIELDS, strict=True)
        if not all(_is_valid(term, low, high, names) for term in text.lower().split(","))
    ]


def _is_valid(term: str, low: int, high: int, names: tuple[str, ...]) -> bool:
    if not (match := _TERM.fullmatch(term)):
        return False
    words = filter(None, match.groups())
    ends = [low + names.index(word) if word in names else int(word) if word.isdigit() else -1 for word in words]
    return ends == sorted(ends) and all(low <= end <= high for end in ends)
