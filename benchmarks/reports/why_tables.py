"""This module builds the tables of `why`."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from rich.filesize import decimal

from benchmarks.explaining.result import Change, Count, Explanation, ProgramChange, Share
from benchmarks.explaining.wording import TimeUnit
from benchmarks.reports.blocks import Column, Row, Table, code, number
from benchmarks.reports.sentences import value_text
from benchmarks.text import figure

_PART = Column("of part", "unbroken")


def changes_table(heading: str, changes: Iterable[Change], unit: TimeUnit) -> Table:
    rows: list[Row] = []
    for change in changes:
        rows.append(
            {
                code(heading): _with_scope(change),
                _PART: change.part,
                number(f"baseline\n({unit.name})"): unit.number(change.baseline_s),
                number(f"variant\n({unit.name})"): unit.number(change.variant_s),
                number(f"change\n({unit.name})"): unit.number(change.change_s, "+"),
                number("95% interval"): unit.interval(change.ci95),
                Column("", "unbroken"): "stands out" if change.stands_out else None,
            }
        )
    return Table.of(rows)


def shares_table(heading: str, shares: Iterable[Share], step_s: float) -> Table:
    unit = TimeUnit.suiting(step_s)
    rows: list[Row] = []
    for share in shares:
        rows.append(
            {
                code(heading): _with_scope(share),
                _PART: share.part,
                number(f"{unit.name} a step"): unit.number(share.seconds),
                number("share"): f"{share.seconds / step_s:.1%}" if step_s else None,
            }
        )
    return Table.of(rows)


def categories_table(categories: Mapping[str, float]) -> Table:
    rows = [[name, figure(seconds)] for name, seconds in categories.items()]
    return Table([code("category"), number("self time in the whole profile,\nover all devices (s)")], rows)


def program_table(program: ProgramChange) -> Table:
    rows = []
    for collective in program.collectives:
        rows.append(_count_row(collective.count))
        rows.append(_count_row(collective.bytes, decimal))
        rows.append(_count_row(collective.asynchronous))
    rows += [_count_row(program.fusions), _count_row(program.matmuls), _count_row(program.recomputed_ops)]
    if program.peak_memory_bytes:
        rows.append(_count_row(program.peak_memory_bytes, decimal, "peak memory"))
    for space in program.other_memory_bytes:
        rows.append(_count_row(space, decimal, f"memory in {space.name}"))
    return Table([Column(f"one run of {program.name}"), number("baseline"), number("variant"), number("change")], rows)


def flags_table(explanation: Explanation) -> Table:
    rows = [[flag.what, value_text(flag.baseline), value_text(flag.variant)] for flag in explanation.flags]
    return Table([Column("flag that differs"), code("baseline"), code("variant")], rows)


def _with_scope(row: Change | Share) -> str:
    """A column of its own for the scope would leave too little room for either name."""
    return f"{row.name}\n  in {row.scope}" if row.scope else row.name


def _count_row(count: Count, show: Callable[[int], str] = "{:,}".format, name: str = "") -> Sequence[str | None]:
    change = count.variant - count.baseline
    sign = "+" if change > 0 else "-"
    return [name or count.name, show(count.baseline), show(count.variant), sign + show(abs(change)) if change else None]
