"""This module describes the trials that went wrong, one by one or grouped by their cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from benchmarks.measure.objectives import trial_name
from benchmarks.reports.blocks import Block, Note, Notes
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.store.records import Summary
from benchmarks.text import counted

_FAILED_STATES = ("failed", "invalid", "stalled", "lost")
_MOST_CAUSES = 10
_MOST_VARIANTS_NAMED = 5
_LOG_LINES_OF_A_TRIAL = 10
_LINE_LENGTH_OF_A_TRIAL = 300
_LINE_LENGTH_OF_A_CAUSE = 400


def failed_trials(result: RunResult) -> list[Summary]:
    """Return the trials that failed. One that was cancelled is not among them."""
    failed = []
    for variant in result.variants:
        failed += [trial for trial in variant.trials if trial.state in _FAILED_STATES]
    return failed


def trouble_by_trial(variant: VariantResult) -> Notes:
    """Return a note for each trial that failed or was interrupted. A log is shown only once for each cause."""
    notes = []
    causes_with_log = set()
    for trial in variant.trials:
        if trial.state == "cancelled" or not (trial.cause or trial.restarts or trial.preemptions):
            continue
        log_lines = []
        if trial.cause and trial.state != "succeeded" and trial.cause.message not in causes_with_log:
            causes_with_log.add(trial.cause.message)
            log_lines = [line[:_LINE_LENGTH_OF_A_TRIAL] for line in trial.log_tail[-_LOG_LINES_OF_A_TRIAL:]]
        text = f"{trial_name(trial)}: {trial.state}{_after_interruptions(trial)}. {_cause(trial)}"
        notes.append(Note(text, log_lines=log_lines))
    return Notes(notes)


def failures_by_cause(result: RunResult) -> Iterator[Block]:
    """Yield a note for each cause of failure, with the log of the first trial that had it."""
    by_cause: defaultdict[str, list[Summary]] = defaultdict(list)
    for trial in failed_trials(result):
        by_cause[f"{trial.state}. {_cause(trial)}"].append(trial)
    notes = []
    for cause, trials in list(by_cause.items())[:_MOST_CAUSES]:
        log_lines = [line[:_LINE_LENGTH_OF_A_CAUSE] for line in trials[0].log_tail]
        notes.append(Note(f"{_variants_of(trials)}: {cause}", log_lines=log_lines))
    if notes:
        yield Notes(notes)
    if len(by_cause) > _MOST_CAUSES:
        yield f"There are {len(by_cause) - _MOST_CAUSES} more causes, which `slicebench show` lists."


def _cause(trial: Summary) -> str:
    return trial.cause.message if trial.cause else ""


def _after_interruptions(trial: Summary) -> str:
    counts = []
    if trial.restarts:
        counts.append(counted(trial.restarts, "restart"))
    if trial.preemptions:
        counts.append(counted(trial.preemptions, "preemption"))
    if not counts:
        return ""
    return f" after {' and '.join(counts)}"


def _variants_of(trials: Sequence[Summary]) -> str:
    counts = Counter(trial.variant for trial in trials)
    named = [f"{name} ({counted(count, 'trial')})" for name, count in counts.items()]
    text = "; ".join(named[:_MOST_VARIANTS_NAMED])
    if len(named) > _MOST_VARIANTS_NAMED:
        text += f" and {len(named) - _MOST_VARIANTS_NAMED} more"
    return text
