"""When training broke off and when it went on, and what became of each of the recipe's disruptions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.measure.tally import CLOCK_SLACK_S, Attempt, Pause, Tally
from benchmarks.planning.soak import role_hit
from benchmarks.store.records import DisruptionOutcome, Mark
from benchmarks.trainers.registry import trainer_of
from runner.events import Exited

_NOTICING_S = 60


@dataclass(frozen=True)
class Recovery:
    attempt: int
    """The one that broke off."""
    fault: float
    end: float
    resumed_from: int | None = None
    """The first step of the next attempt that made any."""
    pause: Pause | None = None
    """Where the attempt itself went on, as it does when one of Pathways' workers restarts in place."""

    @property
    def seconds(self) -> float:
        return round(max(self.end - self.fault, 0), 6)


def recoveries(tally: Tally) -> list[Recovery]:
    found: list[Recovery] = []
    broken: tuple[int, float] | None = None
    for number, attempt in sorted(tally.attempts.items()):
        if attempt.first and attempt.last:
            if broken:
                found.append(Recovery(*broken, attempt.first.at, attempt.first.number))
            found += _in_place(tally, number, attempt)
            broken = number, _fault_time(attempt, attempt.last.at)
    return found


def _fault_time(attempt: Attempt, last_step_at: float) -> float:
    """The first sign of it. A stall began with the last step, though it was noticed later."""
    signs = [it.at for it in (*attempt.exits, attempt.interrupted) if it and it.at >= last_step_at - CLOCK_SLACK_S]
    return last_step_at if attempt.marked("stall") else max(min(signs, default=last_step_at), last_step_at)


def _in_place(tally: Tally, number: int, attempt: Attempt) -> Iterator[Recovery]:
    assert attempt.first
    assert attempt.last
    recovered, usual_s = attempt.first.at - CLOCK_SLACK_S, tally.seconds.median() or 0
    pauses = sorted((it for it in tally.pauses if it.attempt == number), key=lambda it: it.end) if attempt.exits else []
    for exited in sorted(attempt.exits, key=lambda it: it.at):
        if not _ends_the_attempt(exited) and recovered < exited.at < attempt.last.at - CLOCK_SLACK_S:
            near = [it for it in pauses if it.end > exited.at and it.start < exited.at + _NOTICING_S]
            # The first that stands out, since a longer one may be the next fault's.
            pause = next((it for it in near if it.length_s > 2 * usual_s), max(near, default=None))
            recovered = pause.end if pause else exited.at
            yield Recovery(number, exited.at, recovered, pause=pause)


def _ends_the_attempt(exited: Exited) -> bool:
    return exited.source.startswith("trainer")


def disruption_outcomes(tally: Tally) -> tuple[DisruptionOutcome, ...]:
    settings = tally.variant.settings
    found = recoveries(tally) if settings.disruptions else []
    return tuple(
        _outcome(
            tally,
            DisruptionOutcome(method=disruption.method, role=role_hit(disruption, settings)),
            [mark for mark in tally.marks if mark.index == index],
            found,
        )
        for index, disruption in enumerate(settings.disruptions)
    )


def _outcome(
    tally: Tally, blank: DisruptionOutcome, marks: Sequence[Mark], found: Sequence[Recovery]
) -> DisruptionOutcome:
    if not marks or marks[-1].kind == "missed":
        return blank.model_copy(update={"problem": f"It never fired. {marks[-1].message if marks else ''}".strip()})
    sent = [mark for mark in marks if mark.kind == "disrupting"] or marks
    mark, attempt = sent[-1], tally.attempts[sent[-1].attempt]
    # A client that died while sending it left no word of success. An exit is proof enough.
    hurt = any(tally.follows_from(mark, it) for it in attempt.exits) or (
        attempt.interrupted and attempt.interrupted.at - mark.at < tally.variant.settings.grace_period + _NOTICING_S
    )
    if not hurt and marks[-1].kind != "disrupted":
        return blank.model_copy(update={"problem": "It never fired, as far as is known: sending it was cut short."})
    later = (it for it in found if it.attempt == mark.attempt and it.fault >= mark.at - CLOCK_SLACK_S)
    recovery = next(later, None) if hurt else None
    problem: str | None
    if not hurt:
        problem = "No process failed of it. The trainer may ignore the signal, or exit with 0 on it."
    elif recovery is None:
        problem = "No step followed it."
    else:
        problem = _lost_checkpoint(tally, attempt, recovery)
    changes = {
        "fired_at": mark.at,
        "step": mark.step,
        "resumed_from": recovery and recovery.resumed_from,
        "recovered_after_s": recovery and round(max(recovery.end - mark.at, 0), 6),
        "problem": problem,
    }
    return blank.model_copy(update=changes)


def _lost_checkpoint(tally: Tally, attempt: Attempt, recovery: Recovery) -> str | None:
    """The newest checkpoint may have been under way, but the one before it must be there."""
    period = trainer_of(tally.variant).checkpoint_period(tally.variant.settings)
    if period and attempt.last and recovery.resumed_from is not None:
        lost = attempt.last.number - recovery.resumed_from
        if lost > 2 * period:
            return f"It went back {lost} steps, with a checkpoint every {period}. Does `output_dir` outlive a pod?"
    return None
