"""Of all the errors in a process's last lines, find the one that ended it."""

import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from runner.last_words import shapes
from runner.last_words.rules import ErrorRule, ErrorRules
from runner.last_words.shapes import Printed

_NEAR_THE_END = 25
"""An error that need not be fatal counts only among this many last lines, stack dumps aside."""
_JUST_BEFORE = 12
"""An error this few lines before another is taken to be part of the same failure."""
# These exceptions only report that a child process failed, or that the process was told to stop.
_MESSENGER = re.compile(r"[\w.]*(?:CalledProcessError|ChildFailedError|BrokenPipeError|KeyboardInterrupt)\b")
# Programs often try an import and do something else if it fails. So what is raised then is no mere clean-up error.
_OFTEN_HANDLED = re.compile(r"(?:ModuleNotFound|Import)Error\b")
_STATUS = re.compile(r"[A-Z_]{7,}: ")


@dataclass(frozen=True)
class LastError:
    printed: Printed
    rule: ErrorRule | None = None
    """The first rule that it matches."""
    is_certain: bool = True
    """If false, the process may have got past it, and nothing better was found."""

    @property
    def is_follow_on(self) -> bool:
        return self.rule is not None and self.rule.is_follow_on

    @property
    def is_own(self) -> bool:
        """Whether it shows that this very process had a fault."""
        return self.is_certain and not self.is_follow_on


def last_error(lines: Sequence[str], rules: ErrorRules, exit_code: int | None) -> LastError | None:
    """Return the error that ended the process whose last lines these are, if they show one."""
    search = _Search([shapes.plain(line) for line in lines], rules, signal_of(exit_code))
    found = search.own_error() or search.follow_on_error() or search.possible_error()
    if not found and exit_code == 1:
        return search.error_before_buffered_steps()
    return found


def signal_of(exit_code: int | None) -> signal.Signals | None:
    """Return the signal that killed a process, whose exit status is then 128 + that signal."""
    if exit_code is not None and exit_code - 128 in set(signal.Signals):
        return signal.Signals(exit_code - 128)
    return None


def has_steps(lines: Sequence[str], rules: ErrorRules) -> bool:
    return bool(_step_indexes([shapes.plain(line) for line in lines], rules))


def _step_indexes(lines: Sequence[str], rules: ErrorRules) -> list[int]:
    if not rules.step_pattern:
        return []
    pattern = re.compile(rules.step_pattern)
    return [index for index, line in enumerate(lines) if pattern.search(line)]


class _Search:
    def __init__(self, lines: list[str], rules: ErrorRules, killed_by: signal.Signals | None) -> None:
        self._lines = lines
        self._killed_by = killed_by
        self._rules = rules.rules
        self._steps = _step_indexes(lines, rules)
        # Training got past whatever two steps follow. One proves nothing: a trainer may log its last step as it ends.
        self._start = self._steps[-2] + 1 if len(self._steps) > 1 else 0
        not_empty = [index for index in range(self._start, len(lines)) if lines[index]]
        recent = [index for index in not_empty if not shapes.is_dump(lines[index])]
        self._last_indexes = recent[-_NEAR_THE_END:]
        hidden = [""] * self._start
        self._fatal = [self._judged(printed) for printed in shapes.fatal_lines(hidden + lines[self._start :])]
        # After an uncaught exception, JAX's shutdown may abort with a fatal line. That signal raises no doubt.
        self._is_signal_unexplained = bool(killed_by) and all(error.printed.shape == "crash" for error in self._fatal)
        self._all_exceptions = [self._judged(self._in_hindsight(printed)) for printed in shapes.exceptions(lines)]
        self._exceptions = [error for error in self._all_exceptions if error.printed.index >= self._start]
        self._known_lines = list(self._find_known_lines(recent))

    def own_error(self) -> LastError | None:
        uncaught = [error for error in self._exceptions if _is_uncaught(error) and not error.is_follow_on]
        fatal = [error for error in self._fatal if error.printed.shape == "fatal" and not error.is_follow_on]
        known = [error for error in self._known_lines if not error.is_follow_on]
        if fatal:
            # A process that is going down for another reason often fails a check on its way.
            first = fatal[0]
            just_before = [error for error in (*known, *uncaught) if _is_just_before(error, first)]
            return just_before[-1] if just_before and not first.rule else first
        if uncaught and not self._is_superseded(uncaught[-1], known):
            last = uncaught[-1]
            # A trainer may say what an exception means, and then raise it.
            message = last.printed.lines[0].partition(": ")[2]
            explained = [error for error in known if message and message in error.printed.lines[0]]
            return explained[-1] if explained and not last.rule else last
        if known and known[-1].printed.index >= self._end_of_own_lines():
            return known[-1]
        return None

    def follow_on_error(self) -> LastError | None:
        for error in (*self._fatal, *reversed(self._exceptions), *self._known_lines):
            if error.is_follow_on:
                return error
        return None

    def possible_error(self) -> LastError | None:
        """Return a crash, an exception that was only logged, or else the last line that calls itself an error."""
        if self._killed_by:
            return self._possible_reason_for_signal()
        logged = [error for error in self._exceptions if error.printed.index in self._last_indexes]
        for error in (*self._fatal, *reversed(logged)):
            return LastError(error.printed, error.rule, is_certain=False)
        for index in reversed(self._last_indexes[-5:]):
            if shapes.is_error(self._lines[index]) and not shapes.is_warning(self._lines[index]):
                return LastError(shapes.single_line(self._lines, index), is_certain=False)
        return None

    def error_before_buffered_steps(self) -> LastError | None:
        """Return an error that all the steps follow. A pipe that holds stdout back until the exit gives this order."""
        if not self._steps or self._steps[-1] < len(self._lines) - 1:
            return None
        index = self._steps[0] - 1
        for error in reversed(self._all_exceptions):
            if _is_uncaught(error) and index in error.printed.indexes:
                return LastError(error.printed, error.rule, is_certain=False)
        if index >= 0 and _STATUS.match(self._lines[index]) and not shapes.is_warning(self._lines[index]):
            error = self._judged(shapes.single_line(self._lines, index))
            return LastError(error.printed, error.rule, is_certain=False)
        return None

    def _possible_reason_for_signal(self) -> LastError | None:
        """Return a crash, or an error line just before an abort. What was only logged does not explain a signal."""
        if self._fatal:
            return replace(self._fatal[0], is_certain=False)
        if self._killed_by != signal.SIGABRT or not self._last_indexes:
            return None
        index = self._last_indexes[-1]
        is_in_exception = any(index in error.printed.indexes for error in self._exceptions)
        if shapes.is_error(self._lines[index]) and not is_in_exception:
            return LastError(shapes.single_line(self._lines, index), is_certain=False)
        return None

    def _in_hindsight(self, exception: Printed) -> Printed:
        """An uncaught exception gives the exit status 1. So after a signal, look for hints that it was caught."""
        has_step_after = bool(self._steps) and self._steps[-1] > exception.index
        # We send SIGTERM to a rank whose peers have failed, perhaps because one of its child processes raised.
        is_from_within = not exception.begins_at_the_top and self._killed_by != signal.SIGTERM
        if self._is_signal_unexplained and (exception.follows_complaint or has_step_after or is_from_within):
            return replace(exception, shape="logged_exception")
        return exception

    def _announces_survived_exception(self, index: int) -> bool:
        following = "".join(self._lines[index + 1 : index + 2])
        return self._is_signal_unexplained and "Traceback (most recent call last)" in following

    def _is_superseded(self, exception: LastError, known: Sequence[LastError]) -> bool:
        """Return whether a step and then a known fault follow the exception, which must then have been caught."""
        if not (self._steps and known):
            return False
        return exception.printed.index < self._steps[-1] < known[-1].printed.index

    def _end_of_own_lines(self) -> int:
        """Return the number of the first line that is near the end, or just before the process began to go down."""
        endings = [error.printed.index for error in (*self._fatal, *self._exceptions) if not _is_aside(error)]
        endings += [index for index, line in enumerate(self._lines) if index >= self._start and "*** " in line]
        return min([self._last_indexes[0], *(index - _JUST_BEFORE for index in endings)])

    def _find_known_lines(self, indexes: Sequence[int]) -> Iterator[LastError]:
        """Yield the lines that a rule knows, and that are no warning and no part of an exception or a fatal error."""
        taken: set[int] = set()
        for error in (*self._exceptions, *self._fatal):
            taken.update(error.printed.indexes)
        previous: LastError | None = None
        for index in indexes:
            line = self._lines[index]
            is_source_code = index > 0 and '  File "' in self._lines[index - 1]
            if index in taken or is_source_code or self._announces_survived_exception(index):
                continue
            rule = self._rule_for(line)
            if not rule or shapes.is_warning(line):
                continue
            if not (previous and previous.rule == rule and index in previous.printed.indexes):
                previous = LastError(shapes.single_line(self._lines, index), rule)
                yield previous

    def _judged(self, printed: Printed) -> LastError:
        rule = None
        link: Printed | None = printed
        while link and not rule:
            rule = self._rule_for("\n".join(link.lines))
            link = _underlying(link)
        return LastError(printed, rule)

    def _rule_for(self, text: str) -> ErrorRule | None:
        for rule in self._rules:
            if re.search(rule.pattern, text):
                return rule
        return None


def _underlying(exception: Printed) -> Printed | None:
    """Return the exception that this one was raised from, or that it was probably cleaning up after."""
    earlier = exception.earlier
    if earlier and (exception.is_raised_from_earlier or not _OFTEN_HANDLED.match(earlier.lines[0])):
        return earlier
    return None


def _is_uncaught(error: LastError) -> bool:
    return error.printed.shape == "exception" and not _MESSENGER.match(error.printed.lines[0])


def _is_aside(error: LastError) -> bool:
    return error.printed.shape == "logged_exception"


def _is_just_before(error: LastError, other: LastError) -> bool:
    return 0 < other.printed.index - error.printed.index <= _JUST_BEFORE
