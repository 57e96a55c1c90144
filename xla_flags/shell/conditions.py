"""Decide the simple tests of a script, such as `[ -z "$NAME" ]`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import eq, ge, gt, le, lt, ne
from typing import TYPE_CHECKING

from xla_flags.shell.arithmetic import carry_out
from xla_flags.shell.expansion import text_of
from xla_flags.shell.patterns import matches
from xla_flags.shell.state import State
from xla_flags.shell.syntax import Script, Word, statements
from xla_flags.shell.values import is_known, without_blanks

if TYPE_CHECKING:
    from tree_sitter import Node

_GLOB_CHARACTERS = set("*?[")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})", re.ASCII)
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {"-eq": eq, "-ne": ne, "-lt": lt, "-le": le, "-gt": gt, "-ge": ge}


def outcome_of_brackets(script: Script, node: Node, state: State) -> bool | None:
    """Return whether `[ ... ]` or `[[ ... ]]` would succeed, or None if only running it would tell."""
    tried = replace(state, used=set())
    operands = _operands(script, node, tried)
    state.used.update(tried.used)
    unset = {name for name in tried.used if name.isidentifier() and name not in state.variables}
    if not unset:
        return outcome_of_test(operands)
    if not state.given or any(name in state.given.set_elsewhere for name in unset):
        return None  # Whoever starts the script may set that variable.
    state.given.taken_as_unset.update(unset)
    tried.variables = {**state.variables, **dict.fromkeys(unset)}
    return outcome_of_test(_operands(script, node, tried))


def is_arithmetic(node: Node) -> bool:
    return bool(node.children) and node.children[0].type == "(("


def is_test(node: Node) -> bool:
    """A test's outcome is sure, whereas a program is only taken to succeed."""
    return node.type == "test_command" or is_arithmetic(node)


def outcome_of_arithmetic(script: Script, node: Node, state: State) -> bool | None:
    """Carry out `((...))`, and return whether it succeeds, or None if only running it would tell."""
    inside = Word(script, node.children[0].end_byte, node.children[-1].start_byte, tuple(node.children))
    number = carry_out(text_of(inside, state), state)
    return None if number is None else number != 0


def chosen_case(script: Script, node: Node, state: State) -> list[Node] | None:
    """Return the statements that a `case` would run, or None if only running it would tell."""
    subject, *items = statements(node)
    value = without_blanks(text_of(script.word(subject), state))
    if not is_known(value):
        return None
    for item in items:
        patterns = item.children_by_field_name("value")
        outcomes = [_matches(script, pattern, value, state) for pattern in patterns]
        if None in outcomes or item.child_by_field_name("fallthrough"):
            return None
        if any(outcomes):
            return [child for child in statements(item) if child not in patterns]
    return []


def _matches(script: Script, pattern: Node, value: str, state: State) -> bool | None:
    if pattern.type not in ("string", "raw_string"):
        return matches(script.source(pattern), value)
    text = text_of(script.word(pattern), state)
    return text == value if is_known(text) else None


def _operands(script: Script, node: Node, state: State) -> list[str]:
    operands = []
    waiting = node.children[-2:0:-1]
    while waiting:
        part = waiting.pop()
        if part.type in ("unary_expression", "binary_expression"):
            waiting += reversed(part.children)
        else:
            operands.append(text_of(script.word(part), state))
    return operands


def outcome_of_test(operands: Sequence[str]) -> bool | None:
    """Return whether `test` would succeed with these operands, or None if only running it would tell."""
    if not all(map(is_known, operands)):
        return None
    operands = [without_blanks(operand) for operand in operands]
    match operands:
        case []:
            return False
        case [text] | ["-n", text]:
            return text != ""
        case ["-z", text]:
            return text == ""
        case [left, "=" | "==" | "!=" as operator, right] if _GLOB_CHARACTERS.isdisjoint(right):
            return (left == right) != (operator == "!=")
        case [left, operator, right] if operator in _COMPARISONS:
            if _NUMBER.fullmatch(left) and _NUMBER.fullmatch(right):
                return _COMPARISONS[operator](int(left), int(right))
        case ["!", *negated] if len(negated) <= 3:
            return opposite(outcome_of_test(negated))
    return None


def opposite(outcome: bool | None) -> bool | None:
    return None if outcome is None else not outcome
