"""Flag variables that a shell command sets itself, where they would shadow those that we give it."""

import re
import shlex
from dataclasses import dataclass

_WORD = r"""(?:[^\s'"\\;&|()<>]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+"""
_TOKEN = re.compile(rf"\\\n|\#[^\n]*|{_WORD}|<<|\|\||\S|\n", re.DOTALL)
_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|((?:[^'"\\]|\\.)+)""", re.DOTALL)
# After one of these, a word may be text, or may run never or many times.
_UNSURE = {"<<", "||", "if", "case", "for", "while", "until", "function", "("}
_ONLY_READ = {"echo", "printenv", "grep"}
_SEPARATORS = {";", "&", "|", "||", "\n", "(", ")"}


@dataclass(frozen=True)
class Export:
    variable: str
    value: str | None
    """None where only running the command would tell."""
    span: tuple[int, int] = (0, 0)

    def rewritten(self, command: str, value: str) -> str:
        return f"{command[: self.span[0]]}{self.variable}={shlex.quote(value)}{command[self.span[1] :]}"


def find_export(command: str, variable: str) -> Export | None:
    """None if the command leaves the variable alone. It has a value if the command exports plain text, once."""
    tokens = [it for it in _TOKEN.finditer(command) if not it[0].startswith(("#", "\\\n"))]
    words, reads = [token[0] for token in tokens], re.compile(rf"\${variable}\b|\$\{{{variable}(?::?-)?\}}")
    setting = [index for index, word in enumerate(words) if _may_set(reads.sub("", word), variable)]
    setting = [index for index in setting if _program(words, index) not in _ONLY_READ]
    if not setting:
        return None
    index = setting[0]
    assignment = re.fullmatch(rf"{variable}\+?=(.*)", words[index], re.DOTALL)
    if len(setting) > 1 or not assignment or _UNSURE & set(words[:index]) or not _is_exported(words, index):
        return Export(variable, None)
    return Export(variable, _plain_text(assignment[1], reads), tokens[index].span())


def _may_set(word: str, variable: str) -> bool:
    python_reads = rf"""(get|getenv)\(\\?['"]{variable}\b|\[\\?['"]{variable}\\?['"]\](?!\s*\+?=)"""
    return bool(re.search(rf"\b{variable}\b", re.sub(python_reads, "", word)))


def _program(words: list[str], index: int) -> str:
    """The first word of the simple command that holds this one."""
    return words[next((at + 1 for at in reversed(range(index)) if words[at] in _SEPARATORS), 0)]


def _is_exported(words: list[str], index: int) -> bool:
    """By `export` or `env`, or by standing before a program."""
    before = next((word for word in reversed(words[:index]) if not _is_assignment(word)), ";")
    after = next((word for word in words[index:] if not _is_assignment(word)), ";")
    return before in ("export", "env") or (before in _SEPARATORS and after not in _SEPARATORS)


def _is_assignment(word: str) -> bool:
    return bool(re.match(r"[A-Za-z_]\w*\+?=", word))


def _plain_text(word: str, own_value: re.Pattern[str]) -> str | None:
    """What bash makes of the word, without the variable's earlier value. None if it expands anything else."""
    text = ""
    for piece in _PIECE.finditer(word):
        if piece[1] is not None:
            text += piece[1]
            continue
        rest = own_value.sub(" ", piece[2] or piece[3] or "")
        if re.search(r"[$`]", re.sub(r"\\.", "", rest, flags=re.DOTALL)):
            return None
        escaped = r"\\\n|\\(.)" if piece[2] is None else r'\\\n|\\([$`"\\])'
        text += re.sub(escaped, lambda found: found[1] or "", rest)
    return text
