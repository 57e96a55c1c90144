"""Print the rates in docs/experiments.md, from seeded simulations. Run as `python bench/simulations.py [RUNS]`.

It fails if a rate misses its target. RUNS (500) is the number of simulated runs for each mix of effects and for each
search. The rates for five repeats always come from 2,000 runs.
"""

import random
import sys
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.experiments import bisection
from benchmarks.verdicts.intervals import cost_ratio
from tests.support.simulator import Rates, flags_of, gains_claimed, rates, record_of, simulate


class Mix(NamedTuple):
    """The variants of a simulated run with `repeats: auto`."""

    percents: tuple[int, ...]
    """The true effect of each variant but the baseline."""
    noise: float
    """The noise between trials."""
    least_saving: float | None = None
    """The target for the share of trials that `auto` saves, if there is one."""


class Pair(NamedTuple):
    """The step times of a variant and of its baseline in one run, by round."""

    times: list[float]
    baseline_times: list[float]


MIXES = (
    Mix((0, 0, 1, 2, 3, 5, 10, 20, 30, 50), 0.01, least_saving=0.4),
    Mix((0, 0, 0, 0, 0, 0, 1, 2, 5, 20), 0.01),
    Mix((0, 0, 0, 0, 0, 0, 1, 2, 5, 20), 0.003),
)
NINE_EQUAL_TO_THE_BASELINE = (0,) * 9
MOST_REPEATS = 32
FLAGS = [f"--xla_f{number}=1" for number in range(32)]


def row(what: str, value: float, at_most: float | None = None, at_least: float | None = None) -> bool:
    """Print a rate with its target, if it has one, and return whether the target is met."""
    target = ""
    is_met = True
    if at_most is not None:
        target = f"at most {at_most:.0%}"
        is_met = value <= at_most
    elif at_least is not None:
        target = f"at least {at_least:.0%}"
        is_met = value >= at_least
    if not is_met:
        target += "  MISSED"
    print(f"  {what:<62}{value:>7.1%}  {target}", flush=True)
    return is_met


def fixed_rule() -> list[bool]:
    print("Five repeats, 2,000 runs")
    ten_equal = rates(NINE_EQUAL_TO_THE_BASELINE, 5, 2000)
    two_variants = rates((0.03,), 5, 2000)
    ten_variants = rates((0.03,) + (0,) * 8, 5, 2000)
    return [
        row("ten equal variants: runs with any faster or slower", ten_equal.false_verdicts, at_most=0.06),
        row("two variants: a 3% effect is found", two_variants.found[0.03], at_least=0.8),
        row("two variants: the interval misses the true ratio", two_variants.missed_ratios),
        row("ten variants: a 3% effect is found", ten_variants.found[0.03]),
    ]


def repeats_of_equal_power(auto: Rates, effects: tuple[float, ...], runs: int, noise: float) -> int:
    """Return the fewest fixed repeats that find every effect as often as `auto`, to within one percentage point.

    Each run is simulated once, with the most repeats. A smaller count is judged on the first rounds of those runs.
    """
    record = record_of(repeats=MOST_REPEATS, matrix={"env.N": list(range(len(effects) + 1))})
    names = [variant.name for variant in record.variants]
    true_effects = dict(zip(names, (0, *effects), strict=True))
    rounds = range(1, MOST_REPEATS + 1)
    pairs_by_effect: dict[float, list[Pair]] = {effect: [] for effect in auto.found}
    for seed in range(runs):
        outcomes = simulate(record, lambda variant: 1 + true_effects[variant.name], seed, noise).outcomes
        baseline_times = [outcomes[names[0], number].step_time_s for number in rounds]
        for name, effect in true_effects.items():
            if effect in pairs_by_effect:
                times = [outcomes[name, number].step_time_s for number in rounds]
                pairs_by_effect[effect].append(Pair(times, baseline_times))

    def is_found(pair: Pair, repeats: int) -> bool:
        costs = dict(enumerate(pair.times[:repeats]))
        baseline_costs = dict(enumerate(pair.baseline_times[:repeats]))
        return cost_ratio(costs, baseline_costs, 0.05 / len(effects)).verdict(record.margin) == "slower"

    def has_equal_power(repeats: int) -> bool:
        for effect, rate_of_auto in auto.found.items():
            rate = fmean(is_found(pair, repeats) for pair in pairs_by_effect[effect])
            if rate < rate_of_auto - 0.01:
                return False
        return True

    for repeats in range(3, MOST_REPEATS + 1):
        if has_equal_power(repeats):
            return repeats
    raise ValueError(f"Even {MOST_REPEATS} fixed repeats find the effects less often than `auto`.")


def sequential_rule(mix: Mix, runs: int) -> list[bool]:
    effects = tuple(percent / 100 for percent in mix.percents)
    auto = rates(effects, "auto", runs, mix.noise)
    fixed_repeats = repeats_of_equal_power(auto, effects, runs, mix.noise)
    fixed_trials = fixed_repeats * (len(effects) + 1)
    print(f"repeats: auto, effects of {mix.percents}%, {mix.noise:.1%} noise, {runs} runs")
    print(f"  {auto.trials:.0f} trials a run; equal power takes {fixed_repeats} repeats, or {fixed_trials} trials")
    return [
        row("fewer trials", 1 - auto.trials / fixed_trials, at_least=mix.least_saving),
        row("runs with any false verdict", auto.false_verdicts, at_most=0.05),
        row("runs in which any interval misses its true ratio", auto.missed_ratios),
        row("the 1% effect is found", auto.found[0.01]),
    ]


def sequential_rule_on_equal_variants(runs: int) -> list[bool]:
    print(f"repeats: auto, {runs} runs")
    ten_equal = rates(NINE_EQUAL_TO_THE_BASELINE, "auto", runs)
    return [row("ten equal variants: runs with any false verdict", ten_equal.false_verdicts, at_most=0.05)]


def bisections(runs: int) -> list[bool]:
    record = record_of(bisection.design, xla_flags={"add": FLAGS})

    def findings_of(fails_with: Callable[[set[str]], bool]) -> dict[str, Any]:
        """Bisect a trainer that fails whenever `fails_with` says so of its flags."""

        def outcome_of(variant: Any) -> dict[str, str] | float:
            if fails_with(flags_of(variant)):
                return {"state": "failed"}
            return 1

        return simulate(record, outcome_of).conclusion.findings

    def most_trials(number_of_culprits: int) -> int:
        """Return the most trials that it takes to find any set of this many flags."""
        most = 0
        for culprits in combinations(FLAGS, number_of_culprits):
            findings = findings_of(set(culprits).issubset)
            assert set(findings["culprits"]) == set(culprits)
            most = max(most, findings["trials"])
        return most

    most_for_one = most_trials(1)
    most_for_a_pair = most_trials(2)
    print(f"Bisection of 32 flags: at most {most_for_one} trials for any one flag, and {most_for_a_pair} for any pair")

    chance = random.Random(0)
    blamed = 0
    for _ in range(runs):
        if findings_of(lambda flags: chance.random() < 0.5)["culprits"]:
            blamed += 1
    row("half of all trials fail by chance: a flag is blamed", blamed / runs)
    return [most_for_one <= 12, most_for_a_pair <= 24]


def tunings(runs: int) -> list[bool]:
    print(f"Tuning of 16 points in 20 trials, {runs} runs")
    return [
        row("pure noise: a gain is claimed", gains_claimed(runs), at_most=0.05),
        row("one flag gains 5%: a gain is claimed", gains_claimed(runs, gain=0.05)),
    ]


def main(runs: int = 500) -> int:
    targets_met = fixed_rule()
    for mix in MIXES:
        targets_met += sequential_rule(mix, runs)
    targets_met += sequential_rule_on_equal_variants(runs)
    targets_met += bisections(runs)
    targets_met += tunings(runs)
    return 0 if all(targets_met) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
