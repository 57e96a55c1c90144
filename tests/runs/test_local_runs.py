"""Runs on this machine, through the command line, with real processes."""

import json
import signal
import sys
from pathlib import Path

import pytest

from runner.local import machine


def trials(result):
    return [trial for variant in result["variants"] for trial in variant["trials"]]


def starts(cli):
    path = cli.folder / "starts"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def stored_text(cli):
    return "".join(path.read_text() for path in (cli.folder / "store").rglob("*.json"))


def test_a_recipe_goes_in_and_verdicts_come_out(cli):
    matrix = {"env.STEP_SECONDS": ["0.5", "0.25", "0.501", "1"]}
    result = cli.json("run", cli.fake_recipe(matrix=matrix, repeats=3, steps=7, tokens_per_step=100), "--run-id", "r")
    baseline, *others = result["variants"]
    assert baseline["vs_baseline"] is None and baseline["settings"] == {"env.STEP_SECONDS": "0.5"}
    assert baseline["step_time_s"] == pytest.approx(0.5, rel=1e-3)
    assert baseline["tokens_per_s_per_chip"] == pytest.approx(200, rel=1e-3) and baseline["mfu"] is None
    assert [it["vs_baseline"]["verdict"] for it in others] == ["faster", "same", "slower"]
    assert [it["vs_baseline"]["ratio"] for it in others] == pytest.approx([0.5, 1.002, 2])
    assert {(it["state"], it["steps"], it["restarts"], it["cause"]) for it in trials(result)} == {
        ("succeeded", 7, 0, None)
    }
    assert cli.json("show", "r") == result
    assert [(it["run"], it["state"], it["succeeded"]) for it in cli.json("list")["runs"]] == [("r", "finished", 12)]
    assert cli("logs", "r", "--round", "2").stdout.count("completed step") == 28


def test_one_trial_a_side_is_inconclusive_and_a_departing_loss_is_marked(cli):
    cases = {"a": {}, "b": {"env": {"STEP_SECONDS": "0.1", "LOSS": "3.5"}}}
    text = cli("run", cli.fake_recipe(matrix={"case": cases})).stdout
    assert "inconclusive, loss departs" in text and "--set repeats=5" in text
    assert "differs in env.STEP_SECONDS: (none) -> 0.1" in text


def test_unequal_chips_get_no_ratio_without_tokens(cli):
    recipe = cli.fake_recipe(matrix={"slices": [1, 2]}, repeats=2)
    assert cli.json("run", recipe)["variants"][1]["vs_baseline"]["ratio"] is None
    known = cli.json("run", recipe, "--set", "tokens_per_step=64")["variants"][1]["vs_baseline"]
    assert known["ratio"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("env", "state", "kind", "words"),
    [
        ({"EXIT": "7"}, "failed", "exit", "exit status 7"),
        ({"EXIT": "1", "SAY": "RESOURCE_EXHAUSTED: Ran out of memory on HBM"}, "failed", "out_of_memory", "HBM"),
        ({"EXIT": "1", "SAY": "ERROR: Unknown command line flag 'xla_a'"}, "failed", "unknown_flag", "bundle mine"),
        ({"STEPS": "4"}, "invalid", "too_few_steps", "4 of 6"),
        ({"STEPS": "0"}, "invalid", "too_few_steps", "no step"),
        ({"LOSS": "nan"}, "invalid", "loss_not_finite", "nan at step 0"),
    ],
)
def test_a_bad_trial_shows_its_cause_and_the_others_go_on(cli, env, state, kind, words):
    keys = {"bundles": {"mine": ["--xla_a=1"]}, "xla_flags": {"bundles": ["mine"]}, "steps": 6}
    recipe = cli.fake_recipe(matrix={"case": {"bad": {"env": env}, "good": {}}}, **keys)
    bad, good = trials(cli.json("run", recipe, "--run-id", "r", status=1))
    assert (bad["state"], bad["cause"]["kind"], good["state"]) == (state, kind, "succeeded")
    assert words in bad["cause"]["message"] and bad["cause"]["exit_code"] == int(env.get("EXIT", 0))
    assert words in cli("show", "r").stdout


def test_a_recipes_own_pattern_reads_its_steps(cli):
    command = ["sh", "-c", "for n in 10 20 30 40; do echo iter $n took 0.25s; done"]
    recipe = cli.recipe(command=command, steps=40, step_pattern=r"iter (?P<step>\d+) took (?P<seconds>[\d.]+)s")
    (trial,) = trials(cli.json("run", recipe))
    assert (trial["steps"], trial["step_time_s"]) == (4, 0.25)


def test_the_same_run_id_repeats_nothing_and_other_settings_are_refused(cli):
    args = ("run", cli.fake_recipe(env={"STARTS_FILE": "starts"}, repeats=2), "--run-id", "r")
    assert cli.json(*args) == cli.json(*args) == cli.json("resume", "r")
    assert len({folder for _, folder in starts(cli)}) == len(starts(cli)) == 2
    assert "steps was None, and is now 9" in cli.refusal(*args, "--set", "steps=9")
    assert "trainer flag xla_a" in cli.refusal(*args, "--add-xla-flag=--xla_a=1")


def test_a_failed_trial_runs_again_only_when_asked(cli, monkeypatch):
    monkeypatch.setenv("EXIT", "3")
    cli("run", cli.fake_recipe(), "--run-id", "r", status=1)
    monkeypatch.delenv("EXIT")
    cli("resume", "r", status=1)
    (trial,) = trials(cli.json("resume", "r", "--retry-failed"))
    assert (trial["state"], trial["retry"]) == ("succeeded", 1)


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)])
def test_no_orphan_is_left_and_the_run_resumes(cli, blow, status):
    # In round 2 each rank leaves its process group's leader behind, ignores SIGTERM in a grandchild, and waits.
    script = """
        echo $$ $SLICEBENCH_ROUND >> starts
        for n in 0 1 2; do echo "completed step: $n, seconds: 1"; done
        if [ $SLICEBENCH_ROUND = 2 ] && [ ! -e go ]; then
            setsid sh -c 'trap "" TERM; echo $$ grandchild >> starts; exec sleep 600' & wait
        fi
    """
    args = ("run", cli.recipe(command=["sh", "-c", script], accelerator="cpu-2x1", repeats=3), "--run-id", "r")
    client = cli.spawn(*args)
    cli.wait_until(lambda: len(starts(cli)) == 6)
    assert f"process {client.pid}" in cli.refusal("resume", "r")
    client.send_signal(blow)
    assert client.wait(60) == status
    assert status < 0 or "slicebench resume r" in client.stderr.read()
    cli.wait_until(lambda: not any(is_alive(pid) for pid, _ in starts(cli)))
    assert [it["state"] for it in trials(cli.json("show", "r"))] == ["succeeded", "pending", "pending"]

    (cli.folder / "go").touch()
    assert [it["state"] for it in trials(cli.json(*args))] == ["succeeded"] * 3
    assert sorted(what for _, what in starts(cli) if what.isdigit()) == list("11222233")


def test_cancel_stops_another_clients_run_for_good(cli):
    recipe = cli.fake_recipe(env={"STARTS_FILE": "starts", "HOLD_UNTIL": "never"}, repeats=2)
    client = cli.spawn("run", recipe, "--run-id", "r")
    cli.wait_until(lambda: starts(cli))
    assert [it["state"] for it in trials(cli.json("cancel", "r"))] == ["cancelled", "cancelled"]
    assert client.wait(60) == 1
    cli("resume", "r", status=1)
    assert len(starts(cli)) == 1


def test_secrets_reach_the_trainer_and_never_the_store(cli, monkeypatch):
    monkeypatch.setenv("OURS", "by-reference-123")
    script = 'echo "$HF_TOKEN $OTHER $DB" | tee seen; exit 1'
    env = {"OTHER": {"from_env": "OURS"}, "DB": "db://me:in-a-url@host", "TOKENIZERS_PARALLELISM": "plain-value"}
    recipe = cli.recipe(command=["sh", "-c", script], env=env, params={"hf_access_token": "in-a-param"})
    client = cli.spawn("run", recipe, "--run-id", "r", "--set", "env.HF_TOKEN=hf_literal456")
    output = "".join(client.communicate(timeout=90))
    assert (cli.folder / "seen").read_text() == "hf_literal456 by-reference-123 db://me:in-a-url@host\n"
    for secret in ("hf_literal456", "by-reference-123", "in-a-url", "in-a-param"):
        assert secret not in stored_text(cli) + output
    assert "plain-value" in stored_text(cli)
    assert "Export DB" in cli.refusal("resume", "r", "--retry-failed")


def test_a_secret_that_is_an_axis_is_refused(cli):
    assert "name its values" in cli.refusal("run", cli.fake_recipe(matrix={"env.HF_TOKEN": ["hf_aaaaaa", "hf_bbbbbb"]}))


def test_ambient_flags_are_not_inherited(cli, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_ambient")
    result = cli("run", cli.recipe(command=["sh", "-c", 'echo "[$XLA_FLAGS]" > seen']), status=1)
    assert (cli.folder / "seen").read_text() == "[]\n" and "do not inherit" in result.stderr


def test_a_log_cannot_drive_the_terminal(cli):
    text = cli(
        "run", cli.fake_recipe(env={"SAY": "\x1b]0;title\x07[red]x", "STEPS": "0", "EXIT": "1"}), status=1
    ).output
    assert r"\x1b]0;title\x07[red]x" in text and "\x1b" not in text


def test_an_accelerator_is_used_only_where_the_machine_has_it(cli, monkeypatch):
    monkeypatch.setattr(machine, "_ROOT", cli.folder)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    line = "completed step: $n, seconds: 1, TFLOP/s/device: 494.5"
    script = f"echo $CUDA_VISIBLE_DEVICES > seen; for n in 0 1 2; do echo {line}; done"
    recipe = cli.recipe(command=["sh", "-c", script], accelerator="h100-80gb-2")
    assert "lacks the accelerator" in cli.refusal("run", recipe)
    assert not (cli.folder / "store" / "runs").exists()

    (cli.folder / "dev").mkdir()
    for index in range(4):
        (cli.folder / "dev" / f"nvidia{index}").touch()
    assert cli.json("run", recipe)["variants"][0]["mfu"] == 0.5
    assert (cli.folder / "seen").read_text() == "0,1\n"


def test_a_store_that_cannot_be_written_is_exit_3(cli):
    (cli.folder / "file").touch()
    assert "Cannot use the store" in cli("run", cli.fake_recipe(), "--store", "file/store", status=3).stderr


def test_the_main_job_trains_for_real_and_both_sides_agree_on_the_loss(cli):
    small = ("--set", "repeats=1", "--set", "steps=5", "--set", "params.layers=1", "--set", f"python={sys.executable}")
    result = cli.json("recipe", "pw_mcjax_benchmark_recipe", *small, "--run-id", "r")
    mcjax, stand_in = result["variants"]
    assert (mcjax["stand_in"], stand_in["stand_in"], stand_in["name"]) == (False, True, "pathways (stand-in)")
    assert mcjax["trials"][0]["loss"] == pytest.approx(stand_in["trials"][0]["loss"], rel=1e-4)
    assert mcjax["trials"][0]["loss"] < 5.5 and "jax" in mcjax["trials"][0]["versions"]
    logs = cli("logs", "r").stdout
    assert "process 1 of 2, 4 cpu devices" in logs and "process 0 of 1, 4 cpu devices" in logs
    assert "stand-in" in json.loads((cli.folder / "store/runs/r/run.json").read_text())["variants"][1]["name"]


def test_a_secret_deep_in_params_reaches_the_trainer_and_never_the_store(cli):
    params = {"loggers": [{"wandb": {"api_key": "hunter2222"}}]}
    script = 'echo "$SLICEBENCH_PARAMS" | tee seen; for i in 1 2 3 4 5; do echo "completed step: $i, seconds: 1"; done'
    cli("run", cli.recipe(command=["sh", "-c", script], params=params))
    assert json.loads((cli.folder / "seen").read_text()) == params
    stored = [file.read_bytes() for file in (cli.folder / "store").rglob("*") if file.is_file()]
    assert stored
    assert not any(b"hunter2222" in data for data in stored)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_closed_pipes_lose_no_trial_and_do_not_pass_for_a_failed_one(cli, options):
    process = cli.spawn("run", cli.fake_recipe(repeats=2), "--run-id", "r", *options)
    process.stdout.close()
    process.stderr.close()
    assert process.wait(60) == 141
    assert [trial["state"] for trial in cli.json("show", "r")["variants"][0]["trials"]] == ["succeeded"] * 2


def test_a_logged_rate_wins_over_tokens_per_step(cli):
    script = "for n in 0 1 2; do echo completed step: $n, seconds: 2, Tokens/s/device: 300; done"
    [variant] = cli.json("run", cli.recipe(command=["sh", "-c", script], tokens_per_step=1000))["variants"]
    assert variant["tokens_per_s_per_chip"] == 300


def test_a_secret_that_the_trainer_inherits_is_masked_too(cli, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter22")
    cli("run", cli.recipe(command=["sh", "-c", "echo key $AWS_SECRET_ACCESS_KEY; exit 1"]), "--run-id", "r", status=1)
    assert not any(b"hunter22" in file.read_bytes() for file in (cli.folder / "store").rglob("*.json"))
    [line] = map(json.loads, cli("logs", "r", "--json").stdout.splitlines())
    assert line == {"variant": "recipe", "round": 1, "attempt": 0, "source": "trainer-0", "line": "key [secret]"}


def test_the_same_run_id_with_another_limit_on_chips_is_refused(cli):
    args = ("run", cli.fake_recipe(), "--run-id", "r", "--max-chips")
    cli(*args, 3)
    assert "max_chips was 3, and is now 1" in cli.refusal(*args, 1)
