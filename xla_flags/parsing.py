"""Parse text into flags. This is not shell splitting: a backslash or a quote inside a value is part of the value.

Shell text around the flags, or within them, is resolved first, in pastes.py.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from xla_flags.errors import FlagError
from xla_flags.routing import VARIABLES, Channel

_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*\""""
_WORD = re.compile(rf"""\#[^\n]*|(?P<head>[^\s='"]*=)?(?P<quoted>{_QUOTED})(?=[\s;]|$);?|\S+""", re.DOTALL)
_CONTINUATION = re.compile(r"\\[ \t]*\r?\n|(?<=\s)\\\s*\Z")
_MAY_BE_SHELL = re.compile(r"[$`\0]|^[ \t]*(?:\w+\+?=|[A-Za-z]+[ \t])|[A-Z]\+?=", re.MULTILINE)
_VARIABLE = f"(?:{'|'.join(VARIABLES)})"
# Within quotes no shell reads these, but they are meant as in a script: "XLA_FLAGS=--a=1", or '$XLA_FLAGS --a=1'.
_OWN_ASSIGNMENT = re.compile(rf"^{_VARIABLE}=")
_OWN_VALUE = re.compile(rf"\${_VARIABLE}|\$\{{{_VARIABLE}(?::?-)?\}}")
_NAME = re.compile(r"\w+(?:[-.]\w+)*", re.ASCII)
_FUSED = re.compile(r"(?<=[^\s=])--(?:xla|megascale)_\w+|(?<=[^\s,=])--\w+=")
_NEGATED = re.compile(r"no((?:xla|megascale)_\w+)")
_OPTIMISATION_LEVEL = re.compile(r"-O(\d)")


@dataclass(frozen=True)
class Flag:
    name: str
    value: str | None
    text: str
    """The compiler gets exactly this text."""

    def __str__(self) -> str:
        return self.text


class _Word(NamedTuple):
    text: str
    as_typed: str

    @property
    def quoted(self) -> bool:
        return self.text != self.as_typed


@lru_cache(maxsize=4096)
def parse_flags(text: str) -> tuple[Flag, ...]:
    """Parse XLA flags. They may be pasted from a shell script, with `export`, quotes, backslashes and comments."""
    flags: list[Flag] = []
    for for_neuron, piece in by_compiler(text):
        if for_neuron:
            raise FlagError("NEURON_CC_FLAGS is not read by XLA. Use `neuron_cc_flags`, or --add-neuron-cc-flag.")
        flags += _xla_flags(piece)
    return tuple(flags)


@lru_cache(maxsize=4096)
def parse_neuron_flags(text: str) -> tuple[Flag, ...]:
    """Parse flags for neuronx-cc.

    It also takes `--key value`, `-O1` and quoted lists of flags, whose quotes it needs to see.
    """
    pieces = by_compiler(text)
    if any(for_neuron is False for for_neuron, _ in pieces):
        raise FlagError("XLA's variables are not read by Neuron's compiler. Use `xla_flags`, or --add-xla-flag.")
    return _neuron_flags("\n".join(piece for _, piece in pieces))


def split_flags(value: str, variable: Channel) -> tuple[Flag, ...]:
    """Parse the value that a process finds in a flag variable. No shell reads it any more."""
    return _neuron_flags(value) if variable == "NEURON_CC_FLAGS" else _xla_flags(value)


def by_compiler(text: str) -> list[tuple[bool | None, str]]:
    """Return the flags of a paste in pieces, with its shell text resolved.

    Each piece comes after True if it was in Neuron's variable, False if in one of XLA's, and None if in none.
    """
    if not _MAY_BE_SHELL.search(text):
        return [(None, text)]
    from xla_flags.pastes import read_paste  # Most flags have no shell text, and a dry run must start quickly.

    pieces = read_paste(text)
    return [(variable == "NEURON_CC_FLAGS" if variable else None, flags) for variable, flags in pieces]


def _xla_flags(text: str) -> tuple[Flag, ...]:
    words = _words(text)
    flags = tuple(map(_xla_flag, words))
    for word in words[:-1]:
        if word.as_typed.endswith((",", ";")):
            separator = word.text[-1]
            flag = word.text[:-1]
            raise FlagError(f"The {separator!r} after {flag} would be part of its value. Remove it, or quote it.")
    return flags


def _neuron_flags(text: str) -> tuple[Flag, ...]:
    flags: list[Flag] = []
    for word in _words(text):
        last = flags[-1] if flags else None
        is_value = not re.match(r"--?[A-Za-z]", word.as_typed)
        level = _OPTIMISATION_LEVEL.fullmatch(word.text)
        if is_value and last and last.value is None:
            name = "optlevel" if last.text == "-O" else last.name
            flags[-1] = Flag(name, word.text, f"{last.text} {word.as_typed}")
        elif level:
            flags.append(Flag("optlevel", level[1], word.text))
        elif is_value:
            raise _dashless(word.text)
        else:
            flags.append(Flag(*_name_and_value(word), word.as_typed))
    return tuple(flags)


def canonical(name: str, value: str | None) -> tuple[str, str | None]:
    """Return a flag's name and value in standard form: `--noxla_x` is the flag `xla_x`, set to false."""
    negated = _NEGATED.fullmatch(name)
    if negated and value is None:
        return negated[1], "false"
    return name, value


def name_and_value(flag: str) -> tuple[str, str | None]:
    """Split the text of one of XLA's flags into its standard form. The value is None if the text has no `=`."""
    name, equals, value = flag.removeprefix("--").partition("=")
    return canonical(name, value if equals else None)


def _words(text: str) -> list[_Word]:
    words: list[_Word] = []
    for match in _WORD.finditer(_CONTINUATION.sub("\n", text)):
        word = match[0]
        head = match["head"] or ""  # This is the `name=` before a quoted value.
        quoted = match["quoted"]
        if word.startswith("#") or _OWN_VALUE.fullmatch(word):
            continue
        if quoted is None:
            if re.fullmatch(r"""([^='"]*=)?(['"])(?:(?!\2).)*""", word):
                raise FlagError(f"The quote in {word} is never closed. Close it, or remove it.")
            words.append(_Word(word, word))
            continue
        inner = quoted[1:-1]
        if quoted.startswith('"'):
            inner = re.sub(r'\\(["\\$`])', r"\1", inner)
        # Quotes hold either one flag's value, as in `--name="a b"` and `--some-key "a b"`, or a list of flags.
        is_value = not head and bool(words) and re.fullmatch(r"--\w+-[\w-]+", words[-1].text)
        if head or is_value:
            words.append(_Word(head + inner, head + quoted))
        else:
            words += _words(_OWN_ASSIGNMENT.sub("", inner))
    return words


def _xla_flag(word: _Word) -> Flag:
    if not word.text.startswith("--"):
        raise _dashless(word.text)
    name, value = canonical(*_name_and_value(word))
    return Flag(name, value, word.text)


def _name_and_value(word: _Word) -> tuple[str, str | None]:
    name, equals, value = word.text.removeprefix("-").removeprefix("-").partition("=")
    if "--" in name or (not word.quoted and _FUSED.search(value)):
        raise FlagError(
            f"{word.text} looks like two flags with no space between them. Add the space, or quote the value."
        )
    if not _NAME.fullmatch(name):
        raise FlagError(f"{word.text!r} is not a flag. Write it as --name=value.")
    return name, value if equals else None


def _dashless(word: str) -> FlagError:
    """Return the error for a word that does not start with dashes, with advice for what it seems to be."""
    if word.startswith(("$(", "`")):
        return FlagError(f"Only a shell could work out {word}, and no shell reads these flags. Write its value.")
    if word.startswith("$"):
        return FlagError(f"{word} is a shell variable, and no shell reads these flags. Paste its flags instead.")
    variable = re.match(r"([A-Z][A-Z0-9_]*)=", word)
    if variable:
        return FlagError(f"{variable[1]} is a variable, and not a flag. Move it to the recipe's `env`.")
    if word in ("set", "source", "cd", "unset", "bash", "python", "python3"):
        return FlagError(f"`{word}` is a command, and not a flag. Keep only the script's lines that set flags.")
    if re.fullmatch(r"[&|;<>()\\]+", word):
        return FlagError(f"`{word}` is for a shell, and no shell reads these flags. Give only the flags.")
    prefixed = re.match(r"(trainer|proxy|server|worker):(-.*)", word)
    if prefixed:
        return FlagError(f"{word}: in a recipe, a role is a key. Write {prefixed[1]}: {{add: [{prefixed[2]}]}}.")
    return FlagError(
        f"{word!r} does not start with two dashes, so it would be ignored. Write --{word.lstrip('-–—')}; "  # noqa: RUF001
        "or, if it is (part of) the value of the flag before it, write --name='the value'."
    )
