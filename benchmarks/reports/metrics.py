"""This module shows the variants' metrics, each with its unit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from benchmarks.reports.blocks import Column, Row, Table, number
from benchmarks.runs.result import VariantResult
from benchmarks.spec.keys.metrics import LABEL_SEPARATOR, MetricInfo
from benchmarks.text import figure

_MOST_VARIANTS_ACROSS = 6


def metric_rows(variants: Sequence[VariantResult], compared: MetricInfo) -> list[Row]:
    """Return cells for the compared metric, and then for each other that has no label."""
    figures = compared_figures(variants, compared.name)
    compared_column = number(heading(compared.name, compared.unit))
    rows = []
    for variant in variants:
        row: Row = {compared_column: _metric_figure(compared.name, figures.get(variant.name))}
        for name, value in variant.metrics.items():
            if name != compared.name and LABEL_SEPARATOR not in name:
                row[number(heading(name, variant.units.get(name, "")))] = _metric_figure(name, value)
        rows.append(row)
    return rows


def compared_figures(variants: Sequence[VariantResult], name: str) -> dict[str, float]:
    """Return the metric's figure for each variant that has one.

    As in a verdict, a metric with labels has the geometric mean over those labels that all these variants share.
    """
    figures = {variant.name: variant.metrics[name] for variant in variants if name in variant.metrics}
    if figures:
        return figures
    keys = {f"{name}{LABEL_SEPARATOR}{label}" for label in _labels_by_metric(variants).get(name, ())}
    having = [variant for variant in variants if variant.metrics.keys() & keys]
    shared_keys = keys.intersection(*(variant.metrics for variant in having))
    for variant in having:
        values = [variant.metrics[key] for key in shared_keys]
        if values and min(values) > 0:
            figures[variant.name] = geometric_mean(values)
    return figures


def heading(name: str, unit: str) -> str:
    return f"{name}\n({unit})" if unit else name


def metric_text(metric: MetricInfo, value: float) -> str:
    """Return a value with its unit, with the digits that a table gives it."""
    return f"{_metric_figure(metric.name, value)} {metric.unit}".rstrip()


def _metric_figure(name: str, value: float | None) -> str | None:
    if name == "goodput" and value is not None:
        return f"{value:.1%}"
    return figure(value)


def has_labels(name: str, variants: Sequence[VariantResult]) -> bool:
    """Return whether the metric's figure is a mean over several labels."""
    if any(name in variant.metrics for variant in variants):
        return False
    return len(_labels_by_metric(variants).get(name, ())) > 1


def label_tables(variants: Sequence[VariantResult]) -> Iterator[Table]:
    """Yield a table for each metric with labels. It has a row for each label, and a column for each variant."""
    for name, labels in _labels_by_metric(variants).items():
        keys = {label: f"{name}{LABEL_SEPARATOR}{label}" for label in labels}
        having = [variant for variant in variants if variant.metrics.keys() & keys.values()]
        for start in range(0, len(having), _MOST_VARIANTS_ACROSS):
            yield _label_table(name, keys, having[start : start + _MOST_VARIANTS_ACROSS])


def _label_table(name: str, keys: dict[str, str], variants: Sequence[VariantResult]) -> Table:
    columns = [Column(name)]
    for variant in variants:
        unit = next(variant.units.get(key, "") for key in keys.values() if key in variant.metrics)
        columns.append(number(heading(variant.name, unit)))
    rows = []
    for label, key in keys.items():
        figures = [figure(variant.metrics.get(key)) for variant in variants]
        rows.append([label, *figures])
    return Table(columns, rows)


def _labels_by_metric(variants: Sequence[VariantResult]) -> dict[str, list[str]]:
    """Return each metric's labels, in the order in which they were first logged."""
    keys: dict[str, float] = {}
    for variant in variants:
        keys |= variant.metrics
    labels: defaultdict[str, list[str]] = defaultdict(list)
    for key in keys:
        name, separator, label = key.partition(LABEL_SEPARATOR)
        if separator:
            labels[name].append(label)
    return labels
