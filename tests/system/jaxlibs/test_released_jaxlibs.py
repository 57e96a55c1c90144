"""`flags search` and `flags diff` with released jaxlibs, which the commands install into an empty cache."""

import shutil
import sysconfig
import venv
from importlib import metadata

import pytest

from tests.support import xla_oracle
from xla_flags.compilers.flag_lists.of_jaxlib import defaults_among
from xla_flags.compilers.jaxlibs import find_jaxlib

OLDEST = "0.4.38"  # Its message on unknown flags names known ones too.
OLD = "0.6.2"
NEW = "0.9.2"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def _one_cache(cache, monkeypatch):
    monkeypatch.setenv("SLICEBENCH_CACHE", str(cache))


def empty_python(folder):
    venv.create(folder, symlinks=True)
    return folder / "bin/python"


def python_with(version, folder):
    """Returns a Python that has this jaxlib, and neither jax nor protobuf."""
    python = empty_python(folder)
    site = sysconfig.get_path("purelib", vars={"base": folder})
    (folder / site / "jaxlib.pth").write_text(str(find_jaxlib(version).packages))
    return python


def by_name(flags):
    return {flag["name"]: flag for flag in flags}


def test_a_version_is_installed_for_a_python_that_has_no_packages(cli, tmp_path):
    python = empty_python(tmp_path / "empty")
    assert "has no jaxlib" in cli("flags", "search", "--python", python, status=1).stderr
    found = cli.json("flags", "diff", OLD, "--python", python)
    assert (found["old"], found["new"]) == (f"jaxlib {OLD}", f"jaxlib {metadata.version('jaxlib')}")


@pytest.mark.parametrize("version", [OLDEST, OLD, NEW])
def test_the_list_agrees_with_jaxlib_itself(cli, version):
    found = cli.json("flags", "search", "--jaxlib", version)
    assert found["compiler"] == f"jaxlib {version}"
    xla_oracle.assert_that_the_defaults_change_nothing(find_jaxlib(version), found["flags"])
    xla_oracle.assert_that_the_help_agrees(find_jaxlib(version), found["flags"])


def test_each_jaxlib_refuses_the_flags_that_only_the_other_lists(cli):
    found = cli.json("flags", "diff", OLD, NEW)
    for lacking, flags in ((OLD, found["added"]), (NEW, found["removed"])):
        given = [f"--{flag['name']}=0" for flag in flags]
        assert len(given) > 10
        unknown = xla_oracle.parse(find_jaxlib(lacking), given).stderr.partition("Unknown flags in XLA_FLAGS:")[2]
        assert set(given) <= set(unknown.split())


def test_a_changed_default_names_the_bundles_that_set_it(cli):
    changed = by_name(cli.json("flags", "diff", OLD, NEW)["changed"])
    estimator = changed["xla_gpu_enable_analytical_sol_latency_estimator"]
    assert (estimator["old"]["default"], estimator["new"]["default"]) == ("false", "true")
    assert changed["xla_gpu_enable_command_buffer"]["bundles"]["gpu_no_command_buffers"] == ""
    assert 'set to "" by bundles gpu_no_command_buffers' in cli("flags", "diff", OLD, NEW).stdout


def test_every_spelling_gives_the_same_answer_with_no_registry(cli, tmp_path, monkeypatch):
    expected = cli.json("flags", "diff", OLD, NEW)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert cli.json("flags", "diff", "--jaxlib", OLD, "--jaxlib", "0.9.*") == expected
    old_python = python_with(OLD, tmp_path / "old")
    new_python = python_with(NEW, tmp_path / "new")
    assert cli.json("flags", "diff", "--python", old_python, "--python", new_python) == expected
    assert cli.json("flags", "diff", NEW, "--python", old_python) == expected
    assert by_name(cli.json("flags", "diff", NEW, OLD)["added"]) == by_name(expected["removed"])


def test_a_default_that_undoes_another_flag_is_not_noted(cli):
    """In this version, xla_gpu_graph_level changes the option of xla_gpu_enable_command_buffer."""
    [listed] = cli.json("flags", "search", "xla_gpu_enable_command_buffer", "--jaxlib", OLD)["flags"]
    default = f"--{listed['name']}={listed['default']}"
    assert defaults_among(find_jaxlib(OLD), [default], [default]) == (default,)
    assert defaults_among(find_jaxlib(OLD), ["--xla_gpu_graph_level=0", default], [default]) == ()
