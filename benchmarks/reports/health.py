"""This module builds the part of a report on a soak: its timeline, badput, objectives and disruptions."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from statistics import median

from benchmarks.measure.objectives import Objective, is_watched, ranked_badput, span, trial_name, wall_time_s
from benchmarks.reports import charts
from benchmarks.reports.blocks import Block, Chart, Column, Row, Table, number
from benchmarks.reports.tables import VERDICT
from benchmarks.runs.result import RunResult
from benchmarks.spec.variant import Variant
from benchmarks.store.records import BADPUT_NAMES, Summary
from benchmarks.text import figure

_MOST_TIMELINES = 8
_TRIAL = Column("trial")


def timelines(result: RunResult, variants: Mapping[str, Variant]) -> Iterator[Block]:
    """Yield the chart and the tables on a soak's trials, and on any other trial that was long or interrupted."""
    trials = []
    for variant in result.variants:
        for trial in variant.trials:
            if trial.timeline and is_watched(trial, variants[trial.variant].settings):
                trials.append(trial)
    if not trials:
        return
    yield _chart(trials[:_MOST_TIMELINES])
    tables = (
        [_health_row(trial) for trial in trials],
        list(_objective_rows(result)),
        list(_badput_rows(trials)),
        list(_disruption_rows(trials)),
    )
    for rows in tables:
        if len(trials) == 1:
            for row in rows:
                del row[_TRIAL]
        if rows:
            yield Table.of(rows)


def objectives_in(result: RunResult) -> list[Objective]:
    """Return the objectives of the run's finished trials."""
    return [Objective(**fields) for fields in result.findings.get("objectives", ())]


def _chart(trials: Sequence[Summary]) -> Chart:
    kinds: set[str] = set()
    for trial in trials:
        kinds.update(stretch.kind for stretch in trial.timeline)
    key = {BADPUT_NAMES.get(kind, kind): colour for kind, colour in charts.SPANS.items() if kind in kinds}
    caption = "Where the time went."
    if any(trial.disruptions for trial in trials):
        caption += " A triangle marks a disruption."
    return Chart(caption, partial(charts.timelines, trials=trials), key)


def _health_row(trial: Summary) -> Row:
    percentiles = trial.step_time_percentiles_s
    return {
        _TRIAL: trial_name(trial),
        number("goodput"): None if trial.goodput is None else f"{trial.goodput:.1%}",
        number("steps"): _count(trial.steps),
        number("repeated"): _count(trial.repeated_steps),
        number("restarts"): _count(trial.restarts),
        number("preemptions"): _count(trial.preemptions),
        number("stalls"): _count(trial.stalls),
        number("median recovery"): span(median(trial.recoveries_s)) if trial.recoveries_s else None,
        number("p50 (s)"): figure(percentiles.get("p50")),
        number("p90 (s)"): figure(percentiles.get("p90")),
        number("p99 (s)"): figure(percentiles.get("p99")),
        number("drift"): None if trial.step_time_drift is None else f"{trial.step_time_drift:+.1%}",
    }


def _objective_rows(result: RunResult) -> Iterator[Row]:
    for objective in objectives_in(result):
        if objective.limit is not None:
            yield {
                _TRIAL: trial_name(objective),
                Column("objective"): objective.name,
                number("limit"): f"{objective.limit:g}",
                number("value"): objective.value_text,
                VERDICT: "met" if objective.met else "missed",
            }


def _badput_rows(trials: Sequence[Summary]) -> Iterator[Row]:
    for trial in trials:
        for cause, seconds in ranked_badput(trial):
            if seconds <= 0:
                continue
            share = seconds / (wall_time_s(trial) or seconds)
            yield {
                _TRIAL: trial_name(trial),
                Column("badput"): cause,
                number("time"): span(seconds),
                number("share"): f"{share:.1%}",
            }


def _disruption_rows(trials: Sequence[Summary]) -> Iterator[Row]:
    for trial in trials:
        for disruption in trial.disruptions:
            recovery_s = disruption.recovered_after_s
            yield {
                _TRIAL: trial_name(trial),
                Column("disruption"): disruption.method,
                Column("role"): disruption.role,
                number("at step"): _count(disruption.step),
                number("resumed from"): _count(disruption.resumed_from),
                number("recovered after"): None if recovery_s is None else span(recovery_s),
                Column("problem"): disruption.problem,
            }


def _count(value: int | None) -> str | None:
    return None if value is None else f"{value:,}"
