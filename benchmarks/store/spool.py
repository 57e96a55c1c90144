"""Keep a run going while a remote store is down. What happens to a call depends on what it is for.

- A chunk goes to the spool, a folder on this machine, so that following a trial never waits for the store.
- A summary goes there too. But the call then waits until the summary is stored, since the workload is released next.
- Leases and cancellations are polled, so those calls fail at once.
- Every other call waits. If only this machine knew of a run or an intent, a second client could send the same work.

Any client of the store on this machine sends what is spooled, in order, before it does anything else. By then the run
may have been deleted and its id used again. So beside each spooled object KEY, the file KEY.run holds the hash of its
run's record.
"""

import contextlib
import functools
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from benchmarks.store.objects import Down, Folder, Objects
from runner.errors import Unreachable
from runner.names import digest, slug

T = TypeVar("T")

PATIENCE_S = 600.0
_PAUSE_S = 2.0
_LONGEST_PAUSE_S = 30
_SPOOLED = re.compile(r"(?P<trial>runs/[^/]+/trials/[^/]+)/(?P<name>chunks/\d+|summary)\.json")
_RUN_RECORD = re.compile(r"runs/[^/]+/run\.json")
_POLLED = re.compile(r"[^/]+/[^/]+/(?P<folder>lease|cancellations)(/.*)?")

_log = logging.getLogger(__name__)
_is_patient = ContextVar("is_patient", default=True)


@contextlib.contextmanager
def impatient() -> Iterator[None]:
    """Make every call in the `with` block fail at once if the store is down. Use it after the user pressed Ctrl-C."""
    token = _is_patient.set(False)
    try:
        yield
    finally:
        _is_patient.reset(token)


class Spooled:
    """Wraps the objects of a remote store, and deals with its outages."""

    def __init__(self, remote: Objects) -> None:
        self._remote = remote
        self.place = remote.place
        self.poll_s = remote.poll_s
        state_home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        # An emulator's bucket is not the real one of that name.
        identity = f"{self.place} {os.environ.get('STORAGE_EMULATOR_HOST', '')}"
        folder = state_home / "slicebench" / "spool" / f"{slug(self.place)[:60]}-{digest(identity)}"
        self._waiting = folder / "waiting"
        self._set_aside = folder / "set-aside"
        """What can no longer be sent is moved here, so that it is not lost."""
        self._last_spooled: dict[str, str] = {}
        """For each trial's key, the key of the last object that this client spooled."""
        self._run_hashes: dict[str, bytes] = {}
        self._sending = threading.Lock()
        self._has_answered = False
        self._outage: Down | None = None
        self._next_try = 0.0

    def create(self, key: str, data: bytes) -> bool:
        match = _SPOOLED.fullmatch(key)
        if match:
            return self._create_or_spool(key, data, match["trial"], is_summary=match["name"] == "summary")
        is_created = self._call(
            key, lambda: self._remote.create(key, data), retry=lambda: self._create_again(key, data)
        )
        if is_created:
            self._remember_run(key, data)
        return is_created

    def read(self, key: str) -> bytes | None:
        data = self._call(key, lambda: self._remote.read(key))
        if data:
            self._remember_run(key, data)
        return data

    def names(self, folder: str) -> list[str]:
        return self._call(folder, lambda: self._remote.names(folder))

    def delete(self, key: str) -> None:
        self._call(key, lambda: self._remote.delete(key))

    def size(self, folder: str) -> int:
        return self._call(folder, lambda: self._remote.size(folder))

    def delete_all(self, key: str) -> None:
        self._call(key, lambda: self._remote.delete_all(key))

    def is_behind_a_link(self, key: str) -> bool:
        return self._remote.is_behind_a_link(key)

    def _create_or_spool(self, key: str, data: bytes, trial: str, is_summary: bool) -> bool:
        try:
            return self._try_once(lambda: not self._was_set_aside(trial) and self._remote.create(key, data))
        except Unreachable as error:
            # We spool after a refusal too, such as when a login has run out. An outage has been logged already.
            if not isinstance(error, Down) and not self._spooled_keys():
                _log.warning("%s What trials measure is kept on this machine meanwhile.", error)
        (self._set_aside / key).unlink(missing_ok=True)
        spool = Folder(self._waiting)
        spool.create(f"{key}.run", self._run_hashes.get(_record_key(key), b""))
        if not spool.create(key, data):
            return False
        self._last_spooled[trial] = key
        if is_summary:
            # Any call sends the spool first, so this one waits until the summary is stored or set aside.
            return self._call(key, lambda: not self._was_set_aside(trial))
        return True

    def _create_again(self, key: str, data: bytes) -> bool:
        """Create the object, or find that it holds our data. A create that failed may still have gone through."""
        return self._remote.create(key, data) or self._remote.read(key) == data

    def _remember_run(self, key: str, data: bytes) -> None:
        if _RUN_RECORD.fullmatch(key):
            self._run_hashes[key] = _hash(data)

    def _call(self, key: str, call: Callable[[], T], retry: Callable[[], T] | None = None) -> T:
        """Make the call, and wait through an outage unless the key is polled. Later tries use `retry` if given."""
        polled = _POLLED.fullmatch(key)
        if polled:
            # Sending a large spool takes long, and the lease must not run out meanwhile.
            return self._try_once(call, send_spool=polled["folder"] != "lease")
        deadline = time.monotonic() + PATIENCE_S
        while True:
            try:
                return self._try_once(call)
            except Unreachable as error:
                may_wait = isinstance(error, Down) and self._has_answered and _is_patient.get()
                if not may_wait or time.monotonic() > deadline:
                    message = str(error)
                    if self._spooled_keys():
                        message += f" What was measured waits in {self._waiting} for the next command."
                    raise type(error)(message) from None
            time.sleep(max(self._next_try - time.monotonic(), 0))
            call = retry or call

    def _try_once(self, call: Callable[[], T], send_spool: bool = True) -> T:
        """Make the call once. During an outage, raise Down without asking the store until the next try is due."""
        began = time.monotonic()
        known_outage = self._outage
        if known_outage and began < self._next_try:
            raise Down(str(known_outage))
        try:
            if send_spool:
                self._send_spool()
            result = call()
        except Down as outage:
            if self._has_answered and not self._outage:
                _log.warning("%s Waiting for it; trials that are running go on.", outage)
            # Pause for as long as the try took, so that tries that time out do not use up all of the loop's time.
            now = time.monotonic()
            self._outage = outage
            self._next_try = now + max(_PAUSE_S, min(now - began, _LONGEST_PAUSE_S))
            raise
        if self._outage and self._has_answered:
            _log.warning("The store answers again.")
        self._outage = None
        self._has_answered = True
        return result

    def _spooled_keys(self) -> list[str]:
        """Return the keys in the order in which they must be sent. A trial's chunks sort before its summary."""
        keys = []
        for folder, _, names in os.walk(self._waiting):
            for name in names:
                key = Path(folder, name).relative_to(self._waiting).as_posix()
                if _SPOOLED.fullmatch(key):
                    keys.append(key)
        return sorted(keys)

    def _send_spool(self) -> None:
        with self._sending:
            spool = Folder(self._waiting)
            read_run_record = functools.cache(self._remote.read)
            for key in self._spooled_keys():
                run_hash = spool.read(f"{key}.run")
                data = spool.read(key)
                if data is None:
                    continue
                trial = key.partition("/chunks/")[0].removesuffix("/summary.json")
                if run_hash and run_hash != _hash(read_run_record(_record_key(key)) or b""):
                    self._set_trial_aside(trial, f"The run of {trial} was deleted.")
                elif self._create_again(key, data):
                    spool.delete(key)
                    spool.delete(f"{key}.run")
                else:
                    # Our later chunks would not follow on from the other client's.
                    self._set_trial_aside(trial, f"Another client has recorded {trial}.")

    def _set_trial_aside(self, trial: str, reason: str) -> None:
        for key in self._spooled_keys():
            if key.startswith(f"{trial}/"):
                with contextlib.suppress(FileNotFoundError):
                    os.renames(self._waiting / key, self._set_aside / key)
                Folder(self._waiting).delete(f"{key}.run")
        _log.warning("%s What this machine had of it is in %s.", reason, self._set_aside)

    def _was_set_aside(self, trial: str) -> bool:
        """Return whether what this client spooled for the trial could not be sent. It must then store no more."""
        return trial in self._last_spooled and (self._set_aside / self._last_spooled[trial]).exists()


def _record_key(key: str) -> str:
    """Return the key of the record of the run that a trial's object belongs to."""
    return f"{key.partition('/trials/')[0]}/run.json"


def _hash(data: bytes) -> bytes:
    return digest(data.decode(errors="replace"), 32).encode()
