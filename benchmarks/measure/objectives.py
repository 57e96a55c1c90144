"""A long trial's health in sentences, and whether it met the recipe's objectives."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from benchmarks.spec.keys.soak import Objectives
from benchmarks.spec.recipe import Settings
from benchmarks.store.records import BADPUT_NAMES, DisruptionOutcome, Summary
from benchmarks.text import counted

_LONG_S = 3600


@dataclass(frozen=True)
class Objective:
    variant: str
    round: int
    name: str
    """Its key in the recipe."""
    limit: float | None
    value: float | None
    met: bool


def is_watched(summary: Summary, settings: Settings) -> bool:
    """A short plain trial has no health worth telling."""
    is_long = summary.timeline and _wall_s(summary) > _LONG_S
    is_soak = settings.duration or settings.disruptions or settings.objectives != Objectives()
    return bool(is_soak or is_long or summary.recoveries_s)


def objectives_of(summary: Summary, settings: Settings) -> Iterator[Objective]:
    wanted, trial = settings.objectives, (summary.variant, summary.round)
    recoveries = [*summary.recoveries_s, *(it.recovered_after_s or 0 for it in summary.disruptions)]
    recoveries.append(_unrecovered_s(summary))
    for name, limit, value in (
        ("min_goodput", wanted.min_goodput, summary.goodput),
        ("max_restarts", wanted.max_restarts, summary.restarts),
        ("max_step_time", wanted.max_step_time, summary.step_time_s),
        ("max_recovery", wanted.max_recovery, max(recoveries)),
    ):
        if limit is not None:
            met = value is not None and (value >= limit if name.startswith("min") else value <= limit)
            yield Objective(*trial, name, limit, value, met)
    for index, it in enumerate(summary.disruptions):
        yield Objective(*trial, f"disruptions[{index}]", None, it.recovered_after_s, it.problem is None)


def health_lines(summary: Summary, settings: Settings) -> Iterator[str]:
    if summary.goodput is None:
        return
    wall = span(_wall_s(summary)) + ("" if summary.ended else " so far")
    yield f"{summary.variant}, round {summary.round}: goodput {summary.goodput:.1%} of {wall}."
    if badput := sorted(summary.badput_s.items(), key=lambda item: -item[1]):
        parts = (f"{BADPUT_NAMES.get(cause, cause)} {span(seconds)}" for cause, seconds in badput)
        yield f"  Badput: {', '.join(parts)}."
    counts = {"restart": summary.restarts, "preemption": summary.preemptions, "stall": summary.stalls}
    if told := [counted(n, it) for it, n in {**counts, "repeated step": summary.repeated_steps}.items() if n]:
        yield f"  {', '.join(told)}.{_recovery_times(summary.recoveries_s)}"
    if seconds := _unrecovered_s(summary):
        yield f"  It had not recovered {span(seconds)} after its last step."
    if percentiles := summary.step_time_percentiles_s:
        drift = "" if summary.step_time_drift is None else f"; drift {summary.step_time_drift:+.1%}"
        yield f"  Step time: {', '.join(f'{name} {it:.4g} s' for name, it in percentiles.items())}{drift}."
    for it in summary.disruptions:
        if summary.ended or it.recovered_after_s is not None:
            yield f"  {_disruption_line(it)}"
    for objective in objectives_of(summary, settings) if summary.ended else ():
        if objective.limit is not None:
            value = "unknown" if objective.value is None else f"{objective.value:.4g}"
            verdict = "met" if objective.met else "MISSED"
            yield f"  Objective {objective.name} {objective.limit:g}: {verdict}, at {value}."


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds:.2g} s"


def _wall_s(summary: Summary) -> float:
    return summary.timeline[-1].end - summary.timeline[0].start


def _unrecovered_s(summary: Summary) -> float:
    """How long it has made no step, if a fault is why."""
    idle = list(takewhile(lambda it: it.kind not in ("training", "repeated_steps"), reversed(summary.timeline)))
    is_broken = len(idle) < len(summary.timeline) and any(it.kind in ("recovery", "preemption", "stall") for it in idle)
    return round(idle[0].end - idle[-1].start, 6) if is_broken else 0


def _recovery_times(seconds: tuple[float, ...]) -> str:
    if len(seconds) > 1:
        return f" Time to recover: median {span(statistics.median(seconds))}, longest {span(max(seconds))}."
    return f" Time to recover: {span(seconds[0])}." if seconds else ""


def _disruption_line(it: DisruptionOutcome) -> str:
    line = f"Disruption {it.method} of the {it.role}{'' if it.step is None else f' at step {it.step}'}:"
    if it.recovered_after_s is not None:
        where = "in place" if it.resumed_from is None else f"from step {it.resumed_from}"
        line += f" went on {where} after {span(it.recovered_after_s)}."
    return f"{line} FAILED. {it.problem}" if it.problem else line
