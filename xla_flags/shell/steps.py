"""Cut a script into the steps that run one after another, and say what each of them does."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from xla_flags.named_files import FileReader
from xla_flags.shell.interpreter import Shell
from xla_flags.shell.state import State
from xla_flags.shell.syntax import Script, chain, descendants, parse, statements
from xla_flags.shell.trace import Launch, Trace

if TYPE_CHECKING:
    from tree_sitter import Node

_GROUPS = {"subshell", "compound_statement"}
_JOINED = {"pipeline", "redirected_statement"}
_MOST_STEPS = 500
_VARIABLE = re.compile(r"\$\{?(\w+)")
_IN_THE_BACKGROUND = re.compile(rb"[ \t]*&(?![&>])")

Piece = list["Node"]
"""These nodes follow each other in the text, and make one step."""


@dataclass(frozen=True)
class Step:
    source: str
    trace: Trace
    changed: frozenset[str]
    """The variables to which it gives another value, or which it exports or unsets."""
    used: frozenset[str]
    """The variables that it expands."""
    before: State
    after: State
    function: str | None
    """The function that it defines."""
    changes_folder: bool
    redirections: Sequence[str]


def steps_of(text: str, state: State, read_file: FileReader, is_wanted: Callable[[Launch], bool]) -> list[Step]:
    """Return the steps of shell text. A group in brackets is one step, unless it holds a launch that is wanted."""
    script = parse(text)
    shell = Shell(state, Trace(), read_file)
    waiting = _pieces_within(script.root)[::-1]
    steps = []
    while waiting:
        piece = waiting.pop()
        step = _follow(shell, script, piece)
        is_group = len(piece) == 1 and piece[0].type in _GROUPS
        if is_group and any(map(is_wanted, step.trace.launches)):
            shell.state = step.before
            waiting += _pieces_within(piece[0])[::-1]
        else:
            steps.append(step)
        if len(steps) > _MOST_STEPS:
            step.trace.gave_up = True
            break
    return steps


def _pieces_within(node: Node) -> list[Piece]:
    pieces = []
    for statement in statements(node):
        pieces += _pieces(statement)
    return pieces


def _pieces(node: Node) -> list[Piece]:
    """Cut a statement at each `&&`, unless it is a condition for what follows."""
    if node.type == "list":
        links = chain(node)
        is_plain = all(operator == "&&" and not _is_test(statement) for operator, statement in links)
        if is_plain:
            return [piece for _, statement in links for piece in _pieces(statement)]
    if node.type not in _JOINED:
        return [[node]]
    # The grammar makes `a && b > file | tee` a pipeline around the list, where a shell makes it the list's last link.
    first, *others = statements(node)
    pieces = _pieces(first)
    for other in others:
        joined, *later = _pieces(other)
        pieces[-1] += joined
        pieces += later
    return pieces if len(pieces) > 1 else [[node]]


def _is_test(node: Node) -> bool:
    return node.type in ("test_command", "negated_command") or (node.text or b"").startswith(b"test ")


def _follow(shell: Shell, script: Script, piece: Piece) -> Step:
    before = shell.state.copy()
    shell.trace = Trace()
    shell.state = replace(shell.state, used=set())
    for node in piece:
        shell.run(script, node)
    after = shell.state

    changed = {name for name, value in after.variables.items() if before.variables.get(name, "\0") != value}
    changed |= before.exported ^ after.exported
    is_function = piece[0].type == "function_definition"
    source = script.between(piece[0].start_byte, piece[-1].end_byte).strip()
    if _IN_THE_BACKGROUND.match(script.data, piece[-1].end_byte):
        source += " &"
    used = {name for name in after.used if name.isidentifier()}
    # The shell reader expands neither here-documents nor the files that output goes to.
    used |= before.variables.keys() & set(_VARIABLE.findall(source))
    return Step(
        source=source,
        trace=shell.trace,
        changed=frozenset(changed),
        used=frozenset(used),
        before=before,
        after=after.copy(),
        function=script.source(piece[0].named_children[0]) if is_function else None,
        changes_folder=before.folder != after.folder or _has_cd(script, piece),
        redirections=[] if is_function else list(_redirections(script, piece)),
    )


def _has_cd(script: Script, piece: Piece) -> bool:
    """The state's folder stays as it is after a `cd` to a folder that is not known."""
    for node in piece:
        for inner in descendants(node):
            if inner.type == "command_name" and script.source(inner) in ("cd", "pushd", "popd"):
                return node.type != "function_definition"
    return False


def _redirections(script: Script, piece: Piece) -> Iterator[str]:
    for node in piece:
        for inner in descendants(node):
            if inner.type in ("file_redirect", "heredoc_redirect", "herestring_redirect"):
                yield script.source(inner)
