"""Say how two sides' compiled programs differ."""

import contextlib
from collections.abc import Iterator, Sequence

from benchmarks.errors import InputError
from benchmarks.explaining.dumps import DumpedProgram, dumps_in, module_in, read_dump, step_among
from benchmarks.explaining.result import CollectiveChange, Count, ProgramChange
from benchmarks.explaining.sides import Side
from benchmarks.profiles.programs import Collectives, ProgramFacts
from benchmarks.store.addresses import File

_MOST_NAMES = 3


def program_change(side: Side, baseline: Side, step_program: str) -> ProgramChange:
    """Compare two sides that have dumps. `step_program` is a regular expression for the name of the training step."""
    ours = read_dump(step_among(side.dumps[0], side.program, step_program))
    theirs = read_dump(step_among(baseline.dumps[0], baseline.program or ours.facts.name, step_program))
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
        other_programs=_other_programs_that_differ(side.dumps[0], baseline.dumps[0], {ours.uri, theirs.uri}),
        notes=notes,
        files=(theirs.uri, ours.uri),
    )
    return change.model_copy(update={"answer": _sentence(change, side.name, baseline.name, theirs.facts.name)})


def _other_programs_that_differ(files: Sequence[File], baseline_files: Sequence[File], steps: set[str]) -> list[str]:
    """`steps` has the addresses of the dumps that are compared already."""
    sides: list[dict[tuple[str, str], int]] = []
    for side_files in (files, baseline_files):
        sizes = {}
        for dump in dumps_in(side_files):
            if dump.file.uri not in steps:
                with contextlib.suppress(InputError):
                    sizes[dump.program, module_in(dump.file).digest] = dump.file.size
        sides.append(sizes)
    all_sizes = sides[0] | sides[1]
    on_one_side = sorted(sides[0].keys() ^ sides[1].keys(), key=lambda key: (-all_sizes[key], key))
    return list(dict.fromkeys(program for program, _ in on_one_side))


def _unsteady_note(side: Side, first: DumpedProgram) -> Iterator[str]:
    """A compiler that tunes its kernels by timing them gives another program each time."""
    if len(side.dumps) < 2:
        return
    try:
        last = read_dump(step_among(side.dumps[-1], first.facts.name, first.facts.name))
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
    others = ", ".join(change.other_programs[:_MOST_NAMES])
    if len(change.other_programs) > _MOST_NAMES:
        others += f" and {len(change.other_programs) - _MOST_NAMES} more"
    if others and not change.differs:
        return f"{name} and {baseline} have the same optimised HLO for {program}, but other dumps differ: {others}."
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
    how = "though only in details such as shapes, layouts or order"
    if moved:
        how = f"in {', '.join(moved)}"
    sentence = f"The optimised HLO of {program} differs between {name} and {baseline}, {how}."
    return f"{sentence} Other dumps differ too: {others}." if others else sentence
