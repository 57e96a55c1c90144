"""The savings and the budgets, through the command line and with real processes."""

import sys

import pytest

from tests.conftest import ROOT

TRAINER = [sys.executable, "-S", str(ROOT / "tests/support/priced_trainer.py")]
FLAGS = [f"--xla_f{number}=1" for number in range(30)]
COSTS = [round(1 + 0.04 * number / 11, 4) for number in (5, 3, 9, 0, 1, 2, 4, 6, 7, 8, 10, 11)]
A_SECOND = 1 / 3600


def trials_of(result):
    return [trial for variant in result["variants"] for trial in variant["trials"]]


def test_an_ablation_of_thirty_flags_takes_fifty_trials_at_most(cli):
    env = {"WITHOUT": f"{FLAGS[4]}:3 {FLAGS[13]}:5 {FLAGS[27]}:10"}
    recipe = cli.recipe(command=TRAINER, env=env, xla_flags={"add": FLAGS}, repeats="auto")
    result = cli.json("flags", "ablate", recipe, "--run-id", "r")
    confirmed = [(effect["left_out"], effect["verdict"]) for effect in result["effects"] if not effect["screened"]]
    assert confirmed == [(FLAGS[27], "slower"), (FLAGS[13], "slower"), (FLAGS[4], "slower")]
    assert len(trials_of(result)) <= 50
    assert "only screened" in cli("show", "r").stdout
    assert "only screened" in cli("report", "r", "--format", "markdown").stdout


def test_an_ablation_with_no_repeats_says_how_to_have_it_screened(cli):
    ablate = ["flags", "ablate", cli.recipe(command=TRAINER, xla_flags={"add": FLAGS}), "--dry-run"]
    assert "each part gets 9 trials. With --set repeats=auto" in cli(*ablate).stderr
    assert "repeats=auto" not in cli(*ablate, "--set", "repeats=3").stderr


def test_the_best_of_twelve_takes_26_trials_at_most(cli):
    result = cli.json("run", cli.recipe(command=TRAINER, goal="best", matrix={"env.COST": COSTS}), "--run-id", "r")
    [winner] = [variant for variant in result["variants"] if variant["name"] == result["ranking"][0]["variant"]]
    assert len(trials_of(result)) <= 26 and float(winner["settings"]["env.COST"]) <= 1.01
    first, second = [trial["step_time_s"] for trial in winner["trials"][-2:]]
    assert winner["step_time_s"] == pytest.approx((first * second) ** 0.5, rel=1e-9)
    assert f"{winner['name']} is the best" in cli("report", "r", "--format", "markdown").stdout


def test_an_ab_with_history_takes_four_trials_and_says_what_it_borrowed(cli):
    recipe = cli.recipe(command=TRAINER, env={"WITHOUT": f"{FLAGS[0]}:3"}, xla_flags={"add": FLAGS[0]})
    cli("run", recipe, "--set", "repeats=10", "--run-id", "earlier")
    ab = ["run", recipe, "--ab", "--remove-xla-flag", "xla_f0", "--set", "repeats=auto", "--run-id", "r"]
    forecast = cli(*ab, "--dry-run").stderr
    assert "about 4 trials" in forecast and "in 1 earlier run" in forecast and "Greatest cost: 60 trials" in forecast
    result = cli.json(*ab)
    comparison = result["variants"][1]["vs_baseline"]
    assert (len(trials_of(result)), comparison["verdict"]) == (4, "slower")
    assert comparison["borrowed_noise"]["runs"] == ["earlier"] and "1 earlier run" in result["answer"][0]

    cli("delete", "earlier", "--yes")
    assert cli.json(*ab) == result


@pytest.mark.parametrize(
    ("command", "keys", "hang_at"),
    [
        (["run"], {"repeats": "auto", "matrix": {"env.COST": [1, 1.1, 1.2, 1.3, 1.4]}}, 7),
        (["run"], {"goal": "best", "matrix": {"env.COST": [1.1, 1, 1.2]}}, 5),
        (["flags", "ablate"], {"repeats": "auto", "xla_flags": {"add": FLAGS[:3]}}, 6),
        (["flags", "tune"], {"tune": {"on_off": FLAGS[:2], "use_compiler": False}}, 6),
    ],
    ids=["auto", "best", "screen", "tune"],
)
def test_a_design_goes_on_after_a_kill_as_if_there_was_none(cli, command, keys, hang_at):
    starts = cli.folder / "starts"
    env = {"WITHOUT": f"{FLAGS[0]}:20", "STARTS_FILE": str(starts), "HANG_AT": str(hang_at)}
    arguments = [*command, cli.recipe(command=TRAINER, env=env, **keys), "--run-id", "r"]
    client = cli.spawn(*arguments)
    cli.wait_until(lambda: starts.exists() and len(starts.read_text().split()) == hang_at)
    client.kill()
    client.wait()
    assert cli.json("show", "r")["state"] == "unfinished"
    resumed = cli.json("resume", "r")
    assert len(starts.read_text().split()) == len(trials_of(resumed)) + 1
    assert cli.json(*arguments, "--store", "another")["answer"] == resumed["answer"]


def test_a_dry_run_states_the_chip_hours_to_expect_and_the_most(cli):
    recipe = cli.recipe(model="llama3_1_8b_8192", accelerator="v6e-256", repeats=3, time_limit="30m")
    said = cli("run", recipe, "--dry-run").stderr
    assert "Expected cost: 3 trials. That is " in said and "by the estimated steps" in said
    assert "Greatest cost: 3 trials of 256 chips, which is 384.0 chip-hours at the time limit" in said
    assert "or 100 chip-hours if that comes first" in cli("run", recipe, "--dry-run", "--chip-hours", 100).stderr


def test_a_run_stops_before_its_budget_and_goes_on_with_a_larger_one(cli):
    recipe = cli.recipe(command=TRAINER, env={"TAKES_S": "0.1"}, matrix={"env.COST": [1, 2]}, repeats=100)
    stopped = cli.json("run", recipe, "--chip-hours", 4 * A_SECOND, "--run-id", "r")
    assert stopped["stopped_by_budget"] and "best answer so far" in stopped["answer"][0]
    assert stopped["variants"][1]["vs_baseline"]["ratio"] == pytest.approx(2, rel=0.02)
    assert len(trials_of(stopped)) <= 40
    assert cli.json("resume", "r") == stopped
    assert "Stopped at its budget" in cli("report", "r", "--format", "markdown").stdout
    assert "larger --chip-hours" in cli.refusal("resume", "r", "--retry-failed")
    assert len(trials_of(cli.json("resume", "r", "--chip-hours", 7 * A_SECOND))) > len(trials_of(stopped))


def test_a_trial_that_would_pass_the_budget_is_stopped_and_runs_again_with_a_larger_one(cli):
    env = {"STARTS_FILE": str(cli.folder / "starts"), "HANG_AT": "1"}
    arguments = ["run", cli.recipe(command=TRAINER, env=env), "--run-id", "r", "--chip-hours"]
    stopped = cli.json(*arguments, 3 * A_SECOND, status=1)
    [trial] = trials_of(stopped)
    assert (stopped["stopped_by_budget"], trial["state"], trial["cause"]["kind"]) == (True, "cancelled", "budget")
    finished = cli.json(*arguments, 60 * A_SECOND)
    assert not finished["stopped_by_budget"] and [trial["state"] for trial in trials_of(finished)] == ["succeeded"]
    assert finished["chip_hours"] > stopped["chip_hours"]
    assert "--retry-failed" not in str(finished["variants"][0]["caveats"])


def test_a_tuning_whose_search_the_budget_ended_says_so(cli):
    # On any machine, this pays for one point and for too few of the twenty rounds.
    tune = {"on_off": FLAGS[:8], "use_compiler": False, "chip_hours": 2 * A_SECOND}
    recipe = cli.recipe(command=TRAINER, tune=tune, env={"TAKES_S": "0.3"}, repeats=20)
    stopped = cli.json("flags", "tune", recipe, "--run-id", "r", status=1)
    assert stopped["stopped_by_budget"] and "only the best answer so far" in stopped["answer"][-1]
    assert "no trials left to run" in cli("resume", "r", "--chip-hours", 1, status=1).stderr


def test_a_bisection_that_its_budget_stops_has_failed(cli):
    recipe = cli.recipe(command=TRAINER, env={"TAKES_S": "0.3", "WITHOUT": ""}, xla_flags={"add": FLAGS})
    stopped = cli.json("flags", "bisect", recipe, "--by", "slowness", "--chip-hours", 1.2 * A_SECOND, status=1)
    assert stopped["stopped_by_budget"]


@pytest.mark.parametrize("budget", ["0", "-1", "nan", "inf"])
def test_a_budget_must_be_a_number_above_zero(cli, budget):
    recipe = cli.recipe(command=TRAINER)
    assert "--chip-hours" in cli.refusal("run", recipe, "--chip-hours", budget)
    cli("run", recipe, "--run-id", "r")
    assert "above 0" in cli.refusal("resume", "r", "--chip-hours", budget)


def test_a_budget_cannot_be_kept_with_no_client(cli):
    recipe = cli.recipe(command=TRAINER, image="any", cluster={"context": "absent"})
    assert "--in-cluster" in cli.refusal("run", recipe, "--chip-hours", 5, "--detach")
