"""This module checks a long trial against the recipe's objectives, and describes its health in sentences."""

import operator
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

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

    @property
    def value_text(self) -> str:
        return "unknown" if self.value is None else f"{self.value:.4g}"


def is_watched(summary: Summary, settings: Settings) -> bool:
    """Return whether the trial's health is worth reporting. That of a short, plain trial is not."""
    is_long = summary.timeline and wall_time_s(summary) > _LONG_S
    is_soak = settings.duration or settings.disruptions or settings.objectives != Objectives()
    return bool(is_soak or is_long or summary.recoveries_s)


def objectives_of(summary: Summary, settings: Settings) -> Iterator[Objective]:
    """Yield each objective that the recipe sets. Recovering from each disruption counts as an objective too."""
    limits = settings.objectives
    checks = (
        ("min_goodput", limits.min_goodput, summary.goodput, operator.ge),
        ("max_restarts", limits.max_restarts, summary.restarts, operator.le),
        ("max_step_time", limits.max_step_time, summary.step_time_s, operator.le),
        ("max_recovery", limits.max_recovery, _longest_recovery_s(summary), operator.le),
    )
    for name, limit, value, keeps_to in checks:
        if limit is not None:
            met = value is not None and keeps_to(value, limit)
            yield Objective(summary.variant, summary.round, name, limit, value, met)
    for index, disruption in enumerate(summary.disruptions):
        name = f"disruptions[{index}]"
        met = disruption.problem is None
        yield Objective(summary.variant, summary.round, name, None, disruption.recovered_after_s, met)


def health_headline(summary: Summary) -> str:
    """Return the sentence on the goodput of a trial that has one."""
    wall_time = span(wall_time_s(summary))
    if not summary.ended:
        wall_time += " so far"
    return f"{trial_name(summary)}: goodput {summary.goodput:.1%} of {wall_time}."


def health_details(summary: Summary, settings: Settings) -> Iterator[str]:
    """Yield the sentences on a trial's badput, faults, step times, disruptions and objectives."""
    if summary.badput_s:
        parts = [f"{cause} {span(seconds)}" for cause, seconds in ranked_badput(summary)]
        yield f"Badput: {', '.join(parts)}."
    faults = _fault_counts(summary)
    if faults:
        yield f"{', '.join(faults)}.{_recovery_times(summary.recoveries_s)}"
    unrecovered_s = _unrecovered_s(summary)
    if unrecovered_s:
        yield f"It had not recovered {span(unrecovered_s)} after its last step."
    if summary.step_time_percentiles_s:
        yield _step_time_sentence(summary)
    for disruption in summary.disruptions:
        if summary.ended or disruption.recovered_after_s is not None:
            yield _disruption_sentence(disruption)
    if not summary.ended:
        return
    for objective in objectives_of(summary, settings):
        if objective.limit is not None:
            verdict = "met" if objective.met else "MISSED"
            yield f"Objective {objective.name} {objective.limit:g}: {verdict}, at {objective.value_text}."


def trial_name(trial: Summary | Objective) -> str:
    """Return the words by which every result names a trial."""
    return f"{trial.variant}, round {trial.round}"


def ranked_badput(summary: Summary) -> list[tuple[str, float]]:
    """Return the name and the seconds of each cause of badput, with the largest first."""
    ranked = sorted(summary.badput_s.items(), key=lambda item: -item[1])
    return [(BADPUT_NAMES.get(cause, cause), seconds) for cause, seconds in ranked]


def span(seconds: float) -> str:
    """Return a length of time in a unit that suits it, such as `2.5 h`."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds:.2g} s"


def wall_time_s(summary: Summary) -> float:
    """Return the length of the trial's timeline, which must not be empty."""
    return summary.timeline[-1].end - summary.timeline[0].start


def _longest_recovery_s(summary: Summary) -> float:
    after_disruptions = [disruption.recovered_after_s or 0 for disruption in summary.disruptions]
    return max([*summary.recoveries_s, *after_disruptions, _unrecovered_s(summary)])


def _unrecovered_s(summary: Summary) -> float:
    """Return the time since the trial's last step if a fault has stopped it, or else 0."""
    has_fault = False
    idle_since = 0.0
    for stretch in reversed(summary.timeline):
        if stretch.kind in ("training", "repeated_steps"):
            return round(summary.timeline[-1].end - idle_since, 6) if has_fault else 0
        idle_since = stretch.start
        if stretch.kind in ("recovery", "preemption", "stall"):
            has_fault = True
    return 0  # It has never made a step.


def _fault_counts(summary: Summary) -> list[str]:
    counts = {
        "restart": summary.restarts,
        "preemption": summary.preemptions,
        "stall": summary.stalls,
        "repeated step": summary.repeated_steps,
    }
    return [counted(count, fault) for fault, count in counts.items() if count]


def _recovery_times(seconds: tuple[float, ...]) -> str:
    if not seconds:
        return ""
    if len(seconds) == 1:
        return f" Time to recover: {span(seconds[0])}."
    return f" Time to recover: median {span(statistics.median(seconds))}, longest {span(max(seconds))}."


def _step_time_sentence(summary: Summary) -> str:
    percentiles = [f"{name} {seconds:.4g} s" for name, seconds in summary.step_time_percentiles_s.items()]
    sentence = f"Step time: {', '.join(percentiles)}"
    if summary.step_time_drift is not None:
        sentence += f"; drift {summary.step_time_drift:+.1%}"
    return f"{sentence}."


def _disruption_sentence(disruption: DisruptionOutcome) -> str:
    sentence = f"Disruption {disruption.method} of the {disruption.role}"
    if disruption.step is not None:
        sentence += f" at step {disruption.step}"
    sentence += ":"
    if disruption.recovered_after_s is not None:
        where = "in place" if disruption.resumed_from is None else f"from step {disruption.resumed_from}"
        sentence += f" went on {where} after {span(disruption.recovered_after_s)}."
    if disruption.problem:
        sentence += f" FAILED. {disruption.problem}"
    return sentence
