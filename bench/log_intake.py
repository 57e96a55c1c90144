"""The CPU time of taking in a trainer's log, against a bare loop with the same pattern. Fails above 3 times."""

import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.loop.recorder import Recorder
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.planning.trials import Trial
from benchmarks.spec.layers import Layer
from benchmarks.spec.secrets import Secrets
from benchmarks.store.objects import Folder
from benchmarks.store.runs import StoredTrial
from benchmarks.trainers.standard_log import STEP_PATTERN
from runner.events import LEAD, Output
from runner.workload import Workload

LINES, BATCH, REPEATS, LIMIT = 100_000, 300, 3, 3
PREFIX = "I1225 05:14:17.718955 140435567098752 metric_logger.py:265]"


def log(step_every: int) -> list[Output]:
    """MaxText's lines, in batches of about what one read of a pipe gives."""
    noise, lines = random.Random(0), []
    for index in range(LINES):
        seconds = noise.gauss(1.25, 0.01)
        step = (
            f"completed step: {index // step_every}, seconds: {seconds:.3f}, TFLOP/s/device: {500 / seconds:.3f}, "
            f"Tokens/s/device: {8192 / seconds:.3f}, total_weights: 4194304, loss: {noise.uniform(2, 3):.3f}"
        )
        lines.append(f"{PREFIX} {step if index % step_every == 0 else 'Waiting for the next batch from the loader'}")
    times = [1.7e9 + 1.25 * index / step_every + noise.random() / 100 for index in range(LINES)]
    return [Output("w", 0, LEAD, lines[at : at + BATCH], times[at : at + BATCH]) for at in range(0, LINES, BATCH)]


def bare(outputs: Sequence[Output]) -> int:
    """The least that a script would do: match each line, and keep its numbers."""
    search, steps = re.compile(STEP_PATTERN).search, []
    for output in outputs:
        for line in output.lines:
            if match := search(line):
                step, seconds, tflops, tokens, loss = match.groups()
                steps.append((int(step), float(seconds), float(tflops), float(tokens), float(loss)))
    return len(steps)


def ours(outputs: Sequence[Output]) -> int:
    """Parse, tally, and store the steps and the log in a folder."""
    (variant,) = make_plan(Request([Layer({"command": ["train"]}, "bench")])).variants
    with tempfile.TemporaryDirectory() as folder:
        stored = StoredTrial(Folder(Path(folder)), "trial")
        recorder = Recorder(Trial(variant, 1), Workload("w", variant.accelerator, {}), stored, Secrets())
        for output in outputs:
            recorder.take(output)
            recorder.flush_if_due()
        recorder.flush()
    return len(recorder.tally.steps)


def cpu_seconds(take: Callable[[Sequence[Output]], int], outputs: Sequence[Output], steps: int) -> float:
    start = time.process_time()
    assert take(outputs) == steps
    return time.process_time() - start


def main() -> int:
    print(f"{LINES:,} lines, CPU time, best of {REPEATS} (limit {LIMIT} times)")
    print(f"{'log':<22}{'bare (s)':>10}{'ours (s)':>10}{'ratio':>8}")
    ratios = []
    for name, step_every in (("every line a step", 1), ("one line in ten", 10)):
        outputs = log(step_every)
        runs = [[cpu_seconds(take, outputs, LINES // step_every) for take in (bare, ours)] for _ in range(REPEATS)]
        bare_s, ours_s = map(min, zip(*runs, strict=True))
        ratios.append(ours_s / bare_s)
        print(f"{name:<22}{bare_s:>10.3f}{ours_s:>10.3f}{ratios[-1]:>8.2f}")
    return int(max(ratios) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
