"""Makes up nightly histories, and runs the product's own cost rule and gate over them."""

import math
import random
from dataclasses import dataclass

from benchmarks.store.evidence import Evidence, LossCurve, LossPoint
from benchmarks.store.records import Summary
from benchmarks.verdicts.change_points import Levels
from benchmarks.verdicts.cost import BY_STEP_TIME
from benchmarks.verdicts.loss_trend import loss_change
from benchmarks.verdicts.points import Point
from benchmarks.verdicts.run_costs import run_cost
from benchmarks.verdicts.sides import VariantTrials
from benchmarks.verdicts.slowdowns import Judge
from tests.support.simulator import plan_of

NIGHTS = 60
MARGIN = 0.01
TIMED_STEPS = 18
STALL, STRAGGLER, LUCK = 3, 1.3, 0.95
NODE_POOLS, CHANCE_OF_OTHER_NODES = 4, 0.3


@dataclass(frozen=True)
class Mix:
    noise: float = 0.01
    """The standard deviation of a night, which all its trials share."""
    correlation: float = 0
    trials: int = 1
    trial_noise: float = 0
    stalls: float = 0
    """The share of steps that take three times as long."""
    stragglers: float = 0
    """The share of trials that are 30% slow."""
    creep: float = 0
    """How much slower the last night is than the first."""
    nodes: float = 0
    """The standard deviation of four pools of nodes. On three nights in ten, the pool is drawn anew."""
    lucky_nights: range = range(0)
    """These are 5% quicker."""
    has_nightly_image: bool = False


MIXES = {
    "independent": Mix(),
    "correlation 0.5": Mix(correlation=0.5),
    "correlation 0.8": Mix(correlation=0.8),
    "correlation 0.8, noise 1.7%": Mix(noise=0.01 / 0.6, correlation=0.8),
    "correlation 0.8, noise 0.2%": Mix(noise=0.002, correlation=0.8),
    "correlation 0.8, a new image each night": Mix(correlation=0.8, has_nightly_image=True),
    "independent, noise 5%": Mix(noise=0.05),
    "stalls": Mix(stalls=0.03),
    "stragglers": Mix(stragglers=0.05),
    "stragglers, 5 trials": Mix(stragglers=0.05, trials=5, trial_noise=0.005),
    "stragglers, a new image each night": Mix(stragglers=0.05, has_nightly_image=True),
    "slow drift of 1%": Mix(creep=0.01),
    "slow drift of 2%": Mix(creep=0.02),
    "nodes, 3 trials": Mix(noise=0.005, nodes=0.01, trials=3, trial_noise=0.005),
    "three lucky nights": Mix(lucky_nights=range(15, 18)),
    "all together, 3 trials": Mix(
        correlation=0.5, trials=3, trial_noise=0.005, stalls=0.01, stragglers=0.05, creep=0.01, nodes=0.005
    ),
}


def nights_of(mix, seed, slowdown=1.0, first_slow_night=NIGHTS):
    """Return the summaries of each night's trials."""
    chance = random.Random(seed)
    pools = [chance.gauss(0, mix.nodes) for _ in range(NODE_POOLS)]
    pool = 0
    departure = chance.gauss(0, mix.noise)
    nights = []
    for night in range(NIGHTS):
        seconds = math.exp(departure + pools[pool]) * (1 + mix.creep * night / (NIGHTS - 1))
        if night in mix.lucky_nights:
            seconds *= LUCK
        if night >= first_slow_night:
            seconds *= slowdown
        nodes = (f"pool-{pool}",) if mix.nodes else ()
        nights.append([_trial(mix, seconds, number, nodes, chance) for number in range(1, mix.trials + 1)])
        departure = mix.correlation * departure + chance.gauss(0, mix.noise * math.sqrt(1 - mix.correlation**2))
        if chance.random() < CHANCE_OF_OTHER_NODES:
            pool = chance.randrange(NODE_POOLS)
    return nights


def gate_of(mix, nights):
    """Return a function that says whether the gate fails after that many of the nights."""
    runs = [run_cost(BY_STEP_TIME, trials, hash(trials[0].nodes)) for trials in nights]
    changes = {"digest of the trainer image"} if mix.has_nightly_image else set()

    def fails(count):
        fit = Levels([run.cost for run in runs[:count]], MARGIN)
        slowdown = Judge(runs[:count], fit, lambda _: changes).slowdown()
        return bool(slowdown and slowdown.is_certain)

    return fails


def false_gates(mix, seeds, gate_of=gate_of):
    """Return the share of unchanged histories that fail on any night, and the share that fail on the last."""
    on_any_night = on_the_last = 0
    for seed in seeds:
        fails = gate_of(mix, nights_of(mix, seed))
        on_any_night += any(fails(count) for count in range(1, NIGHTS + 1))
        on_the_last += fails(NIGHTS)
    return on_any_night / len(seeds), on_the_last / len(seeds)


def found(mix, seeds, slowdown, slow_nights, first_slow_night=30, gate_of=gate_of):
    """Return the share of histories whose gate fails on the night that ends that many slow ones."""
    failures = 0
    for seed in seeds:
        fails = gate_of(mix, nights_of(mix, seed, slowdown, first_slow_night))
        failures += fails(first_slow_night + slow_nights)
    return failures / len(seeds)


def false_loss_gates(fall, noise, seeds):
    """Return the share of histories in which an unchanged loss fails the gate on any night.

    The loss falls by `fall` in 20 steps. Each night's start varies by 1%, and each step by `noise`.
    """
    (variant,) = plan_of().variants
    failures = 0
    for seed in seeds:
        chance = random.Random(seed)
        points = []
        for night in range(NIGHTS):
            start = chance.gauss(10, 0.1)
            losses = [start * (1 - fall * step / 20) * chance.gauss(1, noise) for step in range(20)]
            curve = LossCurve(points=tuple(LossPoint(step, 1, loss, loss) for step, loss in enumerate(losses)))
            trial = _trial(Mix(), 1, 1, (), chance).model_copy(update={"evidence": Evidence(loss_curve=curve)})
            side = VariantTrials(variant, [trial])
            points.append(Point.of(f"n{night}", night, side, False, lambda *_, side=side: side))
            change = loss_change(points, tolerance=0.01)
            if change and change.is_fault:
                failures += 1
                break
    return failures / len(seeds)


def _trial(mix, seconds, number, nodes, chance):
    seconds *= math.exp(chance.gauss(0, mix.trial_noise))
    if chance.random() < mix.stragglers:
        seconds *= STRAGGLER
    stalls = sum(chance.random() < mix.stalls for _ in range(TIMED_STEPS)) if mix.stalls else 0
    one_stall = (STALL - 1) / TIMED_STEPS
    mean_over_median = 1 + stalls * one_stall
    evidence = Evidence(slow_steps=stalls, slow_step_effect=one_stall / mean_over_median) if stalls else None
    return Summary(
        variant="simulated",
        round=number,
        state="succeeded",
        step_time_s=seconds,
        mean_step_time_s=seconds * mean_over_median,
        nodes=nodes,
        evidence=evidence,
    )
