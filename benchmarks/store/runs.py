"""The store's layout: every key is made here."""

import contextlib
import gzip
import hashlib
import json
import os
import re
import shlex
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.errors import InputError
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.layers import merged, site_layers
from benchmarks.spec.variant import Variant
from benchmarks.store.formats import NewerFormatError, decode, encode
from benchmarks.store.objects import Folder, Objects
from benchmarks.store.records import (
    AddedVariant,
    Amendment,
    Cancellation,
    Chunk,
    Intent,
    RunRecord,
    Submission,
    Summary,
    Versioned,
)
from xla_flags.spelling import did_you_mean

R = TypeVar("R", bound=Versioned)

RUN_ID = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)


class Damaged(InputError):
    """A stored object that cannot be read."""


class RecordFolder:
    """The records below one key."""

    def __init__(self, objects: Objects, key: str) -> None:
        self.objects, self.key = objects, key

    def write(self, name: str, record: Versioned) -> bool:
        return self.objects.create(f"{self.key}/{name}", encode(record))

    def read(self, name: str, kind: type[R]) -> R | None:
        data = self.objects.read(f"{self.key}/{name}")
        if data is None:
            return None
        where = f"{self.objects.place}/{self.key}/{name}"
        try:
            return decode(data, kind)
        except NewerFormatError:
            raise InputError(f"{where} was written by a newer slicebench. Upgrade to read it.") from None
        except ValueError:
            raise Damaged(f"{where} is damaged.") from None

    def names(self, folder: str) -> list[str]:
        return self.objects.names(f"{self.key}/{folder}")

    def numbers(self, folder: str) -> list[int]:
        return [int(name[:-5]) for name in self.names(folder) if re.fullmatch(r"\d{8}\.json", name)]


def numbered(folder: str, number: int) -> str:
    return f"{folder}/{number:08}.json"


def run_arguments(run_id: str, place: str) -> str:
    """For a command that we suggest. It names the store, since another shell may have another by default."""
    return f"{run_id} --store {shlex.quote(place)}"


class StoredTrial(RecordFolder):
    def intent(self) -> Intent | None:
        return self.read("intent.json", Intent)

    def submission(self) -> Submission | None:
        return self.read("submission.json", Submission)

    def summary(self) -> Summary | None:
        return self.read("summary.json", Summary)

    def record(self, record: Intent | Submission | Summary) -> None:
        self.write(f"{type(record).__name__.lower()}.json", record)

    def is_released(self) -> bool:
        return self.objects.read(f"{self.key}/released.json") is not None

    def mark_released(self) -> None:
        self.write("released.json", Versioned())

    def add_chunk(self, number: int, chunk: Chunk) -> bool:
        return self.write(numbered("chunks", number), chunk)

    def next_chunk_number(self) -> int:
        return max(self.numbers("chunks"), default=0) + 1

    def chunks(self) -> Iterator[Chunk | None]:
        """In order, and one at a time. None stands for one that is damaged or missing."""
        for number in range(1, self.next_chunk_number()):
            try:
                yield self.read(numbered("chunks", number), Chunk)
            except Damaged:
                yield None


class StoredRun(RecordFolder):
    def __init__(self, objects: Objects, record: RunRecord) -> None:
        super().__init__(objects, f"runs/{record.id}")
        self.record = record

    @property
    def as_arguments(self) -> str:
        return run_arguments(self.record.id, self.objects.place)

    def variants(self) -> dict[str, Variant]:
        added = (self.read(numbered("variants", number), AddedVariant) for number in self.numbers("variants"))
        return {it.name: it for it in (*self.record.variants, *(it.variant for it in added if it))}

    def add_variant(self, variant: Variant) -> None:
        self._append("variants", AddedVariant(variant=variant))

    def amend(self, options: dict[str, Any]) -> None:
        self._append("amendments", Amendment(options=options))
        self.apply_amendments()

    def apply_amendments(self) -> None:
        experiment = self.record.experiment
        if not (experiment and (numbers := self.numbers("amendments"))):
            return
        if latest := self.read(numbered("amendments", numbers[-1]), Amendment):
            amended = experiment.model_copy(update={"options": experiment.options | latest.options})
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
        return _read_source(self.objects, sha256)

    def trial(self, trial_id: str) -> StoredTrial:
        return StoredTrial(self.objects, f"{self.key}/trials/{trial_id}")

    def trial_ids(self) -> list[str]:
        return self.names("trials")

    def is_cancelled(self) -> bool:
        numbers = self.numbers("cancellations")
        latest = self.read(numbered("cancellations", numbers[-1]), Cancellation) if numbers else None
        return latest is not None and not latest.withdrawn

    def set_cancelled(self, cancelled: bool) -> None:
        if cancelled != self.is_cancelled():
            self._append("cancellations", Cancellation(at=time.time(), withdrawn=not cancelled))

    def _append(self, folder: str, record: Versioned) -> None:
        while not self.write(numbered(folder, max(self.numbers(folder), default=0) + 1), record):
            pass


class Store:
    def __init__(self, place: str | os.PathLike[str] | None = None) -> None:
        self.objects = open_objects(os.fspath(place) if place else default_place())

    @property
    def place(self) -> str:
        return self.objects.place

    def run_ids(self) -> list[str]:
        return self.objects.names("runs")

    def keep_source(self, source: Source, compressed: bytes, diff: bytes) -> None:
        self.objects.create(_source_key(source.sha256), compressed)
        if diff:
            self.objects.create(_diff_key(source), diff)

    def source(self, sha256: str) -> bytes:
        return _read_source(self.objects, sha256)

    def diff_place(self, source: Source) -> str:
        return f"{self.place}/{_diff_key(source)}"

    def create(self, record: RunRecord) -> StoredRun | None:
        """None if the id is taken."""
        run = StoredRun(self.objects, record)
        return run if run.write("run.json", record) else None

    def find(self, run_id: str) -> StoredRun | None:
        record = (
            RecordFolder(self.objects, f"runs/{run_id}").read("run.json", RunRecord)
            if RUN_ID.fullmatch(run_id)
            else None
        )
        if not record:
            return None
        run = StoredRun(self.objects, record)
        run.apply_amendments()
        return run

    def glance(self, run_id: str) -> tuple[str, float] | None:
        """A run's recipe and time, which may be legible in a record that `find` refuses."""
        try:
            record = json.loads(self.objects.read(f"runs/{run_id}/run.json") or b"")
            return record["name"], float(record["created"])
        except (ValueError, KeyError, TypeError):
            return None

    def open(self, run_id: str) -> StoredRun:
        if run := self.find(run_id):
            return run
        near = did_you_mean(run_id, self.run_ids())
        raise InputError(f"There is no run {run_id} in {self.place}.{near} See `slicebench list`, or give --store.")


def open_objects(place: str) -> Objects:
    if place.startswith("gs://"):
        from benchmarks.store.gcs import Bucket
        from benchmarks.store.spool import Spooled

        return Spooled(Bucket(place))
    if "://" in place or place.startswith("gs:/"):
        raise InputError(f"The store {place} is neither a folder nor a bucket. Give a path, or gs://bucket/prefix.")
    return Folder(Path(place).expanduser().absolute())


def default_place() -> str:
    data_home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    chosen = os.environ.get("SLICEBENCH_STORE") or merged(layer.data for layer in site_layers()).get("store")
    return str(chosen or data_home / "slicebench")


def _read_source(objects: Objects, sha256: str) -> bytes:
    compressed = objects.read(_source_key(sha256))
    with contextlib.suppress(OSError, EOFError, zlib.error):
        if compressed and hashlib.sha256(gzip.decompress(compressed)).hexdigest() == sha256:
            return compressed
    raise Damaged(f"The snapshot {objects.place}/{_source_key(sha256)} is missing or damaged.")


def _source_key(sha256: str | None) -> str:
    return f"sources/{sha256}.tar.gz"


def _diff_key(source: Source) -> str:
    return f"sources/{source.sha256}-{source.commit}.diff"
