"""Measure the memory and time of a real `slicebench run` and `show` as the number of steps grows.

Run as `python bench/ten_million_steps.py [STEPS ...]`, with the counts in rising order. It fails if a command takes
150 MB, or if the last count takes 20% more memory than the first, or 50% more CPU time for each step.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

COUNTS = (1_000_000, 3_000_000, 10_000_000)
LIMIT_MB = 150
MOST_MEMORY_GROWTH = 1.2
MOST_CPU_GROWTH_PER_STEP = 1.5
SLICEBENCH = Path(__file__).resolve().parents[1] / "slicebench.py"
# The trainer formats its lines in advance, since its CPU time is counted with that of `run`.
TRAINER = """
import os, random, sys
steps = int(os.environ["SLICEBENCH_STEPS"])
noise = random.Random(0)
tails = []
for _ in range(10007):
    seconds = noise.gauss(1.25, 0.01)
    rates = f"TFLOP/s/device: {500 / seconds:.3f}, Tokens/s/device: {8192 / seconds:.3f}"
    tails.append(f", seconds: {seconds:.6f}, {rates}, loss: {2 * seconds:.3f}\\n")
for start in range(0, steps, 1000):
    numbers = range(start, min(start + 1000, steps))
    sys.stdout.write("".join([f"completed step: {step}{tails[step % 10007]}" for step in numbers]))
"""


class Cost(NamedTuple):
    megabytes: float
    cpu_s: float


def cost_of(store: Path, steps: int, *args: Any) -> Cost:
    """Run a command, check that its trial made all the steps, and return its peak memory and CPU time."""
    argv = [sys.executable, str(SLICEBENCH), *args, "--store", store, "--json"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        (trial,) = json.load(process.stdout)["variants"][0]["trials"]
        _, _, usage = os.wait4(process.pid, 0)
    assert trial["state"] == "succeeded", trial
    assert trial["steps"] == steps, trial
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Cost(usage.ru_maxrss * bytes_per_unit / 1e6, usage.ru_utime + usage.ru_stime)


def measure(steps: int) -> tuple[list[Cost], float]:
    """Return the costs of `run`, of `show` and of `show` from chunks, and the megabytes stored."""
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder, "long.json")
        store = Path(folder, "store")
        recipe.write_text(json.dumps({"command": [sys.executable, "-c", TRAINER], "steps": steps}))
        run = cost_of(store, steps, "run", recipe, "--run-id", "long")
        show = cost_of(store, steps, "show", "long")
        # Without its summary, `show` reads every chunk, as it does for a trial that is still going.
        next(store.rglob("summary.json")).write_text("")
        show_from_chunks = cost_of(store, steps, "show", "long")
        stored_bytes = sum(path.stat().st_size for path in store.rglob("*.json"))
    return [run, show, show_from_chunks], stored_bytes / 1e6


def is_within_limits(counts: list[int], rows: list[list[Cost]]) -> bool:
    for costs in rows:
        if any(cost.megabytes >= LIMIT_MB for cost in costs):
            return False
    for first, last in zip(rows[0], rows[-1], strict=True):
        if last.megabytes >= MOST_MEMORY_GROWTH * first.megabytes:
            return False
        if last.cpu_s / counts[-1] >= MOST_CPU_GROWTH_PER_STEP * first.cpu_s / counts[0]:
            return False
    return True


def main() -> int:
    counts = [int(word) for word in sys.argv[1:]] or list(COUNTS)
    print("Peak memory and CPU time. That of `run` includes the trainer's.")
    print(f"{'steps':>12}{'run':>20}{'show':>20}{'show, from chunks':>20}{'stored':>10}")
    rows = []
    for steps in counts:
        costs, stored_megabytes = measure(steps)
        cells = "".join(f"{cost.megabytes:>8.0f} MB{cost.cpu_s:>7.1f} s" for cost in costs)
        print(f"{steps:>12,}{cells}{stored_megabytes:>7.0f} MB", flush=True)
        rows.append(costs)
    return 0 if is_within_limits(counts, rows) else 1


if __name__ == "__main__":
    sys.exit(main())
