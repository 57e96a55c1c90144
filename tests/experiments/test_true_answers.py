"""Experiments go by total time, by any metric, and claim nothing that a caveat or the loss puts in doubt."""

import sys
from functools import partial

import pytest
import yaml

from benchmarks.experiments import ablation, bisection, tuning
from benchmarks.experiments.best_point import steering_costs
from benchmarks.store.evidence import Evidence, LossCurve, LossPoint
from benchmarks.store.records import Summary
from tests.conftest import ROOT
from tests.support.simulator import as_0_1_0_stored_it, flags_of, record_of, simulate

QUIRKY = {"command": [sys.executable, "-S", str(ROOT / "tests/support/quirky_trainer.py")], "accelerator": "cpu-1x2"}
FLAGS = [f"--xla_f{number}=1" for number in range(4)]
BY_BANDWIDTH = {
    "metrics": {"bandwidth": {"pattern": r"(?P<label>\w+) busbw=(?P<value>\S+)", "unit": "GB/s", "better": "higher"}},
    "compare_by": "bandwidth",
}
COSTLY_RESTARTS = {"restarts": 3, "steps": 20, "repeated_steps": 15}


def halved_by_the_second_flag(variant):
    """These trials have no steps."""
    share = 0.5 if FLAGS[1] in flags_of(variant) else 1
    return {"state": "succeeded", "metrics": {"bandwidth/small": 10 * share, "bandwidth/large": 90 * share}}


def tuned(cli, *quirks, **tune):
    tune = {"on_off": [f"--xla_{quirk}=1" for quirk in quirks], "use_compiler": False, **tune}
    return cli.json("flags", "tune", cli.recipe(**QUIRKY, tune=tune, repeats=2), "-o", "best.yaml")


def test_an_ablation_shows_the_change_of_the_metric_itself():
    record = record_of(ablation.design, xla_flags={"add": FLAGS[:2]}, **BY_BANDWIDTH)
    conclusion = simulate(record, halved_by_the_second_flag).conclusion
    effect = conclusion.findings["effects"][0]
    assert (effect["left_out"], effect["verdict"], effect["metric"]["unit"]) == (FLAGS[1], "faster", "GB/s")
    assert effect["ratio"] == pytest.approx(0.5)
    assert "bandwidth (GB/s)" in conclusion.answer[0] and "+100.0%" in conclusion.answer[1]
    assert conclusion.summary[0] == f"Leaving out {FLAGS[1]} raises bandwidth (GB/s) by 100.0%."


def test_an_ablation_of_one_idle_flag_names_it():
    record = record_of(ablation.design, xla_flags={"add": FLAGS[:1]}, **BY_BANDWIDTH)
    conclusion = simulate(record, halved_by_the_second_flag).conclusion
    assert conclusion.summary[0].startswith(f"Leaving out {FLAGS[0]} shows no effect that")


def test_a_bisection_finds_the_flag_that_lowers_a_metric():
    record = record_of(partial(bisection.design, by="slowness"), xla_flags={"add": FLAGS}, **BY_BANDWIDTH)
    conclusion = simulate(record, halved_by_the_second_flag).conclusion
    assert conclusion.findings["culprits"] == [FLAGS[1]]
    assert "makes the bandwidth worse" in conclusion.answer[0]
    assert "lowers bandwidth (GB/s) by 50.0%" in conclusion.answer[2]


def test_a_tuned_recipe_keeps_its_metrics():
    tune = {"on_off": FLAGS[1:2], "use_compiler": False}
    record = record_of(tuning.design, xla_flags={"add": FLAGS[1]}, tune=tune, **BY_BANDWIDTH)
    conclusion = simulate(record, halved_by_the_second_flag).conclusion
    assert "gives +100.0% bandwidth (GB/s)" in conclusion.answer[0]
    assert BY_BANDWIDTH.items() <= conclusion.findings["recipe"].items()


@pytest.mark.parametrize(
    ("metrics_with_the_flag", "reason"),
    [({"bandwidth/small": 0}, "is not above 0"), ({"bandwidth/other": 5}, "cannot be compared")],
)
def test_a_bisection_has_no_answer_where_the_metric_gives_no_ratio(metrics_with_the_flag, reason):
    def truth(variant):
        metrics = metrics_with_the_flag if FLAGS[1] in flags_of(variant) else {"bandwidth/small": 10}
        return {"state": "succeeded", "metrics": metrics}

    record = record_of(partial(bisection.design, by="slowness"), xla_flags={"add": FLAGS}, **BY_BANDWIDTH)
    conclusion = simulate(record, truth).conclusion
    assert conclusion.findings["outcome"] == "no_answer" and reason in conclusion.answer[-1]


def on_half_the_devices(seconds):
    return {"state": "succeeded", "step_time_s": seconds, "timed_steps": 18, "evidence": Evidence(devices=1)}


@pytest.mark.parametrize("seconds", [0.8, 1, 1.5])
def test_a_bisection_neither_blames_nor_clears_flags_when_a_caveat_leaves_it_open(seconds):
    record = record_of(partial(bisection.design, by="slowness"), xla_flags={"add": FLAGS}, accelerator="cpu-1x2")
    conclusion = simulate(record, lambda it: on_half_the_devices(seconds) if FLAGS[1] in flags_of(it) else 1).conclusion
    findings = conclusion.findings
    assert (findings["outcome"], findings["culprits"], conclusion.ok) == ("no_answer", [], False)
    assert [caveat["kind"] for caveat in findings["caveats"]] == ["devices"]
    assert findings["caveats"][0]["message"] in conclusion.answer[-1]


def test_a_bisection_of_0_1_0_takes_its_old_path_and_still_blames_no_flag_in_doubt():
    def truth(variant):
        if FLAGS[1] in flags_of(variant):
            return {"state": "succeeded", "step_time_s": 1.5}
        return {"state": "succeeded", "step_time_s": 1, **COSTLY_RESTARTS}

    record = record_of(partial(bisection.design, by="slowness"), xla_flags={"add": FLAGS})
    run = simulate(record.model_copy(update={"slicebench": "0.1.0"}), truth)
    assert "flags 2" in run.variants
    assert (run.conclusion.findings["outcome"], run.conclusion.findings["culprits"]) == ("no_answer", [])


def test_an_effect_has_its_caveats_and_one_in_doubt_is_not_taken_for_idle():
    record = record_of(ablation.design, xla_flags={"add": FLAGS[:2]}, accelerator="cpu-1x2")
    conclusion = simulate(record, lambda it: 1 if FLAGS[1] in flags_of(it) else on_half_the_devices(0.5)).conclusion
    effect = conclusion.findings["effects"][0]
    assert (effect["left_out"], effect["verdict"]) == (FLAGS[1], "inconclusive")
    assert [caveat["kind"] for caveat in effect["caveats"]] == ["devices"]
    assert effect["caveats"][0]["message"] in conclusion.answer[-1]
    assert conclusion.findings["together"] == []


def test_an_ablation_gives_up_a_variant_that_runs_out_of_memory():
    out_of_memory = {"state": "failed", "cause": {"kind": "out_of_memory", "message": "It ran out."}}
    record = record_of(ablation.design, xla_flags={"add": FLAGS[:3]}, repeats=5)

    def truth(variant):
        flags = flags_of(variant)
        return 1 if FLAGS[0] in flags and flags & set(FLAGS[1:]) else out_of_memory

    run = simulate(record, truth, fresh_client=True)
    assert sum(trial.state == "failed" for trial in run.outcomes.values()) == 4
    findings = run.conclusion.findings
    assert findings["effects"][0]["breaks"] and findings["together"][0]["matters"]


def test_a_point_that_is_quicker_but_stalls_is_no_gain(cli):
    result = tuned(cli, "stalls")
    assert not result["gain"] and not (cli.folder / "best.yaml").exists()
    assert result["variants"][1]["vs_baseline"]["ratio"] == pytest.approx(1.15, abs=0.02)


@pytest.mark.parametrize(
    ("quirk", "kind"),
    [("flat", "loss_departs"), ("spikes", "loss_departs"), ("drifts", "loss_departs"), ("half_the_devices", "devices")],
)
def test_quicker_points_in_doubt_are_passed_over_for_the_best_honest_one(cli, quirk, kind):
    result = tuned(cli, "honest", quirk)
    assert (result["gain"], result["trials"], result["caveats"]) == (True, 7, [])
    assert yaml.safe_load((cli.folder / "best.yaml").read_text())["xla_flags"]["add"] == ["--xla_honest=1"]
    assert [point["caveats"][0]["kind"] for point in result["passed_over"]] == [kind] * 2


@pytest.mark.parametrize(("quirk", "kind"), [("flat", "loss_departs"), ("half_the_devices", "devices")])
def test_a_point_in_doubt_is_not_written_out_though_it_is_the_only_one(cli, quirk, kind):
    result = tuned(cli, quirk)
    assert (result["gain"], result["winner"], result["recipe"]) == (False, None, None)
    assert [caveat["kind"] for caveat in result["caveats"]] == [kind]
    assert not (cli.folder / "best.yaml").exists()


def test_a_larger_batch_may_end_at_another_loss_but_must_learn(cli):
    result = tuned(cli, "flat", params={"batch_size": [4]})
    assert result["winner"]["settings"] == {"--xla_flat=1": "off", "params.batch_size": 4}


def test_the_optimiser_is_steered_away_from_points_that_learn_nothing():
    def trial(fall_per_step):
        losses = [8 - fall_per_step * step for step in range(12)]
        curve = LossCurve(points=[LossPoint(step, 1, loss, loss) for step, loss in enumerate(losses)])
        evidence = Evidence(loss_curve=curve)
        return Summary(variant="a", round=1, state="succeeded", last_step=11, loss=losses[-1], evidence=evidence)

    costs = steering_costs({0: 1, 1: 2, 2: 3}, {0: trial(0), 1: trial(0.07), 2: trial(0.1)}, tolerance=0.01)
    assert costs == {0: float("inf"), 1: 2, 2: 3}


def test_a_tuning_of_0_1_0_confirms_the_point_that_it_would_have():
    def truth(variant):
        if FLAGS[0] in flags_of(variant):
            return {"state": "succeeded", "step_time_s": 0.9, **COSTLY_RESTARTS}
        return 1

    record = as_0_1_0_stored_it(record_of(tuning.design, tune={"on_off": FLAGS[:2], "use_compiler": False}))
    for version, is_confirmed in (("0.1.0", True), ("0.2.0", False)):
        run = simulate(record.model_copy(update={"slicebench": version}), truth)
        [confirmed] = run.comparisons
        assert (FLAGS[0] in flags_of(run.variants[confirmed])) == is_confirmed
        assert not run.conclusion.findings["gain"]
