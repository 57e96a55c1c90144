"""The result of `flags diff`, as text and as JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks.planning.flag_setters import Setters
from benchmarks.reports.listed_flags import (
    default_as_json,
    flag_as_json,
    flag_line,
    setter_lines,
    setters_as_json,
    spoken_default,
)
from xla_flags.compilers.flag_lists.differences import Change, differences
from xla_flags.compilers.flag_lists.listed import FlagList, ListedFlag


class FlagDiff:
    def __init__(self, old: FlagList, new: FlagList, setters: Mapping[str, Setters]) -> None:
        self._old = old
        self._new = new
        self._setters = setters
        self._found = differences(old, new)

    def as_json(self) -> dict[str, Any]:
        return {
            "old": self._old.compiler,
            "new": self._new.compiler,
            "added": [flag_as_json(flag, self._setters) for flag in self._found.added],
            "removed": [flag_as_json(flag, self._setters) for flag in self._found.removed],
            "changed": [self._change_as_json(change) for change in self._found.changed],
            "not_compared": [self._change_as_json(change) for change in self._found.not_compared],
        }

    def lines(self) -> Iterator[str]:
        found = self._found
        yield (
            f"From {self._old.compiler} to {self._new.compiler}: {len(found.added):,} added, "
            f"{len(found.removed):,} removed, {len(found.changed):,} with another default."
        )
        changed = _change_lines(found.changed)
        removed = _flag_lines(found.removed)
        at_stake = [name for name in [*changed, *removed] if name in self._setters]
        if changed or removed:
            yield f"Bundles or models set {len(at_stake) or 'none'} of those that were removed or have another default."
        yield from self._section("Another default", changed)
        yield from self._section("Removed", removed)
        yield from self._section("In both, but only one tells the default", _change_lines(found.not_compared))
        yield from self._section("Added", _flag_lines(found.added))
        if removed and self._new.package == "libtpu":
            yield ""
            yield "libtpu's list is not complete. `slicebench check` says whether it still takes a removed flag."

    def _section(self, heading: str, lines_by_name: Mapping[str, str]) -> Iterator[str]:
        if lines_by_name:
            yield ""
            yield f"{heading}:"
        for name, line in lines_by_name.items():
            yield f"  {line}"
            for setter_line in setter_lines(name, self._setters):
                yield f"      {setter_line}"

    def _change_as_json(self, change: Change) -> dict[str, Any]:
        return {
            "name": change.new.name,
            "old": default_as_json(change.old),
            "new": default_as_json(change.new),
            **setters_as_json(change.new.name, self._setters),
        }


def _flag_lines(flags: list[ListedFlag]) -> dict[str, str]:
    return {flag.name: flag_line(flag) for flag in flags}


def _change_lines(changes: list[Change]) -> dict[str, str]:
    return {new.name: f"--{new.name}  {spoken_default(old)} -> {spoken_default(new)}" for old, new in changes}
