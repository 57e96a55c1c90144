"""The verdict comes from the timed steps, and its explanation from the profiled ones. Do they tell the same story?"""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean

from benchmarks.explaining.changes import Pair
from benchmarks.explaining.wording import TimeUnit
from benchmarks.spec.keys.metrics import CHIP_TIME
from benchmarks.spec.variant import Variant
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compare import Comparison
from benchmarks.verdicts.intervals import mean_difference
from benchmarks.verdicts.work import differing_sizes

_FAR_APART = 0.5
"""Two changes disagree if they differ by more than this share of the larger."""
_MORE_THAN_ROUNDING = 0.1
"""Short steps that are logged in milliseconds make their tokens seem to differ by a few percent."""
_UNLIKE_STEPS = 1.5
"""A profiled step that is this many times longer or shorter than a timed one is another kind of step."""


def disagreements(
    variant: Variant,
    baseline: Variant,
    comparison: Comparison,
    pair: Pair,
    timed_s: Mapping[int, float],
    baseline_timed_s: Mapping[int, float],
    margin: float,
) -> Iterator[Caveat]:
    """Yield the caveats. `timed_s` and `baseline_timed_s` are each side's mean timed step, by round."""
    name = variant.name
    if comparison.metric.name != CHIP_TIME.name:
        message = f"The verdict goes by {comparison.metric.words}, and the profiles explain only the time of a step."
        yield Caveat(kind="other_metric", message=message)
    shared = timed_s.keys() & baseline_timed_s.keys()
    if len(shared) >= 2:
        timed_s = {number: timed_s[number] for number in shared}
        baseline_timed_s = {number: baseline_timed_s[number] for number in shared}
    if not (timed_s and baseline_timed_s):
        return
    timed_step_s = fmean(baseline_timed_s.values())
    timed_change_s, half_width = mean_difference(timed_s, baseline_timed_s, pair.alpha, paired=len(shared) >= 2)
    profiled = pair.step_change()
    unit = TimeUnit.suiting(timed_step_s)

    is_by_step = comparison.metric.name == CHIP_TIME.name
    if is_by_step and (_differ_in_size(variant, baseline) or _logs_other_work(comparison, timed_s, baseline_timed_s)):
        is_by_step = False
        message = (
            f"A step of {name} has another size, or other chips, than one of {comparison.baseline}. These parts go by "
            "the step, so a longer one need not be worse."
        )
        yield Caveat(kind="unequal_steps", message=message)

    has_a_verdict = is_by_step and comparison.verdict in ("slower", "faster")
    has_timed_changed = half_width is not None and abs(timed_change_s) > half_width
    gap_s = abs(profiled.change_s - timed_change_s)
    larger_s = max(abs(profiled.change_s), abs(timed_change_s))
    is_far = gap_s > max(margin * timed_step_s, _FAR_APART * larger_s)
    if is_far and (has_a_verdict or has_timed_changed or profiled.stands_out):
        message = (
            f"The timed steps of {name}, which give the verdict ({comparison.verdict}), differ from the baseline's by "
            f"{unit.text(timed_change_s, '+')}, and its profiled steps by {unit.text(profiled.change_s, '+')}. So the "
            "profiles do not explain the verdict. Profile more steps, or other ones."
        )
        yield Caveat(kind="profile_disagrees", message=message)
    elif not 1 / _UNLIKE_STEPS < profiled.baseline_s / timed_step_s < _UNLIKE_STEPS:
        message = (
            f"A profiled step of {comparison.baseline} takes {unit.text(profiled.baseline_s)}, and a timed one "
            f"{unit.text(timed_step_s)}. The profiler may slow it, or the log may count other time than the profile."
        )
        yield Caveat(kind="unlike_steps", message=message)


def _differ_in_size(variant: Variant, baseline: Variant) -> bool:
    has_other_tokens = variant.settings.tokens_per_step != baseline.settings.tokens_per_step
    return has_other_tokens or variant.chips != baseline.chips or bool(differing_sizes(variant, baseline))


def _logs_other_work(
    comparison: Comparison, timed_s: Mapping[int, float], baseline_timed_s: Mapping[int, float]
) -> bool:
    """Return whether the verdict's ratio, which goes by the logged tokens, is far from that of the steps' times."""
    if comparison.ratio is None:
        return False
    log_ratio = fmean(map(math.log, timed_s.values())) - fmean(map(math.log, baseline_timed_s.values()))
    return abs(math.log(comparison.ratio) - log_ratio) > _MORE_THAN_ROUNDING
