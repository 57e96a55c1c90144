"""Measure how often the gate is wrong, and how soon it finds a slowdown, in seeded histories of 60 runs.

Run as `python bench/change_points.py [PART OF A MIX'S NAME...]`. All the mixes take about seven minutes.
docs/history.md has the rates.
"""

import sys
from pathlib import Path

from benchmarks.verdicts.change_points import Levels

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.histories import MARGIN, MIXES, NIGHTS, false_gates, false_loss_gates, found, nights_of

# The gate's constants were tuned on the seeds below 1,000.
SEEDS = range(1000, 1400)
POWER_SEEDS = range(1000, 1200)
LOSS_SEEDS = range(1000, 1050)
LOSSES = ((0, 0.01), (0.01, 0.005), (0.2, 0.02))
SLOWDOWNS = ((1.10, 3), (1.05, 3), (1.03, 3), (1.03, 10))
"""Each has the number of slow nights after which the gate is asked. 30 usual nights come first."""


def print_gate_rates(name: str) -> None:
    mix = MIXES[name]
    rates = "".join(f"{rate:11.1%}" for rate in false_gates(mix, SEEDS))
    powers = "".join(f"{found(mix, POWER_SEEDS, slowdown, nights):11.0%}" for slowdown, nights in SLOWDOWNS)
    print(f"{name:40}{rates}{powers}", flush=True)


def print_placed_rate(first_slow_night: int) -> None:
    placed = 0
    for seed in SEEDS:
        nights = nights_of(MIXES["independent"], seed, 1.03, first_slow_night)
        levels = Levels([trials[0].step_time_s for trials in nights], MARGIN).levels
        placed += any(abs(level.runs[0] - first_slow_night) <= 1 for level in levels[1:])
    print(f"3% for the last {NIGHTS - first_slow_night} runs is placed within one run in {placed / len(SEEDS):.1%}")


def main(wanted: list[str]) -> None:
    slowdowns = [f"{slowdown - 1:.0%} by {nights}" for slowdown, nights in SLOWDOWNS]
    print(f"{'mix':40}" + "".join(f"{header:>11}" for header in ("any night", "the last", *slowdowns)))
    for name in MIXES:
        if not wanted or any(part in name for part in wanted):
            print_gate_rates(name)
    if not wanted or "loss" in wanted:
        for fall, noise in LOSSES:
            rate = false_loss_gates(fall, noise, LOSS_SEEDS)
            print(f"A loss that falls by {fall:.0%}, with {noise:.1%} noise, fails on some night in {rate:.0%}")
    if not wanted:
        for first_slow_night in (5, 30, 55, 57):
            print_placed_rate(first_slow_night)


if __name__ == "__main__":
    main(sys.argv[1:])
