"""Match the names of flags against what a user typed."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from xla_flags.parsing import canonical

_ASSIGNMENT = re.compile(r"(?<!\S)(export\s+)?[A-Z_]+\+?=[\"']?(\$\{?\w+\}?\s*)?(?=\s*-|\s*\\)")
"""A pasted line may begin as `export XLA_FLAGS="$XLA_FLAGS --a` does."""


class Query:
    """A name must hold every plain word. Words that are written as flags are alternatives, as in a pasted line."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._words: list[str] = []
        self._flags: list[str] = []
        for word in _ASSIGNMENT.sub("", " ".join(texts)).split():
            pattern = _pattern(word)
            if not pattern:
                continue
            if word.startswith("-") or "=" in word:
                self._flags.append(pattern)
            else:
                self._words.append(pattern)

    def matches(self, name: str) -> bool:
        def is_in_name(pattern: str) -> bool:
            return fnmatchcase(name.lower(), f"*{pattern}*")

        if self._flags and not any(map(is_in_name, self._flags)):
            return False
        return all(map(is_in_name, self._words))


def _pattern(word: str) -> str:
    name = word.strip("'\"\\,").lstrip("-").partition("=")[0]
    name, _ = canonical(name.lower().replace("-", "_"), None)
    return name
