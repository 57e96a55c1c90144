"""Find when training broke off and when it went on, and what became of each of the recipe's disruptions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.measure.rows import Step
from benchmarks.measure.tally import CLOCK_SLACK_S, Attempt, Pause, Tally, pause_before
from benchmarks.planning.soak import role_hit
from benchmarks.store.records import DisruptionOutcome, Mark
from benchmarks.trainers.registry import trainer_of
from runner.events import Exited

_NOTICING_S = 60
"""How long a fault may take to stop the training."""


@dataclass(frozen=True)
class Recovery:
    """One break in training, from a fault to the next step."""

    attempt: int
    """The number of the attempt that broke off."""
    fault: float
    end: float
    resumed_from: int | None = None
    """The first step of the next attempt that made any, or the step that a rewind went back to."""
    pause: Pause | None = None
    """The wait for a step, if the same attempt went on. It does when one of Pathways' workers restarts in place."""

    @property
    def seconds(self) -> float:
        return round(max(self.end - self.fault, 0), 6)


def recoveries(tally: Tally) -> list[Recovery]:
    """Return, in order, each break in training after which a step was made."""
    found: list[Recovery] = []
    previous_number = None
    previous_fault = 0.0
    for number, attempt in sorted(tally.attempts.items()):
        if not (attempt.first and attempt.last):
            continue
        if previous_number is not None:
            found.append(Recovery(previous_number, previous_fault, attempt.first.at, attempt.first.number))
        in_place = list(_recoveries_in_place(tally, number, attempt.first, attempt.last))
        found += _with_rewinds(in_place, number, attempt)
        previous_number = number
        previous_fault = _fault_time(attempt, attempt.last.at)
    return found


def is_trainers_exit(exited: Exited) -> bool:
    """Return whether the process was one of the trainer's, whose failure ends the attempt."""
    return exited.source.startswith("trainer")


def _fault_time(attempt: Attempt, last_step_at: float) -> float:
    """Return the time of the first sign of the fault that ended the attempt."""
    if attempt.marked("stall"):
        # A stall began with the last step, though it was noticed later.
        return last_step_at
    signs = [at for at in attempt.fault_times if at >= last_step_at - CLOCK_SLACK_S]
    first_sign = min(signs, default=last_step_at)
    return max(first_sign, last_step_at)


def _recoveries_in_place(tally: Tally, number: int, first: Step, last: Step) -> Iterator[Recovery]:
    """Yield a recovery for each failure that attempt `number` survived between its first step and its last."""
    exits = sorted(tally.attempts[number].exits, key=lambda exited: exited.at)
    if not exits:
        return
    usual_step_s = tally.timing.totals().seconds.median() or 0
    pauses = [pause for pause in tally.pauses if pause.attempt == number]
    pauses.sort(key=lambda pause: pause.end)
    recovered_at = first.at - CLOCK_SLACK_S
    for exited in exits:
        if not is_trainers_exit(exited) and recovered_at < exited.at < last.at - CLOCK_SLACK_S:
            pause = _pause_caused_by(exited, pauses, usual_step_s)
            recovered_at = pause.end if pause else exited.at
            yield Recovery(number, exited.at, recovered_at, pause=pause)


def _with_rewinds(in_place: Sequence[Recovery], number: int, attempt: Attempt) -> list[Recovery]:
    """Add the attempt's rewinds. Each is a recovery that ends with its first step, as one by a restart does."""
    found = list(in_place)
    for rewind in attempt.counter.rewinds:
        pause = pause_before(rewind, number)
        explained = [recovery for recovery in found if recovery.pause == pause]
        fault = explained[0].fault if explained else rewind.before.at
        found = [recovery for recovery in found if recovery not in explained]
        found.append(Recovery(number, fault, rewind.first.at, rewind.first.number, pause))
    return sorted(found, key=lambda recovery: recovery.fault)


def _pause_caused_by(exited: Exited, pauses: Sequence[Pause], usual_step_s: float) -> Pause | None:
    near = [pause for pause in pauses if pause.end > exited.at and pause.start < exited.at + _NOTICING_S]
    # Prefer the first pause that stands out to the longest, since the longest may belong to the next fault.
    for pause in near:
        if pause.length_s > 2 * usual_step_s:
            return pause
    return max(near, default=None)


def disruption_outcomes(tally: Tally) -> tuple[DisruptionOutcome, ...]:
    """Return what has become of each of the recipe's disruptions so far."""
    settings = tally.variant.settings
    if not settings.disruptions:
        return ()
    found = recoveries(tally)
    outcomes = []
    for index, disruption in enumerate(settings.disruptions):
        blank = DisruptionOutcome(method=disruption.method, role=role_hit(disruption, settings))
        marks = [mark for mark in tally.marks if mark.index == index]
        outcomes.append(_filled_in(blank, tally, marks, found))
    return tuple(outcomes)


def _filled_in(
    blank: DisruptionOutcome, tally: Tally, marks: Sequence[Mark], found: Sequence[Recovery]
) -> DisruptionOutcome:
    """Return the outcome of the disruption that `marks` are about."""
    if not marks:
        return blank.model_copy(update={"problem": "It never fired."})
    if marks[-1].kind == "missed":
        return blank.model_copy(update={"problem": f"It never fired. {marks[-1].message}".strip()})
    tries = [mark for mark in marks if mark.kind == "disrupting"]
    sent = tries[-1] if tries else marks[-1]
    caused_failure = _caused_failure(tally, sent)
    # A client that died while sending the fault stored no `disrupted`. A failure is then proof enough that it fired.
    if not caused_failure and marks[-1].kind != "disrupted":
        return blank.model_copy(update={"problem": "It never fired, as far as is known: sending it was cut short."})
    fired = blank.model_copy(update={"fired_at": sent.at, "step": sent.step})
    if not caused_failure:
        problem = "No process failed of it. The trainer may ignore the signal, or exit with 0 on it."
        return fired.model_copy(update={"problem": problem})
    for recovery in found:
        if recovery.attempt == sent.attempt and recovery.fault >= sent.at - CLOCK_SLACK_S:
            changes = {
                "resumed_from": recovery.resumed_from,
                "recovered_after_s": round(max(recovery.end - sent.at, 0), 6),
                "problem": _lost_checkpoint(tally, recovery),
            }
            return fired.model_copy(update=changes)
    return fired.model_copy(update={"problem": "No step followed it."})


def _caused_failure(tally: Tally, sent: Mark) -> bool:
    """Return whether a process failed, or the attempt was interrupted, soon after the fault was sent."""
    attempt = tally.attempts[sent.attempt]
    if any(tally.follows_from(sent, exited) for exited in attempt.exits):
        return True
    if not attempt.interrupted:
        return False
    return attempt.interrupted.at - sent.at < tally.variant.settings.grace_period + _NOTICING_S


def _lost_checkpoint(tally: Tally, recovery: Recovery) -> str | None:
    """Return a sentence if training went back further than its checkpoints explain."""
    period = trainer_of(tally.variant).checkpoint_period(tally.variant.settings)
    attempt = tally.attempts[recovery.attempt]
    last = attempt.last
    for rewind in attempt.counter.rewinds:
        if rewind.first.at == recovery.end:
            last = rewind.before
    if not period or not last or recovery.resumed_from is None:
        return None
    lost = last.number - recovery.resumed_from
    # The newest checkpoint may not have been complete yet, but the one before it must be there.
    if lost > 2 * period:
        return f"It went back {lost} steps, with a checkpoint every {period}. Does `output_dir` outlive a pod?"
    return None
