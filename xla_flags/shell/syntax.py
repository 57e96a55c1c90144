"""Parse shell text with tree-sitter-bash, and group a command's nodes into the words that a shell would see."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node

SIMPLE_COMMANDS = {"command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments"}
"""Nodes of these types are a list of words."""

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)
_WITHIN_A_WORD = re.compile(r"(\\[\n \t])*")
_ENDS_THE_LINE = re.compile(rb"[ \t]*(#.*)?\n")
_MOST_REPARSES = 5
_NOT_WORDS = {"comment", "file_redirect", "heredoc_redirect", "herestring_redirect"}


class Assignment(NamedTuple):
    name: str
    appends: bool
    value: str

    @staticmethod
    def of(text: str) -> Assignment | None:
        """Read `NAME=value` or `NAME+=value`."""
        match = _ASSIGNMENT.match(text)
        if not match:
            return None
        return Assignment(match[1], bool(match[2]), text[match.end() :])


@dataclass(frozen=True)
class Word:
    """This is a stretch of a script, with the nodes in it. Positions count bytes."""

    script: Script
    start: int
    end: int
    nodes: tuple[Node, ...]

    @property
    def source(self) -> str:
        return self.script.between(self.start, self.end)


@dataclass(frozen=True)
class Script:
    data: bytes
    root: Node

    def between(self, start: int, end: int) -> str:
        return self.data[start:end].decode(errors="replace")

    def source(self, node: Node) -> str:
        return self.between(node.start_byte, node.end_byte)

    def word(self, node: Node) -> Word:
        return Word(self, node.start_byte, node.end_byte, (node,))

    def words(self, node: Node) -> list[Word]:
        """Return the words of a simple command."""
        if node.type == "variable_assignment":
            return [self.word(node)]
        return self.grouped(node.children)

    def grouped(self, nodes: Iterable[Node]) -> list[Word]:
        """Join the nodes that no space separates. The grammar cuts some words, such as `$A\\ b`, in two."""
        words: list[Word] = []
        for node in nodes:
            if node.type in _NOT_WORDS or node.start_byte == node.end_byte:
                continue
            if words and _WITHIN_A_WORD.fullmatch(self.between(words[-1].end, node.start_byte)):
                words[-1] = Word(self, words[-1].start, node.end_byte, (*words[-1].nodes, node))
            else:
                words.append(self.word(node))
        return words

    def first_error(self) -> Node | None:
        """Return the first node that is not valid shell."""
        if not self.root.has_error:
            return None
        # The grammar wants a command after `A=1 B=2`, and a shell does not.
        for node in descendants(self.root):
            if node.is_error or (node.is_missing and node.type not in ("word", ";")):
                return node
        return None

    def line_of(self, node: Node) -> int:
        return self.data.count(b"\n", 0, node.start_byte) + 1


@lru_cache(maxsize=256)
def parse(text: str) -> Script:
    from tree_sitter import Parser  # Most commands parse no shell text, and must start quickly.

    data = text.encode(errors="replace")
    parser = Parser(_bash())
    for_the_parser = bytearray(data)
    root = parser.parse(data).root_node
    for _ in range(_MOST_REPARSES):
        stand_ins = dict(_stand_ins(root, bytes(for_the_parser)))
        if not stand_ins:
            break
        for position, character in stand_ins.items():
            for_the_parser[position] = ord(character)
        root = parser.parse(bytes(for_the_parser)).root_node
    return Script(data, root)


def descendants(node: Node) -> Iterator[Node]:
    """Yield the node and all below it, in the order of the text."""
    waiting = [node]
    while waiting:
        current = waiting.pop()
        yield current
        waiting += reversed(current.children)


def statements(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def chain(node: Node) -> list[tuple[str, Node]]:
    """Return the statements of `a && b || c`, each after its operator. The first one's is `&&`."""
    links = []
    while node.type == "list":
        operator = next(child.type for child in node.children if child.type in ("&&", "||"))
        operands = statements(node)
        links.append((operator, operands[-1]))
        node = operands[0]
    links.append(("&&", node))
    return links[::-1]


def _stand_ins(root: Node, data: bytes) -> Iterator[tuple[int, str]]:
    """Yield the positions that the grammar misreads, each with a character that it reads rightly in that place."""
    if last_backslash := re.search(rb"(?<!\\)\\\n?\Z", data):  # It refuses a last line that is continued.
        yield last_backslash.start(), " "
    for node in descendants(root):
        # It ends the word `${A}x/$B/y` at the second `$`. Expansion finds that variable in the script's own text.
        is_lone_dollar = node.type == "$" and not (node.parent and node.parent.type == "simple_expansion")
        if is_lone_dollar and data[node.end_byte : node.end_byte + 1].replace(b"_", b"a").isalnum():
            yield node.end_byte - 1, "%"
        # It joins a line of several assignments to the command on the next line.
        if node.type in SIMPLE_COMMANDS:
            for earlier, later in pairwise(child for child in node.children if child.type != "comment"):
                if _ENDS_THE_LINE.match(data, earlier.end_byte, later.start_byte):
                    yield earlier.end_byte, ";"


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())
