"""Put two sides' explanation together, and a result from its explanations."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.errors import InputError
from benchmarks.explaining.changes import Pair, with_changes
from benchmarks.explaining.programs import program_change
from benchmarks.explaining.result import Explanation, WhyResult
from benchmarks.explaining.sides import Side, notes_on, own_caveats, profile_of
from benchmarks.explaining.wording import change_sentence, split_sentence
from benchmarks.verdicts.caveats import Caveat, with_caveats

_MOST_NOTES = 4


def explained(
    blank: Explanation, side: Side, baseline: Side, pair: Pair | None, step_program: str = "train_step"
) -> Explanation:
    """Return `blank` with what the profiles and the dumps say. `pair` is None if either side has no profile."""
    explanation = with_changes(blank, pair) if pair else blank
    caveats = [*blank.caveats, *own_caveats(side), *own_caveats(baseline), *_unlike_profiles(side, baseline)]
    program = None
    if side.dumps and baseline.dumps:
        try:
            program = program_change(side, baseline, step_program)
        except InputError as error:
            caveats.append(Caveat(kind="missing_dump", message=f"The programs cannot be compared: {error}"))
    elif side.dumps or baseline.dumps:
        lacking = baseline if side.dumps else side
        caveats.append(
            Caveat(kind="missing_dump", message=f"The programs cannot be compared: {lacking.name} dumped no HLO.")
        )

    if pair:
        answer = change_sentence(explanation)
    elif program:
        answer = program.answer
    else:
        lacking = baseline if side.breakdowns else side
        answer = f"{side.name} cannot be compared with {baseline.name}, since {lacking.name} has no profile."
    update = {"answer": with_caveats(answer, caveats), "program": program, "caveats": caveats}
    return explanation.model_copy(update=update)


def result_from(
    sides: Iterable[Side], explanations: Sequence[Explanation], run: str | None = None, notes: Sequence[str] = ()
) -> WhyResult:
    """There must be an explanation, or a side with a profile."""
    sides = list(sides)
    profiles = [profile_of(side) for side in sides if side.breakdowns]
    caveats = [caveat for side in sides for caveat in own_caveats(side)]
    in_order = sorted(explanations, key=_importance, reverse=True)
    notes_on_sides = [note for side in sides for note in notes_on(side)]
    return WhyResult(
        run=run,
        answer=in_order[0].answer if in_order else with_caveats(split_sentence(profiles[0]), caveats),
        variants=in_order,
        sides=profiles,
        categories=profiles[0].categories if len(sides) == 1 and profiles else {},
        caveats=caveats,
        notes=[*notes, *notes_on_sides[:_MOST_NOTES]],
    )


def _importance(explanation: Explanation) -> tuple[bool, bool, float, bool]:
    has_step = bool(explanation.baseline_step_s)
    share = abs(explanation.change_s or 0) / (explanation.baseline_step_s or 1)
    return bool(explanation.part), has_step, share, bool(explanation.program)


def _unlike_profiles(side: Side, baseline: Side) -> Iterator[Caveat]:
    if not (side.breakdowns and baseline.breakdowns):
        return
    ours = next(iter(side.breakdowns.values()))
    theirs = next(iter(baseline.breakdowns.values()))
    if ours.platform != theirs.platform:
        message = (
            f"{side.name} ran on {ours.platform} and {baseline.name} on {theirs.platform}, whose ops are not alike."
        )
        yield Caveat(kind="unlike_profiles", message=message)
    elif side.program != baseline.program:
        message = (
            f"The steps of {side.name} go by the program {side.program}, and those of {baseline.name} by "
            f"{baseline.program}. They may not be the same work."
        )
        yield Caveat(kind="unlike_profiles", message=message)
