"""What the commands show and export of runs that went through the whole product."""

import csv
import io
import json
import sys
from xml.etree import ElementTree

import pytest

from benchmarks.experiments import ablation, bisection
from benchmarks.measure.outcomes import begun_trials
from benchmarks.reports.run_summary import COLUMNS, rows_of
from benchmarks.reports.traces import Trace
from benchmarks.runs.read import result_of
from benchmarks.store.records import Steps
from benchmarks.store.runs import Store
from tests.support.stored_runs import noisy, store_run

COLLECTIVES = """
import os
for size, rate in (("4KiB", 1), ("1MiB", 10), ("1GiB", 100)):
    print(f"size={size} busbw={rate * float(os.environ['SHARE'])}")
"""
BANDWIDTH = {"pattern": r"size=(?P<label>\S+) busbw=(?P<value>[\d.]+)", "unit": "GB/s", "better": "higher"}
FAILS_ONCE = """
import os
if os.environ["SLICEBENCH_ROUND"] == "2" and not os.path.exists(os.environ["MENDED"]):
    raise ValueError("no such mesh")
for step in range(40):
    print(f"completed step: {step}, seconds: {4 if step < 7 else 1}")
"""


def junit(cli, run):
    return ElementTree.fromstring(cli("export", run, "--format=junit").stdout.encode())


def test_a_command_that_prints_only_a_metric_is_shown_with_its_unit_everywhere(cli):
    keys = {"metrics": {"bandwidth": BANDWIDTH}, "compare_by": "bandwidth", "matrix": {"env.SHARE": ["1", "0.8"]}}
    ran = cli("run", cli.recipe(command=[sys.executable, "-Sc", COLLECTIVES], repeats=2, **keys), "--run-id=r")
    assert "succeeded. bandwidth: 8.000 GB/s" in ran.stderr
    rows = [line.split() for line in ran.stdout.splitlines()]
    assert ["SHARE=1", "2/2", "10.00"] in rows and ["1GiB", "100.0", "80.00"] in rows
    assert "SHARE=0.8 against SHARE=1: -20.0% bandwidth, slower." in ran.stdout

    report = cli("report", "r", "--format=markdown").stdout
    assert report.startswith("### SHARE=0.8 is worse than SHARE=1: 20.0% less bandwidth.")
    assert report.index("4KiB") < report.index("1MiB") < report.index("1GiB")
    page = cli("report", "r", "-o", "-").stdout
    assert "bandwidth, against the baseline (higher is better)" in page
    for text in (ran.stdout, report, page):
        assert "chip time" not in text and "step (s)" not in text

    row = list(csv.DictReader(io.StringIO(cli("export", "r").stdout)))[-1]
    assert (row["compare_by"], row["better"], row["step_time_s"]) == ("bandwidth", "higher", "")
    assert json.loads(row["metrics"])["bandwidth/1GiB"] == 80 and json.loads(row["units"])["bandwidth/1GiB"] == "GB/s"
    assert junit(cli, "r").find(".//property[@name='units.bandwidth/1GiB']").get("value") == "GB/s"


@pytest.fixture
def retried_run(cli):
    mended = cli.folder / "mended"
    recipe = cli.recipe(command=[sys.executable, "-Sc", FAILS_ONCE], env={"MENDED": str(mended)}, steps=40, repeats=2)
    cli("run", recipe, "--run-id=r", status=1)
    mended.touch()
    cli("resume", "r", "--retry-failed")
    return Store().open("r")


def test_a_failure_that_a_retry_replaced_stays_in_every_format(cli, retried_run):
    for text in (cli("show", "r").stdout, cli("report", "r", "--format=markdown").stdout):
        assert "ValueError: no such mesh" in text and "Caveat (retries)" in text

    line = json.loads(cli("export", "r", "--format=jsonl").stdout.splitlines()[-1])
    assert line["state"] == "succeeded" and "no such mesh" in line["earlier_tries"][0]["cause"]
    assert "retries" in [caveat["kind"] for caveat in line["caveats"]]

    root = junit(cli, "r")
    assert root.get("failures") == "0" and "no such mesh" in root.find(".//flakyFailure").get("message")
    assert "Caveat (retries)" in root.find(".//system-out").text

    rows = list(rows_of(retried_run))
    assert [row["result_success"] for row in rows] == [True, False, True]
    assert len({row["run_id"] for row in rows}) == 3 and rows[0].keys() <= COLUMNS.keys()
    assert "--retry-failed" in rows[0]["logs_comments"]


def test_the_trace_leaves_out_the_steps_that_the_measure_does(retried_run):
    summary = result_of(retried_run).variants[0].trials[0]
    trial = begun_trials(retried_run, retried_run.variants())[summary.variant, 1]
    trace = Trace.read(trial.variant, retried_run.trial(trial.id), summary)
    assert [number for number, _ in trace.untimed] == list(range(7))
    assert len(trace.buckets) == summary.timed_steps == 33


def test_steps_that_their_lines_mark_are_no_part_of_the_settling():
    trace = Trace(warmup_steps=1, untimed={2}, settling_steps=2)
    trace.add(Steps(0, list(range(100, 104)), seconds=[1] * 4, untimed={"ramp_up": [1]}))
    trace.add(Steps(0, list(range(104, 108)), seconds=[1] * 4, untimed={"fewer_slices": [2]}))
    assert sorted(trace.buckets) == [105, 107]


@pytest.mark.parametrize("state", ["unfinished", "cancelled"])
def test_a_run_that_has_not_finished_fails_in_junit(cli, state):
    store_run(Store(), "whole", repeats=2)
    record = Store().open("whole").record
    Store().create(record.model_copy(update={"id": "r"}))
    if state == "cancelled":
        cli("cancel", "r")
    assert junit(cli, "whole").get("failures") == "0"
    (failure,) = junit(cli, "r").iter("failure")
    assert failure.get("message").startswith(f"The run is {state}")


def test_an_ablation_words_each_caveat_once_and_names_it_in_its_table(cli):
    flags = {"add": ["--xla_a=1"]}
    times = noisy(lambda it: 1.5 if "xla_a" in it.name else 1)
    store_run(Store(), "r", times, xla_flags=flags, design=ablation.design, observed={"preemptions": 1})
    assert cli("show", "r").stdout.count("all flags was preempted") == 1
    report = cli("report", "r", "--format=markdown").stdout
    assert report.splitlines()[0].endswith("(caveat: preemptions).")
    assert next(line for line in report.splitlines() if line.startswith("| `--xla_a=1`")).endswith("| preemptions |")


def test_the_failures_that_a_bisection_looks_for_are_not_shown_as_caveats(cli):
    times = noisy(lambda it: None if any(flag.name == "xla_b" for flag in it.flags.flags) else 1)
    store_run(Store(), "r", times, xla_flags={"add": ["--xla_a=1", "--xla_b=1"]}, design=bisection.design)
    text = cli("show", "r").stdout
    assert "caveat" not in text.lower() and text.count("no such mesh") == 1
