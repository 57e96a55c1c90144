"""Runs that are compared by a metric of the user's, or by a built-in one."""

import pytest

from tests.support.logged_trials import log_of, measured
from tests.support.scripted_trials import T0

BANDWIDTH = {"pattern": r"(?:size=(?P<label>\S+) )?busbw=(?P<value>\S+)", "unit": "GB/s", "better": "higher"}


def printing(cli, script, values, **keys):
    keys = {"metrics": {"bandwidth": BANDWIDTH}, "compare_by": "bandwidth", "repeats": 3, **keys}
    return cli.recipe(command=["sh", "-c", script], matrix={"env.X": values}, **keys)


def test_a_command_that_prints_only_its_metric_gets_a_verdict_in_which_above_1_is_worse(cli):
    result = cli.json("run", printing(cli, "echo busbw=$X.$SLICEBENCH_ROUND", [100, 80, 125]))
    baseline, lower, higher = result["variants"]
    assert (baseline["metrics"], baseline["units"]) == ({"bandwidth": pytest.approx(100.2)}, {"bandwidth": "GB/s"})
    assert (lower["vs_baseline"]["verdict"], higher["vs_baseline"]["verdict"]) == ("slower", "faster")
    assert lower["vs_baseline"]["ratio"] == pytest.approx(1.25, abs=0.001)
    assert [it["variant"] for it in result["ranking"]] == [higher["name"], baseline["name"], lower["name"]]
    assert (lower["step_time_s"], lower["caveats"], lower["trials"][0]["metrics"]) == (None, [], {"bandwidth": 80.1})


@pytest.mark.parametrize(("compare_by", "ratio"), [("bandwidth/1GiB", 0.25), ("bandwidth/1MiB", 1), ("bandwidth", 0.5)])
def test_one_label_or_the_mean_of_all_can_be_compared(cli, compare_by, ratio):
    script = "echo size=1MiB busbw=9; echo size=1GiB busbw=$X"
    variant = cli.json("run", printing(cli, script, [10, 40], compare_by=compare_by, repeats=1))["variants"][1]
    assert variant["metrics"] == {"bandwidth/1MiB": 9, "bandwidth/1GiB": 40}
    assert variant["vs_baseline"]["ratio"] == pytest.approx(ratio)


def test_a_trial_without_the_compared_metric_is_invalid_and_says_what_it_found(cli):
    variants = cli.json("run", printing(cli, "echo $X", ["nothing", "busbw=1,5"], repeats=1), status=1)["variants"]
    causes = [variant["trials"][0]["cause"] for variant in variants]
    assert [cause["kind"] for cause in causes] == ["no_metric", "no_metric"]
    assert "'1,5'" in causes[1]["message"]


def test_where_no_ratio_can_be_taken_the_hint_says_why(cli):
    zero = cli.json("run", printing(cli, "echo busbw=$X", [5, 0], repeats=1))["variants"][1]
    assert (zero["metrics"], "above 0" in zero["vs_baseline"]["hint"]) == ({"bandwidth": 0}, True)
    by_steps = cli.json("run", printing(cli, "echo busbw=$X", [5, 6], repeats=1, compare_by="chip_time"))
    assert "`compare_by`" in by_steps["variants"][1]["vs_baseline"]["hint"]


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("if [ $X$SLICEBENCH_ROUND = 1103 ]; then X=0; fi; echo busbw=$X", "metric_not_positive"),
        ("echo size=1M busbw=$X; [ $X$SLICEBENCH_ROUND = 1103 ] || echo size=1G busbw=$((111 - X))", "missing_labels"),
    ],
)
def test_what_a_ratio_has_to_leave_out_leaves_no_verdict(cli, script, kind):
    result = cli.json("run", printing(cli, script, [100, 110]))
    comparison = result["variants"][1]["vs_baseline"]
    assert (comparison["verdict"], [caveat["kind"] for caveat in comparison["caveats"]]) == ("inconclusive", [kind])
    assert result["variants"][1]["name"] not in [it["variant"] for it in result["ranking"][:1]]


def test_time_to_the_first_step_needs_no_timed_step(cli):
    script = "sleep $X; echo 'completed step: 0, seconds: 1'"
    quick, slow = cli.json("run", printing(cli, script, [0.1, 0.5], compare_by="first_step", repeats=1))["variants"]
    assert slow["metrics"]["first_step"] == slow["time_to_first_step_s"] >= 0.5
    assert slow["vs_baseline"]["ratio"] == pytest.approx(slow["time_to_first_step_s"] / quick["time_to_first_step_s"])


@pytest.mark.parametrize(
    ("reduce", "value"), [("mean", 2), ("median", 1), ("min", -1), ("max", 7), ("sum", 8), ("last", 2)]
)
def test_each_way_to_reduce_reads_through_colours_and_passes_over_what_is_no_number(reduce, value):
    lines = ["busbw=0", "\x1b[1mbusbw=7\x1b[0m busbw=-1", "busbw=nan", "10%\rbusbw=2."]
    log = [(T0, line) for line in lines] + log_of([1] * 5)
    found = measured(log, metrics={"bandwidth": BANDWIDTH | {"reduce": reduce}})
    assert (found.metrics, found.evidence.unreadable_metrics) == ({"bandwidth": value}, {"bandwidth": "nan"})


def test_more_labels_than_the_limit_are_refused():
    log = [(T0, f"size={size} busbw=1") for size in range(1001)]
    assert "1,000 labels" in measured(log, metrics={"bandwidth": BANDWIDTH}).cause.message
