"""The shell's own commands that change its variables."""

import re
from collections.abc import Sequence
from itertools import pairwise

from xla_flags.shell.arithmetic import calculate, carry_out
from xla_flags.shell.expansion import arguments_of, text_of
from xla_flags.shell.state import State
from xla_flags.shell.syntax import Assignment, Word
from xla_flags.shell.values import BREAK, is_known, unknown, without_blanks

DECLARATIONS = {"export", "declare", "typeset", "local", "readonly"}
_CHANGE_THE_VALUE = set("iluAn")
_MEMBER = re.compile(r"(?P<name>\w+)\[(?P<index>[^]]*)\](?:(?P<appends>\+?)=(?P<value>.*))?", re.DOTALL)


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
    attributes = state.attributes.get(name)
    names_its_members = arrays and any(word.script.source(member)[:1] == "[" for member in arrays[0].named_children)
    if attributes == "i" and not arrays:
        operator = "+=" if written.appends else "="
        carry_out(name + operator + text_of(word, state).partition("=")[2], state)
        return name
    if attributes or names_its_members:
        if attributes == "n" and written.value.isidentifier():  # The script can now change that variable by this name.
            state.assign(written.value, unknown(f"${written.value}"))
        state.assign(name, unknown(f"${name}"))
        return name
    if arrays:
        members = arguments_of(word.script.grouped(arrays[0].named_children), state)
        if written.appends and earlier and without_blanks(earlier):
            members.insert(0, earlier)
        state.assign(name, BREAK.join(members), builds_on_itself)
        return name
    value = text_of(word, state).partition("=")[2]
    first, *others = (earlier or "").split(BREAK)  # Of an array, this sets only the first member.
    state.assign(name, BREAK.join([first + value if written.appends else value, *others]), builds_on_itself)
    return name


def assign_member(text: str, state: State) -> None:
    """Carry out `NAME[INDEX]=value`. With no value, as after `unset`, the member is left empty."""
    written = _MEMBER.fullmatch(text)
    name = text.partition("[")[0]
    earlier = state.variables.get(name) or ""
    members = earlier.split(BREAK) if without_blanks(earlier) else []
    index = calculate(written["index"], state.value) if written else None
    if not written or index is None or not 0 <= index <= len(members) or not is_known(earlier):
        state.assign(name, unknown(f"${name}"))
        return
    start = "".join(members[index : index + 1]) if written["appends"] else ""
    members[index : index + 1] = [start + (written["value"] or "")]
    state.assign(name, BREAK.join(members), builds_on_itself=True)


def declare(keyword: str, words: Sequence[Word], state: State) -> list[str]:
    """Carry out `export` or one of its kin, and return the names."""
    options = ""
    declared = []
    for word in words:
        if word.source.startswith("-"):
            options += word.source
            continue
        note_kind(keyword, options, word.source, state)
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


def note_kind(keyword: str, options: str, declaration: str, state: State) -> None:
    """Remember that a variable is a function's own, or that the shell changes what is assigned to it."""
    if keyword == "export":
        return
    name = re.split(r"\+?=", declaration)[0]
    if letters := _CHANGE_THE_VALUE.intersection(options):
        state.attributes = {**state.attributes, name: "".join(sorted(letters))}
    if state.local_names is None or name in state.local_names or keyword == "readonly" or "g" in options:
        return
    state.local_names |= {name}
    if name == declaration:
        state.variables[name] = None


def change_shell(argv: Sequence[str], state: State) -> bool:
    """Carry out the command if it is one of those that only change the shell, and return whether it was."""
    program, *arguments = argv
    operands = [argument for argument in arguments if not argument.startswith("-")]
    if program == "unset":
        if "-f" not in arguments:
            for name in operands:
                if "[" in name:
                    assign_member(name, state)
                else:
                    state.unset(name)
    elif program == "let":
        for expression in arguments:
            carry_out(expression, state)
    elif program in ("read", "mapfile", "readarray", "getopts"):
        for name in operands:
            state.assign(name, unknown(f"${name}"))
    elif program == "printf" and arguments[:1] == ["-v"] and operands:
        state.assign(operands[0], unknown(f"${operands[0]}"))
    elif program == "set":
        _set_options(arguments, state)
    elif program == "shift":
        _shift(operands[0] if operands else "1", state)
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


def _shift(count: str, state: State) -> None:
    if not re.fullmatch(r"\d{1,4}", count, re.ASCII):
        state.arguments = None
    elif state.arguments is None:
        state.shifts += int(count)
    elif not all(map(is_known, state.arguments[1 : 1 + int(count)])):  # Unknown text may be any number of arguments.
        state.arguments = None
    elif int(count) < len(state.arguments):
        state.arguments = [state.arguments[0], *state.arguments[1 + int(count) :]]


def _set_options(arguments: Sequence[str], state: State) -> None:
    for position, (previous, argument) in enumerate(pairwise(["", *arguments])):
        if argument == "--":
            later = arguments[position + 1 :]
            state.arguments = [unknown("$0"), *later] if all(map(is_known, later)) else None
            return
        if argument == "allexport":
            state.exports_all = previous.startswith("-")
        elif argument.startswith(("-", "+")) and "a" in argument:
            state.exports_all = argument.startswith("-")
