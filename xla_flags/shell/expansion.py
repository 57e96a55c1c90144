"""Give a word the value that a shell would: remove quotes, and expand variables, defaults and arithmetic."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from xla_flags.shell.arithmetic import carry_out
from xla_flags.shell.patterns import edited
from xla_flags.shell.state import State
from xla_flags.shell.syntax import Script, Word, parse
from xla_flags.shell.values import BREAK, GAP, is_known, unknown, without_blanks

if TYPE_CHECKING:
    from tree_sitter import Node

EXPANSIONS = {"simple_expansion", "expansion", "arithmetic_expansion", "command_substitution", "process_substitution"}
_QUOTES = {"string", "raw_string", "ansi_c_string"}
# The grammar misses a variable in a few places, so plain text is searched for those too.
_IN_QUOTED_TEXT = re.compile(r'\\\n|\\(?P<escaped>[$`"\\])|\$(?P<name>[A-Za-z_]\w*|\d)')
_IN_BARE_TEXT = re.compile(r"\\\n|\\(?P<escaped>.)|\$(?P<name>[A-Za-z_]\w*|\d)")
_NUMBER = r"\d{1,9}"
_NAME = rf"[A-Za-z_]\w*|{_NUMBER}"
_PARAMETER = re.compile(
    rf"\$\{{(?P<name>{_NAME}|[@*#])(?:\[(?P<index>[@*]|{_NUMBER})\])?(?P<operator>:?[-=+?]|\}}\Z)", re.ASCII
)
_EDITED_PARAMETER = re.compile(rf"\$\{{(?P<name>{_NAME})(?P<edit>[#%/,^].*)\}}", re.ASCII)
_SPACES = re.compile(rb"(\s|\\\n)+")
_PRINTED_DOCUMENT = re.compile(
    r"""\$\(\s*cat\s*<<(?P<strips_tabs>-?) *(?P<quote>['"]?)(?P<end>\w+)(?P=quote) *\n(?P<body>.*)\n\t*(?P=end)\s*\)""",
    re.DOTALL,
)
_QUOTES_IN_A_DOCUMENT = {'"': r"\"", r"\"": r"\\\""}
_ANSI_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"'}


def text_of(word: Word, state: State) -> str:
    """Return the word as one piece of text, as on the right of an assignment."""
    return _Expander(word.script, state, splits=False).word(word, quoted=False).replace(BREAK, " ")


def arguments_of(words: Iterable[Word], state: State) -> list[str]:
    """Return the arguments that the words become. An expansion with no quotes is split at its spaces."""
    arguments = []
    for word in words:
        text = _Expander(word.script, state, splits=True).word(word, quoted=False)
        if not text and word.source.endswith(("'", '"')) and "@" not in word.source:
            arguments.append("")
        arguments += filter(None, text.split(BREAK))
    return arguments


class _Expander:
    def __init__(self, script: Script, state: State, splits: bool) -> None:
        self._script = script
        self._state = state
        self._splits = splits

    def word(self, word: Word, quoted: bool) -> str:
        text = ""
        position = word.start
        for node in _outermost_parts(word.nodes):
            # Within double quotes, a node may begin with the spaces and the continued lines before it.
            spaces = _SPACES.match(self._script.data, node.start_byte, node.end_byte)
            start = spaces.end() if spaces else node.start_byte
            if start < position or node.end_byte > word.end:
                continue
            text += self._plain(self._script.between(position, start), quoted)
            text += self._part(node, start, quoted)
            position = node.end_byte
        return text + self._plain(self._script.between(position, word.end), quoted)

    def _plain(self, text: str, quoted: bool) -> str:
        def replacement(found: re.Match[str]) -> str:
            if found["name"]:
                return self._variable(found["name"], None, found[0])
            return found["escaped"] or ""

        return (_IN_QUOTED_TEXT if quoted else _IN_BARE_TEXT).sub(replacement, text)

    def _part(self, node: Node, start: int, quoted: bool) -> str:
        source = self._script.between(start, node.end_byte)
        if node.has_error:
            return unknown(source)
        if node.type == "string":
            return self.word(self._inside(node, start + 1, node.end_byte - 1), quoted=True)
        if node.type == "raw_string":
            return source if quoted else source[1:-1]
        if node.type == "ansi_c_string":
            return re.sub(r"\\(.)", lambda found: _ANSI_ESCAPES.get(found[1]) or unknown(found[0]), source[2:-1])
        value = self._expansion(node, start, quoted)
        if self._splits and not quoted:
            return self._split(value, source)
        return value

    def _split(self, value: str, source: str) -> str:
        separators = self._separators()
        if separators is None:
            return unknown(source)
        if not separators:
            return value
        return re.sub(f"({GAP.pattern})|[{re.escape(separators)}]+", lambda found: found[1] or BREAK, value)

    def _separators(self) -> str | None:
        """Return the characters of IFS, or None if they are not known."""
        separators = self._state.variables.get("IFS")
        if separators is None:
            return " \t\n"
        return without_blanks(separators) if is_known(separators) else None

    def _expansion(self, node: Node, start: int, quoted: bool) -> str:
        source = self._script.between(start, node.end_byte)
        if node.type == "simple_expansion":
            if source[1:2].isdigit():  # A shell reads $10 as $1 and then 0, but the grammar takes the whole word.
                return self._variable(source[1], None, source[:2]) + source[2:]
            return self._variable(source[1:], None, source)
        if node.type == "expansion":
            return self._parameter(node, start, quoted)
        if source.startswith("$(("):
            expression = self.word(self._inside(node, start + len("$(("), node.end_byte - len("))")), quoted=True)
            number = carry_out(expression, self._state)
            if number is not None:
                return str(number)
        elif document := _PRINTED_DOCUMENT.fullmatch(source):
            return self._here_document(document, source)
        return unknown(source)

    def _here_document(self, document: re.Match[str], source: str) -> str:
        """Expand `$(cat <<END ... END)`. Its text is read as if in double quotes, where a quote is only a character."""
        body = re.sub(r"(?m)^\t+", "", document["body"]) if document["strips_tabs"] else document["body"]
        if not document["quote"]:
            escaped = re.sub(r'\\.|"', lambda found: _QUOTES_IN_A_DOCUMENT.get(found[0], found[0]), body)
            script = parse(f'value="{escaped}"')
            if script.first_error():
                return unknown(source)
            body = text_of(script.word(script.root), self._state).partition("=")[2]
        return body.rstrip("\n")

    def _parameter(self, node: Node, start: int, quoted: bool) -> str:
        """Expand `${NAME}` or `${NAME:-default}`. A variable that nothing here has set takes its default."""
        source = self._script.between(start, node.end_byte)
        match = _PARAMETER.match(source)
        if not match:
            return self._edited_parameter(source)
        name = match["name"]
        operator = match["operator"]
        value = self._variable(name, match["index"], source)
        if operator == "}" or operator.endswith("?"):
            return value

        is_set = self._state.value(name) is not None and (without_blanks(value) != "" or not operator.startswith(":"))
        operand = self._inside(node, start + match.end(), node.end_byte - 1)
        if operator.endswith("+"):
            if is_set and not is_known(value):
                return unknown(source)
            return self.word(operand, quoted) if is_set else ""
        if is_set:
            return value
        default = self.word(operand, quoted)
        if operator.endswith("="):
            self._state.assign(name, default.replace(BREAK, " "))
        return default

    def _edited_parameter(self, source: str) -> str:
        """Expand `${NAME%/}`, `${NAME//_/-}` and the like."""
        match = _EDITED_PARAMETER.fullmatch(source)
        value = self._state.value(match["name"]) if match else None
        if not match or value is None or GAP.search(value):
            return unknown(source)
        result = edited(value.partition(BREAK)[0], match["edit"])
        return unknown(source) if result is None else result

    def _variable(self, name: str, index: str | None, source: str) -> str:
        value = self._state.value(name)
        if value is None:
            return "" if self._state.is_surely_unset(name) else unknown(source)
        if "@" in (name, index):
            return value
        members = value.split(BREAK)
        if "*" in (name, index):
            separators = self._separators()
            return unknown(source) if separators is None else separators[:1].join(members)
        position = int(index or 0)
        if not all(map(is_known, members[:position])):  # Unknown text may stand for any number of members.
            return unknown(source)
        return members[position] if position < len(members) else ""

    def _inside(self, node: Node, start: int, end: int) -> Word:
        return Word(self._script, start, end, tuple(node.children))


def _outermost_parts(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yield the quoted texts and the expansions that are not within another."""
    for node in nodes:
        if node.type in EXPANSIONS or node.type in _QUOTES:
            yield node
        else:
            yield from _outermost_parts(node.children)
