"""Read a training from each row of a table. Only input columns are read, so no measurement can reach an estimate."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.errors import EstimateError, unknown
from benchmarks.cost_model.hardware import find_chip, peak_tflops
from benchmarks.cost_model.notes import Choice, Note
from benchmarks.cost_model.remat import REMATS, Remat
from benchmarks.cost_model.sketch import Sketch, complete
from benchmarks.cost_model.training import DTYPE_BYTES, Dispatch, Numerics, Training
from benchmarks.estimates.csv_cells import Cells, read_cells
from benchmarks.estimates.csv_models import MODEL_COLUMNS, read_model
from benchmarks.estimates.remat_names import find_remat
from benchmarks.trainers.registry import trainer_names, trainer_or_missing
from runner.hardware.chips import Chip

_COLUMN_OF_AXIS = {"tensor": "tp", "pipeline": "pp", "data": "dp", "fsdp": "fsdp", "context": "cp"}
INPUT_COLUMNS = (
    *("id", "framework", *MODEL_COLUMNS, "capacity_factor"),
    *("seq_len", "global_batch", "chip", "chips", "slices", *_COLUMN_OF_AXIS.values(), "ep"),
    *("virtual_stages", "zero_stage", "sequence_parallel", "remat", "microbatch", "precision", "flash_attention"),
)
# The cost model's errors use these names for the axes, so that they match the table's header.
_AXIS_NAMES = {**_COLUMN_OF_AXIS, "expert": "ep", "replicas": "dp x fsdp"}
_COLUMN_OF_FIELD = {**{column: column for column in INPUT_COLUMNS}, **_AXIS_NAMES, "replicas": "dp"}
_PRECISIONS = {
    "16bit": "bf16",
    "bfloat16": "bf16",
    "float16": "fp16",
    "half": "fp16",
    "float32": "fp32",
    "32bit": "fp32",
    "8bit": "fp8",
}
# This is the customary value where experts drop tokens.
CAPACITY_FACTOR = 1.25

Value = TypeVar("Value")


@dataclass(frozen=True)
class Row:
    id: str
    number: int
    training: Training
    """Its `notes` state the choice made for each blank."""


@dataclass(frozen=True)
class BadRow:
    id: str
    error: str


def read_rows(text: str) -> list[Row | BadRow]:
    """Return each row of the table. A row that is wrong becomes a BadRow."""
    rows: list[Row | BadRow] = []
    for cells in read_cells(text, INPUT_COLUMNS):
        name = cells.texts.get("id") or f"row-{cells.number}"
        try:
            rows.append(Row(name, cells.number, _RowReader(cells).training()))
        except EstimateError as error:
            rows.append(BadRow(name, str(error)))
    if not rows:
        raise EstimateError("the table has no rows; add one below the header")
    return rows


def read_table(text: str) -> list[Row]:
    """Return each row of the table. Raises one EstimateError that lists all the rows that are wrong."""
    rows = read_rows(text)
    errors = [row.error for row in rows if isinstance(row, BadRow)]
    if errors:
        raise EstimateError("\n".join(errors))
    return [row for row in rows if isinstance(row, Row)]


class _RowReader:
    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.notes: list[Note] = []

    def training(self) -> Training:
        sketch = self._sketch()
        with self._blaming():
            training = complete(sketch)
        notes = [*self.notes, *map(_with_column_name, training.notes)]
        return replace(training, notes=tuple(notes))

    def _sketch(self) -> Sketch:
        cells = self.cells
        model, notes_on_the_model = read_model(cells)
        self.notes += notes_on_the_model
        with self._blaming("chip"):
            chip = find_chip(cells.text("chip") or "")
        degrees = _without_blanks({axis: cells.count(column) for axis, column in _COLUMN_OF_AXIS.items()})
        if cells.count("chips") is None and not degrees:
            raise cells.error("chips", "is blank, as are all the degrees; give the number of chips")
        chips = self._or_choose("chips", cells.count("chips"), math.prod(degrees.values()))
        global_batch = cells.count("global_batch")
        microbatch = self._microbatch(degrees, chips, global_batch)
        default_batch = microbatch * chips // _replica_chips(degrees) if microbatch else chips
        global_batch = self._or_choose("global_batch", global_batch, default_batch)
        zero_stage = self._zero_stage()
        degrees = self._degrees_at_zero_stage(degrees, zero_stage)
        degrees = self._with_expert_axis(degrees, chips)
        dispatch, capacity_factor = self._dispatch(model, chip)
        seq_len = self._or_choose("seq_len", cells.count("seq_len"), 2048)
        slices = self._or_choose("slices", cells.count("slices"), 1)
        schedule = {
            "microbatch": microbatch,
            "virtual_stages": cells.count("virtual_stages"),
            "zero_stage": zero_stage,
            "sequence_parallel": cells.flag("sequence_parallel"),
        }
        with self._blaming("remat"):
            remat = self._remat()
        with self._blaming("precision"):
            numerics = self._numerics(chip)
        flash_attention = self._or_choose("flash_attention", self._flash_attention(), True)
        with self._blaming():
            return Sketch(
                model,
                chip,
                chips,
                global_batch,
                seq_len,
                slices,
                layout=degrees | _without_blanks(schedule),
                remat=remat,
                numerics=numerics,
                flash_attention=flash_attention,
                capacity_factor=capacity_factor,
                dispatch=dispatch,
                may_narrow_gradients=numerics.activation_bytes == 2,
            )

    def _or_choose(self, column: str, value: Value | None, choice: Value) -> Value:
        """Return `value`. If it is blank, return `choice` and make a note of that."""
        if value is not None:
            return value
        shown = int(choice) if isinstance(choice, bool) else choice
        self.notes.append(Choice(column, str(shown)))
        return choice

    @contextmanager
    def _blaming(self, column: str | None = None) -> Iterator[None]:
        """Put the row and the column in front of an error. Without `column`, the error's own field decides."""
        try:
            yield
        except EstimateError as error:
            blamed = column or _COLUMN_OF_FIELD.get(error.field or "")
            raise self.cells.error(blamed, error.worded(_AXIS_NAMES)) from None

    def _microbatch(self, degrees: Mapping[str, int], chips: int, global_batch: int | None) -> int | None:
        """Return the sequences that a replica takes at a time, or None if that is to be chosen.

        The cell counts them for a chip instead if the row's framework does, or if the row's numbers say so.
        """
        size = self.cells.decimal("microbatch")
        if size is None:
            return None
        is_per_chip = self._framework_counts_per_chip() or not size.is_integer()
        makes_whole_batch = size * chips == global_batch
        may_be_larger = "tensor" not in degrees or ("context" not in degrees and size * _replica_chips(degrees) < 1)
        if is_per_chip and makes_whole_batch and may_be_larger:
            return None  # It is all of a replica's share, however large a replica turns out to be.
        if makes_whole_batch and degrees.get("pipeline") == 1 and degrees.get("fsdp", 1) > 1:
            is_per_chip = True
        if is_per_chip and _replica_chips(degrees) > 1:
            # A pipeline cuts what its replica is given into a microbatch for each stage.
            size *= _replica_chips(degrees) // degrees.get("pipeline", 1)
            self.notes.append(f"microbatch is read as sequences per chip: {size:g} for a replica")
        if size < 1 or not size.is_integer():
            problem = f"gives a replica {size:g} sequences; make that a whole number above 0"
            raise self.cells.error("microbatch", problem)
        return int(size)

    def _framework_counts_per_chip(self) -> bool:
        framework = (self.cells.text("framework") or "").lower()
        trainers = [trainer_or_missing(name) for name in trainer_names() if name in framework]
        return any(trainer.counts_microbatch_per_chip for trainer in trainers)

    def _zero_stage(self) -> int | None:
        stage = self.cells.count("zero_stage", minimum=0)
        if stage is not None and stage > 3:
            raise self.cells.error("zero_stage", f"there is no stage {stage}; use 0, 1, 2 or 3")
        return stage

    def _degrees_at_zero_stage(self, degrees: dict[str, int], zero_stage: int | None) -> dict[str, int]:
        """Return the degrees as the cost model counts them. Its fsdp axis always shards the weights too."""
        if zero_stage in (None, 3) or degrees.get("fsdp", 1) == 1:
            return degrees
        if zero_stage == 0:
            self.notes.append("zero_stage 0 describes the data axis: the fsdp axis shards everything")
            return degrees
        self.notes.append(f"fsdp at ZeRO stage {zero_stage} keeps whole weights: counted in the data axis")
        merged = {**degrees, "fsdp": 1}
        if "data" in degrees:
            merged["data"] = degrees["data"] * degrees["fsdp"]
        return merged

    def _with_expert_axis(self, degrees: dict[str, int], chips: int) -> dict[str, int]:
        """Megatron counts the experts' chips within dp. MaxText counts them beside it, and they multiply to `chips`."""
        expert = self.cells.count("ep")
        if expert is None:
            return degrees
        if chips % (math.prod(degrees.values()) * expert):
            for axis in ("data", "fsdp"):
                if degrees.get(axis, 1) % expert == 0:
                    return {**degrees, axis: degrees[axis] // expert, "expert": expert}
        return {**degrees, "expert": expert}

    def _dispatch(self, model: Architecture, chip: Chip) -> tuple[Dispatch, float]:
        """Return how tokens reach their experts, and the capacity factor. A cell of 0 says that none is dropped."""
        capacity_factor = self.cells.decimal("capacity_factor")
        if model.experts == 1:
            return "sorted", 1.0
        # Off GPU, experts with a capacity get their tokens by a one-hot product, which only wide experts can repay.
        has_one_hot_dispatch = chip.platform != "gpu"
        usual = CAPACITY_FACTOR if has_one_hot_dispatch and model.expert_width > model.hidden else 0
        capacity_factor = self._or_choose("capacity_factor", capacity_factor, usual)
        if not capacity_factor:
            return "sorted", 1.0
        return "one_hot" if has_one_hot_dispatch else "sorted", capacity_factor

    def _flash_attention(self) -> bool | None:
        text = self.cells.text("flash_attention") or ""
        if re.fullmatch(r"(v|fa)?[234]", text.lower()):  # The cell names a version.
            return True
        return self.cells.flag("flash_attention")

    def _remat(self) -> Remat | None:
        name = self.cells.text("remat")
        if name is None:
            return None
        remat = find_remat(name)
        if remat.name not in REMATS:
            kept = ", ".join(sorted(remat.kept)) or "nothing"
            offloaded = ", ".join(sorted(remat.offloaded)) or "nothing"
            self.notes.append(f"remat {name} is read as: keep {kept}; offload {offloaded}")
        return remat

    def _numerics(self, chip: Chip) -> Numerics:
        text = self._or_choose("precision", self.cells.text("precision"), "bf16")
        precision = _precision_named(text)
        if precision not in DTYPE_BYTES:
            raise unknown("precision", text, [*DTYPE_BYTES, "16bit"])
        peak_tflops(chip, precision)  # This raises if the chip has no such format.
        return Numerics(precision)


def _precision_named(text: str) -> str:
    name = re.sub(r"amp|mixed|[\s_-]", "", text.lower())
    if "int8" in name:
        return "int8"
    if re.search("fp8|float8|e4m3|e5m2", name):
        return "fp8"
    return _PRECISIONS.get(name, name)


def _without_blanks(values: Mapping[str, Value | None]) -> dict[str, Value]:
    return {name: value for name, value in values.items() if value is not None}


def _replica_chips(degrees: Mapping[str, int]) -> int:
    return math.prod(degrees.get(axis, 1) for axis in ("tensor", "context", "pipeline"))


def _with_column_name(note: Note) -> Note:
    if isinstance(note, Choice) and note.name in _AXIS_NAMES:
        return Choice(_AXIS_NAMES[note.name], note.value)
    return note
