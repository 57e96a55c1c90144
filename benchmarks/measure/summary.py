"""Turn a trial's tally into its summary: work out its figures, and gather the evidence for its caveats."""

import math

from benchmarks.measure.causes import shown_tail
from benchmarks.measure.compile_cache import cache_outcome
from benchmarks.measure.goodput import account_of
from benchmarks.measure.recoveries import disruption_outcomes, recoveries
from benchmarks.measure.states import state_and_cause
from benchmarks.measure.streaming import Sample
from benchmarks.measure.tally import Tally
from benchmarks.measure.timing import Totals
from benchmarks.measure.validity import late_start
from benchmarks.measure.wholeness import Coverage, coverage_of
from benchmarks.planning.trials import Trial
from benchmarks.spec.variant import Variant
from benchmarks.store.artifact import Listing
from benchmarks.store.evidence import Evidence
from benchmarks.store.records import Cause, Summary
from benchmarks.trainers.registry import trainer_of

TAIL_SHOWN = 30


def summarise(trial: Trial, workload: str | None, tally: Tally) -> Summary:
    """Return the trial's summary. If the trial has not ended, it covers what is known so far."""
    variant = trial.variant
    state, cause = state_and_cause(tally)
    totals = tally.timing.totals()
    coverage = coverage_of(tally.steps)
    step_time = totals.seconds.median()
    tflops = _median_per_chip(totals.tflops, variant)
    chip = variant.accelerator.chip
    started = tally.started
    turns = [mark for mark in tally.marks if mark.kind == "turn"]
    # In shared pods, the first trial also holds the chips while the other hosts pull their image.
    began = turns[0].at if turns else started
    first = tally.first_step
    last = tally.last_step
    account = account_of(tally)
    attempts = tally.in_order
    interruptions = [attempt.interrupted.kind for attempt in attempts if attempt.interrupted]
    listing = tally.listing or Listing()
    summary = Summary(
        variant=variant.name,
        round=trial.round,
        retry=trial.retry,
        workload=workload,
        allocation=turns[-1].message if turns else None,
        state=state,
        steps=len(tally.steps),
        timed_steps=totals.timed_steps if step_time else 0,
        step_time_s=step_time,
        mean_step_time_s=totals.mean_s,
        metrics=tally.metrics.figures(),
        step_time_resolution_s=totals.resolution_s,
        tokens_per_s_per_chip=_tokens_per_s_per_chip(totals, variant, step_time),
        tflops_per_chip=tflops,
        mfu=tflops / chip.bf16_tflops if tflops and chip else None,
        time_to_first_step_s=max(first.at - began, 0) if first and began else None,
        compile_cache=_cache_outcome(tally, has_started=bool(first) or state == "succeeded"),
        last_step=last.number if last else None,
        loss=last.loss if last and math.isfinite(last.loss or 0) else None,
        restarts=interruptions.count("restart"),
        preemptions=interruptions.count("preemption"),
        gaps=max(tally.gaps, coverage.holes),
        goodput=account.goodput,
        badput_s=account.badput_s,
        timeline=account.timeline,
        recoveries_s=tuple(recovery.seconds for recovery in recoveries(tally)),
        repeated_steps=account.repeated_steps,
        stalls=sum(bool(attempt.marked("stall")) for attempt in attempts),
        step_time_percentiles_s=_step_time_percentiles(totals),
        step_time_drift=totals.seconds.drift(),
        disruptions=disruption_outcomes(tally),
        cause=cause,
        log_tail=_log_tail(tally, cause),
        started=started,
        ended=tally.ended.at if tally.ended else None,
        nodes=tuple(tally.nodes),
        images=tally.images,
        versions=tally.versions,
        imported_from=tally.messages("imported"),
        artifacts=listing.artifacts,
        artifact_problems=listing.problems,
        evidence=_evidence(tally, totals, coverage),
    )
    return _without_unknown_times(summary, tally)


def _cache_outcome(tally: Tally, has_started: bool) -> str | None:
    """A trial that ended during its start-up may not have come to the program that matters."""
    is_whole = has_started and not tally.gaps and not tally.messages("no_start")
    return cache_outcome(tally.cache_lookups, trainer_of(tally.variant).step_program, is_whole)


def _without_unknown_times(summary: Summary, tally: Tally) -> Summary:
    """Take out the figures that an imported log cannot give, since it has no times or lacks its start."""
    if not (tally.messages("no_clock") or tally.messages("no_start")):
        return summary
    unknown: dict[str, object] = {"time_to_first_step_s": None, "goodput": None, "badput_s": {}, "timeline": ()}
    if tally.messages("no_clock"):
        unknown["recoveries_s"] = ()
    return summary.model_copy(update=unknown)


def _evidence(tally: Tally, totals: Totals, coverage: Coverage) -> Evidence:
    last = tally.last_step
    return Evidence(
        chip_s_per_token=_chip_s_per_token(totals, tally.variant),
        slow_steps=totals.slow_steps,
        slow_step_effect=totals.slow_step_effect,
        longest_warmup=totals.longest_warmup,
        drift=totals.drift,
        unlogged_share=totals.unlogged_share,
        after_last_step_s=max(tally.ended.at - last.at, 0) if tally.ended and last else 0,
        is_timed_by_lines=tally.is_timed_by_lines,
        is_asynchronous=totals.was_uneven and not tally.is_timed_by_lines,
        is_buffered=totals.was_uneven and tally.is_timed_by_lines,
        missing_steps=coverage.missing_lines,
        late_start=late_start(tally),
        rewinds=sum(len(attempt.counter.rewinds) for attempt in tally.attempts.values()),
        untimed=dict(tally.timing.untimed),
        devices=tally.devices,
        unreadable_metrics=tally.metrics.unreadable,
        log_differs=tally.messages("log_differs"),
        maybe_one_run=bool(tally.messages("maybe_one_run")),
        cache_error=tally.cache_error,
        loss_curve=tally.losses.curve(),
    )


def _chip_s_per_token(totals: Totals, variant: Variant) -> float | None:
    """Return the total chip time over the total tokens, by the rates that the trainer logged or else by the recipe."""
    if totals.mean_s is None:
        return None
    logged = totals.tokens_per_device_and_step
    if logged:
        return totals.mean_s / (logged * variant.accelerator.devices_per_chip)
    tokens_per_step = trainer_of(variant).tokens_per_step(variant)
    if tokens_per_step:
        return totals.mean_s * variant.chips / tokens_per_step
    return None


def _median_per_chip(rates_per_device: Sample, variant: Variant) -> float | None:
    median = rates_per_device.median()
    if median is None:
        return None
    return median * variant.accelerator.devices_per_chip


def _tokens_per_s_per_chip(totals: Totals, variant: Variant, step_time: float | None) -> float | None:
    """Return the rate that the trainer logged, or else work it out from the tokens in a step."""
    logged = _median_per_chip(totals.tokens, variant)
    if logged is not None or not step_time:
        return logged
    tokens_per_step = trainer_of(variant).tokens_per_step(variant)
    if tokens_per_step is None:
        return None
    return tokens_per_step / step_time / variant.chips


def _step_time_percentiles(totals: Totals) -> dict[str, float]:
    quantiles = totals.seconds.quantiles(0.5, 0.9, 0.99)
    if not quantiles:
        return {}
    p50, p90, p99 = quantiles
    return {"p50": p50, "p90": p90, "p99": p99, "max": totals.slowest_s}


def _log_tail(tally: Tally, cause: Cause | None) -> tuple[str, ...]:
    """Return the last lines of the failed process that the cause is about, if there is one."""
    kind = cause.kind if cause else None
    if kind == "stall":
        return ()
    failure = tally.failures.latest if kind == "crash_loop" else tally.failures.first
    return shown_tail(failure.tail, tally.variant, TAIL_SHOWN) if failure else ()
