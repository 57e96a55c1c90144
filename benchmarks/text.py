"""Make users' text and our numbers fit to show."""

import re

# These are compiled on first use, because every command imports this module.
_COLOURS = r"\x1b\[[0-9;?]*[A-Za-z]"
_CONTROL_CODES = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    """Return the text without colours, and with its control codes escaped.

    Text from a log or a recipe must not drive the terminal, reorder a line, or make XML ill-formed.
    """
    without_colours = re.sub(_COLOURS, "", text)
    return re.sub(_CONTROL_CODES, _escaped, without_colours)


def figure(value: float | None, digits: int = 4) -> str | None:
    """Return the number with this many significant digits. A larger number is written out in full."""
    if value is None:
        return None
    if value >= 10**digits:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def counted(number: int, thing: str) -> str:
    """Return a count with its noun, such as `1 trial` or `3 trials`."""
    if number == 1:
        return f"1 {thing}"
    return f"{number:,} {thing}s"


def _escaped(control_code: re.Match[str]) -> str:
    return repr(control_code[0]).strip("'")
