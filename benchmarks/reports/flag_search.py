"""The result of `flags search`, as text and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchmarks.planning.flag_setters import Setters
from benchmarks.reports.listed_flags import flag_as_json, flag_line, setter_lines, setters_as_json
from benchmarks.text import counted
from xla_flags.compilers.flag_lists.listed import FlagList
from xla_flags.compilers.flag_lists.queries import Query
from xla_flags.spelling import did_you_mean

_OTHER_LISTS = {
    "jaxlib": "The flags for TPUs are libtpu's: add --libtpu VERSION.",
    "libtpu": "It lacks megascale_* flags. For XLA's general flags, leave out --libtpu.",
}


class FlagSearch:
    def __init__(self, words: Sequence[str], flag_list: FlagList, setters: Mapping[str, Setters]) -> None:
        query = Query(words)
        self._text = " ".join(words)
        self._list = flag_list
        self._setters = setters
        self._flags = [flag for name, flag in flag_list.flags.items() if query.matches(name)]
        self._unlisted = sorted(name for name in setters if query.matches(name) and name not in flag_list.flags)

    def as_json(self) -> dict[str, Any]:
        return {
            "compiler": self._list.compiler,
            "listed": len(self._list.flags),
            "flags": [flag_as_json(flag, self._setters) for flag in self._flags],
            "unlisted": [{"name": name, **setters_as_json(name, self._setters)} for name in self._unlisted],
        }

    def lines(self) -> Iterator[str]:
        yield self._heading()
        for flag in self._flags:
            yield f"  {flag_line(flag)}"
            yield from self._setter_lines(flag.name)
        if self._unlisted:
            yield ""
            yield "Not in that list, but set by bundles or models:"
        for name in self._unlisted:
            yield f"  --{name}"
            yield from self._setter_lines(name)
        if self._unlisted or not self._flags:
            yield ""
            yield "The list is not complete, so a flag that it lacks may still work."
            yield _OTHER_LISTS[self._list.package]

    def _heading(self) -> str:
        whole_list = f"{self._list.compiler} lists {counted(len(self._list.flags), 'flag')}"
        if not self._text.strip():
            return f"{whole_list}:"
        if self._flags:
            return f"{whole_list}, with {len(self._flags):,} matching {self._text!r}:"
        heading = f"{whole_list}, with none matching {self._text!r}."
        if self._unlisted:
            return heading
        name = self._text.lower().lstrip("-").partition("=")[0]
        return heading + did_you_mean(name, [*self._list.flags, *self._setters])

    def _setter_lines(self, name: str) -> Iterator[str]:
        for line in setter_lines(name, self._setters):
            yield f"      {line}"
