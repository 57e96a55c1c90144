"""This module describes the trials that went wrong. Each error is given once, with the trials that had it."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from benchmarks.measure.objectives import trial_name
from benchmarks.reports.blocks import Block, Note, Notes
from benchmarks.reports.sentences import some_names
from benchmarks.runs.result import RunResult
from benchmarks.store.records import Summary
from benchmarks.text import counted

_FAILED_STATES = ("failed", "invalid", "stalled", "lost")
_MOST_CAUSES_IN_A_REPORT = 10
_LOG_LINES_IN_THE_TERMINAL = 10
_LONGEST_LOG_LINE = 400
# These are addresses, the round in a trial's folder, and numbers that are not part of a name.
_NUMBER = re.compile(r"\b0x[0-9a-f]+|(?<=-r)\d+|\b\d+(\.\d+)?")
# No part of this may match a space, since `_other_numbers` pairs the words of two messages.
_MADE_UP_NAME = re.compile(
    r"""
    (?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})            # a UUID
    | (?<![^\W_])(?i:[0-9a-f]{6,})(?![^\W_])                    # a hexadecimal id
    | (?<=/tmp/)[^\s/]{8,}(?=/)                                 # a temporary folder
    | (?<![^\W_])tmp[.-]?\w{6,}                                 # a temporary name anywhere else
    | (?i:(?<=[^a-z]id[=:])|(?<=[^a-z]id[=:]\s))[\w+/=-]{8,}    # whatever is called an id
    """,
    re.VERBOSE,
)


def failed_trials(result: RunResult) -> list[Summary]:
    """Return the trials that failed. One that was cancelled is not among them."""
    return [trial for trial in _trials(result) if trial.state in _FAILED_STATES]


def replaced_tries(result: RunResult) -> list[Summary]:
    """Return the failed tries that a retry has replaced."""
    tries = []
    for trial in _trials(result):
        tries += failed_tries_before(trial)
    return tries


def failed_tries_before(trial: Summary) -> list[Summary]:
    """Return the trial's earlier tries that failed. A try that succeeded is replaced too, if its partner failed."""
    return [earlier for earlier in trial.earlier_tries if earlier.state in _FAILED_STATES]


def error_key(trial: Summary) -> Hashable:
    """Return a value that is equal for trials with the same error, though its ids, ranks and sizes may differ."""
    if trial.cause is None:
        return trial.state
    without_names = _MADE_UP_NAME.sub("0", trial.cause.message)
    return trial.state, trial.cause.kind, trial.cause.exit_code, _NUMBER.sub("0", without_names)


def by_error(trials: Iterable[Summary]) -> list[list[Summary]]:
    """Return the trials in groups that have the same error, with the largest group first."""
    groups: defaultdict[Hashable, list[Summary]] = defaultdict(list)
    for trial in trials:
        groups[error_key(trial)].append(trial)
    return sorted(groups.values(), key=len, reverse=True)


def trouble(result: RunResult) -> Iterator[Block]:
    """Yield a note for the terminal on each error, including those that a trial got past."""
    troubled = []
    for trial in _trials(result):
        if trial.state != "cancelled" and (trial.cause or trial.restarts or trial.preemptions):
            troubled.append(trial)
    replaced = replaced_tries(result)
    for trials in by_error([*troubled, *replaced]):
        log_lines = _lines_before_the_error(trials[0])[-_LOG_LINES_IN_THE_TERMINAL:]
        yield Notes([Note(_headline(trials), list(_details(trials, replaced)), log_lines)])


def failures_by_cause(result: RunResult) -> Iterator[Block]:
    """Yield a note for a report on each error that ended trials, with the log of the first of them."""
    replaced = replaced_tries(result)
    groups = by_error([*failed_trials(result), *replaced])
    for trials in groups[:_MOST_CAUSES_IN_A_REPORT]:
        yield Notes([Note(_headline(trials), list(_details(trials, replaced)), _log_lines(trials[0]))])
    if len(groups) > _MOST_CAUSES_IN_A_REPORT:
        yield f"There are {len(groups) - _MOST_CAUSES_IN_A_REPORT} more causes, which `slicebench show` lists."


def _trials(result: RunResult) -> Iterator[Summary]:
    for variant in result.variants:
        yield from variant.trials


def _headline(trials: Sequence[Summary]) -> str:
    first = trials[0]
    variants = {trial.variant for trial in trials}
    if len(trials) == 1:
        subject = trial_name(first)
    elif len(variants) == 1:
        subject = f"{first.variant}, {counted(len(trials), 'trial')}"
    else:
        subject = f"{counted(len(trials), 'trial')} of {counted(len(variants), 'variant')}"
    return f"{subject}: {first.state}{_after_interruptions(trials)}. {_message(first)}".rstrip()


def _after_interruptions(trials: Sequence[Summary]) -> str:
    restarts = sum(trial.restarts for trial in trials)
    preemptions = sum(trial.preemptions for trial in trials)
    counts = []
    if restarts:
        counts.append(counted(restarts, "restart"))
    if preemptions:
        counts.append(counted(preemptions, "preemption"))
    if not counts:
        return ""
    text = f" after {' and '.join(counts)}"
    return text if len(trials) == 1 else f"{text} in all"


def _details(trials: Sequence[Summary], replaced: Sequence[Summary]) -> Iterator[str]:
    counts = Counter(trial.variant for trial in trials)
    if len(counts) > 1:
        names = []
        for name, count in counts.items():
            example = next(trial for trial in trials if trial.variant == name)
            names.append(f"{name} ({counted(count, 'trial')}{_other_numbers(example, trials[0])})")
        yield f"in {some_names(names)}"

    replaced_count = sum(trial in replaced for trial in trials)
    if replaced_count == len(trials) == 1:
        yield "--retry-failed ran it again."
    elif replaced_count:
        yield f"--retry-failed ran {replaced_count} of them again."


def _other_numbers(trial: Summary, first: Summary) -> str:
    """Return the words in which the trial's message differs from the one that is shown, such as a size."""
    pairs = zip(_message(trial).split(), _message(first).split(), strict=True)
    words = [word.rstrip(".,:;") for word, shown in pairs if word != shown]
    return f", with {' '.join(words)}" if words else ""


def _log_lines(trial: Summary) -> list[str]:
    """Return the end of a failed trial's log, without the last lines if its cause already quotes them."""
    if trial.state == "succeeded":
        return []
    lines = list(trial.log_tail)
    while lines and lines[-1].strip() in _message(trial):
        lines.pop()
    return [line[:_LONGEST_LOG_LINE] for line in lines]


def _lines_before_the_error(trial: Summary) -> list[str]:
    """Return the log up to the error that the cause quotes. What follows an error is most often a stack dump."""
    lines = _log_lines(trial)
    error = trial.cause.error if trial.cause else None
    for position, line in enumerate(lines):
        if error and error in line:
            return lines[:position]
    return lines


def _message(trial: Summary) -> str:
    return trial.cause.message if trial.cause else ""
