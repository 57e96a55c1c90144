"""An ablation's last test, which leaves out together the parts that showed no effect one by one."""

import json
from functools import partial

import pytest

from benchmarks.experiments import ablation
from benchmarks.store.formats import encode
from benchmarks.store.records import AddedVariant
from tests.support.simulator import as_0_1_0_stored_it, flags_of, record_of, simulate

FLAGS = [f"--xla_f{number}=1" for number in range(4)]
PAIR = {FLAGS[0], FLAGS[2]}
FAILED = {"state": "failed"}


def ablation_of(flags=FLAGS, is_detached=False, **recipe):
    recipe = {"repeats": 5, **recipe}
    return record_of(partial(ablation.design, is_detached=is_detached), xla_flags={"add": flags}, **recipe)


def either_gains_a_fifth(variant):
    """The last flag gains a tenth by itself."""
    flags = flags_of(variant)
    return (0.8 if flags & PAIR else 1) * (0.9 if FLAGS[3] in flags else 1)


@pytest.mark.parametrize("repeats", [5, "auto"])
@pytest.mark.parametrize("fresh_client", [False, True])
def test_two_flags_of_which_either_is_enough_are_found_together(repeats, fresh_client):
    record = ablation_of(repeats=repeats, max_repeats=6)
    if repeats == "auto":
        record = as_0_1_0_stored_it(record)
    run = simulate(record, either_gains_a_fifth, noise=0.002, drift=0, fresh_client=fresh_client)
    conclusion = run.conclusion
    [group] = conclusion.findings["together"]
    assert (group["left_out"], group["matters"], group["verdict"]) == (FLAGS[:3], True, "slower")
    assert group["ratio"] == pytest.approx(1.25, rel=0.01)
    marks = {effect["left_out"]: effect["matters_together"] for effect in conclusion.findings["effects"]}
    assert marks == {**dict.fromkeys(FLAGS[:3], True), FLAGS[3]: False}
    assert conclusion.statements[1].items == tuple(FLAGS[:3]) and "flags ablate" in conclusion.answer[-1]

    last_rounds = {number for name, number in run.outcomes if name == group["variant"]}
    assert len(last_rounds) == 5 and min(last_rounds) > record.repeats
    assert all(("all flags", number) in run.outcomes for number in last_rounds)
    assert len(run.outcomes) <= run.strategy.most_trials()


def test_a_report_opens_with_the_group_where_no_single_part_has_an_effect():
    conclusion = simulate(ablation_of(sorted(PAIR)), either_gains_a_fifth, noise=0.001).conclusion
    assert conclusion.summary[0].startswith(f"{FLAGS[0]} and {FLAGS[2]} matter together")
    assert "no difference" not in " ".join([*conclusion.summary, *conclusion.answer])


@pytest.mark.parametrize(
    ("with_either", "with_neither", "consequence", "command"),
    [(1.2, 1, "less chip time", "flags bisect --by slowness"), (1, FAILED, "breaks the run", "flags ablate")],
)
def test_a_group_may_also_be_slow_or_needed(with_either, with_neither, consequence, command):
    run = simulate(ablation_of(), lambda variant: with_either if flags_of(variant) & PAIR else with_neither)
    conclusion = run.conclusion
    assert conclusion.ok and conclusion.findings["together"][0]["matters"]
    assert consequence in conclusion.summary[0] and command in conclusion.summary[1]


def test_flags_that_do_nothing_are_said_to_do_nothing_together():
    conclusion = simulate(ablation_of(), lambda _: {"state": "succeeded", "step_time_s": 1}).conclusion
    [group] = conclusion.findings["together"]
    assert (group["tested"], group["matters"], group["verdict"]) == (True, False, "same")
    assert "has no effect either" in conclusion.answer[-1]


def test_one_part_with_no_effect_is_no_group():
    run = simulate(ablation_of(FLAGS[2:]), lambda variant: 0.9 if FLAGS[3] in flags_of(variant) else 1)
    assert (len(run.outcomes), run.conclusion.findings["together"]) == (15, [])


def test_each_cell_has_a_group_of_its_own():
    record = ablation_of(sorted(PAIR), matrix={"slices": [1, 2]})
    run = simulate(record, lambda it: either_gains_a_fifth(it) if it.settings.slices == 2 else 1, noise=0.001)
    assert [group["matters"] for group in run.conclusion.findings["together"]] == [False, True]
    assert len(run.outcomes) == run.strategy.most_trials() == 50


@pytest.mark.parametrize(("is_detached", "version"), [(True, "0.2.0"), (False, "0.1.0")])
def test_a_fixed_plan_stays_as_it_is_and_says_what_was_not_tested(is_detached, version):
    record = ablation_of(is_detached=is_detached).model_copy(update={"slicebench": version})
    run = simulate(record, either_gains_a_fifth, noise=0.001)
    assert len(run.outcomes) == run.strategy.most_trials() == 25
    [group] = run.conclusion.findings["together"]
    assert (group["left_out"], group["tested"], group["matters"]) == (FLAGS[:3], False, False)
    assert "not tested" in run.conclusion.summary[-1]


def test_a_detached_dry_run_announces_only_its_fixed_plan(cli):
    recipe = cli.fake_recipe(xla_flags={"add": FLAGS}, repeats=5, image="any", cluster={"context": "absent"})
    assert "Greatest cost: 35 trials" in cli("flags", "ablate", recipe, "--dry-run").stderr
    assert "Greatest cost: 25 trials" in cli("flags", "ablate", recipe, "--dry-run", "--detach").stderr


def test_a_cancelled_ablation_starts_no_last_test():
    run = simulate(ablation_of(), noise=0.001)
    planned = {key: trial for key, trial in run.outcomes.items() if key[1] <= 5}
    assert len(run.strategy.next_trials(planned)) == 10
    planned["all flags", 5] = planned["all flags", 5].model_copy(update={"state": "cancelled"})
    assert run.strategy.next_trials(planned) == []


def test_a_group_that_a_retry_has_changed_is_tested_on_fresh_rounds():
    run = simulate(ablation_of(), noise=0.001)
    key = (f"without {FLAGS[0]}", 1)
    run.outcomes[key] = run.outcomes[key].model_copy(update={"state": "failed"})
    trials = run.strategy.next_trials(run.outcomes)
    assert {trial.variant.name for trial in trials} == {"all flags", "without parts 2-4 together"}
    assert {trial.round for trial in trials} == set(range(11, 16))


def test_only_the_last_test_keeps_0_1_0_from_reading_an_ablation():
    """That version would crash on a variant that is not in the plan, so it must be told that the format is newer."""
    record = ablation_of()
    *_, without_all = simulate(record, noise=0.001).variants.values()
    formats = [json.loads(encode(stored))["format"] for stored in (record, AddedVariant(variant=without_all))]
    assert formats == [1, 2]
