"""Times `list` and `history` on 500 to 2,000 stored runs. Run as `python bench/listing.py`.

Fails if either reads a step, or if a run costs over 1.5 times as much among 2,000 as among 500.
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
    """The least CPU time of three, and the keys that one reads."""
    keys: list[str] = []
    read, times = Folder.read, []
    with mock.patch.object(Folder, "read", lambda self, key: keys.append(key) or read(self, key)):
        for _ in range(3):
            keys.clear()
            start = time.process_time()
            result = CliRunner().invoke(slicebench, [*command, "--store", store.place, "--json"])
            times.append(time.process_time() - start)
            assert result.exit_code == 0, result.output
    return min(times), keys


def main() -> int:
    collect_garbage_seldom()  # as the command does
    each, step_reads = {}, 0
    print(f"{'command':8} {'runs':>6} {'CPU s':>6} {'ms a run':>9} {'reads':>7} {'of steps':>9}")
    with tempfile.TemporaryDirectory() as folder, mock.patch("os.fsync"):
        store = Store(folder)
        for size in SIZES:
            for number in range(len(store.run_ids()), size):
                store_run(store, f"n{number}", 1 + number % 7 / 1000 + number // 400 / 20)
            for command in COMMANDS:
                seconds, keys = measure(command, store)
                each[command, size], steps = seconds / size, sum("/chunks/" in key for key in keys)
                step_reads += steps
                print(f"{command[0]:8} {size:6} {seconds:6.2f} {seconds / size * 1000:9.2f} {len(keys):7} {steps:9}")
    return int(step_reads > 0 or any(each[it, SIZES[-1]] > MOST_GROWTH * each[it, SIZES[0]] for it in COMMANDS))


if __name__ == "__main__":
    sys.exit(main())
