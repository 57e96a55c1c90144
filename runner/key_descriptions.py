"""Read the docstring below each key of a section, for the JSON Schema.

Pydantic's `use_attribute_docstrings` does the same, but it parses the source whenever a class is defined. That would
cost every command a tenth of a dry run.
"""

import ast
import inspect
import textwrap
from itertools import pairwise

from pydantic import BaseModel


def key_descriptions(section: type[BaseModel]) -> dict[str, str]:
    """Return the docstrings of the section's own and inherited keys, by key."""
    descriptions: dict[str, str] = {}
    for base in reversed(section.__mro__):
        if issubclass(base, BaseModel) and base is not BaseModel:
            descriptions |= _own_descriptions(base)
    return descriptions


def _own_descriptions(section: type[BaseModel]) -> dict[str, str]:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(section))).body[0]
    except (OSError, TypeError, SyntaxError):
        return {}  # A class that was made at run time has no source to read.
    assert isinstance(definition, ast.ClassDef)
    descriptions = {}
    for statement, following in pairwise(definition.body):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(docstring))):
                descriptions[key] = inspect.cleandoc(docstring)
    return descriptions
