import pytest

from benchmarks.store.records import Summary
from benchmarks.verdicts.cost import BY_STEP_TIME, BY_TOKENS, cost_rule, is_measured
from tests.support.scripted_trials import variant


def trial(step_time_s, tokens=None, state="succeeded"):
    return Summary(variant="a", round=1, state=state, step_time_s=step_time_s, tokens_per_s_per_chip=tokens)


def test_a_longer_step_that_does_more_work_costs_less():
    small_batch = trial(1.0, tokens=100)
    large_batch = trial(1.6, tokens=125)
    rule = cost_rule(variant(), [small_batch, large_batch])
    assert rule.is_per_chip
    assert [rule.cost(small_batch), rule.cost(large_batch)] == [0.01, 0.008]


def test_one_trial_without_tokens_makes_all_count_by_step_time():
    trials = [trial(1.0, tokens=100), trial(1.6)]
    rule = cost_rule(variant(), trials)
    assert not rule.is_per_chip
    assert list(map(rule.cost, trials)) == [1.0, 1.6]


@pytest.mark.parametrize("unmeasured", [trial(1.0, state="failed"), trial(1.0, state="running"), trial(None)])
def test_a_trial_that_is_not_measured_has_no_say_in_the_rule(unmeasured):
    assert not is_measured(variant(), unmeasured)
    assert cost_rule(variant(), [trial(1.0, tokens=100), unmeasured]) is BY_TOKENS


@pytest.mark.parametrize("rule", [BY_TOKENS, BY_STEP_TIME])
def test_a_missing_figure_never_passes_for_a_low_cost(rule):
    with pytest.raises(ValueError, match="a, round 1, lacks the figure"):
        rule.cost(trial(None))
