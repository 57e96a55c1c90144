"""This module exports runs as CSV and as JSON Lines, and lists the formats of `slicebench export`."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from benchmarks.reports.junit import TRIAL_FIGURES, as_junit
from benchmarks.reports.run_summary import variant_framework
from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.spec.variant import Variant
from benchmarks.store.runs import StoredRun
from benchmarks.text import printable

_RUN_COLUMNS = ("run", "recipe", "created")
_VARIANT_COLUMNS = (
    "variant",
    "settings",
    "trainer",
    "model",
    "framework",
    "accelerator",
    "slices",
    "chips",
    "image",
    "flags",
)
_TRIAL_COLUMNS = ("round", "state", *TRIAL_FIGURES, "cause")
_COMPARISON_COLUMNS = ("baseline", "ratio", "ci95_low", "ci95_high", "verdict")
COLUMNS = (*_RUN_COLUMNS, *_VARIANT_COLUMNS, *_TRIAL_COLUMNS, *_COMPARISON_COLUMNS)

# Where a semicolon or a tab is the separator, a spreadsheet starts a cell after it.
_FORMULA = re.compile(r"(^|[;\t])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])", re.MULTILINE)


def trial_rows(run: StoredRun) -> Iterator[dict[str, Any]]:
    """Yield a row for each trial. The comparison in a row is that of the trial's variant."""
    result = result_of(run)
    stored_variants = run.variants()
    for variant in result.variants:
        if variant.name not in stored_variants:
            continue  # An experiment will run it next, and has not begun.
        shared = _shared_cells(result, variant, stored_variants[variant.name])
        for trial in variant.trials:
            row = shared | trial.model_dump(include={"round", "state", *TRIAL_FIGURES})
            if trial.cause:
                row["cause"] = trial.cause.message
            yield {column: row.get(column) for column in COLUMNS}


def as_csv(runs: Iterable[StoredRun]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for run in runs:
        for row in trial_rows(run):
            writer.writerow(map(_csv_cell, row.values()))
    return text.getvalue()


def as_json_lines(runs: Iterable[StoredRun]) -> str:
    lines = []
    for run in runs:
        for row in trial_rows(run):
            lines.append(json.dumps(row) + "\n")
    return "".join(lines)


FORMATS: Mapping[str, Callable[[Iterable[StoredRun]], str]] = {"csv": as_csv, "jsonl": as_json_lines, "junit": as_junit}


def _shared_cells(result: RunResult, variant: VariantResult, stored: Variant) -> dict[str, Any]:
    """Return the cells that are the same for all trials of a variant."""
    cells = {
        "run": result.run,
        "recipe": result.recipe,
        "created": datetime.fromtimestamp(result.created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "variant": variant.name,
        "framework": variant_framework(stored),
        **variant.model_dump(mode="json", include={"settings", "accelerator", "chips", "image", "flags"}),
        **stored.settings.model_dump(include={"trainer", "model", "slices"}),
    }
    comparison = variant.vs_baseline
    if comparison:
        cells |= comparison.model_dump(include={"baseline", "ratio", "verdict"})
        cells["ci95_low"], cells["ci95_high"] = comparison.ci95
    return cells


def _csv_cell(value: Any) -> Any:
    if isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    # A spreadsheet takes a cell that starts with an apostrophe as text, and not as a formula.
    return _FORMULA.sub(r"\1'", printable(value))
