"""This module finds what could make a comparison wrong, and by how much. That decides whether its verdict stands."""

import math
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean, median

from benchmarks.spec.keys.metrics import CHIP_TIME
from benchmarks.store.records import Summary
from benchmarks.verdicts.caveats import ANY_AMOUNT, Caveat, Doubt
from benchmarks.verdicts.compile_cache import doubts_of_cache
from benchmarks.verdicts.cost import labels_left_out
from benchmarks.verdicts.imported import doubts_of_import
from benchmarks.verdicts.loss import LossFinding
from benchmarks.verdicts.own_caveats import (
    first_few,
    unplanned_faults,
    usual_drift,
    without_a_ratio,
    wrong_device_counts,
)
from benchmarks.verdicts.sides import VariantTrials
from benchmarks.verdicts.split_rounds import doubts_of_split_rounds
from benchmarks.verdicts.work import differing_sizes, unmeasured_sizes

_MORE_THAN_CHANCE = 2
"""One more failure or restart on a side may be bad luck. This many more are taken to be the side's own."""
_LEAST_CLOCK_SHIFT = 0.01
_RARE_CLOCK_SHIFT = 0.05
_RARE_UNLOGGED_S = 1
_LEAST_TIME_AT_THE_END_S = 0.3
_MUCH_MISSING = 0.1
_EFFECT_OF_NODES = 0.06
"""Two sets of nodes are taken to differ by up to this much.

That covers a standard deviation of 2% for each: the worst between runs of one system in MLPerf Training's logs.
"""


def doubts_about(side: VariantTrials, baseline: VariantTrials, half_width: float = 0) -> list[Doubt]:
    """Return the doubts about a comparison of two measured sides. `half_width` is that of its log interval."""
    doubts = list(_against(side, baseline))
    doubts += [doubt.mirrored() for doubt in _against(baseline, side)]
    doubts += _of_own_nodes(side, baseline, half_width)
    doubts += doubts_of_split_rounds(side, baseline)
    doubts += doubts_of_import(side, baseline)
    doubts += doubts_of_cache(side, baseline)
    doubts += _of_overwritten_flags(side, baseline)
    if side.variant.settings.compare_by == CHIP_TIME.name:
        doubts += _of_unmeasured_work(side, baseline)
    else:
        doubts += _of_missing_labels(side, baseline)
    return doubts


def loss_caveat(side: VariantTrials, baseline: VariantTrials, finding: LossFinding | None) -> Caveat | None:
    """Return the caveat for a loss that departs, unless the sides are meant to learn differently."""
    if finding is None or side.variant.settings.model != baseline.variant.settings.model:
        return None
    if finding.kind == "ends_elsewhere" and differing_sizes(side.variant, baseline.variant):
        return None
    names = [side.variant.name, baseline.variant.name]
    if finding.is_baselines_fault:
        names.reverse()
    message = f"The loss of {names[0]} departs from that of {names[1]}: it {finding.detail}."
    return Caveat(kind="loss_departs", message=message)


def _against(side: VariantTrials, other: VariantTrials) -> Iterator[Doubt]:
    """Yield the doubts for which `side` is to blame."""
    yield from _of_failures(side, other)
    yield from _of_lone_retries(side, other)
    yield from _of_devices(side, other)
    if without_a_ratio(side):
        yield Doubt("metric_not_positive", ANY_AMOUNT, ANY_AMOUNT)
    if side.variant.settings.compare_by == CHIP_TIME.name:
        yield from _of_restarts(side, other)
        yield from _of_unlogged_time(side, other)
        yield from _of_work_after_the_last_line(side, other)
        yield from _of_drift(side, other)
        yield from _of_missing_steps(side)


def _of_failures(side: VariantTrials, other: VariantTrials) -> Iterator[Doubt]:
    """The trials that are left may be the lucky ones."""
    if len(side.failures) - len(other.failures) >= _MORE_THAN_CHANCE:
        yield Doubt("failed_trials", ANY_AMOUNT, ANY_AMOUNT)


def _of_lone_retries(side: VariantTrials, other: VariantTrials) -> Iterator[Doubt]:
    """Earlier versions ran a failed trial again without its partner, so the machines may have changed in between."""
    first_tries = {trial.round for trial in other.measured if not trial.retry}
    if sum(bool(trial.earlier_tries) and trial.round in first_tries for trial in side.measured) >= _MORE_THAN_CHANCE:
        yield Doubt("retries", ANY_AMOUNT, ANY_AMOUNT)


def _of_devices(side: VariantTrials, other: VariantTrials) -> Iterator[Doubt]:
    our_shares = {devices / side.variant.devices for devices in wrong_device_counts(side)}
    their_shares = {devices / other.variant.devices for devices in wrong_device_counts(other)}
    # If the recipe understates both sides alike, as when it names no accelerator, their ratio still holds.
    if our_shares and (min(our_shares) < 1 or our_shares != their_shares):
        yield Doubt("devices", ANY_AMOUNT, ANY_AMOUNT)
    shrunken = sum(evidence.untimed.get("fewer_slices", 0) for evidence in side.evidence)
    if shrunken > sum(trial.timed_steps for trial in side.measured):
        yield Doubt("fewer_slices", ANY_AMOUNT, ANY_AMOUNT)


def _of_restarts(side: VariantTrials, other: VariantTrials) -> Iterator[Doubt]:
    """What restarts cost is not in the step times."""
    extra_faults = sum(map(unplanned_faults, side.measured)) - sum(map(unplanned_faults, other.measured))
    faulty_trials = sum(bool(unplanned_faults(trial)) for trial in side.measured)
    if max(extra_faults, faulty_trials) < _MORE_THAN_CHANCE:
        return
    extra_cost = fmean(map(_cost_of_faults, side.measured)) - fmean(map(_cost_of_faults, other.measured))
    if extra_cost > 0:
        yield Doubt("restarts", could_be_worse_by=extra_cost)


def _cost_of_faults(trial: Summary) -> float:
    """Return the logarithm of the factor by which the trial's faults lengthened its training."""
    if not unplanned_faults(trial):
        return 0
    lost_s = trial.badput_s.get("recovery", 0) + trial.badput_s.get("repeated_steps", 0)
    lost_s += trial.badput_s.get("stall", 0) + trial.badput_s.get("startup", 0) * trial.restarts / (trial.restarts + 1)
    training_s = (trial.goodput or 0) * trial.elapsed_s
    by_the_clock = lost_s / training_s if training_s else 0
    by_the_steps = trial.repeated_steps / trial.steps if trial.steps else 0
    return math.log1p(max(by_the_clock, by_the_steps))


def _of_unlogged_time(side: VariantTrials, other: VariantTrials) -> Iterator[Doubt]:
    ours = [math.log1p(evidence.unlogged_share) for evidence in side.evidence]
    theirs = [math.log1p(evidence.unlogged_share) for evidence in other.evidence]
    if not (ours and theirs):
        return
    shift = fmean(ours) - fmean(theirs)
    # A busy client delays a few lines now and then. So the time must show in most trials, or else be long.
    is_usual = min(shift, median(ours) - median(theirs)) > _LEAST_CLOCK_SHIFT
    is_rare_but_long = shift > _RARE_CLOCK_SHIFT and max(map(_unlogged_s, side.measured)) > _RARE_UNLOGGED_S
    if is_usual or is_rare_but_long:
        message = (
            f"By the times of their lines, {side.variant.name} takes {math.expm1(shift):.1%} longer against "
            f"{other.variant.name} than their logged seconds say. Some of its work, such as loading data or saving, is "
            "outside the trainer's timer."
        )
        yield Doubt("unlogged_time", could_be_worse_by=shift, message=message)


def _of_work_after_the_last_line(side: VariantTrials, other: VariantTrials) -> Iterator[Doubt]:
    """A trainer that never waits for its devices logs only dispatch, and does all the work after its last line."""
    if not (side.evidence and other.evidence):
        return
    extra_s = min(evidence.after_last_step_s for evidence in side.evidence)
    extra_s -= max(evidence.after_last_step_s for evidence in other.evidence)
    logged_s = fmean((trial.mean_step_time_s or 0) * trial.steps for trial in side.measured)
    if extra_s > max(logged_s, _LEAST_TIME_AT_THE_END_S) and logged_s:
        message = (
            f"After its last step, {side.variant.name} ran for {extra_s:.3g} s longer than {other.variant.name} did, "
            f"though all its steps logged only {logged_s:.3g} s. Does its timer wait for the devices?"
        )
        yield Doubt("unlogged_time", could_be_worse_by=ANY_AMOUNT, message=message)


def _unlogged_s(trial: Summary) -> float:
    share = trial.evidence.unlogged_share if trial.evidence else 0
    return share * (trial.mean_step_time_s or 0) * trial.timed_steps


def _of_drift(side: VariantTrials, other: VariantTrials) -> Iterator[Doubt]:
    """A drift that both sides share leaves their ratio as it is."""
    ours = math.log1p(usual_drift(side))
    theirs = math.log1p(usual_drift(other))
    if ours and abs(ours) >= abs(theirs):
        yield Doubt("unsettled", abs(ours - theirs), abs(ours - theirs))


def _of_missing_steps(side: VariantTrials) -> Iterator[Doubt]:
    """The steps that were not seen are taken to be up to half as long again, or half as short."""
    missing = sum(evidence.late_start or 0 for evidence in side.evidence)
    # Where steps are timed by their lines, the time of a hole counts like any other.
    missing += sum(evidence.missing_steps for evidence in side.evidence if not evidence.is_timed_by_lines)
    if not missing:
        return
    share = missing / (missing + sum(trial.steps for trial in side.measured))
    if share > _MUCH_MISSING:
        kind = "missing_steps" if any(trial.gaps for trial in side.measured) else "late_start"
        yield Doubt(kind, share / 2, share / 2)


def _of_unmeasured_work(side: VariantTrials, baseline: VariantTrials) -> Iterator[Doubt]:
    names = unmeasured_sizes(side, baseline)
    if names:
        message = (
            f"{side.variant.name} and {baseline.variant.name} differ in {', '.join(names)}, and nothing measures the "
            "work in their steps. Give each its own `tokens_per_step`, or log tokens per second and give "
            "`step_pattern` the group `tokens_per_s`."
        )
        yield Doubt("work_differs", ANY_AMOUNT, ANY_AMOUNT, message, is_sides_fault=False)


def _of_missing_labels(side: VariantTrials, baseline: VariantTrials) -> Iterator[Doubt]:
    name = side.variant.settings.compare_by
    left_out = labels_left_out(name, [*side.measured, *baseline.measured])
    if left_out:
        message = (
            f"Not every trial of {side.variant.name} and {baseline.variant.name} logged {first_few(left_out)}, so the "
            f"mean over the labels leaves that out. To compare one label, write `compare_by: {name}/LABEL`."
        )
        yield Doubt("missing_labels", ANY_AMOUNT, ANY_AMOUNT, message, is_sides_fault=False)


def _of_overwritten_flags(side: VariantTrials, baseline: VariantTrials) -> Iterator[Doubt]:
    files = side.variant.overwriting_files or baseline.variant.overwriting_files
    if files and side.variant.flag_facts() != baseline.variant.flag_facts():
        message = (
            f"The command names {first_few(files)}, where a flag variable is overwritten. So the flags in which the "
            "sides differ may never have reached the trainer. Move that file's flags into the recipe."
        )
        yield Doubt("flags_overwritten", message=message, is_sides_fault=False, could_hide_a_difference=True)


def _of_own_nodes(side: VariantTrials, baseline: VariantTrials, half_width: float) -> Iterator[Doubt]:
    """If each side stays on nodes of its own, repeats cannot tell the variant's effect from that of its nodes."""
    if side.variant.settings.accelerator != baseline.variant.settings.accelerator:
        return
    ours = [set(trial.nodes) for trial in side.measured if trial.nodes]
    theirs = [set(trial.nodes) for trial in baseline.measured if trial.nodes]
    if min(len(ours), len(theirs)) < 2:
        return
    stays = [fmean(_overlap(one, other) for one, other in pairwise(sets)) for sets in (ours, theirs)]
    our_nodes = set().union(*ours)
    their_nodes = set().union(*theirs)
    # It is enough that both mostly stay, or that one hardly ever moves.
    if _overlap(our_nodes, their_nodes) <= 0.5 and (min(stays) > 0.5 or max(stays) > 0.9):
        message = (
            f"Each side kept nodes of its own: {side.variant.name} ran on {first_few(sorted(our_nodes))}, and "
            f"{baseline.variant.name} on {first_few(sorted(their_nodes))}. A difference of a few percent may "
            "be the nodes'. Let both use the same nodes, with `cluster.node_selector` and one trial at a time."
        )
        # The nodes are one more independent error, so their variance adds to that of the trials.
        extra = math.hypot(half_width, _EFFECT_OF_NODES) - half_width
        yield Doubt("own_nodes", extra, extra, message, is_sides_fault=False)


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / min(len(one), len(other))
