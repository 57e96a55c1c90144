"""Stores runs with made-up step times, with no process started. Plans, records and summaries are the real ones."""

import random

from benchmarks.experiments import strategy_for
from benchmarks.measure.summary import summarise
from benchmarks.measure.tally import Tally
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.runs.start import new_record
from benchmarks.spec.layers import Layer
from benchmarks.store.records import Chunk, Steps
from runner.events import LEAD, Ended, Exited, Started

FIRST_NIGHT, DAY = 1_767_232_800, 86_400


def store_run(store, run_id, seconds=1.0, *, observed=None, tail=None, design=None, edit=None, **recipe):
    """`seconds` is a step time, or gives one for a trial; with None the trial fails. `observed` is for its summary.

    That may be a function of the trial too. `edit` changes a trial's chunk, or returns another in its place.
    """
    plan = make_plan(Request([Layer({"name": "nightly", "command": ["train"], "steps": 12, **recipe}, "the test")]))
    plan, experiment = design(plan) if design else (plan, None)
    created = FIRST_NIGHT + DAY * len(store.run_ids())
    words = ("/venv/bin/slicebench", "run", "nightly.yaml", "--run-id", run_id)
    record = new_record(plan, run_id, store, experiment).model_copy(update={"created": created, "command_line": words})
    run, outcomes = store.create(record), {}
    while trials := strategy_for(record).next_trials(outcomes):
        for trial in trials:
            if trial.variant.name not in run.variants():
                run.add_variant(trial.variant)
            chunk = _chunk(trial, created, seconds(trial) if callable(seconds) else seconds, tail)
            if edit:
                chunk = edit(chunk) or chunk
            tally = Tally(trial.variant)
            tally.add_chunk(chunk)
            changes = observed(trial) if callable(observed) else observed
            summary = summarise(trial, trial.id, tally).model_copy(update=changes or {})
            run.trial(trial.id).add_chunk(1, chunk)
            run.trial(trial.id).record(summary)
            outcomes[trial.variant.name, trial.round] = summary
    return run


def noisy(seconds, noise=0.003):
    """`seconds` gives a variant's true step time, or None."""

    def of(trial):
        true = seconds(trial.variant)
        return true and true * random.Random(trial.id).gauss(1, noise)

    return of


def _chunk(trial, start, seconds, tail):
    if seconds is None:
        failure = Exited("w", 0, start + 5, LEAD, 7, tail=tuple(tail or ["Traceback", "ValueError: no such mesh"]))
        return Chunk(happenings=[Started("w", 0, start), failure, Ended("w", start + 5, "failed")])
    steps, at, chance = Steps(0), start + 30, random.Random(trial.id)
    for number in range(trial.variant.settings.steps):
        took = seconds * ((9, 1.15)[number] if number < 2 else chance.gauss(1, 0.0005))
        at += took
        for column, value in dict(step=number, at=at, seconds=took, loss=3.0, tokens=None, tflops=None).items():  # noqa: C408
            getattr(steps, column).append(value)
    return Chunk(steps=[steps], happenings=[Started("w", 0, start), Ended("w", at + 1, "succeeded")])
