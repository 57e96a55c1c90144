"""What a budget affords, on made-up trials. Each takes 51 s on four chips."""

from types import SimpleNamespace

import pytest

from benchmarks.loop.budget import Budget
from benchmarks.measure.tally import Tally
from benchmarks.planning.trials import in_rounds
from benchmarks.runs.read import RunState
from benchmarks.store.runs import Store
from runner.events import Interrupted, Started
from tests.support.stored_runs import store_run

A_TRIAL = 4 * 51.15 / 3600


def budget_after(rounds, trials_left):
    """Return a budget with room for so many more trials, and the trials of the next three rounds."""
    run = store_run(Store(), "r", accelerator="cpu-1x4", matrix={"env.N": [1, 2]}, repeats=rounds, grace_period=1)
    run.set_budget((2 * rounds + trials_left) * A_TRIAL)
    state = RunState(run)
    return Budget(run, state.begun, state.outcomes), in_rounds("r", run.record.variants, range(rounds + 1, rounds + 4))


def live(trial, *events):
    tally = Tally(trial.variant)
    for event in events:
        tally.add(event)
    return SimpleNamespace(trial=trial, tally=tally, workload=SimpleNamespace(chips=4))


@pytest.mark.parametrize(("trials_left", "affordable"), [(0.5, 0), (1.5, 0), (2.5, 2), (3.5, 2), (4.5, 4), (99, 6)])
def test_only_whole_rounds_begin(cli, trials_left, affordable):
    budget, waiting = budget_after(2, trials_left)
    assert budget.affordable(waiting, [], now=0) == affordable


def test_a_live_trial_counts_at_its_expected_length_until_it_passes_that(cli):
    budget, (first, *waiting) = budget_after(1, 2.5)
    running = [live(first, Started("w", 0, 1000))]
    assert [budget.affordable(waiting, running, now) for now in (1001, 1100)] == [1, 0]
    assert [budget.is_about_to_be_passed(running, now) for now in (1120, 1127)] == [False, True]


def test_a_wait_in_the_queue_after_a_preemption_costs_nothing(cli):
    budget, (first, *_) = budget_after(1, 1.5)
    events = [Started("w", 0, 1000), Interrupted("w", 0, 1010, "preemption")]
    assert not budget.is_about_to_be_passed([live(first, *events)], now=9000)
    assert budget.is_about_to_be_passed([live(first, *events, Started("w", 1, 8900))], now=9000)
