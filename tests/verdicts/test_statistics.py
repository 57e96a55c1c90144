"""The rules that give verdicts, fixed and sequential. bench/simulations.py runs the same simulations at length."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.experiments.sequential import decision_rounds
from benchmarks.store.records import Summary
from benchmarks.verdicts.compare import Rules, VariantTrials, compare
from benchmarks.verdicts.intervals import Interval, cost_ratio
from tests.support.simulator import as_0_1_0_stored_it, plan_of, rates, record_of, simulate

OURS, THEIRS = [1.05, 1.02, 1.09, 1.04], [1.0, 0.99, 1.03, 1.01]


def compared(ours, theirs, **fields):
    [variant] = plan_of().variants
    sides = (
        VariantTrials(
            variant, [Summary(variant="", round=n, state="succeeded", step_time_s=it, **fields) for n, it in times]
        )
        for times in (enumerate(ours), enumerate(theirs))
    )
    return compare(*sides, Rules(0.05, 0.01, 0.01))


@pytest.mark.parametrize("paired", [True, False])
def test_intervals_are_students(paired):
    logs = [[math.log(cost) for cost in side] for side in (OURS, THEIRS)]
    expected = stats.ttest_rel(*logs) if paired else stats.ttest_ind(*logs, equal_var=False)
    interval = cost_ratio(dict(enumerate(OURS)), dict(enumerate(THEIRS)), 0.02, paired=paired)
    assert interval.bounds == pytest.approx([math.exp(bound) for bound in expected.confidence_interval(0.98)])


@given(st.lists(st.tuples(st.floats(0.5, 2), st.floats(0.5, 2)), min_size=2, max_size=6), st.floats(1e-3, 1e3))
def test_swapping_sides_inverts_the_interval_in_any_unit(pairs, unit):
    ours, theirs = (dict(enumerate(side)) for side in zip(*pairs, strict=True))
    scaled = [{number: cost * unit for number, cost in side.items()} for side in (theirs, ours)]
    low, high = cost_ratio(ours, theirs, 0.05).bounds
    assert cost_ratio(*scaled, 0.05).bounds == pytest.approx((1 / high, 1 / low))


@pytest.mark.parametrize(
    ("bounds", "verdict"),
    [
        (None, "inconclusive"),
        ((0.995, 1.009), "same"),
        ((1.001, 1.009), "same"),
        ((1.001, 1.02), "slower"),
        ((0.9, 0.999), "faster"),
        ((0.999, 1.02), "inconclusive"),
    ],
)
def test_verdicts(bounds, verdict):
    assert Interval(1, bounds).verdict(0.01) == verdict


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [(0.009, 0.009, "inconclusive"), (0.010, 0.009, "inconclusive"), (0.1, 0.1, "same"), (0.014, 0.009, "slower")],
)
def test_rounding_to_milliseconds_gives_no_verdict_by_itself(ours, theirs, verdict):
    comparison = compared([ours] * 5, [theirs] * 5, step_time_resolution_s=0.001)
    assert comparison.verdict == verdict
    assert ("milliseconds" in (comparison.hint or "")) == (verdict == "inconclusive")


def test_ten_equal_variants_seldom_get_a_verdict():
    assert rates((0,) * 9, repeats=5, runs=2000).false_verdicts <= 0.06


def test_a_three_percent_effect_is_found():
    assert rates((0.03,), repeats=5, runs=2000).found[0.03] >= 0.8


@given(st.integers(3, 10_000))
def test_the_looks_spend_the_false_verdict_rate_once(most):
    assert sum(decision_rounds(most).values()) == pytest.approx(1)
    assert (min(decision_rounds(most)), max(decision_rounds(most))) == (3, most)


def test_auto_keeps_the_false_verdict_rate():
    assert rates((0,), repeats="auto", runs=100).missed_ratios <= 0.05


def test_the_old_rule_of_auto_stops_each_variant_at_the_interval_that_it_reports():
    record = as_0_1_0_stored_it(record_of(repeats="auto", matrix={"env.N": ["base", "large", "small", "broken"]}))
    truth = {"base": 1, "large": 2, "small": 1.02, "broken": {"state": "failed"}}
    run = simulate(record, lambda variant: truth[variant.axes["env.N"]])
    base, large, small, broken = (variant.name for variant in record.variants)
    costs = {it: {n: s.mean_step_time_s for (name, n), s in run.outcomes.items() if name == it} for it in run.variants}
    assert len(costs[large]) == len(costs[broken]) == 3 < len(costs[small]) == len(costs[base]) < 30
    for name in (large, small):
        alpha = 0.05 / 3 * decision_rounds(30)[len(costs[name])]
        assert run.comparisons[name].ci95 == cost_ratio(costs[name], costs[base], alpha).bounds
        assert run.comparisons[name].verdict == "slower"
    resumed = simulate(record, lambda variant: truth[variant.axes["env.N"]], fresh_client=True)
    assert resumed.outcomes == run.outcomes


def test_auto_gives_no_verdict_between_its_decision_rounds():
    run = simulate(record_of(repeats="auto", matrix={"env.N": [1, 2]}), lambda variant: variant.axes["env.N"], noise=0)
    run.outcomes = {key: summary for key, summary in run.outcomes.items() if summary.round <= 2}
    [comparison] = run.comparisons.values()
    assert (comparison.verdict, comparison.ci95) == ("inconclusive", (None, None))
