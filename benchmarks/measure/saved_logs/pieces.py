"""Cut a container's lines into pieces. A piece is what one file has of one start of one process."""

import bisect
import math
import re
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple, TypeVar

from benchmarks.measure.log_lines import StepReader, is_timed_by_lines, step_pattern_of
from benchmarks.measure.metrics import MetricReader
from benchmarks.measure.saved_logs.spool import Line, Spool, Stream
from benchmarks.measure.saved_logs.times import DAY_S, date_in_line, time_in_line
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Steps
from benchmarks.trainers.registry import trainer_of
from runner.events import TAIL_LINES

T = TypeVar("T")

BATCH = 2000
_MOST_READINGS = 200
_LINES_THAT_MAY_HAVE_A_DATE = 2000
_HALF_A_YEAR_S = 182 * DAY_S
_SAME_LOSS = 0.01
_EXIT_STATUS = re.compile(r"EXIT_CODE=(\d{1,3})\s*$")
"""xpk ends a container's log with this line."""


def _no_floats() -> "array[float]":
    return array("d")


class Step(NamedTuple):
    number: int
    seconds: float
    loss: float | None
    rate: float | None
    """A device's tokens per second."""


@dataclass(eq=False)
class Piece:
    stream: Stream
    start: int
    """The position of its first line among the stream's."""
    not_after: float
    """A time with no year is the latest one before this."""
    stop: int = 0
    has_start_up: bool = False
    """Whether it has the lines that a trainer prints before its first step."""
    params: dict[str, str] = field(default_factory=dict)
    began: float | None = None
    ended: float | None = None
    """The times of its first and its last line that has one."""
    # These columns have a row for each step that is higher than all before it. NaN stands for what is not known.
    step: "array[int]" = field(default_factory=partial(array, "q"))
    position: "array[int]" = field(default_factory=partial(array, "q"))
    seconds: "array[float]" = field(default_factory=_no_floats)
    loss: "array[float]" = field(default_factory=_no_floats)
    rate: "array[float]" = field(default_factory=_no_floats)
    at: "array[float]" = field(default_factory=_no_floats)
    repeats: int = 0
    """How many step lines had a number that was not higher than all before it."""
    is_stamped: bool = False
    """Whether its times are kubectl's or Cloud Logging's, and not the trainer's own."""
    readings: list[float] = field(default_factory=list)
    """The first values of the recipe's own metrics."""
    tail: deque[str] = field(default_factory=partial(deque, maxlen=TAIL_LINES))

    @property
    def run_name(self) -> str:
        if self.stream.origin.is_metrics_file:
            return self.stream.origin.workload
        return self.params.get("run_name", "")

    @property
    def cluster_workload(self) -> str:
        """The name of its workload, if its file says which pod printed it."""
        return "" if self.stream.origin.is_metrics_file else self.stream.origin.workload

    @property
    def workload(self) -> str:
        """The name by which a user chooses it."""
        return self.cluster_workload or self.run_name

    @property
    def has_times(self) -> bool:
        """Whether the line of each of its steps has a time."""
        return bool(self.at) and not math.isnan(sum(self.at))

    @property
    def has_clock(self) -> bool:
        """Whether those times are fine enough to check the logged seconds by. A spreadsheet may have rounded them."""
        return self.has_times and any(at % 1 for at in self.at)

    @property
    def exit_status(self) -> int | None:
        for line in reversed(self.tail):
            found = _EXIT_STATUS.match(line)
            if found:
                return int(found[1])
        return None

    def is_complete(self, variant: Variant) -> bool:
        """Return whether the process came to the end of its training."""
        stated = self.params.get("steps", "")
        wanted = int(stated) if stated.isdecimal() else variant.settings.steps
        has_last_step = bool(self.step and wanted and self.step[-1] >= wanted - 1)
        return has_last_step or self.exit_status == 0

    def row_of(self, step: int) -> int | None:
        row = bisect.bisect_left(self.step, step)
        return row if row < len(self.step) and self.step[row] == step else None

    def time_of(self, line: Line) -> float | None:
        return line.at or time_in_line(line.text, self.not_after)


class StepFinder:
    def __init__(self, variant: Variant) -> None:
        self._reader = StepReader(step_pattern_of(variant), trainer_of(variant).untimed_lines(variant))

    def by_position(self, lines: Sequence[str]) -> dict[int, Step]:
        """Return each step under the position of its line."""
        steps = Steps(0)
        self._reader.read(steps, lines, range(len(lines)))
        figures = map(Step, steps.step, steps.seconds, steps.loss, steps.tokens)
        return dict(zip(map(int, steps.at), figures, strict=True))


class Cutter:
    """Cuts streams into pieces, as the variant's trainer and patterns read them."""

    def __init__(self, spool: Spool, variant: Variant, date: float | None) -> None:
        """`date` is about when the run was made, if the user has said so."""
        self._spool = spool
        self._variant = variant
        self._date = date
        self._trainer = trainer_of(variant)
        self._finder = StepFinder(variant)
        self._metric_reader = MetricReader(variant)
        self._logs_seconds = not is_timed_by_lines(variant)

    def pieces(self, stream: Stream) -> list[Piece]:
        if not stream.is_sorted_by_time or stream.first_at == stream.last_at:
            stream.is_newest_first = self._do_steps_fall(stream)
        pieces = [Piece(stream, 0, self._not_after(stream))]
        for batch in batches(self._spool.lines(stream)):
            self._take_batch(pieces, batch)
        return pieces

    def _take_batch(self, pieces: list[Piece], batch: Sequence[Line]) -> None:
        texts = [line.text for line in batch]
        steps = self._finder.by_position(texts)
        # Nearly all batches have neither, and one search of them whole is much quicker than one for each line.
        may_have_start_up = self._is_start_up(texts)
        may_have_readings = bool(self._variant.settings.metrics and self._metric_reader.read(0, texts))
        for position, line in enumerate(batch):
            piece = pieces[-1]
            step = steps.get(position)
            is_start_up = may_have_start_up and not step and self._is_start_up([line.text])
            if piece.step and (is_start_up or (step and self._trains_anew(piece, step.number, step.loss))):
                piece = Piece(piece.stream, piece.stop, piece.not_after, stop=piece.stop)
                pieces.append(piece)
            if is_start_up:
                piece.has_start_up = True
                piece.params |= self._trainer.stated_params([line.text])
            if may_have_readings and len(piece.readings) < _MOST_READINGS:
                for readings in self._metric_reader.read(0, [line.text]):
                    piece.readings += readings.values
            self._add_line(piece, line, step)

    def _add_line(self, piece: Piece, line: Line, step: Step | None) -> None:
        at = piece.time_of(line)
        if at is not None:
            piece.began = piece.began or at
            piece.ended = at
            piece.is_stamped |= line.at is not None
        if step and piece.step and step.number <= piece.step[-1]:
            piece.repeats += 1
        elif step:
            piece.step.append(step.number)
            piece.position.append(piece.stop)
            piece.seconds.append(step.seconds if self._logs_seconds else math.nan)
            piece.loss.append(math.nan if step.loss is None else step.loss)
            piece.rate.append(math.nan if step.rate is None else step.rate)
            piece.at.append(math.nan if at is None else at)
        piece.tail.append(line.text)
        piece.stop += 1

    def _is_start_up(self, lines: Sequence[str]) -> bool:
        trainer = self._trainer
        if trainer.devices(lines) is not None or trainer.stated_params(lines) or trainer.versions(lines):
            return True
        return any(line.startswith("XPK Start: ") for line in lines)

    def _trains_anew(self, piece: Piece, step: int, loss: float | None) -> bool:
        """Return whether another process's steps begin here. A new epoch would go on from the latest loss."""
        if step != piece.step[0] or len(piece.step) < 2 or loss is None:
            return False
        if loss == piece.loss[0] != piece.loss[-1]:
            return True
        return math.isclose(loss, piece.loss[0], rel_tol=_SAME_LOSS) and piece.is_complete(self._variant)

    def _do_steps_fall(self, stream: Stream) -> bool:
        """`gcloud logging read` prints the newest line first, and its plain text has nothing else that says so."""
        numbers: list[int] = []
        for batch in batches(self._spool.lines(stream)):
            numbers += [step.number for step in self._finder.by_position([line.text for line in batch]).values()]
            if len(numbers) >= BATCH:
                break
        in_order_of_first_sight = list(dict.fromkeys(numbers))
        pairs = list(pairwise(in_order_of_first_sight))
        return 2 * sum(later < earlier for earlier, later in pairs) > len(pairs)

    def _not_after(self, stream: Stream) -> float:
        """Take the year from the user's date, or else from a line that has one, or else from the file's own date."""
        if self._date:
            return self._date + _HALF_A_YEAR_S
        for line in islice(self._spool.lines(stream), _LINES_THAT_MAY_HAVE_A_DATE):
            at = line.at or date_in_line(line.text)
            if at:
                return at + _HALF_A_YEAR_S
        return stream.file.stat().st_mtime + DAY_S


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, BATCH)):
        yield batch
