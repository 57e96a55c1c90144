"""Measure how often verdicts are false, effects are found and caveats are raised, under many kinds of noise.

Run as `python -m bench.verdicts [RUNS]`. docs/caveats.md has the figures.
"""

import sys

from tests.support.noisy_clusters import CLEAN_MIXES, FAULTY_MIXES, shares

RUNS = 1000
FIRST_SEED = 1_000_000
"""The limits in the code were chosen on lower seeds."""
EFFECT = 0.03


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else RUNS
    print(f"{runs} comparisons for each figure, with five repeats")
    print("| Noise | False verdicts | 3% found | Any caveat |")
    print("|---|---|---|---|")
    for name, mix in (CLEAN_MIXES | FAULTY_MIXES).items():
        equal = shares(mix, 0, runs, first_seed=FIRST_SEED)
        slower = shares(mix, EFFECT, runs, first_seed=FIRST_SEED)
        print(f"| {name} | {equal.false_verdicts:.1%} | {slower.slower:.0%} | {equal.with_caveats:.1%} |", flush=True)


if __name__ == "__main__":
    main()
