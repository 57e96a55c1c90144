"""Read YAML as people mean it: `1e-4` is a number, `no` is a word, and a key given twice is an error.

PyYAML builds the node tree. Values are made here, by YAML 1.2's rules, along with the line of each.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import yaml

from benchmarks.errors import InputError
from benchmarks.spec.limits import Size, too_deep
from xla_flags.routing import VARIABLES

KeyPath = tuple[str | int, ...]

# What stands under these keys is text as typed: 1.10 is not 1.1, and True is not true. A test compares them with the
# recipe's keys. They are not derived from those, because a change here changes how existing recipes are read.
TEXT_KEYS = frozenset(
    {
        *("name", "description", "extends", "compare", "image", "python", "command", "env", "role_env", "output_dir"),
        *("step_pattern", "xla_flags", "neuron_cc_flags", "bundles", "libtpu", "source", "setup", "after"),
        *("node_selector", "context", "namespace", "queue", "priority", "project"),
    }
)
# Below these keys, names are the user's own, so one that is spelt like a text key means nothing.
FREE_FORM_KEYS = frozenset({"params", "pod_patch", "models", "tune", "estimate"})
_KEYS_THAT_HOLD_FLAGS = frozenset({"add", "remove", "bundles", "xla_flags.add", *VARIABLES})
_NULL = re.compile(r"|~|null|Null|NULL")
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,99}(_\d{3}){0,99})", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\.\d+|(0|[1-9]\d{0,199})(\.\d*)?)([eE][-+]?\d{1,2})?", re.ASCII)


class Document:
    """This is the data of a YAML text, with the line of each value and the mistakes that did not stop the parser."""

    def __init__(self) -> None:
        self.data: Any = None
        self.lines: dict[KeyPath, int] = {}
        self.problems: list[str] = []


def parse_yaml(text: str, origin: str, under: KeyPath = (), total: Size | None = None) -> Document:
    """Parse YAML or JSON. `under` is the place in a recipe where this text stands. Its size is added to `total`."""
    if text.lstrip().startswith("{"):  # JSON may be indented with tabs, which YAML forbids.
        text = re.sub(r"(?m)^[ \t]+", lambda indent: " " * len(indent[0]), text)
    size = _expanded_size(text, origin)
    if total:
        total.add(size.values, size.characters)
    builder = _Builder(origin)
    try:
        node = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_problem(error, origin)) from None
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: this is not valid YAML: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise too_deep(origin) from None
    if node:
        builder.document.data = builder.build(node, under)
    return builder.document


def _expanded_size(text: str, origin: str) -> Size:
    """Add up what the text would expand to, with the quick parser that builds nothing.

    That parser may be missing, and refuses some text that we take. So `_Builder` counts again, and reports bad syntax.
    """
    size = Size(origin)
    anchored: dict[str, tuple[int, int]] = {}
    # For each open map or list, this has its anchor, and the values and characters that came before it.
    opened: list[tuple[str | None, int, int]] = []
    # For the document and each open map or list, this says of each of its nodes in turn whether it is a value or a key.
    are_values: list[Iterator[int]] = [itertools.repeat(1)]
    with contextlib.suppress(yaml.YAMLError, UnicodeError):
        for event in yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.ScalarEvent):
                size.add(next(are_values[-1]), len(event.value))
                if event.anchor:
                    anchored[event.anchor] = (1, len(event.value))
            elif isinstance(event, yaml.AliasEvent):
                values, characters = anchored.get(event.anchor or "", (1, 0))
                size.add(values * next(are_values[-1]), characters)
            elif isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, size.values, size.characters))
                size.add(next(are_values[-1]), depth=len(opened) - 1)
                are_values.append(itertools.cycle((0, 1) if isinstance(event, yaml.MappingStartEvent) else (1,)))
            elif isinstance(event, yaml.CollectionEndEvent):
                are_values.pop()
                anchor, values, characters = opened.pop()
                if anchor:
                    anchored[anchor] = (size.values - values, size.characters - characters)
    return size


def _syntax_problem(error: yaml.MarkedYAMLError, origin: str) -> str:
    place = origin
    if error.problem_mark:
        place += f":{error.problem_mark.line + 1}"
    problem = ", ".join(part for part in (error.context, error.problem) if part)
    message = f"{place}: this is not valid YAML: {problem}."
    if repr("\t") in str(error.problem):
        message += " Indent with spaces, not tabs."
    return message


def parse_value(text: str, path: KeyPath, origin: str) -> Any:
    """Parse the VALUE of `--set KEY=VALUE`. Only a list, a map or a quoted string is read as YAML."""
    if not text:
        return ""
    is_variable = "env" in path[:-1] or "role_env" in path[:-2]
    is_reference = re.match(r"\{\s*(from_env|secret):", text)
    is_literal = (is_variable and not is_reference) or path == ("step_pattern",)
    if text.startswith(("[", "{", '"', "'")) and not is_literal:
        return parse_yaml(text, origin, path).data
    return _scalar(text, path)


def recipe_text(recipe: dict[str, Any]) -> str:
    """Return the recipe as YAML from which `parse_yaml` reads the same values."""
    return yaml.dump(recipe, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Quote text such as 1e-4, which PyYAML would leave bare and we would read as a number."""
        style = None if _scalar(text, ()) == text else '"'
        if "\n" in text:
            style = "|"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(str, _Dumper.represent_text)


def _scalar(text: str, path: KeyPath) -> Any:
    if _NULL.fullmatch(text):
        return None
    if _holds_text(path):
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return _BOOLEANS.get(text, text)


def _holds_text(path: KeyPath) -> bool:
    """The outermost key that is in one of the two sets decides. The name of an axis may be a dotted path."""
    for part in path:
        for key in str(part).split("."):
            if key in TEXT_KEYS:
                return True
            if key in FREE_FORM_KEYS:
                return False
    return False


def _line_of(node: yaml.Node) -> int:
    return node.start_mark.line + 1


class _Builder:
    """This turns PyYAML's nodes into a Document."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.document = Document()
        self.size = Size(origin)

    def build(self, node: yaml.Node, path: KeyPath) -> Any:
        self.size.add(1, depth=len(path))
        self.document.lines.setdefault(path, _line_of(node))
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._build_map(node, path)
        assert isinstance(node, yaml.ScalarNode)
        return self._build_scalar(node, path)

    def _build_map(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, Any]:
        value_nodes = {}
        for key, value in self._entries(node, len(path)):
            value_nodes[key.value] = value
            self.document.lines[(*path, key.value)] = _line_of(key)
        return {name: self.build(value, (*path, name)) for name, value in value_nodes.items()}

    def _build_scalar(self, node: yaml.ScalarNode, path: KeyPath) -> Any:
        self.size.add(0, len(node.value))
        start = node.start_mark
        is_bare = node.style is None
        if is_bare:
            is_tagged_as_text = start.buffer and start.buffer.startswith("!!str", start.pointer)
            return node.value if is_tagged_as_text else _scalar(node.value, path)
        is_folded = node.style != "|" and node.end_mark.line > start.line
        holds_flags = not _KEYS_THAT_HOLD_FLAGS.isdisjoint(path)
        if is_folded and holds_flags and re.search(r"(^|\s)#.*\s--\w", node.value):
            self.document.problems.append(
                f"{self.origin}:{_line_of(node)}: YAML joins these lines, so the comment would hide the "
                "flags after it. Write them as a list, or after `|`."
            )
        # JSON escapes a character beyond U+FFFF as a surrogate pair. This joins such pairs.
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _entries(self, node: yaml.Node, depth: int) -> Iterator[tuple[yaml.Node, yaml.Node]]:
        """Yield a map's keys and values. Those that `<<` merges in come first, so that the map's own win."""
        self.size.add(1, depth=depth)
        if not isinstance(node, yaml.MappingNode) or not all(isinstance(key.value, str) for key, _ in node.value):
            raise InputError(f"{self.origin}:{_line_of(node)}: expected a map whose keys are plain words.")
        own_entries = []
        first_lines: dict[str, int] = {}
        for key, value in node.value:
            self.size.add(0, len(key.value))
            if key.value == "<<":
                bases = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for base in reversed(bases):
                    yield from self._entries(base, depth + 1)
                continue
            if key.value in first_lines:
                self.document.problems.append(
                    f"{self.origin}:{_line_of(key)}: {key.value}: duplicate key, also on line "
                    f"{first_lines[key.value]}. Keep one."
                )
            first_lines.setdefault(key.value, _line_of(key))
            own_entries.append((key, value))
        yield from own_entries
