"""Today's commands, recipe keys, names, Python and JSON keys hold all that each release had."""

import logging
import runpy
import sys

import pydantic
import pytest

import benchmarks
import xla_flags
from runner.errors import WorkloadError
from tests.conftest import FAKE_TRAINER
from tests.released import breaks, surface
from tests.released.frozen import RELEASES, read_frozen
from tests.released.outputs import describe_outputs

each_release = pytest.mark.parametrize("release", RELEASES)


def programs_of(release):
    return sorted({words.split()[0] for words in read_frozen(release, "commands")})


def help_of_module(name, monkeypatch, capsys):
    """Returns what `python -m NAME --help` prints."""
    monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module(name, run_name="__main__")
    return capsys.readouterr().out


def test_the_first_release_is_among_those_checked():
    assert "0.1" in RELEASES


@each_release
def test_commands_keep_their_options_and_arguments(release):
    today = surface.describe_commands({name: surface.find_program(name) for name in programs_of(release)})
    assert list(breaks.command_breaks(read_frozen(release, "commands"), today)) == []


@each_release
def test_a_users_own_recipe_module_keeps_the_options_of_run(release):
    options = read_frozen(release, "commands")["slicebench run"]["options"]
    today = surface.describe_commands({"mine": benchmarks.recipe_main(benchmarks.Recipe(name="mine"))})
    assert list(breaks.command_breaks({"mine": {"arguments": [], "options": options}}, today)) == []


@each_release
def test_each_module_runs_as_a_program(release, monkeypatch, capsys):
    for name in set(programs_of(release)) - {"slicebench"}:
        assert "Usage:" in help_of_module(name, monkeypatch, capsys)


@each_release
def test_recipes_keep_their_keys(cli, release):
    today = surface.describe_schema(cli.json("schema"))
    assert list(breaks.schema_breaks(read_frozen(release, "schema"), today)) == []


@each_release
def test_names_are_still_known(cli, release):
    assert list(breaks.name_breaks(read_frozen(release, "names"), surface.describe_names(cli))) == []


@each_release
def test_accelerators_keep_their_shapes(release):
    frozen = read_frozen(release, "accelerators")
    assert {name: surface.describe_accelerator(name) for name in frozen} == frozen


@each_release
def test_python_keeps_its_signatures_and_classes(release):
    assert list(breaks.python_breaks(read_frozen(release, "python"), surface.describe_python())) == []


def test_bad_input_raises_the_public_error_classes():
    with pytest.raises(pydantic.ValidationError):
        benchmarks.Recipe(no_such_key=1)
    with pytest.raises(benchmarks.InputError) as raised:
        benchmarks.dry_run("builtin", settings={"no_such_key": 1})
    assert "no_such_key" in raised.value.problems[0]
    with pytest.raises(xla_flags.FlagError):
        xla_flags.find_bundle("no_such_bundle")
    with pytest.raises(WorkloadError):
        benchmarks.dry_run("builtin", settings={"workload_name": "w" * 100})


def test_a_run_from_python_logs_to_slicebench_and_returns_a_result(caplog):
    with caplog.at_level(logging.INFO, logger="slicebench"):
        result = benchmarks.run(benchmarks.Recipe(name="mine", command=FAKE_TRAINER))
    assert any(record.name.partition(".")[0] == "slicebench" for record in caplog.records)
    assert isinstance(result, benchmarks.RunResult)
    assert benchmarks.show(result.run) == result


def test_commands_keep_their_json_keys_and_exports_their_columns(cli):
    today = describe_outputs(cli)
    for release in RELEASES:
        frozen = read_frozen(release, "outputs")
        problems = []
        for command, keys in frozen["json"].items():
            problems += [f"{command}: {problem}" for problem in breaks.json_breaks(keys, today["json"][command])]
        assert problems == []
        # A spreadsheet or a script may take columns by their position, so new ones go last.
        assert today["csv"][: len(frozen["csv"])] == frozen["csv"]
        assert today["bigquery"]["table"] == frozen["bigquery"]["table"]
        assert today["bigquery"]["columns"].items() >= frozen["bigquery"]["columns"].items()
