"""Estimate each row of a CSV file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.cost_model import EstimateError, estimate
from benchmarks.errors import InputError
from benchmarks.estimates.csv_rows import BadRow, read_rows
from benchmarks.estimates.recipes import MOST_PROBLEMS
from benchmarks.estimates.record import Estimated
from benchmarks.spec.files import read_text
from benchmarks.spec.keys.estimates import OnPaper
from benchmarks.text import counted


@dataclass(frozen=True)
class EstimatedTable:
    file: Path
    rows: tuple[Estimated | BadRow, ...]

    @property
    def estimates(self) -> list[Estimated]:
        return [row for row in self.rows if isinstance(row, Estimated)]

    def problems(self) -> list[str]:
        """Return a sentence for each of the first wrong rows, and then a count of the others."""
        errors = [row.error for row in self.rows if isinstance(row, BadRow)]
        problems = [f"{self.file}: {error}." for error in errors[:MOST_PROBLEMS]]
        if len(errors) > MOST_PROBLEMS:
            problems.append(f"{self.file}: and {counted(len(errors) - MOST_PROBLEMS, 'more row')}.")
        return problems

    def as_json(self) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = []
        for row in self.rows:
            if isinstance(row, BadRow):
                entries.append({"id": row.id, "step_time_s": None, "memory_gib": None, "error": row.error})
            else:
                entries.append({"id": row.name, **row.model_dump(mode="json", exclude={"name", "settings"})})
        return entries


def estimate_table(file: Path, tokens: float | None, price: float | None) -> EstimatedTable:
    """Return the estimate of each row. A wrong row becomes a BadRow, and the other rows are still estimated."""
    try:
        table = read_rows(read_text(file))
    except EstimateError as error:
        raise InputError(f"{file}: {error}.") from None
    paper = OnPaper.model_construct(tokens=tokens, price=price)
    rows: list[Estimated | BadRow] = []
    for row in table:
        if isinstance(row, BadRow):
            rows.append(row)
        else:
            rows.append(Estimated.of(row.id, {}, estimate(row.training), paper))
    return EstimatedTable(file, tuple(rows))
