"""Runs as CSV, JSON Lines and JUnit."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any
from xml.etree import ElementTree

from benchmarks.reports.run_summary import variant_framework
from benchmarks.reports.sentences import verdict_sentence
from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.store.records import Summary
from benchmarks.store.runs import StoredRun
from benchmarks.text import printable

_FIGURES = ("steps", "step_time_s", "tokens_per_s_per_chip", "tflops_per_chip", "mfu", "time_to_first_step_s", "loss")
_FIGURES_OF_HEALTH = ("restarts", "preemptions", "goodput")
COLUMNS = (
    *("run", "recipe", "created", "variant", "settings", "trainer", "model", "framework", "accelerator", "slices"),
    *("chips", "image", "flags", "round", "state", *_FIGURES, *_FIGURES_OF_HEALTH, "cause", "baseline", "ratio"),
    *("ci95_low", "ci95_high", "verdict"),
)
# Where a semicolon or a tab is the separator, a spreadsheet starts a cell after it.
_FORMULA = re.compile(r"(^|[;\t])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])", re.MULTILINE)


def trial_rows(run: StoredRun) -> Iterator[dict[str, Any]]:
    """One for each trial. The comparison is its variant's."""
    result, variants = result_of(run), run.variants()
    for variant in result.variants:
        versus, stored = variant.vs_baseline, variants.get(variant.name)
        if stored is None:  # an experiment's next, not yet begun
            continue
        shared = {
            "run": result.run,
            "recipe": result.recipe,
            "created": _utc(result.created),
            "variant": variant.name,
            "framework": variant_framework(stored),
            **variant.model_dump(mode="json", include={"settings", "accelerator", "chips", "image", "flags"}),
            **stored.settings.model_dump(include={"trainer", "model", "slices"}),
        }
        if versus:
            shared |= versus.model_dump(include={"baseline", "ratio", "verdict"})
            shared["ci95_low"], shared["ci95_high"] = versus.ci95
        for trial in variant.trials:
            row = {**shared, **trial.model_dump(include={"round", "state", *_FIGURES, *_FIGURES_OF_HEALTH})}
            row["cause"] = trial.cause and trial.cause.message
            yield {column: row.get(column) for column in COLUMNS}


def as_csv(runs: Iterable[StoredRun]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(map(_cell, row.values()) for run in runs for row in trial_rows(run))
    return text.getvalue()


def as_json_lines(runs: Iterable[StoredRun]) -> str:
    return "".join(json.dumps(row) + "\n" for run in runs for row in trial_rows(run))


def as_junit(runs: Iterable[StoredRun]) -> str:
    root = ElementTree.Element("testsuites", name="slicebench")
    root.extend([_suite(result_of(run)) for run in runs])
    for element in (root, *root):
        counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in counted.items()}
    for element in root.iter():
        element.text = element.text and printable(element.text)
        element.attrib = {name: printable(value) for name, value in element.attrib.items()}
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


FORMATS: Mapping[str, Callable[[Iterable[StoredRun]], str]] = {"csv": as_csv, "jsonl": as_json_lines, "junit": as_junit}


def _cell(value: Any) -> Any:
    """A spreadsheet takes a cell that starts with an apostrophe as text."""
    if isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False)
    return _FORMULA.sub(r"\1'", printable(value)) if isinstance(value, str) else value


def _suite(result: RunResult) -> ElementTree.Element:
    """It has a failure just when the run's exit status is 1."""
    suite = ElementTree.Element("testsuite", name=result.run, timestamp=_utc(result.created).removesuffix("Z"))
    suite.extend([_case(result, variant, trial) for variant in result.variants for trial in variant.trials])
    if not result.ok and suite.find("*/failure") is None:
        case = ElementTree.SubElement(suite, "testcase", classname=result.recipe, name="outcome", time="0")
        ElementTree.SubElement(case, "failure", message=" ".join(result.answer) or f"The run is {result.state}.")
    verdicts = (verdict_sentence(it.name, it.vs_baseline) for it in result.variants if it.vs_baseline)
    ElementTree.SubElement(suite, "system-out").text = "\n".join([*result.answer, *verdicts, *result.notes])
    return suite


def _case(result: RunResult, variant: VariantResult, trial: Summary) -> ElementTree.Element:
    name = f"{variant.name}, round {trial.round}"
    case = ElementTree.Element("testcase", classname=result.recipe, name=name, time=f"{trial.elapsed_s:.3f}")
    message = trial.cause.message if trial.cause else trial.state
    if trial.state == "succeeded":
        properties = ElementTree.SubElement(case, "properties")
        for figure, value in trial.model_dump(include={*_FIGURES, *_FIGURES_OF_HEALTH}, exclude_none=True).items():
            ElementTree.SubElement(properties, "property", name=figure, value=str(value))
    elif not trial.is_finished or trial.state == "cancelled" or result.ok:
        # An experiment may reach its answer through trials that fail.
        ElementTree.SubElement(case, "skipped", message=message)
    else:
        ElementTree.SubElement(case, "failure", type=trial.state, message=message).text = "\n".join(trial.log_tail)
    return case


def _utc(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
