"""Put the effects that an ablation found into its conclusion."""

from collections.abc import Sequence

from benchmarks.experiments.effects import is_real, ranked, ranking_statement, summary_sentences
from benchmarks.experiments.together import GroupResult
from benchmarks.experiments.trials import began_under_first_release, sides_of
from benchmarks.experiments.wording import caveat_statements
from benchmarks.loop.conclusion import Conclusion, Effect, Statement
from benchmarks.measure.outcomes import Outcomes
from benchmarks.store.records import RunRecord
from benchmarks.verdicts.sides import failed_by_itself


def ablation_conclusion(
    record: RunRecord,
    outcomes: Outcomes,
    effects: Sequence[Effect],
    results: Sequence[GroupResult],
    notes: Sequence[Statement] = (),
) -> Conclusion:
    """Rank the effects of single parts. `results` are those of groups, and `notes` say how the figures came about."""
    effects = ranked(_marked(effects, results))
    caveats = [caveat for effect in effects if effect.ratio for caveat in effect.caveats]
    statements = [ranking_statement(effects)]
    summary = summary_sentences(effects)
    for result in results:
        if not began_under_first_release(record):  # Its answer stays as it was given.
            statements += result.statements()
        if result.matters and not any(map(is_real, effects)):
            summary = result.sentences() + summary
        else:
            summary += result.sentences()
        if result.effect and result.effect.ratio:
            caveats += result.effect.caveats
    statements += [*notes, *caveat_statements(caveats)]

    advice = []
    for name, side in sides_of(record.variants, outcomes).items():
        if not side.variant.baseline and any(map(failed_by_itself, side.trials)):
            advice.append(f"Trials of {name} fail. `slicebench flags bisect` finds the flags at fault.")

    none_was_lost = all(failed_by_itself(trial) is not None for trial in outcomes.values())
    return Conclusion(
        ok=none_was_lost and not advice,
        statements=(*statements, *(Statement(text=text) for text in advice)),
        summary=(*summary, *(note.text for note in notes), *advice),
        effects=tuple(effects),
        findings={
            "effects": [effect.model_dump(mode="json") for effect in effects],
            "together": [result.as_json() for result in results],
        },
    )


def _marked(effects: Sequence[Effect], results: Sequence[GroupResult]) -> list[Effect]:
    """Return the effects, with a mark on those whose group matters."""
    members = {member.variant for result in results if result.matters for member in result.group.members}
    return [effect.model_copy(update={"matters_together": effect.variant in members}) for effect in effects]
