"""What people read of caveats, metrics, rankings and errors, on results that are built by hand."""

import click
import pytest

from benchmarks.cli.progress import Terminal
from benchmarks.experiments.wording import interval_text
from benchmarks.planning.trials import Trial
from benchmarks.reports.blocks import Report, Section
from benchmarks.reports.caveats import caveat_lines, further_caveats
from benchmarks.reports.markdown import as_markdown
from benchmarks.reports.metrics import label_tables
from benchmarks.reports.opening import opening_sentences
from benchmarks.reports.page import as_html
from benchmarks.reports.sentences import verdict_sentence
from benchmarks.reports.terminal import print_result
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.spec.keys.metrics import BUILT_IN_METRICS, MetricInfo
from benchmarks.store.records import Cause, Summary
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compare import Comparison
from benchmarks.verdicts.ranking import Ranked
from tests.support import scripted_trials

BANDWIDTH = MetricInfo(name="bandwidth", unit="GB/s", better="higher")
DRIFT = Caveat(kind="drift", message="The steps never settled.")


def variant(name, **fields):
    no_figures = dict.fromkeys(["tokens_per_s_per_chip", "tflops_per_chip", "mfu", "time_to_first_step_s"])
    defaults = {"settings": {}, "accelerator": "cpu-1x1", "chips": 1, "stand_in": False, "image": None, "flags": {}}
    defaults |= {"step_time_s": 1, "vs_baseline": None, "trials": [Summary(variant=name, round=1, state="succeeded")]}
    return VariantResult(name=name, **no_figures | defaults | fields)


def failing(name, *messages, kind="exit"):
    trials = []
    for number, message in enumerate(messages, start=1):
        cause = Cause(kind=kind, message=f"It ended: {message}", exit_code=1)
        trials.append(Summary(variant=name, round=number, state="failed", cause=cause, log_tail=("Traceback", message)))
    return variant(name, step_time_s=None, trials=trials)


def against(baseline, ratio=1.25, verdict="slower", **fields):
    return Comparison(baseline=baseline, ratio=ratio, ci95=(ratio / 1.01, ratio * 1.01), verdict=verdict, **fields)


def result(*variants, **fields):
    return RunResult(run="r", recipe="n", created=0, state="finished", ok=True, variants=variants, **fields)


@pytest.fixture
def shown(capsys):
    def text_of(run_result):
        print_result(run_result, as_json=False)
        return capsys.readouterr().out

    return text_of


def test_a_baselines_caveat_stands_beside_30_verdicts_and_is_worded_once(shown):
    comparison = against("base", verdict="inconclusive", caveats=[DRIFT], hint="A caveat could reverse it.")
    others = [variant(f"v{number}", vs_baseline=comparison) for number in range(30)]
    text = shown(result(variant("base", caveats=[DRIFT]), *others))
    assert text.count("inconclusive (caveat: drift).") == 30 and text.count("inconclusive  drift") == 30
    assert text.count(DRIFT.message) == 1 and f"Caveat (drift) on base: {DRIFT.message}" in text
    assert text.count("A caveat could reverse it.") == 1


def test_many_caveats_of_a_kind_are_counted_and_hide_no_other_kind():
    variants = [variant(f"v{n}", caveats=[Caveat(kind="restarts", message=f"v{n} restarted.")]) for n in range(30)]
    variants.append(variant("last", caveats=[DRIFT]))
    assert list(caveat_lines(variants))[3:] == [
        "Caveat (restarts): v3 restarted.",
        "Caveat (restarts): there are 26 more of this kind, which --json lists.",
        "Caveat (drift) on last: The steps never settled.",
    ]
    (table,) = further_caveats(variants)
    assert len(table.rows) == 26


@pytest.mark.parametrize(
    "run_result",
    [
        result(variant("a", caveats=[DRIFT])),
        result(variant("a"), variant("b", vs_baseline=against("a", caveats=[DRIFT]))),
        result(variant("a"), *(variant(it, vs_baseline=against("a", 1, "same", caveats=[DRIFT])) for it in "bc")),
        result(variant("a"), variant("b", vs_baseline=against("a", caveats=[DRIFT])), summary=["A gain: b."]),
    ],
    ids=["single run", "two sides", "all the same", "experiment"],
)
def test_the_answer_of_a_report_names_its_caveats(run_result):
    assert opening_sentences(run_result)[0].endswith(" (caveat: drift).")


def test_a_narrow_terminal_gets_two_tables_in_place_of_broken_words(shown, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "62")
    comparison = against("a", verdict="inconclusive", caveats=[DRIFT])
    text = shown(result(variant("a"), variant("b", mean_step_time_s=1.25, vs_baseline=comparison)))
    rows = [line.split() for line in click.unstyle(text).splitlines()]
    assert ["b", "1/1", "1.000", "1.250"] in rows
    assert ["b", "1.250", "1.238", "to", "1.262", "inconclusive", "drift"] in rows


def test_the_mean_is_shown_only_where_it_is_not_the_median(shown):
    assert "mean" not in shown(result(variant("a", mean_step_time_s=1.002)))
    stalling = result(variant("a", mean_step_time_s=1.2))
    lines = shown(stalling).splitlines()
    assert lines[2].split() == ["median", "mean"] and lines[5].split() == ["a", "1/1", "1.000", "1.200"]
    assert opening_sentences(stalling) == ["A step of a takes a mean of 1.200 s (median 1.000 s) on 1 chip."]


@pytest.mark.parametrize(
    ("metric", "ratio", "verdict", "sentence"),
    [
        (BANDWIDTH, 1.25, "slower", "b is worse than a: 20.0% less bandwidth."),
        (BANDWIDTH, 0.8, "faster", "b is better than a: 25.0% more bandwidth."),
        (BANDWIDTH, 1, "same", "b is the same as a in bandwidth."),
        (BANDWIDTH, 1, "inconclusive", "The trials cannot tell whether b is better or worse than a in bandwidth."),
        (BUILT_IN_METRICS["peak_memory"], 0.8, "faster", "b is better than a: 20.0% less peak memory."),
        (
            BUILT_IN_METRICS["chip_time"],
            1.25,
            "slower",
            "b is slower than a: 25.0% more chip time for the same work (-20.0% throughput per chip).",
        ),
    ],
)
def test_a_sentence_gives_the_change_in_the_metric_itself(metric, ratio, verdict, sentence):
    assert verdict_sentence("b", against("a", ratio, verdict, metric=metric)) == sentence


def test_an_interval_rises_where_higher_is_better():
    assert interval_text((1.25, 2), BANDWIDTH) == "-50.0% to -20.0%"
    assert interval_text((1e-11, 1e11), BANDWIDTH) == "too wide to tell"
    assert interval_text((1e-11, 0.5), BANDWIDTH) == "+100.0% or more"


def test_labels_keep_their_order_and_stay_text(shown):
    def with_labels(name, labels):
        metrics = {f"bandwidth/{label}": 10 for label in labels}
        return variant(name, step_time_s=None, metrics=metrics, units=dict.fromkeys(metrics, "<GB/s>\x07"))

    variants = [with_labels("a", ["4KiB", "1GiB"]), with_labels("b", ["4KiB", "1GiB", "<i>"])]
    (table,) = label_tables(variants)
    assert table.rows == [["4KiB", "10.00", "10.00"], ["1GiB", "10.00", "10.00"], ["<i>", None, "10.00"]]
    text = shown(result(*variants))
    assert r"(<GB/s>\x07)" in text and "step" not in text
    report = Report("n", "r", True, "The answer.", [], [], {}, [Section("Part", [table])])
    assert "<GB" not in as_html(report) and r"\<GB/s\>" in as_markdown(report)


def test_the_ranking_is_shown_for_three_variants_or_a_failed_baseline(shown):
    first = Ranked(variant="b", ratio_to_best=1, could_be_best=True)
    ranking = [first, Ranked(variant="a", ratio_to_best=1.01, could_be_best=True)]
    b = variant("b", vs_baseline=against("a"))
    assert "best" not in shown(result(variant("a"), b, ranking=ranking))
    assert ", but a could be the best." in shown(result(variant("a"), b, failing("c", "no"), ranking=ranking))
    assert "b is the only variant that was measured." in shown(result(failing("a", "no"), b, ranking=[first]))


def test_one_error_is_printed_once_though_its_numbers_differ(shown):
    def too_large(size, pid):
        return f"F0102 03:04:05.{pid} {pid} RESOURCE_EXHAUSTED: Used {size}G of 31.2G hbm"

    variants = [failing(f"v{n}", too_large(40 + n, 7), too_large(40 + n, 8)) for n in range(12)]
    text = shown(result(failing("other", "KeyError: 'mesh'"), *variants))
    assert text.count("RESOURCE_EXHAUSTED") == 1 and "24 trials of 12 variants: failed. It ended: F0102" in text
    assert "in v0 (2 trials); v1 (2 trials, with 41G);" in text
    assert text.count("KeyError") == 1 and text.count("| Traceback") == 2


def test_errors_that_name_different_things_stay_apart(shown):
    text = shown(result(failing("a", "Unknown flag --xla_a1"), failing("b", "Unknown flag --xla_a2")))
    assert "a, round 1: failed" in text and "b, round 1: failed" in text


def test_progress_gives_a_cause_in_full_once(capsys):
    progress = Terminal()
    progress.planned(0, 3)
    planned = scripted_trials.variant()
    for summary in failing("soak", "Lost rank 3", "Lost rank 12", "KeyError").trials:
        progress.finished(Trial(planned, summary.round), summary)
    assert capsys.readouterr().err.splitlines() == [
        "[1/3] soak, round 1: failed. It ended: Lost rank 3",
        "[2/3] soak, round 2: failed. The same cause as soak, round 1 (2 trials so far).",
        "[3/3] soak, round 3: failed. It ended: KeyError",
    ]
