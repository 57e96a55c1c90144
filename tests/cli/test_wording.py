"""What a newcomer reads first: the help, the list of recipes, and progress."""

import re

import pytest

from benchmarks.cli import progress
from benchmarks.cli.main import COMMANDS
from benchmarks.store.runs import Store
from tests.support.stored_runs import store_run


@pytest.mark.parametrize("group", [(), ("flags",), ("schedule",), ("workload",)])
def test_no_summary_of_a_command_is_cut(cli, group):
    assert not re.search(r"\w\.\.\.$", cli(*group, "--help").stdout, re.MULTILINE)


def test_the_help_has_every_command_once_and_the_first_few_apart(cli):
    text = cli("--help").stdout
    listed = re.findall(r"^  ([a-z][a-z-]+)  ", text, re.MULTILINE)
    assert sorted(listed) == sorted(COMMANDS)
    first_job = text.partition("Start here:")[2].partition("\n\n")[0]
    assert re.findall(r"^  ([a-z-]+)  ", first_job, re.MULTILINE) == [
        "import",
        "init",
        "check",
        "run",
        "show",
        "report",
    ]


def test_recipes_are_listed_by_kind_with_what_each_is(cli):
    files, modules = cli("recipe").stdout.split("\n\n")
    assert re.search(r"maxtext_tiny +Real MaxText", files)
    assert re.search(r"pw_suspend_resume +Send SIGTERM", modules)
    assert "slicebench recipe" in " ".join(cli("run", "--help").stdout.split())


def test_a_slow_start_shows_its_time_and_its_last_line_masked(cli, monkeypatch):
    monkeypatch.setattr(progress, "_HEARTBEAT_S", 0.05)
    monkeypatch.setattr(progress, "_WORTH_TIMING_S", 0.05)
    printed = []

    def say(message):
        printed.append(message)
        if "last line" in message:
            (cli.folder / "go").touch()

    monkeypatch.setattr(progress, "say", say)
    script = 'echo "Compiling with $HF_TOKEN"; echo; until [ -e go ]; do sleep 0.02; done; exit 1'
    cli("run", cli.recipe(command=["sh", "-c", script], env={"HF_TOKEN": "hf_0123456789"}, time_limit=30), status=1)
    pattern = r"round 1: starting \([\d.]+ s so far\); its last line: Compiling with \[secret\]$"
    assert any(re.search(pattern, line) for line in printed)


def test_throughput_and_mfu_stand_beside_chip_time(cli):
    def seconds(trial):
        return {"a": 1.0, "b": 1.25}[trial.variant.name] * (1 + 0.0001 * trial.round)

    def with_rates(chunk):
        (steps,) = chunk.steps
        steps.tokens[:] = [1000 / took for took in steps.seconds]
        steps.tflops[:] = [459 / took for took in steps.seconds]

    matrix = {"side": {"a": {}, "b": {"env": {"B": 1}}}}
    for run_id in ("old", "new"):
        store_run(Store(), run_id, seconds, edit=with_rates, accelerator="v6e-4", repeats=3, matrix=matrix)
    assert "+25.0% chip time for the same work (-20.0% throughput per chip), slower" in cli("show", "new").stdout
    report = cli("report", "new", "--format=markdown").stdout
    assert re.search(r"b does [\d.]+ tokens/s/chip \(40.0% MFU\) and a does [\d.]+ tokens/s/chip \(50.0% MFU\)", report)
    assert re.search(r"MFU.*40.0%", cli("compare", "old", "new").stdout, re.DOTALL)


@pytest.mark.parametrize("operator", ["&&", "||", "|", ">"])
def test_a_shells_operator_is_not_taken_for_a_flag_that_lacks_its_dashes(cli, operator):
    refusal = cli.refusal("run", cli.fake_recipe(), "--dry-run", f"--add-xla-flag=--xla_a=1 {operator} --xla_b=2")
    assert "shell" in refusal and "Write --" not in refusal


def test_no_change_is_not_written_as_minus_zero(cli):
    def seconds(trial):
        return {"a": 1.0, "b": 0.99999}[trial.variant.name]

    store_run(Store(), "r", seconds, repeats=3, matrix={"side": {"a": {}, "b": {"env": {"B": 1}}}})
    shown = cli("show", "r").stdout + cli("report", "r", "--format=markdown").stdout
    assert "+0.0% chip time" in shown and "-0.0% chip time" not in shown
