"""This module puts a comparison into words."""

from collections.abc import Callable, Container
from typing import Any

from benchmarks.reports.blocks import Note
from benchmarks.verdicts.compare import Comparison, Difference
from benchmarks.verdicts.intervals import UNBOUNDED_RATIO

_MOST_DIFFERENCES = 12


def verdict_sentence(name: str, comparison: Comparison) -> str:
    """Return a sentence that gives a variant's verdict and can stand alone."""
    baseline = comparison.baseline
    if comparison.ratio is None:
        return f"{name} cannot be compared with {baseline}."
    if comparison.verdict == "inconclusive":
        return f"The trials cannot tell whether {name} is faster or slower than {baseline}."
    if comparison.verdict == "same":
        sentence = f"{name} is as fast as {baseline}"
    else:
        direction = "more" if comparison.ratio > 1 else "less"
        change = f"{abs(comparison.ratio - 1):.1%} {direction} chip time for the same work"
        sentence = f"{name} is {comparison.verdict} than {baseline}: {change}"
    if comparison.loss_departs:
        sentence += ", but its loss departs from the baseline's"
    return f"{sentence}."


def comparison_note(name: str, comparison: Comparison, axes: Container[str] = ()) -> Note:
    """Return a variant's verdict with all that differs from its baseline. Its name already shows the `axes`."""
    text = f"{name} against {comparison.baseline}"
    if comparison.ratio:
        text += f": {comparison.ratio - 1:+.1%} chip time for the same work"
    details = []
    if comparison.hint:
        details.append(comparison.hint)
    if comparison.loss_departs:
        details.append("Its loss departs from the baseline's, so the two may not compute the same thing.")
    differences = [difference for difference in comparison.differences if difference.what not in axes]
    for difference in differences[:_MOST_DIFFERENCES]:
        details.append(f"differs in {difference_text(difference)}")
    if len(differences) > _MOST_DIFFERENCES:
        details.append(f"and in {len(differences) - _MOST_DIFFERENCES} more ways, which --json lists")
    return Note(f"{text}, {comparison.verdict}.", details)


def difference_text(difference: Difference, show: Callable[[Any], str] = str) -> str:
    """Return what differs, with its value before and after. `show` turns a value into text."""
    return f"{difference.what}: {value_text(difference.baseline, show)} -> {value_text(difference.variant, show)}"


def value_text(value: object, show: Callable[[Any], str] = str) -> str:
    """Return one side of a difference, where the value may be missing."""
    return "(none)" if value is None else show(value)


def percent(ratio: float | None) -> str | None:
    """Return a ratio as a change, such as `+2.0%`."""
    if ratio is None:
        return None
    if ratio >= UNBOUNDED_RATIO:
        return "any"
    return f"{ratio - 1:+.1%}"


def percent_interval(low: float | None, high: float | None) -> str | None:
    """Return an interval of ratios as changes, if it is known."""
    if low and high:
        return f"{percent(low)} to {percent(high)}"
    return None
