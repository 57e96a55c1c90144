"""List jaxlib's flags, and find which of some flags equal their default.

jaxlib has no list to print. So its options and the names in its library are only candidates, and its own parser says
which of them are flags, and whether giving a default really leaves the options as they are.
"""

import mmap
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from xla_flags.compilers.cache import recall, remember, stamp
from xla_flags.compilers.environment import names_a_dump_folder
from xla_flags.compilers.flag_lists.debug_options import FlagParser, started_parser
from xla_flags.compilers.flag_lists.listed import FlagList, ListedFlag, cached_flags
from xla_flags.compilers.jaxlibs import Jaxlib
from xla_flags.compilers.results import NotCheckedError
from xla_flags.complaints import complaints
from xla_flags.parsing import name_and_value

_NAME_IN_A_LIBRARY = re.compile(rb"(xla_[a-z0-9_]{3,100})\0")
_NO_SUCH_FLAG = "xla_slicebench_no_such_flag"
# XLA cuts a message at about 15 kB, and the message that names the unknown flags must be whole.
_MOST_AT_ONCE = 80


def jaxlib_flags(jaxlib: Jaxlib) -> FlagList:
    """Return the flags that this jaxlib takes in XLA_FLAGS. Raises NotCheckedError if they cannot be read."""
    flags = cached_flags(("flags of jaxlib", stamp(jaxlib.library)), lambda: _read(jaxlib))
    return FlagList("jaxlib", jaxlib.version, str(jaxlib), flags)


def defaults_among(jaxlib: Jaxlib, given: Sequence[str], candidates: Sequence[str]) -> tuple[str, ...]:
    """Return the candidates that equal their default. Without them, the given flags make exactly the same options."""
    key = ("defaults among", stamp(jaxlib.library), given, candidates)
    found = recall(key, tuple[str, ...])
    if found is None:
        with started_parser(jaxlib) as parser:
            found = _defaults_among(parser, given, candidates)
        remember(key, found)
    return found


def _defaults_among(parser: FlagParser, given: Sequence[str], candidates: Sequence[str]) -> tuple[str, ...]:
    fields = parser.fields()
    given = [flag for flag in given if not names_a_dump_folder(flag)]  # Each parse would get another folder.
    with_all = parser.options(given)
    if with_all is None:
        return ()
    found: list[str] = []
    for flag in candidates:
        name, value = name_and_value(flag)
        if name not in fields or not fields[name].has_default(value):
            continue
        # A flag that spells its default still matters if it undoes what another flag did to the same option.
        others = [other for other in given if other != flag and other not in found]
        if parser.options([flag]) == parser.defaults and parser.options(others) == with_all:
            found.append(flag)
    return tuple(found)


def _read(jaxlib: Jaxlib) -> list[ListedFlag]:
    with started_parser(jaxlib) as parser:
        fields = parser.fields()
        candidates = [*fields.values()]
        candidates += [ListedFlag(name) for name in sorted(_names_in(jaxlib.library) - fields.keys())]
        if _known(parser, [ListedFlag(_NO_SUCH_FLAG)]):
            raise NotCheckedError(f"{jaxlib} takes a made-up flag, so its answers prove nothing.")
        known: list[ListedFlag] = []
        for start in range(0, len(candidates), _MOST_AT_ONCE):
            known += _known(parser, candidates[start : start + _MOST_AT_ONCE])
        with_a_value = [flag for flag in known if flag.default is not None]
        with_no_value = [flag for flag in known if flag.default is None]
        return _with_confirmed_defaults(parser, with_a_value) + with_no_value


def _names_in(library: Path) -> set[str]:
    """Some flags have no option of their own name, such as xla_fuel and those that are kept only for old scripts."""
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return {name.decode() for name in _NAME_IN_A_LIBRARY.findall(content)}


def _known(parser: FlagParser, candidates: list[ListedFlag]) -> list[ListedFlag]:
    """Return the candidates that are flags. The parser names the unknown ones only if it takes every other value."""
    if not candidates:
        return []
    reply = parser.reply([_with_a_likely_value(flag) for flag in candidates])
    if reply.passed:
        return candidates
    unknown_names: set[str] = set()
    for complaint in complaints(reply.output.splitlines()):
        if complaint.kind == "unknown_flag":
            unknown_names.update(complaint.names)
    not_named = [flag for flag in candidates if flag.name not in unknown_names]
    if not not_named:
        return []
    if len(not_named) < len(candidates):
        # Older versions name some known flags too, unless all that they are given is unknown.
        named = [flag for flag in candidates if flag.name in unknown_names]
        return not_named + _known(parser, named)
    if len(candidates) == 1:
        return candidates  # Only a flag that exists can refuse a value.
    middle = len(candidates) // 2
    return _known(parser, candidates[:middle]) + _known(parser, candidates[middle:])


def _with_a_likely_value(flag: ListedFlag) -> str:
    value = "0" if flag.read_as is None else flag.read_as
    return f"--{flag.name}={value}"


def _with_confirmed_defaults(parser: FlagParser, flags: list[ListedFlag]) -> list[ListedFlag]:
    """Return the flags. Each keeps its default only if giving it that value leaves the options as they are."""
    if parser.options([f"--{flag.name}={flag.default}" for flag in flags]) == parser.defaults:
        return flags
    if len(flags) == 1:
        return [_with_another_spelling(parser, flags[0])]
    middle = len(flags) // 2
    return _with_confirmed_defaults(parser, flags[:middle]) + _with_confirmed_defaults(parser, flags[middle:])


def _with_another_spelling(parser: FlagParser, flag: ListedFlag) -> ListedFlag:
    if flag.type == "list" and not flag.default:
        return replace(flag, default_kind="unset", default=None)  # Even an empty value would add a member.
    # A parser that ignores what it does not understand would confirm any spelling.
    if flag.type == "enum" and parser.options([f"--{flag.name}=no_such_value"]) is None:
        for spelling in _short_spellings(flag.default or ""):
            if parser.options([f"--{flag.name}={spelling}"]) == parser.defaults:
                return replace(flag, default=spelling)
    return replace(flag, default_kind="unknown", default=None)


def _short_spellings(member: str) -> list[str]:
    """Some flags take only a part of a member's name, such as `none` for DETECTION_MODE_NONE."""
    words = member.lower().split("_")
    endings = ["_".join(words[start:]) for start in range(len(words))]
    return list(dict.fromkeys([*reversed(endings), *words]))
