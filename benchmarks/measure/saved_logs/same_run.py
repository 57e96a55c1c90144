"""Tell whether two pieces of log come from one execution. Counting one as two trials would give false verdicts."""

import bisect
import math
import re
import statistics
from collections.abc import Sequence
from typing import Literal

from benchmarks.measure.saved_logs import pace
from benchmarks.measure.saved_logs.pieces import Piece

Likeness = Literal["copy", "host", "unsure"]
"""A copy has the same process's steps. A host has another process's, which made them together with this one.

It is unsure where the pieces could be either, and could as well be of two very steady runs.
"""
ONE_EXECUTION = ("copy", "host")
Rows = Sequence[tuple[int, int]]

_MOST_STEPS_COMPARED = 200
_UNEVEN_FIRST_STEPS = 2
"""Hosts finish compiling at different times, so their first steps differ."""
_CLOCKS_DIFFER_BY_S = 2
_HOSTS_USUALLY_START_WITHIN_S = 30
_HOSTS_ALWAYS_START_WITHIN_S = 1800
"""JAX waits five minutes for the other hosts, unless it is told to wait longer."""
_HOST_IN_A_PATH = re.compile(r"(?:host|worker|rank|process|pod|slice-job-\d+)[-_]?\d+", re.IGNORECASE)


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
    if _is_a_copy(one, other, rows):
        # The trainer's own times may be in another zone than those that kubectl put beside the same lines.
        return None if are_apart and one.is_stamped == other.is_stamped else "copy"
    if is_one_file and one.stream is not other.stream:
        return "host" if _are_pods_of_one_attempt(one, other) else None
    if are_apart or not _agree(one.loss, other.loss, rows):
        return None
    if not is_one_file:
        return _likeness_of_files(one, other, rows, offsets)
    # Without --prefix, kubectl prints one pod's log after another's.
    if offsets:
        return "host"
    if _may_be_a_restart(one, other) or pace.does_one_draw_ahead(*_even_seconds(one, other, rows)):
        return None
    return "host"


def _is_a_copy(one: Piece, other: Piece, rows: Rows) -> bool:
    if len(rows) < min(pace.FEWEST_STEPS, len(one.step), len(other.step)):
        return False
    if not _differences(one.seconds, other.seconds, rows):
        return False
    # A steady run may log the same seconds as another. Its tokens per second have more digits.
    columns = ((one.seconds, other.seconds), (one.rate, other.rate), (one.loss, other.loss))
    if not all(_agree(ours, theirs, rows) for ours, theirs in columns):
        return False
    is_one_kind = one.stream.origin.is_metrics_file == other.stream.origin.is_metrics_file
    if one.stream.file == other.stream.file or one.has_times or other.has_times or not is_one_kind:
        return True
    return not pace.is_flat([f"{one.seconds[row]} {one.rate[row]}" for row, _ in rows])


def _likeness_of_files(one: Piece, other: Piece, rows: Rows, offsets: Sequence[float]) -> Likeness | None:
    """Judge two files that have the same losses, and whose steps have no times that set them apart."""
    if not _differences(one.seconds, other.seconds, rows):
        return "host" if offsets else None
    ours, theirs = _even_seconds(one, other, rows)
    if pace.does_one_draw_ahead(ours, theirs):
        return None
    if offsets and not (one.has_clock and offsets[0] == 0):  # Two hosts' clocks never agree to the microsecond.
        return "host"

    # Older MaxText gives its steps no times, but xpk and JAX give some to the lines before them.
    start_gap_s = 0.0
    if one.began and other.began and one.has_start_up and other.has_start_up and one.is_stamped == other.is_stamped:
        start_gap_s = abs(one.began - other.began)
    if start_gap_s > _HOSTS_ALWAYS_START_WITHIN_S:
        return None
    if _are_named_as_hosts(one, other):
        return "host"
    if len(ours) < pace.FEWEST_STEPS:
        return None
    if not pace.are_near(ours, theirs):
        return "unsure" if pace.do_gaps_cancel(ours, theirs) else None
    if 0 < start_gap_s <= _HOSTS_USUALLY_START_WITHIN_S or pace.share_their_noise(ours, theirs):
        return "host"
    return "unsure"


def _are_named_as_hosts(one: Piece, other: Piece) -> bool:
    """Return whether the files' paths first differ in a host's number, as run/host0.log and run/host1.log do."""
    path = str(one.stream.file)
    other_path = str(other.stream.file)
    for ours, theirs in zip(_HOST_IN_A_PATH.finditer(path), _HOST_IN_A_PATH.finditer(other_path), strict=False):
        if ours[0] != theirs[0]:
            return path[: ours.start()] == other_path[: theirs.start()]
    return False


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


def _even_seconds(one: Piece, other: Piece, rows: Rows) -> tuple[list[float], list[float]]:
    """Return the seconds that each piece gives the shared steps after the first few."""
    pairs = [(one.seconds[row], other.seconds[other_row]) for row, other_row in rows[_UNEVEN_FIRST_STEPS:]]
    known = [pair for pair in pairs if math.isfinite(sum(pair))]
    return [ours for ours, _ in known], [theirs for _, theirs in known]


def _shared_rows(one: Piece, other: Piece) -> list[tuple[int, int]]:
    """Return the row in each piece of the first steps that both have."""
    start = bisect.bisect_left(one.step, other.step[0])
    rows = []
    for row in range(start, min(start + _MOST_STEPS_COMPARED, len(one.step))):
        other_row = other.row_of(one.step[row])
        if other_row is not None:
            rows.append((row, other_row))
    return rows


def _agree(ours: Sequence[float], theirs: Sequence[float], rows: Rows) -> bool:
    return all(abs(gap) <= pace.ROUNDING for gap in _differences(ours, theirs, rows))


def _differences(ours: Sequence[float], theirs: Sequence[float], rows: Rows) -> list[float]:
    """Return the differences in those rows in which both values are known."""
    differences = (ours[row] - theirs[other_row] for row, other_row in rows)
    return [difference for difference in differences if math.isfinite(difference)]
