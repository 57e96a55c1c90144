"""Simulates comparisons on noisy clusters. Only the step times are made up: the measuring and the verdicts are real.

The sizes of the noise come from the logs of MLPerf Training v4.0 to v5.0. There, runs of one system differ by 0.2% as a
rule and by 1.9% at worst, and in Google's v4.0 runs on v5p-12288, one block in eight takes 1.7 times as long. The first
steps are shaped like those in MaxText's guide to its logs.
"""

import math
import random
from dataclasses import dataclass

from benchmarks.experiments import strategy_for
from benchmarks.measure.summary import summarise
from benchmarks.measure.tally import Tally
from benchmarks.store.records import Steps
from benchmarks.verdicts.sides import VariantTrials
from runner.events import Ended, Started
from tests.support.simulator import is_false, record_of

STEP_S = 4.5
FIRST_STEPS = (7.9, 0.056, 0.998, 0.953)
"""These are multiples of the steady step."""
STEP_CORRELATION = 0.8
SETS_OF_NODES = 8


@dataclass(frozen=True)
class Mix:
    """Each noise is a standard deviation, as a fraction."""

    trial_noise: float = 0.01
    step_noise: float = 0.005
    """Each step is much like the one before."""
    independent_step_noise: float = 0
    drift: float = 0.02
    """The machines slow down by this much over the run."""
    stall_rate: float = 0
    stall_size: float = 1.7
    straggler_rate: float = 0
    """This share of the trials is 5% to 30% slow."""
    node_noise: float = 0
    """Each trial lands on one of eight sets of nodes, which differ by this much."""
    keeps_nodes: bool = False
    """Each variant stays on one set."""
    node_gap: float = 0
    """The second variant's own nodes are slower by exactly this much."""
    loss_noise: float = 0.002
    steps: int = 20


CLEAN_MIXES = {
    "TPU-like: 0.2% between trials, 0.07% between steps": Mix(trial_noise=0.002, step_noise=0.0007, drift=0),
    "1% between trials": Mix(),
    "1%, and 3% between steps": Mix(independent_step_noise=0.03),
    "1%, 100 steps, 3% noise in the loss": Mix(steps=100, loss_noise=0.03),
    "2% between trials": Mix(trial_noise=0.02),
    "1%, drift of 6% over the run": Mix(drift=0.06),
    "1%, any of 8 sets of nodes 0.5% apart": Mix(node_noise=0.005),
}
FAULTY_MIXES = {
    "1%, 3% of steps stall (1.7 times)": Mix(stall_rate=0.03),
    "the same with 100 steps": Mix(stall_rate=0.03, steps=100),
    "0.2%, 13% of steps stall (1.7 times)": Mix(trial_noise=0.002, stall_rate=0.13),
    "1%, 0.5% of steps stall (10 times)": Mix(stall_rate=0.005, stall_size=10),
    "1%, 5% of trials straggle": Mix(straggler_rate=0.05),
    "0.2%, each side keeps nodes 0.5% apart": Mix(trial_noise=0.002, drift=0, keeps_nodes=True, node_gap=0.005),
    "0.2%, each keeps nodes that vary by 1%": Mix(trial_noise=0.002, drift=0, keeps_nodes=True, node_noise=0.01),
    "0.2%, each keeps nodes that vary by 2%": Mix(trial_noise=0.002, drift=0, keeps_nodes=True, node_noise=0.02),
    "1%, stalls, stragglers, drift and 8 sets of nodes": Mix(
        stall_rate=0.03, straggler_rate=0.05, drift=0.06, node_noise=0.005
    ),
}


@dataclass(frozen=True)
class Shares:
    """Each is a share of the simulated comparisons."""

    false_verdicts: float
    slower: float
    with_caveats: float


def shares(mix, effect, runs, repeats=5, first_seed=0):
    record = record_of(repeats=repeats, steps=mix.steps, matrix={"env.N": [0, 1]})
    comparisons = [comparison(record, mix, effect, seed) for seed in range(first_seed, first_seed + runs)]
    return Shares(
        false_verdicts=sum(is_false(found.verdict, effect, record.margin) for found in comparisons) / runs,
        slower=sum(found.verdict == "slower" for found in comparisons) / runs,
        with_caveats=sum(bool(found.caveats) for found in comparisons) / runs,
    )


def comparison(record, mix, effect, seed):
    """Runs the record's two variants, of which the second is truly slower by `effect`."""
    chance = random.Random(f"{mix}/{effect}/{seed}")
    strategy = strategy_for(record.model_copy(update={"id": f"run-{seed}"}))
    speeds_of_nodes = [chance.gauss(1, mix.node_noise) for _ in range(SETS_OF_NODES)]
    speeds_of_nodes[1] += mix.node_gap
    outcomes = {}
    while trials := strategy.next_trials(outcomes):
        for trial in trials:
            position = record.variants.index(trial.variant)
            nodes = position if mix.keeps_nodes else chance.randrange(SETS_OF_NODES)
            level = (1 + effect * position) * speeds_of_nodes[nodes] * chance.gauss(1, mix.trial_noise)
            level *= 1 + mix.drift * len(outcomes) / 10
            if chance.random() < mix.straggler_rate:
                level *= chance.uniform(1.05, 1.3)
            outcomes[trial.variant.name, trial.round] = _summary(trial, mix, level, f"node-{nodes}", chance)
    sides = {}
    for variant in record.variants:
        trials = [summary for (name, _), summary in sorted(outcomes.items()) if name == variant.name]
        sides[variant.name] = VariantTrials(variant, trials)
    [found] = strategy.comparisons(sides).values()
    return found


def _summary(trial, mix, level, node, chance):
    steps = Steps(0)
    at = 1000.0
    departure = chance.gauss(0, mix.step_noise)
    for number in range(mix.steps):
        seconds = STEP_S * level * (1 + departure) * chance.gauss(1, mix.independent_step_noise)
        departure = STEP_CORRELATION * departure + chance.gauss(0, mix.step_noise * math.sqrt(1 - STEP_CORRELATION**2))
        if number < len(FIRST_STEPS):
            seconds *= FIRST_STEPS[number]
        if chance.random() < mix.stall_rate:
            seconds *= mix.stall_size
        at += seconds
        steps.step.append(number)
        steps.at.append(at + chance.expovariate(100))  # A line takes about 10 ms to arrive.
        steps.seconds.append(round(seconds, 3))
        steps.loss.append(round((7 + 5 * 0.95**number) * chance.gauss(1, mix.loss_noise), 3))
        steps.tokens.append(round(8192 / seconds, 3))
        steps.tflops.append(None)
    tally = Tally(trial.variant)
    tally.add(Started("w", 0, 900, (node,)))
    tally.add_steps(steps)
    tally.add(Ended("w", at + 1, "succeeded"))
    return summarise(trial, "w", tally)
