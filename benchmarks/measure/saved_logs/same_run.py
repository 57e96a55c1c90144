"""Tell whether two pieces of log come from one execution. Counting one as two trials would give false verdicts."""

import bisect
import math
import statistics
from collections.abc import Sequence
from typing import Literal

from benchmarks.measure.saved_logs.pieces import Piece

Likeness = Literal["copy", "host"]
"""A copy has the same process's steps. A host has another process's, which made them together with this one."""

_MOST_STEPS_COMPARED = 200
_FEWEST_STEPS_COMPARED = 3
_UNEVEN_FIRST_STEPS = 2
"""Hosts finish compiling at different times, so their first steps differ."""
_ROUNDING = 0.00051
"""A log has three decimals, and a metrics file has all."""
_CLOCKS_DIFFER_BY_S = 2
_HOSTS_DIFFER_BY_S = 0.0021
_SAME_PACE = 0.01


def likeness(one: Piece, other: Piece) -> Likeness | None:
    """Return how the pieces show the same steps of one execution, or None if they do not."""
    if have_other_names(one, other):
        return None
    is_one_file = one.stream.file == other.stream.file
    if not (one.step and other.step):
        if one.readings == other.readings:
            return "copy"
        return "host" if is_one_file and _do_times_overlap(one, other) is not False else None

    rows = _shared_rows(one, other)
    if not rows:
        return None
    offsets = _differences(one.at, other.at, rows)
    are_apart = bool(offsets) and statistics.median(map(abs, offsets)) > _CLOCKS_DIFFER_BY_S
    have_same_losses = all(abs(gap) <= _ROUNDING for gap in _differences(one.loss, other.loss, rows))
    gaps_s = _differences(one.seconds, other.seconds, rows)
    has_enough_steps = len(rows) >= min(_FEWEST_STEPS_COMPARED, len(one.step), len(other.step))
    if gaps_s and has_enough_steps and have_same_losses and all(abs(gap) <= _ROUNDING for gap in gaps_s):
        # The trainer's own times may be in another zone than those that kubectl put beside the same lines.
        return None if are_apart and one.is_stamped == other.is_stamped else "copy"
    if is_one_file and one.stream is not other.stream:
        return "host" if _are_pods_of_one_attempt(one, other) else None
    if are_apart or not have_same_losses:
        return None
    if is_one_file:
        # Without --prefix, kubectl prints one pod's log after another's.
        return "host" if offsets or not _may_be_a_restart(one, other) else None
    if not gaps_s:
        return "host" if offsets else None
    # Times that are equal to the last digit were rounded, and do not show that the steps were made together.
    are_simultaneous = bool(offsets) and offsets[0] != 0
    step_s = statistics.median(one.seconds[row] for row, _ in rows)
    return "host" if _keep_in_step(gaps_s[_UNEVEN_FIRST_STEPS:], step_s, are_simultaneous) else None


def have_other_names(one: Piece, other: Piece) -> bool:
    if not (one.cluster_workload and other.cluster_workload):
        return bool(one.run_name and other.run_name) and one.run_name != other.run_name
    shorter, longer = sorted([one.cluster_workload, other.cluster_workload], key=len)
    if one.stream.file == other.stream.file:
        return shorter != longer
    # A name that was taken from a pod's may have more at its end than the one in the pod's label.
    return not f"{longer}-".startswith(f"{shorter}-")


def _are_pods_of_one_attempt(one: Piece, other: Piece) -> bool:
    """The pods of one workload are its hosts, unless one came after the other."""
    overlap = _do_times_overlap(one, other)
    if overlap is not None:
        return overlap
    went_on_from_the_other = one.has_start_up and other.has_start_up and one.step[0] != other.step[0]
    return not went_on_from_the_other


def _may_be_a_restart(one: Piece, other: Piece) -> bool:
    """A restart prints its start-up again, and does not make the very steps that the start before it made."""
    later = max(one, other, key=lambda piece: piece.start)
    have_same_steps = one.step[0] == other.step[0] and abs(one.step[-1] - other.step[-1]) <= 1
    return later.has_start_up and not have_same_steps


def _do_times_overlap(one: Piece, other: Piece) -> bool | None:
    """Return None if the times are not known."""
    if not (one.began and one.ended and other.began and other.ended):
        return None
    return max(one.began, other.began) <= min(one.ended, other.ended) + _CLOCKS_DIFFER_BY_S


def _keep_in_step(gaps_s: Sequence[float], step_s: float, are_simultaneous: bool) -> bool:
    """Hosts wait for each other in every step, so the gaps between their seconds never add up. Those of runs do."""
    if len(gaps_s) < _FEWEST_STEPS_COMPARED:
        return are_simultaneous
    root = math.sqrt(len(gaps_s))
    lead_s = abs(sum(gaps_s)) - 2 * _ROUNDING * root
    usual_gap_s = statistics.median(map(abs, gaps_s))
    if are_simultaneous:
        is_near = usual_gap_s <= max(_SAME_PACE * step_s, 10 * _HOSTS_DIFFER_BY_S)
        return is_near and lead_s <= 3 * statistics.stdev(gaps_s) * root
    # Steps of a few milliseconds are this near to each other in any two runs.
    is_near = usual_gap_s <= min(_SAME_PACE * step_s, _HOSTS_DIFFER_BY_S)
    return is_near and lead_s <= max(map(abs, gaps_s))


def _shared_rows(one: Piece, other: Piece) -> list[tuple[int, int]]:
    """Return the row in each piece of the first steps that both have."""
    start = bisect.bisect_left(one.step, other.step[0])
    rows = []
    for row in range(start, min(start + _MOST_STEPS_COMPARED, len(one.step))):
        other_row = other.row_of(one.step[row])
        if other_row is not None:
            rows.append((row, other_row))
    return rows


def _differences(ours: Sequence[float], theirs: Sequence[float], rows: Sequence[tuple[int, int]]) -> list[float]:
    """Return the differences in those rows in which both values are known."""
    differences = (ours[row] - theirs[other_row] for row, other_row in rows)
    return [difference for difference in differences if math.isfinite(difference)]
