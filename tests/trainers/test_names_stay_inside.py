"""The pipeline asks a trainer what it needs to know, and never tests which trainer it has.

Help text, messages, comments and docstrings may mention a trainer. Names, imports and the strings that code acts on
may not. `command` is not looked for, because it is also a recipe key and an ordinary word.
"""

import ast
import re
from pathlib import Path

import pytest

from benchmarks.trainers.registry import BUILT_IN_TRAINERS

ROOT = Path(__file__).parents[2]
PACKAGES = ("benchmarks", "runner", "xla_flags")
FOLDERS_THAT_KNOW_TRAINERS = ("benchmarks/trainers/", "benchmarks/compat/", "benchmarks/recipes/")
NAMES = BUILT_IN_TRAINERS.keys() - {"command"}
A_NAME = re.compile(rf"({'|'.join(NAMES)})(?!s)", re.IGNORECASE)  # Python's `builtins` is no trainer.

EXCEPTIONS = {
    # `python -m benchmarks.benchmark_runner` is a released command, and it has to be where MaxText has it.
    ("benchmarks/benchmark_runner.py", "benchmarks.compat.maxtext_runner"),
    # `import` reads that same command line, with the options and the rules that `compat` has for it.
    ("benchmarks/importing/benchmark_runner.py", "benchmarks.compat.maxtext_runner"),
    ("benchmarks/importing/benchmark_runner.py", "benchmarks.compat.old_maxtext"),
}


def strings_in(node):
    """Yield the strings that an expression is, or that it holds as a literal collection."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif isinstance(node, ast.Tuple | ast.List | ast.Set):
        for member in node.elts:
            yield from strings_in(member)


def words_of_code(node):
    """Yield the identifiers of one node, and its strings unless they are prose."""
    if isinstance(node, ast.Constant):
        # A string with no space is a key, a name or a path, wherever it is used.
        yield from (text for text in strings_in(node) if not re.search(r"\s", text))
        return
    for _, value in ast.iter_fields(node):
        members = value if isinstance(value, list) else [value]
        yield from (member for member in members if isinstance(member, str))
    if isinstance(node, ast.Compare):
        for operand in (node.left, *node.comparators):
            yield from strings_in(operand)
    if isinstance(node, ast.Subscript):
        yield from strings_in(node.slice)
    if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in ("startswith", "endswith", "get"):
        for argument in node.args[:1]:
            yield from strings_in(argument)


def trainer_names_in(source):
    found = set()
    for node in ast.walk(ast.parse(source)):
        found.update(word for word in words_of_code(node) if A_NAME.search(word))
    return found


def test_the_pipeline_names_no_trainer():
    found = set()
    for package in PACKAGES:
        for file in (ROOT / package).rglob("*.py"):
            path = file.relative_to(ROOT).as_posix()
            if path.startswith(FOLDERS_THAT_KNOW_TRAINERS):
                continue
            assert not A_NAME.search(path)
            found.update((path, word) for word in trainer_names_in(file.read_text(encoding="utf-8")))
    assert found == EXCEPTIONS


@pytest.mark.parametrize(
    "source",
    [
        "import benchmarks.trainers.axlearn",
        "from benchmarks.trainers.maxtext.trainer import Trainer",
        "from benchmarks.trainers import builtin as default",
        "def is_maxtext(): pass",
        "class MaxTextRow: pass",
        "def run(axlearn_config): pass",
        "run(builtin=True)",
        "settings.maxtext",
        "settings.trainer == 'builtin'",
        "note in ('from MaxText', 'other')",
        "note.startswith('MaxText refuses')",
        "keys['maxtext.profile']",
        "DEFAULT = {'trainer': 'axlearn'}",
        "match name:\n  case 'maxtext': pass",
    ],
)
def test_a_name_in_code_is_found(source):
    assert trainer_names_in(source)


@pytest.mark.parametrize(
    "source",
    [
        '"""MaxText prints these lines."""',
        "steps = 1  # As in AXLearn.",
        "option('--python', help='A Python that has MaxText.')",
        "raise InputError(f'{path}: write `trainer: builtin`.')",
        "import builtins",
    ],
)
def test_prose_may_mention_a_trainer(source):
    assert not trainer_names_in(source)
