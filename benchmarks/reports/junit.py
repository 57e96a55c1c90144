"""This module exports runs as JUnit XML, with a suite for each run and a case for each trial."""

from collections.abc import Iterable
from datetime import UTC, datetime
from xml.etree import ElementTree

from benchmarks.measure.objectives import trial_name
from benchmarks.reports.sentences import verdict_sentence
from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult
from benchmarks.store.records import Summary
from benchmarks.store.runs import StoredRun
from benchmarks.text import printable

TRIAL_FIGURES = (
    "steps",
    "step_time_s",
    "tokens_per_s_per_chip",
    "tflops_per_chip",
    "mfu",
    "time_to_first_step_s",
    "loss",
    "restarts",
    "preemptions",
    "goodput",
)
"""The fields of a trial's summary that every export holds."""
_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def as_junit(runs: Iterable[StoredRun]) -> str:
    root = ElementTree.Element("testsuites", name="slicebench")
    for run in runs:
        root.append(_suite(result_of(run)))
    for element in (root, *root):
        for attribute, tag in _COUNTED_TAGS.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    for element in root.iter():
        if element.text:
            element.text = printable(element.text)
        element.attrib = {name: printable(value) for name, value in element.attrib.items()}
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _suite(result: RunResult) -> ElementTree.Element:
    """Return a suite that has a failure exactly when the run's exit status is 1."""
    timestamp = datetime.fromtimestamp(result.created, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    suite = ElementTree.Element("testsuite", name=result.run, timestamp=timestamp)
    verdicts = []
    for variant in result.variants:
        for trial in variant.trials:
            suite.append(_case(result, trial))
        if variant.vs_baseline:
            verdicts.append(verdict_sentence(variant.name, variant.vs_baseline))
    if not result.ok and suite.find("*/failure") is None:
        case = ElementTree.SubElement(suite, "testcase", classname=result.recipe, name="outcome", time="0")
        ElementTree.SubElement(case, "failure", message=" ".join(result.answer) or f"The run is {result.state}.")
    output = ElementTree.SubElement(suite, "system-out")
    output.text = "\n".join([*result.answer, *verdicts, *result.notes])
    return suite


def _case(result: RunResult, trial: Summary) -> ElementTree.Element:
    seconds = f"{trial.elapsed_s:.3f}"
    case = ElementTree.Element("testcase", classname=result.recipe, name=trial_name(trial), time=seconds)
    message = trial.cause.message if trial.cause else trial.state
    if trial.state == "succeeded":
        properties = ElementTree.SubElement(case, "properties")
        figures = trial.model_dump(include=set(TRIAL_FIGURES), exclude_none=True)
        for name, value in figures.items():
            ElementTree.SubElement(properties, "property", name=name, value=str(value))
    elif not trial.is_finished or trial.state == "cancelled" or result.ok:
        # An experiment may reach its answer through trials that fail.
        ElementTree.SubElement(case, "skipped", message=message)
    else:
        failure = ElementTree.SubElement(case, "failure", type=trial.state, message=message)
        failure.text = "\n".join(trial.log_tail)
    return case
