"""Reads the dates and ages that users type to choose runs. A time with no zone is in this machine's."""

import re
import time
import warnings
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from benchmarks.errors import InputError
from benchmarks.spec.keys.values import seconds

_LONGEST_TEXT = 60
_EXAMPLES = "Write a date such as 2026-12-31 or '2026-12-31 14:30', or an age such as 12h, 7d or 2w."
_UNIT_WORDS = re.compile(r"(?<![a-z])(sec(ond)?|min(ute)?|hour|hr|day|week)s?(?![a-z])")
_MINUTES_OR_MONTHS = re.compile(r"(?i)\s*([\d.]+)\s*m\s*(ago)?\s*")
_ZONE_AT_THE_END = re.compile(r"(?i)(?<=[\d\s])(z|utc|gmt)$|(\s|utc|gmt)\s*(?P<offset>[+-][\d:]+)$")
_DAYS_BACK = {"today": 0, "yesterday": 1}
_FIELDS = ("year", "month", "day", "hour", "minute", "second")
# A field that the text leaves out comes from the default, so it differs between these two. Both years are leap years.
_DEFAULTS = (datetime(2000, 1, 1, 0, 0, 0), datetime(2004, 3, 2, 1, 1, 1))


class Period(NamedTuple):
    """All the time that a text names, in seconds since 1970: a whole day for a date, and one moment for an age."""

    start: float
    end: float


def age_s(text: str) -> float | None:
    """Return the seconds of an age such as `7d` or `2 weeks ago`, or None if the text is no age with a unit."""
    words = text.strip().lower().removesuffix("ago").strip()
    short = _UNIT_WORDS.sub(lambda word: word[0][0], words)
    if not short[-1:].isalpha():
        return None
    try:
        return float(seconds(short))
    except ValueError:
        return None


def age_for_removal_s(option: str, text: str) -> float:
    """Return the seconds of an age beyond which things are removed. Raises InputError if there is any doubt of it."""
    if _MINUTES_OR_MONTHS.fullmatch(text):
        raise InputError(f"{option} {text}: this may be months or minutes. Write it like 180d, or like 6min.")
    age = age_s(text)
    if age is None:
        raise InputError(f"{option} {text}: this is no age. Give it with a unit, as in 12h, 30d or 8w.")
    return age


def period_of(option: str, text: str) -> Period:
    """Return the period that the value of an option names. Raises InputError if it names none, or several."""
    now = time.time()
    word = text.strip().lower()
    age = 0 if word == "now" else age_s(text)
    if age is not None:
        moment = max(now - age, 0)
        return Period(moment, moment)
    if word in _DAYS_BACK:
        midnight = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
        start = midnight - timedelta(days=_DAYS_BACK[word])
        return Period(start.timestamp(), (start + timedelta(days=1)).timestamp())
    try:
        return _period_of_date(text.strip(), datetime.fromtimestamp(now))
    except InputError as error:
        raise InputError(f"{option} {text}: {error}") from None
    except (ValueError, OverflowError, OSError):
        raise InputError(f"{option} {text[:_LONGEST_TEXT]!r}: this is neither a date nor an age. {_EXAMPLES}") from None


def local_time(at: float, with_zone: bool = False) -> str:
    """Return a time to the minute, in this machine's time zone."""
    return time.strftime("%Y-%m-%d %H:%M %Z" if with_zone else "%Y-%m-%d %H:%M", time.localtime(at))


def _period_of_date(text: str, now: datetime) -> Period:
    from dateutil.relativedelta import relativedelta

    if len(text) > _LONGEST_TEXT or re.fullmatch(r"[\d.]{1,3}", text):
        raise ValueError(text)
    text, zone = _split_off_zone(text)
    # dateutil would read UTC+2 as POSIX does, as two hours behind UTC.
    text = re.sub(r"(?i)(utc|gmt)\s*(?=[+-])", "", text)
    start, other = (_unambiguous(text, default.replace(tzinfo=zone)) for default in _DEFAULTS)
    given = [field for field in _FIELDS if getattr(start, field) == getattr(other, field)]
    if "month" not in given and given != ["year"]:
        raise ValueError(text)
    if "year" not in given:
        has_come = (start.month, start.day) <= (now.month, now.day)
        start = start.replace(year=now.year if has_come else now.year - 1)
    end = start + relativedelta(**{f"{given[-1]}s": 1})
    return Period(start.timestamp(), end.timestamp())


def _split_off_zone(text: str) -> tuple[str, tzinfo | None]:
    """dateutil reads a zone only after a time of day. After a date alone, it would take -05:00 for that time."""
    from dateutil import parser

    zone = _ZONE_AT_THE_END.search(text)
    if zone is None:
        return text, None
    midnight = parser.parse(f"00:00 {zone['offset'] or 'Z'}")
    return text[: zone.start()], midnight.tzinfo


def _unambiguous(text: str, default: datetime) -> datetime:
    """Parse a date, unless its numbers can be read in several orders."""
    from dateutil import parser

    orders = [(False, False), (True, False), (False, True)]
    if re.match(r"\d{4}", text):
        orders = [(False, True)]
    readings: set[datetime] = set()
    with warnings.catch_warnings():
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        try:
            for day_first, year_first in orders:
                readings.add(parser.parse(text, default=default, dayfirst=day_first, yearfirst=year_first))
        except parser.UnknownTimezoneWarning:
            raise InputError("its time zone is not known here. Give UTC, or an offset such as -05:00.") from None
    if len(readings) > 1:
        first, second, *_ = sorted(readings)
        layout = "%d %B" if first.year == second.year == default.year else "%d %B %Y"
        raise InputError(f"this may be {first:{layout}} or {second:{layout}}. Write the year first, as in 2026-12-31.")
    return readings.pop()
