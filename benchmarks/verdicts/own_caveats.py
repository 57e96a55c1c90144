"""This module finds the caveats that one variant's trials give by themselves, with nothing to compare them with."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean, geometric_mean, median

from benchmarks.spec.keys.metrics import CHIP_TIME
from benchmarks.store.records import Summary
from benchmarks.text import counted
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compile_cache import caveats_of_cache
from benchmarks.verdicts.cost import cost_rule
from benchmarks.verdicts.hopeless import is_hopeless
from benchmarks.verdicts.imported import caveats_of_import
from benchmarks.verdicts.outliers import outliers
from benchmarks.verdicts.sides import VariantTrials

_GAP_WITH_SLOW_STEPS = 0.03
_GAP_BY_ITSELF = 0.05
"""From these on, the gap between the mean step and the median is explained."""
_MUCH_UNLOGGED = 0.25
_MOST_NAMED = 4


def own_caveats(side: VariantTrials) -> list[Caveat]:
    """Return the reasons to doubt the variant's figures. A message that is about it alone names it."""
    caveats = [*caveats_of_import(side), *_of_tries(side), *_of_faults(side), *_of_devices(side), *_of_the_log(side)]
    if side.variant.settings.compare_by == CHIP_TIME.name:
        caveats += [*_of_slow_steps(side), *_of_settling(side), *_of_the_clock(side)]
    return [*caveats, *caveats_of_cache(side), *_of_outliers(side)]


def usual_drift(side: VariantTrials) -> float:
    """Return the drift of the side's steps, if most of its trials never settled."""
    drifts = [evidence.drift for evidence in side.evidence]
    if 2 * sum(map(bool, drifts)) <= len(drifts):
        return 0
    return median(drifts)


def unplanned_faults(trial: Summary) -> int:
    """Return the trial's restarts and rewinds, less the disruptions that the recipe asked for."""
    planned = sum(disruption.fired_at is not None for disruption in trial.disruptions)
    rewinds = trial.evidence.rewinds if trial.evidence else 0
    return max(trial.restarts + rewinds - planned, 0)


def wrong_device_counts(side: VariantTrials) -> list[int]:
    """Return the numbers of devices that the side's trials logged, where they are not the recipe's."""
    logged = {evidence.devices for evidence in side.evidence}
    return sorted(devices for devices in logged if devices is not None and devices != side.variant.devices)


def without_a_ratio(side: VariantTrials) -> list[Summary]:
    """Return the trials that succeeded with a compared metric of 0 or less, which no ratio can take in."""
    succeeded = [trial for trial in side.trials if trial.state == "succeeded"]
    if len(succeeded) == len(side.measured):
        return []
    figures = [cost_rule(side.variant, [trial]).figure(trial) for trial in succeeded]
    return [trial for trial, figure in zip(succeeded, figures, strict=True) if figure is not None and figure <= 0]


def _of_tries(side: VariantTrials) -> Iterator[Caveat]:
    name = side.variant.name
    ended = [trial for trial in side.every_try if trial.is_finished and trial.state != "cancelled"]
    unsuccessful = [trial for trial in ended if trial.state != "succeeded"]
    if unsuccessful:
        kinds = Counter(trial.cause.kind if trial.cause else trial.state for trial in unsuccessful)
        causes = ", ".join(kind.replace("_", " ") for kind in kinds)
        tries = "The one try" if len(ended) == 1 else f"{len(unsuccessful)} of {len(ended)} tries"
        message = f"{tries} of {name} did not succeed ({causes})."
        if side.measured:
            message += " Its figures come only from those that did."
        elif is_hopeless(side.trials):
            message += " It is not run again unless you use `resume --retry-failed`."
        yield Caveat(kind="failed_trials", message=message)
    retried = [trial for trial in side.trials if trial.earlier_tries]
    if retried:
        earlier_causes = [earlier.cause for trial in retried for earlier in trial.earlier_tries]
        is_for_the_budget = all(cause and cause.kind == "budget" for cause in earlier_causes)
        why = "after a stop at the budget" if is_for_the_budget else "by --retry-failed"
        yield Caveat(kind="retries", message=f"{name} was run again in {_rounds(retried)}, {why}.")


def _of_faults(side: VariantTrials) -> Iterator[Caveat]:
    name = side.variant.name
    faulty = [trial for trial in side.measured if unplanned_faults(trial)]
    if faulty:
        times = counted(sum(map(unplanned_faults, faulty)), "time")
        message = f"{name} restarted or went back to a checkpoint {times}, in {_rounds(faulty)}."
        goodputs = [trial.goodput for trial in faulty if trial.goodput is not None]
        if goodputs:
            message += f" Goodput there was {fmean(goodputs):.0%}. The step times leave out the time lost."
        yield Caveat(kind="restarts", message=message)
    preempted = [trial for trial in side.measured if trial.preemptions]
    if preempted:
        times = counted(sum(trial.preemptions for trial in preempted), "time")
        yield Caveat(kind="preemptions", message=f"{name} was preempted {times}, in {_rounds(preempted)}.")


def _of_devices(side: VariantTrials) -> Iterator[Caveat]:
    variant = side.variant
    counts = wrong_device_counts(side)
    if counts:
        message = (
            f"The trainer of {variant.name} found {counted(counts[0], 'device')}, and the recipe names "
            f"{variant.devices:,}. Check `accelerator` and `slices`, and that every host joined."
        )
        yield Caveat(kind="devices", message=message)
    shrunken = sum(evidence.untimed.get("fewer_slices", 0) for evidence in side.evidence)
    if shrunken:
        message = (
            f"{variant.name} made {counted(shrunken, 'step')} with a live slice count that was not the recipe's "
            f"{variant.settings.slices}. Steps on fewer slices are left out."
        )
        yield Caveat(kind="fewer_slices", message=message)


def _of_the_log(side: VariantTrials) -> Iterator[Caveat]:
    name = side.variant.name
    with_gaps = [trial for trial in side.measured if trial.gaps]
    if with_gaps:
        missing = sum(evidence.missing_steps for evidence in side.evidence)
        lack = f"lacks {counted(missing, 'step')}" if missing else "has gaps"
        message = f"The log of {name} {lack}, in {_rounds(with_gaps)}. A stall or a NaN there would not be seen."
        yield Caveat(kind="missing_steps", message=message)
    late_starts = [evidence.late_start for evidence in side.evidence if evidence.late_start is not None]
    if late_starts:
        message = (
            f"The log of {name} begins at step {max(late_starts):,}, so it has fewer steps than were asked for. Its "
            "start was lost, or the trainer found the checkpoint of an earlier run."
        )
        yield Caveat(kind="late_start", message=message)
    if trials := without_a_ratio(side):
        metric_words = side.variant.settings.compared_metric.words
        message = f"The {metric_words} of {name} is 0 or less in {_rounds(trials)}. A ratio cannot take that in."
        yield Caveat(kind="metric_not_positive", message=message)
    unreadable: dict[str, str] = {}
    for evidence in side.evidence:
        unreadable |= evidence.unreadable_metrics
    for metric, text in unreadable.items():
        message = f"{name} logged {text!r} as its {metric}. That is not a finite number, and is left out."
        yield Caveat(kind="unreadable_metric", message=message)


def _of_slow_steps(side: VariantTrials) -> Iterator[Caveat]:
    name = side.variant.name
    if any(not trial.mean_step_time_s and trial.has_slow_steps for trial in side.measured):
        message = f"{name} had slow steps, and an earlier slicebench stored only its median step. They do not count."
        yield Caveat(kind="median_only", message=message)
    trials = [trial for trial in side.measured if trial.mean_step_time_s and trial.step_time_s]
    if not trials:
        return
    mean_s = geometric_mean(trial.mean_step_time_s or 0 for trial in trials)
    median_s = geometric_mean(trial.step_time_s or 0 for trial in trials)
    gap = abs(mean_s / median_s - 1)
    slow_steps = sum(evidence.slow_steps for evidence in side.evidence)
    if any(evidence.is_asynchronous for evidence in side.evidence):
        reason = "most of its steps log almost no time, as with asynchronous dispatch or a long blocking save"
    elif slow_steps and mean_s > median_s and gap > _GAP_WITH_SLOW_STEPS:
        timed = sum(trial.timed_steps for trial in trials)
        reason = f"{slow_steps:,} of its {timed:,} timed steps took much longer than the others"
    elif gap > _GAP_BY_ITSELF:
        reason = "its steps are uneven"
    else:
        return
    message = (
        f"The mean step of {name} is {mean_s:.4g} s and the median is {median_s:.4g} s, because {reason}. "
        "Verdicts go by the mean."
    )
    yield Caveat(kind="slow_steps", message=message)


def _of_settling(side: VariantTrials) -> Iterator[Caveat]:
    name = side.variant.name
    trials = [trial for trial in side.measured if trial.evidence]
    if not trials:
        return
    drift = usual_drift(side)
    warmup = median(evidence.longest_warmup for evidence in side.evidence)
    timed = median(trial.timed_steps for trial in trials)
    is_uneven = any(evidence.is_buffered or evidence.is_asynchronous for evidence in side.evidence)
    if drift:
        message = (
            f"The steps of {name} never settle: the late ones take {drift:+.1%} against the early ones. Raise `steps`, "
            "and `warmup_steps` if it is a warm-up."
        )
        yield Caveat(kind="unsettled", message=message)
    elif timed <= 1:
        message = f"Only one step of {name} could be timed, so nothing shows that it is steady. Raise `steps`."
        yield Caveat(kind="few_steps", message=message)
    elif warmup - side.variant.settings.warmup_steps > timed and not is_uneven:
        message = f"{name} took {warmup:,.0f} steps to settle, and only the {timed:,.0f} after them are timed."
        yield Caveat(kind="long_warmup", message=message)


def _of_the_clock(side: VariantTrials) -> Iterator[Caveat]:
    name = side.variant.name
    if any(evidence.is_buffered for evidence in side.evidence):
        message = (
            f"The lines of {name} arrived in bursts, as from a pipe that buffers, and its steps are timed by them. "
            "Each burst's time is shared among its steps, and the first burst is left out."
        )
        yield Caveat(kind="buffered_log", message=message)
    unlogged = median([evidence.unlogged_share for evidence in side.evidence] or [0])
    if unlogged > _MUCH_UNLOGGED:
        message = (
            f"The times of its lines show that {name} took {unlogged:.0%} longer than it logged. Some work, such as "
            "loading data or saving, is outside the trainer's timer."
        )
        yield Caveat(kind="unlogged_time", message=message)


def _of_outliers(side: VariantTrials) -> Iterator[Caveat]:
    metric = side.variant.settings.compared_metric
    for trial, ratio in outliers(side):
        message = f"Round {trial.round} of {side.variant.name} is an outlier, at {metric.change_text(ratio)}."
        if trial.evidence and trial.evidence.slow_steps:
            message += f" It had {counted(trial.evidence.slow_steps, 'slow step')}."
        if trial.nodes:
            message += f" It ran on {first_few(trial.nodes)}."
        yield Caveat(kind="outlier", message=message)


def first_few(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        text += f" and {len(names) - _MOST_NAMED:,} more"
    return text


def _rounds(trials: Sequence[Summary]) -> str:
    numbers = ", ".join(str(trial.round) for trial in trials)
    return f"round {numbers}" if len(trials) == 1 else f"rounds {numbers}"
