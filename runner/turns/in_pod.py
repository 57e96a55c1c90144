"""Run several trials one after another, on every host of a workload together.

This file's text is the pods' command. It runs in the user's image, so it may use only what Python 3.9 has built in.
Its values come in variables that begin with SLICEBENCH_TURN. Rank 0 leads: it tells every host when to begin a turn and
when to stop, and prints the markers that runner/turns/markers.py reads.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import queue
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

Message = dict[str, Any]

PREFIX = "SLICEBENCH_TURN"
LINGER_S = 2  # After one host fails, the others get this long to print an error of their own.
CLEAN_UP_S = 120  # A killed process may take this long to give its chips back.
TEARDOWN_S = 120  # When a host is lost, the cluster takes the other pods away. This long we leave that to it.
MOST_HOSTS_REPORTED = 8
TAIL_BYTES = 1 << 20
PACKED_TAIL_BYTES = 12_000  # A longer line of the log might be cut.
PR_SET_NAME = 15
PR_SET_CHILD_SUBREAPER = 36


class HostLost(Exception):
    pass


def in_background(work: Callable[[], object]) -> threading.Thread:
    def run() -> None:
        try:
            work()
        except Exception:  # Without this thread the pod would hold its chips and do nothing.
            traceback.print_exc()
            os._exit(1)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


class Log:
    """All output goes through here, so that a marker has a line of its own, after the lines that came before it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_mid_line = False

    def write(self, data: bytes) -> None:
        with self._lock:
            self._write(data)

    def line(self, text: str) -> None:
        with self._lock:
            if self._is_mid_line:
                self._write(b"\n")
            self._write(text.encode(errors="replace") + b"\n")

    def _write(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        self._is_mid_line = not data.endswith(b"\n")


class Link:
    """Carries one JSON object a line between the lead and a host."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        connection.settimeout(None)
        if connection.family != socket.AF_UNIX:
            # A link is idle for a whole turn, and firewalls forget idle connections.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)

    def send(self, message: Message) -> None:
        with contextlib.suppress(OSError):  # The reader of this link notices that it is broken.
            self._connection.sendall(json.dumps(message).encode() + b"\n")

    def messages(self) -> Iterator[Message]:
        with contextlib.suppress(OSError, ValueError), self._connection, self._connection.makefile("rb") as lines:
            for line in lines:
                message = json.loads(line)
                if isinstance(message, dict):
                    yield message


class Trainer:
    """One turn's processes on this host."""

    def __init__(self, turn: Message, log: Log, open_files: tuple[int, int]) -> None:
        self._log = log
        self._grace_s = turn["grace_s"]
        self._tail: deque[tuple[float, bytes]] = deque()
        self._tail_bytes = 0
        self._stopped_at: float | None = None
        self._exited = threading.Event()
        env = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        env.update(turn["env"])
        self._process = subprocess.Popen(
            turn["argv"],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=partial(resource.setrlimit, resource.RLIMIT_NOFILE, open_files),
        )
        self._copier = in_background(self._copy_output)

    def send_signal(self, number: int) -> None:
        if not self._exited.is_set():
            with contextlib.suppress(OSError):
                os.kill(self._process.pid, number)

    def stop(self) -> None:
        if self._stopped_at is None and not self._exited.is_set():
            self._stopped_at = time.time()
            self.send_signal(signal.SIGTERM)
            in_background(self._kill_after_grace)

    def report(self) -> Message:
        """Wait for the end, kill whatever is left, and say how it went."""
        pid = None
        while pid != self._process.pid:  # Orphans that end meanwhile are reaped too.
            pid, status = os.wait()
        self._exited.set()
        at = self._stopped_at or time.time()
        code = os.waitstatus_to_exitcode(status)
        self._process.returncode = code
        if code < 0:
            code = 128 - code
        is_clean = self._kill_the_rest()
        self._copier.join(CLEAN_UP_S if is_clean else 1)
        report: Message = {"code": code, "at": at, "is_clean": is_clean and not self._copier.is_alive()}
        if self._stopped_at:
            report["code"] = None
        if report["code"] != 0:
            chunks = [(when, chunk) for when, chunk in list(self._tail) if not self._stopped_at or when <= at]
            report.update(last_words(chunks, is_cut=self._tail_bytes > TAIL_BYTES // 2))
        return report

    def _kill_after_grace(self) -> None:
        self._exited.wait(self._grace_s)
        self.send_signal(signal.SIGKILL)

    def _copy_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while chunk := os.read(output.fileno(), 1 << 16):
                self._log.write(chunk)
                self._tail.append((time.time(), chunk))
                self._tail_bytes += len(chunk)
                while self._tail_bytes > TAIL_BYTES:
                    self._tail_bytes -= len(self._tail.popleft()[1])

    def _kill_the_rest(self) -> bool:
        """Return whether all are gone. Each orphan becomes our child, even one that has left the session."""
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        deadline = time.monotonic() + CLEAN_UP_S
        while time.monotonic() < deadline:
            try:
                if os.waitpid(-1, os.WNOHANG)[0]:
                    continue
            except ChildProcessError:
                return True
            for pid in children():
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)
        return False


def children() -> Iterator[int]:
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            after_the_name = (folder / "stat").read_bytes().rpartition(b")")[2]
            if int(after_the_name.split()[1]) == os.getpid():
                yield int(folder.name)


def last_words(chunks: list[tuple[float, bytes]], is_cut: bool) -> Message:
    """Return as many of the last lines as fit in a marker, and the time of the last traceback among them."""
    lines: list[tuple[float, str]] = []
    unfinished = b""
    for at, chunk in chunks:
        *whole, unfinished = (unfinished + chunk).replace(b"\r", b"\n").split(b"\n")
        lines += [(round(at, 3), line.decode(errors="replace")) for line in whole if line]
    if unfinished:
        lines.append((round(chunks[-1][0], 3), unfinished.decode(errors="replace")))
    if is_cut:
        del lines[:1]  # It may hold the end of a secret, which could not be masked.
    while True:
        packed = base64.b64encode(zlib.compress(json.dumps(lines).encode())).decode()
        if len(packed) <= PACKED_TAIL_BYTES:
            break
        del lines[: len(lines) // 4 + 1]
    tracebacks = [at for at, text in lines if "Traceback (most recent call last)" in text]
    return {"tail": packed, "traceback_at": max(tracebacks, default=None)}


class Host:
    """Carries out the lead's orders. Every rank has one, and so has the lead itself."""

    def __init__(self, log: Log, open_files: tuple[int, int]) -> None:
        self._log = log
        self._open_files = open_files
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._link: Link | None = None
        self._trainer: Trainer | None = None
        self._is_terminated = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._inbox.put({"kind": "terminated"}))

    def obey(self, link: Link) -> bool:
        """Pass the link's orders on until it breaks. Return whether there were any."""
        self._link = link
        has_begun = False
        for order in link.messages():
            has_begun = True
            self._inbox.put(order)
        return has_begun

    def give_up(self, why: str) -> None:
        """A pod that is preempted or killed must get the blame, so this one does not fail at once."""
        time.sleep(TEARDOWN_S)
        self._log.line(f"slicebench: {why}")
        self._inbox.put({"kind": "exit", "status": 1})

    def serve(self) -> int:
        """Return the pod's exit status."""
        while True:
            message = self._inbox.get()
            kind = message["kind"]
            if kind == "terminated":
                self._is_terminated = True
                if self._trainer:
                    self._trainer.send_signal(signal.SIGTERM)
            elif kind == "report":
                self._trainer = None
                if self._link and not self._is_terminated:  # A turn that was cut short has no outcome.
                    self._link.send(message)
            elif self._is_terminated:
                pass  # The trainer keeps its whole grace period.
            elif kind == "begin":
                self._begin(message["turn"])
            elif kind == "stop" and self._trainer:
                self._trainer.stop()
            elif kind == "exit":
                return int(message["status"])
            if self._is_terminated and not self._trainer:
                return 128 + signal.SIGTERM

    def _begin(self, number: int) -> None:
        turn = read_turn(number)
        try:
            trainer = Trainer(turn, self._log, self._open_files)
        except OSError as error:
            text = f"Error: cannot start {turn['argv'][0]}: {error.strerror}"
            self._log.line(text)
            words = last_words([(time.time(), text.encode())], is_cut=False)
            self._inbox.put({"kind": "report", "code": 127, "at": time.time(), "is_clean": True, **words})
            return
        self._trainer = trainer
        in_background(lambda: self._inbox.put({"kind": "report", **trainer.report()}))


class Lead:
    """Begins a turn only when every host has reported that nothing is left of the one before."""

    def __init__(self, plan: Message, log: Log, own_link: Link) -> None:
        self._plan = plan
        self._log = log
        self._inbox: queue.SimpleQueue[tuple[int, Link, Message]] = queue.SimpleQueue()
        self._links = {0: own_link}
        in_background(partial(self._listen_to, own_link, 0))

    def run(self) -> None:
        self._gather()
        # The client keeps this up to date, so that pods that start anew after a preemption repeat no finished trial.
        first = int(os.environ.get(f"{PREFIX}S_FINISHED") or 0)
        for number in range(first, self._plan["turns"]):
            if not self._run_turn(number):
                break
        # Our own host is the first in the list, and its exit ends this process.
        for link in reversed(self._links.values()):
            link.send({"kind": "exit", "status": 0})

    def _gather(self) -> None:
        if self._plan["processes"] == 1:
            return
        has_both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if has_both else socket.AF_INET
        server = socket.create_server(("", self._plan["port"]), family=family, backlog=4096, dualstack_ipv6=has_both)
        in_background(partial(self._accept, server))
        while len(self._links) < self._plan["processes"]:
            try:
                rank, link, message = self._inbox.get(timeout=self._plan["patience_s"])
            except queue.Empty:
                missing = [rank for rank in range(self._plan["processes"]) if rank not in self._links]
                raise HostLost(
                    f"trainer-{missing[0]} has not reached port {self._plan['port']} of trainer-0. "
                    "`share_allocation` needs that port to be open between the pods."
                ) from None
            if message["kind"] == "hello":
                self._links[rank] = link
            elif self._links.get(rank) is link:
                del self._links[rank]
        server.shutdown(socket.SHUT_RDWR)

    def _accept(self, server: socket.socket) -> None:
        with contextlib.suppress(OSError), server:
            while True:
                in_background(partial(self._listen_to, Link(server.accept()[0]), None))

    def _listen_to(self, link: Link, rank: int | None) -> None:
        for message in link.messages():
            if rank is None:
                # On the host's network, a pod of another workload may still know this address as its lead's.
                if message.get("marker") != self._plan["marker"]:
                    return
                rank = message["rank"]
            self._inbox.put((rank, link, message))
        if rank is not None:
            self._inbox.put((rank, link, {"kind": "lost"}))

    def _run_turn(self, number: int) -> bool:
        """Return whether the hosts are fit for another turn."""
        turn = read_turn(number)
        self._mark("begin", number)
        self._tell_all({"kind": "begin", "turn": number})
        reports: dict[int, Message] = {}
        self._collect(reports, turn["time_limit_s"], until_a_failure=True)
        outcome = "succeeded"
        if any(report["code"] for report in reports.values()):
            outcome = "failed"
            self._collect(reports, LINGER_S)
        elif len(reports) < len(self._links):
            outcome = "timed_out"
        if len(reports) < len(self._links):
            self._tell_all({"kind": "stop"})
            self._collect(reports, turn["grace_s"] + 2 * CLEAN_UP_S)
        if outcome == "failed":
            self._mark_exits(number, reports)
        is_clean = len(reports) == len(self._links) and all(report["is_clean"] for report in reports.values())
        self._mark("end", number, outcome=outcome, is_last=not is_clean)
        return is_clean

    def _collect(self, reports: dict[int, Message], limit_s: float | None, until_a_failure: bool = False) -> None:
        deadline = None if limit_s is None else time.monotonic() + limit_s
        while len(reports) < len(self._links):
            left_s = None if deadline is None else max(deadline - time.monotonic(), 0)
            try:
                rank, link, message = self._inbox.get(timeout=left_s)
            except queue.Empty:
                return
            if self._links.get(rank) is not link:
                continue
            if message["kind"] == "lost":
                raise HostLost(f"the connection to trainer-{rank} broke.")
            reports[rank] = message
            if until_a_failure and message["code"]:
                return

    def _mark_exits(self, number: int, reports: dict[int, Message]) -> None:
        """Report the first hosts to fail, and then those that had printed a traceback and were still running."""
        in_order = sorted(reports, key=lambda rank: reports[rank].get("traceback_at") or reports[rank]["at"])
        failed = [rank for rank in in_order if reports[rank]["code"]][:MOST_HOSTS_REPORTED]
        if reports.get(0, {}).get("code") and 0 not in failed:
            failed.append(0)
        suspects = [rank for rank in in_order if reports[rank]["code"] is None and reports[rank]["traceback_at"]]
        for rank in failed + suspects[:MOST_HOSTS_REPORTED]:
            report = reports[rank]
            self._mark("exit", number, rank=rank, code=report["code"], at=report["at"], tail=report["tail"])

    def _tell_all(self, order: Message) -> None:
        for link in self._links.values():
            link.send(order)

    def _mark(self, kind: str, number: int, **details: object) -> None:
        self._log.line(self._plan["marker"] + json.dumps({"kind": kind, "turn": number, **details}))


def read_turn(number: int) -> Message:
    turn: Message = json.loads(os.environ[f"{PREFIX}_{number}"])
    return turn


def lead(plan: Message, log: Log, host: Host) -> None:
    ours, theirs = socket.socketpair()
    in_background(partial(host.obey, Link(theirs)))
    try:
        Lead(plan, log, Link(ours)).run()
    except HostLost as lost:
        host.give_up(str(lost))


def follow(plan: Message, rank: int, host: Host) -> None:
    address = (os.environ[f"{PREFIX}S_LEAD"], plan["port"])
    while True:
        try:
            link = Link(socket.create_connection(address, timeout=5))
        except OSError:  # The lead's pod may have no address yet, or may still be pulling its image.
            time.sleep(0.5)
            continue
        link.send({"kind": "hello", "marker": plan["marker"], "rank": rank})
        if host.obey(link):
            break
        time.sleep(0.5)
    host.give_up("the connection to trainer-0 broke.")


def adopt_orphans() -> None:
    """Also take another name, so that a `pkill python` among the user's commands spares this process."""
    with contextlib.suppress(ImportError):
        import ctypes

        libc = ctypes.CDLL(None)
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        libc.prctl(PR_SET_NAME, b"slicebench", 0, 0, 0)


def main() -> None:
    plan = json.loads(os.environ[f"{PREFIX}S"])
    rank = int(os.environ.get(f"{PREFIX}S_RANK") or 0)
    adopt_orphans()
    # The lead keeps a connection to every host. Trainers get the limit that the pod had.
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (open_files[1], open_files[1]))
    log = Log()
    host = Host(log, open_files)
    if rank == 0:
        in_background(partial(lead, plan, log, host))
    else:
        in_background(partial(follow, plan, rank, host))
    os._exit(host.serve())


if __name__ == "__main__":
    main()
