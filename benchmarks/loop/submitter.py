"""Send trials to the back end. A trial's intent is stored before its workload is submitted, and its UID after."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from benchmarks.loop.allocation import Allocation
from benchmarks.planning.deadlines import Deadlines
from benchmarks.planning.trials import Trial, workload_for
from benchmarks.spec.secrets import Secrets
from benchmarks.store.folders import Damaged
from benchmarks.store.records import Intent, Submission
from benchmarks.store.runs import StoredRun
from runner.backend import Backend
from runner.errors import WorkloadError
from runner.workload import Workload

_THREADS = 16


class Submitter:
    """Submits the trials of one run."""

    def __init__(self, run: StoredRun, backend: Backend, secrets: Secrets) -> None:
        self._run = run
        self._backend = backend
        self._secrets = secrets

    def submit(self, trials: Sequence[Trial], deadlines: Deadlines) -> list[str | WorkloadError]:
        """Return each trial's UID, or why it was refused. A trial whose UID is stored is not sent again."""
        submit_one = partial(self._submit, deadlines=deadlines)
        if len(trials) <= 1:
            return [submit_one(trial) for trial in trials]
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(submit_one, trials))

    def submit_shared(self, allocation: Allocation) -> str | WorkloadError:
        """Return the UID of the allocation's JobSet, or why it was refused."""
        intent = allocation.intent(allocation.turn, time.time())
        return self.uid(allocation.trial) or self._send(allocation.trial, intent, allocation.workload)

    def pass_on(self, allocation: Allocation) -> None:
        """Store that the allocation's JobSet is now the workload of its next trial."""
        stored = self._run.trial(allocation.later_trials[0].id)
        stored.record(allocation.intent(allocation.turn + 1, time.time()))
        stored.record(Submission(uid=allocation.uid, at=time.time()))

    def shared_intent(self, trial: Trial) -> Intent | None:
        """Return the trial's intent if it has had its turn in a shared JobSet, or is having it."""
        if not (self._run.record.share_allocation and self._backend.durable):
            return None
        try:
            intent = self._run.trial(trial.id).intent()
        except Damaged:
            return None
        return intent if intent and intent.turns else None

    def uid(self, trial: Trial) -> str | None:
        """Return the stored UID of the trial's workload, or None if there is none that can be read."""
        try:
            submission = self._run.trial(trial.id).submission()
        except Damaged:
            return None
        return submission.uid if submission else None

    def find(self, trial: Trial) -> str | None:
        """Return the UID of the trial's workload, and store it if that had not been done. This sends nothing."""
        uid = self.uid(trial)
        if uid:
            return uid
        shared = self.shared_intent(trial)
        name = shared.workload if shared else workload_for(self._run.record, trial, self._secrets).name
        uid = self._backend.find(name)
        if uid:
            self._run.trial(trial.id).record(Submission(uid=uid, at=time.time()))
        return uid

    def was_intended(self, trial: Trial) -> bool:
        """Return whether a client has set out to submit the trial. It may or may not have succeeded."""
        try:
            return self._run.trial(trial.id).intent() is not None
        except Damaged:
            return True

    def _submit(self, trial: Trial, deadlines: Deadlines) -> str | WorkloadError:
        uid = self.uid(trial)
        if uid:
            return uid
        workload = workload_for(self._run.record, trial, self._secrets)
        intent = Intent(
            variant=trial.variant.name, round=trial.round, retry=trial.retry, workload=workload.name, at=time.time()
        )
        return self._send(trial, intent, replace(workload, attempt_limit_s=deadlines.get(trial.id)))

    def _send(self, trial: Trial, intent: Intent, workload: Workload) -> str | WorkloadError:
        stored = self._run.trial(trial.id)
        stored.record(intent)
        try:
            uid = self._backend.submit(workload)
        except WorkloadError as refusal:
            return refusal
        stored.record(Submission(uid=uid, at=time.time()))
        return uid
