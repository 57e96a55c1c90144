"""Decide the simple tests of a script, such as `[ -z "$NAME" ]`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from xla_flags.shell.expansion import text_of
from xla_flags.shell.state import State
from xla_flags.shell.syntax import Script
from xla_flags.shell.values import is_known

if TYPE_CHECKING:
    from tree_sitter import Node

_GLOB_CHARACTERS = set("*?[")


def outcome_of_brackets(script: Script, node: Node, state: State) -> bool | None:
    """Return whether `[ ... ]` or `[[ ... ]]` would succeed, or None if only running it would tell."""
    state = replace(state, used=set())
    operands = []
    waiting = node.children[-2:0:-1]
    while waiting:
        part = waiting.pop()
        if part.type in ("unary_expression", "binary_expression"):
            waiting += reversed(part.children)
        else:
            operands.append(text_of(script.word(part), state))
    if any(name.isidentifier() and name not in state.variables for name in state.used):
        return None  # Whoever starts the script may set that variable.
    return outcome_of_test(operands)


def outcome_of_test(operands: Sequence[str]) -> bool | None:
    """Return whether `test` would succeed with these operands, or None if only running it would tell."""
    if not all(map(is_known, operands)):
        return None
    match operands:
        case []:
            return False
        case [text] | ["-n", text]:
            return text != ""
        case ["-z", text]:
            return text == ""
        case [left, "=" | "==" | "!=" as operator, right] if _GLOB_CHARACTERS.isdisjoint(right):
            return (left == right) != (operator == "!=")
        case ["!", *negated] if len(negated) <= 3:
            return opposite(outcome_of_test(negated))
    return None


def opposite(outcome: bool | None) -> bool | None:
    return None if outcome is None else not outcome
