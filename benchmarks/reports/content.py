"""This module chooses the parts of a run's full report, and their order."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import PurePath

from benchmarks.reports import health, sections
from benchmarks.reports.artifacts import artifact_links
from benchmarks.reports.blocks import Block, Code, Column, Report, Section, Table, code
from benchmarks.reports.caveats import caveat_lines, doubted_variants, further_caveats, has_succeeded
from benchmarks.reports.failures import failures_by_cause
from benchmarks.reports.opening import opening_sentences
from benchmarks.reports.ranking import ranking_table
from benchmarks.reports.scaling import scaling
from benchmarks.reports.why_section import why_section
from benchmarks.runs.history import History, is_tracked
from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult
from benchmarks.runs.spending import cost_text, hours_text
from benchmarks.store.records import RunRecord
from benchmarks.store.runs import Store
from benchmarks.verdicts.trends import Trend

_PROGRAM_NAMES = ("slicebench", "slicebench.py")


def report_of(store: Store, run_id: str, whole_history: History | None = None) -> Report:
    """Return the report of a stored run. Its history is as it was when this run was the latest.

    A caller that makes many reports of one recipe passes its `whole_history`, so that it is read only once.
    """
    run = store.open(run_id)
    record = run.record
    variants = run.variants()
    result = result_of(run)
    trends = {}
    if is_tracked(record):
        past = whole_history.as_of(record) if whole_history else History(store, record.name, until=record)
        trends = past.trends

    parts = {
        "The effect of leaving each out": sections.effects(result, record.margin),
        "Timeline": health.timelines(result, variants),
        "Results": sections.results(result, record.margin),
        "Why": why_section(run, result),
        "Ranking": ranking_table(result),
        "Further caveats": further_caveats(doubted_variants(result)),
        "Failures": failures_by_cause(result),
        "Step times": sections.traces(run, result),
        "Scaling": scaling(result),
        "What differs": sections.differences(result, variants),
        "History": sections.history(trends, result),
        "Artifacts": artifact_links(result),
        "To reproduce": _reproduction(record, result),
    }
    all_sections = [Section(title, list(blocks)) for title, blocks in parts.items()]
    answer, *details = opening_sentences(result)
    regressions = list(_regressions(trends, result))
    return Report(
        recipe=record.name,
        run=record.id,
        ok=result.ok and not regressions,
        answer=answer,
        details=details,
        cautions=[*caveat_lines(doubted_variants(result)), *regressions, *result.notes],
        facts=_facts(record, result),
        sections=[section for section in all_sections if section.blocks],
        has_regressed=bool(regressions),
    )


def command_of(words: Sequence[str]) -> str:
    """Return the command that starts the run anew, given the words that followed `python`.

    The run's id is left out, since giving it again would resume the run.
    """
    kept = []
    previous = ""
    for word in words:
        gives_run_id = word == "--run-id" or previous == "--run-id" or word.startswith("--run-id=")
        if not gives_run_id:
            kept.append(word)
        previous = word
    # The program is the first word, or the second after `-m`.
    for position, word in enumerate(kept[:2]):
        if PurePath(word).name in _PROGRAM_NAMES:
            return shlex.join(["slicebench", *kept[position + 1 :]])
    return shlex.join(["python", *kept])


def _regressions(trends: Mapping[str, Trend], result: RunResult) -> Iterator[str]:
    for variant in result.variants:
        if has_succeeded(variant) and variant.name in trends:
            sentence = trends[variant.name].regression()
            if sentence:
                yield f"Regression: {sentence}"


def _facts(record: RunRecord, result: RunResult) -> dict[str, str]:
    trials = 0
    succeeded = 0
    for variant in result.variants:
        trials += len(variant.trials)
        succeeded += sum(trial.state == "succeeded" for trial in variant.trials)
    place = "one machine" if record.local else record.context
    if record.is_imported:
        place = "other machines, and imported from their logs"
    facts = {
        "Started": datetime.fromtimestamp(record.created, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "Accelerator": ", ".join(dict.fromkeys(variant.accelerator for variant in result.variants)),
        "Ran on": place or "a cluster",
        "Trials": f"{succeeded:,} of {trials:,} succeeded",
        "Chip-hours": hours_text(result.chip_hours),
    }
    cost = cost_text(result.cost)
    if cost:
        facts["Cost"] = cost
    return facts


def _reproduction(record: RunRecord, result: RunResult) -> Iterator[Block]:
    if record.command_line:
        yield Code(f"cd {shlex.quote(record.working_dir)}\n{command_of(record.command_line)}")
    software = [("slicebench", record.slicebench)]
    for variant in result.variants:
        for trial in variant.trials:
            software += trial.versions.items()
            software += [(f"{role} image", digest) for role, digest in trial.images.items()]
    yield Table([Column("software"), code("version")], list(dict.fromkeys(software)))
