"""Runs a real strategy over made-up step times. The ordering and the statistics are the real ones.

A trial's step time is its variant's true one, times noise of its own, times a drift that grows over the run. Its
steps vary around that, each much like the one before.
"""

import math
import random
from dataclasses import dataclass, field
from statistics import fmean, median

from benchmarks.experiments import strategy_for
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.runs.start import new_record
from benchmarks.spec.layers import Layer
from benchmarks.store.formats import decode, encode
from benchmarks.store.records import Summary
from benchmarks.verdicts.compare import VariantTrials

TIMED_STEPS = 18
STEP_NOISE, STEP_CORRELATION = 0.005, 0.8
TRIAL_SECONDS = 360


def plan_of(**recipe):
    return make_plan(Request([Layer({"name": "simulated", "command": ["true"], **recipe}, "the test")]))


def record_of(design=None, **recipe):
    plan = plan_of(**recipe)
    plan, experiment = design(plan) if design else (plan, None)
    return new_record(plan, "simulated", None, experiment)


def as_0_1_0_stored_it(record):
    """Return the record with the kind of experiment that the first release made of the same command."""
    return record.model_copy(update={"experiment": strategy_for(record).earlier_experiment()})


@dataclass
class Run:
    strategy: object
    outcomes: dict = field(default_factory=dict)
    variants: dict = field(default_factory=dict)

    @property
    def comparisons(self):
        trials = {name: [] for name in self.variants}
        for (name, _), summary in self.outcomes.items():
            trials[name].append(summary)
        return self.strategy.comparisons({name: VariantTrials(self.variants[name], trials[name]) for name in trials})

    @property
    def conclusion(self):
        return self.strategy.conclusion(self.outcomes, self.comparisons)


def simulate(record, truth=lambda variant: 1, seed=0, noise=0.01, drift=0.02, fresh_client=False):
    """`truth` gives a variant's step time, or the fields of its summary. A `fresh_client` resumes at every turn."""
    record, chance = record.model_copy(update={"id": f"run-{seed}"}), random.Random(seed)
    run = Run(strategy_for(record), variants={variant.name: variant for variant in record.variants})
    most = run.strategy.most_trials()
    while trials := run.strategy.next_trials(run.outcomes):
        for trial in trials[:1] if fresh_client else trials:
            name, done, fields = trial.variant.name, len(run.outcomes), truth(trial.variant)
            assert (name, trial.round) not in run.outcomes and done < most
            if not isinstance(fields, dict):
                level = fields * (1 + drift * done / most) * chance.gauss(1, noise)
                fields = {"state": "succeeded", **_step_times(level, chance)}
            times = {"started": 1 + done * TRIAL_SECONDS, "ended": 1 + (done + 1) * TRIAL_SECONDS}
            run.outcomes[name, trial.round] = Summary(variant=name, round=trial.round, **times, **fields)
            run.variants[name] = trial.variant
        if fresh_client:
            run.strategy = strategy_for(decode(encode(record), type(record)))
    return run


def _step_times(level, chance):
    departure = chance.gauss(0, STEP_NOISE)
    times = []
    innovation = STEP_NOISE * math.sqrt(1 - STEP_CORRELATION**2)
    for _ in range(TIMED_STEPS):
        times.append(level * (1 + departure))
        departure = STEP_CORRELATION * departure + chance.gauss(0, innovation)
    return {"step_time_s": median(times), "mean_step_time_s": fmean(times)}


@dataclass(frozen=True)
class Rates:
    trials: float
    """The mean for a run."""
    false_verdicts: float
    """The share of runs in which any verdict is untrue."""
    missed_ratios: float
    """The share of runs in which any interval misses the true ratio."""
    found: dict
    """For each effect but 0, the share of its variants with the verdict `slower`."""


def rates(effects, repeats, runs, noise=0.01):
    """Over seeded runs of a baseline and one variant for each effect."""
    record = record_of(repeats=repeats, matrix={"env.N": list(range(len(effects) + 1))})
    true = {variant.name: 1 + effect for variant, effect in zip(record.variants, (0, *effects), strict=True)}
    trials, false, missed, found = 0, 0, 0, dict.fromkeys(filter(None, effects), 0)
    for seed in range(runs):
        run = simulate(record, lambda variant: true[variant.name], seed, noise)
        results = list(zip(effects, run.comparisons.values(), strict=True))
        trials += len(run.outcomes)
        false += any(is_false(it.verdict, effect, record.margin) for effect, it in results)
        missed += any(not it.ci95[0] <= 1 + effect <= it.ci95[1] for effect, it in results)
        for effect, it in results:
            if effect and it.verdict == "slower":
                found[effect] += 1 / effects.count(effect) / runs
    return Rates(trials / runs, false / runs, missed / runs, found)


def gains_claimed(runs, gain=0, trials=20):
    """The share of tunings over 16 points that claim a gain. All points with the first flag gain `gain`."""
    from benchmarks.experiments import tuning

    flags = [f"--xla_f{number}=1" for number in range(4)]
    record = record_of(tuning.design, tune={"on_off": flags, "trials": trials, "use_compiler": False})
    tunings = (simulate(record, lambda it: 1 - gain * (flags[0] in flags_of(it)), seed) for seed in range(runs))
    return sum(run.conclusion.findings["gain"] for run in tunings) / runs


def flags_of(variant):
    return {flag.text for flag in variant.flags.flags}


def is_false(verdict, effect, margin):
    return {"faster": effect >= 0, "slower": effect <= 0, "same": abs(effect) > margin, "inconclusive": False}[verdict]
