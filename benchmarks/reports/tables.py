"""This module builds the tables of the variants' figures and verdicts, for every format."""

from collections.abc import Sequence

from benchmarks.reports.blocks import Column, Row, Table, number
from benchmarks.reports.sentences import percent, percent_interval
from benchmarks.runs.result import VariantResult
from benchmarks.text import figure
from benchmarks.verdicts.compare import Comparison
from benchmarks.verdicts.intervals import UNBOUNDED_RATIO

VARIANT = Column("variant")
STEP_TIME = number("step (s)")
TOKENS = number("tokens/s\n/chip")
CHANGE = number("change")
INTERVAL = Column("95% interval", "unbroken")
VERDICT = Column("verdict", "verdict")


def variants_with_ratios(variants: Sequence[VariantResult]) -> Table:
    """Return a row for each variant, with its figures and its ratio to its baseline."""
    rows = []
    for variant in variants:
        row = _figure_cells(variant) | _ratio_cells(variant.vs_baseline)
        row[VERDICT] = _verdict(variant)
        rows.append(row)
    return Table.of(rows)


def variants_with_changes(variants: Sequence[VariantResult]) -> Table:
    """Return the same rows for a report, whose sentences and charts give each ratio as a change in percent."""
    baselines = {variant.vs_baseline.baseline for variant in variants if variant.vs_baseline}
    rows = []
    for variant in variants:
        comparison = variant.vs_baseline
        row = _figure_cells(variant)
        row[CHANGE] = percent(comparison.ratio) if comparison else None
        row[INTERVAL] = percent_interval(*comparison.ci95) if comparison else None
        row[VERDICT] = _verdict(variant)
        if row[VERDICT] is None and variant.name in baselines:
            row[VERDICT] = "baseline"
        if comparison and len(baselines) > 1:
            row[Column("against")] = comparison.baseline
        rows.append(row)
    return Table.of(rows)


def run_comparison_table(variants: Sequence[VariantResult]) -> Table:
    """Return a row for each variant that has a counterpart in another run."""
    rows = []
    for variant in variants:
        comparison = variant.vs_baseline
        if comparison:
            rows.append(
                {
                    VARIANT: variant.name,
                    Column("baseline"): comparison.baseline,
                    STEP_TIME: figure(variant.step_time_s),
                    **_ratio_cells(comparison),
                    VERDICT: comparison.verdict,
                }
            )
    return Table.of(rows)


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
                STEP_TIME: figure(variant.step_time_s),
                number("expected (s)"): figure(variant.expected_step_time_s, 3),
                number("range (s)"): " to ".join(range_ends),
                number("measured\n/expected"): _quotient(variant.step_time_s, variant.expected_step_time_s),
                number("ideal (s)"): figure(variant.ideal_step_time_s, 3),
                number("measured\n/ideal"): _quotient(variant.step_time_s, variant.ideal_step_time_s),
            }
        )
    return Table.of(rows)


def _figure_cells(variant: VariantResult) -> Row:
    return {
        VARIANT: variant.name,
        number("trials"): f"{_succeeded(variant)}/{len(variant.trials)}",
        STEP_TIME: figure(variant.step_time_s),
        TOKENS: figure(variant.tokens_per_s_per_chip),
        number("TFLOP/s\n/chip"): figure(variant.tflops_per_chip, 3),
        number("MFU"): f"{variant.mfu:.1%}" if variant.mfu else None,
        number("first\nstep (s)"): figure(variant.time_to_first_step_s, 2),
    }


def _ratio_cells(comparison: Comparison | None) -> Row:
    ratio = None
    bounds = None
    if comparison:
        ratio = figure(comparison.ratio)
        low, high = comparison.ci95
        if low and high:
            upper_bound = figure(high) if high < UNBOUNDED_RATIO else "any"
            bounds = f"{figure(low)} to {upper_bound}"
    return {number("ratio"): ratio, INTERVAL: bounds}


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
