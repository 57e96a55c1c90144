"""The rates in docs/experiments.md, from seeded simulations. Run as `python bench/simulations.py [RUNS]`.

It fails if a rate misses its target. RUNS (500) is for each mix and tuning; the fixed rule always gets 2,000.
"""

import random
import sys
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.experiments import bisection
from benchmarks.verdicts.intervals import cost_ratio
from tests.support.simulator import Rates, flags_of, gains_claimed, rates, record_of, simulate

MIXES = (
    ((0, 0, 1, 2, 3, 5, 10, 20, 30, 50), 0.01),
    ((0, 0, 0, 0, 0, 0, 1, 2, 5, 20), 0.01),
    ((0, 0, 0, 0, 0, 0, 1, 2, 5, 20), 0.003),
)
"""Effects in percent, and the noise between trials. The target is for the first."""
MOST_REPEATS = 32
FLAGS = [f"--xla_f{number}=1" for number in range(32)]


def row(what: str, value: float, at_most: float | None = None, at_least: float | None = None) -> bool:
    target = f"at most {at_most:.0%}" if at_most else f"at least {at_least:.0%}" if at_least else ""
    is_met = (at_least or -1e9) <= value <= (at_most or 1e9)
    print(f"  {what:<62}{value:>7.1%}  {target}{'' if is_met else '  MISSED'}", flush=True)
    return is_met


def fixed_rule() -> list[bool]:
    print("Five repeats, 2,000 runs")
    one = rates((0.03,), 5, 2000)
    return [
        row("ten equal variants: runs with any faster or slower", rates((0,) * 9, 5, 2000).false_verdicts, 0.06),
        row("two variants: a 3% effect is found", one.found[0.03], at_least=0.8),
        row("two variants: the interval misses the true ratio", one.missed_ratios),
        row("ten variants: a 3% effect is found", rates((0.03, *(0,) * 8), 5, 2000).found[0.03]),
    ]


def repeats_of_equal_power(auto: Rates, effects: tuple[float, ...], runs: int, noise: float) -> int:
    """The fewest that find every effect as often, to within one point. Each count takes the first rounds of a run."""
    record = record_of(repeats=MOST_REPEATS, matrix={"env.N": list(range(len(effects) + 1))})
    true = {variant.name: effect for variant, effect in zip(record.variants, (0, *effects), strict=True)}
    by_effect: dict[float, list] = {effect: [] for effect in auto.found}
    for seed in range(runs):
        outcomes = simulate(record, lambda variant: 1 + true[variant.name], seed, noise).outcomes
        base, *others = ([outcomes[name, n + 1].step_time_s for n in range(MOST_REPEATS)] for name in true)
        for effect, times in zip(effects, others, strict=True):
            by_effect.get(effect, []).append((times, base))

    def power(effect: float, count: int) -> float:
        sides = ([dict(enumerate(times[:count])) for times in pair] for pair in by_effect[effect])
        return fmean(cost_ratio(*it, 0.05 / len(effects)).verdict(record.margin) == "slower" for it in sides)

    return next(n for n in range(3, MOST_REPEATS + 1) if all(power(e, n) >= p - 0.01 for e, p in auto.found.items()))


def sequential_rule(percents: tuple[int, ...], noise: float, runs: int, least_saving: float | None) -> list[bool]:
    effects = tuple(percent / 100 for percent in percents)
    auto = rates(effects, "auto", runs, noise)
    count = repeats_of_equal_power(auto, effects, runs, noise)
    fixed = count * (len(effects) + 1)
    print(f"repeats: auto, effects of {percents}%, {noise:.1%} noise, {runs} runs")
    print(f"  {auto.trials:.0f} trials a run; equal power takes {count} repeats, or {fixed} trials")
    return [
        row("fewer trials", 1 - auto.trials / fixed, at_least=least_saving),
        row("runs with any false verdict", auto.false_verdicts, 0.05),
        row("runs in which any interval misses its true ratio", auto.missed_ratios),
        row("the 1% effect is found", auto.found[0.01]),
    ]


def searches(runs: int) -> list[bool]:
    record = record_of(bisection.design, xla_flags={"add": FLAGS})

    def bisected(fails):
        return simulate(record, lambda it: {"state": "failed"} if fails(flags_of(it)) else 1).conclusion.findings

    most = []
    for sets in ([{one} for one in FLAGS], [{a, b} for a in FLAGS for b in FLAGS if a < b]):
        results = [bisected(bad.issubset) for bad in sets]
        assert [set(it["culprits"]) for it in results] == sets
        most.append(max(it["trials"] for it in results))
    print(f"Bisection of 32 flags: at most {most[0]} trials for any one flag, and {most[1]} for any pair")
    chance = random.Random(0)
    blamed = sum(bool(bisected(lambda _: chance.random() < 0.5)["culprits"]) for _ in range(runs)) / runs
    row("half of all trials fail by chance: a flag is blamed", blamed)
    print(f"Tuning of 16 points in 20 trials, {runs} runs")
    return [
        most[0] <= 12 and most[1] <= 24,
        row("pure noise: a gain is claimed", gains_claimed(runs), 0.05),
        row("one flag gains 5%: a gain is claimed", gains_claimed(runs, gain=0.05)),
    ]


def main(runs: int = 500) -> None:
    met = fixed_rule()
    for mix in MIXES:
        met += sequential_rule(*mix, runs, 0.4 if mix == MIXES[0] else None)
    print(f"repeats: auto, {runs} runs")
    met.append(
        row("ten equal variants: runs with any false verdict", rates((0,) * 9, "auto", runs).false_verdicts, 0.05)
    )
    sys.exit(not all([*met, *searches(runs)]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
