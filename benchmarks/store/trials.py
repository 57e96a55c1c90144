"""The records of one trial."""

from collections.abc import Iterator

from benchmarks.store.folders import Damaged, RecordFolder, numbered
from benchmarks.store.records import Chunk, Intent, Submission, Summary, Versioned

_PRUNED = "pruned.json"


class Pruned(Versioned):
    """This is written before a trial's chunks are removed, and stands in for them."""

    at: float
    replayed: Summary
    """The summary that the chunks gave. Whatever would have been worked out from them again is taken from this."""


class StoredTrial(RecordFolder):
    """Reads and writes the records of one trial."""

    @property
    def chunks_key(self) -> str:
        return f"{self.key}/chunks"

    def intent(self) -> Intent | None:
        return self.read("intent.json", Intent)

    def submission(self) -> Submission | None:
        return self.read("submission.json", Submission)

    def summary(self) -> Summary | None:
        return self.read("summary.json", Summary)

    def record(self, record: Intent | Submission | Summary) -> None:
        """Store the record, unless the trial has one of its kind already."""
        if isinstance(record, Intent):
            self.write("intent.json", record)
        elif isinstance(record, Submission):
            self.write("submission.json", record)
        else:
            self.write("summary.json", record)

    def interruption(self) -> Summary | None:
        """Return how far the trial had come, if it died with its client and was started anew."""
        return self.read("interrupted.json", Summary)

    def record_interruption(self, so_far: Summary) -> None:
        self.write("interrupted.json", so_far)

    def mark_planned(self) -> None:
        """Record that this retry is to run, so that a client that dies first does not leave its partner alone."""
        self.write("planned.json", Versioned())

    def is_released(self) -> bool:
        """Return whether the trial's workload has been removed from its back end."""
        return self.has("released.json")

    def mark_released(self) -> None:
        self.write("released.json", Versioned())

    def add_chunk(self, number: int, chunk: Chunk) -> bool:
        """Store the chunk. Return False if another client has stored one of that number."""
        return self.write(numbered("chunks", number), chunk)

    def next_chunk_number(self) -> int:
        return self.last_number("chunks") + 1

    def chunk(self, number: int) -> Chunk | None:
        """Return the chunk, or None if it is damaged or missing."""
        try:
            return self.read(numbered("chunks", number), Chunk)
        except Damaged:
            return None

    def chunks(self) -> Iterator[Chunk | None]:
        """Yield the chunks in order, reading one at a time. None stands for one that is damaged or missing."""
        for number in range(1, self.next_chunk_number()):
            yield self.chunk(number)

    def is_pruned(self) -> bool:
        """Return whether `prune` has removed the trial's steps and logs, or has begun to."""
        return self.has(_PRUNED)

    def pruned(self) -> Pruned | None:
        return self.read(_PRUNED, Pruned)

    def prune(self, stand_in: Pruned) -> None:
        """Remove the steps and logs, after storing what stands in for them. It is safe to call this again."""
        self.write(_PRUNED, stand_in)
        self.objects.delete_all(self.chunks_key)
