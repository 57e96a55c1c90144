"""Decide whether a restart could mend a failure."""

from collections.abc import Callable, Sequence

from runner.events import STILL_RUNNING, Exited
from runner.last_words.errors import has_steps, last_error
from runner.last_words.rules import ErrorRules
from xla_flags.complaints import complaints


def would_recur(exits: Sequence[Exited], rules: ErrorRules, leads_lines: Callable[[], Sequence[str] | None]) -> bool:
    """Return whether one of these processes had an error that a restart would only repeat.

    `leads_lines` gives the lead's last lines, or None if they cannot be read. Other ranks may log no steps.
    """
    for exited in exits:
        was_taken_away = exited.exit_code is None and exited.reason != STILL_RUNNING
        if was_taken_away or exited.reason == "OOMKilled":
            continue
        if complaints(exited.tail):
            return True
        error = last_error(exited.tail, rules, exited.exit_code)
        if not (error and error.rule and error.is_own):
            continue
        if error.rule.recurs == "always":
            return True
        if error.rule.recurs == "at_start" and exited.attempt == 0 and not has_steps(exited.tail, rules):
            lines = leads_lines()
            if lines is not None and not has_steps(lines, rules):
                return True
    return False
