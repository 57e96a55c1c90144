"""The shell's own commands that change its variables."""

import re
from collections.abc import Sequence

from xla_flags.shell.expansion import arguments_of, text_of
from xla_flags.shell.state import State
from xla_flags.shell.syntax import Assignment, Word
from xla_flags.shell.values import BREAK, is_known, unknown, without_blanks

DECLARATIONS = {"export", "declare", "typeset", "local", "readonly"}


def assign(word: Word, state: State) -> str:
    """Carry out `NAME=value`, `NAME+=value` or `NAME=(members)`, and return the name."""
    written = Assignment.of(word.source)
    assert written
    name = written.name
    if written.appends or _extends_itself(written):
        state.variables.setdefault(name, None)  # A list of words that nothing has set starts empty.
    earlier = state.variables.get(name)
    builds_on_itself = written.appends or re.search(rf"\$\{{?{name}\b", written.value) is not None
    arrays = [child for child in word.nodes[0].children if child.type == "array"]
    if arrays:
        members = arguments_of(word.script.grouped(arrays[0].named_children), state)
        if written.appends and earlier and without_blanks(earlier):
            members.insert(0, earlier)
        state.assign(name, BREAK.join(members), builds_on_itself)
        return name
    value = text_of(word, state).partition("=")[2]
    state.assign(name, (earlier or "") + value if written.appends else value, builds_on_itself)
    return name


def declare(keyword: str, words: Sequence[Word], state: State) -> list[str]:
    """Carry out `export` or one of its kin, and return the names."""
    options = ""
    declared = []
    for word in words:
        if word.source.startswith("-"):
            options += word.source
            continue
        if Assignment.of(word.source):
            names = [assign(word, state)]
        else:
            names = [_declare_expanded(argument, state) for argument in arguments_of([word], state)]
        if keyword == "export" and "n" in options:
            state.exported.difference_update(names)
        elif keyword == "export" or "x" in options:
            state.exported.update(names)
        declared += names
    return declared


def change_shell(argv: Sequence[str], state: State) -> bool:
    """Carry out the command if it is one of those that only change the shell, and return whether it was."""
    program, *arguments = argv
    operands = [argument for argument in arguments if not argument.startswith("-")]
    if program == "unset":
        if "-f" not in arguments:
            for name in operands:
                state.unset(name)
    elif program in ("read", "mapfile", "readarray", "getopts"):
        for name in operands:
            state.assign(name, unknown(f"${name}"))
    elif program == "printf" and arguments[:1] == ["-v"] and operands:
        state.assign(operands[0], unknown(f"${operands[0]}"))
    elif program == "set":
        _set_options(arguments, state)
    elif program == "shift":
        state.arguments = None
    elif program in ("cd", "pushd"):
        if operands and is_known(operands[0]):
            state.folder /= operands[0]
    elif program in ("exit", "return"):
        state.has_ended = True
    else:
        return program in ("trap", "shopt", "popd", "break", "continue", "alias", "hash")
    return True


def _extends_itself(assignment: Assignment) -> bool:
    """`FLAGS="$FLAGS --more"` adds a word to a list, whereas `OUT=$OUT/more` needs a value from outside."""
    own_value = rf"\$(\{{{assignment.name}\}}|{assignment.name}\b)"
    return bool(re.search(rf"""{own_value}["']*\s|\s["']*{own_value}""", assignment.value))


def _declare_expanded(argument: str, state: State) -> str:
    """Carry out an argument such as `"NAME=value"` or `NAME`, and return the name."""
    assignment = Assignment.of(argument)
    if not assignment:
        return argument
    earlier = state.variables.get(assignment.name) if assignment.appends else None
    state.assign(assignment.name, (earlier or "") + assignment.value, assignment.appends)
    return assignment.name


def _set_options(arguments: Sequence[str], state: State) -> None:
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if argument == "--":
            state.arguments = None
            return
        if argument == "allexport":
            state.exports_all = previous.startswith("-")
        elif argument.startswith(("-", "+")) and "a" in argument:
            state.exports_all = argument.startswith("-")
