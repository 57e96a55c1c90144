"""`flags search`, `flags diff` and the note on defaults, with a scripted libtpu. The libtpu target asks real ones."""

import pytest

from tests.support.scripted_compiler.fake_jax import (
    ASYNC_ALL_GATHER,
    FUSE_ALL_GATHER,
    FUSION,
    LAUNCH_BARRIER,
    RATIO,
    RNG,
    TRI_STATE,
    UNLISTED,
    VMEM_LIMIT,
)
from tests.support.scripted_compiler.machine import NEW, OLD

pytestmark = pytest.mark.usefixtures("machine")


def defaults_of(cli, flags, *options, **keys):
    recipe = cli.recipe(**{"accelerator": "v5p-8", "libtpu": NEW, "xla_flags": {"add": flags}, **keys})
    [variant] = cli.json("check", recipe, *options)["variants"]
    return variant["defaults"]


def test_search_reads_the_flag_file_once_and_without_the_users_flags(cli, machine, monkeypatch):
    monkeypatch.setenv("LIBTPU_INIT_ARGS", f"--{VMEM_LIMIT}=5")
    found = cli.json("flags", "search", "vmem", "--libtpu", NEW)
    [flag] = found["flags"]
    assert found["compiler"] == f"libtpu {NEW}"
    assert (flag["name"], flag["type"], flag["default"]) == (VMEM_LIMIT, "int", "-1")
    assert flag["bundles"]["dense_vmem_limit"] == "98304"

    output = cli("flags", "search", f"--{ASYNC_ALL_GATHER}", f"--{LAUNCH_BARRIER}", "--libtpu", NEW).stdout
    assert f"--{ASYNC_ALL_GATHER}  type unknown, default auto" in output
    assert "JAX sets it to true on a TPU" in output
    assert len(machine.compiler_requests()) == 1


@pytest.mark.parametrize("args", [[OLD, NEW], ["--libtpu", OLD, "--libtpu", NEW], ["--libtpu", OLD, NEW]])
def test_diff_marks_who_sets_a_flag_that_changed_or_was_removed(cli, args):
    found = cli.json("flags", "diff", *args)
    [added] = found["added"]
    [removed] = found["removed"]
    [changed] = found["changed"]
    assert added["name"] == "xla_tpu_scripted_novelty"
    assert removed["name"] == "xla_tpu_overlap_compute_collective_tc"
    assert "cf_for_all_gather" in removed["bundles"]
    assert (changed["name"], changed["old"]["default"], changed["new"]["default"]) == (FUSE_ALL_GATHER, "true", "false")
    assert changed["models"]["llama2_7b_4096"] == "true"

    output = cli("flags", "diff", *args).stdout
    assert "Bundles or models set 2 of those" in output
    assert f"  --{FUSE_ALL_GATHER}  true -> false\n      set to true by bundle" in output


@pytest.mark.parametrize(("named", "installed"), [(OLD, NEW), (NEW, OLD)])
def test_one_version_and_the_installed_one_go_from_older_to_newer(cli, machine, monkeypatch, named, installed):
    monkeypatch.setenv("TPU_LIBRARY_PATH", str(machine.library(installed)))
    assert cli("flags", "diff", named).stdout.startswith(f"From libtpu {OLD} to libtpu {NEW}: 1 added, 1 removed")


@pytest.mark.parametrize(("package", "version"), [("libtpu", "0.0.46"), ("jaxlib", "0.9.2")])
def test_a_version_that_cannot_be_installed_fails_with_pips_reason(cli, package, version):
    error = cli("flags", "search", "x", f"--{package}", version, status=1).stderr
    assert f"Error: {package} {version} could not be installed: No matching distribution" in error


def test_check_notes_every_spelling_of_a_default_and_no_other_flag(cli, machine):
    defaults = [f"--{FUSION}=1", f"--{TRI_STATE}=DISABLED", f"--{RATIO}=0.50", f"--{RNG}=false"]
    others = [f"--{VMEM_LIMIT}=98304", f"--{ASYNC_ALL_GATHER}=false", f"--{UNLISTED}=0", f"--{LAUNCH_BARRIER}=false"]
    found = defaults_of(cli, defaults + others)
    assert found["flags"] == defaults
    assert found["compiler"] == f"libtpu {NEW}"
    assert {request["topology"] for request in machine.compiler_requests()} == {"v5p:2x2x1"}


def test_the_note_is_about_the_version_that_was_asked(cli):
    flags = [f"--{FUSE_ALL_GATHER}=true"]
    assert defaults_of(cli, flags) == {"compiler": f"libtpu {NEW}", "flags": [], "doubt": None, "note": None}
    found = defaults_of(cli, flags, "--libtpu", OLD)
    assert found["flags"] == flags
    assert f"in libtpu {OLD}, which may not be the image's compiler" in found["note"]


def test_the_note_is_shown_only_under_its_own_variant(cli):
    output = cli("check", cli.recipe(accelerator="v6e-4", libtpu=NEW), "--ab", f"--add-xla-flag=--{RATIO}=0.5").stdout
    without_flag, with_flag, _ = output.split("\n\n")
    assert "Note" not in without_flag
    assert f"Note: 1 flag equals its default in libtpu {NEW}. Other versions may have other defaults." in with_flag


def test_a_flag_that_undoes_the_trainers_own_is_not_noted(cli):
    assert defaults_of(cli, [f"--{RNG}=false", f"--{FUSION}=true"], trainer="maxtext")["flags"] == [f"--{FUSION}=true"]


def test_nothing_is_noted_under_pathways_or_beside_a_flag_file(cli, tmp_path):
    assert defaults_of(cli, [f"--{FUSION}=true"], "--libtpu", NEW, framework="pathways", libtpu=None) is None
    (tmp_path / "more").write_text(f"--{FUSION}=false\n")
    assert defaults_of(cli, [f"--flagfile={tmp_path / 'more'}", f"--{FUSION}=true"]) is None


def test_without_a_flag_file_search_fails_but_check_passes(cli, monkeypatch):
    monkeypatch.setenv("SCRIPTED_NO_FLAG_FILE", "1")
    assert "wrote no flag file" in cli("flags", "search", "x", "--libtpu", NEW, status=1).stderr
    found = defaults_of(cli, [f"--{FUSION}=true"])
    assert (found["compiler"], found["flags"]) == (None, [])
    assert "not compared with their defaults" in found["note"]
