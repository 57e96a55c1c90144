"""Tuning: the space, the search over simulated trials, the winner's recipe, and the command."""

import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.experiments import designs, screening, tuning
from benchmarks.experiments.space import Space
from benchmarks.experiments.tuned_recipe import recipe_for, unreproduced
from benchmarks.listener import Listener
from benchmarks.spec.layers import Layer
from benchmarks.spec.yaml_text import parse_yaml
from tests.support.simulator import flags_of, gains_claimed, plan_of, record_of, simulate

TRAINER = [sys.executable, "-S", str(Path(__file__).parents[1] / "support/flag_trainer.py")]
FLAGS = [f"--xla_f{number}=1" for number in range(4)]


def variants_of(tune, **recipe):
    plan = plan_of(tune=parse_yaml(tune, "tune", ("tune",)).data, **recipe)
    space = Space(plan.recipe.tune, plan.variants[0])
    return [space.variant(point) for point in range(space.size)]


def tuning_of(tune, **recipe):
    return record_of(tuning.design, tune={"use_compiler": False, **tune}, **recipe)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ("[true, False, null]", ["true", "false", None]),
        ("[1e5, 0.5, no, 010, 'a \"b']", ["100000", "0.5", "no", "010", 'a "b']),
        ("{low: 16, high: 50, step: 16}", ["16", "32", "48"]),
        ("{low: 0.1, high: 0.3, step: 0.1}", ["0.1", "0.2", "0.3"]),
        ("{low: 1, high: 4, log: true}", ["1", "2", "3", "4"]),
    ],
)
def test_values_become_the_flags_that_were_meant(values, texts):
    variants = variants_of(f"flags:\n  xla_a: {values}", xla_flags={"add": "--xla_a=old"})
    assert list(map(flags_of, variants)) == [set() if text is None else {f"--xla_a={text}"} for text in texts]


@pytest.mark.parametrize(
    ("tune", "recipe"),
    [
        (
            "{on_off: ['worker:--xla_w=1', --xla_disable_hlo_passes=b], bundles: [host_offload], "
            "flags: {xla_tpu_scoped_vmem_limit_kib: [1024, null]}, params: {remat_policy: [full, null]}}",
            {
                "model": "llama3_1_8b_8192",
                "command": None,
                "accelerator": "v6e-256",
                "framework": "pathways",
                "maxtext": {"hlo_dump": True, "profile": True},
                "env": {"XLA_FLAGS": "--xla_e='a b'", "HF_TOKEN": "hunter2!"},
                "xla_flags": {"add": ["--xla_disable_hlo_passes=a", "--xla_dump_to='x y'"]},
            },
        ),
        (
            "{neuron_cc_flags: {optlevel: [2, null], verbose: [true, false]}}",
            {"accelerator": "trn2.48xlarge", "neuron_cc_flags": {"add": "-O1 --options='--a --b' --model-type llm"}},
        ),
        ("{params: {layers: [1, 3]}}", {"command": None, "accelerator": "cpu-1x2", "mesh": {"data": 2}}),
    ],
)
def test_every_point_is_reproduced_by_its_recipe(tune, recipe):
    site = [Layer({"xla_flags": {"add": "--xla_of_the_site=1"}}, "site", is_site=True)]
    variants = variants_of(tune, **recipe)
    assert len({str(variant.facts()) for variant in variants}) == len(variants)
    for variant in variants:
        written = recipe_for(variant, "tuned", {}, site)
        assert not unreproduced(written, variant, site) and "hunter2" not in str(written)


def test_the_winner_of_a_run_with_a_source_is_told_after_the_source_is_gone(tmp_path):
    (tree := tmp_path / "tree").mkdir()
    (tree / "train.py").write_text("")
    record = tuning_of({"on_off": FLAGS[:1]}, source=str(tree))
    shutil.rmtree(tree)
    findings = simulate(record, lambda variant: 1 - 0.2 * bool(flags_of(variant))).conclusion.findings
    assert findings["recipe"]["source"] == {"folder": str(tree)}


def test_a_source_is_no_difference_between_a_winner_and_its_recipe(tmp_path):
    (tmp_path / "train.py").write_text("")
    [variant, _] = variants_of(f"on_off: [{FLAGS[0]}]", source=str(tmp_path))
    recipe = recipe_for(variant, "tuned", {})
    assert unreproduced(recipe, variant, []) == []
    assert unreproduced({**recipe, "steps": 77}, variant, []) == ["steps"]


@pytest.mark.parametrize("budget", [{"trials": 13}, {"trials": 40}, {"chip_hours": 5.3}])
@pytest.mark.parametrize("step_time", [1, {"state": "failed"}, {"state": "lost"}])
def test_a_tuning_is_finished_exactly_when_it_has_no_next_trial(budget, step_time):
    run = simulate(tuning_of({"on_off": FLAGS[:2], **budget}, accelerator="v6e-4"), lambda _: step_time)
    in_order = list(run.outcomes.items())
    for count in range(len(in_order) + 1):
        assert run.strategy.is_finished(dict(in_order[:count])) == (count == len(in_order))


@pytest.mark.parametrize(("repeats", "trials"), [(5, 35), (None, 31)])
def test_tuning_finds_the_low_end_of_a_large_space_within_its_budget(repeats, trials):
    record = tuning_of({"on_off": FLAGS, "params": {"size": {"low": 0, "high": 1000}}, "trials": 35}, repeats=repeats)

    def truth(variant):
        if FLAGS[1] in flags_of(variant):
            return {"state": "failed"}
        return 1 + abs(variant.settings.params.get("size", 0) - 700) / 1000

    run = simulate(record, truth)
    winner = run.conclusion.findings["winner"]["settings"]
    assert len(run.outcomes) == trials and run.conclusion.ok and abs(winner["params.size"] - 700) < 60
    assert simulate(record, truth, fresh_client=True).outcomes == run.outcomes


def test_a_tuning_sends_its_warning_to_the_listener_as_a_warning():
    warnings = []
    listener = Listener()
    listener.warn = warnings.append
    plan = plan_of(tune={"params": {"size": [1, 2]}, "use_compiler": False})
    designs.Tune().lay_out(plan, None, None, listener)
    assert warnings == ["unless the command logs tokens per second, points are compared by step time alone."]


def test_tuning_on_noise_seldom_claims_a_gain():
    assert gains_claimed(runs=200, trials=16) <= 0.05


@pytest.mark.parametrize(("repeats", "trials"), [(5, 13), (None, 9)])
def test_a_budget_of_chip_hours_leaves_room_to_confirm(repeats, trials):
    record = tuning_of({"on_off": FLAGS, "chip_hours": 5.3}, accelerator="v6e-4", repeats=repeats)
    findings = simulate(record, lambda variant: 1 - 0.1 * bool(flags_of(variant))).conclusion.findings
    assert (findings["trials"], findings["chip_hours"], findings["gain"]) == (trials, pytest.approx(0.4 * trials), True)


def test_points_that_the_static_checks_refuse_cost_no_trial():
    record = tuning_of({"on_off": ["--xla_tpu_x=1"], "params": {"heads": [2, 3, 4, 8]}}, command=None)
    tried = [variant.axes for variant in simulate(record).variants.values() if variant.axes]
    assert sorted((it["--xla_tpu_x=1"], it["params.heads"]) for it in tried) == [("off", 2), ("off", 4), ("off", 8)]


@pytest.mark.parametrize(("repeats", "trials"), [(5, 3), (None, 5)])
def test_a_failure_ends_the_confirmation_with_no_gain(repeats, trials):
    record = tuning_of({"on_off": FLAGS[:1]}, repeats=repeats)
    run = simulate(record, lambda variant: 1 if flags_of(variant) else {"state": "failed"})
    assert (run.conclusion.ok, run.conclusion.findings["gain"], len(run.outcomes)) == (False, False, trials)


def test_a_confirmation_that_the_budget_cuts_short_claims_no_gain():
    record = tuning_of({"on_off": FLAGS[:1], "chip_hours": 5}, accelerator="v6e-4")
    run = simulate(record, lambda variant: 0.5 if flags_of(variant) else 1)
    assert run.conclusion.findings["gain"]
    run.outcomes = {key: summary for key, summary in run.outcomes.items() if key[1] <= 3}
    slow = run.outcomes["baseline", 3]
    run.outcomes["baseline", 3] = slow.model_copy(update={"ended": slow.ended + 3600})
    assert (run.conclusion.ok, run.conclusion.findings["gain"]) == (False, False)


def test_the_winners_recipe_runs_beside_a_site_with_definitions(cli, monkeypatch):
    site = {"bundles": {"mine": ["--xla_a=1"]}, "models": {"mine": {"extends": "default_basic_1"}}}
    monkeypatch.setenv("SLICEBENCH_CONFIG", cli.recipe(file="site.yaml", **site))
    tune = {"on_off": FLAGS[:1], "use_compiler": False}
    recipe = cli.recipe(command=TRAINER, env={"SLOW_WITH": FLAGS[0]}, xla_flags={"add": FLAGS[0]}, tune=tune, repeats=3)
    assert cli.json("flags", "tune", recipe, "-o", "best.yaml", "--libtpu=0.0.46")["gain"]
    cli("run", "best.yaml", "--dry-run")
    assert "duplicate name" in cli.refusal("run", cli.fake_recipe(bundles={"mine": ["--xla_a=2"]}))


def test_when_no_point_runs_the_tuning_ends_and_fails():
    run = simulate(tuning_of({"on_off": FLAGS[:1]}), lambda variant: {"state": "failed"} if flags_of(variant) else 1)
    assert not run.conclusion.ok and len(run.outcomes) == 2


def test_the_command_skips_what_xla_refuses_and_writes_a_recipe_that_runs(cli, monkeypatch):
    slow, starts = "--xla_backend_optimization_level=0", cli.folder / "starts"
    recipe = cli.recipe(
        command=TRAINER,
        env={"SLOW_WITH": slow, "STARTS_FILE": str(starts)},
        xla_flags={"add": slow},
        tune={"flags": {"xla_backend_optimization_level": [0, "high", 2]}},
        repeats=3,
    )
    result = cli.json("flags", "tune", recipe, "-o", "best.yaml", "--set", "params.rate='1e-4'")
    assert (result["gain"], result["trials"]) == (True, 7) and "high" not in starts.read_text()
    [variant] = cli.json("run", "best.yaml")["variants"]
    assert variant["flags"] == {"trainer": ["--xla_backend_optimization_level=2"]}
    assert parse_yaml((cli.folder / "best.yaml").read_text(), "").data["params"] == {"rate": "1e-4"}
    monkeypatch.setattr(screening, "_compiled", None)
    monkeypatch.setattr(tuning, "proposals", None)
    (cli.folder / "best.yaml").unlink()
    assert cli.json("show", result["run"]) == cli.json("resume", result["run"]) == result
    assert "repeats: 3" in (cli.folder / "best.yaml").read_text()
    cli.recipe("edited", file="best.yaml")
    assert "is left as it is" in cli("resume", result["run"]).stderr
    assert (cli.folder / "best.yaml").read_text() == "edited"


def test_the_command_says_when_there_is_no_gain(cli):
    recipe = cli.recipe(command=TRAINER, tune={"on_off": FLAGS[:1], "use_compiler": False}, repeats=2)
    assert "No real gain" in cli("flags", "tune", recipe, "-o", "best.yaml").stdout
    assert not (cli.folder / "best.yaml").exists()


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        ({}, "nothing to tune"),
        ({"on_off": FLAGS, "trials": 10}, "confirming the winner takes 10"),
        ({"on_off": ["xla_a=1"]}, "two dashes"),
        ({"on_off": ["worker:--xla_a=1"]}, "changes no flag"),
        ({"on_off": ["--xla_tpu_a=1"]}, "is for the TPU compiler"),
        ({"bundles": ["host_ofload"]}, "host_offload"),
        ({"flags": {"xla_a": {"low": 2, "high": 1}}}, "tune.flags.xla_a: low must be below high"),
        ({"flags": {"xla_a": [[1]]}}, "A flag's value is text"),
        ({"flags": {"xla_a=1": [1]}}, "name alone"),
        ({"params": {"size": 3}}, "tune.params.size: expected a list"),
    ],
)
def test_bad_input(cli, tune, message):
    assert message in cli.refusal("flags", "tune", cli.recipe(command=TRAINER, tune={"use_compiler": False, **tune}))
