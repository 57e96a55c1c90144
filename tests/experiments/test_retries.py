"""What `resume --retry-failed` does to a search."""

import sys

import pytest

TRAINER = """
import os, pathlib, sys
flags = os.environ.get("XLA_FLAGS", "").split()
round_number = int(os.environ["SLICEBENCH_ROUND"])
if eval(pathlib.Path("fails_if").read_text()):
    sys.exit(3)
seconds = (0.9 if "--xla_quick=1" in flags else 1) * (1.3 if "--xla_slow=1" in flags else 1)
for step in range(5):
    print(f"completed step: {step}, seconds: {seconds}")
"""
TUNE = {"on_off": ["--xla_quick=1", "--xla_bad=1"], "use_compiler": False}


@pytest.fixture
def retried(cli):
    def run_and_retry(command, fails_if, status, **keys):
        recipe = cli.recipe(command=[sys.executable, "-S", "-c", TRAINER], repeats=2, **keys)
        (cli.folder / "fails_if").write_text(fails_if)
        cli("flags", *command, recipe, "--run-id", "r", status=status)
        (cli.folder / "fails_if").write_text("False")
        result = cli.json("resume", "r", "--retry-failed")
        assert cli.json("show", "r") == result
        return result

    return run_and_retry


def trials_of(result):
    return [trial for variant in result["variants"] for trial in variant["trials"]]


def retries_of(result):
    return {(trial["variant"], trial["round"]) for trial in trials_of(result) if trial["retry"]}


def test_a_tuning_repeats_the_failed_pair_and_keeps_the_failures_of_its_search(retried):
    result = retried(["tune"], "'--xla_bad=1' in flags or flags and round_number == 3", 1, tune=TUNE)
    assert result["gain"] and retries_of(result) == {("baseline", 3), ("point 2", 3)}
    assert sum(trial["state"] == "failed" for trial in trials_of(result)) == 2


def test_a_tuning_in_which_no_point_ran_searches_again(retried):
    assert retried(["tune"], "flags", 1, tune=TUNE)["gain"]


def test_a_bisection_repeats_both_sides_of_a_failed_round(retried):
    flags = {"add": ["--xla_slow=1", "--xla_idle=1"]}
    result = retried(["bisect", "--by=slowness"], "not flags and round_number == 4", 1, xla_flags=flags)
    assert result["culprits"] == ["--xla_slow=1"]
    assert retries_of(result) == {("no flags", 4), ("flags 1", 4)}


def test_a_bisection_keeps_the_failures_that_its_new_path_does_not_reach(retried):
    flags = {"add": ["--xla_bad=1", "--xla_idle=1"]}
    result = retried(["bisect"], "'--xla_bad=1' in flags", 0, xla_flags=flags)
    assert result["outcome"] == "full_set_passes"
    assert [caveat["kind"] for caveat in result["caveats"]] == ["failed_trials"]
    assert sum(trial["state"] == "failed" for trial in trials_of(result)) == 3
