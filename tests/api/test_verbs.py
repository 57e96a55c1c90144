"""The functions of the Python API that resume, cancel, soak and experiment."""

import inspect
import sys

import pytest

import benchmarks
from tests.conftest import ROOT

FLAG_TRAINER = [sys.executable, "-S", str(ROOT / "tests/support/flag_trainer.py")]
FLAGS = ["--xla_a=1", "--xla_b=1", "--xla_c=1"]
FIRST_ARGUMENTS = {
    "recipe": ("run", "dry_run", "check", "estimate", "history", "soak", "ablate", "bisect", "tune"),
    "run_id": ("show", "resume", "cancel", "report"),
}


def flag_recipe(cli, env, **keys):
    return cli.recipe(command=FLAG_TRAINER, env=env, xla_flags={"add": FLAGS}, **keys)


def test_each_function_takes_a_recipe_or_a_run_id_first_and_the_rest_by_name():
    for first, names in FIRST_ARGUMENTS.items():
        for name in names:
            assert name in benchmarks.__all__
            parameters = list(inspect.signature(getattr(benchmarks, name)).parameters.values())
            assert parameters[0].name == first, name
            assert all(parameter.kind == parameter.KEYWORD_ONLY for parameter in parameters[1:]), name


def test_every_public_name_can_be_imported():
    for name in benchmarks.__all__:
        assert getattr(benchmarks, name).__name__ == name


def test_resume_retries_only_when_asked(cli):
    recipe = cli.recipe(command=["bash", "-c", f"test -e mended && exec {' '.join(FLAG_TRAINER)}"], repeats=1)
    failed = benchmarks.run(recipe, store="here")
    (cli.folder / "mended").touch()
    assert (failed.ok, benchmarks.resume(failed, store="here").ok) == (False, False)
    assert benchmarks.resume(failed.run, retry_failed=True, store="here").ok


def test_a_result_is_looked_up_in_its_own_store(cli):
    in_default = benchmarks.run(cli.fake_recipe(repeats=1), run_id="same-id")
    elsewhere = benchmarks.run(cli.fake_recipe(repeats=1, env={"STEP_SECONDS": "9"}), run_id="same-id", store="other")
    assert benchmarks.show("same-id") == in_default
    for function in (benchmarks.show, benchmarks.resume, benchmarks.cancel):
        assert function(elsewhere) == elsewhere
    assert "9.001" in benchmarks.report(elsewhere).markdown
    with pytest.raises(benchmarks.InputError, match="different stores"):
        benchmarks.compare(in_default, elsewhere)


def test_a_dictionary_is_not_a_recipe():
    with pytest.raises(benchmarks.InputError, match="use Recipe"):
        benchmarks.run({"steps": 3})


def test_cancel_stops_a_run_that_another_process_drives(cli):
    starts = cli.folder / "starts"
    recipe = cli.fake_recipe(env={"HOLD_UNTIL": "never", "STARTS_FILE": str(starts)})
    client = cli.spawn("run", recipe, "--run-id=held")
    cli.wait_until(starts.exists)
    assert benchmarks.cancel("held").state == "cancelled"
    client.wait(60)
    assert len(starts.read_text().splitlines()) == 1


def test_a_soak_has_the_commands_defaults(cli):
    recipe = cli.fake_recipe(env={"SLEEP": "0.05"})
    result = benchmarks.soak(recipe, duration="1s", run_id="soak")
    assert result.ok
    # The command would refuse this id if its settings differed from those of the stored run.
    assert cli.json("soak", recipe, "--duration=1s", "--run-id=soak") == result.as_json()
    with pytest.raises(benchmarks.InputError, match="needs a length"):
        benchmarks.soak(recipe)


def test_an_ablation_ranks_the_flags(cli):
    result = benchmarks.ablate(flag_recipe(cli, {"SLOW_WITH": FLAGS[1]}, repeats=3), only=["xla_a", "xla_b"])
    assert [effect.flags for effect in result.effects] == [(FLAGS[1],), (FLAGS[0],)]
    assert result.as_json() == cli.json("show", result.run)


def test_a_bisection_names_its_culprits(cli):
    result = benchmarks.bisect(flag_recipe(cli, {"FAILS_WITH": FLAGS[2]}))
    assert (result.outcome, result.culprits) == ("found", [FLAGS[2]])
    assert benchmarks.show(result.run).culprits == benchmarks.resume(result).culprits == [FLAGS[2]]
    assert result.as_json() == cli.json("show", result.run)


def test_a_tuning_names_its_winner_and_writes_its_recipe(cli):
    space = {"flags": {"xla_a": [1, 2]}, "use_compiler": False}
    result = benchmarks.tune(flag_recipe(cli, {"SLOW_WITH": FLAGS[0]}, tune=space, repeats=3), output="best.yaml")
    assert "--xla_a=2" in result.winner.flags["trainer"]
    assert "--xla_a=2" in (cli.folder / "best.yaml").read_text()
    assert benchmarks.tune(flag_recipe(cli, {}, tune=space, repeats=2)).winner is None


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("ablate", {"by": "flags"}, "one of flag, bundle"),
        ("bisect", {"by": "speed"}, "one of failure"),
        ("bisect", {"max_trials": 0}, "1 or more"),
        ("tune", {"output": "absent/best.yaml"}, "folder is missing"),
        ("run", {"detach": True, "in_cluster": True}, "Leave out detach"),
        ("run", {"supervisor_image": "image"}, "Add in_cluster=True"),
        ("tune", {"output": "."}, "is a folder"),
        ("run", {"run_id": 5}, "must be text"),
        ("run", {"settings": ["steps=3"]}, "must be a dictionary"),
        ("run", {"add_xla_flags": {"--xla_d": 1}}, "list of strings"),
        ("run", {"remove_xla_flags": [1]}, "list of strings"),
        ("run", {"detach": True}, "on a cluster"),
    ],
)
def test_bad_arguments_are_input_errors(cli, name, arguments, words):
    with pytest.raises(benchmarks.InputError, match=words):
        getattr(benchmarks, name)(flag_recipe(cli, {}), **arguments)
