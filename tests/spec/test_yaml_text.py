"""yaml_text lists the keys whose values stay text. These tests keep that list in step with the recipe's keys."""

import pytest

from benchmarks.spec.recipe import Site
from benchmarks.spec.yaml_text import FREE_FORM_KEYS, TEXT_KEYS, parse_value
from benchmarks.trainers.sections import whole_recipe_model


def types_by_path(node, definitions, path=()):
    """Yield each key's path, with a JSON type that its value, or a member of its value, may have."""
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]]
    if "enum" not in node and "const" not in node:
        types = node.get("type", [])
        for name in [types] if isinstance(types, str) else types:
            yield path, name
    for branch in node.get("anyOf", []) + node.get("oneOf", []):
        yield from types_by_path(branch, definitions, path)
    for key, inner in node.get("properties", {}).items():
        yield from types_by_path(inner, definitions, (*path, key))
    members = [node.get("items"), node.get("additionalProperties"), *node.get("patternProperties", {}).values()]
    for member in members:
        if isinstance(member, dict):
            yield from types_by_path(member, definitions, path)


@pytest.fixture(scope="module")
def types():
    found = {}
    for model in (whole_recipe_model(), Site):
        schema = model.model_json_schema()
        for path, name in types_by_path(schema, schema["$defs"]):
            found.setdefault(path, set()).add(name)
    return found


def stays_text(path):
    return parse_value("1.10", path, "test") == "1.10"


def test_every_listed_key_is_a_key_of_recipes(types):
    assert {path[-1] for path in types if path} >= TEXT_KEYS | FREE_FORM_KEYS


def test_no_key_that_refuses_text_is_read_as_text(types):
    refuse_text = [path for path, names in types.items() if names & {"integer", "number", "boolean"}]
    refuse_text = [path for path in refuse_text if "string" not in types[path]]
    assert ("steps",) in refuse_text
    # slicebench finds a snapshot's size itself, so no recipe has to give it.
    assert [path for path in refuse_text if stays_text(path)] == [("source", "size")]


def test_every_key_that_would_turn_a_number_into_text_is_read_as_text(types):
    """Otherwise 1.10 would silently become 1.1. A key that takes only text refuses the number instead."""
    converting = [path for path, names in types.items() if names >= {"string", "number", "boolean"}]
    assert {("libtpu",), ("command",), ("env",)} <= set(converting)
    assert [path for path in converting if not stays_text(path)] == []
