"""Trainings from a table, one to a row. Only the input columns are read, so no measurement can reach an estimate."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.errors import EstimateError, unknown
from benchmarks.cost_model.hardware import find_chip, peak_tflops
from benchmarks.cost_model.named_architectures import ARCHITECTURES
from benchmarks.cost_model.remat import REMATS, Remat, find_remat
from benchmarks.cost_model.sketch import Sketch, complete
from benchmarks.cost_model.training import DTYPE_BYTES, Numerics, Training
from benchmarks.estimates.csv_cells import Cells, read_cells
from runner.hardware.chips import Chip

_SHAPE_COUNTS = ("layers", "hidden", "heads", "kv_heads", "head_dim", "ffn", "vocab", "experts", "experts_per_token")
_SHAPE_FLAGS = ("gated", "tied_embeddings")
_DEGREES = {"tp": "tensor", "pp": "pipeline", "dp": "data", "fsdp": "fsdp", "cp": "context"}
INPUT_COLUMNS = (
    *("id", "framework", "model", *_SHAPE_COUNTS, *_SHAPE_FLAGS, "seq_len", "global_batch", "chip", "chips", "slices"),
    *(*_DEGREES, "virtual_stages", "zero_stage", "sequence_parallel", "remat", "microbatch", "precision"),
    "flash_attention",
)
_PRECISIONS = {
    "16bit": "bf16",
    "bfloat16": "bf16",
    "float16": "fp16",
    "half": "fp16",
    "float32": "fp32",
    "32bit": "fp32",
    "8bit": "fp8",
}
# The table has no column for it, and this is the customary value.
CAPACITY_FACTOR = 1.25

T = TypeVar("T")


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
    """One error lists all the rows that are wrong."""
    rows = read_rows(text)
    if errors := [row.error for row in rows if isinstance(row, BadRow)]:
        raise EstimateError("\n".join(errors))
    return [row for row in rows if isinstance(row, Row)]


class _RowReader:
    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.notes: list[str] = []

    def training(self) -> Training:
        cells = self.cells
        model = self._architecture()
        chip = self._blaming("chip", lambda: find_chip(cells.text("chip") or ""))
        degrees: dict[str, Any] = {axis: cells.count(column) for column, axis in _DEGREES.items()}
        if cells.count("chips") is None and not any(degrees.values()):
            raise cells.error("chips", "is blank, as are all the degrees; give the number of chips")
        chips = self._or("chips", cells.count("chips"), math.prod(degree or 1 for degree in degrees.values()))
        global_batch = self._or("global_batch", cells.count("global_batch"), None)
        microbatch = self._microbatch(degrees, chips, global_batch)
        if global_batch is None:
            global_batch = microbatch * chips // _replica_chips(degrees) if microbatch else chips
            self.notes.append(f"global_batch not given: chose {global_batch}")

        zero_stage = cells.count("zero_stage", minimum=0)
        if zero_stage is not None and zero_stage > 3:
            raise cells.error("zero_stage", f"there is no stage {zero_stage}; use 0, 1, 2 or 3")
        if zero_stage is not None and zero_stage < 3 and (degrees["fsdp"] or 1) > 1:
            if zero_stage:
                self.notes.append(f"fsdp at ZeRO stage {zero_stage} keeps whole weights: counted in the data axis")
                degrees |= {"data": degrees["data"] and degrees["data"] * degrees["fsdp"], "fsdp": 1}
            else:
                self.notes.append("zero_stage 0 describes the data axis: the fsdp axis shards everything")
        if model.experts > 1:
            self.notes.append(f"capacity factor not given: chose {CAPACITY_FACTOR}")
        settings: dict[str, Any] = {
            "seq_len": self._or("seq_len", cells.count("seq_len"), 2048),
            "slices": self._or("slices", cells.count("slices"), 1),
            "virtual_stages": cells.count("virtual_stages"),
            "sequence_parallel": cells.flag("sequence_parallel"),
            "remat": self._blaming("remat", self._remat),
            "numerics": self._blaming("precision", lambda: self._numerics(chip)),
            "flash_attention": self._or("flash_attention", self._flash_attention(), True),
            "microbatch": microbatch,
            "zero_stage": zero_stage,
            "capacity_factor": CAPACITY_FACTOR if model.experts > 1 else 1.0,
        }
        training = self._blaming(
            None, lambda: complete(Sketch(model, chip, chips, global_batch, **degrees, **settings))
        )
        return replace(training, notes=(*self.notes, *map(_in_column_names, training.notes)))

    def _or(self, column: str, value: T | None, choice: T) -> T:
        if value is None and choice is not None:
            self.notes.append(f"{column} not given: chose {int(choice) if isinstance(choice, bool) else choice}")
        return choice if value is None else value

    def _blaming(self, column: str | None, read: Callable[[], T]) -> T:
        """Without a column, blames the first that the error mentions."""
        try:
            return read()
        except EstimateError as error:
            problem = str(error) if column else _in_column_names(str(error))
            words = re.findall(r"\w+", problem.partition("cannot be split by")[2] or problem)
            raise self.cells.error(column or next((w for w in words if w in INPUT_COLUMNS), None), problem) from None

    def _architecture(self) -> Architecture:
        cells = self.cells
        shape: dict[str, Any] = {column: cells.count(column) for column in _SHAPE_COUNTS[:-2]}
        shape |= {column: cells.flag(column) for column in _SHAPE_FLAGS}
        for column in _SHAPE_COUNTS[-2:]:  # a dense model is written with 0 experts as often as with 1
            shape[column] = None if (count := cells.count(column, minimum=0)) is None else max(1, count)
        name = (cells.text("model") or "").lower()
        if None in shape.values() and name in ARCHITECTURES:
            blank = [column for column, value in shape.items() if value is None]
            self.notes.append(f"{', '.join(blank)} not given: took {name}'s")
            given = {column: value for column, value in shape.items() if value is not None}
            return self._blaming(None, lambda: replace(ARCHITECTURES[name], **given))
        for column in ("layers", "hidden"):
            if shape[column] is None:
                raise cells.error(column, f"is blank; give it, or a model from {', '.join(ARCHITECTURES)}")

        def choose(column: str, choice: int) -> None:
            shape[column] = self._or(column, shape[column], choice)

        hidden = shape["hidden"]
        kv_heads = shape["kv_heads"] or 1
        choose("heads", kv_heads * max(1, hidden // (shape["head_dim"] or 128) // kv_heads))
        choose("kv_heads", shape["heads"])
        choose("head_dim", max(1, hidden // shape["heads"]))
        choose("gated", shape["ffn"] not in (None, 4 * hidden))
        choose("ffn", math.ceil(8 * hidden / 3 / 256) * 256 if shape["gated"] else 4 * hidden)
        choose("vocab", 32000 if shape["gated"] else 50304)
        choose("tied_embeddings", not shape["gated"])
        choose("experts", 4 * shape["experts_per_token"] if (shape["experts_per_token"] or 1) > 1 else 1)
        choose("experts_per_token", min(2, shape["experts"]))
        return self._blaming(None, lambda: Architecture(**shape))

    def _microbatch(self, degrees: dict[str, Any], chips: int, global_batch: int | None) -> int | None:
        """In sequences for a replica. MaxText counts them for a chip, as does a row whose numbers say so."""
        if (size := self.cells.decimal("microbatch")) is None:
            return None
        whole_batch = size * chips == global_batch and degrees["pipeline"] == 1 and (degrees["fsdp"] or 1) > 1
        maxtext = "maxtext" in (self.cells.text("framework") or "").lower()
        if (maxtext or not size.is_integer()) and degrees["tensor"] is None and size * chips == global_batch:
            return None  # it is all of a replica's share, however large a replica turns out to be
        if (maxtext or whole_batch or not size.is_integer()) and _replica_chips(degrees) > 1:
            # A pipeline cuts what its replica is given into a microbatch for each stage.
            size *= _replica_chips(degrees) // (degrees["pipeline"] or 1)
            self.notes.append(f"microbatch is read as sequences per chip: {size:g} for a replica")
        if size < 1 or not size.is_integer():
            raise self.cells.error(
                "microbatch", f"gives a replica {size:g} sequences; make that a whole number above 0"
            )
        return int(size)

    def _flash_attention(self) -> bool | None:
        is_version = re.fullmatch(r"(v|fa)?[234]", (self.cells.text("flash_attention") or "").lower())
        return True if is_version else self.cells.flag("flash_attention")

    def _remat(self) -> Remat | None:
        if (name := self.cells.text("remat")) is None:
            return None
        remat = find_remat(name)
        if remat.name not in REMATS:
            kept, offloaded = (", ".join(sorted(tensors)) or "nothing" for tensors in (remat.kept, remat.offloaded))
            self.notes.append(f"remat {name} is read as: keep {kept}; offload {offloaded}")
        return remat

    def _numerics(self, chip: Chip) -> Numerics:
        text = self._or("precision", self.cells.text("precision"), "bf16")
        name = re.sub(r"amp|mixed|[\s_-]", "", text.lower())
        eight_bits = "int8" if "int8" in name else "fp8" if re.search("fp8|float8|e4m3|e5m2", name) else name
        precision = _PRECISIONS.get(name, eight_bits)
        if precision not in DTYPE_BYTES:
            raise unknown("precision", text, [*DTYPE_BYTES, "16bit"])
        peak_tflops(chip, precision)
        return Numerics(precision)


def _replica_chips(degrees: dict[str, Any]) -> int:
    return math.prod(degrees[axis] or 1 for axis in ("tensor", "context", "pipeline"))


def _in_column_names(message: str) -> str:
    for column, axis in _DEGREES.items():
        message = re.sub(rf"\b{axis}(?= (=|\d|x |not given))", column, message)
    return message.replace(" x expert =", " =")
