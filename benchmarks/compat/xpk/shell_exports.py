"""Flag variables that a shell command sets itself, where they would shadow those that we give it."""

import re
import shlex
from typing import NamedTuple

_WORD = r"""(?:[^\s'"\\;&|()<>]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+"""
_TOKEN = re.compile(rf"\\\n|\#[^\n]*|{_WORD}|<<|\|\||\S|\n", re.DOTALL)
_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|((?:[^'"\\]|\\.)+)""", re.DOTALL)
# After one of these, a word may be text, or may run never or many times.
_UNSURE = {"<<", "||", "if", "case", "for", "while", "until", "function", "("}
_ONLY_READ = {"echo", "printenv", "grep"}
_SEPARATORS = {";", "&", "|", "||", "\n", "(", ")"}


class Export(NamedTuple):
    variable: str
    value: str | None
    """This is None where only running the command would tell."""
    span: tuple[int, int] = (0, 0)

    def rewritten(self, command: str, value: str) -> str:
        return f"{command[: self.span[0]]}{self.variable}={shlex.quote(value)}{command[self.span[1] :]}"


def find_export(command: str, variable: str) -> Export | None:
    """Return how the command sets the variable, or None if it does not.

    The result has a value only if the command exports plain text, and does so once.
    """
    tokens = [token for token in _TOKEN.finditer(command) if not token[0].startswith(("#", "\\\n"))]
    words = [token[0] for token in tokens]
    own_value = re.compile(rf"\${variable}\b|\$\{{{variable}(?::?-)?\}}")
    positions = []
    for index, word in enumerate(words):
        if _may_set(own_value.sub("", word), variable) and _program(words, index) not in _ONLY_READ:
            positions.append(index)
    if not positions:
        return None

    index = positions[0]
    assignment = re.fullmatch(rf"{variable}\+?=(.*)", words[index], re.DOTALL)
    runs_once = len(positions) == 1 and _UNSURE.isdisjoint(words[:index])
    if assignment and runs_once and _is_exported(words, index):
        return Export(variable, _plain_text(assignment[1], own_value), tokens[index].span())
    return Export(variable, None)


def _may_set(word: str, variable: str) -> bool:
    python_reads = rf"""(get|getenv)\(\\?['"]{variable}\b|\[\\?['"]{variable}\\?['"]\](?!\s*\+?=)"""
    return bool(re.search(rf"\b{variable}\b", re.sub(python_reads, "", word)))


def _program(words: list[str], index: int) -> str:
    """Return the first word of the simple command that holds the word at `index`."""
    start = index
    while start > 0 and words[start - 1] not in _SEPARATORS:
        start -= 1
    return words[start]


def _is_exported(words: list[str], index: int) -> bool:
    """Say whether an assignment reaches a program: through `export` or `env`, or by standing before it."""
    before = next((word for word in reversed(words[:index]) if not _is_assignment(word)), ";")
    after = next((word for word in words[index:] if not _is_assignment(word)), ";")
    return before in ("export", "env") or (before in _SEPARATORS and after not in _SEPARATORS)


def _is_assignment(word: str) -> bool:
    return bool(re.match(r"[A-Za-z_]\w*\+?=", word))


def _plain_text(word: str, own_value: re.Pattern[str]) -> str | None:
    """Return what bash makes of the word, less the variable's earlier value, or None if it expands anything else."""
    text = ""
    for piece in _PIECE.finditer(word):
        single_quoted, double_quoted, unquoted = piece.groups()
        if single_quoted is not None:
            text += single_quoted
            continue
        rest = own_value.sub(" ", double_quoted or unquoted or "")
        if re.search(r"[$`]", re.sub(r"\\.", "", rest, flags=re.DOTALL)):
            return None
        escaped = r"\\\n|\\(.)" if double_quoted is None else r'\\\n|\\([$`"\\])'
        text += re.sub(escaped, lambda found: found[1] or "", rest)
    return text
