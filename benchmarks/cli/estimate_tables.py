"""Estimates as text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields

from benchmarks.cost_model import StepTime
from benchmarks.cost_model.training import AXES
from benchmarks.estimates.record import Estimated
from benchmarks.reports.terminal import print_lines, print_table
from benchmarks.text import figure

Columns = Mapping[str, Callable[[Estimated], object]]

_MOST_NOTES = 40


def print_estimates(rows: Sequence[Estimated], notes: Sequence[str] = (), first_header: str = "variant") -> None:
    tables = {
        "Step time": _TIME,
        "Expected seconds of a step, by part": {it.name.replace("_", "\n"): _part(it.name) for it in fields(StepTime)},
        "Memory, GiB a chip": _MEMORY,
        "Model and layout": _MODEL,
        **({"For the token budget": _BUDGET} if any(it.budget for it in rows) else {}),
    }
    for title, columns in tables.items():
        print_lines([title])
        cells = ([it.name, *(cell(it) for cell in columns.values())] for it in rows)
        print_table([first_header, *columns], cells, columns.keys() - {"layout", "remat"})
        print_lines([""])
    print_lines(f"Note: {note}" for note in (*notes, *_notes(rows)))
    print_lines(["These are estimates, not measurements. The range holds about four published runs in five."])


def print_ranking(name: str, rows: Sequence[Estimated]) -> None:
    columns = {
        **{header: _TIME[header] for header in ("expected (s)", "range (s)", "ideal (s)", "MFU")},
        "GiB\na chip": _MEMORY["total"],
        "microbatch": lambda it: it.layout.microbatch,
        "virtual\nstages": lambda it: it.layout.virtual_stages if it.layout.pipeline > 1 else None,
        "ZeRO": lambda it: it.layout.zero_stage or None,
        "remat": _MODEL["remat"],
        **{header: _BUDGET[header] for header in ("days", "cost")},
    }
    print_lines([f"{name}: the fastest layouts that fit {rows[0].chips:,} {rows[0].chip} chips, on paper"])
    cells = ([it.name, *(cell(it) for cell in columns.values())] for it in rows)
    print_table(["layout", *columns], cells, columns.keys() - {"remat"})
    print_lines([""])


def _notes(rows: Sequence[Estimated]) -> Iterator[str]:
    whose: dict[str, list[str]] = {}
    for row in rows:
        for note in row.notes:
            whose.setdefault(note, []).append(row.name)
    by_rows: dict[str, list[str]] = {}
    for note, names in whose.items():
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        by_rows.setdefault("" if len(names) == len(rows) else f"{'; '.join(names[:3])}{more}: ", []).append(note)
    for prefix, notes in list(by_rows.items())[:_MOST_NOTES]:
        yield f"{prefix}{_with_choices_joined(notes)}."
    if len(by_rows) > _MOST_NOTES:
        yield "--json has the rest of the notes."


def _with_choices_joined(notes: Sequence[str]) -> str:
    marker = " not given: chose "
    chosen = ", ".join(note.replace(marker, " ") for note in notes if marker in note)
    return "; ".join([*([f"not given, so chosen: {chosen}"] if chosen else []), *(n for n in notes if marker not in n)])


def _part(name: str) -> Callable[[Estimated], object]:
    return lambda it: figure(getattr(it.step_time_parts_s, name) or None, 3)


def _memory(part: str) -> Callable[[Estimated], object]:
    return lambda it: figure(it.memory_parts_gib[part] or None, 3)


def _size(number: float) -> str:
    unit, size = next((it for it in (("T", 1e12), ("B", 1e9), ("M", 1e6)) if number >= it[1]), ("K", 1e3))
    return f"{number / size:,.1f}{unit}"


def _layout(row: Estimated) -> str:
    layout = row.layout
    degrees = " x ".join(f"{axis} {getattr(layout, axis)}" for axis in AXES if getattr(layout, axis) > 1) or "one chip"
    return f"{degrees}, ZeRO {layout.zero_stage}" if layout.zero_stage else degrees


def _range(row: Estimated, per_second: float = 1) -> str:
    return " to ".join(str(figure(seconds * per_second, 3)) for seconds in row.step_time_range_s)


_TIME: Columns = {
    "chips": lambda it: f"{it.chips:,} {it.chip}",
    "expected (s)": lambda it: figure(it.step_time_s, 3),
    "range (s)": _range,
    "ideal (s)": lambda it: figure(it.ideal_step_time_s, 3),
    "at your\nefficiencies (s)": lambda it: figure(it.own_step_time_s, 3),
    "MFU": lambda it: f"{it.mfu:.1%}",
    "tokens/s\n/chip": lambda it: figure(it.tokens_per_s_per_chip, 3),
}
_MEMORY: Columns = {
    **{part: _memory(part) for part in ("weights", "gradients", "optimizer", "activations", "temporaries")},
    "total": lambda it: figure(it.memory_gib, 3),
    "of": lambda it: figure(it.memory_capacity_gib, 3),
    "fits": lambda it: "yes" if it.fits else "NO",
    "on the\nhost": _memory("host"),
}
_MODEL: Columns = {
    "parameters": lambda it: _size(it.parameters),
    "active": lambda it: _size(it.active_parameters) if it.active_parameters < it.parameters else None,
    "FLOPs\na step": lambda it: f"{it.flops_per_step:.2e}",
    "batch": lambda it: f"{it.global_batch} x {it.seq_len}",
    "micro-\nbatch": lambda it: it.layout.microbatch,
    "remat": lambda it: it.remat,
    "layout": _layout,
}
_BUDGET: Columns = {
    "tokens": lambda it: it.tokens and _size(it.tokens),
    "days": lambda it: it.budget and figure(it.budget.days, 3),
    "range (days)": lambda it: it.budget and _range(it, it.budget.days / it.step_time_s),
    "chip-hours": lambda it: it.budget and figure(it.budget.chip_hours, 3),
    "cost": lambda it: it.budget and figure(it.budget.cost, 3),
    "ideal\ndays": lambda it: it.ideal_budget and figure(it.ideal_budget.days, 3),
    "ideal\nchip-hours": lambda it: it.ideal_budget and figure(it.ideal_budget.chip_hours, 3),
    "ideal\ncost": lambda it: it.ideal_budget and figure(it.ideal_budget.cost, 3),
}
