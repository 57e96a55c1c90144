"""Runs the designs that save trials over made-up step times. The strategies and the statistics are the real ones."""

import math
import random
from dataclasses import dataclass

from benchmarks.experiments import ablation, strategy_for, tuning
from benchmarks.runs.past import past_from
from benchmarks.store.formats import decode, encode
from benchmarks.store.records import Summary
from benchmarks.verdicts.sides import VariantTrials
from tests.support.simulator import Run, flags_of, record_of

FAILS = None
"""A variant with this true cost crashes."""
FLAGS = [f"--xla_f{number}=1" for number in range(30)]
TRIALS_IN_HISTORY = 6
RUNS_IN_HISTORY = 4
"""Together these give 20 degrees of freedom."""


@dataclass(frozen=True)
class Machines:
    """Each noise is a standard deviation, as a fraction."""

    noise: float = 0.002
    straggler_rate: float = 0
    """This share of the trials is 5% to 30% slow."""
    times_noisier: float = 1
    """The erratic variants are this many times noisier than the others, and than their history."""
    drift: float = 0
    """Each trial is this much slower than the one before."""
    allocation_noise: float = 0
    """All trials of a round share this, as they do under `share_allocation`."""
    slow_allocation_rate: float = 0
    effect_noise: float = 0
    """The cost of an erratic variant differs by this much from one allocation to the next."""


def run_on(machines, record, truth, seed, *, erratic=lambda variant: False, has_history=True, fresh_client=False):
    """`truth` gives a variant's true step time, or FAILS. A `fresh_client` resumes after every trial."""
    chance = random.Random(f"{machines}/{seed}")
    record = record.model_copy(update={"id": f"run-{seed}"})
    if has_history:
        record = record.model_copy(update={"past": past_from(record, _history(machines, record, chance))})
    run = Run(strategy_for(record), variants={variant.name: variant for variant in record.variants})
    allocations = {}
    while trials := run.strategy.next_trials(run.outcomes):
        for trial in trials[:1] if fresh_client else trials:
            done = len(run.outcomes)
            assert (trial.variant.name, trial.round) not in run.outcomes and done < run.strategy.most_trials()
            if trial.round not in allocations:
                allocations[trial.round] = _allocation(machines, chance)
            seconds = truth(trial.variant)
            if seconds is not FAILS:
                seconds *= allocations[trial.round] * (1 + machines.drift * done)
                seconds *= _luck(machines, chance, erratic(trial.variant))
            run.outcomes[trial.variant.name, trial.round] = _summary(trial.variant, trial.round, seconds, done)
            run.variants[trial.variant.name] = trial.variant
        if fresh_client:
            run.strategy = strategy_for(decode(encode(record), type(record)))
    return run


def scripted(record, seconds):
    """Run a matrix over `env.N` with no noise. `seconds` has each cell's step times, of which the last one repeats."""
    run = Run(strategy_for(record), variants={variant.name: variant for variant in record.variants})
    while trials := run.strategy.next_trials(run.outcomes):
        for trial in trials:
            script = seconds[trial.variant.axes["env.N"]]
            had = sum(name == trial.variant.name for name, _ in run.outcomes)
            summary = _summary(trial.variant, trial.round, script[min(had, len(script) - 1)], len(run.outcomes))
            run.outcomes[trial.variant.name, trial.round] = summary
    return run


def ab_record(variants=2, **recipe):
    return record_of(**{"repeats": "auto", "matrix": {"env.N": list(range(variants))}, **recipe})


def race_record(variants=12, **recipe):
    return record_of(goal="best", matrix={"env.N": list(range(variants))}, **recipe)


def ablation_record(flags=FLAGS, **recipe):
    return record_of(ablation.design, **{"repeats": "auto", "xla_flags": {"add": flags}, **recipe})


def tuning_record(flags=FLAGS[:4], trials=30, **recipe):
    return record_of(tuning.design, tune={"on_off": flags, "trials": trials, "use_compiler": False}, **recipe)


def by_cell(costs):
    """Return the truth of a matrix over `env.N`."""
    return lambda variant: costs[variant.axes["env.N"]]


def by_flags(effects, stand_ins=(), worth=0.05):
    """Return the truth of an ablation. Each effect is the cost of leaving a flag out, or FAILS.

    Leaving out all the `stand_ins` costs `worth`, and leaving out some of them nothing.
    """

    def truth(variant):
        flags = flags_of(variant)
        missing = [effect for flag, effect in effects.items() if flag not in flags]
        if FAILS in missing:
            return FAILS
        if stand_ins and not flags.intersection(stand_ins):
            missing.append(worth)
        return math.prod(1 + effect for effect in missing)

    return truth


def _history(machines, record, chance):
    variant = record.variants[0]
    for number in range(RUNS_IN_HISTORY):
        trials = []
        for round_number in range(1, TRIALS_IN_HISTORY + 1):
            seconds = _allocation(machines, chance) * _luck(machines, chance, is_erratic=False)
            trials.append(_summary(variant, round_number, seconds, round_number))
        yield f"earlier-{number}", [VariantTrials(variant, trials)]


def _allocation(machines, chance):
    factor = chance.gauss(1, machines.allocation_noise)
    return factor * chance.uniform(1.05, 1.3) if chance.random() < machines.slow_allocation_rate else factor


def _luck(machines, chance, is_erratic):
    factor = chance.gauss(1, machines.noise * (machines.times_noisier if is_erratic else 1))
    if is_erratic:
        factor *= chance.gauss(1, machines.effect_noise)
    return factor * chance.uniform(1.05, 1.3) if chance.random() < machines.straggler_rate else factor


def _summary(variant, round_number, seconds, done):
    fields = {"variant": variant.name, "round": round_number, "started": 1 + 390 * done, "ended": 391 + 390 * done}
    if seconds is FAILS:
        return Summary(state="failed", **fields)
    return Summary(state="succeeded", step_time_s=seconds, mean_step_time_s=seconds, **fields)
