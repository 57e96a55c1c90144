"""Compare the seconds that two logs give the same steps.

Hosts wait for each other in every step. So they are slow in the same steps, and the gaps between their seconds never
add up. Separate runs each have noise of their own, and a pace of their own.
"""

import bisect
import math
import statistics
from collections import Counter
from collections.abc import Hashable, Sequence

ROUNDING = 0.00051
"""A log has three decimals, and a metrics file has all."""
FEWEST_STEPS = 3
_STANDARD_ERRORS = 3
_USUAL_GAP_OF_HOSTS_S = 0.021
_USUAL_GAP_OF_HOSTS = 0.01
"""This is a share of the step. Hosts may differ by this or by the seconds above, whichever is more."""
_LEAST_CORRELATION = 0.7
_SHARE_OF_A_FLAT_LOG = 0.75


def is_flat(figures: Sequence[Hashable]) -> bool:
    """Return whether nearly all steps have the very same figures. Then it proves nothing that another log has them."""
    if len(figures) <= FEWEST_STEPS:
        return False
    return max(Counter(figures).values()) >= _SHARE_OF_A_FLAT_LOG * len(figures)


def does_one_draw_ahead(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Return whether the gaps add up to more than their noise and the rounding explain."""
    gaps_s = _gaps(ours, theirs)
    if len(gaps_s) < FEWEST_STEPS:
        return False
    explained_s = 2 * ROUNDING + _STANDARD_ERRORS * statistics.stdev(gaps_s)
    return abs(sum(gaps_s)) > explained_s * math.sqrt(len(gaps_s))


def do_gaps_cancel(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Return whether all the gaps add up to no more than one. A host that sees a step end late makes up for it."""
    gaps_s = _gaps(ours, theirs)
    return abs(sum(gaps_s)) <= max(map(abs, gaps_s))


def are_near(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Return whether the logs are as near in a usual step as those of two hosts."""
    usual_gap_s = statistics.median(map(abs, _gaps(ours, theirs)))
    return usual_gap_s <= max(_USUAL_GAP_OF_HOSTS * statistics.median(ours), _USUAL_GAP_OF_HOSTS_S)


def share_their_noise(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Return whether the same steps are slow and quick in both, beyond chance.

    Ranks are compared, since one step that saves a checkpoint is slow in separate runs too.
    """
    if is_flat(ours) or is_flat(theirs):
        return False
    try:
        correlation = statistics.correlation(_ranks(ours), _ranks(theirs))
    except statistics.StatisticsError:  # There are too few steps, or they are all equal.
        return False
    return correlation >= max(_LEAST_CORRELATION, _STANDARD_ERRORS / math.sqrt(len(ours) - 1))


def _gaps(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [our_s - their_s for our_s, their_s in zip(ours, theirs, strict=True)]


def _ranks(values: Sequence[float]) -> list[float]:
    """Equal values share the middle of their ranks."""
    in_order = sorted(values)
    return [(bisect.bisect_left(in_order, value) + bisect.bisect_right(in_order, value)) / 2 for value in values]
