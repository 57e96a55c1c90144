"""Import saved logs as a stored run. All files are read before anything is stored, and nothing is contacted."""

import contextlib
import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.measure.saved_logs.grouping import FoundTrial
from benchmarks.measure.saved_logs.spool import Spool
from benchmarks.measure.saved_logs.times import DAY_S, time_of
from benchmarks.planning.plan import Plan, make_plan
from benchmarks.planning.request import Request
from benchmarks.runs.imported.choice import Given, choices
from benchmarks.runs.imported.finding import Finder
from benchmarks.runs.imported.log_secrets import learn_secrets_of
from benchmarks.runs.imported.replay import Replay
from benchmarks.runs.read import RunState, store_conclusion
from benchmarks.runs.start import id_with_stem, new_record
from benchmarks.spec.variant import Variant
from benchmarks.store.deletion import Deletion, hide_run, remove_remains
from benchmarks.store.lease import Lease
from benchmarks.store.records import IMPORTED, Experiment, RunRecord
from benchmarks.store.runs import Store, StoredRun
from benchmarks.text import counted
from benchmarks.verdicts.own_caveats import first_few
from runner.errors import Unreachable
from runner.names import digest

Found = Mapping[str, Sequence[FoundTrial]]
"""The trials of each variant, by its name."""


@dataclass(frozen=True)
class ImportOptions:
    files: Sequence[Given]
    workloads: Sequence[Given] = ()
    date: str | None = None
    separate: bool = False
    """No file is taken for a copy of another, or for another host of its run."""
    run_id: str | None = None
    store: str | None = None


def import_logs(request: Request, options: ImportOptions, listener: Listener) -> StoredRun:
    """Store the trials that the files show as one run. Importing the same again returns that run."""
    plan = make_plan(request)
    date = _given_date(options.date)
    chosen = choices(plan.variants, options.files, options.workloads)
    store = Store(options.store)
    try:
        with contextlib.closing(Spool()) as spool:
            found = Finder(spool, date, options.separate, plan.secrets, listener).trials(chosen)
            record = _record(plan, found, date, options.run_id, store)
            run = store.create(record)
            if run is None:
                return _imported_before(store, record, listener)
            _store_trials(run, found, spool, plan)
    except sqlite3.OperationalError as error:
        raise Unreachable(f"Cannot sort the logs in a temporary file: {error}. Set TMPDIR to a larger disk.") from None
    _describe(plan, found, date, listener)
    return run


def _given_date(text: str | None) -> float | None:
    if text is None:
        return None
    date = time_of(text)
    if date is None:
        raise InputError(
            f"{text!r} is not a whole date with one meaning. Write it like 2026-03-14 or 2026-03-14T09:30."
        )
    if date > time.time() + DAY_S:
        raise InputError(f"The date {text} is in the future, where the run would hide every later one from the gate.")
    return date


def _logs_date(found: Found) -> float | None:
    """Return when the first of the trials began."""
    return min((trial.began for trials in found.values() for trial in trials if trial.began), default=None)


def _date_of_old_files(found: Found) -> float | None:
    """Return when the files were last changed. If that was today, it is most likely only when they were copied."""
    changed = max(file.stat().st_mtime for trials in found.values() for trial in trials for file in trial.files)
    return changed if 0 < changed < time.time() - DAY_S else None


def _record(plan: Plan, found: Found, date: float | None, run_id: str | None, store: Store) -> RunRecord:
    variants = [_with_imported_baseline(variant, found) for variant in plan.variants if variant.name in found]
    counts = {name: len(trials) for name, trials in found.items()}
    content = _digest_of(plan, variants, found, date)
    date = date or _logs_date(found) or _date_of_old_files(found)
    if run_id is None:
        # The id follows from what is imported, so that a second import of it does not count twice in a history.
        day = datetime.fromtimestamp(date, UTC).strftime("%Y%m%d-%H%M%S") if date else "imported"
        run_id = id_with_stem(plan.name, f"{day}-{content[:6]}")
    experiment = Experiment(kind=IMPORTED, options={"trials": counts, "digest": content})
    record = new_record(replace(plan, variants=variants, repeats=max(counts.values())), run_id, store, experiment)
    # As a local run it has no cluster, so no command of any version looks for its workloads on one.
    return record.model_copy(update={"created": min(date or record.created, record.created), "local": True})


def _with_imported_baseline(variant: Variant, found: Found) -> Variant:
    if variant.baseline in found:
        return variant
    return variant.model_copy(update={"baseline": None})


def _digest_of(plan: Plan, variants: Sequence[Variant], found: Found, date: float | None) -> str:
    facts: list[object] = [plan.name, plan.recipe.margin, plan.recipe.loss_tolerance, date]
    for variant in variants:
        facts += [variant.name, variant.facts(), variant.settings.reference]
        for trial in found[variant.name]:
            facts.append(trial.may_repeat_another)
            for attempt in trial.attempts:
                for piece, _ in attempt.parts():
                    facts += [piece.began, len(piece.step), piece.seconds[:1000], piece.at[:1000], piece.readings]
    return digest(ascii(facts), 20)


def _imported_before(store: Store, record: RunRecord, listener: Listener) -> StoredRun:
    run = store.open(record.id)
    if run.record.experiment != record.experiment:
        raise InputError(
            f"The run {record.id} exists, and was not imported from these logs with this recipe. Choose another "
            f"--run-id, or remove it first: slicebench delete {run.as_arguments}"
        )
    if not RunState(run).is_finished:
        raise InputError(
            f"The import of the run {record.id} is under way, or was killed. If it was killed, remove what is left "
            f"and import again: slicebench cancel {run.as_arguments} && slicebench delete {run.as_arguments}"
        )
    listener.note(f"these logs were imported before, as the run {record.id}. Nothing new is stored.")
    return run


def _store_trials(run: StoredRun, found: Found, spool: Spool, plan: Plan) -> None:
    """Store all the trials. If that is cut short, take the run out of the store again."""
    try:
        with Lease(run):
            # One log may show by its name a secret that an earlier log has bare.
            for trial in chain.from_iterable(found.values()):
                learn_secrets_of(trial, spool, plan.secrets)
            for trials in found.values():
                for round_number, trial in enumerate(trials, start=1):
                    Replay(trial, round_number, spool, run, plan.secrets).store()
            store_conclusion(run)
    except BaseException:
        with contextlib.suppress(Unreachable):
            hide_run(run, Deletion())
            remove_remains(run, run.record.id, with_output=False)
        raise


def _describe(plan: Plan, found: Found, date: float | None, listener: Listener) -> None:
    """Say what became of the files, so that the user can see a wrong guess."""
    for name, trials in found.items():
        for round_number, trial in enumerate(trials, start=1):
            listener.say(plan.secrets.masked(f"{name}, round {round_number}: {_origin_of(trial)}"))
    left_out = [variant.name for variant in plan.variants if variant.name not in found]
    if left_out:
        listener.note(f"the run leaves out {counted(len(left_out), 'variant')} with no file: {first_few(left_out)}.")
    if date is None:
        _tell_of_date(found, listener)


def _tell_of_date(found: Found, listener: Listener) -> None:
    logs_date = _logs_date(found)
    if logs_date is None and _date_of_old_files(found):
        listener.note("the logs have no date, so the run has that of its files. --date gives another.")
    elif logs_date is None or logs_date > time.time() + DAY_S:
        problem = "have no date" if logs_date is None else "are dated in the future"
        listener.warn(
            f"the logs {problem}, so the run is dated now, and `history --gate` takes it for the latest. For an "
            "earlier run, delete it and import it with --date."
        )


def _origin_of(trial: FoundTrial) -> str:
    text = first_few([str(file) for file in trial.files])
    details = []
    if trial.workload:
        details.append(trial.workload)
    pods = max(len({piece.stream.origin.pod for piece in attempt.pieces} - {""}) for attempt in trial.attempts)
    if pods > 1:
        details.append(f"{pods:,} pods")
    if len(trial.attempts) > 1:
        details.append(counted(len(trial.attempts) - 1, "restart"))
    if trial.began:
        details.append(datetime.fromtimestamp(trial.began, UTC).strftime("%Y-%m-%d %H:%M UTC"))
    return f"{text} ({', '.join(details)})" if details else text
