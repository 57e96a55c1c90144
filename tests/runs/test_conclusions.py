"""A finished experiment stores its conclusion, and reading a run never takes the experiment further."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from benchmarks.experiments import KINDS, ablation, bisection, judges, strategy_for, tuning
from benchmarks.loop.conclusion import Conclusion, StoredConclusion
from benchmarks.runs.read import RunState, result_of, store_conclusion
from benchmarks.store.records import Experiment, Summary
from benchmarks.store.runs import Store
from tests.conftest import ROOT
from tests.support.simulator import flags_of
from tests.support.stored_runs import noisy, store_run

TRAINER = [sys.executable, "-S", str(ROOT / "tests/support/flag_trainer.py")]
FLAGS = [f"--xla_f{number}=1" for number in range(4)]
WITH_FLAGS = {"xla_flags": {"add": FLAGS}}
TUNE = {"on_off": FLAGS[:3], "use_compiler": False}
EXPERIMENTS = {
    "ablate": {"design": ablation.design, "repeats": 2, **WITH_FLAGS},
    "bisect": {"design": partial(bisection.design, by="slowness"), "repeats": 3, **WITH_FLAGS},
    "tune": {"design": tuning.design, "repeats": 3, "tune": TUNE, **WITH_FLAGS},
    "raced_tune": {"design": tuning.design, "tune": TUNE, **WITH_FLAGS},
    "screen": {"design": ablation.design, "repeats": "auto", **WITH_FLAGS},
    "frugal": {"repeats": "auto", "matrix": {"env.N": [1, 2, 3, 4, 5]}},
    "best": {"goal": "best", "matrix": {"env.N": [1, 2, 3]}},
    "sequential": {
        "design": lambda plan: (plan, Experiment(kind="sequential")),
        "repeats": "auto",
        "matrix": {"env.N": [1, 2]},
    },
}

READ_WITH_NO_PROCESS = """
import sys

def refuse_processes(event, arguments):
    if event in ("subprocess.Popen", "os.fork", "os.posix_spawn", "os.system", "os.exec"):
        print("started a process:", arguments)
        raise SystemExit(1)

sys.addaudithook(refuse_processes)
from benchmarks.cli.main import slicebench

slicebench(["list"], standalone_mode=False)
for run_id in sys.argv[1:]:
    slicebench(["show", run_id], standalone_mode=False)
    slicebench(["report", run_id, "--format", "markdown"], standalone_mode=False)
loaded = {"optuna", "jax", "jaxlib", "benchmarks.checks.compiler"} & sys.modules.keys()
assert not loaded, loaded
"""


@pytest.fixture
def store(cli):
    return Store()


def stored_experiment(store, kind, run_id="r"):
    """Stores a finished experiment, with no conclusion. The second flag makes steps half as long again."""
    seconds = noisy(lambda variant: 1.5 if FLAGS[1] in flags_of(variant) else 1)
    return store_run(store, run_id, seconds, **EXPERIMENTS[kind])


def folder_of(run):
    return Path(run.objects.place, run.key)


def conclusions_of(run):
    return list(folder_of(run).glob("conclusions/*"))


def edit_experiment(run, edit):
    path = folder_of(run) / "run.json"
    record = json.loads(path.read_text())
    edit(record["experiment"])
    path.write_text(json.dumps(record))


def test_every_kind_is_tested_here():
    # An imported run chooses no trials and draws no conclusion of its own. tests/runs/imported has its tests.
    assert EXPERIMENTS.keys() == KINDS.keys() - {"imported"}


@pytest.mark.parametrize("kind", EXPERIMENTS)
def test_a_stored_conclusion_gives_the_same_result_as_a_replay(store, kind, monkeypatch):
    run = stored_experiment(store, kind)
    replayed = result_of(run)
    store_conclusion(run)
    store_conclusion(run)
    assert len(conclusions_of(run)) == 1

    for method in ("next_trials", "known_trials", "is_finished", "comparisons", "conclusion"):
        monkeypatch.setattr(type(strategy_for(run.record)), method, None)
    assert result_of(store.open("r")) == replayed
    assert replayed.state == "finished"


def test_a_stored_conclusion_holds_when_the_judges_would_now_say_otherwise(cli, store, monkeypatch):
    run = stored_experiment(store, "bisect")
    store_conclusion(run)
    shown = cli.json("show", "r")
    assert shown["culprits"] == [FLAGS[1]]

    monkeypatch.setattr(judges.BySlowness, "_distance_from_midpoint", lambda self, trials: (-1, 1))
    assert cli.json("show", "r") == shown
    assert cli.json("resume", "r") == shown
    assert FLAGS[1] in cli.json("report", "r", "--format", "markdown", "-o", "r.md")["answer"]

    shutil.rmtree(folder_of(run) / "conclusions")
    assert cli.json("show", "r")["outcome"] == "unfinished"


def test_a_retried_trial_makes_the_stored_conclusion_out_of_date(store):
    run = stored_experiment(store, "ablate")
    store_conclusion(run)
    trial = RunState(run).begun["all flags", 1]
    run.trial(f"{trial.id}-retry1").record(Summary(variant="all flags", round=1, retry=1, state="succeeded"))
    assert RunState(run).stored is None
    store_conclusion(run)
    assert len(conclusions_of(run)) == 2


def test_a_damaged_conclusion_is_drawn_again(store):
    run = stored_experiment(store, "bisect")
    store_conclusion(run)
    expected = result_of(run)
    [path] = conclusions_of(run)
    path.write_text("{")
    assert result_of(run) == expected


def test_an_infinite_finding_is_read_back_as_a_number(store):
    run = store_run(store, "r")
    stored = StoredConclusion(conclusion=Conclusion(ok=True, findings={"high": [float("inf")]}), comparisons={})
    run.add_conclusion("digest", stored)
    assert run.conclusion("digest", StoredConclusion) == stored


def test_a_plain_run_and_an_unfinished_experiment_store_no_conclusion(store):
    plain = store_run(store, "plain")
    unfinished = stored_experiment(store, "ablate")
    shutil.rmtree(next(folder_of(unfinished).glob("trials/*")))
    for run in (plain, unfinished):
        store_conclusion(run)
        assert conclusions_of(run) == []


def test_every_command_that_ends_an_experiment_stores_its_conclusion(cli, store):
    recipe = cli.recipe(command=TRAINER, env={"FAILS_WITH": FLAGS[0]}, xla_flags={"add": FLAGS[0]})
    bisect = ("flags", "bisect", recipe, "--run-id", "b")
    cli(*bisect, "--max-trials", 1, status=1)
    assert RunState(store.open("b")).stored.conclusion.findings["outcome"] == "no_answer"
    cli(*bisect, "--max-trials", 9)
    assert RunState(store.open("b")).stored.conclusion.findings["culprits"] == [FLAGS[0]]

    shutil.rmtree(folder_of(store.open("b")) / "conclusions")
    cli("resume", "b")
    assert RunState(store.open("b")).stored


def test_list_show_and_report_start_no_process_and_load_no_optimiser(store):
    run_ids = []
    for kind in ("tune", "bisect"):
        for state in ("concluded", "finished", "interrupted"):
            run = stored_experiment(store, kind, f"{kind}-{state}")
            run_ids.append(run.record.id)
            if kind == "tune":
                edit_experiment(run, lambda experiment: experiment["options"]["tune"].update(use_compiler=True))
            if state == "concluded":
                store_conclusion(store.open(run.record.id))
            if state == "interrupted":
                # Seven points are left of the tuning. That is enough for its next one to come from Optuna.
                for trial in folder_of(run).glob("trials/*-r[2-9]"):
                    shutil.rmtree(trial)
                assert not RunState(run).is_finished
    assert len(RunState(store.open("tune-interrupted")).outcomes) == 7

    command = [sys.executable, "-c", READ_WITH_NO_PROCESS, *run_ids]
    read = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert read.returncode == 0, read.stdout[-1000:] + read.stderr
    assert "The tuning has not finished." in read.stdout
    assert "The bisection has not finished." in read.stdout


def test_a_run_of_an_unknown_kind_is_listed_shown_and_cancelled_but_not_resumed(cli, store):
    run = stored_experiment(store, "ablate")
    edit_experiment(run, lambda experiment: experiment.update(kind="anneal"))
    [row] = cli.json("list")["runs"]
    assert (row["state"], row["succeeded"]) == ("unfinished", 14)
    shown = cli.json("show", "r")
    assert "a kind that this version lacks (anneal)" in shown["answer"][0]
    assert [variant["vs_baseline"] for variant in shown["variants"]] == [None] * 6
    assert "anneal" in cli("report", "r", "--format", "markdown").stdout
    assert "Upgrade slicebench" in cli.refusal("resume", "r")
    assert cli.json("cancel", "r")["state"] == "cancelled"


def test_a_run_of_an_unknown_kind_shows_its_stored_conclusion(cli, store):
    run = stored_experiment(store, "ablate")
    store_conclusion(run)
    shown = cli.json("show", "r")
    edit_experiment(run, lambda experiment: experiment.update(kind="anneal"))
    assert cli.json("show", "r") == shown


def test_an_answer_is_data_and_its_lines_follow_from_it(store):
    result = result_of(stored_experiment(store, "bisect"))
    headline = result.statements[0]
    [item] = headline.items
    assert headline.numbers == (2,)
    assert result.answer[:2] == [headline.text, f"  2. {item}"]
    assert result.summary[0] == f"This flag makes the run slow down, out of 4 searched: {FLAGS[1]}"

    result = result_of(stored_experiment(store, "ablate", "a"))
    assert result.effects[0].left_out == FLAGS[1]
    assert result.as_json()["effects"] == [effect.model_dump(mode="json") for effect in result.effects]
    assert not {"statements", "summary"} & result.as_json().keys()
