"""This module chooses the blocks that `run`, `show` and `compare` print. None of them is a chart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from benchmarks.reports.artifacts import artifact_lines
from benchmarks.reports.blocks import Block, Note, Notes
from benchmarks.reports.caveats import answer_lines, caveat_lines, doubted_variants
from benchmarks.reports.failures import trouble
from benchmarks.reports.metrics import label_tables
from benchmarks.reports.ranking import has_ranking_to_show, is_a_race, ranking_sentence, ranking_table
from benchmarks.reports.references import reference_blocks
from benchmarks.reports.sentences import comparison_note, some_names
from benchmarks.reports.tables import estimates_table, legend, run_comparison_table, variants_with_ratios
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.runs.spending import cost_text, hours_text

if TYPE_CHECKING:
    from benchmarks.runs.compare_runs import RunComparison


def result_blocks(result: RunResult) -> Iterator[Block]:
    """Yield the blocks of a run's result. Some of them may be empty."""
    state = "stopped at its budget" if result.stopped_by_budget else result.state
    yield f"Run {result.run}: {state}"
    if any(variant.trials for variant in result.variants):
        yield variants_with_ratios(result.variants, result.metric)
        yield Notes.of(legend(result.variants, result.metric, has_ratios=True))
    yield from label_tables(result.variants)
    yield from reference_blocks(result.variants)
    yield estimates_table([variant for variant in result.variants if variant.step_time_s])
    yield Notes.of(answer_lines(result))
    screened = {effect.variant for effect in result.effects if effect.screened}
    yield _verdicts([variant for variant in result.variants if variant.name not in screened], names_show_axes=True)
    yield Notes.of(caveat_lines(doubted_variants(result)))
    yield from ranking_table(result)
    if has_ranking_to_show(result) and not is_a_race(result):
        yield ranking_sentence(result)
    yield from trouble(result)
    yield artifact_lines(result)
    yield Notes.of([*_spending(result), *result.notes])


def run_comparison_blocks(result: "RunComparison") -> Iterator[Block]:
    """Yield the blocks of a comparison between two runs."""
    metric = next(variant.vs_baseline.metric for variant in result.variants if variant.vs_baseline)
    yield f"Run {result.run} against {result.baseline_run}"
    yield run_comparison_table(result.variants, metric)
    yield Notes.of(legend(result.variants, metric, has_ratios=True))
    yield from label_tables(result.variants)
    yield from reference_blocks(result.variants)
    yield _verdicts(result.variants, names_show_axes=False)
    yield Notes.of(caveat_lines(result.variants))


def _spending(result: RunResult) -> Iterator[str]:
    if not result.chip_hours:
        return
    so_far = " so far" if result.state in ("running", "unfinished") else ""
    sentence = f"The run used {hours_text(result.chip_hours)} chip-hours{so_far}"
    if result.cost is not None:
        sentence += f", which cost {cost_text(result.cost)}"
    yield f"{sentence}."


def _verdicts(variants: Sequence[VariantResult], names_show_axes: bool) -> Notes:
    """Return a note on each verdict. A hint that several share is given once, after them all."""
    names_by_hint: defaultdict[str, list[str]] = defaultdict(list)
    for variant in variants:
        if variant.vs_baseline and variant.vs_baseline.hint:
            names_by_hint[variant.vs_baseline.hint].append(variant.name)
    shared_hints = [hint for hint, names in names_by_hint.items() if len(names) > 1]
    notes = []
    for variant in variants:
        if variant.vs_baseline:
            axes = variant.settings if names_show_axes else {}
            note = comparison_note(variant.name, variant.vs_baseline, axes)
            notes.append(replace(note, details=[detail for detail in note.details if detail not in shared_hints]))
    for hint in shared_hints:
        notes.append(Note(f"For {some_names(names_by_hint[hint])}: {hint}"))
    return Notes(notes)
