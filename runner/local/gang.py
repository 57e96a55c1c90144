"""Run a workload's processes as a gang: they start, fail and restart together."""

import math
import os
import queue
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from runner.events import LEAD, Ended, Event, Exited, Interrupted, Output, Started
from runner.last_words.errors import LastError
from runner.last_words.restarts import would_recur
from runner.local.machine import visible_chips
from runner.local.process import Process
from runner.preludes import with_source
from runner.workload import Fact, FromSecret, Method, Workload, facts
from xla_flags.routing import VARIABLES

# Once one rank is dead, the others are usually stuck in a collective, and have nothing that they could save.
_SURVIVORS_GRACE_S = 5
# A rank that has only lost its peer may exit first. The peer gets this long to say what went wrong.
_CULPRITS_GRACE_S = 3
_CANNOT_EXECUTE = 127


class _Exit(NamedTuple):
    event: Exited
    error: LastError | None = None

    @property
    def is_follow_on(self) -> bool:
        return self.error is not None and self.error.is_follow_on


class Gang:
    def __init__(
        self, workload: Workload, working_dir: str, report: Callable[[Event], None], source: bytes | None
    ) -> None:
        self._source = source
        self._workload = workload
        self._working_dir = working_dir
        self._report = report
        self._processes: list[Process] = []
        # None in this queue asks the attempt to stop.
        self._exits: queue.Queue[_Exit | None] = queue.Queue()
        self._stopping = False
        self._deadline = time.monotonic() + (workload.time_limit_s or math.inf)

    def start(self, known: bool) -> None:
        """Start the processes. A workload that this client did not submit is not `known`, and ends as lost."""
        target = self._run if known else self._report_lost
        self._thread = threading.Thread(target=target, daemon=True)
        self._thread.start()

    def is_running(self) -> bool:
        return self._thread.is_alive()

    def disrupt(self, method: Method) -> bool:
        if not self._processes:
            return False
        first = self._processes[0]
        if method == "delete_pod":
            timer = threading.Timer(self._workload.grace_s, first.kill)
            timer.daemon = True
            timer.start()
        return first.kill() if method == "kill" else first.terminate()

    def stop(self) -> None:
        self._stopping = True
        self._exits.put(None)

    def kill(self) -> None:
        for process in self._processes:
            process.kill()

    def _report_lost(self) -> None:
        self._report(Ended(self._workload.name, time.time(), "lost", "Its processes are gone."))

    def _run(self) -> None:
        workload = self._workload
        for attempt in range(workload.max_restarts + 1):
            with ExitStack() as held:
                failures = self._attempt(attempt, self._argv(held))
            if self._stopping:
                return self._report(Ended(workload.name, time.time(), "stopped"))
            if time.monotonic() >= self._deadline:
                return self._report(Ended(workload.name, time.time(), "timed_out"))
            if not failures:
                return self._report(Ended(workload.name, time.time(), "succeeded"))
            if attempt == workload.max_restarts or self._is_fatal(failures):
                break
            self._report(Interrupted(workload.name, attempt, time.time(), "restart"))
        return self._report(Ended(workload.name, time.time(), "failed"))

    def _argv(self, held: ExitStack) -> tuple[str, ...]:
        argv = self._workload.program("trainer").argv
        if self._source is None:
            return argv
        folder = held.enter_context(tempfile.TemporaryDirectory(prefix="slicebench-", ignore_cleanup_errors=True))
        Path(folder, "part-000").write_bytes(self._source)
        return with_source(argv, folder, folder)

    def _attempt(self, attempt: int, argv: tuple[str, ...]) -> list[Exited]:
        """Run until every process has ended. Return the first that failed, and any that may have caused that."""
        self._report(Started(self._workload.name, attempt, time.time(), (socket.gethostname(),)))
        ports = _free_ports(2)
        self._processes = []
        for rank in range(self._workload.processes):
            self._spawn(attempt, rank, ports, argv)

        running = self._workload.processes
        failures: list[_Exit] = []
        is_ending = False
        deadline = self._deadline
        while running:
            left_s = max(deadline - time.monotonic(), 0)
            try:
                ended = self._exits.get(timeout=min(left_s, threading.TIMEOUT_MAX))
            except queue.Empty:
                ended = None
                if is_ending:  # The grace period is over.
                    self.kill()
                    deadline = math.inf
            if ended:
                running -= 1
                if ended.event.exit_code and _is_to_blame(ended, failures, is_ending):
                    failures.append(ended)
                    self._report(ended.event)
            if is_ending or (ended and not failures):
                continue
            if ended and all(failure.is_follow_on for failure in failures):
                deadline = min(deadline, time.monotonic() + _CULPRITS_GRACE_S)
                continue
            grace_s = self._workload.grace_s
            if failures:
                grace_s = min(grace_s, _SURVIVORS_GRACE_S)
            is_ending = True
            deadline = time.monotonic() + grace_s
            for process in self._processes:
                process.terminate()
        return [failure.event for failure in failures]

    def _is_fatal(self, failures: Sequence[Exited]) -> bool:
        workload = self._workload
        if any(failure.exit_code in workload.fatal_exit_codes for failure in failures):
            return True
        leads_lines = self._processes[0].tail.lines if self._processes else None
        return would_recur(failures, workload.error_rules, lambda: leads_lines)

    def _spawn(self, attempt: int, rank: int, ports: list[int], argv: tuple[str, ...]) -> None:
        name = self._workload.name
        source = f"trainer-{rank}"

        def pass_on(lines: list[str], times: list[float]) -> None:
            self._report(Output(name, attempt, source, lines, times))

        def wait() -> None:
            code, at = process.wait()
            event = Exited(name, attempt, at, source, code)
            error = None
            if code:
                words = process.tail.last_words(self._workload.error_rules, code, at)
                event = replace(event, tail=words.lines, error_at=words.error_at)
                error = words.error
            self._exits.put(_Exit(event, error))

        try:
            process = Process(argv, self._env(rank, ports), self._working_dir, pass_on)
        except OSError as error:
            message = f"Cannot run {argv[0]}: {error.strerror}"
            self._exits.put(_Exit(Exited(name, attempt, time.time(), source, _CANNOT_EXECUTE, tail=(message,))))
        else:
            self._processes.append(process)
            threading.Thread(target=wait, daemon=True).start()

    def _env(self, rank: int, ports: list[int]) -> dict[str, str]:
        filled = facts(str(rank), "127.0.0.1", *ports)
        env = {name: value for name, value in os.environ.items() if name not in VARIABLES}
        env |= visible_chips(self._workload)
        for name, value in self._workload.trainer_env().items():
            if not isinstance(value, FromSecret):
                env[name] = filled[value] if isinstance(value, Fact) else value
        return env


def _is_to_blame(ended: _Exit, failures: Sequence[_Exit], is_ending: bool) -> bool:
    """Return whether a process that exited with an error may be the cause of its attempt's failure."""
    if not failures:
        return not is_ending
    error_at = ended.event.error_at
    if all(failure.is_follow_on for failure in failures):
        return bool(error_at) or not (is_ending or ended.is_follow_on)
    if not (error_at and ended.error):
        return False
    latest = failures[-1]
    if latest.error and latest.error.printed.lines[0] == ended.error.printed.lines[0]:
        return ended.event.source == LEAD
    return error_at < (latest.event.error_at or latest.event.at)


def _free_ports(count: int) -> list[int]:
    ports = []
    with ExitStack() as held:  # The sockets stay open until the end, so that the ports differ.
        for _ in range(count):
            server = held.enter_context(socket.create_server(("127.0.0.1", 0)))
            ports.append(server.getsockname()[1])
    return ports
