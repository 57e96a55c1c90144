"""A supervisor's command, given a run on this machine. tests/system/cluster runs it in real pods."""

import json

import pytest

from benchmarks.store.runs import Store
from benchmarks.supervision.manifests import JOB_NAME, JOB_UID

TICK = "nightly-29970241"


@pytest.fixture
def record(cli, monkeypatch):
    """Return the record of a run that is stored elsewhere, and make this process look like a Job's."""
    cli("run", cli.fake_recipe(steps=4), "--run-id=r", "--store=elsewhere")
    monkeypatch.setenv(JOB_NAME, TICK)
    monkeypatch.setenv(JOB_UID, "uid")
    return json.loads((cli.folder / "elsewhere/runs/r/run.json").read_text())


def supervise(cli, record, *options, status=0):
    file = cli.folder / "run.json"
    file.write_text(json.dumps(record))
    return cli("schedule", "supervise", "--store=store", f"--record={file}", *options, status=status)


def with_a_new_setting(record):
    record["variants"][0]["settings"]["from_the_future"] = True
    return {**record, "format": 2}


def test_a_tick_makes_one_run_however_often_its_supervisor_starts(cli, record):
    for _ in range(2):
        supervise(cli, record, "--schedule=nightly")
    store = Store("store")
    assert store.run_ids() == [TICK]
    assert len(store.open(TICK).trial_ids()) == 1
    assert store.schedule("nightly").latest_run() == (1, TICK)


def test_a_schedule_goes_on_after_its_latest_run_is_deleted_and_its_runs_are_its_makers(cli, record, monkeypatch):
    record = {**record, "user": "ana", "format": 2, "prices": {"cpu": 2}}
    supervise(cli, record, "--schedule=nightly")
    cli("delete", TICK, "--yes")
    monkeypatch.setenv(JOB_NAME, "nightly-29971681")
    supervise(cli, record, "--schedule=nightly")
    (run,) = cli.json("list", "--owner=ana")["runs"]
    assert (run["run"], run["cost"]) == ("nightly-29971681", 2 * run["chip_hours"])


def test_unknown_settings_are_refused_before_anything_is_stored(cli, record):
    for options in (["--run=r"], ["--schedule=nightly"], ["--schedule=nightly", "--probe"]):
        refusal = supervise(cli, with_a_new_setting(record), *options, status=2).stderr
        assert "uses from_the_future" in refusal
        assert "--supervisor-image" in refusal
        assert not (cli.folder / "store").exists()


def test_a_cancelled_run_with_unknown_settings_is_ended_but_not_retried(cli, record):
    record = with_a_new_setting(record)
    (cli.folder / "store/runs/r").mkdir(parents=True)
    (cli.folder / "store/runs/r/run.json").write_text(json.dumps(record))
    Store("store").open("r").set_cancelled(True)
    assert "uses from_the_future" in supervise(cli, record, "--run=r", "--retry-failed", status=2).stderr
    supervise(cli, record, "--run=r", status=1)
    assert cli.json("show", "r", "--store=store")["state"] == "cancelled"
