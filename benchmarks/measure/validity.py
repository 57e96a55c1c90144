"""Say why a trial whose workload succeeded is invalid all the same, if it is."""

from benchmarks.measure.causes import cause_of_early_stop
from benchmarks.measure.metrics import MOST_FIGURES
from benchmarks.measure.tally import Tally
from benchmarks.measure.wholeness import coverage_of
from benchmarks.spec.keys.metrics import CHIP_TIME, WORKED_OUT_METRICS, without_label
from benchmarks.spec.keys.soak import ENDLESS_STEPS
from benchmarks.store.records import Cause
from benchmarks.trainers.registry import trainer_of

_WHY_UNTIMED = {
    "fewer_slices": "ran on fewer slices than the recipe names",
    "ramp_up": "were ramping up the batch size",
    "profiled": "were profiled",
}


def too_few_steps(tally: Tally) -> Cause | None:
    """Return a cause if a workload that succeeded by itself has made fewer steps than the recipe asks for."""
    message = _shortfall(tally)
    if message is None:
        return None
    own_reason = cause_of_early_stop(list(tally.last_lines), tally.variant)
    return own_reason or Cause(kind="too_few_steps", message=message, exit_code=0)


def late_start(tally: Tally) -> int | None:
    """Return the first step that was seen, if the trial lacks the steps before it and did not make up for them."""
    wanted = tally.variant.settings.steps
    if not wanted or wanted == ENDLESS_STEPS or not tally.steps or tally.has_made_its_steps:
        return None
    stride = coverage_of(tally.steps).stride
    first = tally.steps.lowest
    if first <= stride or tally.steps.highest - first + stride >= wanted:
        return None
    return first


def bad_loss(tally: Tally) -> Cause | None:
    """Return a cause if a loss was NaN or infinite, and the recipe does not allow that."""
    step = tally.first_bad_loss
    if step and tally.variant.settings.objectives.finite_loss:
        return Cause(kind="loss_not_finite", message=f"The loss was {step.loss} at step {step.number}.", exit_code=0)
    return None


def bad_measurement(tally: Tally) -> Cause | None:
    """Return a cause if the trial gives no figure that can be trusted."""
    return bad_loss(tally) or _missing_metric(tally) or _no_step_time(tally)


def _shortfall(tally: Tally) -> str | None:
    wanted = tally.variant.settings.steps
    seen = len(tally.steps)
    if not seen:
        if _may_log_no_steps(tally):
            return None
        if tally.gaps:
            return "It exited with 0, but its log was lost."
        keys = "`step_pattern` and `metrics`" if tally.variant.settings.metrics else "`step_pattern`"
        return f"It exited with 0, but its first process logged no step that could be read. See {keys}."
    if not wanted:
        return None
    if wanted == ENDLESS_STEPS:
        return f"It exited with 0 after {seen} steps, before its duration was over."
    if not _has_reached_the_end(tally, wanted):
        return f"It exited with 0 after {seen} of {wanted} steps."
    first = late_start(tally)
    if first is not None and 2 * first > wanted and not tally.gaps:
        return (
            f"It began at step {first}, and so made only {seen} of {wanted} steps. It may have found the checkpoint of "
            "an earlier run. Empty its output folder, or use another run id."
        )
    return None


def _has_reached_the_end(tally: Tally, wanted: int) -> bool:
    if len(tally.steps) >= wanted:
        return True
    # Some trainers count from 1.
    final_number = wanted if tally.steps.lowest == 1 else wanted - 1
    return tally.steps.highest + coverage_of(tally.steps).stride > final_number


def _may_log_no_steps(tally: Tally) -> bool:
    """A user's own program may print nothing but a metric. If it is compared by one, that one's absence is named."""
    settings = tally.variant.settings
    if settings.steps and not trainer_of(tally.variant).runs_users_command:
        return False
    if settings.compare_by not in WORKED_OUT_METRICS:
        return True
    return any(without_label(name) in settings.metrics for name in tally.metrics.figures())


def _missing_metric(tally: Tally) -> Cause | None:
    wanted = tally.variant.settings.compare_by
    metric = without_label(wanted)
    if tally.metrics.has_too_many_labels:
        message = f"Its metrics have more than {MOST_FIGURES:,} labels. Let the group `label` match less."
    elif wanted in WORKED_OUT_METRICS or any(wanted in (name, without_label(name)) for name in tally.metrics.figures()):
        return None
    elif metric in tally.metrics.unreadable:
        text = tally.metrics.unreadable[metric]
        message = f"It logged {text!r} as its {metric}, which is not a finite number. See `metrics.{metric}.pattern`."
    else:
        message = f"Its first process logged no {wanted}, which `compare_by` names. See `metrics.{metric}.pattern`."
    return Cause(kind="no_metric", message=message, exit_code=0)


def _no_step_time(tally: Tally) -> Cause | None:
    if not tally.steps:
        if _may_log_no_steps(tally):
            return None
        message = "It logged no step within its duration. Raise `duration`, or see `step_pattern`."
        return Cause(kind="too_few_steps", message=message)
    totals = tally.timing.totals()
    if totals.seconds or tally.variant.settings.compare_by != CHIP_TIME.name:
        return None

    message = f"None of its {len(tally.steps)} steps could be timed: "
    if totals.was_uneven:
        message += (
            "their lines all arrived at once, and have no seconds of their own. Turn off buffering, as with "
            "`python -u` or `grep --line-buffered`, or give `step_pattern` the group `seconds`."
        )
    elif tally.timing.untimed:
        reason, count = tally.timing.untimed.most_common(1)[0]
        message += f"{count} {_WHY_UNTIMED.get(reason, f'were not steady ({reason})')}, and warm-up is left out too."
    else:
        message += "warm-up, profiled steps and steps of 0 s are left out. Raise `steps`, or lower `warmup_steps`."
    return Cause(kind="too_few_steps", message=message, exit_code=0)
