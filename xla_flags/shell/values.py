"""A shell value is text, in which some parts may be unknown until the script runs.

An unknown part is written with characters of Unicode's private use area, around its source in hexadecimal. So it
holds no space and no quote, and it passes unchanged through splitting, quoting and nested shells.

A blank is written in much the same way. It stands for a variable that a script sets to nothing, for its user to fill
in. To the shell's own rules it is known, and empty.
"""

import re

BREAK = "\ue002"
"""This separates the members of an array, and the arguments that one word expands to."""

_UNKNOWN_PART = re.compile("\ue000((?:[0-9a-f]{2})*)\ue001")
_BLANK = re.compile("\ue003((?:[0-9a-f]{2})*)\ue001")
GAP = re.compile("[\ue000\ue003]((?:[0-9a-f]{2})*)\ue001")
"""This matches an unknown part or a blank."""
_UNKNOWN_COMMAND = re.compile(rf"(?:^|[;&|(\n])\s*({_UNKNOWN_PART.pattern})(?![^\s;&|)])")
_LONGEST_SOURCE = 200


def unknown(source: str) -> str:
    """Return a value that stands for whatever the shell text `source` gives."""
    return f"\ue000{shown(source)[:_LONGEST_SOURCE].encode(errors='replace').hex()}\ue001"


def blank(name: str) -> str:
    """Return a value that stands for the variable `name`, which was left empty."""
    return f"\ue003{('${' + name + '}').encode(errors='replace').hex()}\ue001"


def without_blanks(value: str) -> str:
    return _BLANK.sub("", value)


def is_known(value: str) -> bool:
    return not _UNKNOWN_PART.search(value)


def unknown_parts(value: str) -> list[str]:
    """Return the shell text of each unknown part."""
    return [shown(part[0]) for part in _UNKNOWN_PART.finditer(value)]


def unknown_commands(text: str) -> list[str]:
    """Return the unknown parts of shell text that stand where a command begins. They could be any commands."""
    return [found[1] for found in _UNKNOWN_COMMAND.finditer(text)]


def known_ending(value: str) -> str:
    """Return what follows the last unknown part."""
    return _UNKNOWN_PART.split(value)[-1]


def shown(value: str) -> str:
    """Return the value with each unknown part and each blank as the shell text that it came from."""
    return GAP.sub(lambda part: bytes.fromhex(part[1]).decode(errors="replace"), value)
