"""`delete` and `prune`, on a store in a folder."""

import errno
import json
import os
import pty
import shutil
import subprocess
import sys
import time

import pytest

from benchmarks.cli import removal
from benchmarks.errors import InputError
from benchmarks.launching import launch
from benchmarks.listener import Listener
from benchmarks.loop.progress import Progress
from benchmarks.planning.trials import Trial
from benchmarks.runs.deleting import delete_run, plan_deletions
from benchmarks.runs.history import is_tracked
from benchmarks.runs.launch_options import LaunchOptions
from benchmarks.store.records import Chunk, Intent, Steps
from benchmarks.store.runs import Store
from runner.events import Started
from tests.conftest import ROOT
from tests.released.stores import RELEASE, files_in
from tests.store.removal_contract import RemovalContract
from tests.support.stored_runs import FIRST_NIGHT, store_run

PRUNE = ("prune", "--older-than=0s", "--yes")


class TestFolder(RemovalContract):
    @pytest.fixture
    def place(self, tmp_path):
        return str(tmp_path / "store")


def begin_retry(run):
    """Leave what a client leaves that dies, or detaches, after sending a retry."""
    trial = Trial(run.record.variants[0], 1, retry=1)
    stored = run.trial(trial.id)
    stored.record(Intent(variant=trial.variant.name, round=1, retry=1, workload="w", at=FIRST_NIGHT))
    return stored


def test_with_no_terminal_and_no_yes_nothing_is_removed(cli):
    store_run(Store(), "r")
    before = files_in(cli.folder / "store")
    for command in (["delete", "r"], ["prune", "--older-than", "30 days"]):
        said = cli.refusal(*command)
        assert "  r: nightly, started by" in said
        assert "add --yes" in said
        assert "  r: nightly, started by" in cli(*command, "--dry-run", "--yes").stderr
    assert files_in(cli.folder / "store") == before


@pytest.mark.parametrize(("answer", "left"), [("y", []), ("", ["r"])])
def test_a_terminal_is_asked(cli, answer, left):
    store_run(Store(), "r")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    done = subprocess.run([sys.executable, ROOT / "slicebench.py", "delete", "r"], stdin=terminal, capture_output=True)
    os.close(keyboard)
    os.close(terminal)
    assert b"Go ahead?" in done.stderr
    assert (Store().run_ids(), done.returncode) == (left, len(left))


@pytest.mark.parametrize("cluster", [{}, {"context": "gke"}])
def test_an_unfinished_run_is_live_even_if_its_cancellation_is_asked_for(cli, cluster):
    store_run(Store(), "done")
    run = store_run(Store(), "open", None, cluster=cluster)
    begin_retry(run)
    run.set_cancelled(True)
    before = files_in(cli.folder / "store")
    assert "slicebench cancel open" in cli.refusal("delete", "done", "open", "--yes")
    assert files_in(cli.folder / "store") == before
    assert [it["run"] for it in cli.json(*PRUNE)["runs"]] == ["done"]
    assert len(list((cli.folder / "store/runs/open").rglob("chunks/*"))) == 1


def test_a_cancelled_run_can_be_deleted(cli):
    begin_retry(store_run(Store(), "r", None))
    cli("cancel", "r")
    cli("delete", "r", "--yes")
    assert Store().run_ids() == []


@pytest.mark.parametrize(("command", "status"), [(["delete", "r"], 2), (["prune", "--older-than=1d"], 0)])
def test_a_run_that_is_resumed_while_the_user_thinks_is_left_alone(cli, monkeypatch, command, status):
    run = store_run(Store(), "r", None)
    monkeypatch.setattr(removal, "_ask", lambda: begin_retry(run))
    assert "is live" in cli(*command, status=status).stderr
    assert len(list((cli.folder / "store/runs/r").rglob("chunks/*"))) == 1


def test_a_new_run_with_the_id_is_not_deleted_in_the_old_ones_place(cli):
    store_run(Store(), "r")
    (planned,) = plan_deletions(Store(), ["r"], Listener())
    cli("delete", "r", "--yes")
    store_run(Store(), "between")
    store_run(Store(), "r")
    with pytest.raises(InputError, match="another run has taken that id"):
        delete_run(Store(), planned)
    assert Store().find("r")


def test_a_resume_that_opened_the_run_before_its_deletion_starts_nothing(cli):
    cli("run", cli.fake_recipe(env={"STARTS_FILE": "starts"}), "--run-id=r")
    opened = Store().open("r")
    cli("delete", "r", "--yes")
    with pytest.raises(InputError, match="has just been deleted"):
        launch.resume(opened, LaunchOptions(retry_failed=True), Progress())
    assert len((cli.folder / "starts").read_text().splitlines()) == 1
    assert Store().run_ids() == []


@pytest.mark.parametrize("meanwhile", ["written", "removed"])
def test_a_deletion_is_whole_although_a_late_resume_changes_the_lease_meanwhile(cli, monkeypatch, meanwhile):
    store_run(Store(), "r")
    really_remove = shutil.rmtree
    raced = set()

    def remove(path):
        if path not in raced:
            raced.add(path)
            raise OSError({"written": errno.ENOTEMPTY, "removed": errno.ENOENT}[meanwhile], "raced")
        really_remove(path)

    monkeypatch.setattr(shutil, "rmtree", remove)
    cli("delete", "r", "--yes")
    assert Store().run_ids() == []


def test_a_resume_whose_claim_is_deleted_as_it_is_written_is_told_of_the_deletion(cli, monkeypatch):
    opened = store_run(Store(), "r")

    def delete_meanwhile(descriptor):
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        cli("delete", "r", "--yes")

    monkeypatch.setattr(os, "fsync", delete_meanwhile)
    with pytest.raises(InputError, match="has just been deleted"):
        launch.resume(opened, LaunchOptions(), Progress())
    assert Store().run_ids() == []


@pytest.mark.parametrize("name", ["..", ".", "", "../runs", "r/trials", "*", "/"])
def test_text_that_is_no_id_deletes_nothing(cli, name):
    store_run(Store(), "r")
    before = files_in(cli.folder)
    assert "There is no run" in cli.refusal("delete", name, "--yes")
    assert files_in(cli.folder) == before


@pytest.mark.parametrize(("output_dir", "stays"), [(None, False), ("mine", True), ("store/output", True)])
def test_only_the_output_folder_that_we_chose_goes(cli, output_dir, stays):
    matrix = {"case": {"a": {}, "b": {"output_dir": output_dir and str(cli.folder / output_dir)}}}
    store_run(Store(), "r", matrix=matrix)
    file = cli.folder / (output_dir or "store/output") / "r/trial/checkpoint"
    file.parent.mkdir(parents=True)
    file.touch()
    cli(*PRUNE)
    assert file.exists()
    assert ("`output_dir` stays" in cli("delete", "r", "--yes").stderr) == stays
    assert file.exists() == stays


@pytest.mark.parametrize("linked", ["runs/r", "runs/r/trials", "output/r"])
def test_nothing_is_removed_through_a_link(cli, linked):
    store_run(Store(), "r")
    (cli.folder / "store/output/r").mkdir(parents=True)
    (cli.folder / "store/output/r/checkpoint").touch()
    link = cli.folder / "store" / linked
    link.symlink_to(link.rename(cli.folder / "elsewhere"))
    before = files_in(cli.folder / "elsewhere")
    cli(*PRUNE)
    cli("delete", "r", "--yes", status=2 if linked == "runs/r" else 0)
    assert files_in(cli.folder / "elsewhere") == before


def test_a_shared_snapshot_stays(cli):
    (cli.folder / "code").mkdir()
    (cli.folder / "code/train.py").touch()
    cli("run", cli.fake_recipe(source="code"), "--run-id=r")
    assert "snapshot of `source` stays" in cli("delete", "r", "--yes").stderr
    assert list((cli.folder / "store/sources").iterdir())


def test_deleting_an_accepted_run_says_what_it_does_to_the_gate(cli):
    store_run(Store(), "r").mark_accepted()
    assert "It is an accepted run of nightly" in cli("delete", "r", "--dry-run").stderr


def test_a_damaged_run_is_deleted_unless_it_may_be_live_and_a_newer_one_never(cli):
    resumed = store_run(Store(), "open", None)
    resumed.set_cancelled(True)
    resumed.set_cancelled(False)
    begin_retry(resumed)
    store_run(Store(), "over")
    store_run(Store(), "newer")
    for run_id, text in (("over", "{"), ("newer", '{"format": 99}'), ("open", "{")):
        (cli.folder / f"store/runs/{run_id}/run.json").write_text(text)
    assert "may be live" in cli.refusal("delete", "open", "--yes")
    assert "newer slicebench" in cli.refusal("delete", "newer", "--yes")
    assert len(cli.json(*PRUNE)["left_alone"]) == 3
    cli("delete", "over", "--yes")
    assert Store().run_ids() == ["newer", "open"]


def test_a_runs_age_counts_from_its_end_and_needs_a_unit(cli):
    store_run(Store(), "old")
    store_run(Store(), "other", name="other")
    store_run(Store(), "long", observed={"ended": time.time() - 3600})
    assert [it["run"] for it in cli.json("prune", "--older-than=2h", "--recipe=nightly", "--yes")["runs"]] == ["old"]
    assert "with a unit" in cli.refusal("prune", "--older-than=30")


@pytest.mark.parametrize("age", ["6M", "3m", "1.5 m ago"])
def test_an_age_that_may_mean_months_does_not_prune_by_minutes(cli, age):
    store_run(Store(), "r")
    assert "months or minutes" in cli.refusal("prune", f"--older-than={age}", "--yes")
    assert cli.json("prune", "--older-than=6min", "--yes")["runs"]


def test_logs_and_reports_say_that_the_steps_were_pruned(cli):
    store_run(Store(), "r")
    cli(*PRUNE)
    assert "nightly, round 1: its steps and logs were pruned" in cli("logs", "r").stderr
    cli("report", "r")
    page = (cli.folder / "r.html").read_text()
    assert "The steps and logs of 1 trial were pruned" in page
    assert "<svg" not in page


def test_an_imported_run_is_listed_as_such_and_is_pruned_and_deleted_like_any_other(cli):
    (cli.folder / "a.log").write_text("".join(f"completed step: {step}, seconds: 180\n" for step in range(20)))
    cli("import-logs", cli.fake_recipe(accelerator="v6e-8", prices={"v6e": 2}), "a.log", "--date=2026-03-14")
    before = all_answers(cli)
    assert before[0]["totals"]["cost"] == pytest.approx(16)
    assert "8.00 chip-hours (8.00 of them in imported runs)" in cli("list").stdout
    assert cli.json(*PRUNE)["runs"]
    assert all_answers(cli) == before
    cli("delete", "latest", "--yes")
    assert (Store().run_ids(), (cli.folder / "a.log").exists()) == ([], True)


def all_answers(cli):
    listing = cli.json("list")
    answers = [listing, *(cli.json("show", run["run"]) for run in listing["runs"])]
    tracked = [run["recipe"] for run in listing["runs"] if is_tracked(Store().open(run["run"]).record)]
    return [*answers, *(cli.json("history", recipe) for recipe in dict.fromkeys(tracked))]


@pytest.mark.parametrize("folder", ["store", "second-store"])
def test_runs_of_the_first_release_read_the_same_after_pruning(cli, folder):
    shutil.copytree(RELEASE / folder, cli.folder / "store")
    before = all_answers(cli)
    assert cli.json(*PRUNE)["runs"]
    assert all_answers(cli) == before


def test_what_is_measured_from_chunks_is_the_same_after_pruning(cli):
    """These are a slow step in a summary that has no mean, a damaged summary, and a try that never ended."""

    def with_a_stall(chunk):
        chunk.steps[0].seconds[7] *= 20

    as_of_the_first_release = {"evidence": None, "mean_step_time_s": None}
    store_run(Store(), "quick", repeats=2, observed=as_of_the_first_release)
    store_run(Store(), "stalled", repeats=2, observed=as_of_the_first_release, edit=with_a_stall)
    store_run(Store(), "damaged", name="other")
    next((cli.folder / "store/runs/damaged").rglob("summary.json")).write_text("{")
    run = store_run(Store(), "retried", None, name="other")
    steps = Steps(0, [0], [FIRST_NIGHT + 3600], [1.0], [3.0], [None], [None])
    begin_retry(run).add_chunk(1, Chunk(steps=[steps], happenings=[Started("w", 0, FIRST_NIGHT)]))
    first_try = run.trial(run.trial_ids()[0]).summary()
    run.trial(Trial(run.record.variants[0], 1, retry=2).id).record(first_try.model_copy(update={"retry": 2}))

    def answers():
        gate = json.loads(cli("history", "nightly", "--gate", "--json", status=1).stdout)
        return [*all_answers(cli), cli.json("compare", "quick", "stalled"), gate]

    before = answers()
    assert before[-2]["variants"][0]["vs_baseline"]["ratio"] > 2
    cli(*PRUNE)
    assert not list((cli.folder / "store").rglob("chunks"))
    assert answers() == before
