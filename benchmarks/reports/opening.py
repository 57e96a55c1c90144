"""This module writes the sentences with which a report opens."""

import math
from collections import Counter
from collections.abc import Mapping

from benchmarks.reports.failures import failed_trials
from benchmarks.reports.health import objectives_in
from benchmarks.reports.sentences import percent_interval, verdict_sentence
from benchmarks.runs.result import RunResult
from benchmarks.text import counted, figure
from benchmarks.verdicts.compare import Comparison

_IMPORTANCE = {"faster": 2, "slower": 2, "inconclusive": 1, "same": 0}


def opening_sentences(result: RunResult) -> list[str]:
    """Return the run's answer in one or more sentences. The first of them can stand alone."""
    sentences = list(result.summary) or _from_trials(result) or ["No trial has finished."]
    if result.state == "running":
        sentences[0] = f"Still running: {sentences[0]}"
    elif result.state != "finished":
        sentences[0] = f"{result.state.title()}: {sentences[0]}"
    return sentences


def _from_trials(result: RunResult) -> list[str]:
    """Return the answer of a run whose strategy gives no summary of its own."""
    # The items of these statements are figures, which a report has in its tables.
    statements = [statement.text for statement in result.statements]
    sentences = [*_missed_objectives(result), *_verdicts(result), *statements]
    if not sentences:
        sentences = _step_times(result)
    if any(variant.step_time_s is None for variant in result.variants):
        return [*_failures(result), *sentences]
    return [*sentences, *_failures(result)]


def _failures(result: RunResult) -> list[str]:
    failed = failed_trials(result)
    if not failed:
        return []
    total = sum(len(variant.trials) for variant in result.variants)
    sentence = f"{len(failed)} of {counted(total, 'trial')} failed"
    if failed[0].cause:
        return [f"{sentence}: {failed[0].cause.message}"]
    return [f"{sentence}."]


def _missed_objectives(result: RunResult) -> list[str]:
    missed = dict.fromkeys(objective.name for objective in objectives_in(result) if not objective.met)
    if not missed:
        return []
    return [f"The run missed {counted(len(missed), 'objective')}: {', '.join(missed)}."]


def _verdicts(result: RunResult) -> list[str]:
    """Return the sentences on the comparisons. The largest difference that is sure comes first."""
    comparisons: dict[str, Comparison] = {}
    for variant in result.variants:
        if variant.vs_baseline and variant.vs_baseline.ratio:
            comparisons[variant.name] = variant.vs_baseline
    if not comparisons:
        return []
    verdict_counts = Counter(comparison.verdict for comparison in comparisons.values())
    if len(comparisons) > 1 and verdict_counts.keys() == {"same"}:
        return [_all_the_same(comparisons)]

    name = max(comparisons, key=lambda name: _importance(comparisons[name]))
    foremost = comparisons[name]
    sentences = [verdict_sentence(name, foremost)]
    bounds = percent_interval(*foremost.ci95)
    if bounds:
        sentences.append(f"The 95% interval is {bounds}.")
    if len(comparisons) > 1:
        tally = ", ".join(f"{count} {verdict}" for verdict, count in verdict_counts.most_common())
        sentences.append(f"Of {len(comparisons)} comparisons: {tally}.")
    if foremost.hint:
        sentences.append(foremost.hint)
    return sentences


def _all_the_same(comparisons: Mapping[str, Comparison]) -> str:
    sentence = f"All {len(comparisons)} variants are as fast as their baselines"
    if any(comparison.loss_departs for comparison in comparisons.values()):
        sentence += ", but a loss departs"
    return f"{sentence}."


def _importance(comparison: Comparison) -> tuple[int, float]:
    return _IMPORTANCE[comparison.verdict], abs(math.log(comparison.ratio or 1))


def _step_times(result: RunResult) -> list[str]:
    measured = [variant for variant in result.variants if variant.step_time_s]
    if not measured:
        return []
    measured.sort(key=lambda variant: variant.step_time_s or 0)
    fastest = measured[0]
    slowest = measured[-1]
    if fastest is slowest:
        return [f"{fastest.name} takes {figure(fastest.step_time_s)} s a step on {counted(fastest.chips, 'chip')}."]
    return [
        f"A step takes from {figure(fastest.step_time_s)} s for {fastest.name} "
        f"to {figure(slowest.step_time_s)} s for {slowest.name}."
    ]
