"""`goal: best` and the end of a tuning race their variants."""

import pytest

from benchmarks.errors import InputError
from benchmarks.store.records import Past
from tests.support.cheap_answers import (
    FAILS,
    FLAGS,
    Machines,
    by_cell,
    race_record,
    run_on,
    scripted,
    tuning_record,
)
from tests.support.simulator import flags_of, record_of, simulate

OVER_FOUR_PERCENT = [1 + 0.04 * number / 11 for number in (5, 3, 9, 0, 1, 2, 4, 6, 7, 8, 10, 11)]


def trials_by_cell(run):
    return [sum(name == variant for name, _ in run.outcomes) for variant in run.variants]


def winner_of(run):
    return run.conclusion.findings["best"]["settings"]["env.N"]


@pytest.mark.parametrize("has_history", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_best_of_twelve_is_found_in_26_trials(seed, has_history):
    run = run_on(Machines(), race_record(), by_cell(OVER_FOUR_PERCENT), seed, has_history=has_history)
    assert len(run.outcomes) <= 26 and OVER_FOUR_PERCENT[winner_of(run)] <= 1.01
    could_be_best = {run.variants[row.variant].axes["env.N"]: row.could_be_best for row in run.conclusion.ranking}
    assert could_be_best[3] and not any(could_be_best[cell] for cell in (2, 9, 10, 11))
    assert run.comparisons == {} and run.conclusion.findings["best"]["decided"]


def test_a_lucky_first_trial_does_not_win():
    assert winner_of(scripted(race_record(3), [[1], [0.9, 1.1], [1.05]])) == 0


def test_a_first_trial_that_straggles_does_not_lose():
    seconds = [[cost] for cost in OVER_FOUR_PERCENT]
    seconds[3] = [1.2, 0.95]
    assert winner_of(scripted(race_record(), seconds)) == 3


def test_the_winners_figure_is_from_trials_that_did_not_pick_it():
    conclusion = scripted(race_record(3), [[1.2], [1, 1, 1.005], [1.3]]).conclusion
    assert conclusion.fresh_rounds == {"N=1": (3, 4)}
    assert "1.005" in conclusion.answer[1]


def test_a_winner_that_fresh_trials_contradict_leaves_the_race_open():
    conclusion = scripted(race_record(3), [[1.05], [1, 1, 1.1], [1.3]]).conclusion
    assert [row.could_be_best for row in conclusion.ranking] == [True, True, False]
    assert not conclusion.findings["best"]["decided"]


def test_a_variant_that_fails_is_tried_twice_and_is_not_ranked():
    run = scripted(race_record(3), [[FAILS], [1], [FAILS, 0.5]])
    assert (trials_by_cell(run)[0], winner_of(run), run.conclusion.ok) == (2, 2, True)
    assert [row.variant for row in run.conclusion.ranking] == ["N=2", "N=1"]


def test_with_no_success_there_is_no_winner():
    conclusion = scripted(race_record(2), [[FAILS], [FAILS]]).conclusion
    assert (conclusion.ok, conclusion.findings["best"]) == (False, None)


def test_a_fast_variant_whose_loss_departs_does_not_win():
    def truth(variant):
        cell = variant.axes["env.N"]
        return {"state": "succeeded", "step_time_s": [1.5, 0.5, 1][cell], "last_step": 9, "loss": [3, 9, 3][cell]}

    conclusion = simulate(race_record(3), truth).conclusion
    assert [(row.variant, row.could_be_best) for row in conclusion.ranking] == [
        ("N=2", True),
        ("N=0", False),
        ("N=1", False),
    ]


def test_costs_that_cannot_be_compared_end_the_race_at_once():
    run = simulate(record_of(goal="best", matrix={"accelerator": ["cpu-1x1", "cpu-1x2"]}))
    assert (len(run.outcomes), run.conclusion.ok, run.conclusion.findings["best"]) == (2, False, None)


def test_a_fixed_repeats_gives_every_variant_that_many_trials():
    assert trials_by_cell(scripted(race_record(3, repeats=4), [[2], [1], [3]])) == [4, 6, 4]


def test_one_variant_is_no_race():
    with pytest.raises(InputError, match="two or more variants"):
        race_record(1)


@pytest.mark.parametrize("machines", [Machines(noise=0.01), Machines(straggler_rate=0.2)], ids=repr)
def test_a_client_that_is_new_at_every_trial_takes_the_same_path(machines):
    run = run_on(machines, race_record(7), by_cell(OVER_FOUR_PERCENT), 0)
    assert run_on(machines, race_record(7), by_cell(OVER_FOUR_PERCENT), 0, fresh_client=True).outcomes == run.outcomes
    in_order = list(run.outcomes.items())
    for count in range(len(in_order)):
        run.outcomes = dict(in_order[:count])
        assert run.conclusion.ok and not run.strategy.is_finished(run.outcomes)


@pytest.mark.parametrize(("repeats", "winning_flags"), [(None, {FLAGS[0]}), (5, {FLAGS[1]})])
def test_a_tuning_races_its_best_points_unless_repeats_is_fixed(repeats, winning_flags):
    lucky = iter([0.85])

    def truth(variant):
        flags = flags_of(variant)
        if flags == {FLAGS[1]}:
            return next(lucky, 0.95)
        return 0.9 if flags == {FLAGS[0]} else 1

    run = run_on(Machines(), tuning_record(FLAGS[:2], repeats=repeats), truth, 0)
    winner = run.conclusion.findings["winner"]["variant"]
    assert flags_of(run.variants[winner]) == winning_flags
    assert run.comparisons[winner].ratio == pytest.approx(truth(run.variants[winner]), rel=0.01)


def test_a_tuning_does_not_confirm_a_point_that_crashed_in_the_race():
    once = iter([0.8])

    def truth(variant):
        flags = flags_of(variant)
        if flags == {FLAGS[0]}:
            return next(once, FAILS)
        return 0.9 if FLAGS[1] in flags else 1

    run = run_on(Machines(), tuning_record(FLAGS[:2]), truth, 0)
    assert FLAGS[1] in flags_of(run.variants[run.conclusion.findings["winner"]["variant"]])


@pytest.mark.parametrize("repeats", [None, 2])
@pytest.mark.parametrize("crasher", [[0.8, FAILS], [0.8, 0.8, FAILS], [0.8, 0.8, 0.8, FAILS]])
def test_a_leader_that_keeps_crashing_gives_way_to_the_next(crasher, repeats):
    run = scripted(race_record(6, repeats=repeats), [[1], crasher, [1.05], [1.1], [1.15], [1.2]])
    could_be_best = {row.variant: row.could_be_best for row in run.conclusion.ranking}
    assert (winner_of(run), could_be_best["N=1"], run.conclusion.ok) == (0, False, True)
    assert len(run.outcomes) <= run.strategy.most_trials()


def test_with_only_crashing_leaders_none_is_called_the_best():
    conclusion = scripted(race_record(2), [[FAILS], [1, FAILS]]).conclusion
    assert (conclusion.ok, conclusion.findings["best"]["decided"]) == (False, False)
    assert conclusion.answer[0].startswith("No variant is shown to be the best")


def with_loss(seconds, loss):
    return {"state": "succeeded", "step_time_s": seconds, "last_step": 9, "loss": loss}


def test_a_loss_that_departs_only_in_the_fresh_trials_does_not_win():
    losses = iter([3, 3])
    run = simulate(race_record(2), lambda cell: with_loss(0.5, next(losses, 9)) if cell.baseline else with_loss(1, 3))
    assert winner_of(run) == 0 and "in fresh trials its loss departs" in " ".join(run.conclusion.answer)


@pytest.mark.parametrize("axes", [("env.N", "env.M"), ("env.M", "env.N")])
def test_the_loss_is_checked_along_every_axis(axes):
    record = record_of(goal="best", matrix={axis: [0, 1] for axis in axes})
    assert winner_of(simulate(record, lambda cell: with_loss(0.5, 9) if cell.axes["env.N"] else with_loss(1, 3))) == 0


def test_a_loss_that_could_not_be_checked_is_said_to_be():
    run = simulate(race_record(2), lambda cell: with_loss(1, 9) if cell.baseline else {"state": "failed"})
    assert "Its loss was not checked" in " ".join(run.conclusion.answer)


@pytest.mark.parametrize("others", [[[1]], [[1], [1.3]]])
def test_among_few_variants_one_trial_drops_none(others):
    record = race_record(len(others) + 1)
    past = Past(runs=("earlier",), noise=0.002, degrees_of_freedom=20)
    record = record.model_copy(update={"past": {record.variants[0].kind_of_trial: past}})
    assert winner_of(scripted(record, [[1.15, 0.9], *others])) == 0


def test_a_clear_loser_is_ruled_out_with_no_noise_to_borrow():
    conclusion = scripted(race_record(2), [[1], [1.1, 1.12, 1.11]]).conclusion
    assert [row.could_be_best for row in conclusion.ranking] == [True, False]


def test_a_race_that_is_cut_short_names_the_variants_that_it_has_not_tried():
    run = scripted(race_record(3), [[1], [2], [0.5]])
    run.outcomes = {key: trial for key, trial in run.outcomes.items() if key[1] == 1 and key[0] != "N=2"}
    assert "Not tried yet, and so could still be best: N=2." in run.conclusion.answer


def test_max_repeats_bounds_a_race_that_has_no_repeats():
    assert (race_record().repeats, race_record(max_repeats=3).repeats) == (5, 3)


@pytest.mark.parametrize("repeats", [None, 5])
@pytest.mark.parametrize(("chip_hours", "is_cut"), [(2.5, True), (100, False)])
def test_a_tuning_is_marked_only_if_the_chip_hours_ended_its_search(repeats, chip_hours, is_cut):
    run = run_on(Machines(), tuning_record(FLAGS[:8], repeats=repeats, chip_hours=chip_hours), lambda _: 1, 0)
    assert (run.conclusion.is_cut_by_budget, run.conclusion.ok) == (is_cut, True)
    assert len(run.outcomes) * 390 / 3600 <= chip_hours
