"""Read the times in saved logs. One that names no zone is in UTC, as a pod's clock is."""

import contextlib
import re
from datetime import UTC, datetime
from functools import lru_cache

DAY_S = 86_400
_EARLIEST_YEAR = 2000
_LATEST_YEAR = 2200
ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?"
# Python's logging and JAX's start a line with a date. So does Abseil, with seconds, until its logging is set up.
_DATED_LINE = re.compile(rf"(?:[A-Z]+:)?\[?(?P<iso>{ISO_TIME})|[IWEF]0000 00:00:(?P<epoch>\d{{10}}\.\d+) ")
_ABSEIL_LINE = re.compile(r"[IWEF](\d\d)(\d\d) (\d\d):(\d\d):(\d\d\.\d+) ")
_XPK_START = re.compile(r"XPK Start: (.{20,40})$")


def time_of(text: str) -> float | None:
    """Return the time that a timestamp stands for, or None if it is not one, or can be read in two ways."""
    text = text.strip()
    try:
        moment: datetime | None = datetime.fromisoformat(text)
    except ValueError:
        moment = _respelled(text)
    if moment is None or not _EARLIEST_YEAR <= moment.year <= _LATEST_YEAR:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def date_in_line(line: str) -> float | None:
    """Return the time at the start of a line, if it has one with a year."""
    dated = _DATED_LINE.match(line)
    if dated:
        return time_of(dated["iso"]) if dated["iso"] else float(dated["epoch"])
    started = _XPK_START.match(line)
    return time_of(started[1]) if started else None


def time_in_line(line: str, not_after: float) -> float | None:
    """Return the time at the start of a line. Abseil's has no year, and gets the latest that `not_after` allows."""
    found = _ABSEIL_LINE.match(line)
    if not found:
        return date_in_line(line)
    month, day, hour, minute, second = found.groups()
    midnight = _latest_midnight(int(month), int(day), not_after)
    if midnight is None:
        return None
    return midnight + int(hour) * 3600 + int(minute) * 60 + float(second)


@lru_cache(maxsize=64)
def _latest_midnight(month: int, day: int, not_after: float) -> float | None:
    latest_year = datetime.fromtimestamp(not_after, UTC).year
    for year in range(latest_year, latest_year - 5, -1):  # The 29th of February may be four years back.
        with contextlib.suppress(ValueError):
            midnight = datetime(year, month, day, tzinfo=UTC).timestamp()
            if midnight <= not_after:
                return midnight
    return None


def _respelled(text: str) -> datetime | None:
    """Read a date as a spreadsheet or `date` writes it. It counts only if it is whole, and no guess changes it."""
    from dateutil import parser

    starts_with_year = bool(re.match(r"\d{4}", text))
    try:
        one = parser.parse(text, default=datetime(2001, 1, 1), tzinfos=_known_zone)
        other = parser.parse(text, default=datetime(2002, 3, 3), tzinfos=_known_zone, dayfirst=not starts_with_year)
    except (ValueError, OverflowError):
        return None
    moment: datetime = one
    return moment if one == other else None


def _known_zone(name: str | None, offset_s: int | None) -> int | None:
    """A name such as CST stands for several zones, so only an offset counts."""
    return offset_s
