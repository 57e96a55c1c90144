"""This module exports runs as JUnit XML, with a suite for each run and a case for each trial."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from xml.etree import ElementTree

from benchmarks.measure.objectives import trial_name
from benchmarks.reports.caveats import answer_lines, doubted_variants, every_caveat_line
from benchmarks.reports.failures import failed_tries_before
from benchmarks.reports.ranking import has_ranking_to_show, ranking_sentence
from benchmarks.reports.sentences import verdict_sentence
from benchmarks.reports.tables import caveats_cell
from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult, VariantResult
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
    """Return a suite that has a failure exactly when the run is not `ok`, or has not finished."""
    timestamp = datetime.fromtimestamp(result.created, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    suite = ElementTree.Element("testsuite", name=result.run, timestamp=timestamp)
    for variant in result.variants:
        for trial in variant.trials:
            suite.append(_case(result, variant, trial))
    if result.state != "finished":
        _add_failed_outcome(suite, result, f"The run is {result.state}, so its result is not whole.")
    elif not result.ok and suite.find("*/failure") is None:
        _add_failed_outcome(suite, result, " ".join(result.answer) or "The run failed.")
    output = ElementTree.SubElement(suite, "system-out")
    output.text = "\n".join(_output_lines(result))
    return suite


def _add_failed_outcome(suite: ElementTree.Element, result: RunResult, message: str) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname=result.recipe, name="outcome", time="0")
    ElementTree.SubElement(case, "failure", message=message)


def _output_lines(result: RunResult) -> Iterator[str]:
    yield from answer_lines(result)
    for variant in result.variants:
        if variant.vs_baseline:
            yield f"{verdict_sentence(variant.name, variant.vs_baseline)} {variant.vs_baseline.hint or ''}".rstrip()
    yield from every_caveat_line(doubted_variants(result))
    if has_ranking_to_show(result):
        yield ranking_sentence(result)
    yield from result.notes


def _case(result: RunResult, variant: VariantResult, trial: Summary) -> ElementTree.Element:
    seconds = f"{trial.elapsed_s:.3f}"
    case = ElementTree.Element("testcase", classname=result.recipe, name=trial_name(trial), time=seconds)
    if trial.state == "succeeded":
        properties = ElementTree.SubElement(case, "properties")
        for name, value in _properties(variant, trial).items():
            ElementTree.SubElement(properties, "property", name=name, value=str(value))
    elif not trial.is_finished or trial.state == "cancelled" or result.ok:
        # An experiment may reach its answer through trials that fail.
        ElementTree.SubElement(case, "skipped", message=_message(trial))
    else:
        failure = ElementTree.SubElement(case, "failure", type=trial.state, message=_message(trial))
        failure.text = "\n".join(trial.log_tail)

    # These are Maven Surefire's elements for a test that was run again. They do not count as failures.
    tag = "flakyFailure" if trial.state == "succeeded" else "rerunFailure"
    for earlier in failed_tries_before(trial):
        failure = ElementTree.SubElement(case, tag, type=earlier.state, message=_message(earlier))
        ElementTree.SubElement(failure, "stackTrace").text = "\n".join(earlier.log_tail)
    return case


def _properties(variant: VariantResult, trial: Summary) -> dict[str, object]:
    properties = trial.model_dump(include={*TRIAL_FIGURES, "mean_step_time_s", "compile_cache"}, exclude_none=True)
    for name, value in trial.metrics.items():
        properties[f"metrics.{name}"] = value
        if variant.units.get(name):
            properties[f"units.{name}"] = variant.units[name]
    if variant.vs_baseline:
        properties["verdict"] = variant.vs_baseline.verdict
    if caveats_cell(variant):
        properties["caveats"] = caveats_cell(variant)
    return properties


def _message(trial: Summary) -> str:
    return trial.cause.message if trial.cause else trial.state
