"""Print estimates as tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields

from benchmarks.cost_model import StepTime
from benchmarks.cost_model.notes import Choice, Note
from benchmarks.cost_model.training import AXES
from benchmarks.estimates.record import Estimated
from benchmarks.reports.terminal import print_lines, print_table
from benchmarks.text import figure

Cell = Callable[[Estimated], object]
Columns = Mapping[str, Cell]

_MOST_NOTES = 40
_MOST_NAMES_IN_A_NOTE = 3
_TEXT_COLUMNS = {"layout", "remat"}


def print_estimates(rows: Sequence[Estimated], notes: Sequence[str] = (), first_header: str = "variant") -> None:
    """Print a table each for time, its parts, memory, the model and the budget, and then the notes."""
    time_parts = {part.name.replace("_", "\n"): _time_part(part.name) for part in fields(StepTime)}
    tables = {
        "Step time": _TIME,
        "Expected seconds of a step, by part": time_parts,
        "Memory, GiB a chip": _MEMORY,
        "Model and layout": _MODEL,
    }
    if any(row.budget for row in rows):
        tables["For the token budget"] = _BUDGET
    for title, columns in tables.items():
        _print_rows(title, first_header, columns, rows)
    print_lines(f"Note: {note}" for note in (*notes, *_notes_of_rows(rows)))
    print_lines(["These are estimates, not measurements. The range holds most published runs."])


def print_ranking(name: str, rows: Sequence[Estimated]) -> None:
    """Print the fastest layouts of the variant called `name`."""
    columns: Columns = {
        **{header: _TIME[header] for header in ("expected (s)", "range (s)", "ideal (s)", "MFU")},
        "GiB\na chip": _MEMORY["total"],
        "microbatch": lambda row: row.layout.microbatch,
        "virtual\nstages": lambda row: row.layout.virtual_stages if row.layout.pipeline > 1 else None,
        "ZeRO": lambda row: row.layout.zero_stage or None,
        "remat": _MODEL["remat"],
        "days": _BUDGET["days"],
        "cost": _BUDGET["cost"],
    }
    title = f"{name}: the fastest layouts that fit {rows[0].chips:,} {rows[0].chip} chips, on paper"
    _print_rows(title, "layout", columns, rows)


def _print_rows(title: str, first_header: str, columns: Columns, rows: Sequence[Estimated]) -> None:
    cells = []
    for row in rows:
        cells.append([row.name, *(cell(row) for cell in columns.values())])
    print_lines([title])
    print_table([first_header, *columns], cells, columns.keys() - _TEXT_COLUMNS)
    print_lines([""])


def _notes_of_rows(rows: Sequence[Estimated]) -> list[str]:
    """Return a line for each group of rows that have the same notes."""
    names_by_note: dict[Note, list[str]] = {}
    for row in rows:
        for note in row.typed_notes:
            names_by_note.setdefault(note, []).append(row.name)
    notes_by_prefix: dict[str, list[Note]] = {}
    for note, names in names_by_note.items():
        prefix = "" if len(names) == len(rows) else f"{_some_names(names)}: "
        notes_by_prefix.setdefault(prefix, []).append(note)
    lines = [f"{prefix}{_joined(notes)}." for prefix, notes in notes_by_prefix.items()]
    if len(lines) > _MOST_NOTES:
        return [*lines[:_MOST_NOTES], "--json has the rest of the notes."]
    return lines


def _some_names(names: Sequence[str]) -> str:
    text = "; ".join(names[:_MOST_NAMES_IN_A_NOTE])
    if len(names) > _MOST_NAMES_IN_A_NOTE:
        text += f" and {len(names) - _MOST_NAMES_IN_A_NOTE} more"
    return text


def _joined(notes: Sequence[Note]) -> str:
    """Return the notes as one line. All the choices come first, in one list."""
    choices = [f"{note.name} {note.value}" for note in notes if isinstance(note, Choice)]
    parts = [note for note in notes if isinstance(note, str)]
    if choices:
        parts.insert(0, f"not given, so chosen: {', '.join(choices)}")
    return "; ".join(parts)


def _time_part(name: str) -> Cell:
    return lambda row: figure(getattr(row.step_time_parts_s, name) or None, 3)


def _memory(part: str) -> Cell:
    return lambda row: figure(row.memory_parts_gib[part] or None, 3)


def _size(number: float) -> str:
    for unit, size in (("T", 1e12), ("B", 1e9), ("M", 1e6)):
        if number >= size:
            return f"{number / size:,.1f}{unit}"
    return f"{number / 1e3:,.1f}K"


def _layout(row: Estimated) -> str:
    degrees = {axis: getattr(row.layout, axis) for axis in AXES}
    text = " x ".join(f"{axis} {degree}" for axis, degree in degrees.items() if degree > 1) or "one chip"
    if row.layout.zero_stage:
        text += f", ZeRO {row.layout.zero_stage}"
    return text


def _range(row: Estimated, per_second: float = 1) -> str:
    return " to ".join(str(figure(seconds * per_second, 3)) for seconds in row.step_time_range_s)


_TIME: Columns = {
    "chips": lambda row: f"{row.chips:,} {row.chip}",
    "expected (s)": lambda row: figure(row.step_time_s, 3),
    "range (s)": _range,
    "ideal (s)": lambda row: figure(row.ideal_step_time_s, 3),
    "at your\nefficiencies (s)": lambda row: figure(row.own_step_time_s, 3),
    "MFU": lambda row: f"{row.mfu:.1%}",
    "tokens/s\n/chip": lambda row: figure(row.tokens_per_s_per_chip, 3),
}
_MEMORY: Columns = {
    **{part: _memory(part) for part in ("weights", "gradients", "optimizer", "activations", "temporaries")},
    "total": lambda row: figure(row.memory_gib, 3),
    "of": lambda row: figure(row.memory_capacity_gib, 3),
    "fits": lambda row: "yes" if row.fits else "NO",
    "on the\nhost": _memory("host"),
}
_MODEL: Columns = {
    "parameters": lambda row: _size(row.parameters),
    "active": lambda row: _size(row.active_parameters) if row.active_parameters < row.parameters else None,
    "FLOPs\na step": lambda row: f"{row.flops_per_step:.2e}",
    "batch": lambda row: f"{row.global_batch} x {row.seq_len}",
    "micro-\nbatch": lambda row: row.layout.microbatch,
    "remat": lambda row: row.remat,
    "layout": _layout,
}
_BUDGET: Columns = {
    "tokens": lambda row: row.tokens and _size(row.tokens),
    "days": lambda row: row.budget and figure(row.budget.days, 3),
    "range (days)": lambda row: row.budget and _range(row, row.budget.days / row.step_time_s),
    "chip-hours": lambda row: row.budget and figure(row.budget.chip_hours, 3),
    "cost": lambda row: row.budget and figure(row.budget.cost, 3),
    "ideal\ndays": lambda row: row.ideal_budget and figure(row.ideal_budget.days, 3),
    "ideal\nchip-hours": lambda row: row.ideal_budget and figure(row.ideal_budget.chip_hours, 3),
    "ideal\ncost": lambda row: row.ideal_budget and figure(row.ideal_budget.cost, 3),
}
