"""Retries, hopeless cells, and runs whose summaries an earlier version stored."""

import json
import shutil

import pytest

# A step takes the seconds in the file `speed`. A trial fails with the text of the file named after its cell and round.
SCRIPT = """
echo "$X/$SLICEBENCH_ROUND" >> starts
for file in "fail-$X" "fail-$X-$SLICEBENCH_ROUND"; do if [ -e "$file" ]; then cat "$file"; exit 1; fi; done
for step in $(seq 0 21); do
  seconds=$(cat speed).00$SLICEBENCH_ROUND
  if [ "$X" = stalls ] && [ $((step % 5)) = 2 ]; then seconds=900; fi
  echo "completed step: $step, seconds: $seconds"
done
"""
OUT_OF_MEMORY = "jaxlib._jax.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes.\n"


@pytest.fixture
def recipe(cli):
    (cli.folder / "speed").write_text("100")
    return lambda cells, **keys: cli.recipe(command=["sh", "-c", SCRIPT], matrix={"env.X": cells}, **keys)


def take_starts(cli):
    starts = sorted((cli.folder / "starts").read_text().split())
    (cli.folder / "starts").unlink()
    return starts


def keep_only_medians(cli, run):
    """Makes the run's summaries like those of 0.1.0."""
    for file in cli.folder.glob(f"store/runs/{run}/trials/*/summary.json"):
        summary = json.loads(file.read_text())
        for key in ("mean_step_time_s", "metrics", "evidence", "earlier_tries"):
            del summary[key]
        file.write_text(json.dumps(summary))


def retry_on_a_quicker_machine(cli, recipe, failures):
    for failure in failures:
        (cli.folder / f"fail-{failure}").touch()
    cli("run", recipe(["a", "b", "c"], repeats=3), "--run-id", "r", status=1)
    take_starts(cli)
    for failure in failures:
        (cli.folder / f"fail-{failure}").unlink()
    (cli.folder / "speed").write_text("94")
    return cli.json("resume", "r", "--retry-failed")


def test_a_retry_runs_its_baseline_again_and_each_variant_keeps_the_try_that_ran_beside_it(cli, recipe):
    result = retry_on_a_quicker_machine(cli, recipe, ["b-2"])
    assert take_starts(cli) == ["a/2", "b/2"]
    _, retried, other = result["variants"]
    for variant in (retried, other):
        assert (variant["vs_baseline"]["verdict"], variant["vs_baseline"]["ratio"]) == ("same", 1)
    assert [earlier["state"] for earlier in retried["trials"][1]["earlier_tries"]] == ["failed"]
    assert {caveat["kind"] for caveat in retried["caveats"]} >= {"failed_trials", "retries"}
    assert (result["ok"], cli.json("show", "r")) == (True, result)


def test_a_retry_of_the_baseline_runs_all_its_variants_again(cli, recipe):
    result = retry_on_a_quicker_machine(cli, recipe, ["a-1"])
    assert take_starts(cli) == ["a/1", "b/1", "c/1"]
    assert [variant["vs_baseline"]["verdict"] for variant in result["variants"][1:]] == ["same", "same"]


def test_failures_that_were_retried_still_count(cli, recipe):
    comparison = retry_on_a_quicker_machine(cli, recipe, ["b"])["variants"][1]["vs_baseline"]
    assert (comparison["verdict"], comparison["ratio"]) == ("inconclusive", 1)


@pytest.mark.parametrize("repeats", [4, "auto"])
def test_a_cell_that_has_twice_run_out_of_memory_is_not_run_again_and_the_rest_are_ranked(cli, recipe, repeats):
    (cli.folder / "fail-a").write_text(OUT_OF_MEMORY)
    result = cli.json("run", recipe(["a", "stalls", "c"], repeats=repeats), "--run-id", "r", status=1)
    assert [start for start in take_starts(cli) if start.startswith("a")] == ["a/1", "a/2"]
    assert (result["state"], len(result["variants"][0]["trials"])) == ("finished", 2)
    assert "not run again" in result["variants"][0]["caveats"][0]["message"]
    names = [variant["name"] for variant in result["variants"]]
    assert [(it["variant"], it["could_be_best"]) for it in result["ranking"]] == [(names[2], True), (names[1], False)]

    (cli.folder / "fail-a").unlink()
    trials = cli.json("resume", "r", "--retry-failed")["variants"][0]["trials"]
    assert len(trials) >= 3
    assert {trial["state"] for trial in trials} == {"succeeded"}


def test_a_cell_that_fails_otherwise_keeps_all_its_rounds(cli, recipe):
    (cli.folder / "fail-a").write_text("ValueError: by chance\n")
    assert len(cli.json("run", recipe(["a"], repeats=3), status=1)["variants"][0]["trials"]) == 3


def test_a_run_whose_summaries_have_only_medians_is_measured_again_where_it_has_slow_steps(cli, recipe):
    result = cli.json("run", recipe(["a", "stalls"], repeats=2), "--run-id", "r")
    keep_only_medians(cli, "r")
    again = cli.json("show", "r")["variants"][1]
    assert again["vs_baseline"] == result["variants"][1]["vs_baseline"]
    assert (again["vs_baseline"]["verdict"], again["vs_baseline"]["ratio"]) == ("slower", pytest.approx(2.6, abs=0.01))

    for chunk in cli.folder.glob("store/runs/r/trials/*/chunks/*.json"):
        chunk.unlink()
    assert [caveat["kind"] for caveat in cli.json("show", "r")["variants"][1]["caveats"]] == ["median_only"]


def test_a_search_that_began_by_medians_goes_on_by_them(cli, recipe):
    keys = {"command": ["sh", "-c", SCRIPT], "env": {"X": "stalls"}, "matrix": {"env.N": [1, 2]}, "repeats": "auto"}
    cli("run", cli.recipe(**keys, max_repeats=4), "--run-id", "r")
    trials = sorted(cli.folder.glob("store/runs/r/trials/*"), key=lambda folder: folder.name[-2:])
    for folder in [*trials[1:], cli.folder / "store/runs/r/conclusions"]:
        shutil.rmtree(folder)
    keep_only_medians(cli, "r")
    comparison = cli.json("resume", "r")["variants"][1]["vs_baseline"]
    assert (comparison["verdict"], comparison["ratio"]) == ("same", 1)
    assert {caveat["kind"] for caveat in comparison["caveats"]} == {"median_only"}


def test_a_history_measures_old_runs_as_it_does_new_ones(cli, recipe):
    uneven = cli.recipe(command=["sh", "-c", SCRIPT.replace("900", "122")], env={"X": "stalls"})
    for run in "abcdefg":
        cli("run", uneven, "--run-id", run)
        if run < "e":
            keep_only_medians(cli, run)
    assert cli.json("history", "recipe", "--gate")["change_points"] == []
