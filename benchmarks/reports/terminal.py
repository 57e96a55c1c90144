"""Results as text."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence

import click

from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.text import counted, figure, printable
from benchmarks.verdicts.compare import Comparison

_MOST_DIFFERENCES = 12
_TAIL_LINES = 10
_STYLES = {"faster": "green", "slower": "red", "failed": "red", "inconclusive": "yellow"}


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], numbers: Iterable[str] = ()) -> None:
    """Columns that are empty throughout are left out, and those in `numbers` are aligned right. No cell is ever cut."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    kept = [index for index in range(len(headers)) if any(row[index] for row in cells)]
    right = set(numbers)
    columns = (
        Column(Text(headers[i]), justify="right" if headers[i] in right else "left", overflow="fold") for i in kept
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for row in cells:
        table.add_row(*(Text(row[index], style=_STYLES.get(row[index], "")) for index in kept))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


def print_result(result: RunResult, as_json: bool) -> None:
    if as_json:
        return click.echo(json.dumps(result.as_json(), indent=2))
    print_lines([f"Run {result.run}: {result.state}"])
    figures = ("trials", "step (s)", "tokens/s\n/chip", "TFLOP/s\n/chip", "MFU", "first\nstep (s)", "ratio")
    if any(variant.trials for variant in result.variants):
        print_lines([""])
        print_table(("variant", *figures, "95% interval", "verdict"), map(_row, result.variants), figures)
    if estimated := [it for it in result.variants if it.step_time_s and it.expected_step_time_s]:
        print_lines([""])
        on_paper = ("step (s)", "expected (s)", "range (s)", "measured\n/expected", "ideal (s)", "measured\n/ideal")
        print_table(("variant", *on_paper), map(_row_against_estimate, estimated), on_paper)
    paragraphs = [
        result.answer,
        *(list(comparison_lines(it.name, it.vs_baseline, it.settings)) for it in result.variants if it.vs_baseline),
        *(list(_trouble(variant)) for variant in result.variants),
        result.notes,
    ]
    return print_lines(line for paragraph in paragraphs if paragraph for line in ("", *paragraph))


def interval_cells(comparison: Comparison) -> tuple[str | None, str | None, str]:
    low, high = comparison.ci95
    bounds = f"{figure(low)} to {figure(high, 4) if high < 1000 else 'any'}" if low and high else None
    return figure(comparison.ratio), bounds, comparison.verdict


def comparison_lines(name: str, comparison: Comparison, axes: Iterable[str] = ()) -> Iterator[str]:
    change = f": {comparison.ratio - 1:+.1%} chip time for the same work" if comparison.ratio else ""
    yield f"{name} against {comparison.baseline}{change}, {comparison.verdict}."
    if comparison.hint:
        yield f"  {comparison.hint}"
    if comparison.loss_departs:
        yield "  Its loss departs from the baseline's, so the two may not compute the same thing."
    others = [it for it in comparison.differences if it.what not in axes]
    for it in others[:_MOST_DIFFERENCES]:
        before, after = ("(none)" if value is None else value for value in (it.baseline, it.variant))
        yield f"  differs in {it.what}: {before} -> {after}"
    if len(others) > _MOST_DIFFERENCES:
        yield f"  and in {len(others) - _MOST_DIFFERENCES} more ways, which --json lists"


def _row(variant: VariantResult) -> Sequence[object]:
    succeeded = sum(trial.state == "succeeded" for trial in variant.trials)
    ratio, bounds, verdict = interval_cells(variant.vs_baseline) if variant.vs_baseline else (None, None, None)
    if not succeeded and variant.trials:
        verdict = variant.trials[0].state
    elif variant.vs_baseline and variant.vs_baseline.loss_departs:
        verdict = f"{verdict}, loss departs"
    return (
        variant.name,
        f"{succeeded}/{len(variant.trials)}",
        figure(variant.step_time_s),
        figure(variant.tokens_per_s_per_chip),
        figure(variant.tflops_per_chip, 3),
        variant.mfu and f"{variant.mfu:.1%}",
        figure(variant.time_to_first_step_s, 2),
        ratio,
        bounds,
        verdict,
    )


def _row_against_estimate(variant: VariantResult) -> Sequence[object]:
    measured, expected, ideal = variant.step_time_s, variant.expected_step_time_s, variant.ideal_step_time_s
    return (
        variant.name,
        figure(measured),
        figure(expected, 3),
        " to ".join(str(figure(seconds, 3)) for seconds in variant.expected_step_time_range_s or ()),
        measured and expected and figure(measured / expected, 3),
        figure(ideal, 3),
        measured and ideal and figure(measured / ideal, 3),
    )


def _trouble(variant: VariantResult) -> Iterator[str]:
    tails_shown = set()
    for trial in variant.trials:
        counts = [counted(n, what) for what, n in (("restart", trial.restarts), ("preemption", trial.preemptions)) if n]
        if trial.state == "cancelled" or not (trial.cause or counts):
            continue
        after = f" after {' and '.join(counts)}" if counts else ""
        yield f"{variant.name}, round {trial.round}: {trial.state}{after}. {trial.cause.message if trial.cause else ''}"
        if trial.cause and trial.state != "succeeded" and trial.cause.message not in tails_shown:
            tails_shown.add(trial.cause.message)
            yield from (f"  | {line[:300]}" for line in trial.log_tail[-_TAIL_LINES:])
