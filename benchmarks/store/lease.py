"""One client drives a run. The lease is the highest-numbered claim; creating the next number is the only way to it."""

import contextlib
import os
import socket
import threading
import time
import uuid
from pathlib import Path
from typing import Self

from benchmarks.errors import InputError
from benchmarks.store.records import Versioned
from benchmarks.store.runs import Damaged, RecordFolder, StoredRun, numbered
from runner.errors import Unreachable

LEASE_S = 60


class Claim(Versioned):
    host: str
    pid: int
    pid_space: str
    """Process ids can be compared only within one boot and one PID namespace."""
    born: str
    expires: float
    """0 once it is given up."""
    token: str = ""
    """The same for all claims of one Lease."""

    def holds(self) -> bool:
        if self.pid_space == _pid_space() and self.expires:
            return _born(self.pid) == self.born
        return time.time() < self.expires


class Busy(InputError):
    """Another client has the lease."""

    def __init__(self, message: str, shelf: RecordFolder | None = None) -> None:
        super().__init__(message)
        self.shelf = shelf


def driver_of(shelf: RecordFolder) -> Claim | None:
    claim = _latest(shelf)[1]
    return claim if claim and claim.holds() else None


def require_free(shelf: RecordFolder) -> None:
    if holder := driver_of(shelf):
        raise _busy(shelf, holder)


def revoke(shelf: RecordFolder, dead: Claim) -> None:
    """For one who knows that the holder is dead, and would rather not wait for its claim to run out."""
    number, latest = _latest(shelf)
    if latest == dead:
        shelf.write(numbered("lease", number + 1), dead.model_copy(update={"expires": 0, "token": ""}))


class Lease:
    """On a run, or on a schedule."""

    def __init__(self, shelf: RecordFolder) -> None:
        self._shelf, self._number, self._expires = shelf, 0, 0.0
        self._token = uuid.uuid4().hex
        self._lock, self._released = threading.Lock(), threading.Event()
        self._is_lost = False
        self._renewer = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Self:
        while True:
            self._number, claim = _latest(self._shelf)
            if claim and claim.token != self._token and claim.holds():
                raise _busy(self._shelf, claim)
            if self._claim(time.time() + LEASE_S):
                self._renewer.start()
                return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        self._renew(0)

    def check(self) -> None:
        """Raises Busy if another client took over, as it may while a laptop sleeps or the store is out of reach."""
        if time.time() > self._expires:  # the renewer's clock stands still during sleep
            self._renew(time.time() + LEASE_S)
        if self._is_lost:
            advice = f" See: slicebench show {self._shelf.as_arguments}" if isinstance(self._shelf, StoredRun) else ""
            raise Busy(f"Another client took over while this one was out of touch.{advice}")

    def _keep(self) -> None:
        while not self._released.wait(LEASE_S / 4):
            self._renew(time.time() + LEASE_S)

    def _renew(self, expires: float) -> None:
        with self._lock, contextlib.suppress(Unreachable):
            while not self._is_lost and not self._claim(expires):
                # It may be our own claim, whose reply was lost. Anyone else's, even one given up since, means that
                # what we know of the run is out of date.
                self._number, claim = _latest(self._shelf)
                self._is_lost = not claim or claim.token != self._token

    def _claim(self, expires: float) -> bool:
        shelf, number, pid = self._shelf, self._number + 1, os.getpid()
        process = {"host": socket.gethostname(), "pid": pid, "pid_space": _pid_space(), "born": _born(pid)}
        claim = Claim.model_validate({**process, "expires": expires, "token": self._token})
        if not shelf.write(numbered("lease", number), claim):
            return False
        # Old claims are deleted, so a number that can be created may still have been passed long ago.
        numbers = shelf.numbers("lease")
        if max(numbers, default=number) != number:
            return False
        self._number, self._expires = number, expires
        with contextlib.suppress(Unreachable):
            for old in numbers[:-2]:
                shelf.objects.delete(f"{shelf.key}/{numbered('lease', old)}")
        return True


def _busy(shelf: RecordFolder, holder: Claim) -> Busy:
    name, who = shelf.key.rpartition("/")[2], f"process {holder.pid} on {holder.host}"
    if not isinstance(shelf, StoredRun):
        return Busy(f"Another run of the schedule {name} is being driven by {who}.", shelf)
    return Busy(
        f"The run {name} is being driven by {who}. Watch it with `slicebench show {shelf.as_arguments}`, or stop it "
        "with `cancel`. If that client is dead, try again in a minute.",
        shelf,
    )


def _latest(shelf: RecordFolder) -> tuple[int, Claim | None]:
    number = max(shelf.numbers("lease"), default=0)
    try:
        return number, shelf.read(numbered("lease", number), Claim) if number else None
    except Damaged:
        return number, None


def _pid_space() -> str:
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return socket.gethostname()


def _born(pid: int) -> str:
    """Something that tells this process from a later one with its id; empty once it is dead."""
    try:
        if not Path("/proc/self/stat").exists():
            os.kill(pid, 0)
            return str(pid)
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ""
    return "" if state == "Z" else f"{pid} {fields[18]}"
