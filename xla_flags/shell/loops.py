"""Find the loops that only build a value, such as the one that joins an array of flags."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from xla_flags.shell.expansion import arguments_of
from xla_flags.shell.state import State
from xla_flags.shell.syntax import Script, descendants
from xla_flags.shell.values import GAP

if TYPE_CHECKING:
    from tree_sitter import Node

_ONLY_PRINTS = ("echo", "printf")
_PATTERN = re.compile(r"[*?{\[]")


def values_of_passes(script: Script, loop: Node, state: State) -> list[str] | None:
    """Return the values that a `for` gives its variable, if they are known and the loop starts no program."""
    words = script.grouped(loop.children_by_field_name("value"))
    if loop.children[0].type != "for" or not words or not state.given:
        return None
    if script.source(loop.named_children[0]) in state.given.values:
        return None
    programs = [script.source(node) for node in descendants(loop) if node.type == "command_name"]
    if any(program not in _ONLY_PRINTS for program in programs):
        return None
    values = arguments_of(words, state)
    if any(GAP.search(value) or _PATTERN.search(value) for value in values):
        return None
    return values
