"""Resolve the shell text in pasted flags, as far as the paste itself tells. The rest stays as it was written."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from xla_flags.errors import FlagError
from xla_flags.routing import VARIABLES
from xla_flags.shell import builtins
from xla_flags.shell.expansion import EXPANSIONS, text_of
from xla_flags.shell.state import State
from xla_flags.shell.syntax import SIMPLE_COMMANDS, Assignment, Script, Word, chain, descendants, parse, statements
from xla_flags.shell.values import shown, unknown_parts

_STARTS_WITH_AN_ASSIGNMENT = re.compile(
    rf"""^[ \t]*(?:(?:export|declare|readonly|ENV)[ \t]|[A-Z_][A-Z0-9_]*\+?=|\w+\+?=["'(]-|\w+\+?=\(|: )"""
    rf"|\s(?:{'|'.join(VARIABLES)})\+?=",
    re.MULTILINE,
)
_DOCKERFILE_LINE = re.compile(r"^([ \t]*)(?:ENV|ARG)[ \t]+(\w+)(?:=|[ \t]+)", re.MULTILINE)
_DOCKERFILE_LINE_WITH_NO_EQUALS = re.compile(r"""^([ \t]*ENV[ \t]+\w+)[ \t]+((?:\\\n|[^\n"'#])+)$""", re.MULTILINE)
_LOOSE_CONTINUATION = re.compile(r"\\[ \t]+\n")
_CONTINUED_COMMENT = re.compile(r"((?<!\S)#.*)\\$", re.MULTILINE)
# A comment and a quoted value are matched so that they are passed over.
_EXPANSION_START = re.compile(r"(?<!\S)#.*|(?<![^\s=])'[^']*'|\\.|(?P<start>\$[\w{(]|`)")
_LONGEST_EXPANSION = 20_000


class Piece(NamedTuple):
    variable: str | None
    """The flag variable that the paste set to these flags. It is None for flags that stand alone."""
    flags: str


def read_paste(text: str) -> list[Piece]:
    """Return the flags of a paste, which may be bare flags, a script's assignments, or a Dockerfile's."""
    if "\0" in text:
        raise FlagError(f"{text[:200]!r} holds a NUL character, which no process can be given. Remove it.")
    try:
        return _pieces(text)
    except RecursionError:
        raise FlagError("The shell text in these flags is nested too deeply. Write their values.") from None


def _pieces(text: str) -> list[Piece]:
    state = State.starting_with(dict.fromkeys(VARIABLES))
    if not _STARTS_WITH_AN_ASSIGNMENT.search(re.sub(r"(?<!\S)#.*", "", text)):
        return [Piece(None, _expanded(text, state))]

    script = parse(_as_shell(text))
    _refuse_errors(script)
    loose_flags: list[str] = []
    for words in _commands(script):
        loose_flags += _carry_out(words, state)
    pieces = [Piece(name, _as_written(value)) for name, value in state.variables.items() if name in VARIABLES and value]
    _refuse_other_variables(state)
    if loose_flags:
        # In `export NAME=--a --b`, the second flag is meant for that variable too.
        pieces.append(Piece(pieces[-1].variable if pieces else None, " ".join(loose_flags)))
    return pieces


def _as_shell(text: str) -> str:
    """Mend what copying does to a script, and spell a Dockerfile's lines as a shell would."""
    text = text.replace("\r\n", "\n").replace("\u00a0", " ")
    text = _LOOSE_CONTINUATION.sub("\\\\\n", text)
    text = _CONTINUED_COMMENT.sub(r"\1", text)  # A flag that is commented out must not take the next one with it.
    text = _DOCKERFILE_LINE_WITH_NO_EQUALS.sub(r'\1="\2"', text)  # In that form, the rest of the line is the value.
    text = _DOCKERFILE_LINE.sub(r"\1export \2=", text)
    return text.rstrip().removesuffix("\\").rstrip().removesuffix("&&")


def _refuse_errors(script: Script) -> None:
    error = script.first_error()
    if error:
        number = script.line_of(error)
        line = script.between(0, len(script.data)).split("\n")[number - 1].strip()
        raise FlagError(
            f"A shell could not read line {number}: {line[:80]!r}. Look there for a quote or a bracket that is never "
            "closed."
        )


def _commands(script: Script) -> Iterator[list[Word]]:
    for statement in statements(script.root):
        for operator, node in chain(statement):
            if node.type not in SIMPLE_COMMANDS or operator == "||":
                raise _not_a_flag(script.source(node))
            if words := script.words(node):
                yield words


def _carry_out(words: list[Word], state: State) -> Iterator[str]:
    """Carry out the assignments of a command, and yield the flags that stand alone in it."""
    if words[0].source == ":":  # This is how `: "${NAME:=default}"` sets a default.
        for word in words:
            text_of(word, state)
        return
    is_declaration = words[0].source in builtins.DECLARATIONS
    is_among_flags = False
    options = "".join(word.source for word in words if re.fullmatch(r"-[A-Za-z]+", word.source))
    for word in words[is_declaration:]:
        source = word.source
        if is_declaration:
            builtins.note_kind(words[0].source, options, source, state)
        if is_declaration and not is_among_flags and re.fullmatch(r"-[a-z]+|\w+", source):
            continue  # It is an option of the declaration, or a variable that was set earlier.
        if Assignment.of(source):
            _assign(word, state)
        elif is_among_flags or source.lstrip("'\"").startswith(("-", "$")):
            is_among_flags = True
            yield _expanded(source, state)
        else:
            raise _not_a_flag(source)


def _assign(word: Word, state: State) -> None:
    before = dict(state.variables)
    name = builtins.assign(word, state)
    state.variables[name] = state.variables.pop(name)  # The variables stay in the order in which they were set.
    earlier = (before.get(name) or "").strip()
    if name in VARIABLES and "-" in earlier and earlier not in (state.variables[name] or ""):
        raise FlagError(f"{name} is set twice, and a shell would keep only the second. Remove one.")


def _refuse_other_variables(state: State) -> None:
    """A variable that no flag uses would be dropped in silence."""
    for name in state.variables:
        if name in VARIABLES or name in state.used:
            continue
        if not name.isupper():
            raise FlagError(f"{name} is set and never used. If it is a flag, write it as --{name}=VALUE.")
        raise FlagError(f"{name} is a variable, and not a flag. Move it to the recipe's `env`.")


def _not_a_flag(source: str) -> FlagError:
    first_word = next(iter(source.split()), source)
    return FlagError(f"`{first_word}` is a command, and not a flag. Keep only the script's lines that set flags.")


def _expanded(flags: str, state: State) -> str:
    """Resolve the expansions in bare flags. They are not shell words: their quotes and backslashes stay."""
    resolved = ""
    position = 0
    while found := _EXPANSION_START.search(flags, position):
        source = _expansion_at(flags[found.start() :]) if found["start"] else None
        if source is None:
            resolved += flags[position : found.end()]
            position = found.end()
            continue
        script = parse(f"value={source}")
        value = text_of(script.word(script.root), state).partition("=")[2]
        if not value and flags[: found.start()].endswith("="):
            value = source  # An empty value is hardly what was meant, so the checks are left to point it out.
        resolved += flags[position : found.start()] + _as_written(value)
        position = found.start() + len(source)
    return resolved + flags[position:]


def _expansion_at(text: str) -> str | None:
    """Return the expansion with which the text begins, or None if it is never closed."""
    if variable := re.match(r"\$([A-Za-z_]\w*|\d)", text):
        return variable[0]
    script = parse(f"value={text[:_LONGEST_EXPANSION]}")
    for node in descendants(script.root):
        if node.type in EXPANSIONS and node.start_byte == len("value=") and not node.has_error:
            return script.source(node)
    return None


def _as_written(value: str) -> str:
    """Return the value with its unknown parts as shell text, of which the checks warn."""
    for part in unknown_parts(value):
        if len(part.split()) > 1:
            raise FlagError(f"Only a shell could work out {part}, and no shell reads these flags. Write its value.")
    return shown(value)
