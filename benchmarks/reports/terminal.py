"""This module draws blocks as text on standard output. It leaves out charts and links."""

import json
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence

import click

from benchmarks.reports.blocks import Block, Chart, Code, Column, Heading, Links, Notes, Table, number
from benchmarks.reports.short_reports import result_blocks
from benchmarks.runs.result import RunResult
from benchmarks.text import printable

_COLOUR_BY_CELL = {"faster": "green", "slower": "red", "failed": "red", "inconclusive": "yellow"}
_WIDTH_OF_A_PIPE = 10_000


def print_result(result: RunResult, as_json: bool) -> None:
    """Print a run's result, for a person or as JSON."""
    if as_json:
        click.echo(json.dumps(result.as_json(), indent=2))
    else:
        print_blocks(result_blocks(result))


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print the blocks with a blank line between them. An empty block takes no room."""
    is_first = True
    for block in blocks:
        lines = _lines_of(block)
        if not lines:
            continue
        if not is_first:
            click.echo()
        click.echo("\n".join(lines))
        is_first = False


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], numbers: Iterable[str] = ()) -> None:
    """Print one table. `numbers` holds the headers of the columns that are aligned right."""
    number_headers = set(numbers)
    columns = [number(header) if header in number_headers else Column(header) for header in headers]
    text_rows = []
    for row in rows:
        text_rows.append([None if cell is None else str(cell) for cell in row])
    click.echo("\n".join(_table_lines(Table(columns, text_rows))))


def print_lines(lines: Iterable[str]) -> None:
    """Print the lines without any control codes that they hold."""
    for line in lines:
        click.echo(printable(line))


def _lines_of(block: Block) -> list[str]:
    if isinstance(block, Chart | Links):
        return []
    if isinstance(block, Table):
        return _table_lines(block) if block.rows else []
    if isinstance(block, Notes):
        return [printable(line) for line in _note_lines(block)]
    if isinstance(block, Code | Heading):
        return [printable(block.text)]
    return [printable(block)]


def _note_lines(block: Notes) -> Iterator[str]:
    for note in block.notes:
        yield note.text
        for detail in note.details:
            yield f"  {detail}"
        for line in note.log_lines:
            yield f"  | {line}"


def _table_lines(table: Table) -> list[str]:
    if not sys.stdout.isatty():
        return _drawn(table, _WIDTH_OF_A_PIPE)
    if table.second_half is None:
        return _drawn(table, None)
    unfolded = _drawn(table, _WIDTH_OF_A_PIPE)
    if max(len(click.unstyle(line)) for line in unfolded) <= shutil.get_terminal_size().columns:
        return unfolded
    lines = []
    for half in table.halves():
        lines += ["", *_drawn(half, None)]
    return lines[1:]


def _drawn(table: Table, width: int | None) -> list[str]:
    """A cell that is too wide is folded, and never cut. With no width given, it is the terminal's."""
    import rich.box
    import rich.console
    import rich.table
    from rich.text import Text

    table = table.filled()
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column in table.columns:
        header = Text(printable(column.header))  # It may hold a variant's name or a unit.
        drawn.add_column(header, justify="right" if column.kind == "number" else "left", overflow="fold")
    for row in table.rows:
        cells = [printable(cell or "") for cell in row]
        drawn.add_row(*(Text(cell, style=_COLOUR_BY_CELL.get(cell, "")) for cell in cells))
    console = rich.console.Console(width=width)
    with console.capture() as captured:
        console.print(drawn)
    return [line.rstrip() for line in captured.get().splitlines()]
