"""Turns made-up logs into summaries and verdicts, through the real recorder and the real statistics."""

import random
from dataclasses import replace

from benchmarks.verdicts.compare import Rules, compare
from benchmarks.verdicts.sides import VariantTrials
from runner.events import LEAD, Ended, Output, Started
from tests.support.scripted_trials import T0, recorder_for, variant

RULES = Rules(alpha=0.05, margin=0.01, loss_tolerance=0.01)


def log_of(seconds, first=0, loss=lambda step: 3.0, tokens=None, waiting=0.0, after=10.0):
    """Returns the time and the text of each step's line. `waiting` passes before each step, outside its timer."""
    at = T0 + after
    log = []
    for number, took in enumerate(seconds, first):
        at += took + waiting
        rate = f"Tokens/s/device: {tokens / took:.3f}, " if tokens else ""
        log.append((at, f"completed step: {number}, seconds: {took:.6f}, {rate}loss: {loss(number):.5f}"))
    return log


def output_of(log, attempt=0):
    return Output("w", attempt, LEAD, [line for _, line in log], [at for at, _ in log])


def recorded(cell, log, events=(), nodes=(), round_number=1):
    """Returns the finished recorder of a trial that printed the log and exited with 0."""
    recorder = recorder_for(cell)
    recorder.trial = replace(recorder.trial, round=round_number)
    recorder.take(Started("w", 0, T0, nodes))
    for event in events:
        recorder.take(event)
    recorder.take(output_of(log))
    recorder.take(Ended("w", log[-1][0] + 1, "succeeded"))
    return recorder


def measured(log, events=(), **keys):
    return recorded(variant(**keys), log, events).finish()


def side(name, log_in_round, repeats=5, nodes=lambda round_number: (), **keys):
    """`log_in_round` gets a factor near 1 for the round's noise, and the round."""
    cell = variant(**keys).model_copy(update={"name": name})
    trials = []
    for number in range(1, repeats + 1):
        noise = random.Random(f"{name}/{number}").gauss(1, 0.001)
        trials.append(recorded(cell, log_in_round(noise, number), nodes=nodes(number), round_number=number).finish())
    return VariantTrials(cell, trials)


def steady(name, seconds, steps=20, log=None, **keys):
    """A side whose steps take `seconds`, or what that function gives for each step. `log` has keys for `log_of`."""
    took = seconds if callable(seconds) else lambda step: seconds
    return side(name, lambda noise, _: log_of([took(step) * noise for step in range(steps)], **log or {}), **keys)


def judged(ours, baseline):
    return compare(ours, baseline, RULES)


def kinds(caveats):
    return {caveat.kind for caveat in caveats}


def message_of(kind, caveats):
    return " ".join(caveat.message for caveat in caveats if caveat.kind == kind)
