"""A tally becomes a summary: the trial's state, and its figures."""

import math

from benchmarks.measure.causes import cause_of
from benchmarks.measure.goodput import account_of
from benchmarks.measure.recoveries import disruption_outcomes, recoveries
from benchmarks.measure.tally import CLOCK_SLACK_S, Tally
from benchmarks.planning.trials import Trial
from benchmarks.spec.keys.soak import ENDLESS_STEPS
from benchmarks.store.records import Cause, State, Summary
from benchmarks.trainers.registry import trainer_of

TAIL_SHOWN = 30
_MILLISECOND = 0.001
_ALL_BUT_SUCCESS = ("stopped", "failed", "timed_out", "lost")
_OVERRULED = {"succeeded": ("stopped", "succeeded"), "invalid": ("stopped", "succeeded")}


def summarise(trial: Trial, workload: str | None, tally: Tally) -> Summary:
    variant = trial.variant
    state, cause = _outcome(tally)
    step_time, last = tally.seconds.median(), tally.last_step
    per_chip, chip = variant.accelerator.devices_per_chip, variant.accelerator.chip
    tokens, tflops = (rate and rate * per_chip for rate in (tally.tokens.median(), tally.tflops.median()))
    if step_time and tokens is None:
        per_step = trainer_of(variant).tokens_per_step(variant)
        tokens = per_step and per_step / step_time / variant.chips
    attempts, started, first, account = tally.in_order, tally.started, tally.first_step, account_of(tally)
    percentiles = dict(zip(("p50", "p90", "p99"), tally.seconds.quantiles(0.5, 0.9, 0.99), strict=False))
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
        tokens_per_s_per_chip=tokens,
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
        recoveries_s=tuple(it.seconds for it in recoveries(tally)),
        repeated_steps=account.repeated_steps,
        stalls=sum(bool(attempt.marked("stall")) for attempt in attempts),
        step_time_percentiles_s=percentiles and {**percentiles, "max": tally.slowest_step_s},
        step_time_drift=tally.seconds.drift(),
        disruptions=disruption_outcomes(tally),
        cause=cause,
        log_tail=_tail(tally, cause),
        started=started,
        ended=tally.ended.at if tally.ended else None,
        nodes=tuple(tally.nodes),
        images=tally.images,
        versions=tally.versions,
    )


def _outcome(tally: Tally) -> tuple[State, Cause | None]:
    """The cause is that of the earliest failure, also where a restart got past it."""
    ended, decision = tally.ended, tally.decision
    failure = cause_of(tally.first_failure, tally.variant) if tally.first_failure else None
    if ended is None:
        current = tally.attempts.get(tally.attempt)
        return "running" if current and not current.interrupted else "queued", failure
    # A workload may end by itself just as it is being stopped. Then that is how it ended.
    had_failed = decision and ended.outcome in ("failed", "timed_out") and ended.at < decision.at - CLOCK_SLACK_S
    if decision and not had_failed and ended.outcome in _OVERRULED.get(decision.state, _ALL_BUT_SUCCESS):
        problem = _bad_measurement(tally) if decision.state == "succeeded" else None
        return ("invalid", problem) if problem else (decision.state, decision.cause or failure)
    match ended.outcome:
        case "succeeded":
            problem = _too_few_steps(tally) or _bad_measurement(tally)
            return ("invalid", problem) if problem else ("succeeded", failure)
        case "timed_out":
            message = f"It passed its time limit of {tally.variant.settings.time_limit or 0:g} s."
            message += "".join(f" It was still waiting: {it.message}" for it in tally.marks if it.kind == "waiting")
            return "failed", failure or Cause(kind="time_limit", message=message)
        case "stopped":
            return "cancelled", failure
        case "lost":
            return "lost", failure or Cause(kind="lost", message=ended.message or "Its workload is gone.")
        case "failed":
            return "failed", failure or Cause(kind="failed", message=ended.message or "Its workload failed.")


def _tail(tally: Tally, cause: Cause | None) -> tuple[str, ...]:
    failure = tally.latest_failure if cause and cause.kind == "crash_loop" else tally.first_failure
    return failure.tail[-TAIL_SHOWN:] if failure and not (cause and cause.kind == "stall") else ()


def _too_few_steps(tally: Tally) -> Cause | None:
    wanted, last = tally.variant.settings.steps, tally.last_step
    if last is None and tally.gaps:
        return Cause(kind="too_few_steps", message="It exited with 0, but its log was lost.", exit_code=0)
    if last is None:
        message = "It exited with 0, but its first process logged no step that could be read. See `step_pattern`."
        return Cause(kind="too_few_steps", message=message, exit_code=0)
    if not wanted or len(tally.steps) >= wanted:
        return None
    # Some trainers count from 1, and some log every nth step.
    first = min(attempt.first.number for attempt in tally.attempts.values() if attempt.first)
    stride = (last.number - first) // (len(tally.steps) - 1) if len(tally.steps) > 1 and not tally.gaps else 1
    if last.number + stride >= wanted + (first == 1):
        return None
    short_of = "steps, before its duration was over" if wanted == ENDLESS_STEPS else f"of {wanted} steps"
    return Cause(kind="too_few_steps", message=f"It exited with 0 after {len(tally.steps)} {short_of}.", exit_code=0)


def bad_loss(tally: Tally) -> Cause | None:
    if (bad := tally.first_bad_loss) and tally.variant.settings.objectives.finite_loss:
        return Cause(kind="loss_not_finite", message=f"The loss was {bad.loss} at step {bad.number}.", exit_code=0)
    return None


def _bad_measurement(tally: Tally) -> Cause | None:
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
