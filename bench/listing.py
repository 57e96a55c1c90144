"""Time `list` and `history` on many stored runs. Run as `python bench/listing.py [RUNS...]`.

Each command is a process of its own. `reading` only reads every run's record and summaries, as any command must.
It fails if a run costs over 1.5 times as much in the largest store as in the smallest, if the gate takes over 1.6
times as long as that reading, or if it needs over 3 kB of memory for each further run.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from benchmarks.store.records import Summary
from benchmarks.store.runs import Store

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.stored_runs import DAY, store_run

ROOT = Path(__file__).parents[1]
SIZES = (2000, 20_000)
READING = """
import sys
from benchmarks.runs.read import RunState
from benchmarks.store.runs import Store
store = Store(sys.argv[-1])
for run_id in store.run_ids():
    RunState(store.open(run_id)).overview()
"""
COMMANDS = {
    "reading": ["-c", READING],
    "list --json": ["slicebench.py", "list", "--json"],
    "history --gate": ["slicebench.py", "history", "nightly", "--gate"],
    "history --json": ["slicebench.py", "history", "nightly", "--json"],
}
MOST_GROWTH = 1.5
MOST_OVER_READING = 1.6
MOST_KB_A_RUN = 3


class Usage(NamedTuple):
    cpu_s: float
    peak_kb: int


def measure(arguments: list[str], store: Store) -> Usage:
    command = [sys.executable, *arguments, "--store", store.place]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)


def fill(store: Store, size: int) -> None:
    """Add copies of the first run until the store has `size`. They have some noise, and a gain every 400 runs."""
    first = store.find("n0") or store_run(store, "n0")
    (trial_id,) = first.trial_ids()
    summary = first.trial(trial_id).summary()
    for number in range(len(store.run_ids()), size):
        created = first.record.created + number * DAY / 24
        run = store.create(first.record.model_copy(update={"id": f"n{number}", "created": created}))
        seconds = (1 + number % 7 / 1000) * 0.97 ** (number // 400)
        run.trial(trial_id).record(with_step_time(summary, seconds))


def with_step_time(summary: Summary, seconds: float) -> Summary:
    return summary.model_copy(update={"step_time_s": seconds, "mean_step_time_s": seconds})


def main(sizes: list[int]) -> int:
    used = {}
    print(f"{'command':15} {'runs':>6} {'CPU s':>6} {'ms a run':>9} {'peak MB':>8}")
    with tempfile.TemporaryDirectory() as folder, mock.patch("os.fsync"):
        store = Store(folder)
        for size in sizes:
            fill(store, size)
            for name, arguments in COMMANDS.items():
                usage = used[name, size] = measure(arguments, store)
                timing = f"{usage.cpu_s:6.2f} {usage.cpu_s / size * 1000:9.2f}"
                print(f"{name:15} {size:6} {timing} {usage.peak_kb / 1024:8.0f}", flush=True)

    few = sizes[0]
    many = sizes[-1]
    for name in COMMANDS:
        if used[name, many].cpu_s / many > MOST_GROWTH * used[name, few].cpu_s / few:
            return 1
    gate = used["history --gate", many]
    if gate.peak_kb - used["history --gate", few].peak_kb > MOST_KB_A_RUN * (many - few):
        return 1
    return int(gate.cpu_s > MOST_OVER_READING * used["reading", many].cpu_s)


if __name__ == "__main__":
    sys.exit(main(sorted(map(int, sys.argv[1:])) or list(SIZES)))
