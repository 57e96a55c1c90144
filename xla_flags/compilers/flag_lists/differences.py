"""Find how the flags of two compilers differ."""

from dataclasses import dataclass
from typing import NamedTuple

from xla_flags.compilers.flag_lists.listed import FlagList, ListedFlag


class Change(NamedTuple):
    old: ListedFlag
    new: ListedFlag


@dataclass(frozen=True)
class Differences:
    added: list[ListedFlag]
    removed: list[ListedFlag]
    changed: list[Change]
    not_compared: list[Change]
    """Only one of the two compilers tells the default of each of these flags."""


def differences(old: FlagList, new: FlagList) -> Differences:
    added = [flag for name, flag in new.flags.items() if name not in old.flags]
    removed = [flag for name, flag in old.flags.items() if name not in new.flags]
    in_both = [Change(flag, new.flags[name]) for name, flag in old.flags.items() if name in new.flags]
    changed = []
    not_compared = []
    for change in in_both:
        old_value = _comparable(change.old)
        new_value = _comparable(change.new)
        if old_value == new_value:
            continue
        if old_value is None or new_value is None:
            not_compared.append(change)
        else:
            changed.append(change)
    return Differences(added, removed, changed, not_compared)


def _comparable(flag: ListedFlag) -> list[str] | None:
    """An option that is unset reads as its zero, and the order of a list's members is no change of its default."""
    if flag.read_as is None:
        return None
    if flag.type == "list":
        return sorted(flag.read_as.split(","))
    return [flag.read_as]
