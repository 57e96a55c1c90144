"""The manual and the help stay true."""

import re
import shlex

import click
import pytest
import yaml

from benchmarks import Recipe
from benchmarks.cli.main import slicebench
from benchmarks.spec.layers import Layer, bundled_recipes
from benchmarks.spec.recipe import Site
from benchmarks.spec.validation import problems_in
from benchmarks.spec.yaml_text import parse_yaml
from benchmarks.trainers.sections import model_for
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    cases = []
    for page in PAGES:
        for number, text in enumerate(pattern.findall(page.read_text())):
            cases.append(pytest.param(text, id=f"{page.name}-{number}"))
    return cases


def commands(group=slicebench, path=()):
    yield path, group
    for name in group.list_commands(None) if isinstance(group, click.Group) else ():
        yield from commands(group.get_command(None, name), (*path, name))


def check_command_lines(text):
    """Each `slicebench ...` line names a real command, and only options that it has."""
    lines = re.findall(r"^\s*slicebench (.*)", text.replace("\\\n", " "), re.MULTILINE)
    for line in lines:
        command = slicebench
        words = shlex.split(re.split(r" [>|] ", line)[0], comments=True)
        while isinstance(command, click.Group) and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
            assert command, line
        command.make_context("slicebench", words)
    return lines


def test_every_help_has_an_example_that_parses(cli):
    for path, _ in commands():
        assert check_command_lines(cli(*path, "--help").stdout.partition("Example")[2]), path


@pytest.mark.parametrize("text", [case for case in blocks("sh") if re.search(r"(?m)^slicebench ", case.values[0])])
def test_command_lines_in_the_manual_parse(cli, text):
    for name, value in re.findall(r'(?m)^(\w+)="(.*)"$', text):
        text = text.replace(f"${name}", value)
    assert check_command_lines(text)


@pytest.mark.parametrize("text", blocks("yaml"))
def test_recipes_in_the_manual_are_valid(cli, text):
    document = parse_yaml(text, "example")
    assert problems_in(Layer(document.data, "example", document.lines), model_for(document.data, Site)) == []
    if "accelerator" in document.data and not {"source", "extends"} & document.data.keys():
        cli("flags", "explain", cli.recipe(text))


@pytest.mark.parametrize("text", blocks("python"))
def test_python_in_the_manual_runs(cli, text):
    exec(text, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_recipe_key_is_in_the_manual():
    """The generated list has them all, so it does not count."""
    manual = "".join(page.read_text() for page in PAGES if page.name != "keys.md")
    assert [key for key in Recipe.model_fields if not re.search(rf"`{key}\b|^{key}:", manual, re.MULTILINE)] == []


def test_every_bundled_recipe_says_what_it_is_for():
    assert all(yaml.safe_load(path.read_text())["description"] for path in bundled_recipes().values())


def test_version_completion_and_a_misspelt_command(cli, monkeypatch):
    assert re.fullmatch(r"slicebench, version \d+\.\d+\.\d+\n", cli("--version").stdout)
    assert "Did you mean resume?" in cli.refusal("resum")
    for name, value in {
        "_SLICEBENCH_COMPLETE": "bash_complete",
        "COMP_WORDS": "slicebench flags ab",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(name, value)
    assert cli().stdout == "plain,ablate\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("run rec", "file,rec"),
        ("run buil", "plain,builtin"),
        ("run builtin --xla-flags-file fl", "file,fl"),
        ("show ni", "plain,nightly-1"),
    ],
)
def test_recipes_files_and_runs_are_completed(cli, monkeypatch, typed, offered):
    cli("run", cli.fake_recipe(), "--run-id", "nightly-1")
    monkeypatch.setenv("_SLICEBENCH_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"slicebench {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert cli().stdout.split() == [offered]
