"""Run one process, pass on its output, and make sure that nothing it started outlives us."""

import contextlib
import os
import signal
import subprocess
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence

from runner.last_words.tails import Tail
from runner.lines import LineSplitter

# The warden is a shell that leads the process group, and kills the group when its input closes. That happens when we
# are done, and also when we are killed outright. On Linux it also finds the descendants that have left the group, by a
# mark in their environment.
_WARDEN = """\
trap '' TERM INT HUP
echo
read -r _
for file in $(grep -lsF -e "$0" /proc/[0-9]*/environ); do pid=${file#/proc/}; kill -KILL "${pid%/environ}"; done
kill -KILL 0
"""


class Process:
    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str,
        on_lines: Callable[[list[str], list[float]], None],
    ) -> None:
        self.tail = Tail()
        self._on_lines = on_lines
        mark = uuid.uuid4().hex
        self._warden = subprocess.Popen(
            ["/bin/sh", "-c", _WARDEN, mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            process_group=0,
        )
        assert self._warden.stdout
        with self._warden.stdout as ready:
            ready.readline()
        try:
            self._process = subprocess.Popen(
                argv,
                env={**env, "SLICEBENCH_PROCESS": mark},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=self._warden.pid,
            )
        except OSError:
            self.kill()
            self._warden.wait()
            raise

    def wait(self) -> tuple[int, float]:
        """Return the exit code as a shell reports it, and the time of the exit.

        Output is passed on during this call alone, so nobody hears of a process before its owner can signal it.
        """
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        code = self._process.wait()
        ended_at = time.time()
        self.kill()
        self._warden.wait()
        reader.join(timeout=30)
        if code < 0:  # A signal ended it.
            code = 128 - code
        return code, ended_at

    def terminate(self) -> bool:
        """Send SIGTERM to the process alone, as a kubelet does. Return whether it was running."""
        running = self._process.returncode is None
        if running:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGTERM)
        return running

    def kill(self) -> bool:
        """Kill the process and all that it started. Return False if that was done before."""
        assert self._warden.stdin
        running = not self._warden.stdin.closed
        self._warden.stdin.close()
        return running

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            splitter = LineSplitter()
            previous_at = time.time()
            while chunk := os.read(output.fileno(), 1 << 16):
                now = time.time()
                # A progress bar ends each line only as it begins the next. The line's time is when its text came.
                ends_earlier_text = splitter.only_ends_earlier_text(chunk)
                lines = splitter.feed(chunk)
                times = [now] * len(lines)
                if lines and ends_earlier_text:
                    times[0] = previous_at
                self._pass_on(lines, times)
                if chunk.strip(b"\r"):
                    previous_at = now
            self._pass_on(splitter.rest(), [previous_at])

    def _pass_on(self, lines: list[str], times: list[float]) -> None:
        if lines:
            self.tail.extend(lines, times)
            self._on_lines(lines, times)
