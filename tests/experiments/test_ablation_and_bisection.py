"""Ablation and bisection: the searches over simulated trials, and the commands over real processes."""

import json
import random
import sys
from functools import partial
from pathlib import Path

import pytest
from scipy import stats

from benchmarks.experiments import ablation, bisection
from benchmarks.experiments.parts import parts_of, without
from tests.support.simulator import as_0_1_0_stored_it, flags_of, plan_of, record_of, simulate

TRAINER = [sys.executable, "-S", str(Path(__file__).parents[1] / "support/flag_trainer.py")]
FLAGS = [f"--xla_f{number}=1" for number in range(32)]
FAILED, LOST = {"state": "failed"}, {"state": "lost"}


def bisected(truth, flags=FLAGS, fresh_client=False, seed=0, **options):
    record = record_of(partial(bisection.design, **options), xla_flags={"add": flags})
    return simulate(record, lambda variant: truth(flags_of(variant)), seed, fresh_client=fresh_client).conclusion


def test_parts_are_flags_of_every_role_and_members_of_lists():
    flags = {"add": ["--xla_a=1", "--xla_disable_hlo_passes=x,y", "--noxla_b"], "worker": {"add": "--xla_a=1"}}
    [variant] = plan_of(accelerator="v6e-4", framework="pathways", xla_flags=flags).variants
    parts = parts_of(variant)
    passes = ["--xla_disable_hlo_passes=x", "--xla_disable_hlo_passes=y"]
    assert [part.label for part in parts] == ["--xla_a=1", *passes, "--noxla_b", "worker:--xla_a=1"]
    for part in parts:
        assert parts_of(without(variant, [part])) == [other for other in parts if other != part]


def test_neuron_flags_are_parts():
    flags = {"neuron_cc_flags": {"add": "--model-type transformer -O1 --verbose"}, "xla_flags": {"add": "--verbose=1"}}
    [variant] = plan_of(accelerator="trn2.48xlarge", **flags).variants
    parts = parts_of(variant)
    assert [part.flags[0] for part in parts] == ["--verbose=1", "--model-type transformer", "-O1", "--verbose"]
    for part in parts:
        assert flags_of(variant) - flags_of(without(variant, [part])) == set(part.flags)


@pytest.mark.parametrize(("rule", "of_the_idle"), [(as_0_1_0_stored_it, "same"), (lambda new: new, "inconclusive")])
def test_ablation_by_bundle_takes_each_cell_of_a_matrix(rule, of_the_idle):
    own = {"bundles": {"mine": FLAGS[:2]}, "xla_flags": {"bundles": ["mine"], "add": FLAGS[2]}}
    record = record_of(partial(ablation.design, by_bundle=True), matrix={"slices": [1, 2]}, repeats="auto", **own)
    record = rule(record)
    run = simulate(record, lambda it: 1 + 0.2 * it.settings.slices * (FLAGS[0] in flags_of(it)), noise=0.001, drift=0)
    effects = run.conclusion.findings["effects"]
    verdicts = [(it["left_out"], it["verdict"]) for it in effects]
    assert verdicts == [("mine", "faster")] * 2 + [(FLAGS[2], of_the_idle)] * 2
    assert [it["ratio"] for it in effects[:2]] == pytest.approx([1 / 1.4, 1 / 1.2], rel=0.02)
    assert effects[0]["flags"] == FLAGS[:2] and len(run.outcomes) < run.strategy.most_trials()


@pytest.mark.parametrize("count", [1, 2, 4, 10, 25, 60])
def test_the_default_repeats_of_an_ablation_keep_its_power(count):
    repeats = record_of(ablation.design, xla_flags={"add": [f"--xla_f{n}=1" for n in range(count)]}).repeats
    threshold, signal = stats.t.isf(0.05 / count / 2, repeats - 1), 0.03 / (0.01 * 2**0.5) * repeats**0.5
    assert 0.75 < stats.nct.sf(threshold, repeats - 1, signal) < 0.95


def test_ablation_of_a_broken_set_fails_and_marks_what_mends_it():
    record = record_of(ablation.design, xla_flags={"add": FLAGS[:3]})
    conclusion = simulate(record, lambda variant: FAILED if FLAGS[1] in flags_of(variant) else 1).conclusion
    marks = [(it["left_out"], it["mends"], it["breaks"]) for it in conclusion.findings["effects"]]
    assert marks == [(FLAGS[1], True, False), (FLAGS[0], False, False), (FLAGS[2], False, False)]
    assert not conclusion.ok


def test_one_bad_flag_in_32_takes_at_most_12_trials_and_a_pair_24():
    pairs = [sorted(random.Random(seed).sample(range(32), 2)) for seed in range(10)]
    for positions in [*([number] for number in range(32)), *pairs, [30, 31]]:
        bad = [FLAGS[position] for position in positions]
        conclusion = bisected(lambda flags, bad=bad: FAILED if flags >= set(bad) else 1)
        assert conclusion.ok and conclusion.findings["culprits"] == bad
        assert conclusion.findings["trials"] <= 12 * len(bad)


@pytest.mark.parametrize(
    ("truth", "outcome", "ok"),
    [(1, "full_set_passes", True), (FAILED, "empty_set_fails", False), (LOST, "no_answer", False)],
)
def test_bisection_blames_no_flag_when_the_ends_agree(truth, outcome, ok):
    conclusion = bisected(lambda _: truth)
    assert (conclusion.findings["outcome"], conclusion.findings["culprits"], conclusion.ok) == (outcome, [], ok)


def test_a_failure_that_does_not_come_again_is_flaky():
    states = iter([FAILED])
    conclusion = bisected(lambda _: next(states, 1), FLAGS[:4])
    assert (conclusion.findings["outcome"], conclusion.findings["culprits"], conclusion.ok) == ("flaky", [], False)


@pytest.mark.parametrize(
    "no_answer",
    [
        LOST,
        {"state": "cancelled"},
        *({**FAILED, "cause": {"kind": kind, "message": ""}} for kind in ("pod_lost", "image_pull", "not_started")),
    ],
)
def test_a_lost_trial_is_asked_again(no_answer):
    no_answer = {**no_answer, "cause": {"kind": "lost", "message": "", **no_answer.get("cause", {})}}
    mishaps = iter([None, no_answer, None, no_answer, no_answer])
    conclusion = bisected(lambda flags: next(mishaps, None) or (FAILED if FLAGS[5] in flags else 1), FLAGS[:8], True)
    assert conclusion.findings["culprits"] == [FLAGS[5]]


def test_bisection_tells_of_a_second_cause_and_keeps_to_its_budget():
    def truth(flags):
        return FAILED if flags & {FLAGS[3], FLAGS[20]} else 1

    assert "second cause" in bisected(truth).answer[-1]
    stopped = bisected(truth, max_trials=4)
    assert (stopped.findings["trials"], stopped.ok) == (4, False) and not stopped.findings["culprits"]
    assert [line.split()[1] for line in stopped.answer[1:-1]] == [f"{flag}," for flag in FLAGS[:8]]


def test_bisection_by_slowness():
    for seed in range(5):
        found = bisected(lambda flags: 1.1 if flags >= {FLAGS[2], FLAGS[6]} else 1, FLAGS[:8], seed=seed, by="slowness")
        assert found.findings["culprits"] == [FLAGS[2], FLAGS[6]]
    on_noise = [bisected(lambda _: 1, FLAGS[:4], seed=seed, by="slowness") for seed in range(40)]
    assert not any(conclusion.findings["culprits"] for conclusion in on_noise)


def fewer_tokens_with_one_flag_and_longer_steps_with_another(variant):
    flags = flags_of(variant)
    return {
        "state": "succeeded",
        "tokens_per_s_per_chip": 500 if FLAGS[1] in flags else 1000,
        "step_time_s": 2 if FLAGS[3] in flags else 1,
    }


def test_bisection_by_slowness_searches_by_the_cost_that_it_confirms_by():
    record = record_of(partial(bisection.design, by="slowness"), xla_flags={"add": FLAGS[:4]})
    findings = simulate(record, fewer_tokens_with_one_flag_and_longer_steps_with_another).conclusion.findings
    assert (findings["outcome"], findings["culprits"]) == ("found", [FLAGS[1]])


def test_a_bisection_that_0_1_0_began_goes_on_searching_by_step_time():
    record = record_of(partial(bisection.design, by="slowness"), xla_flags={"add": FLAGS[:4]})
    record = record.model_copy(update={"slicebench": "0.1.0"})
    conclusion = simulate(record, fewer_tokens_with_one_flag_and_longer_steps_with_another).conclusion
    assert conclusion.findings["outcome"] == "flaky"
    assert conclusion.statements[0].numbers == (4,)


def test_a_set_whose_trials_log_no_tokens_is_judged_by_its_step_time():
    def truth(variant):
        flags = flags_of(variant)
        seconds = 2 if FLAGS[1] in flags else 1
        tokens = 1000 / seconds if len(flags) in (0, 4) else None
        return {"state": "succeeded", "step_time_s": seconds, "tokens_per_s_per_chip": tokens}

    record = record_of(partial(bisection.design, by="slowness"), xla_flags={"add": FLAGS[:4]})
    assert simulate(record, truth).conclusion.findings["culprits"] == [FLAGS[1]]


def test_slowdowns_that_add_up_are_not_said_to_need_each_other():
    costs = dict(zip(FLAGS, (0.06, 0.06, 0.06, 0.15), strict=False))
    answer = bisected(lambda flags: 1 + sum(costs[it] for it in flags), FLAGS[:4], by="slowness").answer
    assert "Only together" not in answer[0] and "other flags are slow too" in answer[-1]


def test_a_bisection_goes_on_with_a_larger_budget(cli):
    env = {"FAILS_WITH": FLAGS[2], "STARTS_FILE": str(cli.folder / "starts")}
    args = ("flags", "bisect", cli.recipe(command=TRAINER, env=env, xla_flags={"add": FLAGS[:4]}), "--run-id", "r")
    assert cli.json(*args, "--max-trials", 3, status=1)["outcome"] == "no_answer"
    result = cli.json(*args, "--max-trials", 30)
    assert result["culprits"] == [FLAGS[2]] and cli.json("show", "r") == result
    assert len((cli.folder / "starts").read_text().splitlines()) == result["trials"]
    assert "the experiment's `by` differs" in cli.refusal(*args, "--by", "loss")


def test_the_ablate_command_ranks_effects_and_marks_what_breaks(cli):
    env = {"SLOW_WITH": FLAGS[2], "NEEDS": FLAGS[1]}
    recipe = cli.recipe(command=TRAINER, env=env, xla_flags={"add": FLAGS[:3]}, repeats=3, time_limit="1h")
    ran = cli("flags", "ablate", recipe, "--run-id", "a")
    assert "18 trials of 1 chip, which is 18.0 chip-hours" in ran.stderr and "breaks the run" in ran.stdout
    broken, slow, idle = cli.json("show", "a")["effects"]
    assert (broken["left_out"], broken["breaks"], broken["ratio"]) == (FLAGS[1], True, None)
    assert (slow["left_out"], slow["verdict"]) == (FLAGS[2], "faster") and slow["ci95"][0] < 1 / 1.5 < slow["ci95"][1]
    assert (idle["left_out"], idle["breaks"]) == (FLAGS[0], False)


def test_the_bisect_command_resumes_after_a_kill(cli):
    starts = cli.folder / "starts"
    env = {"FAILS_WITH": FLAGS[1], "STARTS_FILE": str(starts), "HANG_AT": 3}
    recipe = cli.recipe(command=TRAINER, env=env, xla_flags={"add": FLAGS[:4]})
    client = cli.spawn("flags", "bisect", recipe, "--run-id", "b")
    cli.wait_until(lambda: starts.exists() and len(starts.read_text().splitlines()) == 3)
    client.kill()
    client.wait()
    assert cli.json("show", "b")["outcome"] == "unfinished"
    result = cli.json("resume", "b")
    assert result["culprits"] == [FLAGS[1]] and len(starts.read_text().splitlines()) == result["trials"] + 1
    assert cli.json("flags", "bisect", recipe, "--run-id", "b") == result


def test_the_bisect_command_by_loss_finds_a_member_of_a_list(cli):
    flags = {"add": ["--xla_disable_hlo_passes=cse,fusion", FLAGS[0]]}
    recipe = cli.recipe(command=TRAINER, env={"LOSS_WITH": "fusion"}, xla_flags=flags)
    assert cli.json("flags", "bisect", recipe, "--by", "loss")["culprits"] == ["--xla_disable_hlo_passes=fusion"]


def test_the_bisect_command_by_check_needs_no_cluster(cli):
    flags = {"add": ["--xla_cpu_enable_fast_math=false", "--xla_nope=1"]}
    recipe = cli.recipe(command=["false"], image="any", cluster={"context": "absent"}, xla_flags=flags)
    result = cli.json("flags", "bisect", recipe, "--by", "check")
    assert (result["culprits"], result["trials"]) == (["--xla_nope=1"], 0)
    assert len(list(cli.folder.glob("store/runs/*/conclusions/*.json"))) == 1
    assert cli.json("show", result["run"]) == result


def test_run_with_auto_repeats_stops_at_a_verdict(cli):
    recipe = cli.recipe(command=TRAINER, env={"SLOW_WITH": FLAGS[0]}, repeats="auto")
    result = cli.json("run", recipe, "--ab", f"--add-xla-flag={FLAGS[0]}")
    assert [len(variant["trials"]) for variant in result["variants"]] == [3, 3]
    assert result["variants"][1]["vs_baseline"]["verdict"] == "slower"


def test_a_dry_run_of_an_ablation_prints_every_trial(cli):
    recipe = cli.recipe(command=TRAINER, xla_flags={"add": FLAGS[:4]})
    dry_run = cli("flags", "ablate", recipe, "--only", "xla_f[01]", "--dry-run", "--json")
    assert len(json.loads(dry_run.stdout)["items"]) == 15
    one_member = ("--add-xla-flag=--xla_disable_hlo_passes=a,b", "--only", "xla_disable_hlo_passes=a")
    assert len(cli.json("flags", "ablate", recipe, *one_member, "--dry-run")["items"]) == 10
    and_all_others = (*one_member, "--only", "xla_disable_*")
    assert len(cli.json("flags", "ablate", recipe, *and_all_others, "--dry-run")["items"]) == 15


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("bisect", "--set", "matrix.slices=[1, 2]"), "Choose one, as with --set slices=1"),
        (("ablate", "--remove-xla-flag", "*"), "sets no flags"),
        (("bisect", "--only", "other"), "No flag or bundle matches"),
        (("ablate", f"--only={FLAGS[0]}", "--only", "xla_g1"), "matches --only xla_g1. Did you mean xla_f1?"),
        (("ablate", "--ab"), "Drop --ab"),
        (("bisect", "--by", "slowness", "--set", "repeats=1"), "needs a verdict"),
        (("ablate", "--set", "repeats=often"), "or auto"),
    ],
)
def test_bad_input(cli, args, message):
    assert message in cli.refusal("flags", *args, cli.recipe(command=TRAINER, xla_flags={"add": FLAGS[:2]}))
