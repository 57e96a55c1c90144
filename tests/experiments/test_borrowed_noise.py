"""`repeats: auto` borrows noise, under guard. bench/cheap_answers.py runs the same simulations at length."""

import math
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.experiments.confirmation import Shares
from benchmarks.runs.past import with_past
from benchmarks.store.records import Past
from benchmarks.store.runs import Store
from benchmarks.verdicts.noise import Scatter, scatter_of_single_trials, without_stragglers
from tests.support.cheap_answers import Machines, ab_record, by_cell, run_on, scripted
from tests.support.simulator import as_0_1_0_stored_it, is_false
from tests.support.stored_runs import noisy, store_run


def with_history(record, noise=0.002):
    past = Past(runs=("earlier",), noise=noise, degrees_of_freedom=20)
    return record.model_copy(update={"past": {record.variants[0].kind_of_trial: past}})


def ab_of(baseline, variant, noise=0.002):
    """Each side's step times, of which the last repeats for ever. Return the trials taken and the comparison."""
    run = scripted(with_history(ab_record(), noise), [baseline, variant])
    [comparison] = run.comparisons.values()
    return len(run.outcomes), comparison


@pytest.mark.parametrize(("cost", "verdict"), [(1.03, "slower"), (0.97, "faster"), (1.001, "same")])
def test_two_rounds_are_enough_where_each_side_agrees_with_history(cost, verdict):
    trials, comparison = ab_of([1, 1.002], [cost, cost * 0.999])
    assert (trials, comparison.verdict) == (4, verdict)
    borrowed = comparison.borrowed_noise
    assert (borrowed.noise, borrowed.from_history, borrowed.runs) == (pytest.approx(0.002), 20, ("earlier",))


@pytest.mark.parametrize(
    ("baseline", "variant", "noise"),
    [
        pytest.param([1, 1], [1.2, 1], 0.002, id="the variant straggles"),
        pytest.param([1.2, 1], [1, 1], 0.002, id="the baseline straggles"),
        pytest.param([1, 1], [1.05, 1.06], 0.002, id="a side disagrees with itself, though both are slow"),
        pytest.param([1, 1], [1.012, 1.012], 0.002, id="the interval holds the margin"),
        pytest.param([1, 1], [1.05, 1.05], 0.01, id="a side five times noisier could give that"),
    ],
)
def test_two_rounds_are_not_enough_otherwise(baseline, variant, noise):
    assert ab_of(baseline, variant, noise)[0] > 4


def test_one_trial_a_side_gives_no_verdict():
    run = scripted(with_history(ab_record()), [[1], [2]])
    run.outcomes = {key: trial for key, trial in run.outcomes.items() if key[1] == 1}
    [comparison] = run.comparisons.values()
    assert (comparison.ratio, comparison.ci95, comparison.verdict) == (pytest.approx(2), (None, None), "inconclusive")


def test_with_nothing_to_borrow_the_verdict_is_that_of_the_pair_alone():
    run = run_on(Machines(), ab_record(), by_cell([1, 1.5]), 0, has_history=False)
    old = run_on(Machines(), as_0_1_0_stored_it(ab_record()), by_cell([1, 1.5]), 0, has_history=False)
    [comparison] = run.comparisons.values()
    assert (len(run.outcomes), comparison.verdict, comparison.borrowed_noise) == (len(old.outcomes), "slower", None)
    assert run.conclusion.statements == ()


def test_variants_lend_each_other_their_noise():
    run = run_on(Machines(), ab_record(8), by_cell([1, 1.1, 1.2, 1.3, 1.4, 0.9, 0.8, 0.7]), 0, has_history=False)
    assert len(run.outcomes) == 16
    assert {comparison.borrowed_noise.from_history for comparison in run.comparisons.values()} == {0}
    assert "borrowed from this run's other variants" in run.conclusion.answer[0]
    assert [row.could_be_best for row in run.conclusion.ranking] == [True] + [False] * 7


def test_a_variant_on_other_hardware_borrows_nothing_from_it():
    record = with_history(ab_record(matrix={"env.N": [0, 1], "accelerator": ["cpu-1x1", "cpu-1x2"]}))
    comparisons = scripted(record, [[1], [1.5]]).comparisons
    assert [bool(comparison.borrowed_noise) for comparison in comparisons.values()] == [True, False]


def test_an_ab_with_history_takes_five_trials_at_most_on_average():
    runs = [run_on(Machines(), ab_record(), by_cell([1, 1]), seed) for seed in range(100)]
    assert fmean(len(run.outcomes) for run in runs) <= 5


@pytest.mark.parametrize("machines", [Machines(straggler_rate=0.05), Machines(times_noisier=5)], ids=repr)
def test_stragglers_and_an_erratic_variant_seldom_get_a_false_verdict(machines):
    record = ab_record(max_repeats=5)
    runs = [run_on(machines, record, by_cell([1, 1]), seed, erratic=record.variants[1].__eq__) for seed in range(200)]
    verdicts = [comparison.verdict for run in runs for comparison in run.comparisons.values()]
    assert fmean(is_false(verdict, 0, record.margin) for verdict in verdicts) <= 0.05


@given(st.integers(3, 10_000), st.sampled_from([None, 0.002, 0.01]))
def test_the_tests_spend_the_false_verdict_rate_once(most, noise):
    shares = Shares().for_noise(noise, margin=0.01)
    assert sum([*shares.borrowed(most).values(), *shares.own(most).values()]) == pytest.approx(1)


def test_a_large_borrowed_noise_settles_a_huge_difference_and_leaves_the_others_their_power():
    assert ab_of([1, 1.01], [1.3, 1.31], noise=0.01)[0] == 4
    assert sum(Shares().for_noise(0.01, margin=0.01).own(30).values()) == pytest.approx(0.98)


def test_setting_stragglers_aside_does_not_shrink_ordinary_noise():
    chance = random.Random(0)
    of_pairs = []
    of_screens = []
    for _ in range(200):
        pairs = [Scatter.of([chance.gauss(0, 0.002), chance.gauss(0, 0.002)]) for _ in range(9)]
        of_pairs.append(Scatter.pooled(without_stragglers([*pairs, Scatter.of([0, 0.1])])).noise ** 2)
        of_screens.append(
            scatter_of_single_trials([*(chance.gauss(0, 0.002) for _ in range(27)), 0.03, 0.1]).noise ** 2
        )
    assert [math.sqrt(fmean(of_pairs)), math.sqrt(fmean(of_screens))] == pytest.approx([0.002, 0.002], rel=0.06)


def past_in(store, **recipe):
    record = ab_record(**{"name": "nightly", "command": ["train"], "steps": 12, **recipe})
    return with_past(record, store).past.get(record.variants[0].kind_of_trial)


def test_history_lends_only_from_the_same_recipe_hardware_and_work(cli):
    store = Store()
    store_run(store, "same", noisy(lambda _: 1), repeats=6)
    store_run(store, "other-recipe", noisy(lambda _: 1), repeats=6, name="another")
    store_run(store, "other-chips", noisy(lambda _: 1), repeats=6, accelerator="cpu-1x2")
    store_run(store, "other-steps", noisy(lambda _: 1), repeats=6, steps=30)
    store_run(store, "on-a-cluster", noisy(lambda _: 1), repeats=6, cluster={"context": "any"}, image="any")
    store_run(store, "damaged", noisy(lambda _: 1), repeats=6)
    (cli.folder / "store/runs/damaged/run.json").write_text('{"name": "nightly", "created": 1}')
    past = past_in(store)
    assert (past.runs, past.degrees_of_freedom, past.noise) == (("same",), 5, pytest.approx(0.003, rel=0.6))
    assert past.trial_s == pytest.approx(51, abs=1)
    assert past_in(store, cluster={"context": "any"}).runs == ("on-a-cluster",)


def test_nightly_runs_of_one_trial_lend_their_noise_despite_a_lasting_change(cli):
    store = Store()
    chance = random.Random(0)
    for night in range(15):
        store_run(store, f"night-{night}", (1.2 if night > 11 else 1) * chance.gauss(1, 0.002))
    past = past_in(store)
    assert (past.degrees_of_freedom, past.noise) == (8, pytest.approx(0.002, rel=0.5))
