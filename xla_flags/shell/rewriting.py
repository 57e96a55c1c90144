"""Change a command so that, wherever its own text sets a variable, it sets it to a given value."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from xla_flags.shell import programs
from xla_flags.shell.builtins import DECLARATIONS
from xla_flags.shell.expansion import text_of
from xla_flags.shell.state import State
from xla_flags.shell.syntax import SIMPLE_COMMANDS, Assignment, Word, descendants, parse
from xla_flags.shell.values import is_known

_UNUSED_NAME = "SLICEBENCH_UNUSED"
"""This takes a variable's place where the command unsets it."""


def with_values(argv: Sequence[str], values: Mapping[str, str]) -> tuple[str, ...]:
    """Return the argv with each assignment of these variables replaced. Script files are not changed."""
    changed = list(argv)
    for position, argument in _changed_arguments(argv, values):
        changed[position] = argument
    return tuple(changed)


def _changed_arguments(argv: Sequence[str], values: Mapping[str, str]) -> Iterator[tuple[int, str]]:
    if not argv:
        return
    name = programs.name_of(argv[0])
    inner = None
    if name in programs.SHELLS:
        position, is_text = programs.read_shell_call(argv)
        if is_text and position < len(argv) and is_known(argv[position]):
            yield position, _changed_text(argv[position], values)
    elif name == "env":
        call = programs.read_env_call(argv)
        for position in call.unsets:
            variable = programs.unset_name(argv[position])
            if variable in values:
                yield position, argv[position].replace(variable, _UNUSED_NAME)
        for position in call.assignments:
            variable = argv[position].partition("=")[0]
            if variable in values:
                yield position, f"{variable}={values[variable]}"
        inner = call.program
    else:
        inner = programs.wrapped_position(argv)
    if inner:
        for position, argument in _changed_arguments(argv[inner:], values):
            yield inner + position, argument


def _changed_text(text: str, values: Mapping[str, str]) -> str:
    if not any(variable in text for variable in values):
        return text
    script = parse(text)
    changes: list[tuple[Word, str]] = []
    for node in descendants(script.root):
        if node.type in SIMPLE_COMMANDS:
            changes += _changed_words(script.words(node), values)
    changed = ""
    position = 0
    for word, replacement in sorted(changes, key=lambda change: (change[0].start, -change[0].end)):
        if word.start >= position:  # Otherwise it is within a word that has been replaced.
            changed += script.between(position, word.start) + replacement
            position = word.end
    return changed + script.between(position, len(script.data))


def _changed_words(words: Sequence[Word], values: Mapping[str, str]) -> Iterator[tuple[Word, str]]:
    leading = 0
    while leading < len(words) and Assignment.of(words[leading].source):
        leading += 1
    command = words[leading:]
    argv = [text_of(word, State()) for word in command]
    is_declaration = bool(argv) and argv[0] in DECLARATIONS

    for word in words if is_declaration else words[:leading]:
        assignment = Assignment.of(word.source.lstrip("'\""))
        if assignment and assignment.name in values:
            yield word, f"{assignment.name}={shlex.quote(values[assignment.name])}"
    if argv[:1] == ["unset"]:
        yield from ((word, _UNUSED_NAME) for word, name in zip(command, argv, strict=True) if name in values)
    elif not is_declaration:
        for position, argument in _changed_arguments(argv, values):
            if argument != argv[position]:
                yield command[position], shlex.quote(argument)
