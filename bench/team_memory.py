"""Measure the peak memory of `history` and `list` on 20,000 runs. Run as `python -m bench.team_memory [CHECKOUT]`.

Each run has two variants of three trials each. It fails if a command needs 250 MB or more. Given the folder of another
checkout, it measures that one too, and says whether both print the same history.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from bench.listing import ROOT, with_step_time
from benchmarks.store.runs import Store
from tests.support.stored_runs import DAY, store_run

RUNS = 20_000
MOST_MB = 250
COMMANDS = ("history nightly", "history nightly --gate", "history nightly --json", "list", "list --json")


class Usage(NamedTuple):
    cpu_s: float
    peak_mb: float
    output_hash: str


def fill(store: Store) -> None:
    """Store copies of one run. They have some noise, and a gain every 400 runs."""
    first = store_run(store, "n0", matrix={"params.remat": ["full", "none"]}, repeats=3, tokens_per_step=4096)
    summaries = {trial_id: first.trial(trial_id).summary() for trial_id in first.trial_ids()}
    for number in range(1, RUNS):
        created = first.record.created + number * DAY / 24
        run = store.create(first.record.model_copy(update={"id": f"n{number}", "created": created}))
        factor = (1 + number % 7 / 1000) * 0.97 ** (number // 400)
        for trial_id, summary in summaries.items():
            cost = summary.evidence.chip_s_per_token * factor
            evidence = summary.evidence.model_copy(update={"chip_s_per_token": cost})
            faster = with_step_time(summary, summary.step_time_s * factor)
            run.trial(trial_id).record(faster.model_copy(update={"evidence": evidence}))


def measure(checkout: Path, command: str, place: str) -> Usage:
    argv = [sys.executable, "slicebench.py", *command.split(), "--store", place]
    with subprocess.Popen(argv, cwd=checkout, stdout=subprocess.PIPE) as process:
        output_hash = hashlib.file_digest(process.stdout, "sha256").hexdigest()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output_hash)


def report(place: str, other_checkout: Path | None) -> bool:
    """Print each command's figures, and return whether all are within the limit."""
    is_within = True
    for command in COMMANDS:
        usage = measure(ROOT, command, place)
        is_within &= usage.peak_mb < MOST_MB
        line = f"{command:24} {usage.cpu_s:6.1f} s {usage.peak_mb:5.0f} MB"
        if other_checkout:
            other = measure(other_checkout, command, place)
            output = "the same" if other.output_hash == usage.output_hash else "other"
            line += f"   the other checkout: {other.cpu_s:6.1f} s {other.peak_mb:5.0f} MB, with {output} output"
        print(line, flush=True)
    return is_within


def main(arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        # A Mock would remember every call, and a child's peak memory is never below that of its parent.
        with mock.patch("os.fsync", lambda descriptor: None):
            fill(Store(folder))
        return int(not report(folder, Path(arguments[0]) if arguments else None))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
