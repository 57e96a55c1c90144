"""Measure how often `history` is wrong, in seeded histories of 60 runs with 1% noise.

Run as `python bench/change_points.py`. docs/reports.md has the rates.
"""

import math
import random

from benchmarks.verdicts.change_points import Levels

HISTORIES = 1000
RUNS = 60
NOISE = 0.01
MARGIN = 0.01
OUTLIER_RUNS = (20, 41)
SHIFT = 1.03
FIRST_SLOW_RUNS = (5, 30, 55, 57)


def change_points_found(true_costs: list[float]) -> list[list[int]]:
    """Return, for each noisy history with these true costs, the runs at which a new level was found to start."""
    chance = random.Random(1)
    found = []
    for _ in range(HISTORIES):
        costs = [cost * math.exp(chance.gauss(0, NOISE)) for cost in true_costs]
        later_levels = Levels(costs, MARGIN).levels[1:]
        found.append([level.runs[0] for level in later_levels])
    return found


def print_false_rate(name: str, outlier_cost: float) -> None:
    true_costs = [1.0] * RUNS
    for run in OUTLIER_RUNS:
        true_costs[run] = outlier_cost
    mistaken = sum(1 for starts in change_points_found(true_costs) if starts)
    print(f"{name:24} a false change point in {mistaken / HISTORIES:.1%}")


def print_placed_rate(first_slow_run: int) -> None:
    slow_runs = RUNS - first_slow_run
    true_costs = [1.0] * first_slow_run + [SHIFT] * slow_runs
    placed = 0
    for starts in change_points_found(true_costs):
        if any(abs(start - first_slow_run) <= 1 for start in starts):
            placed += 1
    name = f"3% for the last {slow_runs} runs"
    print(f"{name:24} placed within one run in {placed / HISTORIES:.1%}")


def main() -> None:
    print_false_rate("no shift", 1.0)
    print_false_rate("two outliers of 5%", 1.05)
    for first_slow_run in FIRST_SLOW_RUNS:
        print_placed_rate(first_slow_run)


if __name__ == "__main__":
    main()
