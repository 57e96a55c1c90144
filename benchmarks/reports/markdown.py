"""This module draws a report as Markdown for a pull request. It leaves out charts."""

import re
from collections.abc import Iterable, Iterator

from benchmarks.reports.blocks import Block, Code, Column, Heading, LinkGroup, Links, Notes, Report, Table
from benchmarks.text import counted, printable

MOST_CHARACTERS = 65_000
"""GitHub refuses a comment of more than 65,536."""
_MOST_ROWS = 50
_MOST_LINKS = 50
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])|^(?:[-+](?= )|#)")
# GitHub acts on mentions, references to issues, links and emoji even after a backslash.
_ACTIVE_TEXT = re.compile(r"(?<!\w)@(?=\w)|#(?=\d)|:(?=//|\w+:)|(?<=www)\.")


def as_markdown(report: Report) -> str:
    """Return the report as Markdown that fits in a comment on GitHub."""
    kept = []
    room = MOST_CHARACTERS
    for paragraph in _paragraphs(report):
        if len(paragraph) < room:
            kept.append(paragraph)
        else:
            kept.append("(Too long for a comment. The HTML report has it.)")
        room -= len(kept[-1]) + len("\n\n")
    return "\n\n".join(kept) + "\n"


def _paragraphs(report: Report) -> Iterator[str]:
    yield f"### {_text(report.answer)}"
    if report.details:
        yield _text(" ".join(report.details))
    for caution in report.cautions:
        yield f"> {_text(caution)}"
    facts = [f"{name}: {value}" for name, value in {"Run": report.run, **report.facts}.items() if value]
    yield f"<sub>{_text(' · '.join(facts))}</sub>"
    for section in report.sections:
        paragraphs: list[str] = []
        for block in section.blocks:
            paragraphs.extend(_block(block))
        if paragraphs:
            yield f"#### {section.title}"
            yield from paragraphs


def _block(block: Block) -> Iterator[str]:
    if isinstance(block, str):
        yield _text(block)
    elif isinstance(block, Heading):
        yield f"**{_text(block.text)}**"
    elif isinstance(block, Code):
        yield _code_block(block.text)
    elif isinstance(block, Notes):
        for note in block.notes:
            yield _text(note.text)
            if note.details:
                yield "\n".join(f"- {_text(detail)}" for detail in note.details)
            if note.log_lines:
                yield _code_block("\n".join(note.log_lines))
    elif isinstance(block, Links):
        yield _links(block)
    elif isinstance(block, Table):
        yield _table(block.filled())
        if len(block.rows) > _MOST_ROWS:
            yield f"And {len(block.rows) - _MOST_ROWS} more rows."


def _links(block: Links) -> str:
    """Return as many groups as fit. The open ones get their room first."""
    chosen = set()
    room = _MOST_LINKS
    for position, group in sorted(enumerate(block.groups), key=lambda numbered: not numbered[1].is_open):
        if room > 0:
            chosen.add(position)
            room -= len(group.links)
    lines: list[str] = []
    for position in sorted(chosen):
        lines.extend(_link_lines(block.groups[position]))
    if len(chosen) < len(block.groups):
        lines.append(f"- And {counted(len(block.groups) - len(chosen), 'more trial')}. The HTML report has them.")
    return "\n".join(lines)


def _link_lines(group: LinkGroup) -> Iterator[str]:
    yield f"- {_text(group.title)}, in {_text(group.folder)}"
    for link in group.links:
        shown = f"[{_text(link.text)}]({link.url})" if link.url else _text(link.text)
        yield f"  - {shown} ({_text(link.detail)})"
    if group.left_out:
        yield f"  - And {group.left_out} more."


def _table(table: Table) -> str:
    lines = [
        _table_line(_text(column.header) for column in table.columns),
        _table_line("--:" if column.kind == "number" else "---" for column in table.columns),
    ]
    for row in table.rows[:_MOST_ROWS]:
        lines.append(_table_line(map(_cell, table.columns, row)))
    return "\n".join(lines)


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(column: Column, text: str | None) -> str:
    if not text:
        return ""
    if column.kind != "code":
        return _text(text)
    lines = [line for line in printable(text).splitlines() if line.strip()]
    return "<br>".join(map(_code_in_a_cell, lines))


def _text(text: str) -> str:
    """Return the text on one line, such that GitHub shows it as it is and does not act on it."""
    one_line = " ".join(printable(text).split())
    escaped = _MARKUP.sub(r"\\\g<0>", one_line)
    return _ACTIVE_TEXT.sub(r"\g<0>&#8203;", escaped)  # That is a space of no width.


def _code_in_a_cell(line: str) -> str:
    line = line.replace("|", r"\|")
    if "`" not in line:
        return f"`{line}`"
    fence = _fence(line, shortest=1)
    return f"{fence} {line} {fence}"


def _code_block(text: str) -> str:
    text = printable(text)
    fence = _fence(text, shortest=3)
    return f"{fence}text\n{text}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    longest_in_text = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_in_text + 1)
