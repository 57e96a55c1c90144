"""The pages that describe the code, architecture.md and python.md, agree with it."""

import inspect
import re
import tomllib

import pytest

import benchmarks
from tests.conftest import ROOT

ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text()
PYTHON_API = (ROOT / "docs" / "python.md").read_text()
FUNCTION_ROWS = re.findall(r"^\| `(\w+)\((.*?)\)` \| [`\[].*? \|(.*?)\|", PYTHON_API, re.MULTILINE)
SHARED_ARGUMENTS = {"settings", "add_xla_flags", "remove_xla_flags", "run_id", "check", "store"}


def in_backticks(text):
    return re.findall(r"`([^`]+)`", text)


def test_the_layers_are_those_that_import_linter_checks():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (layers,) = [contract["layers"] for contract in contracts if contract["type"] == "layers"]
    section = ARCHITECTURE.partition("## Layers")[2].partition("\n## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert [" | ".join(in_backticks(cell)) for cell in first_cells] == layers


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`((?:benchmarks|runner|tests|bench)/[\w/.]*)`", ARCHITECTURE)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_every_public_name_is_on_the_page():
    assert [name for name in benchmarks.__all__ if not re.search(rf"`{name}[`(]", PYTHON_API)] == []


@pytest.mark.parametrize(("name", "first_arguments", "own_arguments"), FUNCTION_ROWS)
def test_a_function_has_the_arguments_in_its_row(name, first_arguments, own_arguments):
    parameters = list(inspect.signature(getattr(benchmarks, name)).parameters)
    positional = first_arguments.split(", ")
    assert parameters[: len(positional)] == positional
    assert set(parameters[len(positional) :]) - SHARED_ARGUMENTS == set(in_backticks(own_arguments))
