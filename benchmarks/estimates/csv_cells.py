"""Read the cells of a table as a spreadsheet may have saved it."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from benchmarks.cost_model.errors import LARGEST_COUNT, EstimateError

_BLANKS = ("", "-", "n/a", "na", "nan", "null", "unknown")
_FLAGS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}


@dataclass(frozen=True)
class Cells:
    """The cells of one row. It holds only the columns that were asked for. A blank cell reads as None."""

    number: int
    """The row's number, as a spreadsheet counts rows."""
    texts: dict[str, str]
    delimiter: str

    def error(self, column: str | None, problem: object) -> EstimateError:
        """Return an error that names this row, and the column if one is given."""
        place = f"row {self.number}"
        if self.texts.get("id"):
            place += f" ({self.texts['id']})"
        if column:
            place += f", column {column}"
        return EstimateError(f"{place}: {problem}")

    def text(self, column: str) -> str | None:
        text = self.texts.get(column, "")
        return None if text.lower() in _BLANKS else text

    def decimal(self, column: str, *, whole: bool = False) -> float | None:
        """Return a number of 0 or more. With `whole`, a cell such as 2,048 is read as having a thousands separator."""
        text = self.text(column)
        if text is None:
            return None
        digits = self._without_thousands_separators(column, text, whole)
        if not re.fullmatch(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", digits):
            raise self.error(column, f"{text!r} is not a number of 0 or more; correct it or leave it blank")
        value = float(digits.replace(",", "."))
        if value > LARGEST_COUNT:
            raise self.error(column, f"{text!r} is too large; give at most {LARGEST_COUNT:,}")
        return value

    def count(self, column: str, minimum: int = 1) -> int | None:
        value = self.decimal(column, whole=True)
        if value is None:
            return None
        if value < minimum or not value.is_integer():
            raise self.error(column, f"{self.texts[column]!r} will not do; give a whole number of {minimum} or more")
        return int(value)

    def flag(self, column: str) -> bool | None:
        text = self.text(column)
        if text is None:
            return None
        if re.fullmatch(r"[01]([.,]0+)?", text):
            return text[0] == "1"
        if text.lower() not in _FLAGS:
            raise self.error(column, f"{text!r} is neither yes nor no; use 1 or 0")
        return _FLAGS[text.lower()]

    def _without_thousands_separators(self, column: str, text: str, whole: bool) -> str:
        digits = re.sub(r"(?<=\d)[\s_'](?=\d{3}(\D|$))", "", text)
        # In a comma-separated file a point is always decimal. Otherwise 2,048 and 2.048 can each be read two ways.
        separators = "," if self.delimiter == "," else ",."
        if not re.fullmatch(rf"[1-9]\d{{0,2}}([{separators}])\d{{3}}(\1\d{{3}})*", digits):
            return digits
        groups = re.split("[,.]", digits)
        could_be_decimal = len(groups) == 2 and (groups[1] == "000" or not whole)
        if could_be_decimal:
            raise self.error(column, f"{text!r} can be read two ways; write it with no thousands separator")
        return "".join(groups)


def read_cells(text: str, columns: Collection[str]) -> Iterator[Cells]:
    """Return the rows below the header, which is the first row to name at least three of `columns`."""
    text = text.removeprefix("\ufeff")
    problem = f"found no header; give a row that names the columns, from {', '.join(columns)}"
    for delimiter in ",;\t":
        try:
            records = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            problem = f"the table cannot be read ({error}); save it as CSV"
            continue
        for number, record in enumerate(records, start=1):
            header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in record]
            if len(set(header).intersection(columns)) >= 3:
                return _rows(records[number:], number, header, columns, delimiter)
    raise EstimateError(problem)


def _rows(
    records: list[list[str]], header_number: int, header: list[str], columns: Collection[str], delimiter: str
) -> Iterator[Cells]:
    for name in columns:
        if header.count(name) > 1:
            raise EstimateError(f"row {header_number}, column {name}: named twice; remove one")
    for number, record in enumerate(records, header_number + 1):
        texts = {name: cell.strip() for name, cell in zip(header, record, strict=False) if name in columns}
        cells = Cells(number, texts, delimiter)
        if any(cell.strip() for cell in record[len(header) :]):
            raise cells.error(None, f"has more cells than the header; put quotes around any that holds {delimiter!r}")
        if any("\n" in cell or "\r" in cell for cell in texts.values()):
            raise EstimateError(f"row {number}: a cell runs over several lines; close its quotes")
        if any(texts.values()):
            yield cells
