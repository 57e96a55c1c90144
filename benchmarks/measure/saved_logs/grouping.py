"""Put pieces of log together into trials. A trial is one execution, however many hosts and files show it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.measure.saved_logs.pieces import Piece
from benchmarks.measure.saved_logs.same_run import ONE_EXECUTION, Likeness, have_other_names, likeness
from benchmarks.spec.variant import Variant

_LONGEST_BREAK_S = 3600
"""A training that starts from its first step after a longer break than this is another run, and no restart."""
_LONGEST_WAIT_S = 24 * 3600
"""One that goes on from a checkpoint may have waited this long for its chips."""


@dataclass(eq=False)
class FoundAttempt:
    """One start of a workload, as all its hosts and files show it."""

    pieces: list[Piece]

    @property
    def last_step(self) -> int:
        return max(piece.step[-1] for piece in self.pieces if piece.step)

    def parts(self) -> Iterator[tuple[Piece, int]]:
        """Yield the pieces that are read, each with the position of its first line that is new.

        One host's log stands for all. Another piece follows it only for the steps that come after its last.
        """
        lead, *others = sorted(self.pieces, key=_order_of_preference)
        yield lead, lead.start
        last_step = lead.step[-1] if lead.step else math.inf
        for piece in others:
            if not piece.step or piece.step[-1] <= last_step:
                continue
            known = [position for step, position in zip(piece.step, piece.position, strict=True) if step <= last_step]
            yield piece, known[-1] + 1 if known else piece.start
            last_step = piece.step[-1]


@dataclass(eq=False)
class FoundTrial:
    variant: Variant
    attempts: list[FoundAttempt]
    also_shown_by: list[Piece] = field(default_factory=list)
    """Pieces that are not read. A metrics file cannot say which attempt each of its steps belongs to."""
    repeated_by: dict[Path, Likeness] = field(default_factory=dict)
    """The files that show steps again which an earlier file has."""
    may_repeat_another: bool = False
    """Nothing tells whether it is a run of its own, or an earlier trial as another host saw it."""

    @property
    def pieces(self) -> list[Piece]:
        return [piece for attempt in self.attempts for piece in attempt.pieces]

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(piece.stream.file for piece in (*self.pieces, *self.also_shown_by)))

    @property
    def workload(self) -> str:
        return next((piece.workload for piece in self.pieces if piece.workload), "")

    @property
    def began(self) -> float | None:
        return min((piece.began for piece in self.pieces if piece.began), default=None)


def trials_of(pieces: Iterable[Piece], variant: Variant, are_files_separate: bool) -> list[FoundTrial]:
    """Return the trials that one variant's pieces show.

    With `are_files_separate`, two files that have the same step numbers are two trials. Parts that meet are joined.
    """
    trials: list[FoundTrial] = []
    for piece in sorted(pieces, key=_order_of_events):
        candidates = trials
        if are_files_separate:
            candidates = [trial for trial in trials if piece.stream.file in trial.files]
        if _add_as_same_steps(piece, candidates) or _add_as_later_steps(piece, trials, are_files_separate):
            continue
        is_unsure = any(likeness(piece, trial.pieces[0]) == "unsure" for trial in candidates)
        trials.append(FoundTrial(variant, [FoundAttempt([piece])], may_repeat_another=is_unsure))
    if all(trial.began for trial in trials):
        return sorted(trials, key=lambda trial: trial.began or 0)
    return sorted(trials, key=lambda trial: min(piece.stream.number for piece in trial.pieces))


def is_one_execution(one: FoundTrial, other: FoundTrial) -> bool:
    for attempt in one.attempts:
        for other_attempt in other.attempts:
            if likeness(attempt.pieces[0], other_attempt.pieces[0]) in ONE_EXECUTION:
                return True
    return False


def _add_as_same_steps(piece: Piece, trials: Iterable[FoundTrial]) -> bool:
    for trial in trials:
        for attempt in trial.attempts:
            likenesses = (likeness(piece, other) for other in attempt.pieces)
            found = next((kind for kind in likenesses if kind in ONE_EXECUTION), None)
            if not found:
                continue
            if piece.stream.file not in trial.files:
                trial.repeated_by[piece.stream.file] = found
            if piece.stream.origin.is_metrics_file and len(trial.attempts) > 1:
                trial.also_shown_by.append(piece)
            else:
                attempt.pieces.append(piece)
            return True
    return False


def _add_as_later_steps(piece: Piece, trials: Iterable[FoundTrial], are_files_separate: bool) -> bool:
    """Add a piece that goes on where a trial broke off: the next part of its log, or a restart."""
    candidates = [trial for trial in trials if _goes_on(piece, trial)]
    if are_files_separate:
        candidates = [trial for trial in candidates if not _leaves_a_hole(piece, trial)]
    if not candidates:
        return False
    trial = min(candidates, key=lambda trial: _distance(piece, trial))
    attempt = trial.attempts[-1]
    pods = {other.stream.origin.pod for other in attempt.pieces}
    is_in_a_new_pod = bool(piece.stream.origin.pod) and not pods & {piece.stream.origin.pod, ""}
    if piece.has_start_up or is_in_a_new_pod or piece.step[0] <= attempt.last_step:
        trial.attempts.append(FoundAttempt([piece]))
    else:
        attempt.pieces.append(piece)
    return True


def _goes_on(piece: Piece, trial: FoundTrial) -> bool:
    attempt = trial.attempts[-1]
    latest = max(attempt.pieces, key=lambda other: other.step[-1] if other.step else -1)
    if not (piece.step and latest.step) or any(have_other_names(piece, other) for other in attempt.pieces):
        return False
    break_s = 0.0
    if piece.began and latest.ended:
        break_s = piece.began - latest.ended
        if piece.has_times and latest.has_times and piece.at[0] < latest.at[-1]:
            return False
    if break_s > _LONGEST_WAIT_S:
        return False
    if piece.step[0] > attempt.last_step:
        return True

    is_one_file = piece.stream.file == latest.stream.file
    if piece.step[0] <= max(trial.pieces[0].step[0], 1):
        # It trains from the start. That is a restart only where a log shows it right after a start that broke off.
        return is_one_file and break_s <= _LONGEST_BREAK_S and not latest.is_complete(trial.variant)
    # It went back to a checkpoint, unless it is only the end of another run's log.
    return is_one_file or (piece.has_start_up and piece.step[-1] > attempt.last_step)


def _leaves_a_hole(piece: Piece, trial: FoundTrial) -> bool:
    """A file that starts well after a trial's last step may be the end of another run's log."""
    stride = piece.step[1] - piece.step[0] if len(piece.step) > 1 else 1
    return piece.stream.file not in trial.files and piece.step[0] > trial.attempts[-1].last_step + stride


def _distance(piece: Piece, trial: FoundTrial) -> tuple[bool, bool, float, int]:
    """Return a key that is lowest for the trial that the piece most likely belongs to."""
    is_in_another_file = piece.stream.file not in trial.files
    is_in_another_folder = piece.stream.file.parent not in {file.parent for file in trial.files}
    ends = [other.ended for other in trial.attempts[-1].pieces if other.ended]
    break_s = abs(piece.began - max(ends)) if piece.began and ends else 0
    return is_in_another_file, is_in_another_folder, break_s, abs(piece.step[0] - 1 - trial.attempts[-1].last_step)


def _order_of_events(piece: Piece) -> tuple[bool, float, int, int, int]:
    """Logs come before metrics files, since only they show restarts."""
    first_step_at = piece.at[0] if piece.has_times else math.inf
    first_step = piece.step[0] if piece.step else 0
    return piece.stream.origin.is_metrics_file, first_step_at, first_step, piece.stream.number, piece.start


def _order_of_preference(piece: Piece) -> tuple[int, bool, bool, int, str]:
    """The lead has the earliest step. A log tells more than a metrics file, and the first pod is the first host."""
    first_step = piece.step[0] if piece.step else 0
    origin = piece.stream.origin
    return first_step, origin.is_metrics_file, not piece.has_times, -len(piece.step), origin.pod
