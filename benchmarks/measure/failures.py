"""Of all the processes of a trial that failed, keep the ones that explain the failure."""

from collections.abc import Callable
from functools import cached_property

from benchmarks.measure.causes import error_of
from benchmarks.spec.variant import Variant
from runner.events import LEAD, Exited
from runner.last_words.errors import LastError


class _Failure:
    """Its error is looked for only when it has a rival, since a soak may have thousands of failures."""

    def __init__(self, exited: Exited, variant: Variant) -> None:
        self.exited = exited
        self._variant = variant

    @cached_property
    def _error(self) -> LastError | None:
        if self.exited.reason == "OOMKilled":
            return None
        return error_of(self.exited, self._variant)

    @property
    def error_text(self) -> str | None:
        return self._error.printed.lines[0] if self._error else None

    @property
    def blame(self) -> tuple[bool, float, bool]:
        """A key that sorts the failures of one attempt, with the likeliest cause first."""
        exited = self.exited
        is_follow_on = self._error is not None and self._error.is_follow_on
        # A kubelet's times are whole seconds. Within one second, exit status 1 is most often a rank that lost its peer.
        return is_follow_on, exited.error_at or exited.at, exited.exit_code == 1


class Failures:
    def __init__(self, variant: Variant, is_injected: Callable[[Exited], bool]) -> None:
        """`is_injected` says whether the loop itself caused an exit."""
        self._variant = variant
        self._is_injected = is_injected
        self._first: _Failure | None = None
        self._latest: _Failure | None = None

    @property
    def first(self) -> Exited | None:
        """The earliest failure. One that the loop caused counts only while there is no other."""
        return self._first.exited if self._first else None

    @property
    def latest(self) -> Exited | None:
        """The first failure of the latest attempt that had any."""
        return self._latest.exited if self._latest else None

    def add(self, exited: Exited) -> None:
        new = _Failure(exited, self._variant)
        first = self._first or new
        latest = self._latest or new
        if self._place(new) == self._place(first):
            self._first = _likelier_cause(first, new)
        else:
            self._first = min(first, new, key=self._place)
        if exited.attempt == latest.exited.attempt:
            self._latest = _likelier_cause(latest, new)
        elif exited.attempt > latest.exited.attempt:
            self._latest = new

    def _place(self, failure: _Failure) -> tuple[bool, int]:
        return self._is_injected(failure.exited), failure.exited.attempt


def _likelier_cause(one: _Failure, other: _Failure) -> _Failure:
    if one is other:
        return one
    if one.error_text and one.error_text == other.error_text:
        # Which rank is first with an error that all of them have is chance. Naming the lead keeps trials alike.
        for failure in (one, other):
            if failure.exited.source == LEAD:
                return failure
    return min(one, other, key=lambda failure: failure.blame)
