"""The public Python surface."""

import json

import pytest

import benchmarks
from tests.conftest import FAKE_TRAINER


def test_a_run_gives_what_the_command_line_shows(cli):
    recipe = benchmarks.Recipe(name="api", command=FAKE_TRAINER, matrix={"env.STEP_SECONDS": ["1", "2"]})
    result = benchmarks.run(recipe, settings={"repeats": 2}, run_id="r", store="here")
    comparison = result.variants[1].vs_baseline
    assert (result.ok, comparison.verdict, comparison.ratio) == (True, "slower", pytest.approx(2))
    assert benchmarks.show("r", store=cli.folder / "here") == result
    assert result.as_json() == cli.json("show", "r", "--store", "here")


def test_flag_edits_make_an_ab_run(cli):
    recipe = cli.fake_recipe(xla_flags={"add": "--xla_a=1"}, repeats=1)
    result = benchmarks.run(recipe, add_xla_flags=["--xla_b=2"], remove_xla_flags="xla_a", ab=True)
    assert [it.flags for it in result.variants] == [{"trainer": ["--xla_a=1"]}, {"trainer": ["--xla_b=2"]}]


def test_a_flag_that_has_no_effect_is_warned_of(caplog):
    [jobset] = benchmarks.dry_run("builtin", add_xla_flags=["--xla_gpu_a=1"], settings={"repeats": 1, "image": "a"})
    assert "--xla_gpu_a=1" in json.dumps(jobset)
    assert [(it.levelname, "has no effect on cpu" in it.message) for it in caplog.records] == [("WARNING", True)]


def test_a_recipe_module_of_ones_own(capsys):
    main = benchmarks.recipe_main(benchmarks.Recipe(name="mine", command=["train"]))
    main(["--dry-run", "--json", "--set", "repeats=2"], standalone_mode=False)
    assert len(json.loads(capsys.readouterr().out)["items"]) == 2
