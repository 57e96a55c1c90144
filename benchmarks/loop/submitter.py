"""Sends trials to the back end: the intent is stored before a submit, and the UID after it."""

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.planning.trials import Trial, workload_for
from benchmarks.spec.secrets import Secrets
from benchmarks.store.records import Intent, Submission
from benchmarks.store.runs import Damaged, StoredRun
from runner.backend import Backend
from runner.errors import WorkloadError

_THREADS = 16


class Submitter:
    def __init__(self, run: StoredRun, backend: Backend, secrets: Secrets) -> None:
        self._run, self._backend, self._secrets = run, backend, secrets

    def submit(self, trials: Sequence[Trial]) -> list[str | WorkloadError]:
        """For each its UID, or why it was refused. One whose UID is stored is not sent again."""
        if len(trials) <= 1:
            return list(map(self._submit, trials))
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(self._submit, trials))

    def uid(self, trial: Trial) -> str | None:
        with contextlib.suppress(Damaged):
            if submission := self._run.trial(trial.id).submission():
                return submission.uid
        return None

    def was_intended(self, trial: Trial) -> bool:
        try:
            return self._run.trial(trial.id).intent() is not None
        except Damaged:
            return True

    def _submit(self, trial: Trial) -> str | WorkloadError:
        if uid := self.uid(trial):
            return uid
        stored, workload = self._run.trial(trial.id), workload_for(self._run.record, trial, self._secrets)
        name = trial.variant.name
        stored.record(
            Intent(variant=name, round=trial.round, retry=trial.retry, workload=workload.name, at=time.time())
        )
        try:
            uid = self._backend.submit(workload)
        except WorkloadError as refusal:
            return refusal
        stored.record(Submission(uid=uid, at=time.time()))
        return uid
