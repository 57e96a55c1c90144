"""The store's layout. Every key is made in this package."""

import os
import re
import shlex
import time
import uuid
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.errors import InputError
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.layers import merged, site_layers
from benchmarks.spec.variant import Variant
from benchmarks.store.folders import Damaged, RecordFolder, numbered
from benchmarks.store.formats import as_its_release_meant
from benchmarks.store.newest import LATEST, glance, newest_run_id
from benchmarks.store.objects import Folder, Objects
from benchmarks.store.records import (
    AddedVariant,
    Amendment,
    BudgetState,
    Cancellation,
    RunRecord,
    ScheduledRun,
    Versioned,
    Whereabouts,
)
from benchmarks.store.sources import diff_key, read_source, source_key
from benchmarks.store.trials import StoredTrial as StoredTrial
from runner.errors import Unreachable
from xla_flags.spelling import did_you_mean

R = TypeVar("R", bound=Versioned)

RUN_ID = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
DELETION_MARKER = "deleting.json"


class NoSuchRun(InputError):
    """The store has no run with the id that was given."""


def run_arguments(run_id: str, place: str) -> str:
    """Return the arguments that name a run, for a command that we suggest.

    They name the store too, since another shell may have another store by default.
    """
    return f"{run_id} --store {shlex.quote(place)}"


def is_cancelled(run_folder: RecordFolder) -> bool:
    """Return whether a run is asked to stop, without reading its record."""
    cancellation = run_folder.latest("cancellations", Cancellation)
    return cancellation is not None and not cancellation.withdrawn


class StoredRun(RecordFolder):
    """Reads and writes the records of one run."""

    def __init__(self, objects: Objects, record: RunRecord) -> None:
        super().__init__(objects, _run_key(record.id))
        self.record = record

    @property
    def as_arguments(self) -> str:
        return run_arguments(self.record.id, self.objects.place)

    def is_deleted(self) -> bool:
        """Return whether the run has been deleted since it was opened. Another run may have its id by now."""
        known = glance(self.objects, self.record.id)
        if known is None:
            return not self.has("run.json")
        _, created = known
        return created != self.record.created

    def variants(self) -> dict[str, Variant]:
        """Return the run's variants by name, with those that its experiment added later."""
        variants = {variant.name: variant for variant in self.record.variants}
        for number in self.numbers("variants"):
            added = self.read(numbered("variants", number), AddedVariant)
            if added:
                variants[added.variant.name] = as_its_release_meant(added.variant, self.record.slicebench)
        return variants

    def add_variant(self, variant: Variant) -> None:
        self.append("variants", AddedVariant(variant=variant))

    def amend(self, options: dict[str, Any]) -> None:
        """Change options of the run's experiment, in the store and in `record`."""
        self.append("amendments", Amendment(options=options))
        self.apply_amendments()

    def apply_amendments(self) -> None:
        """Put the options of the latest stored amendment into `record`."""
        experiment = self.record.experiment
        if not experiment:
            return
        amendment = self.latest("amendments", Amendment)
        if amendment:
            amended = experiment.model_copy(update={"options": experiment.options | amendment.options})
            self.record = self.record.model_copy(update={"experiment": amended})

    def add_conclusion(self, digest: str, conclusion: Versioned) -> None:
        """Store a conclusion under the digest of what it was drawn from. The first one for a digest stays."""
        self.write(f"conclusions/{digest}.json", conclusion)

    def conclusion(self, digest: str, kind: type[R]) -> R | None:
        """Return the conclusion with this digest. A damaged one counts as missing, since it can be drawn again."""
        try:
            return self.read(f"conclusions/{digest}.json", kind)
        except Damaged:
            return None

    def source(self, sha256: str) -> bytes:
        """Return a compressed snapshot. Raises Damaged if it is missing or does not match its hash."""
        return read_source(self.objects, sha256)

    def trial(self, trial_id: str) -> StoredTrial:
        return StoredTrial(self.objects, f"{self.key}/trials/{trial_id}")

    def trial_ids(self) -> list[str]:
        return self.names("trials")

    def is_cancelled(self) -> bool:
        return is_cancelled(self)

    def set_cancelled(self, cancelled: bool) -> None:
        if cancelled != self.is_cancelled():
            self.append("cancellations", Cancellation(at=time.time(), withdrawn=not cancelled))

    def budget(self) -> BudgetState | None:
        """Return the run's budget as it stands, if it has one."""
        latest = self.latest("budgets", BudgetState)
        if latest is None and self.record.chip_hours:
            return BudgetState(chip_hours=self.record.chip_hours)
        return latest

    def set_budget(self, chip_hours: float, is_spent: bool = False) -> None:
        self.append("budgets", BudgetState(chip_hours=chip_hours, is_spent=is_spent))

    def is_accepted(self) -> bool:
        """Return whether someone has accepted this run's speed as the new normal."""
        return self.has("accepted.json")

    def mark_accepted(self) -> None:
        self.write("accepted.json", Versioned())

    def claim_retry(self, job_uid: str) -> bool:
        """Record that a supervisor's Job retries the failed trials. Return False if that Job has done so before."""
        return self.write(f"retries/{job_uid}.json", Versioned())


class StoredSchedule(RecordFolder):
    """Keeps the order in which the runs of one schedule began. Write to it only while holding its lease."""

    def __init__(self, objects: Objects, schedule_key: str) -> None:
        super().__init__(objects, f"schedules/{schedule_key}")

    def latest_run(self) -> tuple[int, str | None]:
        """Return the number and the id of the run that began last, or 0 and None if none has."""
        number = self.last_number("turns")
        latest = self.read(numbered("turns", number), ScheduledRun)
        return number, latest.run if latest else None

    def add_run(self, number: int, run_id: str) -> bool:
        """Record that a run begins. Return False if another run has taken that number."""
        return self.write(numbered("turns", number), ScheduledRun(run=run_id))


class Store:
    """Holds runs, schedules and snapshots in a folder or a bucket."""

    def __init__(self, place: str | os.PathLike[str] | None = None) -> None:
        self.objects = open_objects(os.fspath(place) if place else default_place())

    @property
    def place(self) -> str:
        return self.objects.place

    def run_ids(self) -> list[str]:
        return self.objects.names("runs")

    def create(self, record: RunRecord) -> StoredRun | None:
        """Store a new run. Return None if its id is taken."""
        run = StoredRun(self.objects, record)
        if run.has(DELETION_MARKER) and not run.has("run.json"):
            raise InputError(
                f"An earlier run with the id {record.id} is only partly deleted. Choose another --run-id, or finish "
                f"that with: slicebench delete {run.as_arguments}"
            )
        if not run.write("run.json", record):
            return None
        whereabouts = Whereabouts.of(record)
        if whereabouts:
            run.write("whereabouts.json", whereabouts)
        return run

    def find(self, run_id: str) -> StoredRun | None:
        """Return the run, or None if there is none with that id."""
        if not RUN_ID.fullmatch(run_id):
            return None
        record = RecordFolder(self.objects, _run_key(run_id)).read("run.json", RunRecord)
        if not record:
            return None
        run = StoredRun(self.objects, record)
        run.apply_amendments()
        return run

    def open(self, run_id: str) -> StoredRun:
        """Return the run with this id, or the one that `latest` stands for. Raises NoSuchRun if there is none."""
        run = self.find(self.id_meant_by(run_id))
        if run is None:
            raise self.no_such_run(run_id)
        return run

    def id_meant_by(self, name: str, recipe: str | None = None) -> str:
        """Return the id that a user means by `name`.

        `latest` is the newest run, of `recipe` if that is given, unless a stored run has that very id.
        """
        if name != LATEST or self.folder_of(LATEST).has("run.json"):
            return name
        newest = newest_run_id(self.objects, recipe)
        if newest is None:
            of_recipe = f" of the recipe {recipe}" if recipe else ""
            raise NoSuchRun(
                f"There is no run{of_recipe} in {self.place} for `{LATEST}` to stand for. Is --store right?"
            )
        return newest

    def no_such_run(self, run_id: str) -> NoSuchRun:
        near = did_you_mean(run_id, [other for other in self.run_ids() if other != run_id])
        return NoSuchRun(f"There is no run {run_id} in {self.place}.{near} See `slicebench list`, or give --store.")

    def folder_of(self, run_id: str) -> RecordFolder:
        """Return a run's folder, without reading its record. Raises NoSuchRun for text that is no id, such as `..`."""
        if not RUN_ID.fullmatch(run_id):
            raise self.no_such_run(run_id)
        return RecordFolder(self.objects, _run_key(run_id))

    def whereabouts(self, run_id: str) -> Whereabouts | None:
        """Return where a run's workloads are, without reading its record."""
        return RecordFolder(self.objects, _run_key(run_id)).read("whereabouts.json", Whereabouts)

    def request_cancellation(self, run_id: str) -> bool:
        """Ask a run's client to stop, without reading any of the run. Return False if there is no such run."""
        if not (RUN_ID.fullmatch(run_id) and self.objects.names(_run_key(run_id))):
            return False
        RecordFolder(self.objects, _run_key(run_id)).append("cancellations", Cancellation(at=time.time()))
        return True

    def trials_of(self, run_id: str) -> list[StoredTrial]:
        """Return a run's trials, without reading its record."""
        folder = f"{_run_key(run_id)}/trials"
        return [StoredTrial(self.objects, f"{folder}/{name}") for name in self.objects.names(folder)]

    def glance(self, run_id: str) -> tuple[str, float] | None:
        """Return a run's recipe name and start time. These may be readable in a record that `find` refuses."""
        return glance(self.objects, run_id)

    def schedule(self, schedule_key: str) -> StoredSchedule:
        return StoredSchedule(self.objects, schedule_key)

    def keep_source(self, source: Source, compressed: bytes, diff: bytes) -> None:
        """Store a snapshot, and its uncommitted edits if it has any."""
        self.objects.create(source_key(source.sha256), compressed)
        if diff:
            self.objects.create(diff_key(source), diff)

    def source(self, sha256: str) -> bytes:
        """Return a compressed snapshot. Raises Damaged if it is missing or does not match its hash."""
        return read_source(self.objects, sha256)

    def diff_place(self, source: Source) -> str:
        """Return the path or address of a snapshot's uncommitted edits."""
        return f"{self.place}/{diff_key(source)}"

    def probe(self) -> None:
        """Write, read, list and delete one object. Raises Unreachable if any of that fails."""
        name = uuid.uuid4().hex
        key = f"probes/{name}"
        data = name.encode()
        objects = self.objects
        if not (objects.create(key, data) and objects.read(key) == data and name in objects.names("probes")):
            raise Unreachable(f"The store {self.place} does not give back what is written to it.")
        objects.delete(key)


def open_objects(place: str) -> Objects:
    """Return the objects of a folder or of a `gs://` address."""
    if place.startswith("gs://"):
        # Google's client is slow to import, and a folder does not need it.
        from benchmarks.store.gcs import Bucket
        from benchmarks.store.spool import Spooled

        return Spooled(Bucket(place))
    if "://" in place or place.startswith("gs:/"):
        raise InputError(f"The store {place} is neither a folder nor a bucket. Give a path, or gs://bucket/prefix.")
    return Folder(Path(place).expanduser().absolute())


def default_place() -> str:
    """Return the store that is used when the user names none."""
    data_home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    chosen = os.environ.get("SLICEBENCH_STORE") or merged(layer.data for layer in site_layers()).get("store")
    return str(chosen or data_home / "slicebench")


def read_run_record(path: Path) -> RunRecord:
    """Return the record in a file outside any store, such as the one that is mounted in a supervisor's pod."""
    record = RecordFolder(Folder(path.parent), ".").read(path.name, RunRecord)
    if record is None:
        raise InputError(f"There is no record at {path}.")
    return record


def _run_key(run_id: str) -> str:
    return f"runs/{run_id}"
