"""Time `list` and `history` on 500 to 2,000 stored runs. Run as `python bench/listing.py`.

It fails if either command reads a step, or if a run costs over 1.5 times as much among 2,000 as among 500.
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from benchmarks.cli.main import slicebench
from benchmarks.store.objects import Folder
from benchmarks.store.runs import Store

sys.path.insert(0, str(Path(__file__).parents[1]))
from slicebench import collect_garbage_seldom
from tests.support.stored_runs import store_run

SIZES = (500, 1000, 2000)
COMMANDS = (("list",), ("history", "nightly"))
MOST_GROWTH = 1.5


def measure(command: tuple[str, ...], store: Store) -> tuple[float, list[str]]:
    """Run the command three times. Return its least CPU time, and the keys that it reads in one run."""
    keys_read: list[str] = []
    real_read = Folder.read

    def recording_read(folder: Folder, key: str) -> bytes | None:
        keys_read.append(key)
        return real_read(folder, key)

    cpu_times = []
    with mock.patch.object(Folder, "read", recording_read):
        for _ in range(3):
            keys_read.clear()
            start = time.process_time()
            result = CliRunner().invoke(slicebench, [*command, "--store", store.place, "--json"])
            cpu_times.append(time.process_time() - start)
            assert result.exit_code == 0, result.output
    return min(cpu_times), keys_read


def fill(store: Store, size: int) -> None:
    """Add runs until the store has `size`. Their step times have some noise, and a shift every 400 runs."""
    for number in range(len(store.run_ids()), size):
        noise = number % 7 / 1000
        shift = number // 400 / 20
        store_run(store, f"n{number}", 1 + noise + shift)


def main() -> int:
    collect_garbage_seldom()  # The real command does this too.
    seconds_per_run = {}
    reads_steps = False
    print(f"{'command':8} {'runs':>6} {'CPU s':>6} {'ms a run':>9} {'reads':>7} {'of steps':>9}")
    with tempfile.TemporaryDirectory() as folder, mock.patch("os.fsync"):
        store = Store(folder)
        for size in SIZES:
            fill(store, size)
            for command in COMMANDS:
                seconds, keys_read = measure(command, store)
                seconds_per_run[command, size] = seconds / size
                chunks_read = sum("/chunks/" in key for key in keys_read)
                if chunks_read:
                    reads_steps = True
                timing = f"{seconds:6.2f} {seconds / size * 1000:9.2f}"
                print(f"{command[0]:8} {size:6} {timing} {len(keys_read):7} {chunks_read:9}")
    if reads_steps:
        return 1
    for command in COMMANDS:
        if seconds_per_run[command, SIZES[-1]] > MOST_GROWTH * seconds_per_run[command, SIZES[0]]:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
