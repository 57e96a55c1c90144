"""Find out what a Python has installed. This reads its packages' metadata, so that nothing is imported."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from xla_flags.compilers.cache import recall, remember, stamp
from xla_flags.compilers.results import NotCheckedError
from xla_flags.errors import FlagError

_START_LIMIT_S = 60


@dataclass(frozen=True)
class Python:
    executable: str
    search_path: tuple[str, ...]

    def package(self, name: str) -> metadata.Distribution | None:
        return next(iter(metadata.distributions(name=name, path=list(self.search_path))), None)

    def required(self, name: str) -> metadata.Distribution:
        package = self.package(name)
        if package is None:
            raise NotCheckedError(f"{self.executable} has no {name}. Install jax there, or choose another Python.")
        return package


def find_python(choice: str | Path | None) -> Python:
    """Return the Python with this name or path, or by default the one that runs now."""
    if choice is None:
        return Python(sys.executable, tuple(sys.path))
    found = shutil.which(Path(choice).expanduser())
    if found is None:
        raise FlagError(f"{choice} is not a program. Give the path of a Python that has jax.")
    # Links are not followed, because a virtual environment's Python is a link that leads out of it.
    executable = Path(found).absolute()
    key = ("search path", stamp(executable), os.environ.get("PYTHONPATH"))
    search_path = recall(key, tuple[str, ...])
    if search_path:
        return Python(str(executable), search_path)
    reported_executable, *folders = _ask(executable, "[sys.executable, *filter(None, sys.path)]")
    if reported_executable == str(executable):  # A shim may start another Python next time.
        remember(key, folders)
    return Python(reported_executable, tuple(folders))


def binary_tag(python: Python) -> str:
    """Return a name such as cpython-311-x86_64-linux-gnu. Pythons with the same one can share compiled packages."""
    return _ask(Path(python.executable), "[sysconfig.get_config_var('SOABI')]")[0]


def _ask(executable: Path, list_expression: str) -> list[str]:
    command = [str(executable), "-c", f"import json, sys, sysconfig; print(json.dumps({list_expression}))"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_START_LIMIT_S
        )
        return list(json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        raise NotCheckedError(f"{executable} does not run as a Python. Give the path of one that has jax.") from error
