"""Work out how long trials held their chips. Every figure of chip-hours that were spent comes from here."""

import contextlib
from dataclasses import replace

from benchmarks.measure.outcomes import summary_so_far
from benchmarks.measure.summary import summarise
from benchmarks.measure.tally import Tally
from benchmarks.planning.trials import Trial
from benchmarks.store.folders import Damaged
from benchmarks.store.records import Summary
from benchmarks.store.runs import StoredRun

_CHUNKS_AT_EACH_END = 50


def chip_hours(trial: Summary, chips: int) -> float:
    """Return the chip-hours of a trial, with those of the finished tries that it replaced."""
    seconds = sum(seconds_held(each_try) for each_try in (*trial.earlier_tries, trial))
    return chips * seconds / 3600


def stored_chip_hours(run: StoredRun, trial: Trial, known: Summary | None) -> float:
    """Return the chip-hours of every try of a trial that has begun, finished or not.

    `known` is the trial's summary, if the caller has one. Only the tries that it lacks are read from the store.
    """
    chips = trial.variant.chips
    hours = 0.0
    unknown_retries = set(range(trial.retry + 1))
    if known:
        hours = chip_hours(known, chips)
        unknown_retries -= {trial.retry, *(earlier.retry for earlier in known.earlier_tries)}
    for retry in sorted(unknown_retries):
        hours += chip_hours(_summary_of_try(run, replace(trial, retry=retry)), chips)
    return hours


def seconds_held(one_try: Summary) -> float:
    """Return the time from the start of the first pod to the end, without the waits in the queue after preemptions."""
    if one_try.started is None:
        return 0
    end = one_try.ended
    if one_try.state == "lost":
        # Its end is when its loss was noticed, which may be days after its chips were freed.
        end = max((span.end for span in one_try.timeline if span.kind == "training"), default=None)
    elif end is None and one_try.timeline:
        end = one_try.timeline[-1].end
    if end is None:
        return 0
    return max(end - one_try.started - one_try.badput_s.get("preemption", 0), 0)


def _summary_of_try(run: StoredRun, trial: Trial) -> Summary:
    stored = run.trial(trial.id)
    with contextlib.suppress(Damaged):
        summary = stored.summary() or stored.interruption()
        if summary:
            return summary
    chunk_count = stored.next_chunk_number() - 1
    if chunk_count <= 2 * _CHUNKS_AT_EACH_END:
        return summary_so_far(run, trial)
    # A listing must not read days of a soak that is still going. Its two ends say how long it has run.
    tally = Tally(trial.variant)
    for number in range(1, chunk_count + 1):
        is_at_an_end = number <= _CHUNKS_AT_EACH_END or number > chunk_count - _CHUNKS_AT_EACH_END
        chunk = stored.chunk(number) if is_at_an_end else None
        if chunk:
            tally.add_chunk(chunk)
    return summarise(trial, None, tally)
