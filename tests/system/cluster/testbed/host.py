"""Running commands, waiting and locking on the host."""

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

Word = str | Path


class HarnessError(Exception):
    """A failure whose message is all that the user needs."""


def say(message: str) -> None:
    print(f"testbed: {message}", file=sys.stderr, flush=True)


def require(program: str, remedy: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise HarnessError(f"{program} is not on PATH. {remedy}")
    return path


def as_root(*command: Word) -> list[Word]:
    if os.geteuid() == 0:
        return list(command)
    return [require("sudo", "The test cluster needs root: install sudo, or run this as root."), *command]


def run(*command: Word, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    """Return the command's output. `env` adds to the environment."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, input=stdin, env={**os.environ, **(env or {})}, capture_output=True, text=True)
    except FileNotFoundError:
        raise HarnessError(f"{words[0]} is missing. Run `python -m tests.system.cluster.testbed install`.") from None
    if done.returncode:
        raise HarnessError(f"{shlex.join(words)} exited with {done.returncode}:\n{done.stderr or done.stdout}")
    return done.stdout


def wait_for(what: str, check: Callable[[], object], seconds: float = 180) -> None:
    """Poll until `check` returns something true. A HarnessError from it means "not yet"."""
    deadline = time.monotonic() + seconds
    while True:
        detail = ""
        try:
            if check():
                return
        except HarnessError as error:
            detail = f"\n{error}"
        if time.monotonic() > deadline:
            raise HarnessError(f"Waited {seconds:g} s for {what}.{detail}")
        time.sleep(0.5)


def write(path: Path, content: object) -> Path:
    """Write text as it is and anything else as JSON, which YAML readers take too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return path


@contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
