"""Find the training step among a side's HLO dumps, and say how two sides' programs differ."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.errors import InputError
from benchmarks.explaining.files import bytes_of
from benchmarks.explaining.result import CollectiveChange, Count, ProgramChange
from benchmarks.explaining.sides import Side
from benchmarks.profiles.hlo_text import NotHloError, parse_hlo
from benchmarks.profiles.programs import Collectives, ProgramFacts, facts_of, memory_in
from benchmarks.store.addresses import File

DUMP_GLOB = "**/*after_optimizations*.txt"
_DUMP = re.compile(
    r"(?P<stem>.*module_\d+\.(?P<program>[^./]+)[^/]*after_optimizations)(?P<early>_before_buffer_assignment)?\.txt"
)
_MEMORY_REPORT = "-memory-usage-report.txt"


class _Dump(NamedTuple):
    file: File
    program: str
    memory_report: File | None


class _Program(NamedTuple):
    facts: ProgramFacts
    memory: dict[str, int]
    uri: str


def dumps_among(files: Sequence[File]) -> list[File]:
    """Return the optimised programs and their memory reports, or nothing if there is no program."""
    programs = [file for file in files if _DUMP.fullmatch(file.uri)]
    reports = [file for file in files if file.uri.endswith(_MEMORY_REPORT)]
    return programs + reports if programs else []


def program_change(side: Side, baseline: Side, step_program: str) -> ProgramChange:
    """Compare two sides that have dumps. `step_program` is a regular expression for the name of the training step."""
    ours = _read(_step_among(side.dumps[0], side.program, step_program))
    theirs = _read(_step_among(baseline.dumps[0], baseline.program or ours.facts.name, step_program))
    differs = ours.facts.digest != theirs.facts.digest
    memory = [
        Count(name=space, baseline=theirs.memory.get(space, 0), variant=ours.memory.get(space, 0))
        for space in theirs.memory | ours.memory
    ]
    if not (ours.memory and theirs.memory):
        memory = []
    notes = []
    if differs:
        notes += [*_unsteady_note(side, ours), *_unsteady_note(baseline, theirs)]
    if differs and (ours.facts.has_uncounted_loops or theirs.facts.has_uncounted_loops):
        notes.append("The dump does not say how often some loops run, so the ops within them count once.")
    change = ProgramChange(
        name=ours.facts.name,
        differs=differs,
        answer="",
        collectives=list(_collective_changes(ours.facts, theirs.facts)),
        fusions=Count(name="fusions", baseline=theirs.facts.fusions, variant=ours.facts.fusions),
        matmuls=Count(name="matmuls", baseline=theirs.facts.matmuls, variant=ours.facts.matmuls),
        recomputed_ops=Count(
            name="recomputed ops", baseline=theirs.facts.recomputed_ops, variant=ours.facts.recomputed_ops
        ),
        peak_memory_bytes=memory[0] if memory else None,
        other_memory_bytes=memory[1:],
        notes=notes,
        files=(theirs.uri, ours.uri),
    )
    return change.model_copy(update={"answer": _sentence(change, side.name, baseline.name, theirs.facts.name)})


def _step_among(files: Sequence[File], profiled_program: str | None, step_program: str) -> _Dump:
    """Prefer the program that the profile shows, then one named like a training step, and then the largest."""
    by_uri = {file.uri: file for file in files}
    dumps: dict[str, _Dump] = {}
    for file in files:
        name = _DUMP.fullmatch(file.uri)
        # On a TPU the later of the two files takes more than one form for the same program.
        if name and (name["early"] or name["stem"] not in dumps):
            dumps[name["stem"]] = _Dump(file, name["program"], by_uri.get(name["stem"] + _MEMORY_REPORT))

    def rank(dump: _Dump) -> tuple[bool, bool, int]:
        return dump.program == profiled_program, bool(re.search(step_program, dump.program)), dump.file.size

    return max(dumps.values(), key=rank)


def _read(dump: _Dump) -> _Program:
    try:
        module = parse_hlo(bytes_of(dump.file).decode(errors="replace"))
    except NotHloError:
        raise InputError(f"{dump.file.uri} is cut short, or is no HLO.") from None
    report = bytes_of(dump.memory_report).decode(errors="replace") if dump.memory_report else ""
    return _Program(facts_of(module), memory_in(report), dump.file.uri)


def _unsteady_note(side: Side, first: _Program) -> Iterator[str]:
    """A compiler that tunes its kernels by timing them gives another program each time."""
    if len(side.dumps) < 2:
        return
    try:
        last = _read(_step_among(side.dumps[-1], first.facts.name, first.facts.name))
    except InputError:
        return
    if last.facts.digest != first.facts.digest:
        yield f"Two trials of {side.name} have different HLO too, so the flags need not be the reason."


def _collective_changes(ours: ProgramFacts, theirs: ProgramFacts) -> Iterator[CollectiveChange]:
    for kind in sorted(ours.collectives.keys() | theirs.collectives.keys()):
        after = ours.collectives.get(kind, Collectives())
        before = theirs.collectives.get(kind, Collectives())
        yield CollectiveChange(
            kind=kind,
            count=Count(name=kind, baseline=before.count, variant=after.count),
            bytes=Count(name=f"{kind} bytes", baseline=before.bytes, variant=after.bytes),
            asynchronous=Count(name=f"asynchronous {kind}", baseline=before.asynchronous, variant=after.asynchronous),
        )


def _sentence(change: ProgramChange, name: str, baseline: str, baseline_program: str) -> str:
    program = change.name if change.name == baseline_program else f"{change.name} and {baseline_program}"
    if not change.differs:
        return (
            f"{name} and {baseline} have the same optimised HLO for {program}. That does not show that they run alike: "
            "a flag can act later, when code is generated or run."
        )
    counts = {
        "collectives": [count for each in change.collectives for count in (each.count, each.bytes)],
        "which collectives are asynchronous": [each.asynchronous for each in change.collectives],
        "fusions": [change.fusions],
        "matmuls": [change.matmuls],
        "recomputation": [change.recomputed_ops],
        "peak memory": filter(None, [change.peak_memory_bytes, *change.other_memory_bytes]),
    }
    moved = [what for what, figures in counts.items() if any(each.baseline != each.variant for each in figures)]
    how = f"in {', '.join(moved)}" if moved else "in shapes, layouts or order, and in none of the counts"
    return f"The optimised HLO of {program} differs between {name} and {baseline}, {how}."
