import json
import statistics
from dataclasses import replace
from pathlib import Path

import pytest

from bench import accuracy, calibration
from bench.published_runs import published_runs
from benchmarks.cost_model import estimate
from benchmarks.cost_model.efficiencies import CALIBRATED

RUNS = published_runs()


@pytest.fixture(scope="module")
def held_out():
    return calibration.held_out_errors(RUNS)


def test_mean_error_is_at_most_ten_percent():
    assert len(RUNS) == 31
    assert statistics.fmean(abs(estimate(run.training).step_time_s / run.step_time_s - 1) for run in RUNS) <= 0.10


def test_what_really_ran_fits():
    assert [run.id for run in RUNS if not estimate(run.training).memory.fits] == []


def test_the_committed_constants_are_what_calibration_gives(held_out):
    committed, fresh = json.loads(CALIBRATED.read_text()), calibration.calibrated(RUNS, held_out)
    assert committed["error_bands"] == pytest.approx(fresh["error_bands"], abs=0.011)
    for family, constants in fresh["efficiencies"].items():
        assert committed["efficiencies"][family] == pytest.approx(constants, rel=0.005)


def test_a_left_out_framework_has_no_say_in_its_own_estimates(held_out):
    doubled = [replace(run, step_time_s=2 * run.step_time_s) if run.framework == "maxtext" else run for run in RUNS]
    again = calibration.held_out_errors(doubled)
    for run in RUNS:
        if run.framework == "maxtext":
            assert 2 * (1 + again[run.id]) == pytest.approx(1 + held_out[run.id])


def test_the_docs_hold_todays_tables(held_out):
    docs = (Path(__file__).parents[2] / "docs" / "estimate-accuracy.md").read_text()
    for table in (accuracy.accuracy_table(RUNS, held_out), accuracy.bands_table(), accuracy.constants_table()):
        assert table in docs
