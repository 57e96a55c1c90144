"""This module builds the parts of a report on speed. A part yields nothing if the run does not call for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from benchmarks.experiments.wording import interval_text
from benchmarks.measure.outcomes import Key, begun_trials
from benchmarks.planning.matrix import label
from benchmarks.reports import charts
from benchmarks.reports.blocks import Block, Chart, Column, Row, Table, code, number
from benchmarks.reports.metrics import label_tables
from benchmarks.reports.references import reference_blocks
from benchmarks.reports.sentences import difference_text, percent, value_text
from benchmarks.reports.tables import (
    CAVEATS,
    INTERVAL,
    VARIANT,
    VERDICT,
    caveats_cell,
    change_column,
    estimates_table,
    legend,
    variants_with_changes,
)
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.spec.keys.metrics import MetricInfo
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.store.runs import StoredRun
from benchmarks.text import counted
from benchmarks.verdicts.trends import Trend

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_RATIOS = 40
_MOST_PANELS = 12
_MOST_TRACES_IN_A_PANEL = 5
_IN_VARIANTS = Column("in")


def results(result: RunResult, margin: float) -> Iterator[Block]:
    """Yield the variants' ratios and figures, and their estimates if there are any."""
    ratios = []
    for variant in result.variants:
        comparison = variant.vs_baseline
        if comparison and comparison.ratio:
            ratio = charts.Ratio(
                variant.name, comparison.ratio, comparison.ci95, comparison.verdict, bool(comparison.caveats)
            )
            ratios.append(ratio)
    if ratios and not result.effects:  # The part on the effects has the same chart.
        yield _ratio_chart(ratios, margin, result.metric)
    yield variants_with_changes(result.variants, result.metric)
    yield from legend(result.variants, result.metric, has_ratios=False)
    yield from label_tables(result.variants)
    yield from reference_blocks(result.variants)
    estimates = estimates_table(result.variants)
    if estimates.rows:
        yield estimates
        yield "The expected and ideal step times are estimates on paper, not measurements."


def effects(result: RunResult, margin: float) -> Iterator[Block]:
    """Yield the effect of each flag or bundle that the run left out."""
    has_several_baselines = len({effect.baseline for effect in result.effects}) > 1
    ratios = []
    rows: list[Row] = []
    caveats = {variant.name: caveats_cell(variant) for variant in result.variants}
    for effect in result.effects:
        if effect.ratio:
            has_caveats = bool(caveats[effect.variant])
            ratios.append(charts.Ratio(effect.variant, effect.ratio, effect.ci95, effect.verdict, has_caveats))
        rows.append(
            {
                code("without"): effect.left_out,
                Column("from"): effect.baseline if has_several_baselines else None,
                change_column(result.metric): percent(effect.ratio, result.metric),
                INTERVAL: interval_text(effect.ci95, result.metric),
                VERDICT: effect.outcome,
                CAVEATS: caveats[effect.variant],
                Column("note"): ", ".join(effect.cautions),
            }
        )
    if ratios:
        yield _ratio_chart(ratios, margin, result.metric)
    if rows:
        yield Table.of(rows)


def _ratio_chart(ratios: Sequence[charts.Ratio], margin: float, metric: MetricInfo) -> Chart:
    caption = (
        f"Bars are 95% intervals, corrected for the number of comparisons. The band is the ±{margin * 100:g}% margin."
    )
    if len(ratios) > _MOST_RATIOS:
        ratios = sorted(ratios, key=lambda row: -abs(row.ratio - 1))[:_MOST_RATIOS]
        caption += f" The {_MOST_RATIOS} largest differences are drawn."
    if any(row.has_caveats for row in ratios):
        caption += " A verdict with a star has caveats."
    return Chart(caption, partial(charts.ratios, rows=ratios, margin=margin, metric=metric))


def traces(run: StoredRun, result: RunResult) -> Iterator[Block]:
    """Yield the chart of the time that each step took."""
    with_steps = [variant for variant in result.variants if any(trial.steps for trial in variant.trials)]
    begun = begun_trials(run, run.variants())
    pruned = {key for key, trial in begun.items() if run.trial(trial.id).is_pruned()}
    if with_steps and pruned:
        yield f"The steps and logs of {counted(len(pruned), 'trial')} were pruned, so they are not drawn."
        with_steps = [variant for variant in with_steps if _trials_to_draw(variant, pruned)]
    if not with_steps:
        return
    caption = "A line for each trial; a triangle is above the scale. Where steps are many, a band holds them all."
    most_trials = max(len(variant.trials) for variant in result.variants)
    if len(with_steps) > _MOST_PANELS or most_trials > _MOST_TRACES_IN_A_PANEL:
        caption += f" At most {_MOST_PANELS} variants and {_MOST_TRACES_IN_A_PANEL} trials of each are drawn."
    key = {"timed steps": charts.BLUE, "steps left out: warm-up, ramp-up, profiled or on fewer slices": charts.AMBER}
    yield Chart(caption, partial(_draw_traces, run=run, variants=with_steps[:_MOST_PANELS], pruned=pruned), key)


def _trials_to_draw(variant: VariantResult, pruned: Collection[Key]) -> list[Summary]:
    with_steps = [trial for trial in variant.trials if trial.steps and (variant.name, trial.round) not in pruned]
    return with_steps[:_MOST_TRACES_IN_A_PANEL]


def _draw_traces(figure: "Figure", run: StoredRun, variants: Sequence[VariantResult], pruned: Collection[Key]) -> None:
    from benchmarks.reports.traces import Trace  # It needs NumPy, which only a drawn chart should load.

    begun = begun_trials(run, run.variants())
    by_variant: dict[str, list[Trace]] = {}
    for variant in variants:
        by_variant[variant.name] = []
        for summary in _trials_to_draw(variant, pruned):
            trial = begun[variant.name, summary.round]
            by_variant[variant.name].append(Trace.read(trial.variant, run.trial(trial.id), summary))
    charts.traces(figure, by_variant)


def differences(result: RunResult, variants: Mapping[str, Variant]) -> Iterator[Block]:
    """Yield the flags and the settings that are not the same in all variants."""
    flags = Table.of(_flag_rows(result))
    if flags.rows and not result.effects:  # Where flags were left out, the variants' names already say which.
        yield flags
    settings = Table.of(_setting_rows(result, variants.values()))
    if settings.rows:
        yield settings


def _flag_rows(result: RunResult) -> Iterator[Row]:
    all_names = [variant.name for variant in result.variants]
    names_by_flag: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for variant in result.variants:
        for role, flags in variant.flags.items():
            for flag in set(flags):
                names_by_flag[flag, role].append(variant.name)
    for (flag, role), names in sorted(names_by_flag.items()):
        if len(names) < len(all_names):
            yield {code("flag"): flag, Column("role"): role, _IN_VARIANTS: _some_of(names, all_names)}


def _some_of(names: Collection[str], all_names: Sequence[str]) -> str:
    """Return the names or, if that is shorter, the names that are not among them."""
    if len(names) <= len(all_names) / 2:
        return "; ".join(names)
    others = [name for name in all_names if name not in names]
    return f"all but {'; '.join(others)}"


def _setting_rows(result: RunResult, variants: Iterable[Variant]) -> Iterator[Row]:
    """Yield each difference from a baseline, apart from flags and the matrix's axes."""
    flag_facts: set[str] = set()
    for stored in variants:
        flag_facts.update(stored.flag_facts())
    names_by_difference: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for variant in result.variants:
        if variant.vs_baseline is None:
            continue
        for difference in variant.vs_baseline.differences:
            if difference.what not in variant.settings and difference.what not in flag_facts:
                before = value_text(difference.baseline, label)
                after = value_text(difference.variant, label)
                names_by_difference[difference.what, before, after].append(variant.name)
    for (what, before, after), names in names_by_difference.items():
        yield {code("setting"): what, code("baseline"): before, code("variant"): after, _IN_VARIANTS: "; ".join(names)}


def history(all_trends: Mapping[str, Trend], result: RunResult) -> Iterator[Block]:
    """Yield the costs of the run's variants in earlier runs, and where they shifted."""
    names = {variant.name for variant in result.variants}
    trends = [trend for name, trend in all_trends.items() if name in names and len(trend.points) > 1]
    if not trends:
        return
    trends.sort(key=lambda trend: len(trend.levels) == 1)  # Those with a shift come first.
    caption = f"The {result.metric.words} in each run up to this one, against the first level. Dates are in UTC."
    key = {"a run": charts.BLUE, "a level": charts.INK}
    yield Chart(caption, partial(charts.history, trends=trends[:_MOST_PANELS]), key)

    rows: list[Row] = []
    for trend in trends:
        for point in trend.change_points():
            changes = [difference_text(difference, label) for difference in point.differences]
            rows.append(
                {
                    Column("run", "unbroken"): point.run,
                    VARIANT: point.variant if len(names) > 1 else None,
                    number("shift"): percent(point.ratio, trend.rule.metric),
                    code("what differed"): "\n".join(changes) or "nothing that is recorded",
                }
            )
    yield Table.of(rows) if rows else "There has been no lasting shift."
    for trend in trends:
        yield from trend.notes()
