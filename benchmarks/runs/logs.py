"""Reads the log lines that a run stored for its trials."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.errors import InputError
from benchmarks.measure.outcomes import begun_trials
from benchmarks.planning.trials import Trial
from benchmarks.store.runs import StoredRun
from runner.events import LEAD, Exited
from xla_flags.spelling import did_you_mean


class LogLine(NamedTuple):
    attempt: int
    source: str
    line: str


def choose_trials(run: StoredRun, variant: str | None, wanted_round: int | None) -> list[Trial]:
    """Return the trials that have begun, by variant and then by round. None chooses every variant or round."""
    variants = run.variants()
    if variant is not None and variant not in variants:
        suggestion = did_you_mean(variant, variants)
        raise InputError(f"The run has no variant {variant}.{suggestion} It has {'; '.join(variants)}.")
    trials = []
    for (name, round_number), trial in sorted(begun_trials(run, variants).items()):
        if variant in (None, name) and wanted_round in (None, round_number):
            trials.append(trial)
    return trials


def stored_lines(run: StoredRun, trial: Trial) -> Iterator[LogLine]:
    """Yield a trial's lines in the order in which they were stored."""
    for chunk in run.trial(trial.id).chunks():
        if chunk is None:
            continue
        for log in chunk.logs:
            for line in log.lines:
                yield LogLine(log.attempt, log.source, line)
        if run.record.local:
            continue
        # On a cluster, only the first trainer's log is stored whole. The others' last lines are stored if they fail.
        for event in chunk.happenings:
            if isinstance(event, Exited) and event.source != LEAD:
                for line in event.tail:
                    yield LogLine(event.attempt, event.source, line)
