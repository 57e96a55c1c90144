"""This module exports runs as CSV and as JSON Lines, and lists the formats of `slicebench export`."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from benchmarks.measure.chip_hours import chip_hours
from benchmarks.reports.caveats import caveats_of
from benchmarks.reports.junit import TRIAL_FIGURES, as_junit
from benchmarks.reports.run_summary import variant_framework
from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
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
# Users' programs count on the places of the released columns, so a new one goes at the end.
_LATER_COLUMNS = (
    "caveats",
    "hint",
    "loss_departs",
    "compare_by",
    "better",
    "mean_step_time_s",
    "metrics",
    "units",
    "ratio_to_best",
    "could_be_best",
    "cause_kind",
    "earlier_tries",
    "run_state",
    "chip_hours",
    "owner",
    "compile_cache",
)
COLUMNS = (*_RUN_COLUMNS, *_VARIANT_COLUMNS, *_TRIAL_COLUMNS, *_COMPARISON_COLUMNS, *_LATER_COLUMNS)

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
            row = shared | _trial_cells(trial, stored_variants[variant.name])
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
        "run_state": result.state,
        "owner": result.owner,
        "variant": variant.name,
        "caveats": [caveat.model_dump() for caveat in caveats_of(variant)],
        "compare_by": stored.settings.compare_by,
        "better": stored.settings.compared_metric.better,
        "framework": variant_framework(stored),
        **variant.model_dump(mode="json", include={"settings", "accelerator", "chips", "image", "flags"}),
        **stored.settings.model_dump(include={"trainer", "model", "slices"}),
    }
    comparison = variant.vs_baseline
    if comparison:
        cells |= comparison.model_dump(include={"baseline", "ratio", "verdict", "hint", "loss_departs"})
        cells["ci95_low"], cells["ci95_high"] = comparison.ci95
    for ranked in result.ranking:
        if ranked.variant == variant.name:
            cells |= ranked.model_dump(include={"ratio_to_best", "could_be_best"})
    return cells


def _trial_cells(trial: Summary, stored: Variant) -> dict[str, Any]:
    cells = trial.model_dump(include={*TRIAL_FIGURES, "round", "mean_step_time_s", "metrics", "compile_cache"})
    cells["units"] = {name: stored.settings.metric_info(name).unit for name in trial.metrics}
    cells["chip_hours"] = chip_hours(trial, stored.chips)
    cells["earlier_tries"] = [_outcome_cells(earlier) for earlier in trial.earlier_tries]
    return cells | _outcome_cells(trial)


def _outcome_cells(trial: Summary) -> dict[str, Any]:
    if trial.cause is None:
        return {"state": trial.state, "cause": None, "cause_kind": None}
    return {"state": trial.state, "cause": trial.cause.message, "cause_kind": trial.cause.kind}


def _csv_cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    # A spreadsheet takes a cell that starts with an apostrophe as text, and not as a formula.
    return _FORMULA.sub(r"\1'", printable(value))
