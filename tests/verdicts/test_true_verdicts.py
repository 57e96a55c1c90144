"""Comparisons in which the median of the logged steps, or the recipe, would give a wrong answer."""

import random
from dataclasses import replace

import pytest

from benchmarks.store.records import Cause, Summary
from benchmarks.verdicts.own_caveats import own_caveats
from benchmarks.verdicts.ranking import ranking
from tests.support.logged_trials import RULES, judged, kinds, log_of, message_of, side, steady
from tests.support.noisy_clusters import Mix, shares


def falling(step):
    return 10 - 0.004 * step


def with_failures(original, rounds, kind="exit"):
    cause = Cause(kind=kind, message="It died.")
    failed = [Summary(variant=original.variant.name, round=number, state="failed", cause=cause) for number in rounds]
    return replace(original, trials=[*failed, *(trial for trial in original.trials if trial.round not in rounds)])


def with_fields(original, **fields):
    return replace(original, trials=[trial.model_copy(update=fields) for trial in original.trials])


def test_equal_sides_are_the_same_and_have_no_caveat():
    found = judged(steady("b", 1, log={"loss": falling}), steady("a", 1, log={"loss": falling}))
    assert (found.verdict, found.caveats, found.loss_departs) == ("same", (), False)


def test_getting_rid_of_stalls_is_a_gain_though_the_median_is_slower():
    """This has the shape of Google's MLPerf Training v4.0 and v4.1 runs on v5p-12288, whose gain is 7.8%."""
    stalls = {1: (4, 11, 20), 2: (6, 13, 18, 25), 3: (3, 15, 22)}
    old = side("v4.0", lambda _, n: log_of([41 if step in stalls[n] else 23.9 for step in range(27)]), repeats=3)
    found = judged(steady("v4.1", 24.0, steps=27, repeats=3), old)
    assert (found.verdict, found.ratio) == ("faster", pytest.approx(0.922, abs=0.01))
    assert "10 of its 75 timed steps" in message_of("slow_steps", found.caveats)


@pytest.mark.parametrize("tokens", [None, 8192])
@pytest.mark.parametrize("phase", [0, 2, 9])
def test_quicker_steps_with_a_stall_in_every_tenth_are_slower(phase, tokens):
    stalling = steady("b", lambda step: 2.85 if step % 10 == phase else 0.95, steps=102, log={"tokens": tokens})
    found = judged(stalling, steady("a", 1, steps=102, log={"tokens": tokens}))
    assert (found.verdict, found.ratio) == ("slower", pytest.approx(1.14, abs=0.003))
    assert stalling.trials[0].step_time_s == pytest.approx(0.95, rel=0.005)
    assert found.ci95[1] / found.ratio >= 1 + 1.9 / 114 - 1e-9


def test_a_short_window_cannot_tell_where_one_stall_more_or_fewer_decides():
    found = judged(steady("b", lambda step: 2.85 if step % 10 == 0 else 0.95), steady("a", 1))
    assert found.verdict == "inconclusive"
    assert "Raise `steps`" in found.hint


def test_a_blocking_save_in_every_fifth_step_counts():
    found = judged(steady("b", lambda step: 19.5 if step % 5 == 2 else 1, steps=22), steady("a", 1, steps=22))
    assert (found.verdict, found.ratio) == ("slower", pytest.approx(4.7, rel=0.01))


@pytest.mark.parametrize("steps", [20, 23, 5000])
@pytest.mark.parametrize("quick", [0.0004, 0.02])
def test_asynchronous_dispatch_is_as_fast_as_the_same_work_in_step(quick, steps):
    keys = {"steps": steps, "log": {"tokens": 4096}, "repeats": 3}
    found = judged(steady("b", lambda step: 5 - 4 * quick if step % 5 == 4 else quick, **keys), steady("a", 1, **keys))
    assert (found.verdict, found.ratio) == ("same", pytest.approx(1, abs=0.003))
    assert "almost no time" in message_of("slow_steps", found.caveats)


def test_time_outside_the_trainers_timer_stops_a_false_gain_and_leaves_a_true_loss():
    waiting = steady("b", 0.09, log={"waiting": 0.06})
    found = judged(waiting, steady("a", 0.1))
    assert (found.verdict, kinds(found.caveats)) == ("inconclusive", {"unlogged_time"})
    assert judged(steady("a", 0.1), waiting).verdict == "inconclusive"
    assert judged(waiting, steady("a", 0.08)).verdict == "slower"
    assert kinds(own_caveats(waiting)) == {"unlogged_time"}


def test_less_time_on_the_clock_than_was_logged_is_no_caveat():
    found = judged(steady("b", 0.9, log={"waiting": -0.899}), steady("a", 1))
    assert (found.verdict, found.caveats) == ("faster", ())


def test_twelve_slow_steps_at_the_start_are_warm_up():
    found = judged(steady("b", lambda step: 1.15 if step < 12 else 0.92), steady("a", 1))
    assert (found.verdict, found.ratio) == ("faster", pytest.approx(0.92, abs=0.003))
    assert kinds(found.caveats) == {"long_warmup"}


@pytest.mark.parametrize(("start", "end"), [(0.83, 1.08), (1.08, 0.83), (0.93, 1.0)])
@pytest.mark.parametrize("steps", [20, 200])
def test_a_ramp_through_the_trial_gives_no_verdict(start, end, steps):
    found = judged(steady("b", lambda step: start + (end - start) * step / steps, steps), steady("a", 1, steps))
    assert (found.verdict, kinds(found.caveats)) == ("inconclusive", {"unsettled"})


def test_a_ramp_that_both_sides_share_leaves_the_verdict():
    found = judged(steady("b", lambda step: 0.9 * (1 + step / 100)), steady("a", lambda step: 1 + step / 100))
    assert (found.verdict, kinds(found.caveats)) == ("faster", {"unsettled"})


@pytest.mark.parametrize(
    "keys_for",
    [
        lambda batch: {"params": {"per_device_batch_size": batch}},
        lambda batch: {"params": {"data": {"seq_len": 512 * batch}}, "tokens_per_step": 4096},
        lambda batch: {"env": {"BATCH": batch}},
        lambda batch: {"params": {"micro_batch_size": batch}},
        lambda batch: {"params": {"n_ctx": f"{batch}k"}},
        lambda batch: {"command": ["train", "--batch-size", batch]},
        lambda batch: {"command": ["bash", "-c", f"train max_target_length={batch}"]},
    ],
)
def test_steps_of_unknown_and_unequal_work_are_not_compared(keys_for):
    sides = [steady("b", 1.6, **keys_for(8)), steady("a", 1, **keys_for(4))]
    found = judged(*sides)
    assert found.verdict == "inconclusive"
    assert "tokens_per_step" in message_of("work_differs", found.caveats)
    assert ranking(sides, RULES) == []


@pytest.mark.parametrize("told", [lambda batch: {"tokens_per_step": batch}, lambda batch: {"log": {"tokens": batch}}])
def test_with_a_measure_of_the_work_the_larger_batch_wins(told):
    found = judged(steady("b", 1.6, params={"batch": 8}, **told(8)), steady("a", 1, params={"batch": 4}, **told(4)))
    assert (found.verdict, found.ratio, found.caveats) == ("faster", pytest.approx(0.8, abs=0.003), ())


def test_a_microbatch_is_no_other_work_where_the_whole_batch_is_the_same():
    ours, theirs = ({"global_batch_size": 64, "micro_batch_size": size} for size in (8, 4))
    assert judged(steady("b", 0.9, params=ours), steady("a", 1, params=theirs)).verdict == "faster"


@pytest.mark.parametrize("stalls", [{10: 300, 60: 10}, {5: 65, 95: 65}])
def test_a_few_huge_stalls_are_not_taken_for_asynchronous_dispatch(stalls):
    found = judged(steady("b", lambda step: stalls.get(step, 0.1), steps=100), steady("a", 1, steps=100))
    assert found.ratio == pytest.approx((sum(stalls.values()) + 9.6) / 98, rel=0.003)


@pytest.mark.parametrize(
    ("seconds", "steps"),
    [(lambda step: 1.15 if step < 17 else 0.92, 20), (lambda step: 0.9 + max(step - 50, 0) / 36, 60)],
)
def test_a_change_in_the_last_few_steps_gives_no_verdict(seconds, steps):
    found = judged(steady("b", seconds, steps), steady("a", 1, steps))
    assert (found.verdict, "unsettled" in kinds(found.caveats)) == ("inconclusive", True)


def test_a_short_wait_in_every_step_or_work_after_the_last_line_is_unlogged_time():
    assert judged(steady("b", 0.008, 12, log={"waiting": 0.005}), steady("a", 0.01, 12)).verdict == "inconclusive"
    dispatching = steady("b", 0.01)
    late = [trial.evidence.model_copy(update={"after_last_step_s": 20}) for trial in dispatching.trials]
    found = judged(with_fields(dispatching, evidence=late[0]), steady("a", 1))
    assert (found.verdict, kinds(found.caveats)) == ("inconclusive", {"unlogged_time"})


def test_as_many_rewinds_on_each_side_count_by_what_they_cost():
    def rewinding(name, seconds, back_to):
        return side(name, lambda noise, _: log_of([seconds * noise] * 55) + log_of([seconds] * 60, back_to, after=70))

    assert judged(rewinding("b", 0.8, 5), rewinding("a", 1, 52)).verdict == "inconclusive"
    assert judged(rewinding("b", 0.8, 52), rewinding("a", 1, 52)).verdict == "faster"


def test_two_more_failures_than_the_other_side_leave_no_verdict_and_one_is_a_caveat():
    quick = steady("b", 0.9)
    baseline = steady("a", 1)
    found = judged(with_failures(quick, [1, 3, 4]), baseline)
    assert found.verdict == "inconclusive"
    assert "3 of 5 tries of b" in message_of("failed_trials", found.caveats)
    assert judged(quick, with_failures(baseline, [1, 2])).verdict == "inconclusive"
    for ours, theirs in [([1], []), ([1, 2], [2])]:
        found = judged(with_failures(quick, ours), with_failures(baseline, theirs))
        assert (found.verdict, kinds(found.caveats)) == ("faster", {"failed_trials"})
    assert judged(with_failures(quick, [1, 2], "pod_lost"), baseline).verdict == "faster"


def test_restarts_that_cost_more_than_the_gain_leave_no_verdict():
    restarting = with_fields(steady("b", 0.9), restarts=5, goodput=0.48, badput_s={"recovery": 15})
    found = judged(restarting, steady("a", 1))
    assert found.verdict == "inconclusive"
    assert "25 times" in message_of("restarts", found.caveats)
    assert judged(restarting, steady("a", 3)).verdict == "faster"


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (lambda step: 10, "never moves"),
        (lambda step: 10 + step / 2000, "moves by +0.07%"),
        (lambda step: 14 if step == 10 else falling(step), "spikes to 14 near step 10"),
        (lambda step: 11 if 5 < step < 18 else falling(step), "spikes to 11"),
    ],
)
def test_a_side_that_learns_nothing_or_spikes_is_marked_and_cannot_be_best(loss, words):
    broken = steady("b", 0.9, log={"loss": loss})
    sound = steady("a", 1, log={"loss": falling})
    for found in (judged(broken, sound), judged(sound, broken)):
        assert found.loss_departs
        assert words in message_of("loss_departs", found.caveats)
        assert message_of("loss_departs", found.caveats).startswith("The loss of b ")
    assert [(it.variant, it.could_be_best) for it in ranking([broken, sound], RULES)] == [("a", True), ("b", False)]


def test_one_spike_shows_in_a_long_curve_and_a_spike_that_both_share_is_no_departure():
    def spiking(step):
        return 12 if step == 777 else 8 - step / 1000

    keys = {"steps": 3000, "repeats": 2}
    spiky = steady("b", 1, log={"loss": spiking}, **keys)
    assert judged(spiky, steady("a", 1, log={"loss": lambda step: 8 - step / 1000}, **keys)).loss_departs
    assert not judged(spiky, steady("a", 1, log={"loss": spiking}, **keys)).loss_departs


def test_losses_are_compared_at_the_same_steps_when_the_sides_end_at_different_ones():
    def steep(step):
        return 10 * 0.97**step

    short = steady("a", 1, steps=12, log={"loss": steep})
    assert not judged(steady("b", 1, steps=70, log={"loss": steep}), short).loss_departs
    assert judged(steady("b", 1, steps=70, log={"loss": lambda step: 1.1 * steep(step)}), short).loss_departs


def test_an_outlying_trial_is_named_with_its_nodes():
    ours = side("b", lambda noise, n: log_of([noise * (1.3 if n == 4 else 1)] * 20), nodes=lambda n: (f"host-{n}",))
    found = judged(ours, steady("a", 1))
    assert "Round 4 of b" in message_of("outlier", found.caveats)
    assert "host-4" in message_of("outlier", found.caveats)
    assert "would narrow" not in found.hint


def test_sides_on_nodes_of_their_own_get_a_verdict_only_for_more_than_nodes_could_explain():
    baseline = steady("a", 1, nodes=lambda _: ("n1", "n2"))
    found = judged(steady("b", 1.012, nodes=lambda _: ("n3", "n4")), baseline)
    assert (found.verdict, kinds(found.caveats)) == ("inconclusive", {"own_nodes"})
    assert judged(steady("b", 1.1, nodes=lambda _: ("n3", "n4")), baseline).verdict == "slower"
    assert judged(steady("b", 1.012, nodes=lambda _: ("n1", "n2", "head")), baseline).caveats == ()


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"), [(4, 8, "inconclusive"), (4, 4, "inconclusive"), (16, 16, "faster")]
)
def test_the_devices_that_the_trainer_found_are_held_against_the_recipes(ours, theirs, verdict):
    def on(name, seconds, devices):
        start_up = [(0, f"Num_devices: {devices}, shape (1, {devices})")]
        return side(name, lambda noise, _: start_up + log_of([seconds * noise] * 9), accelerator="cpu-1x8")

    found = judged(on("b", 0.9, ours), on("a", 1, theirs))
    assert found.verdict == verdict
    assert f"b found {ours} devices, and the recipe names 8" in message_of("devices", found.caveats)


def test_the_ranking_spans_the_matrix_and_says_who_could_be_best():
    def noisy(name, seconds):
        return side(name, lambda _, n: log_of([seconds * random.Random(f"{name}{n}").gauss(1, 0.01)] * 9))

    failed = with_failures(steady("failed", 1), range(1, 6))
    flaky = with_failures(steady("flaky", 0.5), [1, 2])
    found = ranking([failed, noisy("slow", 1.5), flaky, noisy("close", 1.01), noisy("best", 1)], RULES)
    assert [(it.variant, it.could_be_best) for it in found] == [
        *(("best", True), ("close", True), ("slow", False), ("flaky", False))
    ]
    assert [it.ratio_to_best for it in found] == pytest.approx([1, 1.01, 1.5, 0.5], rel=0.015)


def test_simulated_clean_comparisons_seldom_get_a_caveat_and_find_3_percent():
    assert shares(Mix(independent_step_noise=0.02), 0, runs=100).with_caveats <= 0.02
    assert shares(Mix(), 0.03, runs=100).slower >= 0.85


def test_simulated_nodes_of_their_own_seldom_give_a_false_verdict():
    mix = Mix(trial_noise=0.002, drift=0, keeps_nodes=True, node_gap=0.012)
    assert shares(mix, 0, runs=60).false_verdicts <= 0.05
