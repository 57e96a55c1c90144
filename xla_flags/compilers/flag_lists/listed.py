"""A compiler's list of flags, and the comparison of a flag's value with its default."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

from xla_flags.compilers.cache import recall, remember
from xla_flags.parsing import name_and_value

ValueType = Literal["bool", "tri-state", "int", "float", "string", "enum", "list", "unknown"]
DefaultKind = Literal["value", "unset", "auto", "unknown"]
"""`unset` differs from every value that the flag can be given. With `auto`, the compiler decides as it compiles."""

_TRUE = ("true", "t", "yes", "y", "1", "enabled")
_FALSE = ("false", "f", "no", "n", "0", "disabled")


@dataclass(frozen=True)
class ListedFlag:
    name: str
    type: ValueType = "unknown"
    default_kind: DefaultKind = "unknown"
    default: str | None = None
    """This is written as the flag takes it. It is None unless `default_kind` is `value`."""
    read_as: str | None = None
    """This is the value in the compiler's options when the flag is not given, even if the flag cannot spell it."""

    def has_default(self, value: str | None) -> bool:
        """Say whether the value is a spelling of the default. None stands for a flag with no `=`."""
        if self.default is None:
            return False
        if value is None:
            return self.type == "bool" and self.default == "true"
        if self.type in ("bool", "tri-state"):
            return value.lower() in (_TRUE if self.default == "true" else _FALSE)
        if self.type in ("int", "float"):
            return _is_same_number(value, self.default)
        if self.type == "enum":
            return _names_the_member(value, self.default)
        if self.type == "list":
            return _names_the_members(value.split(","), self.default.split(","))
        return value == self.default


@dataclass(frozen=True)
class FlagList:
    package: Literal["jaxlib", "libtpu"]
    version: str | None
    compiler: str
    """This has the name and the version, such as "jaxlib 0.10.2"."""
    flags: Mapping[str, ListedFlag]

    def is_default(self, flag: str) -> bool:
        """Say whether a flag, such as `--xla_a=1`, is listed and spells its default."""
        name, value = name_and_value(flag)
        return name in self.flags and self.flags[name].has_default(value)


def cached_flags(key: object, read: Callable[[], list[ListedFlag]]) -> dict[str, ListedFlag]:
    """Return the flags by name, in order. `read` is called only if the cache does not have them."""
    flags = recall(key, _rebuilt)
    if not flags:
        flags = sorted(read(), key=lambda flag: flag.name)
        remember(key, [asdict(flag) for flag in flags])
    return {flag.name: flag for flag in flags}


def _rebuilt(stored: list[dict[str, Any]]) -> list[ListedFlag]:
    return [ListedFlag(**fields) for fields in stored]


def _is_same_number(first: str, second: str) -> bool:
    """As floats, neighbouring numbers of 64 bits would be equal."""
    try:
        return Decimal(first) == Decimal(second)
    except InvalidOperation:
        return False


def _names_the_member(value: str, member: str) -> bool:
    """Some of XLA's parsers take a member of an enum in any case, or only some words of its name."""
    return f"_{value.upper()}_" in f"_{member.upper()}_"


def _names_the_members(values: list[str], members: list[str]) -> bool:
    return len(values) == len(members) and all(map(_names_the_member, values, members))
