"""This module chooses the blocks that `run`, `show` and `compare` print. None of them is a chart."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from benchmarks.reports.blocks import Block, Note, Notes
from benchmarks.reports.failures import trouble_by_trial
from benchmarks.reports.sentences import comparison_note
from benchmarks.reports.tables import estimates_table, run_comparison_table, variants_with_ratios
from benchmarks.runs.result import RunResult

if TYPE_CHECKING:
    from benchmarks.runs.compare_runs import RunComparison


def result_blocks(result: RunResult) -> Iterator[Block]:
    """Yield the blocks of a run's result. Some of them may be empty."""
    yield f"Run {result.run}: {result.state}"
    if any(variant.trials for variant in result.variants):
        yield variants_with_ratios(result.variants)
    yield estimates_table([variant for variant in result.variants if variant.step_time_s])
    yield Notes([Note(line) for line in result.answer])
    for variant in result.variants:
        if variant.vs_baseline:
            yield Notes([comparison_note(variant.name, variant.vs_baseline, axes=variant.settings)])
    for variant in result.variants:
        yield trouble_by_trial(variant)
    yield Notes([Note(text) for text in result.notes])


def run_comparison_blocks(result: "RunComparison") -> Iterator[Block]:
    """Yield the blocks of a comparison between two runs."""
    yield f"Run {result.run} against {result.baseline_run}"
    yield run_comparison_table(result.variants)
    for variant in result.variants:
        if variant.vs_baseline:
            yield Notes([comparison_note(variant.name, variant.vs_baseline)])
