"""Removes a run from the store, in an order that can be cut short at any point and taken up again.

1. A marker is written. While it is there, the id cannot be given to a new run, which would adopt the old trials.
2. The record is deleted. From then on no command sees the run, so none sees a part of it.
3. All else is deleted, and the marker last.
"""

from benchmarks.store.folders import Damaged, RecordFolder
from benchmarks.store.records import Versioned
from benchmarks.store.runs import DELETION_MARKER


class Deletion(Versioned):
    """Says that a run is being deleted, with what is needed to finish that once its record is gone."""

    with_output: bool = False
    """Whether the folder in the store to which its local trials wrote goes too."""


def output_key(run_id: str) -> str:
    """Return the key of the folder to which a run's local trials write, unless they name an `output_dir`."""
    return f"output/{run_id}"


def begun_deletion(folder: RecordFolder) -> Deletion | None:
    """Return the marker of a deletion that was cut short."""
    try:
        return folder.read(DELETION_MARKER, Deletion)
    except Damaged:
        return Deletion()


def hide_run(folder: RecordFolder, deletion: Deletion) -> None:
    """Take the run out of every command's sight. Call this only while holding the run's lease."""
    folder.write(DELETION_MARKER, deletion)
    folder.delete("run.json")


def remove_remains(folder: RecordFolder, run_id: str, with_output: bool) -> None:
    """Remove all that is left of a run that has no record. Call this after giving up its lease."""
    objects = folder.objects
    if with_output:
        objects.delete_all(output_key(run_id))
    for name in objects.names(folder.key):
        if name != DELETION_MARKER:
            objects.delete_all(f"{folder.key}/{name}")
    objects.delete_all(folder.key)
