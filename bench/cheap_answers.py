"""Print the figures in docs/chip-hours.md. Run as `python -m bench.cheap_answers [RUNS [FIRST_SEED [TABLE...]]]`.

It fails if a figure misses its target. Each figure is of RUNS (1,000) simulated runs, or of a fifth as many where a run
has dozens of trials.
"""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any

from tests.support.cheap_answers import (
    FAILS,
    FLAGS,
    Machines,
    ab_record,
    ablation_record,
    by_cell,
    by_flags,
    race_record,
    run_on,
    tuning_record,
)
from tests.support.simulator import Run, flags_of, is_false

FIRST_SEED = 1_000_000
"""The rules were chosen on lower seeds."""
MARGIN = 0.01
QUIET = Machines()
NOISY = Machines(noise=0.01)
STRAGGLERS = Machines(straggler_rate=0.05)
ERRATIC = Machines(times_noisier=5)
MACHINES = {
    "0.2%": QUIET,
    "0.04%": Machines(noise=0.0004),
    "0.5%": Machines(noise=0.005),
    "1%": NOISY,
    "0.2%, 5% stragglers": STRAGGLERS,
    "0.2%, variant 5x noisier": ERRATIC,
    "1%, variant 5x noisier": Machines(noise=0.01, times_noisier=5),
    "0.2%, drift of 0.1% a trial": Machines(drift=0.001),
    "1%, 80% of it the allocation's": Machines(noise=0.0045, allocation_noise=0.009),
    "0.2%, 10% of allocations slow": Machines(slow_allocation_rate=0.1),
    "0.2%, effect varies by 0.5%": Machines(effect_noise=0.005),
}
THREE_MATTER = {FLAGS[4]: 0.03, FLAGS[13]: 0.05, FLAGS[27]: 0.10}
CHIPS = 256
ALLOCATE_S, INITIALISE_S, COMPILE_S, LOAD_S, STEPS_S = 120, 60, 120, 10, 20 * 4.5

missed: list[str] = []


def shown(value: float, spec: str, what: str, at_most: float | None = None, at_least: float | None = None) -> str:
    """Return the figure as text, and note it if it misses its target."""
    text = format(value, spec)
    if (at_most is not None and value > at_most) or (at_least is not None and value < at_least):
        missed.append(f"{what}: {text}")
    return text


def false_rate(value: float, what: str) -> str:
    return shown(value, ".1%", f"false verdicts, {what}", at_most=0.05)


def print_table(headers: Sequence[str], rows: Iterator[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(headers)} |\n|{'---|' * len(headers)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def mean_trials(runs: Sequence[Run]) -> float:
    return fmean(len(run.outcomes) for run in runs)


def comparisons(machines: Machines, effects: Sequence[float], seeds: range, has_history: bool = True) -> list[Run]:
    """Run a baseline and a variant for each effect. The last variant is the erratic one."""
    record = ab_record(len(effects) + 1)
    truth = by_cell([1, *(1 + effect for effect in effects)])
    erratic = record.variants[-1]
    return [run_on(machines, record, truth, seed, erratic=erratic.__eq__, has_history=has_history) for seed in seeds]


def share_with_a_false_verdict(runs: Sequence[Run], effects: Sequence[float]) -> float:
    def has_one(run: Run) -> bool:
        pairs = zip(run.comparisons.values(), effects, strict=True)
        return any(is_false(comparison.verdict, effect, MARGIN) for comparison, effect in pairs)

    return fmean(map(has_one, runs))


def share_slower(runs: Sequence[Run]) -> float:
    return fmean([*run.comparisons.values()][-1].verdict == "slower" for run in runs)


def ab_table(seeds: range) -> None:
    def rows() -> Iterator[list[str]]:
        cases = [(name, machines, True) for name, machines in MACHINES.items()]
        cases += [("0.2%, no history", QUIET, False), ("1%, no history", NOISY, False)]
        for name, machines, has_history in cases:
            runs = {effect: comparisons(machines, [effect], seeds, has_history) for effect in (0, 0.012, 0.03)}
            most = 5 if name == "0.2%" else None
            yield [
                name,
                *(shown(mean_trials(runs[effect]), ".1f", f"A/B trials, {name}", most) for effect in (0, 0.03)),
                *(false_rate(share_with_a_false_verdict(runs[effect], [effect]), name) for effect in runs),
                shown(share_slower(runs[0.03]), ".0%", f"3% found, {name}", at_least=0.85 if machines == NOISY else 0),
            ]

    headers = ["Trials, equal", "Trials, 3%", "False, equal", "False, 1.2%", "False, 3%", "3% found"]
    print_table(["Noise", *headers], rows())


def chip_hours(run: Run, shares_allocations: bool, has_cache: bool) -> float:
    """Price a run. With a cache, each variant compiles once. With shared allocations, each round allocates once."""
    trials = len(run.outcomes)
    allocations = len({number for _, number in run.outcomes}) if shares_allocations else trials
    compiles = len({name for name, _ in run.outcomes}) if has_cache else trials
    seconds = allocations * ALLOCATE_S + compiles * COMPILE_S + (trials - compiles) * LOAD_S
    return CHIPS * (seconds + trials * (INITIALISE_S + STEPS_S)) / 3600


def cost_table(seeds: range) -> None:
    five_each = run_on(QUIET, ab_record(repeats=5), by_cell([1, 1]), seeds[0])
    today = chip_hours(five_each, False, False)
    runs = [comparisons(QUIET, [effect], seeds) for effect in (0, 0.03)]

    def rows() -> Iterator[list[str]]:
        yield ["`repeats: 5`", f"{today:.0f}", f"{today:.0f}"]
        levers = {
            "`repeats: auto`": (False, False),
            "and `share_allocation`": (True, False),
            "and `compile_cache`": (True, True),
        }
        for name, used in levers.items():
            means = [fmean(chip_hours(run, *used) for run in of_an_effect) for of_an_effect in runs]
            yield [name, *(shown(mean, ".0f", "chip-hours", today / 3 if all(used) else None) for mean in means)]

    print_table(["A/B on 256 chips", "Chip-hours, equal", "Chip-hours, 3%"], rows())


def many_variants_table(seeds: range) -> None:
    mixes = {
        "ten of 0": (0,) * 10,
        "six of 0, and 1, 2, 5, 20": (0, 0, 0, 0, 0, 0, 0.01, 0.02, 0.05, 0.2),
        "0, 0, 1, 2, 3, 5, 10, 20, 30, 50": (0, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 0),
    }

    def rows() -> Iterator[list[str]]:
        for mix, effects in mixes.items():
            for name in ("0.2%", "1%", "0.2%, 5% stragglers", "0.2%, variant 5x noisier"):
                runs = comparisons(MACHINES[name], effects, seeds, has_history=False)
                false = false_rate(share_with_a_false_verdict(runs, effects), f"{mix}, {name}")
                yield [mix, name, f"{mean_trials(runs):.0f}", false]

    print_table(["Effects (%)", "Noise", "Trials", "Runs with a false verdict"], rows())


def ablation_row(name: str, effects: dict[str, Any], seeds: range, stand_ins: Sequence[str] = ()) -> list[str]:
    record = ablation_record()
    truth = by_flags(effects, stand_ins)

    def is_erratic(variant: Any) -> bool:
        return not flags_of(variant).issuperset(FLAGS[:5])

    runs = [run_on(MACHINES[name], record, truth, seed, erratic=is_erratic, has_history=False) for seed in seeds]
    all_found = []
    any_false = []
    for run in runs:
        findings = run.conclusion.findings
        found = {each["left_out"] for each in findings["effects"] if each["verdict"] == "slower" or each["breaks"]}
        groups = [group["left_out"] for group in findings["together"] if group["matters"]]
        all_found.append(found.issuperset(effects) and (not stand_ins or list(stand_ins) in groups))
        verdicts = [(comparison.verdict, truth(run.variants[each])) for each, comparison in run.comparisons.items()]
        any_false.append(any(cost and is_false(verdict, cost - 1, MARGIN) for verdict, cost in verdicts))

    is_the_target = name == "0.2%" and effects == THREE_MATTER and not stand_ins
    most = max(len(run.outcomes) for run in runs)
    least_found = 0.99 if is_the_target else 0.85 if name == "1%" and effects == THREE_MATTER and not stand_ins else 0
    return [
        name,
        f"{mean_trials(runs):.0f}",
        shown(fmean(len(run.outcomes) <= 50 for run in runs), ".0%", "50 trials", at_least=0.95 * is_the_target),
        str(most),
        shown(fmean(all_found), ".0%", f"flags found, {name}", at_least=least_found) if effects or stand_ins else "",
        false_rate(fmean(any_false), f"ablation, {name}"),
    ]


def ablation_table(seeds: range) -> None:
    def rows() -> Iterator[list[str]]:
        for name in MACHINES:
            yield ["3, 5, 10", *ablation_row(name, THREE_MATTER, seeds)]
        for name in ("0.2%", "1%", "0.2%, 5% stragglers", "0.2%, variant 5x noisier"):
            yield ["none", *ablation_row(name, {}, seeds)]
        for name in ("0.2%", "1%"):
            yield [
                "3, 5, 10, and two crash",
                *ablation_row(name, THREE_MATTER | dict.fromkeys(FLAGS[7:9], FAILS), seeds),
            ]
            yield ["3, 5, 10, and a pair worth 5", *ablation_row(name, THREE_MATTER, seeds, [FLAGS[6], FLAGS[20]])]
            yield ["three of 1.5", *ablation_row(name, dict.fromkeys(THREE_MATTER, 0.015), seeds)]
            yield ["twenty of 3", *ablation_row(name, dict.fromkeys(FLAGS[5:25], 0.03), seeds)]

    headers = ["Trials", "Runs within 50", "Most", "All found", "Runs with a false verdict"]
    print_table(["Effects of 30 flags (%)", "Noise", *headers], rows())


def race_row(name: str, costs: Sequence[float], has_history: bool, seeds: range) -> list[str]:
    record = race_record(len(costs))
    runs = []
    right = []
    ruled_out = []
    for seed in seeds:
        shuffled = random.Random(seed).sample(costs, len(costs))
        best = record.variants[shuffled.index(min(costs))]
        run = run_on(MACHINES[name], record, by_cell(shuffled), seed, erratic=best.__eq__, has_history=has_history)
        ranking = run.conclusion.ranking
        runs.append(run)
        right.append(by_cell(shuffled)(run.variants[ranking[0].variant]) <= min(costs) * (1 + MARGIN))
        ruled_out.append(any(row.variant == best.name and not row.could_be_best for row in ranking))

    is_the_target = name == "0.2%" and max(costs) == 1.04
    return [
        name,
        "yes" if has_history else "no",
        shown(mean_trials(runs), ".1f", "trials of a race", 26 if is_the_target else None),
        f"{fmean(len(run.outcomes) <= 26 for run in runs):.0%}",
        shown(fmean(right), ".0%", "winner within 1%", at_least=0.99 * is_the_target),
        false_rate(fmean(ruled_out), f"race, {name}"),
    ]


def race_table(seeds: range) -> None:
    even = [1 + 0.04 * number / 11 for number in range(12)]

    def rows() -> Iterator[list[str]]:
        for name in MACHINES:
            yield ["evenly over 4%", *race_row(name, even, False, seeds)]
        others = {
            "evenly over 4%": even,
            "evenly over 40%": [1 + 0.4 * number / 11 for number in range(12)],
            "all equal": [1] * 12,
            "one 3% ahead": [1, *[1.03] * 11],
        }
        for mix, costs in others.items():
            for name in ("0.2%", "1%", "0.2%, 5% stragglers"):
                yield [mix, *race_row(name, costs, mix == "evenly over 4%", seeds)]

    headers = ["History", "Trials", "Runs within 26", "Winner within 1%", "Best ruled out"]
    print_table(["Twelve variants", "Noise", *headers], rows())


def tuning_table(seeds: range) -> None:
    def rows() -> Iterator[list[str]]:
        for repeats in (5, None):
            record = tuning_record(repeats=repeats)
            for name in ("0.2%", "1%", "0.2%, 5% stragglers"):
                cells = []
                for gain in (0, 0.03):
                    truth = by_flags({FLAGS[0]: gain})
                    runs = [run_on(MACHINES[name], record, truth, seed) for seed in seeds]
                    cells.append(fmean(run.conclusion.findings["gain"] for run in runs))
                claims = [false_rate(cells[0], f"tuning, {name}"), f"{cells[1]:.0%}"]
                yield [str(repeats or "unset"), name, f"{mean_trials(runs):.1f}", *claims]

    print_table(["`repeats`", "Noise", "Trials", "A gain is claimed in pure noise", "A 3% gain is claimed"], rows())


TABLES: dict[str, tuple[Callable[[range], None], int]] = {
    "ab": (ab_table, 1),
    "cost": (cost_table, 1),
    "many": (many_variants_table, 5),
    "ablation": (ablation_table, 5),
    "race": (race_table, 5),
    "tuning": (tuning_table, 5),
}
"""Each table, with the divisor of its number of runs."""


def main(runs: str = "1000", first_seed: str = str(FIRST_SEED), *tables: str) -> int:
    for name in tables or TABLES:
        print_one, divisor = TABLES[name]
        print_one(range(int(first_seed), int(first_seed) + int(runs) // divisor))
    for miss in missed:
        print(f"MISSED {miss}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
