import json
import statistics
from dataclasses import replace

import pytest

from bench import accuracy, calibration
from bench.published_runs import published_runs
from benchmarks.cost_model import estimate
from benchmarks.cost_model.efficiencies import CALIBRATED
from tests.conftest import ROOT

RUNS = published_runs()
DOCS = (ROOT / "docs" / "estimate-accuracy.md").read_text()


@pytest.fixture(scope="module")
def held_out():
    return calibration.held_out_errors(RUNS)


def test_the_older_runs_are_no_worse_than_in_the_first_release(held_out):
    older = [run for run in RUNS if not run.is_newer]
    assert len(older) == 31
    assert statistics.fmean(abs(estimate(run.training).step_time_s / run.step_time_s - 1) for run in older) <= 0.052
    assert statistics.fmean(abs(held_out[run.id]) for run in older) <= 0.123


def test_newer_runs_that_are_left_out_are_within_twelve_percent():
    errors = calibration.newer_errors(RUNS)
    assert len(errors) == 6
    assert statistics.fmean(map(abs, errors.values())) <= 0.12
    table = accuracy.newer_table(RUNS, errors)
    assert table in DOCS
    mean = table.splitlines()[-1].split("|")[2].strip()
    assert mean in (ROOT / "README.md").read_text()


def test_what_really_ran_fits():
    assert [run.id for run in RUNS if not estimate(run.training).memory.fits] == []


def test_the_committed_constants_are_what_calibration_gives(held_out):
    committed, fresh = json.loads(CALIBRATED.read_text()), calibration.calibrated(RUNS, held_out)
    assert committed["error_bands"] == pytest.approx(fresh["error_bands"], abs=0.011)
    for family, constants in fresh["efficiencies"].items():
        assert committed["efficiencies"][family] == pytest.approx(constants, rel=0.005)


def test_a_left_out_framework_has_no_say_in_its_own_estimates():
    runs = [run for run in RUNS if run.framework in ("maxtext", "axlearn")]
    held_out = calibration.held_out_errors(runs)
    doubled = [replace(run, step_time_s=2 * run.step_time_s) if run.framework == "maxtext" else run for run in runs]
    again = calibration.held_out_errors(doubled)
    for run in runs:
        if run.framework == "maxtext":
            assert 2 * (1 + again[run.id]) == pytest.approx(1 + held_out[run.id])


def test_the_docs_hold_todays_tables(held_out):
    for table in (accuracy.accuracy_table(RUNS, held_out), accuracy.bands_table(), accuracy.constants_table()):
        assert table in DOCS
