"""Plant slowdowns in real JAX on this machine's CPU, and count how often `why` names the right part.

python -m bench.why [RUNS [REPEATS]] takes about 20 minutes for 10 runs. Keep the machine quiet meanwhile.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import benchmarks

LOOP = {
    "command": [sys.executable, str(Path(__file__).parents[1] / "tests/support/plain_loop.py")],
    "artifacts": {"profile": "profile/**/*.xplane.pb"},
}
BUILTIN = {"trainer": "builtin", "profile": True}
LEVEL_0 = {"xla_flags": {"add": ["--xla_backend_optimization_level=0"]}}
CASES = {
    "a wait of 10 ms for input": (LOOP, {"env": {"INPUT_WAIT_S": "0.01"}}, "input"),
    "twice the matmuls": (LOOP, {"env": {"EXTRA_MATMULS": "1"}}, "matmul"),
    "optimisation level 0": (BUILTIN, LEVEL_0, "other_compute"),
    "equal sides": (BUILTIN, {}, None),
}


def explanation_of(base, change, repeats, store):
    matrix = {"side": {"before": {}, "after": change}}
    recipe = benchmarks.Recipe(name="why", accelerator="cpu-1x1", repeats=repeats, matrix=matrix, **base)
    (explanation,) = benchmarks.why(benchmarks.run(recipe, store=store)).variants
    return explanation


def main(runs=10, repeats=5):
    for name, (base, change, right_part) in CASES.items():
        right = 0
        caveats = Counter()
        for _ in range(runs):
            with tempfile.TemporaryDirectory() as store:
                explanation = explanation_of(base, change, repeats, store)
            if right_part:
                right += explanation.part == right_part
            else:
                right += not any(part.stands_out for part in explanation.parts)
            caveats.update(caveat.kind for caveat in explanation.caveats)
            print(f"  {explanation.answer}", file=sys.stderr, flush=True)
        print(f"{name}: right in {right} of {runs} runs. Caveats: {dict(caveats)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
