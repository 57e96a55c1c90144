"""Runs of every kind, as 0.1.0 stored them, open and go on. 0.1/README.md says how they were made.

These tests use only the command line and files, so that they hold however the code is arranged.
"""

import json
import shutil

import pytest
import yaml

from tests.released.stores import RELEASE, assert_holds, files_in

STORE = RELEASE / "second-store"
RESULTS = RELEASE / "second-results"
RECIPES = RELEASE / "second-recipes"

RUNS = sorted(path.name for path in (STORE / "runs").iterdir())
EXPERIMENTS = [
    "ablation",
    "ablation-auto",
    "auto",
    "bisect-amended",
    "bisect-check",
    "bisect-slowness",
    "tuned",
    "tuning-interrupted",
]
MEASURED_ANEW = ["maxtext"]
"""A rebuilt summary follows today's rules, which leave out one more step after a profile."""


@pytest.fixture
def store(cli):
    return shutil.copytree(STORE, cli.folder / "store")


@pytest.fixture
def store_of_one_run(cli, run):
    """A store with only the test's `run`, which is much quicker to copy."""
    store = cli.folder / "store"
    shutil.copytree(STORE / "runs" / run, store / "runs" / run)
    shutil.copytree(STORE / "sources", store / "sources")
    return store


@pytest.fixture
def started_trials(tmp_path, monkeypatch):
    """Returns a function that lists the trials whose trainer was started during the test."""
    starts_file = tmp_path / "starts"
    starts_file.touch()
    monkeypatch.setenv("STARTS_FILE", str(starts_file))
    monkeypatch.delenv("HOLD_AT", raising=False)
    return lambda: starts_file.read_text().split()


def printed(name):
    """Returns the JSON that 0.1.0 printed, but for its one wrong answer: it called an unfinished run `ok`."""
    result = json.loads((RESULTS / f"{name}.json").read_text())
    if name.startswith("show/") and result["state"] == "unfinished":
        result["ok"] = False
    return result


def stored_log_lines(run):
    lines = []
    for chunk in STORE.glob(f"runs/{run}/trials/*/chunks/*.json"):
        for log in json.loads(chunk.read_text())["logs"]:
            lines += log["lines"]
    return lines


def finished_trials(run):
    return [summary.parent for summary in STORE.glob(f"runs/{run}/trials/*/summary.json")]


def assert_finished_trials_are_kept(store, run, started):
    assert finished_trials(run)
    for trial in finished_trials(run):
        assert trial.name not in started
        assert files_in(store / trial.relative_to(STORE)) == files_in(trial)


def states_by_variant(result):
    states = {}
    for variant in result["variants"]:
        states[variant["name"]] = [trial["state"] for trial in variant["trials"]]
    return states


def steps_and_states(result):
    trials = [trial for variant in result["variants"] for trial in variant["trials"]]
    return [{key: trial[key] for key in ("state", "steps", "loss", "started", "ended")} for trial in trials]


def differences_by_variant(comparison):
    return {variant["name"]: variant["vs_baseline"]["differences"] for variant in comparison["variants"]}


@pytest.mark.parametrize("run", RUNS)
def test_a_run_opens_whole_and_reading_changes_no_file(cli, store_of_one_run, run):
    files_before = files_in(store_of_one_run)
    expected = printed(f"show/{run}")
    assert_holds(cli.json("show", run), expected)
    assert run in cli("show", run).stdout

    logs = cli("logs", run, "--json").stdout.splitlines()
    lines = [json.loads(entry)["line"] for entry in logs]
    assert sorted(lines) == sorted(stored_log_lines(run))

    report = cli("report", run, "--format", "markdown").stdout.replace("\\", "")
    assert run in report
    for variant in expected["variants"]:
        if variant["trials"]:
            assert variant["name"] in report
    assert files_in(store_of_one_run) == files_before


@pytest.mark.parametrize("run", EXPERIMENTS)
def test_an_experiment_gives_the_answer_that_it_gave(cli, store_of_one_run, run):
    # An ablation's rows now name the metric after each figure.
    answer = [line.replace("% chip time (", "% (") for line in cli.json("show", run)["answer"]]
    assert answer == printed(f"show/{run}")["answer"]


def test_list_history_export_and_the_page_work_and_change_no_file(cli, store):
    assert_holds(cli.json("list"), printed("list"))
    for recipe in ("nightly", "auto", "maxtext"):
        assert_holds(cli.json("history", recipe), printed(f"history/{recipe}"))

    rows = cli("export", "--format", "jsonl").stdout.splitlines()
    expected_rows = (RESULTS / "export.jsonl").read_text().splitlines()
    assert_holds(list(map(json.loads, rows)), list(map(json.loads, expected_rows)))

    cli("report", "soak-objectives")
    page = (cli.folder / "soak-objectives.html").read_text()
    assert "82.5%" in page
    assert "<svg" in page
    assert files_in(store) == files_in(STORE)


def test_damaged_summaries_are_rebuilt_from_their_chunks(cli, store):
    for summary in store.glob("runs/*/trials/*/summary.json"):
        # A trial that was cancelled before it was sent has no intent, which alone would name its workload.
        if summary.with_name("intent.json").exists():
            summary.write_text("{")
    for run in RUNS:
        rebuilt = cli.json("show", run)
        expected = printed(f"show/{run}")
        if run in MEASURED_ANEW:
            rebuilt = steps_and_states(rebuilt)
            expected = steps_and_states(expected)
        assert_holds(rebuilt, expected)


@pytest.mark.parametrize(
    "command",
    [["resume", "killed"], ["run", RECIPES / "killed.yaml", "--run-id", "killed"]],
    ids=["by its id", "by its recipe"],
)
def test_a_killed_run_goes_on_and_repeats_no_finished_trial(cli, store, started_trials, command):
    result = cli.json(*command)
    assert result["state"] == "finished"
    assert states_by_variant(result) == {"plain": ["succeeded"] * 2, "slow": ["succeeded"] * 2}
    assert result["variants"][1]["vs_baseline"]["verdict"] == "slower"
    assert len(started_trials()) == 2
    assert_finished_trials_are_kept(store, "killed", started_trials())


def test_an_interrupted_tuning_goes_on_to_its_gain(cli, store, started_trials):
    result = cli.json("resume", "tuning-interrupted")
    assert result["gain"]
    assert result["winner"]["settings"]["xla_backend_optimization_level"] == 2
    assert result["trials"] == 7
    assert len(started_trials()) == 5
    assert_finished_trials_are_kept(store, "tuning-interrupted", started_trials())


def test_a_finished_tuning_writes_its_winner_again(cli, store, started_trials):
    cli("resume", "tuned")
    winner = yaml.safe_load((cli.folder / "tuned-tuned.yaml").read_text())
    assert_holds(winner, printed("show/tuned")["recipe"])
    assert started_trials() == []


def test_an_amended_bisection_goes_on_with_more_trials(cli, store, started_trials):
    recipe = RECIPES / "bisect-amended.yaml"
    result = cli.json("flags", "bisect", recipe, "--run-id", "bisect-amended", "--max-trials", 20)
    assert result["culprits"] == ["--xla_bad=1"]
    assert len(started_trials()) == result["trials"] - 4
    assert_finished_trials_are_kept(store, "bisect-amended", started_trials())


def test_a_run_goes_on_from_its_snapshot(cli, store, started_trials):
    result = cli.json("resume", "source")
    assert states_by_variant(result) == {"source": ["succeeded"] * 2}
    assert len(started_trials()) == 1
    logs = cli("logs", "source", "--round", 2).stdout
    assert "an uncommitted edit" in logs
    assert "a new file" in logs
    assert_finished_trials_are_kept(store, "source", started_trials())


def test_a_cancelled_run_goes_on_only_when_it_is_retried(cli, store, started_trials):
    assert cli.json("resume", "cancelled", status=1)["state"] == "cancelled"
    assert started_trials() == []
    result = cli.json("resume", "cancelled", "--retry-failed")
    assert states_by_variant(result) == {"cancelled": ["succeeded"] * 2}


@pytest.mark.parametrize(
    ("run", "command", "status"),
    [
        ("ablation", ["flags", "ablate"], 0),
        ("ablation-auto", ["flags", "ablate"], 0),
        ("bisect-slowness", ["flags", "bisect", "--by=slowness"], 0),
        ("auto", ["run"], 0),
        ("axlearn", ["run"], 0),
        ("builtin", ["run"], 0),
        ("soak-objectives", ["soak"], 1),
    ],
)
def test_the_same_command_finds_its_finished_run(cli, store_of_one_run, run, command, status):
    result = cli.json(*command, RECIPES / f"{run}.yaml", "--run-id", run, status=status)
    assert_holds(result, printed(f"show/{run}"))
    trials = f"runs/{run}/trials"
    assert files_in(store_of_one_run / trials) == files_in(STORE / trials)


@pytest.mark.parametrize("by_its_command", [False, True])
@pytest.mark.parametrize(("run", "command"), [("auto", ["run"]), ("ablation-auto", ["flags", "ablate"])])
def test_an_unfinished_run_with_auto_goes_on_by_its_old_rule(cli, store_of_one_run, run, command, by_its_command):
    trials = store_of_one_run / "runs" / run / "trials"
    all_trials = sorted(trial.name for trial in trials.iterdir())
    for trial in trials.glob("*-r[23]"):
        shutil.rmtree(trial)
    record = json.loads((trials.parent / "run.json").read_text())
    (trials.parent / "run.json").write_text(json.dumps({**record, "working_dir": str(cli.folder)}))

    arguments = [*command, RECIPES / f"{run}.yaml", "--run-id", run] if by_its_command else ["resume", run]
    result = cli.json(*arguments)
    assert sorted(trial.name for trial in trials.iterdir()) == all_trials
    verdicts = [variant["vs_baseline"]["verdict"] for variant in result["variants"][1:]]
    assert verdicts == [variant["vs_baseline"]["verdict"] for variant in printed(f"show/{run}")["variants"][1:]]


def test_an_accepted_slowdown_passes_the_gate(cli, store):
    cli("history", "nightly", "--gate")
    (store / "runs/nightly-4/accepted.json").unlink()
    cli("history", "nightly", "--gate", status=1)


def test_a_new_run_joins_a_history_with_no_difference_in_its_settings(cli, store):
    cli("run", RECIPES / "nightly.yaml", "--add-xla-flag=--xla_slow=1", "--run-id", "new")
    assert differences_by_variant(cli.json("compare", "nightly-6", "new")) == {"nightly": []}
    [difference] = differences_by_variant(cli.json("compare", "nightly-1", "new"))["nightly"]
    assert difference["variant"] == "--xla_slow=1"

    # The new run's place in the history depends on this machine's clock, so the order is left open.
    runs = {run["run"] for run in cli.json("history", "nightly")["runs"]}
    assert runs == {"new", *(f"nightly-{number}" for number in range(1, 7))}


def test_the_maxtext_recipe_resolves_to_the_settings_that_it_had(cli, store):
    # A real run needs a cluster. A schedule's dry run prints the record that each of its runs would store.
    dry_run = ["schedule", "create", RECIPES / "maxtext.yaml", "--cron=@daily", "--dry-run"]
    manifests = cli.json(*dry_run, "--store=gs://example-bucket/store", "--supervisor-image=example.com/slicebench:1")
    [config_map] = [manifest for manifest in manifests["items"] if manifest["kind"] == "ConfigMap"]
    record = config_map["data"]["run.json"]
    new_run = json.loads(record)["id"]
    (store / "runs" / new_run).mkdir()
    (store / "runs" / new_run / "run.json").write_text(record)

    assert differences_by_variant(cli.json("compare", "maxtext", new_run)) == {"mcjax": [], "pathways": []}
    assert differences_by_variant(cli.json("compare", "maxtext:mcjax", f"{new_run}:pathways"))["pathways"]
