"""The parts of a report on what went wrong: a soak's timeline and badput, and failures."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import median

from benchmarks.measure.objectives import is_watched, span
from benchmarks.reports import charts
from benchmarks.reports.blocks import Block, Chart, Code, Table
from benchmarks.reports.sentences import has_failed
from benchmarks.runs.result import RunResult
from benchmarks.spec.variant import Variant
from benchmarks.store.records import BADPUT_NAMES, Summary
from benchmarks.text import counted, figure

_MOST_TIMELINES, _MOST_CAUSES, _MOST_NAMED, _LONGEST_LINE = 8, 10, 5, 400


def timelines(result: RunResult, variants: Mapping[str, Variant]) -> Iterator[Block]:
    """Of a soak's trials, and of any that was long or interrupted."""
    every = (trial for variant in result.variants for trial in variant.trials if trial.timeline)
    trials = {_name(it): it for it in every if is_watched(it, variants[it.variant].settings)}
    if not trials:
        return
    drawn = dict(list(trials.items())[:_MOST_TIMELINES])
    kinds = {it.kind for trial in drawn.values() for it in trial.timeline}
    key = {BADPUT_NAMES.get(kind, kind): colour for kind, colour in charts.SPANS.items() if kind in kinds}
    caption = "A triangle marks a disruption." if any(trial.disruptions for trial in drawn.values()) else ""
    yield Chart(f"Where the time went. {caption}".strip(), partial(charts.timelines, trials=drawn), key)
    tables = (_health(trials), _objectives(result, len(trials) > 1), _badput(trials), _disruptions(trials))
    yield from (table for table in tables if table.rows)


def failures(result: RunResult) -> Iterator[Block]:
    """Trials with one cause share an entry."""
    by_cause: defaultdict[str, list[Summary]] = defaultdict(list)
    for trial in (trial for variant in result.variants for trial in variant.trials if has_failed(trial)):
        by_cause[f"{trial.state}. {trial.cause.message if trial.cause else ''}"].append(trial)
    for cause, trials in list(by_cause.items())[:_MOST_CAUSES]:
        counts = Counter(trial.variant for trial in trials)
        named = [f"{name} ({counted(count, 'trial')})" for name, count in list(counts.items())[:_MOST_NAMED]]
        more = f" and {len(counts) - _MOST_NAMED} more" * (len(counts) > _MOST_NAMED)
        yield f"{'; '.join(named)}{more}: {cause}"
        if trials[0].log_tail:
            yield Code("\n".join(line[:_LONGEST_LINE] for line in trials[0].log_tail))
    if len(by_cause) > _MOST_CAUSES:
        yield f"There are {len(by_cause) - _MOST_CAUSES} more causes, which `slicebench show` lists."


def _health(trials: Mapping[str, Summary]) -> Table:
    numbers = ("goodput", "steps", "repeated", "restarts", "preemptions", "stalls", "median recovery")
    numbers_of_steps = ("p50 (s)", "p90 (s)", "p99 (s)", "drift")
    rows = [
        [
            name if len(trials) > 1 else None,
            None if it.goodput is None else f"{it.goodput:.1%}",
            *(f"{count:,}" for count in (it.steps, it.repeated_steps, it.restarts, it.preemptions, it.stalls)),
            span(median(it.recoveries_s)) if it.recoveries_s else None,
            *(figure(it.step_time_percentiles_s.get(which)) for which in ("p50", "p90", "p99")),
            None if it.step_time_drift is None else f"{it.step_time_drift:+.1%}",
        ]
        for name, it in trials.items()
    ]
    return Table(("trial", *numbers, *numbers_of_steps), rows, (*numbers, *numbers_of_steps))


def _badput(trials: Mapping[str, Summary]) -> Table:
    rows = [
        (
            name if len(trials) > 1 else None,
            BADPUT_NAMES.get(kind, kind),
            span(seconds),
            f"{seconds / (trial.timeline[-1].end - trial.timeline[0].start or seconds):.1%}",
        )
        for name, trial in trials.items()
        for kind, seconds in sorted(trial.badput_s.items(), key=lambda it: -it[1])
        if seconds > 0
    ]
    return Table(("trial", "badput", "time", "share"), rows, ("time", "share"))


def _objectives(result: RunResult, name_trials: bool) -> Table:
    rows = [
        (
            f"{it['variant']}, round {it['round']}" if name_trials else None,
            it["name"],
            f"{it['limit']:g}",
            "unknown" if it["value"] is None else f"{it['value']:.4g}",
            "met" if it["met"] else "missed",
        )
        for it in result.findings.get("objectives", ())
        if it["limit"] is not None
    ]
    return Table(("trial", "objective", "limit", "value", "verdict"), rows, ("limit", "value"))


def _disruptions(trials: Mapping[str, Summary]) -> Table:
    numbers = ("at step", "resumed from", "recovered after")
    rows = [
        (
            name if len(trials) > 1 else None,
            it.method,
            it.role,
            *(None if step is None else f"{step:,}" for step in (it.step, it.resumed_from)),
            None if it.recovered_after_s is None else span(it.recovered_after_s),
            it.problem,
        )
        for name, trial in trials.items()
        for it in trial.disruptions
    ]
    return Table(("trial", "disruption", "role", *numbers, "problem"), rows, numbers)


def _name(trial: Summary) -> str:
    return f"{trial.variant}, round {trial.round}"
