"""This module builds the tables of the variants' figures and verdicts, for every format."""

from collections.abc import Iterator, Sequence

from benchmarks.experiments.wording import TOO_WIDE, interval_text, is_chip_time
from benchmarks.reports.blocks import Column, Row, Table, number
from benchmarks.reports.caveats import caveats_of, has_succeeded
from benchmarks.reports.failures import failed_tries_before
from benchmarks.reports.metrics import has_labels, metric_rows
from benchmarks.reports.sentences import how_to_read, percent
from benchmarks.runs.result import VariantResult
from benchmarks.spec.keys.metrics import MetricInfo
from benchmarks.store.records import Summary
from benchmarks.text import figure
from benchmarks.verdicts.caveats import kinds_of
from benchmarks.verdicts.compare import Comparison
from benchmarks.verdicts.intervals import UNBOUNDED_RATIO

VARIANT = Column("variant")
MEDIAN_STEP_TIME = number("median\nstep (s)")
MEAN_STEP_TIME = number("mean\nstep (s)")
TOKENS = number("tokens/s\n/chip")
CACHE_HITS = number("compile\ncache hits")
_RATIO = number("ratio")
INTERVAL = Column("95% interval", "unbroken")
VERDICT = Column("verdict", "verdict")
CAVEATS = Column("caveats")
_GAP_WORTH_SHOWING = 0.01


def change_column(metric: MetricInfo) -> Column:
    return number("change in\nchip time" if is_chip_time(metric) else f"change in\n{metric.name}")


def mean_tells_more(figures: VariantResult | Summary) -> bool:
    """Return whether the mean step time is far enough from the median to be shown beside it."""
    if not (figures.mean_step_time_s and figures.step_time_s):
        return False
    return abs(figures.mean_step_time_s / figures.step_time_s - 1) >= _GAP_WORTH_SHOWING


def caveats_cell(variant: VariantResult) -> str:
    """Return the kinds of the variant's caveats. One that never succeeded has no figures to doubt."""
    if not has_succeeded(variant):
        return ""
    return ", ".join(kinds_of(caveats_of(variant)))


def variants_with_ratios(variants: Sequence[VariantResult], metric: MetricInfo) -> Table:
    """Return a row for each variant, with its figures and its ratio to its baseline."""
    rows = _figure_rows(variants, metric)
    for variant, row in zip(variants, rows, strict=True):
        row |= _ratio_cells(variant.vs_baseline)
        row[VERDICT] = _verdict(variant)
        row[CAVEATS] = caveats_cell(variant)
    return Table.of(rows, second_half=_RATIO)


def variants_with_changes(variants: Sequence[VariantResult], metric: MetricInfo) -> Table:
    """Return the same rows for a report, whose sentences and charts give each ratio as a change in percent."""
    baselines = {variant.vs_baseline.baseline for variant in variants if variant.vs_baseline}
    rows = _figure_rows(variants, metric)
    for variant, row in zip(variants, rows, strict=True):
        comparison = variant.vs_baseline
        row[change_column(metric)] = percent(comparison.ratio, comparison.metric) if comparison else None
        row[INTERVAL] = interval_text(comparison.ci95, comparison.metric) if comparison else None
        row[VERDICT] = _verdict(variant)
        if row[VERDICT] is None and variant.name in baselines:
            row[VERDICT] = "baseline"
        row[CAVEATS] = caveats_cell(variant)
        if comparison and len(baselines) > 1:
            row[Column("against")] = comparison.baseline
    return Table.of(rows)


def run_comparison_table(variants: Sequence[VariantResult], metric: MetricInfo) -> Table:
    """Return a row for each variant that has a counterpart in another run."""
    rows = []
    for variant, measures in zip(variants, _measure_rows(variants, metric), strict=True):
        comparison = variant.vs_baseline
        if comparison:
            rows.append(
                {
                    VARIANT: variant.name,
                    Column("baseline"): comparison.baseline,
                    **measures,
                    **_throughput_cells(variant),
                    CACHE_HITS: _cache_hits(variant),
                    **_ratio_cells(comparison),
                    VERDICT: comparison.verdict,
                    CAVEATS: caveats_cell(variant),
                }
            )
    return Table.of(rows, second_half=_RATIO)


def legend(variants: Sequence[VariantResult], metric: MetricInfo, has_ratios: bool) -> Iterator[str]:
    """Yield the sentences that a reader of the variants' table needs, if there are any."""
    has_verdicts = any(variant.vs_baseline and variant.vs_baseline.ratio for variant in variants)
    if has_verdicts:
        yield from how_to_read(metric, has_ratios)
    if has_labels(metric.name, variants):
        yield f"The figure for {metric.name} is the geometric mean over its labels."
    if is_chip_time(metric) and any(map(mean_tells_more, variants)):
        yield "The mean step counts stalls, saves and slow steps, which the median hides. Verdicts go by the mean."


def estimates_table(variants: Sequence[VariantResult]) -> Table:
    """Return the measured step time beside the estimated ones, for each variant that has an estimate."""
    rows = []
    for variant in variants:
        if not variant.expected_step_time_s:
            continue
        range_ends = [str(figure(seconds, 3)) for seconds in variant.expected_step_time_range_s or ()]
        rows.append(
            {
                VARIANT: variant.name,
                MEDIAN_STEP_TIME: figure(variant.step_time_s),
                number("expected (s)"): figure(variant.expected_step_time_s, 3),
                number("range (s)"): " to ".join(range_ends),
                number("measured\n/expected"): _quotient(variant.step_time_s, variant.expected_step_time_s),
                number("ideal (s)"): figure(variant.ideal_step_time_s, 3),
                number("measured\n/ideal"): _quotient(variant.step_time_s, variant.ideal_step_time_s),
            }
        )
    return Table.of(rows)


def _figure_rows(variants: Sequence[VariantResult], metric: MetricInfo) -> list[Row]:
    rows = []
    for variant, measures in zip(variants, _measure_rows(variants, metric), strict=True):
        failed_before = sum(len(failed_tries_before(trial)) for trial in variant.trials)
        rows.append(
            {
                VARIANT: variant.name,
                number("trials"): f"{_succeeded(variant)}/{len(variant.trials)}",
                number("earlier\nfailures"): str(failed_before) if failed_before else None,
                **measures,
                **_throughput_cells(variant),
                number("time to first\nstep (s)"): _time_to_first_step(variant),
                CACHE_HITS: _cache_hits(variant),
            }
        )
    return rows


def _throughput_cells(variant: VariantResult) -> Row:
    return {
        TOKENS: figure(variant.tokens_per_s_per_chip),
        number("TFLOP/s\n/chip"): figure(variant.tflops_per_chip, 3),
        number("MFU"): f"{variant.mfu:.1%}" if variant.mfu else None,
    }


def _time_to_first_step(variant: VariantResult) -> str | None:
    if "first_step" in variant.metrics:
        return None  # It is the compared metric, which has a column of its own.
    return figure(variant.time_to_first_step_s, 2)


def _cache_hits(variant: VariantResult) -> str | None:
    """Return how many of the trials behind the variant's figures hit the compile cache, if any log tells."""
    outcomes = [trial.compile_cache for trial in variant.trials if trial.state == "succeeded"]
    if not any(outcomes):
        return None
    cell = f"{outcomes.count('hit')}/{len(outcomes)}"
    if None in outcomes:
        cell += f", {outcomes.count(None)} unknown"
    return cell


def _measure_rows(variants: Sequence[VariantResult], metric: MetricInfo) -> list[Row]:
    """Return each variant's metrics and step times. All rows have the same columns, so that those keep their place."""
    shows_mean = any(map(mean_tells_more, variants))
    all_cells = metric_rows(variants, metric)
    empty_cells: Row = dict.fromkeys(Table.of(all_cells).columns)
    rows = []
    for variant, cells in zip(variants, all_cells, strict=True):
        row = empty_cells | cells
        row[MEDIAN_STEP_TIME] = figure(variant.step_time_s)
        row[MEAN_STEP_TIME] = figure(variant.mean_step_time_s) if shows_mean else None
        rows.append(row)
    return rows


def _ratio_cells(comparison: Comparison | None) -> Row:
    ratio = None
    bounds = None
    if comparison:
        ratio = figure(comparison.ratio)
        low, high = comparison.ci95
        if low and high:
            bounds = _bounds_text(low, high)
    return {_RATIO: ratio, INTERVAL: bounds}


def _bounds_text(low: float, high: float) -> str:
    has_lower_bound = low > 1 / UNBOUNDED_RATIO
    has_upper_bound = high < UNBOUNDED_RATIO
    if has_lower_bound and has_upper_bound:
        return f"{figure(low)} to {figure(high)}"
    if has_lower_bound:
        return f"{figure(low)} or more"
    if has_upper_bound:
        return f"{figure(high)} or less"
    return TOO_WIDE


def _verdict(variant: VariantResult) -> str | None:
    """Return the verdict or, if no trial has succeeded, the state of the first trial."""
    if variant.trials and not _succeeded(variant):
        return variant.trials[0].state
    comparison = variant.vs_baseline
    if comparison is None:
        return None
    if comparison.loss_departs:
        return f"{comparison.verdict}, loss departs"
    return comparison.verdict


def _succeeded(variant: VariantResult) -> int:
    return sum(trial.state == "succeeded" for trial in variant.trials)


def _quotient(measured_s: float | None, estimated_s: float | None) -> str | None:
    if measured_s and estimated_s:
        return figure(measured_s / estimated_s, 3)
    return None
