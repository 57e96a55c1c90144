"""Measure the time and the memory that `import-logs` takes for large files.

Run as `python -m bench.import_logs`. It fails if an import takes more than 250 MB.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import saved_logs as logs

LIMIT_MB = 250
HOSTS = 16
STEPS_OF_A_DOWNLOAD = 20_000
STEPS_OF_A_PLAIN_LOG = 1_000_000


def write_plain_log(path: Path) -> None:
    with path.open("w") as file:
        for at, line in logs.Training(steps=range(STEPS_OF_A_PLAIN_LOG), step_s=0.5).entries():
            file.write(f"{logs.stamp(at)} {line}\n")


def write_download(path: Path) -> None:
    """Write one host at a time, since a child process is charged with the memory that its parent had."""
    with path.open("w") as file:
        for host in range(HOSTS):
            training = logs.Training(steps=range(STEPS_OF_A_DOWNLOAD), host=host)
            json.dump(logs.cloud_entries(training), file, indent=2)


def main() -> int:
    is_within_limit = True
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder, "recipe.json")
        recipe.write_text(json.dumps(logs.RECIPE))
        cases = {
            f"kubectl's log of {STEPS_OF_A_PLAIN_LOG:,} steps": write_plain_log,
            f"a JSON download of {HOSTS} hosts with {STEPS_OF_A_DOWNLOAD:,} steps each": write_download,
        }
        for name, write in cases.items():
            log = Path(folder, "log")
            write(log)
            command = [sys.executable, "slicebench.py", "import-logs", recipe, log, "--store", f"{folder}/store"]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            peak_mb = usage.ru_maxrss / 1000
            cpu_s = usage.ru_utime + usage.ru_stime
            print(f"{name} ({log.stat().st_size / 1e6:.0f} MB): {cpu_s:.0f} s of CPU, {peak_mb:.0f} MB")
            is_within_limit &= status == 0 and peak_mb <= LIMIT_MB
    return 0 if is_within_limit else 1


if __name__ == "__main__":
    sys.exit(main())
