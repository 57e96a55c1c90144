"""What fails the gate, and what must not. Each history goes through the store and the command line."""

import math
import random

import pytest

import benchmarks
from benchmarks.runs.history import regression
from benchmarks.store.lease import Lease
from benchmarks.store.records import Cause, Readings
from benchmarks.store.runs import Store
from tests.support.stored_runs import store_run

STEADY = [1.0, 1.004, 0.997, 1.002, 0.995, 1.003]
BANDWIDTH = {"pattern": r"(?P<label>\w+) busbw=(?P<value>\S+)", "unit": "GB/s", "better": "higher"}


def night(seconds=1.0, **recipe):
    store = Store()
    return store_run(store, f"n{len(store.run_ids())}", seconds, **recipe)


def nights(times, **recipe):
    for seconds in times:
        night(seconds, **recipe)


def gate(cli, status):
    """Return what the gate printed, once its exit status and its JSON are seen to agree."""
    result = cli.json("history", "nightly", "--gate", status=status)
    assert result["ok"] == (status == 0) == (not result["regressions"])
    return " ".join([*result["regressions"], *result["notes"]])


def unfinished_night():
    run = night(repeats=2)
    run.trial(run.trial_ids()[-1]).delete("summary.json")
    return run


def test_an_unfinished_latest_run_fails_every_gate_and_cannot_be_accepted(cli):
    nights(STEADY)
    unfinished_night()
    assert "n6, is unfinished, with 1 of 2 trials done" in gate(cli, 1)
    assert "--accept" not in cli("history", "nightly", "--gate", "--accept", "n6", status=1).stderr
    assert not benchmarks.history("nightly").ok
    assert "slicebench resume n6" in regression(Store(), "n6")
    assert regression(Store(), "n5") is None
    night()
    gate(cli, 0)


def test_a_latest_run_that_is_still_going_fails_the_gate(cli):
    nights(STEADY[:2])
    with Lease(unfinished_night()):
        assert "n2, is still running" in gate(cli, 1)


def test_a_cancelled_latest_run_fails_the_gate(cli):
    nights(STEADY[:2])
    night(observed={"state": "cancelled"}).set_cancelled(True)
    assert "n2, was cancelled" in gate(cli, 1)


@pytest.mark.parametrize(
    ("times", "status"),
    [
        ([*STEADY, 2], 1),
        ([1, 1.95], 1),
        ([1, 2, 2], 1),
        ([1, 1.1, 0.92, 2], 1),
        ([*STEADY, 2, 1, 1, 2], 1),
        ([1, 2, 1], 0),
        ([1, 0.5, 1], 0),
        ([*STEADY, 0.5, 0.5, 0.5, 1], 0),
    ],
)
def test_twice_the_time_fails_at_once(cli, times, status):
    nights(times)
    assert ("slower since" in gate(cli, status)) == bool(status)


@pytest.mark.parametrize("later", [[1.1, 1.5, 1.1], [1.1, 1.3, 1.5], [1.4, 1.1, 1.25, 1.08]])
def test_slow_nights_fail_even_if_they_are_uneven(cli, later):
    nights([*STEADY, *later])
    assert "slower since the run n6" in gate(cli, 1)


def test_lucky_nights_do_not_fail_the_usual_nights_after_them(cli):
    nights([*STEADY, 0.95, 0.952, 0.949], repeats=2)
    for seconds in STEADY[:4]:
        night(seconds, repeats=2)
        printed = gate(cli, 0)
    assert "did better for 3 runs from the run n6" in printed
    nights([1.05, 1.05])
    assert "5.0% slower since the run n13" in gate(cli, 1)


def test_a_nightly_image_does_not_explain_lucky_nights(cli):
    for number, seconds in enumerate([*STEADY, 0.9, 0.9, 0.9, 1, 1, 1]):
        night(seconds, observed={"images": {"trainer": f"sha256:{number}"}})
    assert "did better for 3 runs" in gate(cli, 0)


@pytest.mark.parametrize(("length", "change"), [(6, {}), (3, {"env": {"FUSED": "1"}})])
def test_losing_a_gain_that_lasted_or_that_came_with_a_change_fails(cli, length, change):
    nights(STEADY)
    nights([0.9] * length, **change)
    nights([1, 1], **change)
    assert "11.1% slower" in gate(cli, 1)


def test_a_slowdown_after_an_accepted_run_is_held_against_that_run(cli):
    nights([*STEADY, 1.2])
    cli("history", "nightly", "--accept", "n6")
    nights([1.4] * 3)
    assert "16.7% slower since the run n7" in gate(cli, 1)


def test_a_small_slowdown_on_other_nodes_fails_only_once_it_shows_on_the_earlier_ones(cli):
    nights(STEADY, observed={"nodes": ("a",)})
    nights([1.03] * 3, observed={"nodes": ("b",)})
    assert "The nodes may explain that" in gate(cli, 0)
    nights([1.03] * 3, observed={"nodes": ("a",)})
    assert "3.0% slower since the run n6" in gate(cli, 1)


@pytest.mark.parametrize(("steps", "stall"), [(20, 3), (42, 3), (42, 5.7)])
def test_quicker_steps_with_a_stall_in_every_tenth_fail_within_three_nights(cli, steps, stall):
    def add_stalls(chunk):
        rows = chunk.steps[0]
        for row in range(9, steps, 10):
            rows.seconds[row] *= stall
        rows.at[:] = [rows.at[0] + sum(rows.seconds[1 : row + 1]) for row in range(steps)]

    nights(STEADY, steps=steps)
    nights([0.95] * 3, steps=steps, edit=add_stalls)
    printed = gate(cli, 1)
    assert "slower since the run n6" in printed and "In the run n8: The mean step" in printed
    table = cli("history", "nightly").stdout
    assert "mean step (s)" in table
    (first_night,) = [line for line in table.splitlines() if line.startswith("n0 ")]
    assert first_night.split()[-2:] == ["1.000", "1.000"]


def test_a_run_in_which_most_trials_failed_fails_and_one_with_fewer_gets_a_note(cli):
    night(lambda trial: None if trial.round == 1 else 1, repeats=3)
    assert "1 of 3 tries of nightly did not succeed" in gate(cli, 0)
    night(lambda trial: 1 if trial.round == 1 else None, repeats=3)
    assert "Only 1 of the 3 trials of nightly succeeded" in gate(cli, 1)


def test_one_trial_whose_loss_is_not_finite_fails_the_gate(cli):
    nights(STEADY[:3], repeats=3)
    run = night(repeats=3)
    trial = run.trial(run.trial_ids()[0])
    diverged = {"state": "invalid", "cause": Cause(kind="loss_not_finite", message="The loss was nan at step 3.")}
    summary = trial.summary().model_copy(update=diverged)
    trial.delete("summary.json")
    trial.record(summary)
    assert "not finite in 1 trial" in gate(cli, 1)


def test_missing_devices_fail_the_gate(cli):
    night(accelerator="v6e-8", image="trainer:1", edit=lambda chunk: chunk.model_copy(update={"devices": 4}))
    assert "found only 4 of its 8 devices" in gate(cli, 1)


def test_a_missed_objective_fails_the_gate(cli):
    night(objectives={"max_step_time": 0.5})
    assert "missed its objectives in the run n0: max_step_time" in gate(cli, 1)


def loss_night(fall=0.2, spike=0.0):
    chance = random.Random(len(Store().run_ids()))
    start = chance.gauss(10, 0.1)

    def set_losses(chunk):
        losses = [start * math.exp(-fall * step / 20) + chance.gauss(0, 0.02) for step in range(20)]
        losses[12] += spike
        chunk.steps[0].loss[:] = losses

    night(steps=20, edit=set_losses)


@pytest.mark.parametrize(("fault", "words"), [({"fall": 0}, "learns nothing"), ({"spike": 4}, "spikes to")])
def test_a_fault_in_the_loss_fails_for_as_long_as_it_lasts_or_until_it_is_accepted(cli, fault, words):
    loss_night()
    loss_night()
    gate(cli, 0)
    loss_night(**fault)
    assert words in gate(cli, 1)
    for _ in range(7):
        loss_night(**fault)
    assert words in gate(cli, 1)
    cli("history", "nightly", "--gate", "--accept", "n9")
    loss_night(**fault)
    gate(cli, 0)
    loss_night()
    gate(cli, 0)


def test_a_loss_that_only_ends_elsewhere_gets_a_note(cli):
    loss_night()
    loss_night(fall=0.1)
    assert "Against the run n0, the loss of nightly in the run n1 is" in gate(cli, 0)


def bandwidth_night(scale=1.0, small=10, unit="GB/s", labels=("1KiB", "1MiB", "1GiB"), **recipe):
    """The command prints its metric, and no step."""
    values = dict(zip(labels, (small, 100, 1000), strict=False))
    recipe.setdefault("compare_by", "bandwidth")

    def print_metric(chunk):
        readings = [Readings(0, f"bandwidth/{label}", [value * scale]) for label, value in values.items()]
        steps = chunk.steps if recipe["compare_by"] == "chip_time" else []
        return chunk.model_copy(update={"readings": readings, "steps": steps})

    night(edit=print_metric, metrics={"bandwidth": BANDWIDTH | {"unit": unit}}, **recipe)


def test_a_metric_for_which_higher_is_better_has_its_unit_and_its_direction(cli):
    for scale in [*STEADY, 1.25, 1.25, 1.25]:
        bandwidth_night(scale)
    result = cli.json("history", "nightly", "--gate")
    (point,) = result["change_points"]
    assert (point["run"], point["ratio"]) == ("n6", pytest.approx(0.8, abs=0.001))
    (variant,) = result["runs"][-1]["variants"]
    assert (variant["step_time_s"], variant["value"]) == (None, pytest.approx(125))
    assert variant["metric"] == point["metric"] == {"name": "bandwidth", "unit": "GB/s", "better": "higher"}
    table = cli("history", "nightly").stdout
    assert "bandwidth (GB/s)" in table and "+25.0% bandwidth" in table and "step (s)" not in table
    bandwidth_night(0.5)
    assert "nightly is worse, at -50.1% bandwidth, since the run n9" in gate(cli, 1)


def test_one_label_cannot_hide_in_the_mean(cli):
    for scale in STEADY:
        bandwidth_night(scale)
    for _ in range(3):
        bandwidth_night(1.1, small=10 / 1.1**3)
    assert "-17.4% bandwidth/1KiB" in gate(cli, 1)
    shifted = {point["metric"]["name"] for point in cli.json("history", "nightly")["change_points"]}
    assert shifted == {"bandwidth/1KiB", "bandwidth/1MiB", "bandwidth/1GiB"}


def test_a_history_goes_by_the_latest_runs_metric_and_leaves_out_runs_without_it(cli):
    night()
    bandwidth_night(1000, unit="MB/s")
    for scale in STEADY:
        bandwidth_night(scale, compare_by="chip_time")
    bandwidth_night(0.9)
    printed = gate(cli, 1)
    assert "-10.0% bandwidth" in printed and "leaves out 2 runs" in printed
    night()
    assert "leaves out 2 runs" in gate(cli, 0)


def test_a_label_that_is_gone_fails_unless_that_is_accepted_or_the_settings_changed(cli):
    for scale in STEADY:
        bandwidth_night(scale)
    bandwidth_night(labels=("1KiB", "1MiB"))
    assert "has no bandwidth/1GiB in the run n6" in gate(cli, 1)
    cli("history", "nightly", "--accept", "n6")
    assert "has no bandwidth/1GiB in the run n6" in gate(cli, 0)
    bandwidth_night(labels=("2KiB", "2MiB"), env={"SIZES": "others"})
    assert "leaves out 7 runs" in gate(cli, 0)


def test_a_metric_that_fell_to_nothing_fails(cli):
    bandwidth_night()
    bandwidth_night(0)
    assert "has no bandwidth above 0" in gate(cli, 1)
