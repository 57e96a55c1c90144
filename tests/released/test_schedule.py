"""A schedule that 0.1.0 made, and the store that its ticks wrote. A test on the cluster also runs it."""

import json
import shutil

import pytest

from tests.released.stores import RELEASE, assert_holds, files_in, schedule_objects

STORE = RELEASE / "schedule-store"
RESULTS = RELEASE / "schedule-results"


@pytest.fixture
def store(cli):
    return shutil.copytree(STORE, cli.folder / "store")


def printed(name):
    """Returns the JSON that 0.1.0 printed."""
    return json.loads((RESULTS / f"{name}.json").read_text())


def test_the_runs_of_its_ticks_open_whole_and_reading_changes_no_file(cli, store):
    listed = cli.json("list")
    assert_holds(listed, printed("list"))
    for row in listed["runs"]:
        run = row["run"]
        assert_holds(cli.json("show", run), printed(f"show/{run}"))
        assert "completed step: 3" in cli("logs", run).stdout
        assert run in cli("report", run, "--format", "markdown").stdout

    assert_holds(cli.json("history", "scheduled", "--gate"), printed("history/scheduled"))
    rows = cli("export", "--format", "jsonl").stdout.splitlines()
    expected_rows = (RESULTS / "export.jsonl").read_text().splitlines()
    assert_holds(list(map(json.loads, rows)), list(map(json.loads, expected_rows)))
    assert files_in(store) == files_in(STORE)


def test_the_record_in_its_config_map_has_the_settings_of_its_runs(cli, store):
    record = schedule_objects()["ConfigMap"]["data"]["run.json"]
    template = json.loads(record)["id"]
    (store / "runs" / template).mkdir()
    (store / "runs" / template / "run.json").write_text(record)

    first_tick = printed("list")["runs"][0]["run"]
    [variant] = cli.json("compare", first_tick, template)["variants"]
    assert variant["flags"] == {"trainer": ["--xla_idle=1"]}
    assert variant["vs_baseline"]["differences"] == []


def test_the_command_of_its_cronjob_is_understood(cli):
    pod = schedule_objects()["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]
    program, *arguments = pod["spec"]["containers"][0]["command"]
    assert program == "slicebench"
    # Outside a pod, the command stops right after it has read its options.
    assert "for a supervisor's pod" in cli.refusal(*arguments)
