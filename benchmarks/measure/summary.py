"""Turn a trial's tally into its summary: decide its state, and work out its figures."""

import math

from benchmarks.measure.causes import cause_of
from benchmarks.measure.goodput import account_of
from benchmarks.measure.recoveries import disruption_outcomes, recoveries
from benchmarks.measure.streaming import Sample
from benchmarks.measure.tally import CLOCK_SLACK_S, Step, Tally
from benchmarks.planning.trials import Trial
from benchmarks.spec.keys.soak import ENDLESS_STEPS
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Cause, Decision, State, Summary
from benchmarks.trainers.registry import trainer_of
from runner.events import Ended

TAIL_SHOWN = 30
_MILLISECOND = 0.001


def summarise(trial: Trial, workload: str | None, tally: Tally) -> Summary:
    """Return the trial's summary. If the trial has not ended, it covers what is known so far."""
    variant = trial.variant
    state, cause = _state_and_cause(tally)
    step_time = tally.seconds.median()
    tflops = _median_per_chip(tally.tflops, variant)
    chip = variant.accelerator.chip
    started = tally.started
    first = tally.first_step
    last = tally.last_step
    account = account_of(tally)
    attempts = tally.in_order
    interruptions = [attempt.interrupted.kind for attempt in attempts if attempt.interrupted]
    return Summary(
        variant=variant.name,
        round=trial.round,
        retry=trial.retry,
        workload=workload,
        state=state,
        steps=len(tally.steps),
        timed_steps=len(tally.seconds),
        step_time_s=step_time,
        step_time_resolution_s=_MILLISECOND if tally.seconds.is_in_whole(_MILLISECOND) else 0,
        tokens_per_s_per_chip=_tokens_per_s_per_chip(tally, variant, step_time),
        tflops_per_chip=tflops,
        mfu=tflops / chip.bf16_tflops if tflops and chip else None,
        time_to_first_step_s=max(first.at - started, 0) if first and started else None,
        last_step=last.number if last else None,
        loss=last.loss if last and math.isfinite(last.loss or 0) else None,
        restarts=interruptions.count("restart"),
        preemptions=interruptions.count("preemption"),
        gaps=tally.gaps,
        goodput=account.goodput,
        badput_s=account.badput_s,
        timeline=account.timeline,
        recoveries_s=tuple(recovery.seconds for recovery in recoveries(tally)),
        repeated_steps=account.repeated_steps,
        stalls=sum(bool(attempt.marked("stall")) for attempt in attempts),
        step_time_percentiles_s=_step_time_percentiles(tally),
        step_time_drift=tally.seconds.drift(),
        disruptions=disruption_outcomes(tally),
        cause=cause,
        log_tail=_log_tail(tally, cause),
        started=started,
        ended=tally.ended.at if tally.ended else None,
        nodes=tuple(tally.nodes),
        images=tally.images,
        versions=tally.versions,
    )


def _median_per_chip(rates_per_device: Sample, variant: Variant) -> float | None:
    median = rates_per_device.median()
    if median is None:
        return None
    return median * variant.accelerator.devices_per_chip


def _tokens_per_s_per_chip(tally: Tally, variant: Variant, step_time: float | None) -> float | None:
    """Return the rate that the trainer logged, or else work it out from the tokens in a step."""
    logged = _median_per_chip(tally.tokens, variant)
    if logged is not None or not step_time:
        return logged
    tokens_per_step = trainer_of(variant).tokens_per_step(variant)
    if tokens_per_step is None:
        return None
    return tokens_per_step / step_time / variant.chips


def _step_time_percentiles(tally: Tally) -> dict[str, float]:
    quantiles = tally.seconds.quantiles(0.5, 0.9, 0.99)
    if not quantiles:
        return {}
    p50, p90, p99 = quantiles
    return {"p50": p50, "p90": p90, "p99": p99, "max": tally.slowest_step_s}


def _state_and_cause(tally: Tally) -> tuple[State, Cause | None]:
    """Return the trial's state and its cause. A trial that recovered from a failure still has that as its cause."""
    failure = cause_of(tally.first_failure, tally.variant) if tally.first_failure else None
    if tally.ended is None:
        attempt = tally.attempts.get(tally.attempt)
        if attempt and not attempt.interrupted:
            return "running", failure
        return "queued", failure
    if tally.decision and _decision_stands(tally.decision, tally.ended):
        return _as_decided(tally, tally.decision, failure)
    return _as_ended(tally, tally.ended, failure)


def _decision_stands(decision: Decision, ended: Ended) -> bool:
    """Return whether the loop's decision gives the trial its state.

    A workload may end by itself just as the loop is stopping it. Then the workload's own end usually counts.
    """
    if ended.outcome == "stopped":
        return True
    if decision.state in ("succeeded", "invalid"):
        # The loop judged the measurement. If the workload then failed or was lost, that counts instead.
        return ended.outcome == "succeeded"
    if ended.outcome == "succeeded":
        # The loop gave up on the trial, but the workload finished its work all the same.
        return False
    had_failed_before = ended.outcome in ("failed", "timed_out") and ended.at < decision.at - CLOCK_SLACK_S
    return not had_failed_before


def _as_decided(tally: Tally, decision: Decision, failure: Cause | None) -> tuple[State, Cause | None]:
    if decision.state == "succeeded":
        problem = _bad_measurement(tally)
        if problem:
            return "invalid", problem
    return decision.state, decision.cause or failure


def _as_ended(tally: Tally, ended: Ended, failure: Cause | None) -> tuple[State, Cause | None]:
    match ended.outcome:
        case "succeeded":
            problem = _too_few_steps(tally) or _bad_measurement(tally)
            if problem:
                return "invalid", problem
            return "succeeded", failure
        case "timed_out":
            return "failed", failure or _time_limit_cause(tally)
        case "stopped":
            return "cancelled", failure
        case "lost":
            return "lost", failure or Cause(kind="lost", message=ended.message or "Its workload is gone.")
        case "failed":
            return "failed", failure or Cause(kind="failed", message=ended.message or "Its workload failed.")


def _time_limit_cause(tally: Tally) -> Cause:
    message = f"It passed its time limit of {tally.variant.settings.time_limit or 0:g} s."
    for mark in tally.marks:
        if mark.kind == "waiting":
            message += f" It was still waiting: {mark.message}"
    return Cause(kind="time_limit", message=message)


def _log_tail(tally: Tally, cause: Cause | None) -> tuple[str, ...]:
    """Return the last lines of the failed process that the cause is about, if there is one."""
    kind = cause.kind if cause else None
    if kind == "stall":
        return ()
    failure = tally.latest_failure if kind == "crash_loop" else tally.first_failure
    return failure.tail[-TAIL_SHOWN:] if failure else ()


def _too_few_steps(tally: Tally) -> Cause | None:
    """Return a cause if a workload that succeeded by itself has made fewer steps than the recipe asks for."""
    wanted = tally.variant.settings.steps
    last = tally.last_step
    if last is None and tally.gaps:
        message = "It exited with 0, but its log was lost."
    elif last is None:
        message = "It exited with 0, but its first process logged no step that could be read. See `step_pattern`."
    elif not wanted or _has_made_steps(tally, last, wanted):
        return None
    elif wanted == ENDLESS_STEPS:
        message = f"It exited with 0 after {len(tally.steps)} steps, before its duration was over."
    else:
        message = f"It exited with 0 after {len(tally.steps)} of {wanted} steps."
    return Cause(kind="too_few_steps", message=message, exit_code=0)


def _has_made_steps(tally: Tally, last: Step, wanted: int) -> bool:
    seen = len(tally.steps)
    if seen >= wanted:
        return True
    first_number = min(attempt.first.number for attempt in tally.attempts.values() if attempt.first)
    # Some trainers log only every nth step.
    stride = 1
    if seen > 1 and not tally.gaps:
        stride = (last.number - first_number) // (seen - 1)
    # Some trainers count from 1.
    final_number = wanted if first_number == 1 else wanted - 1
    return last.number + stride > final_number


def bad_loss(tally: Tally) -> Cause | None:
    """Return a cause if a loss was NaN or infinite, and the recipe does not allow that."""
    step = tally.first_bad_loss
    if step and tally.variant.settings.objectives.finite_loss:
        return Cause(kind="loss_not_finite", message=f"The loss was {step.loss} at step {step.number}.", exit_code=0)
    return None


def _bad_measurement(tally: Tally) -> Cause | None:
    """Return a cause if the trial's steps give no step time that can be trusted."""
    if cause := bad_loss(tally):
        return cause
    if not tally.steps:
        message = "It logged no step within its duration. Raise `duration`, or see `step_pattern`."
        return Cause(kind="too_few_steps", message=message)
    if not tally.seconds:
        message = (
            f"None of its {len(tally.steps)} steps could be timed: warm-up, profiled steps and steps of 0 s are left "
            "out. Raise `steps`, or lower `warmup_steps`."
        )
        return Cause(kind="too_few_steps", message=message, exit_code=0)
    return None
