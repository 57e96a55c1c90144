"""What a run's report says, in order."""

import re
import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import PurePath

from benchmarks.reports import health, sections
from benchmarks.reports.blocks import Block, Code, Report, Section, Table
from benchmarks.reports.sentences import answer_of
from benchmarks.runs.history import History, is_tracked
from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult
from benchmarks.store.records import RunRecord
from benchmarks.store.runs import Store
from benchmarks.text import figure


def report_of(store: Store, run_id: str) -> Report:
    run = store.open(run_id)
    record, result = run.record, result_of(run)
    past = History(store, record.name, until=record) if is_tracked(record) else None
    trends = [past.trends[it.name] for it in result.variants if it.step_time_s] if past else []
    regressions = [f"Regression: {sentence}" for trend in trends if (sentence := trend.regression())]
    parts = {
        "The effect of leaving each out": sections.ablation(result, record.margin),
        "Timeline": health.timelines(result, run.variants()),
        "Results": sections.results(result, record.margin),
        "Failures": health.failures(result),
        "Step times": sections.traces(run, result),
        "Scaling": sections.scaling(result),
        "What differs": sections.differences(result),
        "History": sections.history(past, result),
        "To reproduce": _reproduction(record, result),
    }
    answer, *details = answer_of(result, record.experiment.kind if record.experiment else None)
    return Report(
        recipe=record.name,
        run=record.id,
        ok=result.ok and not regressions,
        answer=answer,
        details=details,
        cautions=[*regressions, *result.notes],
        facts=_facts(record, result),
        sections=[Section(title, blocks) for title, part in parts.items() if (blocks := list(part))],
    )


def command_of(words: Sequence[str]) -> str:
    """From the words after `python`. The run's id is left out, since giving it again would resume the run."""
    kept = [word for word, before in zip(words, ["", *words], strict=False) if "--run-id" not in (word, before)]
    kept = [word for word in kept if not word.startswith("--run-id=")]
    start = next(
        (n for n, word in enumerate(kept[:2]) if re.fullmatch(r"slicebench(\.py)?", PurePath(word).name)), None
    )
    return shlex.join(["python", *kept] if start is None else ["slicebench", *kept[start + 1 :]])


def _facts(record: RunRecord, result: RunResult) -> dict[str, str]:
    trials = [(variant, trial) for variant in result.variants for trial in variant.trials]
    hours = sum(it.chips * trial.elapsed_s for it, trial in trials) / 3600
    return {
        "Started": datetime.fromtimestamp(record.created, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "Accelerator": ", ".join(dict.fromkeys(variant.accelerator for variant in result.variants)),
        "Ran on": "one machine" if record.local else record.context or "a cluster",
        "Trials": f"{sum(trial.state == 'succeeded' for _, trial in trials):,} of {len(trials):,} succeeded",
        "Chip-hours": (figure(hours, 3) or "") if hours >= 0.01 else "under 0.01",
    }


def _reproduction(record: RunRecord, result: RunResult) -> Iterator[Block]:
    if record.command_line:
        yield Code(f"cd {shlex.quote(record.working_dir)}\n{command_of(record.command_line)}")
    seen = {("slicebench", record.slicebench): None}
    for trial in (trial for variant in result.variants for trial in variant.trials):
        seen |= dict.fromkeys([*trial.versions.items(), *((f"{role} image", it) for role, it in trial.images.items())])
    yield Table(("software", "version"), list(seen), code=["version"])
