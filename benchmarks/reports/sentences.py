"""This module puts a comparison into words, for the terminal, the reports and JUnit."""

from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

from benchmarks.experiments.wording import is_chip_time, throughput_text
from benchmarks.reports.blocks import Note
from benchmarks.spec.keys.metrics import MetricInfo
from benchmarks.verdicts.caveats import kinds_of, with_caveats
from benchmarks.verdicts.compare import Comparison, Difference

_MOST_DIFFERENCES = 12
_MOST_NAMES = 5
_WORDS_FOR_ANY_METRIC = {"faster": "better", "slower": "worse"}


def verdict_sentence(name: str, comparison: Comparison) -> str:
    """Return a sentence that gives a variant's verdict and can stand alone."""
    sentence = _claim(name, comparison)
    if comparison.loss_departs:
        sentence += ", but its loss departs from the baseline's"
    return with_caveats(f"{sentence}.", comparison.caveats)


def _claim(name: str, comparison: Comparison) -> str:
    baseline = comparison.baseline
    metric = comparison.metric
    if comparison.ratio is None:
        return f"{name} cannot be compared with {baseline}"
    if comparison.verdict == "same":
        return f"{name} is {the_same_as(baseline, metric)}"
    if comparison.verdict == "inconclusive":
        if is_chip_time(metric):
            return f"The trials cannot tell whether {name} is faster or slower than {baseline}"
        return f"The trials cannot tell whether {name} is better or worse than {baseline} in {metric.words}"

    verdict: str = comparison.verdict
    if not is_chip_time(metric):
        verdict = _WORDS_FOR_ANY_METRIC[verdict]
    change = metric.change(comparison.ratio)
    direction = "more" if change > 0 else "less"
    claim = f"{name} is {verdict} than {baseline}: {abs(change):.1%} {direction} {metric.words}"
    return claim + _in_throughput(comparison)


def _in_throughput(comparison: Comparison) -> str:
    if comparison.ratio is None or not is_chip_time(comparison.metric):
        return ""
    return f" ({throughput_text(comparison.ratio)})"


def the_same_as(baseline: str, metric: MetricInfo) -> str:
    """Return the words for the verdict `same`."""
    if is_chip_time(metric):
        return f"as fast as {baseline}"
    return f"the same as {baseline} in {metric.words}"


def comparison_note(name: str, comparison: Comparison, axes: Container[str] = ()) -> Note:
    """Return a variant's verdict with all that differs from its baseline. Its name already shows the `axes`."""
    text = f"{name} against {comparison.baseline}"
    if comparison.ratio:
        text += f": {comparison.metric.change_text(comparison.ratio)}{_in_throughput(comparison)}"
    details = []
    if comparison.hint:
        details.append(comparison.hint)
    if comparison.loss_departs and "loss_departs" not in kinds_of(comparison.caveats):
        details.append("Its loss departs from the baseline's, so the two may not compute the same thing.")
    differences = [difference for difference in comparison.differences if difference.what not in axes]
    for difference in differences[:_MOST_DIFFERENCES]:
        details.append(f"differs in {difference_text(difference)}")
    if len(differences) > _MOST_DIFFERENCES:
        details.append(f"and in {len(differences) - _MOST_DIFFERENCES} more ways, which --json lists")
    return Note(with_caveats(f"{text}, {comparison.verdict}.", comparison.caveats), details)


def how_to_read(metric: MetricInfo, has_ratios: bool) -> Iterator[str]:
    """Yield the sentences that explain verdicts on another metric than chip time."""
    if is_chip_time(metric):
        return
    yield f'Verdicts go by {metric.words}, where {metric.better} is better. "faster" means better, and "slower" worse.'
    if has_ratios and metric.better == "higher":
        yield "A ratio is the baseline's figure over the variant's, so above 1 is worse."


def some_names(names: Sequence[str]) -> str:
    """Return the first few names, and the number of the others. A name may have commas in it."""
    text = "; ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        text += f" and {len(names) - _MOST_NAMES} more"
    return text


def difference_text(difference: Difference, show: Callable[[Any], str] = str) -> str:
    """Return what differs, with its value before and after. `show` turns a value into text."""
    return f"{difference.what}: {value_text(difference.baseline, show)} -> {value_text(difference.variant, show)}"


def value_text(value: object, show: Callable[[Any], str] = str) -> str:
    """Return one side of a difference, where the value may be missing."""
    return "(none)" if value is None else show(value)


def percent(ratio: float | None, metric: MetricInfo) -> str | None:
    """Return a ratio of costs as the change in the metric itself, such as `+2.0%`."""
    if ratio is None:
        return None
    return f"{metric.change(ratio):+z.1%}"
