"""This module builds the part of a report that follows the compared figure along the axis `slices`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from benchmarks.experiments.wording import is_chip_time
from benchmarks.planning.matrix import cell_name
from benchmarks.reports import charts
from benchmarks.reports.blocks import Block, Chart, Column, Row, Table, number
from benchmarks.reports.metrics import compared_figures, heading
from benchmarks.reports.tables import MEAN_STEP_TIME, MEDIAN_STEP_TIME, TOKENS
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.text import figure

_Figures = Mapping[str, float | None]


def scaling(result: RunResult) -> Iterator[Block]:
    """Yield a chart and a table, if some measured variants differ only in their slices."""
    measured = [variant for variant in result.variants if variant.step_time_s or variant.metrics]
    column, figures = _figures(result, measured)
    series = _series_along_slices(result, [variant for variant in measured if figures.get(variant.name)])
    if not series:
        return

    lines = []
    rows: list[Row] = []
    for name, by_slices in series.items():
        line: dict[int, float] = {}
        for slices, variant in by_slices.items():
            value = figures[variant.name]
            assert value
            line[slices] = value
            at_fewest_slices = line[min(line)]
            rows.append(
                {
                    Column(""): name,
                    number("slices"): str(slices),
                    number("chips"): f"{variant.chips:,}",
                    column: figure(value),
                    number("efficiency"): f"{value / at_fewest_slices:.1%}" if column == TOKENS else None,
                }
            )
        lines.append(line)

    if column == TOKENS:
        caption = "A level line is perfect scaling."
    elif is_chip_time(result.metric):
        caption = "Tokens are unknown, so efficiency is too."
    else:
        caption = f"{result.metric.better.title()} is better."
    key = dict(zip(series, charts.SERIES, strict=False))
    yield Chart(caption, partial(charts.scaling, lines=lines[: len(key)], unit=column.header), key)
    yield Table.of(rows)


def _figures(result: RunResult, variants: Sequence[VariantResult]) -> tuple[Column, _Figures]:
    """Return the column of the figure to follow, and each variant's value of it."""
    metric = result.metric
    if not is_chip_time(metric):
        column = number(heading(metric.name, metric.unit))
        return column, compared_figures(variants, metric.name)
    if all(variant.tokens_per_s_per_chip for variant in variants):
        return TOKENS, {variant.name: variant.tokens_per_s_per_chip for variant in variants}
    if all(variant.mean_step_time_s for variant in variants):
        return MEAN_STEP_TIME, {variant.name: variant.mean_step_time_s for variant in variants}
    return MEDIAN_STEP_TIME, {variant.name: variant.step_time_s for variant in variants}


def _series_along_slices(result: RunResult, variants: Sequence[VariantResult]) -> dict[str, dict[int, VariantResult]]:
    """Return each group of two or more of the variants that differ only in their slices, in rising order."""
    groups: defaultdict[str, dict[int, VariantResult]] = defaultdict(dict)
    for variant in variants:
        other_axes = dict(variant.settings)
        slices = other_axes.pop("slices", None)
        if not isinstance(slices, int):
            continue
        name = cell_name(other_axes) or result.recipe
        if variant.stand_in:
            name += " (stand-in)"
        groups[name][slices] = variant
    return {name: dict(sorted(group.items())) for name, group in groups.items() if len(group) > 1}
