"""The whole `check` command with the real libtpu."""

import pytest

from xla_flags.compilers import find_libtpu, libtpu_of_build

CULPRITS = ["--xla_tpu_enable_async_collective_fusion_fuse_all_gather=true", "--xla_enable_async_all_gather=true"]
MODEL = {"model": "llama2_7b_4096", "accelerator": "v6e-256"}


def errors(variant):
    return [finding for finding in variant["findings"] if finding["severity"] == "error"]


def test_a_catalogue_model_is_refused_and_its_fix_passes(cli):
    recipe = cli.recipe(**MODEL, libtpu="0.0.53.3")
    [variant] = cli.json("check", recipe, status=1)["variants"]
    [refusal] = errors(variant)
    assert refusal["flags"] == CULPRITS
    assert "set by bundle cf_for_all_gather" in refusal["message"]
    assert variant["compiler"].startswith("libtpu 0.0.53.3 ")
    assert cli("run", recipe, "--check", "--dry-run", status=1).stdout == ""
    cli("check", recipe, *variant["fix"])


def test_an_older_libtpu_takes_the_same_flags(cli):
    assert "libtpu 0.0.42.1" in cli("check", cli.recipe(**MODEL), "--libtpu", "0.0.42.1").stdout


def test_under_pathways_a_refusal_does_not_block_the_run(cli):
    recipe = cli.recipe(**MODEL, framework="pathways")
    assert "may not be the image's compiler" in cli("check", recipe, "--libtpu", "0.0.53.3", status=1).stdout
    assert cli.json("run", recipe, "--check", "--libtpu", "0.0.53.3", "--dry-run")["items"]


def test_experiments_ask_the_libtpu_that_is_named(cli):
    recipe = cli.recipe(**MODEL)
    assert cli.json("flags", "bisect", recipe, "--by", "check", "--libtpu", "0.0.53.3")["culprits"] == CULPRITS
    space = {"flags": {CULPRITS[1].partition("=")[0]: [True]}}
    recipe = cli.recipe(**MODEL, xla_flags={"remove": CULPRITS[1]}, tune=space)
    assert "are refused" in cli.refusal("flags", "tune", recipe, "--dry-run", "--libtpu", "0.0.53.3")


def test_a_flag_of_xla_itself_is_sent_to_its_variable(cli):
    args, flag = ("check", cli.recipe(accelerator="v6e-4", libtpu="0.0.53.3")), "--xla_disable_hlo_passes=algsimp"
    assert f"--set env.XLA_FLAGS={flag}" in cli(*args, f"--add-xla-flag={flag}", status=1).stdout
    cli(*args, "--set", f"env.XLA_FLAGS={flag}")


def test_a_logged_build_tells_the_version():
    build = "Built on Dec 8 2026 04:25:50 (1796732750) cl/1038968578"
    assert find_libtpu("0.0.53.3") == libtpu_of_build(build)
    assert libtpu_of_build("Built on Jan 1 2020 00:00:00 (1577836800) cl/987654321987") is None


@pytest.mark.parametrize(("accelerator", "slices"), [("v6e-1", 1), ("v5p-8", 2)])
def test_the_builtin_model_is_compiled(cli, accelerator, slices):
    recipe = cli.recipe(accelerator=accelerator, slices=slices, libtpu="0.0.53.3")
    [variant] = cli.json("check", recipe, "--compile")["variants"]
    assert 0.001 < variant["compiled_memory_gib"] < 1


def test_a_model_that_does_not_fit_fails(cli):
    params = {"width": 4096, "heads": 32, "layers": 64}
    recipe = cli.recipe(accelerator="v5litepod-8", mesh={"data": -1}, params=params, libtpu="0.0.53.3")
    [variant] = cli.json("check", recipe, "--compile", status=1)["variants"]
    assert "The model does not fit" in errors(variant)[0]["message"]
