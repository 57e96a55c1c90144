"""Start probe.py, and have it try sets of flags on a compiler, each in a process of its own and under a time limit."""

import json
import math
import os
import re
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from xla_flags.compilers.environment import compile_environment, flag_variables
from xla_flags.compilers.libtpu import Libtpu
from xla_flags.compilers.results import NotCheckedError
from xla_flags.parsing import canonical
from xla_flags.routing import Channel

_SIGNALS_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGALRM)

Question = Literal["options", "flag_file"]
"""The probe can give back the options that jaxlib makes of the flags, or the flag file that libtpu dumps."""


class GivenFlag(NamedTuple):
    channel: Channel
    text: str

    @property
    def names(self) -> set[str]:
        """A compiler may call the flag by any of these. `--noxla_x` is both noxla_x and xla_x."""
        name, equals, value = self.text.removeprefix("--").partition("=")
        return {name, canonical(name, value if equals else None)[0]}


@dataclass(frozen=True)
class Reply:
    """This is what a compiler did with one set of flags."""

    passed: bool
    output: str = ""
    """This is all that the compiler printed, and its log of warnings."""
    error: str = ""
    """This is the exception, if the compiler raised one instead of ending the process."""
    exit_status: int = 0
    answer: bytes = b""
    """This is empty unless the compiler was started with a question."""


Compiler = Callable[[Sequence[GivenFlag]], Reply]


@contextmanager
def started_compiler(
    python: str,
    libtpu: Libtpu | None,
    target: str,
    time_limit_s: float,
    *,
    question: Question | None = None,
    packages: Path | None = None,
) -> Iterator[Compiler]:
    """Yield a function that tries flags. The time limit is for each call, and the first includes the import of JAX.

    The packages in the folder `packages` take the place of the Python's own.
    """
    with compile_environment(libtpu) as environment:
        if packages:
            environment["PYTHONPATH"] = str(packages)
        scratch = Path(environment["TPU_LOG_DIR"])
        with (scratch / "output").open("w") as output:
            probe = subprocess.Popen(
                [python, "-c", Path(__file__).with_name("probe.py").read_text()],
                env=environment,
                cwd=scratch,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                start_new_session=True,
            )
        with probe:
            try:
                yield lambda flags: _ask(probe, scratch, target, question, flags, time_limit_s)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(probe.pid, signal.SIGKILL)


def _ask(
    probe: subprocess.Popen[bytes],
    scratch: Path,
    target: str,
    question: Question | None,
    flags: Sequence[GivenFlag],
    time_limit_s: float,
) -> Reply:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    variables = flag_variables(
        (flag.text for flag in flags if flag.channel == "LIBTPU_INIT_ARGS"),
        (flag.text for flag in flags if flag.channel == "XLA_FLAGS"),
        folder,
    )
    request = {
        "folder": str(folder),
        "variables": variables,
        "target": target,
        "question": question,
        "alarm_s": math.ceil(time_limit_s) + 1,
    }
    status = _exchange(probe, json.dumps(request), time_limit_s)
    if status is None:
        last_line = text_of(scratch / "output").strip().rpartition("\n")[2]
        raise NotCheckedError(f"The process that runs JAX ended early: {last_line or 'it printed nothing'}")
    if -status in _SIGNALS_FROM_OUTSIDE:
        raise NotCheckedError(f"The compiler was ended by {signal.Signals(-status).name}. Is memory short?")
    output = text_of(folder / "output") + text_of(folder / "tpu_driver.WARNING")
    answer_file = folder / "answer"
    answer = answer_file.read_bytes() if answer_file.exists() else b""
    return Reply((folder / "passed").exists(), output, text_of(folder / "error"), status, answer)


def _exchange(probe: subprocess.Popen[bytes], request: str, time_limit_s: float) -> int | None:
    """Send a request, and return the exit status of its compile. Return None if the probe itself is gone."""
    assert probe.stdin
    assert probe.stdout
    deadline = time.monotonic() + time_limit_s
    received = b""
    with suppress(BrokenPipeError):
        probe.stdin.write(f"{request}\n".encode())
    with selectors.DefaultSelector() as selector:
        selector.register(probe.stdout, selectors.EVENT_READ)
        while True:
            if not selector.select(deadline - time.monotonic()):
                raise NotCheckedError(f"The compiler did not answer within {time_limit_s:g} s.")
            chunk = probe.stdout.read(4096)
            if not chunk:
                return None
            received += chunk
            status = re.search(rb"exit (-?\d+)\n", received)
            if status:
                return int(status[1])


def text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
