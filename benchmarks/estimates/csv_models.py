"""Read the model that a row of a table describes. A known model supplies what the table has no column for."""

import math
from dataclasses import replace
from typing import Any

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.architecture_names import known_name, nearest_names
from benchmarks.cost_model.errors import EstimateError
from benchmarks.cost_model.named_architectures import ARCHITECTURES, NOT_MODELLED
from benchmarks.cost_model.notes import Choice, Note
from benchmarks.estimates.csv_cells import Cells

_COUNTS = ("layers", "hidden", "heads", "kv_heads", "head_dim", "ffn", "vocab")
_EXPERT_COUNTS = ("experts", "experts_per_token")
_FLAGS = ("gated", "tied_embeddings")
MODEL_COLUMNS = ("model", *_COUNTS, *_EXPERT_COUNTS, "expert_ffn", *_FLAGS)

Shape = dict[str, Any]
"""The cells that describe a model, by column. A blank one is None."""


def read_model(cells: Cells) -> tuple[Architecture, list[Note]]:
    """Return the row's model, and a note for each choice that was made."""
    shape = _shape(cells)
    expert_ffn = cells.count("expert_ffn")
    notes: list[Note] = []
    spelling = cells.text("model") or ""
    name = known_name(spelling) or spelling.lower()
    if name not in ARCHITECTURES:
        _require_sizes(cells, shape, name)
        if name in NOT_MODELLED:
            notes.append(f"not modelled: {name}'s {NOT_MODELLED[name]}")
        name = _name_by_sizes(shape) or ""
        if name:
            notes.append(f"the sizes are those of {name}, so its other traits are taken too")
    if name:
        blanks = [column for column, value in shape.items() if value is None]
        if blanks:
            notes.append(f"{', '.join(blanks)} not given: took {name}'s")
        shape = _changes_to(ARCHITECTURES[name], shape)
        notes += _notes_on_changes(name, shape)
    else:
        notes += _fill(shape)
    if expert_ffn:
        shape["expert_ffn"] = expert_ffn
    try:
        model = replace(ARCHITECTURES[name], **shape) if name else Architecture(**shape)
    except EstimateError as error:
        raise cells.error(error.field if error.field in MODEL_COLUMNS else None, error) from None
    return model, notes


def _shape(cells: Cells) -> Shape:
    shape: Shape = {}
    for column in _COUNTS:
        shape[column] = cells.count(column)
    for column in _FLAGS:
        shape[column] = cells.flag(column)
    for column in _EXPERT_COUNTS:
        count = cells.count(column, minimum=0)
        shape[column] = 1 if count == 0 else count  # People write a dense model with 0 experts or with 1.
    return shape


def _require_sizes(cells: Cells, shape: Shape, name: str) -> None:
    """Raise EstimateError if a row with no known model lacks a size that cannot be chosen."""
    for column in ("layers", "hidden"):
        if shape[column] is not None:
            continue
        if name in NOT_MODELLED:
            problem = f"is blank, and {name} is not modelled, as it has {NOT_MODELLED[name]}"
            raise cells.error(column, f"{problem}; give the nearest sizes")
        about_the_name = f", and {name!r} is not a known model" if name else ""
        examples = ", ".join(nearest_names(name)) or "llama3-70b"
        raise cells.error(column, f"is blank{about_the_name}; give it, or a model such as {examples}")


def _name_by_sizes(shape: Shape) -> str | None:
    """Return the name of a model that has these sizes and more than the columns can say. Tables spell names freely."""
    for name, known in ARCHITECTURES.items():
        sizes = (shape["layers"], shape["hidden"], shape["heads"], shape["experts"] or 1)
        if sizes != (known.layers, known.hidden, known.heads, known.experts):
            continue
        # A vocabulary is often padded a little.
        has_its_vocab = math.isclose(shape["vocab"] or 0, known.vocab, rel_tol=0.01)
        has_its_mlp = shape["ffn"] in (None, *_widths_of(known))
        if has_its_vocab and has_its_mlp and _has_traits_without_a_column(known):
            return name
    return None


def _has_traits_without_a_column(model: Architecture) -> bool:
    columns = {column: getattr(model, column) for column in (*_COUNTS, *_EXPERT_COUNTS, *_FLAGS)}
    return model != Architecture(**columns)


def _changes_to(known: Architecture, shape: Shape) -> Shape:
    """Return the fields of a known model that the row sets."""
    changes = {column: value for column, value in shape.items() if value is not None}
    if known.latent:
        # Latent attention has several widths and no KV heads of its own, so tables fill these columns in many ways.
        changes.pop("head_dim", None)
        changes["kv_heads"] = changes.get("heads", known.heads)
    if known.expert_ffn and "ffn" in changes:
        # A table has one column for a model with several widths. It may hold any of them, and another is the experts'.
        width = changes.pop("ffn")
        if width not in _widths_of(known):
            changes["expert_ffn"] = width
    return changes


def _widths_of(model: Architecture) -> tuple[int, ...]:
    """Return the widths that people give for the model's MLP: the dense one, one expert's, and a token's experts'."""
    if not model.expert_ffn:
        return (model.ffn,)
    return model.ffn, model.expert_ffn, model.experts_per_token * model.expert_ffn


def _notes_on_changes(name: str, changes: Shape) -> list[Note]:
    """A row that changes a named model may be a slip, so the output says what it changed."""
    differences = []
    for field, value in changes.items():
        usual = getattr(ARCHITECTURES[name], field)
        if value != usual:
            differences.append(f"{field} from {int(usual)} to {int(value)}")
    return [f"the row changes {name}'s {', '.join(differences)}"] if differences else []


def _fill(shape: Shape) -> list[Note]:
    """Fill the blanks with GPT's proportions, or with Llama's if the MLP is gated. Return a note for each."""
    notes: list[Note] = []

    def choose(column: str, choice: int) -> None:
        if shape[column] is None:
            shape[column] = choice
            notes.append(Choice(column, str(int(choice))))

    hidden = shape["hidden"]
    kv_heads = shape["kv_heads"] or 1
    head_dim = shape["head_dim"] or 128
    choose("heads", kv_heads * max(1, hidden // head_dim // kv_heads))
    choose("kv_heads", shape["heads"])
    choose("head_dim", max(1, hidden // shape["heads"]))
    choose("gated", shape["ffn"] not in (None, 4 * hidden))
    if shape["gated"]:
        choose("ffn", math.ceil(8 * hidden / 3 / 256) * 256)
        choose("vocab", 32000)
    else:
        choose("ffn", 4 * hidden)
        choose("vocab", 50304)
    choose("tied_embeddings", not shape["gated"])
    experts_per_token = shape["experts_per_token"] or 1
    choose("experts", 4 * experts_per_token if experts_per_token > 1 else 1)
    choose("experts_per_token", min(2, shape["experts"]))
    return notes
