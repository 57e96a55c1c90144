"""Only one client drives a run at a time: the one that holds the run's lease.

The lease belongs to the stored claim with the highest number. The only way to take or renew it is to create the claim
with the next number, which only one client can do.
"""

import contextlib
import os
import socket
import threading
import time
import uuid
from pathlib import Path
from typing import Self

from benchmarks.errors import InputError
from benchmarks.store.folders import Damaged, RecordFolder, numbered
from benchmarks.store.records import Versioned
from benchmarks.store.runs import NoSuchRun, StoredRun
from runner.errors import Unreachable

LEASE_S = 60
_CLAIMS = "lease"
_CLAIMS_KEPT = 2


class Claim(Versioned):
    """Says which process holds a lease, and until when."""

    host: str
    pid: int
    pid_space: str
    """Names the boot and the PID namespace. Process ids can be compared only within one of those."""
    born: str
    """Tells the process from a later one that has the same id."""
    expires: float
    """This is 0 once the lease is given up."""
    token: str = ""
    """This is the same for all claims of one Lease."""

    def holds(self) -> bool:
        """Return whether the claim is still good. On this machine, that is so for as long as its process lives."""
        if self.pid_space == _pid_space() and self.expires:
            return _born(self.pid) == self.born
        return time.time() < self.expires


class Busy(InputError):
    """Another client has the lease."""

    def __init__(self, message: str, folder: RecordFolder | None = None) -> None:
        super().__init__(message)
        self.folder = folder
        """The run or the schedule whose lease we could not take."""


def driver_of(folder: RecordFolder) -> Claim | None:
    """Return the claim of the client that holds the lease, or None if the lease is free."""
    _, claim = _latest_claim(folder)
    return claim if claim and claim.holds() else None


def require_free(folder: RecordFolder) -> None:
    """Raise Busy if any client holds the lease."""
    holder = driver_of(folder)
    if holder:
        raise _busy_error(folder, holder)


def revoke(folder: RecordFolder, dead: Claim) -> None:
    """Free the lease of a client that is known to be dead, so that nobody has to wait for its claim to run out."""
    number, latest = _latest_claim(folder)
    if latest == dead:
        folder.write(numbered(_CLAIMS, number + 1), dead.model_copy(update={"expires": 0, "token": ""}))


class Lease:
    """Holds the lease on a run or a schedule within a `with` block, and renews it from a thread."""

    def __init__(self, folder: RecordFolder) -> None:
        self._folder = folder
        self._number = 0
        self._expires = 0.0
        self._token = uuid.uuid4().hex
        self._lock = threading.Lock()
        self._released = threading.Event()
        self._is_lost = False
        self._renewer = threading.Thread(target=self._renew_until_released, daemon=True)

    def __enter__(self) -> Self:
        while True:
            self._number, claim = _latest_claim(self._folder)
            if claim and claim.token != self._token and claim.holds():
                raise _busy_error(self._folder, claim)
            if self._claim(time.time() + LEASE_S):
                self._refuse_a_deleted_run()
                self._renewer.start()
                return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        self._renew(expires=0)

    def check(self) -> None:
        """Raise Busy if another client took over, as it may while a laptop sleeps or the store is out of reach."""
        # The renewer's timer stands still while the machine sleeps, so the claim may have run out unnoticed.
        if time.time() > self._expires:
            self._renew(time.time() + LEASE_S)
        if self._is_lost:
            message = "Another client took over while this one was out of touch."
            if isinstance(self._folder, StoredRun):
                message += f" See: slicebench show {self._folder.as_arguments}"
            raise Busy(message)

    def _refuse_a_deleted_run(self) -> None:
        """`delete` holds the lease too, so it may have come between the opening of the run and our claim."""
        folder = self._folder
        if not (isinstance(folder, StoredRun) and folder.is_deleted()):
            return
        self._renew(expires=0)
        if folder.objects.names(folder.key) == [_CLAIMS]:
            folder.objects.delete_all(folder.key)  # Our claims are all that is there.
        raise NoSuchRun(f"The run {folder.record.id} has just been deleted.")

    def _renew_until_released(self) -> None:
        while not self._released.wait(LEASE_S / 4):
            self._renew(time.time() + LEASE_S)

    def _renew(self, expires: float) -> None:
        with self._lock, contextlib.suppress(Unreachable):
            while not self._is_lost and not self._claim(expires):
                # The claim in our way may be our own, whose reply was lost. If it is another client's, then what we
                # know of the run is out of date, even if that client has since given the lease up.
                self._number, claim = _latest_claim(self._folder)
                self._is_lost = not claim or claim.token != self._token

    def _claim(self, expires: float) -> bool:
        """Try to create the next claim. Return whether it is now the highest."""
        number = self._number + 1
        pid = os.getpid()
        claim = Claim(
            host=socket.gethostname(),
            pid=pid,
            pid_space=_pid_space(),
            born=_born(pid),
            expires=expires,
            token=self._token,
        )
        if not self._folder.write(numbered(_CLAIMS, number), claim):
            return False
        # Old claims are deleted, so we may have been able to create a number that others passed long ago.
        numbers = self._folder.numbers(_CLAIMS)
        if max(numbers, default=number) != number:
            return False
        self._number = number
        self._expires = expires
        with contextlib.suppress(Unreachable):
            for old_number in numbers[:-_CLAIMS_KEPT]:
                self._folder.delete(numbered(_CLAIMS, old_number))
        return True


def _busy_error(folder: RecordFolder, holder: Claim) -> Busy:
    name = folder.key.rpartition("/")[2]
    client = f"process {holder.pid} on {holder.host}"
    if not isinstance(folder, StoredRun):
        return Busy(f"Another run of the schedule {name} is being driven by {client}.", folder)
    return Busy(
        f"The run {name} is being driven by {client}. Watch it with `slicebench show {folder.as_arguments}`, or stop "
        "it with `cancel`. If that client is dead, try again in a minute.",
        folder,
    )


def _latest_claim(folder: RecordFolder) -> tuple[int, Claim | None]:
    """Return the highest number, or 0, and its claim if that can be read."""
    number = folder.last_number(_CLAIMS)
    if not number:
        return 0, None
    try:
        return number, folder.read(numbered(_CLAIMS, number), Claim)
    except Damaged:
        return number, None


def _pid_space() -> str:
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        namespace = Path("/proc/self/ns/pid").readlink()
    except OSError:
        return socket.gethostname()
    return f"{boot_id} {namespace}"


def _born(pid: int) -> str:
    """Return a text that tells this process from a later one with its id. It is empty once the process is dead."""
    try:
        if not Path("/proc/self/stat").exists():
            os.kill(pid, 0)  # Signal 0 only tests that the process exists.
            return str(pid)
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ""
    if state == "Z":
        return ""
    start_time = fields[18]
    return f"{pid} {start_time}"
