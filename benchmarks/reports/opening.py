"""This module writes the sentences with which a report opens."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from benchmarks.experiments.effects import is_real
from benchmarks.experiments.wording import interval_text, is_chip_time
from benchmarks.reports.caveats import caveats_of, has_succeeded
from benchmarks.reports.failures import by_error, failed_trials, replaced_tries
from benchmarks.reports.health import objectives_in
from benchmarks.reports.metrics import compared_figures, metric_text
from benchmarks.reports.ranking import a_baseline_failed, has_ranking_to_show, ranking_sentence
from benchmarks.reports.sentences import the_same_as, verdict_sentence
from benchmarks.reports.tables import mean_tells_more
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.spec.keys.metrics import MetricInfo
from benchmarks.text import counted, figure
from benchmarks.verdicts.caveats import Caveat, with_caveats
from benchmarks.verdicts.compare import Comparison

_IMPORTANCE = {"faster": 2, "slower": 2, "inconclusive": 1, "same": 0}


def opening_sentences(result: RunResult) -> list[str]:
    """Return the run's answer in one or more sentences. The first of them can stand alone."""
    sentences = _from_experiment(result) or _from_trials(result) or ["No trial has finished."]
    if result.state == "running":
        sentences[0] = f"Still running: {sentences[0]}"
    elif result.state != "finished":
        sentences[0] = f"{result.state.title()}: {sentences[0]}"
    elif result.stopped_by_budget:
        sentences[0] = f"Stopped at its budget: {sentences[0]}"
    return sentences


def _from_experiment(result: RunResult) -> list[str]:
    """Return the summary that the run's strategy gives, if any. The caveats that bear on it are named beside it."""
    if not result.summary:
        return []
    answer, *details = result.summary
    compared = [variant for variant in result.variants if variant.vs_baseline and variant.vs_baseline.ratio]
    if result.effects and is_real(result.effects[0]):
        # The answer is then about the largest effect alone.
        compared = [variant for variant in compared if variant.name == result.effects[0].variant]
    return [with_caveats(answer, _caveats(compared)), *details]


def _from_trials(result: RunResult) -> list[str]:
    """Return the answer of a run whose strategy gives no summary of its own."""
    # The items of these statements are figures, which a report has in its tables.
    statements = [statement.text for statement in result.statements]
    sentences = [*_missed_objectives(result), *_verdicts_and_ranking(result), *statements]
    if not sentences:
        sentences = _figures(result)
    if sentences and not any(variant.vs_baseline for variant in result.variants):
        sentences[0] = with_caveats(sentences[0], _caveats(result.variants))
    is_best_the_answer = a_baseline_failed(result) and len(result.ranking) > 1
    if not (is_best_the_answer or all(map(has_succeeded, result.variants))):
        return [*_failures(result), *sentences]
    return [*sentences, *_failures(result)]


def _caveats(variants: Iterable[VariantResult]) -> list[Caveat]:
    caveats = []
    for variant in variants:
        caveats += caveats_of(variant)
    return caveats


def _failures(result: RunResult) -> list[str]:
    sentences = []
    if failed_trials(result):
        sentences.append(_failed_trials_sentence(result))
    replaced = replaced_tries(result)
    if replaced:
        sentences.append(f"Retries replaced {counted(len(replaced), 'trial')} that had failed.")
    return sentences


def _failed_trials_sentence(result: RunResult) -> str:
    failed = failed_trials(result)
    total = sum(len(variant.trials) for variant in result.variants)
    sentence = f"{len(failed)} of {counted(total, 'trial')} failed"
    commonest = by_error(failed)[0]
    cause = commonest[0].cause
    if cause is None:
        return f"{sentence}."
    if len(commonest) < len(failed):
        sentence += f", {len(commonest)} of them with this cause"
    return f"{sentence}: {cause.message}"


def _verdicts_and_ranking(result: RunResult) -> list[str]:
    if not has_ranking_to_show(result):
        return _verdicts(result)
    if a_baseline_failed(result):  # The best variant may then have no verdict.
        return [ranking_sentence(result), *_verdicts(result)]
    return [*_verdicts(result), ranking_sentence(result)]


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
        return [with_caveats(_all_the_same(comparisons, result.metric), _caveats(result.variants))]

    name = max(comparisons, key=lambda name: _importance(comparisons[name]))
    foremost = comparisons[name]
    sentences = [verdict_sentence(name, foremost)]
    bounds = interval_text(foremost.ci95, foremost.metric)
    if bounds:
        sentences.append(f"The 95% interval is {bounds}.")
    if len(comparisons) > 1:
        tally = ", ".join(f"{count} {verdict}" for verdict, count in verdict_counts.most_common())
        sentences.append(f"Of {len(comparisons)} comparisons: {tally}.")
    sentences += _throughputs(result, name, foremost)
    if foremost.hint:
        sentences.append(foremost.hint)
    return sentences


def _throughputs(result: RunResult, name: str, comparison: Comparison) -> list[str]:
    """Return a sentence with both sides' tokens per second and MFU, if they are known and the verdict is on them."""
    variants = {variant.name: variant for variant in result.variants}
    sides = [variants[name], variants.get(comparison.baseline)]
    texts = []
    for side in sides:
        if not (side and side.tokens_per_s_per_chip and is_chip_time(comparison.metric)):
            return []
        text = f"{side.name} does {figure(side.tokens_per_s_per_chip)} tokens/s/chip"
        if side.mfu:
            text += f" ({side.mfu:.1%} MFU)"
        texts.append(text)
    return [f"At the median step, {' and '.join(texts)}."]


def _all_the_same(comparisons: Mapping[str, Comparison], metric: MetricInfo) -> str:
    sentence = f"All {len(comparisons)} variants are {the_same_as('their baselines', metric)}"
    if any(comparison.loss_departs for comparison in comparisons.values()):
        sentence += ", but a loss departs"
    return f"{sentence}."


def _importance(comparison: Comparison) -> tuple[int, float]:
    return _IMPORTANCE[comparison.verdict], abs(math.log(comparison.ratio or 1))


def _figures(result: RunResult) -> list[str]:
    """Return a sentence on what was measured, for a run without verdicts."""
    if is_chip_time(result.metric):
        return _step_times(result)
    figures = compared_figures(result.variants, result.metric.name)
    measured = [variant for variant in result.variants if variant.name in figures]
    if not measured:
        return []
    measured.sort(key=lambda variant: figures[variant.name])

    def value_of(variant: VariantResult) -> str:
        return f"{metric_text(result.metric, figures[variant.name])} for {variant.name}"

    if len(measured) == 1:
        return [f"The {result.metric.words} is {value_of(measured[0])}, on {counted(measured[0].chips, 'chip')}."]
    return [f"The {result.metric.words} is from {value_of(measured[0])} to {value_of(measured[-1])}."]


def _step_times(result: RunResult) -> list[str]:
    measured = [variant for variant in result.variants if variant.step_time_s]
    if not measured:
        return []
    measured.sort(key=lambda variant: variant.mean_step_time_s or variant.step_time_s or 0)
    fastest = measured[0]
    slowest = measured[-1]
    if fastest is slowest:
        return [f"A step of {fastest.name} takes {_step_time(fastest)} on {counted(fastest.chips, 'chip')}."]
    return [f"A step takes from {_step_time(fastest)} for {fastest.name} to {_step_time(slowest)} for {slowest.name}."]


def _step_time(variant: VariantResult) -> str:
    if mean_tells_more(variant):
        return f"a mean of {figure(variant.mean_step_time_s)} s (median {figure(variant.step_time_s)} s)"
    return f"{figure(variant.step_time_s)} s"
