"""Read the published runs that the constants are calibrated on. Each row of published_runs.csv names its source."""

import csv
from dataclasses import dataclass
from pathlib import Path

from benchmarks.cost_model.training import Training
from benchmarks.estimates.csv_rows import read_table

TABLE = Path(__file__).with_name("published_runs.csv")


@dataclass(frozen=True)
class PublishedRun:
    id: str
    framework: str
    training: Training
    step_time_s: float
    fully_described: bool
    """The source gives the microbatch and the recomputation, so neither was guessed."""
    is_newer: bool
    """The run is one of those with newer chips, formats and lengths, whose error is also reported apart."""


def published_runs() -> list[PublishedRun]:
    """Return each run's training, with the step time that its source measured."""
    text = TABLE.read_text(encoding="utf-8")
    runs = []
    for row, cells in zip(read_table(text), csv.DictReader(text.splitlines()), strict=True):
        fully_described = bool(cells["microbatch"] and cells["remat"])
        step_time_s = float(cells["measured_s"])
        is_newer = cells["set"] == "newer"
        runs.append(PublishedRun(row.id, cells["framework"], row.training, step_time_s, fully_described, is_newer))
    return runs
