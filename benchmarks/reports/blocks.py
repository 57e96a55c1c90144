"""This module defines the blocks of content that the terminal, Markdown and the page all draw.

All text in a block is plain. Each format escapes it in its own way.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Self

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Column:
    header: str
    """Only the terminal keeps a line break in it."""
    kind: Literal["text", "unbroken", "number", "code", "verdict"] = "text"
    """A number is aligned right. The page does not wrap a number or unbroken text, and shows a verdict as a badge."""


def number(header: str) -> Column:
    """Return a column of numbers."""
    return Column(header, "number")


def code(header: str) -> Column:
    """Return a column of flags, settings or other text that is shown as code."""
    return Column(header, "code")


Row = dict[Column, str | None]


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[str | None]]
    second_half: Column | None = None
    """A terminal that is too narrow for the table starts a second one at this column."""

    @classmethod
    def of(cls, rows: Iterable[Row], second_half: Column | None = None) -> Self:
        """Return a table with the columns in the order in which the rows first name them. A row may lack some."""
        rows = list(rows)
        all_cells: Row = {}
        for row in rows:
            all_cells |= row
        columns = list(all_cells)
        return cls(columns, [list(map(row.get, columns)) for row in rows], second_half)

    def filled(self) -> "Table":
        """Return the table without the columns that are empty throughout."""
        kept = []
        for index in range(len(self.columns)):
            if any(row[index] for row in self.rows):
                kept.append(index)
        return self._with_only(kept)

    def halves(self) -> list["Table"]:
        """Return the halves that have something to show. Each begins with the first column."""
        if self.second_half is None:
            return [self]
        start = self.columns.index(self.second_half)
        first = self._with_only(range(start))
        second = self._with_only([0, *range(start, len(self.columns))])
        return [half for half in (first, second) if len(half.filled().columns) > 1]

    def _with_only(self, indexes: Sequence[int]) -> "Table":
        rows = []
        for row in self.rows:
            rows.append([row[index] for index in indexes])
        return Table([self.columns[index] for index in indexes], rows)


@dataclass(frozen=True)
class Note:
    """A note is a sentence, with the details and the lines of a log that belong to it."""

    text: str
    details: Sequence[str] = ()
    log_lines: Sequence[str] = ()


@dataclass(frozen=True)
class Notes:
    """These notes belong together, so the terminal puts no blank line between them."""

    notes: Sequence[Note]

    @classmethod
    def of(cls, lines: Iterable[str]) -> Self:
        return cls([Note(line) for line in lines])


@dataclass(frozen=True)
class Heading:
    """A sentence that answers a question. The blocks after it give the details."""

    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Chart:
    """A chart is drawn, and its steps are read, only by a format that shows it."""

    caption: str
    draw: Callable[["Figure"], None]
    key: Mapping[str, str] = field(default_factory=dict)
    """The colour of each label."""


@dataclass(frozen=True)
class Link:
    text: str
    url: str | None
    """It is percent-encoded. With None, the text is shown and leads nowhere."""
    detail: str


@dataclass(frozen=True)
class LinkGroup:
    """These links lead to files below one folder."""

    title: str
    folder: str
    links: Sequence[Link]
    left_out: int = 0
    """How many more files there are."""
    is_open: bool = True
    """If false, the page shows only the title until it is clicked, and Markdown leaves the group out first."""


@dataclass(frozen=True)
class Links:
    groups: Sequence[LinkGroup]


Block = str | Heading | Table | Notes | Code | Chart | Links


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Report:
    """A report holds all that is said about one run, in order."""

    recipe: str
    run: str
    ok: bool
    answer: str
    """One sentence that can stand alone."""
    details: Sequence[str]
    cautions: Sequence[str]
    facts: Mapping[str, str]
    sections: Sequence[Section]
    has_regressed: bool = False
