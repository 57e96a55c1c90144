"""An ablation with `repeats: auto` screens its parts, confirms the suspects, and looks for stand-ins."""

import math
from functools import partial

import pytest

from benchmarks.experiments import ablation
from tests.support.cheap_answers import FAILS, FLAGS, Machines, ablation_record, by_flags, run_on
from tests.support.simulator import flags_of, record_of, simulate

THREE_MATTER = {FLAGS[4]: 0.03, FLAGS[13]: 0.05, FLAGS[27]: -0.10}
EXACT = Machines(noise=0)
DEFAULT = Machines()


def ablated(truth, seed=0, machines=DEFAULT, record=None, **options):
    return run_on(machines, record or ablation_record(), truth, seed, has_history=False, **options)


def effects_of(run):
    return {effect["left_out"]: effect for effect in run.conclusion.findings["effects"]}


@pytest.mark.parametrize("seed", range(3))
def test_three_flags_of_thirty_are_found_in_fifty_trials(seed):
    run = ablated(by_flags(THREE_MATTER), seed)
    effects = effects_of(run)
    assert len(run.outcomes) <= 50
    assert [(flag, effect["verdict"], effect["screened"]) for flag, effect in effects.items()][:3] == [
        (FLAGS[27], "faster", False),
        (FLAGS[13], "slower", False),
        (FLAGS[4], "slower", False),
    ]
    for effect in list(effects.values())[3:]:
        assert (effect["screened"], effect["verdict"], effect["ci95"]) == (True, "inconclusive", [None, None])


def test_the_trial_that_picked_a_flag_is_not_in_its_verdict():
    times = iter([1.3, 1.05, 1.05])
    run = ablated(lambda variant: 1 if FLAGS[0] in flags_of(variant) else next(times), machines=EXACT)
    assert effects_of(run)[FLAGS[0]]["ratio"] == pytest.approx(1.05)


def test_a_straggler_in_the_screen_is_cleared_by_fresh_trials():
    times = iter([1.3])
    run = ablated(lambda variant: 1 if FLAGS[0] in flags_of(variant) else next(times, 1), machines=EXACT)
    assert (effects_of(run)[FLAGS[0]]["verdict"], effects_of(run)[FLAGS[0]]["screened"]) == ("same", False)


def test_flags_whose_removal_crashes_spoil_no_other_finding():
    run = ablated(by_flags(THREE_MATTER | dict.fromkeys(FLAGS[:2], FAILS)))
    effects = effects_of(run)
    assert [flag for flag in FLAGS if effects[flag]["breaks"]] == FLAGS[:2]
    assert all(effects[flag]["verdict"] in ("faster", "slower") for flag in THREE_MATTER)
    [group] = run.conclusion.findings["together"]
    assert (len(group["left_out"]), group["matters"], run.conclusion.ok) == (25, False, True)


def test_the_flag_that_breaks_the_full_set_is_found():
    run = ablated(lambda variant: FAILS if FLAGS[3] in flags_of(variant) else 1)
    assert [flag for flag, effect in effects_of(run).items() if effect["mends"]] == [FLAGS[3]]
    assert not run.conclusion.ok and len(run.outcomes) == 35


@pytest.mark.parametrize("worth", [0.05, -0.05, FAILS])
@pytest.mark.parametrize("stand_ins", [[FLAGS[6], FLAGS[20]], [FLAGS[0], FLAGS[1], FLAGS[29]]])
def test_flags_that_stand_in_for_one_another_are_named(stand_ins, worth):
    def truth(variant):
        alone = by_flags(THREE_MATTER)(variant)
        if flags_of(variant).intersection(stand_ins):
            return alone
        return FAILS if worth is FAILS else alone * (1 + worth)

    run = ablated(truth)
    found, others = run.conclusion.findings["together"]
    assert (found["left_out"], found["matters"], others["matters"]) == (stand_ins, True, False)
    assert [flag for flag in FLAGS if effects_of(run)[flag]["matters_together"]] == stand_ins


def test_two_separate_pairs_are_both_found():
    pairs = [FLAGS[2:4], [FLAGS[10], FLAGS[25]]]
    run = ablated(lambda variant: by_flags({}, pairs[0], 0.1)(variant) * by_flags({}, pairs[1], 0.04)(variant))
    assert [group["left_out"] for group in run.conclusion.findings["together"] if group["matters"]] == pairs


@pytest.mark.parametrize(
    "is_enough",
    [
        pytest.param(lambda has: has[0] or (has[1] and has[2]), id="one stands in for each of two"),
        pytest.param(lambda has: has[1] or (has[0] and has[2]), id="the same, but not the first"),
        pytest.param(lambda has: sum(has) >= 2, id="any two of three"),
    ],
)
def test_all_that_the_last_test_clears_can_be_removed_together(is_enough):
    def cost_with(flags):
        return 1 if is_enough([flag in flags for flag in FLAGS[:3]]) else 1.1

    conclusion = ablated(lambda variant: cost_with(flags_of(variant))).conclusion
    *found, cleared = conclusion.findings["together"]
    assert found and cleared["verdict"] == "same"
    assert cost_with(set(FLAGS) - set(cleared["left_out"])) == 1
    assert any(line.startswith(f"With {FLAGS[0]} ") and " kept, " in line for line in conclusion.answer)


def test_the_parts_that_are_left_after_the_last_search_are_not_cleared():
    pairs = [FLAGS[start : start + 2] for start in (0, 2, 4, 6)]
    run = ablated(lambda variant: math.prod(by_flags({}, pair)(variant) for pair in pairs))
    assert [group["tested"] for group in run.conclusion.findings["together"]][-1] is False


def test_many_small_effects_are_said_to_matter_together():
    run = ablated(by_flags(dict.fromkeys(FLAGS, 0.002)), machines=EXACT)
    [group] = run.conclusion.findings["together"]
    assert (group["left_out"], group["matters"]) == (FLAGS, True)


def test_a_flag_that_the_screen_missed_is_found_with_the_group():
    times = iter([1])
    run = ablated(lambda variant: 1 if FLAGS[9] in flags_of(variant) else next(times, 1.05), machines=EXACT)
    assert (effects_of(run)[FLAGS[9]]["verdict"], effects_of(run)[FLAGS[9]]["screened"]) == ("slower", False)


def test_most_flags_may_matter():
    effects = effects_of(ablated(by_flags(dict.fromkeys(FLAGS[:20], 0.03))))
    assert [flag for flag in FLAGS if effects[flag]["verdict"] == "slower"] == FLAGS[:20]


def test_a_flag_that_only_changes_the_loss_is_no_mere_screened_one():
    def truth(variant):
        loss = 3 if FLAGS[1] in flags_of(variant) else 4
        return {"state": "succeeded", "step_time_s": 1, "last_step": 9, "loss": loss}

    effects = effects_of(simulate(ablation_record(FLAGS[:3]), truth))
    assert [(effects[flag]["loss_departs"], effects[flag]["screened"]) for flag in FLAGS[:2]] == [
        (False, True),
        (True, False),
    ]


def test_a_client_that_is_new_at_every_trial_takes_the_same_path():
    record = ablation_record(FLAGS[:9])
    truth = by_flags({FLAGS[4]: 0.05, FLAGS[5]: FAILS}, FLAGS[1:3])
    assert ablated(truth, record=record, fresh_client=True).outcomes == ablated(truth, record=record).outcomes


def test_every_state_on_the_way_can_be_read_and_claims_nothing_early():
    run = ablated(by_flags({FLAGS[4]: 0.05}, FLAGS[1:3]), record=ablation_record(FLAGS[:9]))
    in_order = list(run.outcomes.items())
    for count in range(len(in_order)):
        run.outcomes = dict(in_order[:count])
        verdicts = {flag: effect["verdict"] for flag, effect in effects_of(run).items()}
        assert not run.strategy.is_finished(run.outcomes)
        assert set(verdicts.values()) == {"inconclusive"} or count >= 14


def test_flags_that_change_the_program_are_screened_first_and_the_others_are_still_found():
    def changes_program(full, others):
        return {variant.name: {3: True, 5: True, 0: None}.get(number, False) for number, variant in enumerate(others)}

    design = partial(ablation.design, changes_program=changes_program)
    run = ablated(by_flags({FLAGS[7]: 0.2}), record=record_of(design, repeats="auto", xla_flags={"add": FLAGS[:9]}))
    order = [name.removeprefix("without ") for name, _ in run.outcomes]
    assert (order[0], set(order[1:3]), order[3]) == ("all flags", {FLAGS[3], FLAGS[5]}, FLAGS[0])
    assert (effects_of(run)[FLAGS[7]]["verdict"], effects_of(run)[FLAGS[7]]["changes_program"]) == ("slower", False)
