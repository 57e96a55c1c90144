"""What a release stored must open in every later one. Add to these folders, and never change what is in them."""

import json
import shutil

import pytest

from tests.released.stores import RELEASE, assert_holds

STORE = RELEASE / "store"
RESULTS = RELEASE / "results"


@pytest.fixture
def store(cli):
    return shutil.copytree(STORE, cli.folder / "store")


@pytest.mark.parametrize("run", ["plain", "bisect", "soak"])
def test_a_stored_run_gives_the_result_that_it_gave(cli, store, run):
    assert_holds(cli.json("show", run), json.loads((RESULTS / f"{run}.json").read_text()))
    assert "completed step: 4" in cli("logs", run).stdout
    assert run in cli("report", run, "--format", "markdown").stdout


def test_a_stored_bisection_gives_the_answer_that_it_gave(cli, store):
    assert cli.json("show", "bisect")["answer"] == json.loads((RESULTS / "bisect.json").read_text())["answer"]


def test_damaged_summaries_are_rebuilt_from_their_chunks(cli, store):
    for summary in store.glob("runs/*/trials/*/summary.json"):
        summary.write_text("{")
    for run in ("plain", "soak"):
        assert_holds(cli.json("show", run), json.loads((RESULTS / f"{run}.json").read_text()))


def test_a_newer_format_is_refused_by_name_and_hides_no_other_run(cli, store):
    (store / "runs/soak/run.json").write_text('{"format": 99}')
    assert "newer slicebench" in cli.refusal("show", "soak")
    assert [it["run"] for it in cli.json("list")["runs"]] == ["plain", "bisect"]
