"""This module chooses the blocks of `why`, for the terminal, for its own page and for a run's report."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from benchmarks.explaining.result import Change, Explanation, SideProfile, WhyResult
from benchmarks.explaining.wording import split_sentence, unit_of
from benchmarks.reports import why_charts
from benchmarks.reports.blocks import Block, Chart, Code, Heading, Note, Notes, Report, Section
from benchmarks.reports.sentences import verdict_sentence
from benchmarks.reports.why_tables import categories_table, changes_table, flags_table, program_table, shares_table
from benchmarks.text import counted
from benchmarks.verdicts.caveats import Caveat

_MOST_IN_FULL = 4
_MOST_MOVERS = 5
_MOST_SHARES = 8
_WAITING = ("input", "idle")


def why_blocks(result: WhyResult, is_in_a_report: bool = False) -> Iterator[Block]:
    """Yield all that `why` says. The first block is the answer."""
    for explanation in result.variants[:_MOST_IN_FULL]:
        yield Heading(explanation.answer)
        yield from _explanation_blocks(explanation, is_in_a_report)
    others = result.variants[_MOST_IN_FULL:]
    if others:
        yield Heading(f"And {counted(len(others), 'more variant')}, which `why --variant NAME` gives in full.")
        yield Notes.of(explanation.answer for explanation in others)
    if not any(explanation.parts for explanation in result.variants):
        for side in result.sides[:_MOST_IN_FULL]:
            yield Heading(result.answer if side is result.sides[0] and not result.variants else split_sentence(side))
            yield from _side_blocks(side, has_categories=result.run is None)
    if not result.variants:
        yield Notes.of(_caveat_lines(result.caveats))
    yield Notes.of(result.notes)
    yield from _xprof_blocks(result.sides)


def why_report(result: WhyResult) -> Report:
    """Return a report that holds nothing else."""
    _, *blocks = why_blocks(result)
    facts = {}
    for side in result.sides[:_MOST_IN_FULL]:
        facts[side.name] = _amounts(side)
    return Report("why", result.run or "", True, result.answer, [], [], facts, [Section("Why", blocks)])


def _explanation_blocks(explanation: Explanation, is_in_a_report: bool) -> Iterator[Block]:
    lines = list(_caveat_lines(explanation.caveats))
    if explanation.comparison and not is_in_a_report:
        lines.insert(0, f"Verdict: {verdict_sentence(explanation.name, explanation.comparison)}")
    if explanation.verdict in ("slower", "faster") and explanation.parts and not explanation.part:
        lines.append("More repeats, or more profiled steps, would narrow the intervals.")
    yield Notes.of(lines)
    if explanation.parts:
        yield from _step_blocks(explanation)
    program = explanation.program
    if program:
        answer = [program.answer] if explanation.parts else []
        yield Notes.of([*answer, *program.notes])
        memory = program.peak_memory_bytes
        if program.differs or (memory and memory.baseline != memory.variant):
            yield program_table(program)
    if explanation.flags and (program or not is_in_a_report):
        yield flags_table(explanation)


def _step_blocks(explanation: Explanation) -> Iterator[Block]:
    unit = unit_of(explanation)
    has_intervals = explanation.ci95[0] is not None
    caption = "Each side's profiled step, and below it each part's change against the baseline."
    if has_intervals:
        caption += " Lines are 95% intervals across trials. A pale bar is within the noise."
    yield Chart(caption, partial(why_charts.changes, explanation=explanation), why_charts.PART_COLOURS)
    assert explanation.baseline_step_s is not None and explanation.step_s is not None
    step = Change(
        name="step",
        baseline_s=explanation.baseline_step_s,
        variant_s=explanation.step_s,
        change_s=explanation.step_s - explanation.baseline_step_s,
        ci95=explanation.ci95,
    )
    yield changes_table("part", [*explanation.parts, step], unit)

    # Where the step does not differ, the largest movers are the noisiest ones, and would only mislead.
    shows_all = not has_intervals or any(part.stands_out for part in explanation.parts)
    tables = {"op": explanation.ops, "scope": explanation.scopes}
    if any(part.name in _WAITING and (part.stands_out or not has_intervals) for part in explanation.parts):
        tables["the host, while devices wait"] = explanation.waits
    for heading, changes in tables.items():
        movers = [change for change in changes if shows_all or change.stands_out][:_MOST_MOVERS]
        if movers:
            yield changes_table(heading, movers, unit)
    is_differentiated = any(phase.baseline_s or phase.variant_s for phase in explanation.phases[:-1])
    if is_differentiated and (shows_all or any(phase.stands_out for phase in explanation.phases)):
        yield changes_table("phase", explanation.phases, unit)


def _side_blocks(side: SideProfile, has_categories: bool) -> Iterator[Block]:
    yield f"That is the mean over {_amounts(side)}."
    yield Chart("Where the time of a step goes.", partial(why_charts.split, side=side), why_charts.PART_COLOURS)
    yield shares_table("part", side.parts, side.step_s)
    yield shares_table("op", side.ops[:_MOST_SHARES], side.step_s)
    yield shares_table("scope", side.scopes[:_MOST_SHARES], side.step_s)
    if any(phase.seconds for phase in side.phases[:-1]):
        yield shares_table("phase", side.phases, side.step_s)
    waits = [wait for wait in side.waits if wait.seconds > side.step_s / 100]
    if waits:
        yield shares_table("the host, while devices wait", waits[:_MOST_MOVERS], side.step_s)
    if has_categories:
        yield categories_table(side.categories)


def _amounts(side: SideProfile) -> str:
    of_program = f" of {side.program}" if side.program else ""
    amounts = f"{counted(side.steps, 'step')}{of_program} on {counted(side.devices, f'{side.platform.upper()} device')}"
    return f"{amounts}, in each of {side.trials} trials" if side.trials > 1 else amounts


def _caveat_lines(caveats: Iterable[Caveat]) -> Iterator[str]:
    for caveat in caveats:
        yield f"Caveat ({caveat.kind}): {caveat.message}"


def _xprof_blocks(sides: Sequence[SideProfile]) -> Iterator[Block]:
    lines = []
    for side in sides[:_MOST_IN_FULL]:
        lines.append(side.xprof + (f"  # then visit {side.xprof_url}" if side.xprof_url else ""))
    if lines:
        yield Notes([Note("To look at a profile in XProf (pip install xprof):")])
        yield Code("\n".join(dict.fromkeys(lines)))
