"""A hit and a miss of the compile cache are never compared in silence."""

import random

import pytest

from benchmarks.reports.tables import CACHE_HITS, variants_with_ratios
from benchmarks.runs.result import VariantResult
from benchmarks.verdicts.own_caveats import own_caveats
from benchmarks.verdicts.points import Point
from benchmarks.verdicts.ranking import ranking
from benchmarks.verdicts.sides import VariantTrials
from benchmarks.verdicts.trends import Trend
from tests.support import cache_lines
from tests.support.logged_trials import RULES, judged, kinds, log_of, message_of, output_of, recorded
from tests.support.scripted_trials import T0, variant

FIRST_STEP = {"compare_by": "first_step", "compile_cache": "gs://bucket/cache"}
COMPILE_S = 100
HITS = "hhhhh"
MISSES = "mmmmm"
UNKNOWN = "?????"


def side(name, outcomes, start_s=50, step_s=1.0, steps=8, keys=FIRST_STEP):
    """Each letter of `outcomes` is a trial that hit, that missed, or that compiled and did not say so."""
    cell = variant(**keys).model_copy(update={"name": name})
    trials = []
    for number, outcome in enumerate(outcomes, start=1):
        noise = random.Random(f"{name}/{number}").gauss(1, 0.001)
        after = start_s if outcome == "h" else start_s + COMPILE_S
        line = {"h": cache_lines.hit(), "m": cache_lines.miss(), "?": "compiling"}[outcome]
        log = log_of([step_s * noise] * steps, after=after * noise)
        trials.append(recorded(cell, log, [output_of([(T0 + 1, line)])], round_number=number).finish())
    return VariantTrials(cell, trials)


@pytest.mark.parametrize("others", [MISSES, UNKNOWN])
def test_hits_are_not_called_faster_than_misses(others):
    for comparison in (judged(side("a", HITS), side("b", others)), judged(side("b", others), side("a", HITS))):
        assert comparison.verdict == "inconclusive"
        assert "compile_cache" in comparison.hint
        assert "a hit the compile cache in 5 of 5 trials, and b in 0 of 5" in message_of(
            "compile_cache", comparison.caveats
        )


def test_one_miss_is_enough_to_doubt_that_a_side_is_slower():
    comparison = judged(side("a", "mhhhh", start_s=400), side("b", HITS))
    assert comparison.ci95[0] > 1
    assert comparison.verdict == "inconclusive"


def test_a_side_that_is_slower_despite_its_hits_is_slower():
    comparison = judged(side("a", HITS, start_s=400), side("b", MISSES))
    assert (comparison.verdict, kinds(comparison.caveats)) == ("slower", {"compile_cache"})


@pytest.mark.parametrize("outcomes", [HITS, MISSES])
def test_sides_that_started_alike_get_no_caveat(outcomes):
    comparison = judged(side("a", outcomes, start_s=20), side("b", outcomes))
    assert (comparison.verdict, comparison.caveats) == ("faster", ())


def test_sides_that_both_missed_once_keep_their_verdict_and_say_so():
    comparison = judged(side("a", "mhhhh", start_s=20), side("b", "mhhhh"))
    assert comparison.verdict == "faster"
    assert "a hit the compile cache in 4 of 5 trials" in message_of("compile_cache", comparison.caveats)


def test_the_cache_itself_can_be_measured():
    comparison = judged(side("cached", HITS), side("plain", UNKNOWN, keys={"compare_by": "first_step"}))
    assert (comparison.verdict, kinds(comparison.caveats)) == ("faster", {"compile_cache"})


@pytest.mark.parametrize(
    ("keys", "may_hit"),
    [
        ({}, False),
        ({"compile_cache": "/cache"}, True),
        ({"env": {"JAX_COMPILATION_CACHE_DIR": "gs://bucket/cache"}}, True),
        ({"trainer": "maxtext"}, True),
        ({"trainer": "maxtext", "params": {"jax_cache_dir": ""}}, False),
        ({"trainer": "maxtext", "cluster": {"context": "gke"}}, False),
        ({"framework": "pathways", "accelerator": "v6e-8"}, False),
        ({"framework": "pathways", "accelerator": "v6e-8", "pathways": {"cold_cache": False}}, True),
    ],
    ids=str,
)
def test_a_log_that_does_not_tell_is_a_caveat_only_where_a_cache_may_be_found(keys, may_hit):
    caveats = own_caveats(side("a", "??", keys={"compare_by": "first_step", "steps": 8, **keys}))
    assert ("for 2, the log does not tell" in message_of("compile_cache", caveats)) == may_hit


def test_step_times_are_compared_across_hits_and_misses_with_no_caveat():
    keys = {"compile_cache": "gs://bucket/cache"}
    comparison = judged(side("a", HITS, step_s=0.9, keys=keys), side("b", "mhh?m", keys=keys))
    assert (comparison.verdict, comparison.caveats) == ("faster", ())


def test_goodput_is_doubted_by_no_more_than_the_start_up():
    keys = {"compare_by": "goodput", "compile_cache": "gs://bucket/cache"}
    assert judged(side("a", HITS, keys=keys), side("b", MISSES, keys=keys)).verdict == "inconclusive"
    for_hours = {"step_s": 100, "steps": 500, "keys": keys}
    long_trials = judged(side("a", HITS, **for_hours), side("b", MISSES, **for_hours))
    assert (long_trials.verdict, kinds(long_trials.caveats)) == ("same", {"compile_cache"})


def test_a_hit_on_gpu_says_that_autotuning_is_left_out_of_the_interval():
    keys = {"accelerator": "h100-80gb-8", "compile_cache": "gs://bucket/cache"}
    comparison = judged(side("a", "mhhhh", step_s=0.9, keys=keys), side("b", "mhhhh", keys=keys))
    assert (comparison.verdict, kinds(comparison.caveats)) == ("faster", {"frozen_autotuning"})
    assert judged(side("a", MISSES, keys=keys), side("b", MISSES, keys=keys)).caveats == ()


def test_a_lead_that_comes_from_hits_wins_no_ranking():
    ranked = ranking([side("lucky", HITS), side("quick", MISSES, start_s=20), side("slow", MISSES)], RULES)
    assert [place.variant for place in ranked] == ["quick", "slow", "lucky"]


def test_the_table_counts_hits_only_where_a_log_tells():
    def cell_of(outcomes):
        trials = side("a", outcomes)
        table = variants_with_ratios([VariantResult.of(trials, None)], trials.variant.settings.compared_metric)
        return table.rows[0][table.columns.index(CACHE_HITS)]

    assert cell_of("mh?") == "1/3, 1 unknown"
    assert cell_of("??") is None


def trend_of(*nights):
    points = [
        Point.of(f"night-{number}", number, night, False, lambda *_, night=night: night)
        for number, night in enumerate(nights)
    ]
    return Trend(points, margin=0.01, loss_tolerance=0.01)


def test_a_night_that_missed_is_no_regression_from_nights_that_hit():
    trend = trend_of(*[side("a", "hh")] * 6, *[side("a", "mm")] * 2)
    assert trend.regression() is None
    assert list(trend.change_points()) == []
    assert list(trend.notes()) == [
        "a is judged without the 12 trials that hit the compile cache, as its latest run compiled."
    ]


def test_a_slower_start_is_found_among_the_hits():
    trend = trend_of(side("a", "mm"), *[side("a", "mhh")] * 6, *[side("a", "hhh", start_s=60)] * 2)
    assert "since the run night-7" in trend.regression()
    assert list(trend.notes()) == ["a is judged by its trials that hit the compile cache, which leaves out 8 trials."]


def test_the_history_of_step_times_keeps_every_trial():
    keys = {"compile_cache": "gs://bucket/cache"}
    trend = trend_of(side("a", "mm", keys=keys), side("a", "hh", keys=keys))
    assert (len(trend.points), list(trend.notes())) == (2, [])
