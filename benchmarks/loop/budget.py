"""Keep a run within its `chip_hours`: start no trial that would pass them, and stop any that is about to."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import groupby

from benchmarks.loop.recorder import Recorder
from benchmarks.measure.chip_hours import seconds_held, stored_chip_hours
from benchmarks.measure.outcomes import Key, Outcomes
from benchmarks.planning.trials import Trial
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Cause, Summary
from benchmarks.store.runs import StoredRun

OVER_BUDGET = Cause(kind="budget", message="It was stopped, since the run was about to pass its `chip_hours`.")
MOST_KEPT_FOR_STOPPING = 0.05
"""A trial that is stopped may use its whole grace period. At most this share of the budget is kept back for that."""


def was_stopped_by_budget(trial: Summary) -> bool:
    return trial.cause is not None and trial.cause.kind == OVER_BUDGET.kind


class Budget:
    """Knows what a run has spent. With no `chip_hours`, it affords everything."""

    def __init__(self, run: StoredRun, begun: Mapping[Key, Trial], outcomes: Outcomes) -> None:
        self._run = run
        state = run.budget()
        self._limit = state.chip_hours if state else math.inf
        self.is_spent = state is not None and state.is_spent
        self._spent: dict[Key, float] = {}
        """The chip-hours of each trial's tries, but for a try that is live."""
        self._longest_s: dict[str, float] = {}
        """The longest trial that each variant has completed."""
        for key, trial in begun.items():
            if key in outcomes:
                self.count(trial, outcomes[key])
            elif trial.retry and state:
                self._spent[key] = stored_chip_hours(run, replace(trial, retry=trial.retry - 1), None)

    def count(self, trial: Trial, summary: Summary) -> None:
        """Take note of a trial that has finished."""
        if self._limit == math.inf:
            return
        name = trial.variant.name
        self._spent[name, trial.round] = stored_chip_hours(self._run, trial, summary)
        if summary.state == "succeeded":
            self._longest_s[name] = max(self._longest_s.get(name, 0), seconds_held(summary))

    def affordable(self, waiting: Collection[Trial], live: Collection[Recorder], now: float) -> int:
        """Return how many trials from the front of `waiting` may start, if each is as long as the longest so far."""
        if self._limit == math.inf:
            return len(waiting)
        if self.is_spent or not waiting:
            return 0
        first = next(iter(waiting))
        left = self._left(recorder.trial for recorder in live) if live else self._left([first])
        for recorder in live:
            left -= max(_held_so_far(recorder, now), self._expected(recorder.trial.variant))
        if left > 0 and not self._expected(first.variant) and not self._run.record.share_allocation:
            return 0 if live else 1  # One trial must show what trials cost, before several run at once.

        rounds_begun = {1} | {number for _, number in self._spent} | {recorder.trial.round for recorder in live}
        count = 0
        for round_number, trials in groupby(waiting, key=lambda trial: trial.round):
            costs = [self._expected(trial.variant) for trial in trials]
            # Part of a later round would buy trials that have no partners.
            if round_number not in rounds_begun and sum(costs) >= left:
                break
            for cost in costs:
                if cost >= left:
                    return count
                left -= cost
                count += 1
        return count

    def is_about_to_be_passed(self, live: Collection[Recorder], now: float) -> bool:
        """Return whether the live trials must be stopped now."""
        if self._limit == math.inf or not live:
            return False
        held = sum(_held_so_far(recorder, now) for recorder in live)
        return self.is_spent or held >= self._left(recorder.trial for recorder in live)

    def mark_spent(self) -> None:
        """Store that the run ends here, so that readers take its answer so far as the final one."""
        if not self.is_spent:
            self._run.set_budget(self._limit, is_spent=True)
            self.is_spent = True

    def _left(self, to_stop: Iterable[Trial]) -> float:
        """Return the chip-hours that are not spent, less those that it may take to stop these trials."""
        for_stopping = sum(trial.variant.chips * trial.variant.settings.grace_period for trial in to_stop) / 3600
        return self._limit - min(for_stopping, MOST_KEPT_FOR_STOPPING * self._limit) - sum(self._spent.values())

    def _expected(self, variant: Variant) -> float:
        """Return the chip-hours that the variant's next trial should be allowed, or 0 if nothing says."""
        seconds = self._longest_s.get(variant.name) or max(self._longest_s.values(), default=0)
        past = self._run.record.past.get(variant.kind_of_trial)
        if not seconds and past:
            seconds = past.trial_s or 0
        return variant.chips * (variant.settings.duration or seconds) / 3600


def _held_so_far(recorder: Recorder, now: float) -> float:
    """Return a live trial's chip-hours. It holds no chips while it waits in the queue after a preemption."""
    tally = recorder.tally
    if tally.started is None:
        return 0
    seconds = now - tally.started
    attempts = tally.in_order
    for attempt, following in zip(attempts, [*attempts[1:], None], strict=True):
        if attempt.interrupted and not attempt.was_restarted:
            admitted_again = following.started if following and following.started else now
            seconds -= admitted_again - attempt.interrupted.at
    return recorder.workload.chips * max(seconds, 0) / 3600
