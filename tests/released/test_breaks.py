"""The comparisons pass what is added or widened, and name what is removed or narrowed."""

from pathlib import Path
from typing import Annotated, Literal

import click
import pytest
from pydantic import ConfigDict, Field, create_model

from tests.released import breaks, surface
from tests.released.json_keys import describe_json, with_released_keys


def option(*spellings, **settings):
    return click.Option(list(spellings or ["--x"]), **settings)


def argument(name="x", **settings):
    return click.Argument([name], **settings)


def assert_finds(problems, words):
    """Asserts that a problem has these words, or with None, that there is no problem."""
    text = "\n".join(problems)
    if words is None:
        assert text == ""
    else:
        assert words in text


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ([option()], [option("--y"), option("--x", "-x", "renamed", help="Other words.", hidden=True)], None),
        ([option(type=click.IntRange(1, 5))], [option(type=click.IntRange(0))], None),
        ([option(type=int, required=True)], [option(type=float)], None),
        ([option(type=click.Choice(["a"]))], [option(type=click.Choice(["b", "a"]))], None),
        ([option(type=click.Choice(["a"]))], [option()], None),
        ([option(type=Path)], [option(type=click.Path())], None),
        ([argument()], [argument("renamed"), argument("y", required=False)], None),
        ([option()], [], "--x is gone"),
        ([option("--x", "-x")], [option()], "-x is gone"),
        ([option("--x/--no-x")], [option(is_flag=True)], "--no-x"),
        ([option()], [option(is_flag=True)], "flag"),
        ([option(is_flag=False, flag_value="a")], [option()], "without_value"),
        ([option(multiple=True)], [option()], "multiple"),
        ([option()], [option(nargs=2)], "nargs"),
        ([option()], [option(required=True)], "became required"),
        ([], [option(required=True)], "is required"),
        ([option(default=0)], [option(default=1)], "default"),
        ([option(envvar="X")], [option()], "envvar"),
        ([option()], [option(type=int)], "refuses"),
        ([option(type=int)], [option(type=click.IntRange(0))], "refuses"),
        ([option(type=click.FloatRange(0))], [option(type=click.FloatRange(0, min_open=True))], "refuses"),
        ([option(type=click.Choice(["a", "b"]))], [option(type=click.Choice(["a"]))], "refuses"),
        ([option(type=click.Choice(["a"], case_sensitive=False))], [option(type=click.Choice(["a"]))], "ignores_case"),
        ([option(type=click.Path())], [option(type=click.Path(exists=True))], "refuses"),
        ([argument()], [], "argument is gone"),
        ([], [argument()], "argument is required"),
        ([argument(required=False)], [argument()], "became required"),
    ],
)
def test_options_and_arguments(old, new, words):
    frozen = surface.describe_commands({"tool": click.Command("tool", params=old)})
    today = surface.describe_commands({"tool": click.Command("tool", params=new)})
    assert_finds(breaks.command_breaks(frozen, today), words)


def test_a_hidden_command_may_be_added_but_not_removed():
    without = surface.describe_commands({"tool": click.Group()})
    with_verb = surface.describe_commands({"tool": click.Group(commands=[click.Command("verb", hidden=True)])})
    assert list(breaks.command_breaks(without, with_verb)) == []
    assert list(breaks.command_breaks(with_verb, without)) == ["tool verb is gone"]


def section(class_name="Section", **fields):
    return create_model(class_name, __config__=ConfigDict(extra="forbid"), **fields)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (section(a=(int, 1)), section("Renamed", a=(float | None, 1), b=(int, 2)), None),
        (section(a=(int, ...)), section(a=(int, Field(default_factory=int))), None),
        (Literal["a"], Literal["a", "b"], None),
        (Literal["a", "b"], Annotated[str, Field(min_length=1)], None),
        (Annotated[int, Field(gt=1, lt=5)], Annotated[int, Field(ge=1, le=5)], None),
        (section(a=(int, 1)), section(), "recipe.key.a is gone"),
        (list[section(a=(int, 1))], list[section(a=(int, 2))], "recipe.key[].a changed its default"),
        (section(), section(a=(int, ...)), "recipe.key refuses"),
        (Literal["a", "b"], Literal["a"], "refuses"),
        (str, Literal["a"], "refuses"),
        (int | None, int, "refuses"),
        (float, int, "refuses"),
        (Annotated[int, Field(le=5)], Annotated[int, Field(le=4)], "refuses"),
        (str, Annotated[str, Field(max_length=9)], "refuses"),
        (str, Annotated[str, Field(pattern="^a")], "refuses"),
        (dict[str, int | str], dict[str, int], "recipe.key.* refuses"),
        (dict[str, int], dict[Literal["a", "b"], int], "recipe.key.<name> refuses"),
        (dict[str, int], dict[Annotated[str, Field(pattern="^a")], int], "recipe.key.<name> refuses"),
    ],
)
def test_recipe_keys(old, new, words):
    frozen = surface.describe_schema(section("Recipe", key=(old, None)).model_json_schema())
    today = surface.describe_schema(section("Recipe", key=(new, None)).model_json_schema())
    assert_finds(breaks.schema_breaks(frozen, today), words)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (lambda a, b=1, d=4, *, e=5, c=2, **more: None, None),
        (lambda a=0, b=1, c=2: None, None),
        (lambda a, b=1: None, "c is gone"),
        (lambda renamed, b=1, *, c=2: None, "a is gone"),
        (lambda a, d=4, b=1, *, c=2: None, "b has moved"),
        (lambda a, *, b=1, c=2: None, "b became keyword_only"),
        (lambda a, /, b=1, *, c=2: None, "a became positional_only"),
        (lambda a, b=3, *, c=2: None, "b changed its default"),
        (lambda a, b=1, *, c: None, "c changed its default"),
        (lambda a, b=1, *, c=2, d: None, "d is required"),
    ],
)
def test_signatures(new, words):
    frozen = {"f": {"parameters": surface.describe_parameters(lambda a, b=1, *, c=2: None)}}
    today = {"f": {"parameters": surface.describe_parameters(new)}}
    assert_finds(breaks.python_breaks(frozen, today), words)


@pytest.mark.parametrize(
    ("today", "words"),
    [
        ({"C": {"bases": ["New", "ValueError"], "members": ["a", "b"]}, "D": {}}, None),
        ({}, "C is gone"),
        ({"C": {"bases": [], "members": ["a"]}}, "ValueError is gone"),
        ({"C": {"bases": ["ValueError"], "members": ["b"]}}, "a is gone"),
    ],
)
def test_classes(today, words):
    assert_finds(breaks.python_breaks({"C": {"bases": ["ValueError"], "members": ["a"]}}, today), words)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({"a": 1.5, "b": None, "notes": ["x"]}, {"a": 2, "b": "known", "notes": [], "c": 1}, None),
        ({"rows": [{"a": 1}, {"a": None}]}, {"rows": [{"a": None, "b": 1}]}, None),
        ({"params": {"a": 1}}, {"params": {"b": "x"}}, None),
        ({"a": None}, {}, ".a is gone"),
        ({"rows": [{"a": 1}]}, {"rows": [{"b": 1}]}, ".rows[].a is gone"),
        ({"rows": [{"a": 1}]}, {"rows": []}, ".rows[] is gone"),
        ({"a": 1}, {"a": 1.5}, "was integer, and is number"),
        ({"a": True}, {"a": 1}, "was boolean, and is integer"),
        ({"a": "x"}, {"a": None}, "was text, and is null"),
        (["x"], {"names": ["x"]}, "was list, and is object"),
    ],
)
def test_json_keys(old, new, words):
    assert_finds(breaks.json_breaks(describe_json(old), describe_json(new)), words)


def test_the_check_for_a_cluster_refuses_a_missing_key():
    printed = {"schedule": "nightly", "run": "r1", "job": "j1", "added": 1}
    assert with_released_keys("schedule trigger", printed) is printed
    with pytest.raises(AssertionError, match="job is gone"):
        with_released_keys("schedule trigger", {"schedule": "nightly", "run": "r1"})
