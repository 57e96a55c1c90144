"""List libtpu's flags. A compile that dumps its work also writes a flag file, with the value of each flag."""

import re

from xla_flags.compilers import messages
from xla_flags.compilers.cache import stamp
from xla_flags.compilers.checks import TIME_LIMIT_S
from xla_flags.compilers.flag_lists.listed import FlagList, ListedFlag, ValueType, cached_flags
from xla_flags.compilers.libtpu import Libtpu
from xla_flags.compilers.probing import started_compiler
from xla_flags.compilers.pythons import Python
from xla_flags.compilers.results import NotCheckedError

USUAL_TOPOLOGY = "v6e:2x2"

_START_OF_A_FLAG = re.compile(r"^--(\w+)=", re.MULTILINE)
_TYPES_BY_LOOK: dict[ValueType, re.Pattern[str]] = {
    "bool": re.compile("true|false"),
    "tri-state": re.compile("'true'|'false'|ENABLED|DISABLED"),
    "int": re.compile(r"-?\d+"),
    "float": re.compile(r"-?(\d+\.?\d*(e[-+]?\d+)?|inf)"),
}
_STATES = {"'true'": "true", "'false'": "false", "ENABLED": "true", "DISABLED": "false"}


def libtpu_flags(libtpu: Libtpu, python: Python, topology: str = USUAL_TOPOLOGY) -> FlagList:
    """Return the flags in this libtpu's flag file. Raises NotCheckedError if it writes none."""
    key = ("flags of libtpu", stamp(libtpu.library), python.required("jaxlib").version, topology)
    flags = cached_flags(key, lambda: _read(libtpu, python, topology))
    return FlagList("libtpu", libtpu.version, str(libtpu), flags)


def parse_flag_file(text: str) -> list[ListedFlag]:
    """Return the flags of a file that was written with no flag set. It has no types, so they are told by the values."""
    _, *names_and_values = _START_OF_A_FLAG.split(text)
    names = names_and_values[::2]
    values = names_and_values[1::2]
    return [_listed(name, value.strip()) for name, value in zip(names, values, strict=True)]


def _read(libtpu: Libtpu, python: Python, topology: str) -> list[ListedFlag]:
    try:
        with started_compiler(python.executable, libtpu, topology, TIME_LIMIT_S, question="flag_file") as compiler:
            reply = compiler([])
    except OSError as error:
        raise NotCheckedError(f"{libtpu} could not be run: {error}") from error
    if not reply.passed:
        raise NotCheckedError(f"{libtpu} fails with no flags at all: {messages.reason(reply)}")
    flags = parse_flag_file(reply.answer.decode(errors="replace"))
    if not flags:
        raise NotCheckedError(f"{libtpu} wrote no flag file, so its flags cannot be listed.")
    return flags


def _listed(name: str, value: str) -> ListedFlag:
    if name.startswith("xla_dump_"):
        return ListedFlag(name)  # The file comes from a dump, so these may not be at their defaults.
    if value.strip("'").lower() == "auto":
        return ListedFlag(name, default_kind="auto", read_as="auto")
    default = _STATES.get(value, value)
    return ListedFlag(name, _type_of(value), "value", default, default)


def _type_of(value: str) -> ValueType:
    for value_type, look in _TYPES_BY_LOOK.items():
        if look.fullmatch(value):
            return value_type
    return "string"
