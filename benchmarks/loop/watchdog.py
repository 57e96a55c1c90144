"""Watches one live trial: ends it on time, deals with stalls and crash loops, and injects the recipe's disruptions.

Whatever it does is in the store first, and all that it must remember is in the tally. So a successor repeats nothing.
"""

import contextlib
import math
import time
from collections.abc import Callable

from benchmarks.loop.progress import Progress
from benchmarks.loop.recorder import Recorder
from benchmarks.measure.causes import cause_of
from benchmarks.measure.objectives import span
from benchmarks.measure.recoveries import disruption_outcomes
from benchmarks.measure.summary import bad_loss
from benchmarks.measure.tally import Attempt
from benchmarks.planning.soak import role_hit
from benchmarks.spec.keys.soak import Disruption
from benchmarks.store.records import Cause, Decision, FinalState, Mark
from benchmarks.trainers.registry import trainer_of
from runner.backend import Backend
from runner.errors import Unreachable, WorkloadError
from runner.workload import Method

_STALL_S, _FIRST_STEP_S, _TIMES_THE_LONGEST_WAIT = 3600, 3 * 3600, 10
_LONGEST_TICK_S = 5
"""Any more time between two looks was spent asleep or blocked, and says nothing about the trainer."""
_LONGEST_UNREAD_S = 3600
"""For how long a log that is out of reach excuses a lack of steps."""
_ASLEEP_S, _CATCHING_UP_S = 60, 15
_MOST_TRIES, _RETRY_S = 5, 2
_TAKING_EFFECT_S = 60
_FOR_A_STALL: tuple[Method, ...] = ("kill", "delete_pod")


class Watchdog:
    def __init__(
        self, recorder: Recorder, backend: Backend, progress: Progress, clock: Callable[[], float] = time.time
    ) -> None:
        self.recorder = recorder
        self._backend, self._progress, self._clock = backend, progress, clock
        self._tally, self._settings = recorder.tally, recorder.trial.variant.settings
        self._looked = clock()
        self._blind_until = self._looked if recorder.tally.attempts else -math.inf
        self._signs_of_life: object = None
        self._quiet_s = self._unread_s = 0.0
        self._is_stopped = False

    def look(self, in_outage: bool = False) -> None:
        """Call only between lists of events."""
        now = self._clock()
        elapsed, self._looked = now - self._looked, now
        if in_outage or (elapsed > _ASLEEP_S):
            self._blind_until = now
        if in_outage:
            return
        attempt = self._tally.attempts.get(self._tally.attempt, Attempt())
        tick_s = min(max(elapsed, 0), _LONGEST_TICK_S)
        self._unread_s = self._unread_s + tick_s if self.recorder.is_unreadable else 0
        self._count_quiet(attempt, 0 if 0 < self._unread_s <= _LONGEST_UNREAD_S else tick_s)
        # After a time without news, the tally is behind. Acting on it would hit an attempt that is long gone.
        is_current = now - self._blind_until > _CATCHING_UP_S or (attempt.last and attempt.last.at > self._blind_until)
        if is_current and not self._tally.decision:
            self._end_if_due(now)
        if is_current and not self._tally.decision:
            self._handle_stall(attempt)
            self._disrupt_if_due(attempt, now)
        with contextlib.suppress(Unreachable):  # the next look tries again
            self._carry_out_decision()

    def stop(self, state: FinalState, cause: Cause | None = None) -> None:
        self._decide(state, cause)
        self._carry_out_decision()

    def _decide(self, state: FinalState, cause: Cause | None = None) -> None:
        """The first decision stands."""
        if not self._tally.decision:
            self.recorder.commit(Decision(self._clock(), state, cause))

    def _carry_out_decision(self) -> None:
        if self._tally.decision and not self._is_stopped:
            self._backend.stop(self.recorder.workload.name)
            self._is_stopped = True

    def _end_if_due(self, now: float) -> None:
        tally, duration = self._tally, self._settings.duration
        if duration and (cause := bad_loss(tally)):
            self._decide("invalid", cause)
        elif cause := self._crash_loop():
            self._decide("failed", cause)
        elif duration and (started := tally.started) is not None and now - started >= duration:
            self._say(f"its {span(duration)} are over.")
            self._decide("succeeded")
        elif self._has_made_its_steps():
            self._decide("succeeded")

    def _has_made_its_steps(self) -> bool:
        """For a trainer that cannot be told how many to make."""
        steps, tally = self._settings.steps, self._tally
        if trainer_of(tally.variant).stops_by_itself or not steps or not (last := tally.last_step):
            return False
        return max(len(tally.steps), last.number) >= steps

    def _crash_loop(self) -> Cause | None:
        """Preemptions and the recipe's own disruptions neither count nor break the row."""
        tally, limit = self._tally, self._settings.crash_loop_limit
        if not limit or len(tally.attempts) < limit:
            return None
        in_a_row, furthest = 0, -1
        for attempt in tally.in_order:
            if attempt.last and attempt.last.number > furthest:
                in_a_row, furthest = 0, attempt.last.number
            elif attempt.interrupted and attempt.interrupted.kind == "restart" and not attempt.marked("disrupting"):
                in_a_row += 1
        if in_a_row < limit:
            return None
        latest = cause_of(tally.latest_failure, tally.variant) if tally.latest_failure else None
        reached = f"none got past step {furthest}" if furthest >= 0 else "none made a step"
        message = f"{in_a_row} attempts in a row failed, and {reached}. {latest.message if latest else ''}"
        return Cause(kind="crash_loop", message=message.strip(), exit_code=latest and latest.exit_code)

    def _count_quiet(self, attempt: Attempt, elapsed: float) -> None:
        recorder, settings = self.recorder, self._settings
        # We cannot know how long someone's own program takes to log a step, if it ever does.
        is_users_command = trainer_of(recorder.trial.variant).runs_users_command
        any_output_counts = is_users_command and not (attempt.first or settings.stall.before_first_step)
        signs = self._tally.attempt, recorder.lines_taken if any_output_counts else recorder.steps_taken
        if signs != self._signs_of_life:
            self._signs_of_life, self._quiet_s = signs, 0
        elif attempt.started is not None and not attempt.interrupted and (attempt.last or not recorder.waiting):
            self._quiet_s += elapsed  # once it has trained, a pod that waits is no excuse: the others hold chips

    def _handle_stall(self, attempt: Attempt) -> None:
        stall, earlier = self._settings.stall, attempt.marked("stall")
        limit = (stall.after or _STALL_S) if attempt.last else (stall.before_first_step or _FIRST_STEP_S)
        if self._quiet_s < limit or self._settings.pathways.headless:
            return
        if attempt.last and not stall.after:
            limit = max(limit, _TIMES_THE_LONGEST_WAIT * max((it.length_s for it in self._tally.pauses), default=0))
        if self._quiet_s < limit + (self._settings.grace_period + _TAKING_EFFECT_S if earlier else 0):
            return
        since = f"after step {attempt.last.number}" if attempt.last else "from its start"
        message, self._quiet_s = f"It made no step for {span(self._quiet_s)} {since}.", 0
        self._mark("stall", message)
        restarts = sum(bool(it.interrupted and it.interrupted.kind == "restart") for it in self._tally.in_order)
        if stall.then == "warn":
            self._say(message)
        elif stall.then == "restart" and restarts < self._settings.max_restarts and self._restart(len(earlier)):
            self._say(f"{message} Restarting it.")
        else:
            self._decide(
                "stalled", Cause(kind="stall", message=f"{message} If that is normal, raise the `stall` limits.")
            )

    def _restart(self, failed_tries: int) -> bool:
        for method in _FOR_A_STALL[failed_tries:]:
            try:
                if self._backend.disrupt(self.recorder.workload.name, "trainer", method):
                    return True
            except WorkloadError:
                continue
            except Unreachable:  # it may have arrived
                return True
        return False

    def _disrupt_if_due(self, attempt: Attempt, now: float) -> None:
        """One at a time, and only into a trial that is training."""
        is_ending = attempt.interrupted or any(it.source.startswith("trainer") for it in attempt.exits)
        if not attempt.last or is_ending or self._tally.decision or self.recorder.is_unreadable:
            return
        due = next((i for i, it in enumerate(self._settings.disruptions) if self._is_due(i, it, attempt, now)), None)
        if due is None:
            return
        unsettled_since = now - self._settings.grace_period - _TAKING_EFFECT_S
        outcomes = disruption_outcomes(self._tally)
        if not any(it.recovered_after_s is None and (it.fired_at or -math.inf) > unsettled_since for it in outcomes):
            self._disrupt(due)

    def _is_due(self, index: int, disruption: Disruption, attempt: Attempt, now: float) -> bool:
        marks = [mark for mark in self._tally.marks if mark.index == index]
        if marks and (marks[-1].kind != "missed" or len(marks) >= 2 * _MOST_TRIES or now - marks[-1].at < _RETRY_S):
            return False
        if disruption.at_step is not None:
            return attempt.last is not None and attempt.last.number >= disruption.at_step
        first = self._tally.first_step
        return first is not None and now - first.at >= (disruption.after or 0)

    def _disrupt(self, index: int) -> None:
        disruption = self._settings.disruptions[index]
        role, why_not = role_hit(disruption, self._settings), ""
        self._mark("disrupting", index=index)
        try:
            if not self._backend.disrupt(self.recorder.workload.name, role, disruption.method):
                why_not = f"No {role} was running."
        except WorkloadError as refusal:
            why_not = str(refusal)
        except Unreachable:  # it may have arrived, so it is not sent again
            return
        self._mark("missed" if why_not else "disrupted", why_not, index)
        self._say(f"disruption {disruption.method} of the {role} {'missed' if why_not else 'sent'}. {why_not}".strip())

    def _mark(self, kind: str, message: str = "", index: int | None = None) -> None:
        step = last.number if (last := self._tally.last_step) else None
        self.recorder.commit(Mark(self._clock(), self._tally.attempt, kind, message, index, step))

    def _say(self, message: str) -> None:
        self._progress.say(f"{self.recorder.trial}: {message}")
