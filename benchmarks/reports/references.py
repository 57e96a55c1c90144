"""This module shows the published figures of a recipe's `reference` beside the measured ones."""

from collections.abc import Iterator, Sequence

from benchmarks.reports.blocks import Block, Column, Row, Table, number
from benchmarks.reports.tables import VARIANT
from benchmarks.runs.result import VariantResult
from benchmarks.text import figure

_WORDS = {
    "step_time_s": "median step (s)",
    "tokens_per_s_per_chip": "tokens/s/chip",
    "tflops_per_chip": "TFLOP/s/chip",
    "mfu": "MFU",
}


def reference_blocks(variants: Sequence[VariantResult]) -> Iterator[Block]:
    """Yield a table with a row for each published figure, if there is any."""
    rows: list[Row] = []
    for variant in variants:
        rows += _rows_of(variant)
    if rows:
        yield Table.of(rows)
        yield "A reference was measured elsewhere, and has no error bars. The difference from it is no verdict."


def _rows_of(variant: VariantResult) -> Iterator[Row]:
    reference = variant.reference
    if reference is None:
        return
    source = reference.source
    for name, words in _WORDS.items():
        published = getattr(reference, name)
        if published is None:
            continue
        yield {
            VARIANT: variant.name,
            Column("figure", "unbroken"): words,
            number("measured"): _figure_text(name, getattr(variant, name)) or "none",
            number("reference"): _figure_text(name, published),
            number("difference"): _difference_text(reference.difference.get(name)),
            Column("source"): source,
        }
        source = None  # Once for each variant is enough.


def _figure_text(name: str, value: float | None) -> str | None:
    if name == "mfu" and value is not None:
        return f"{value:.1%}"
    return figure(value)


def _difference_text(difference: float | None) -> str | None:
    if difference is None:
        return None
    return f"{difference:+.1%}"
