"""How often `history` is wrong, in seeded histories of 60 runs with 1% noise.

Run as `python bench/change_points.py`.
"""

import math
import random
from collections.abc import Callable

from benchmarks.verdicts.change_points import Levels

HISTORIES, RUNS, NOISE, MARGIN = 1000, 60, 0.01, 0.01


def simulated(truth: Callable[[int], float]) -> list[list[int]]:
    chance = random.Random(1)
    histories = ([truth(run) * math.exp(chance.gauss(0, NOISE)) for run in range(RUNS)] for _ in range(HISTORIES))
    return [[level.runs[0] for level in Levels(costs, MARGIN).levels[1:]] for costs in histories]


def main() -> None:
    for name, outlier in (("no shift", 1), ("two outliers of 5%", 1.05)):
        found = simulated(lambda run, outlier=outlier: outlier if run in (20, 41) else 1)
        print(f"{name:24} a false change point in {sum(map(bool, found)) / HISTORIES:.1%}")
    for start in (5, 30, 55, 57):
        found = simulated(lambda run, start=start: 1.03 if run >= start else 1)
        placed = sum(any(abs(cut - start) <= 1 for cut in cuts) for cuts in found)
        print(f"{f'3% for the last {RUNS - start} runs':24} placed within one run in {placed / HISTORIES:.1%}")


if __name__ == "__main__":
    main()
