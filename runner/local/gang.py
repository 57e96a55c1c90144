"""Run a workload's processes as a gang: they start, fail and restart together."""

import math
import os
import queue
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from runner.events import Ended, Event, Exited, Interrupted, Output, Started
from runner.local.machine import visible_chips
from runner.local.process import Process
from runner.preludes import with_source
from runner.workload import Fact, FromSecret, Method, Workload, facts
from xla_flags.complaints import complaints
from xla_flags.routing import VARIABLES

# Once one rank is dead, the others are usually stuck in a collective, and have nothing that they could save.
_SURVIVORS_GRACE_S = 5
_CANNOT_EXECUTE = 127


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
        self._exits: queue.Queue[Exited | None] = queue.Queue()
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
                failure = self._attempt(attempt, self._argv(held))
            if self._stopping:
                return self._report(Ended(workload.name, time.time(), "stopped"))
            if time.monotonic() >= self._deadline:
                return self._report(Ended(workload.name, time.time(), "timed_out"))
            if failure is None:
                return self._report(Ended(workload.name, time.time(), "succeeded"))
            is_fatal = failure.exit_code in workload.fatal_exit_codes or complaints(failure.tail)
            if is_fatal or attempt == workload.max_restarts:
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

    def _attempt(self, attempt: int, argv: tuple[str, ...]) -> Exited | None:
        """Run until every process has ended, and return the first that failed by itself."""
        self._report(Started(self._workload.name, attempt, time.time(), (socket.gethostname(),)))
        ports = _free_ports(2)
        self._processes = []
        for rank in range(self._workload.processes):
            self._spawn(attempt, rank, ports, argv)

        running = self._workload.processes
        failure = None
        is_ending = False
        deadline = self._deadline
        while running:
            left_s = max(deadline - time.monotonic(), 0)
            try:
                exited = self._exits.get(timeout=min(left_s, threading.TIMEOUT_MAX))
            except queue.Empty:
                exited = None
                if is_ending:  # The grace period is over.
                    self.kill()
                    deadline = math.inf
            if exited is not None:
                running -= 1
            if exited and exited.exit_code and not is_ending:
                failure = exited
                self._report(failure)
            if not is_ending and (exited is None or failure):
                grace_s = self._workload.grace_s
                if failure:
                    grace_s = min(grace_s, _SURVIVORS_GRACE_S)
                is_ending = True
                deadline = time.monotonic() + grace_s
                for process in self._processes:
                    process.terminate()
        return failure

    def _spawn(self, attempt: int, rank: int, ports: list[int], argv: tuple[str, ...]) -> None:
        name = self._workload.name
        source = f"trainer-{rank}"

        def pass_on(lines: list[str]) -> None:
            self._report(Output(name, attempt, source, lines, [time.time()] * len(lines)))

        def wait() -> None:
            code, at = process.wait()
            self._exits.put(Exited(name, attempt, at, source, code, tail=tuple(process.tail)))

        try:
            process = Process(argv, self._env(rank, ports), self._working_dir, pass_on)
        except OSError as error:
            message = f"Cannot run {argv[0]}: {error.strerror}"
            self._exits.put(Exited(name, attempt, time.time(), source, _CANNOT_EXECUTE, tail=(message,)))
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


def _free_ports(count: int) -> list[int]:
    ports = []
    with ExitStack() as held:  # The sockets stay open until the end, so that the ports differ.
        for _ in range(count):
            server = held.enter_context(socket.create_server(("127.0.0.1", 0)))
            ports.append(server.getsockname()[1])
    return ports
