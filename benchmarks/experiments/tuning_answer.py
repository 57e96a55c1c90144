"""Put the end of a tuning into words."""

from collections.abc import Sequence
from typing import Any

from benchmarks.experiments.best_point import PassedOver
from benchmarks.experiments.wording import caveat_statements, caveats_as_json, interval_text, is_chip_time, metric_text
from benchmarks.loop.conclusion import Conclusion, Statement
from benchmarks.spec.variant import Variant
from benchmarks.text import counted
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compare import Comparison

_MOST_PASSED_OVER_NAMED = 5


def change_text(comparison: Comparison) -> str:
    """Return what the confirmation measured, as the words that follow the point's name."""
    metric = comparison.metric
    verb = "takes" if is_chip_time(metric) else "gives"
    change = metric.change(comparison.ratio or 1)
    interval = interval_text(comparison.ci95, metric)
    return f"{verb} {change:+.1%} {metric_text(metric)} on fresh trials (95% interval {interval})"


def no_gain(text: str, findings: dict[str, Any], *, ok: bool) -> Conclusion:
    return Conclusion(ok=ok, statements=(Statement(text=text),), summary=(text,), findings=findings)


def gain(text: str, winner: Variant, comparison: Comparison, findings: dict[str, Any]) -> Conclusion:
    choices = tuple(f"{name}: {_value_text(value)}" for name, value in winner.axes.items())
    statements = [Statement(text=text, items=choices)]
    summary = [text]
    summary += [f"{choice}." for choice in choices]
    if comparison.loss_departs:
        caution = "Its loss departs from the baseline's. Make sure that this is expected before you use it."
        statements.append(Statement(text=caution))
        summary.append(caution)
    return Conclusion(ok=True, statements=tuple(statements), summary=tuple(summary), findings=findings)


def with_doubts(conclusion: Conclusion, caveats: Sequence[Caveat], passed_over: Sequence[PassedOver]) -> Conclusion:
    """Return the conclusion with the confirmation's caveats, and with the points that were passed over."""
    statements = [*conclusion.statements, *caveat_statements(caveats)]
    summary = list(conclusion.summary)
    if passed_over:
        text = f"The search passed over {counted(len(passed_over), 'point')} that seemed better"
        items = [_why_passed_over(point) for point in passed_over[:_MOST_PASSED_OVER_NAMED]]
        if len(passed_over) > len(items):
            items.append("--json lists the others.")
        statements.append(Statement(text=f"{text}:", items=tuple(items)))
        summary += [f"{text}.", *items]

    entries = []
    for variant, reasons in passed_over:
        entries.append({"variant": variant.name, "settings": variant.axes, "caveats": caveats_as_json(reasons)})
    findings = {**conclusion.findings, "caveats": caveats_as_json(caveats), "passed_over": entries}
    return Conclusion(ok=conclusion.ok, statements=tuple(statements), summary=tuple(summary), findings=findings)


def _why_passed_over(point: PassedOver) -> str:
    reason = " ".join(caveat.message for caveat in point.caveats) or "Its loss departs from that of other points."
    return f"{point.variant.name}: {reason}"


def _value_text(value: Any) -> str:
    if value is None:
        return "left out"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def with_budget_note(conclusion: Conclusion) -> Conclusion:
    """Return the answer of a search that its chip-hours ended."""
    text = (
        "The search stopped at its budget of chip-hours with points left to try, so this is only the best answer so "
        "far. To search further, start a new tuning with a larger --chip-hours."
    )
    changes = {"statements": (*conclusion.statements, Statement(text=text)), "is_cut_by_budget": True}
    return conclusion.model_copy(update=changes)
