"""The shell's patterns, as in `case` and in `${NAME%/}`. Only plain text, `*` and `?` are understood."""

import re

_NOT_UNDERSTOOD = re.compile(r"""[\[\]\\'"$`(){}&~\ue000-\ue003]""")
_MOST_STARS = 2
_LONGEST_VALUE = 10_000
_EDIT = re.compile(r"(?P<operator>##?|%%?|//?)(?P<rest>.+)", re.DOTALL)


def matches(pattern: str, value: str) -> bool | None:
    """Return whether the whole value matches, or None if the pattern is not understood."""
    expression = _expression(pattern)
    if expression is None or len(value) > _LONGEST_VALUE:
        return None
    return expression.fullmatch(value) is not None


def edited(value: str, edit: str) -> str | None:
    """Return what `${NAME<edit>}` makes of the value, or None if the edit is not understood."""
    if edit in (",,", "^^"):
        return value.lower() if edit == ",," else value.upper()
    found = _EDIT.fullmatch(edit)
    if not found or len(value) > _LONGEST_VALUE:
        return None
    operator = found["operator"]
    if operator.startswith("/"):
        return _replaced(value, found["rest"], everywhere=operator == "//")
    expression = _expression(found["rest"])
    if expression is None:
        return None
    lengths = range(len(value), -1, -1) if len(operator) == 2 else range(len(value) + 1)
    for length in lengths:
        if operator.startswith("#") and expression.fullmatch(value, 0, length):
            return value[length:]
        if operator.startswith("%") and expression.fullmatch(value, len(value) - length):
            return value[: len(value) - length]
    return value


def _replaced(value: str, text: str, everywhere: bool) -> str | None:
    old, _, new = text.partition("/")
    if not old or re.search(r"[*?]|^[#%]", old) or _NOT_UNDERSTOOD.search(text):
        return None
    return value.replace(old, new, -1 if everywhere else 1)


def _expression(pattern: str) -> re.Pattern[str] | None:
    if _NOT_UNDERSTOOD.search(pattern) or pattern.count("*") > _MOST_STARS:
        return None
    return re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)
