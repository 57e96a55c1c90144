"""This module shows which variant is best, where the verdicts against baselines do not already say so."""

from collections.abc import Iterator

from benchmarks.reports.blocks import Block, Column, Row, Table, number
from benchmarks.reports.caveats import caveats_of
from benchmarks.reports.sentences import some_names
from benchmarks.reports.tables import CAVEATS, VARIANT
from benchmarks.runs.result import RunResult
from benchmarks.text import figure
from benchmarks.verdicts.caveats import Caveat, caveats_mark, kinds_of


def is_a_race(result: RunResult) -> bool:
    """Return whether the run's own answer is its best variant."""
    return "best" in result.findings


def has_ranking_to_show(result: RunResult) -> bool:
    if not result.ranking:
        return False
    if is_a_race(result):
        return True
    is_plain_run = not result.summary  # An experiment has an answer of its own.
    return (is_plain_run and len(result.variants) >= 3) or a_baseline_failed(result)


def a_baseline_failed(result: RunResult) -> bool:
    """Return whether some variant is ranked, though its baseline has ended trials and no success."""
    ranked = {row.variant for row in result.ranking}
    failed = set()
    for variant in result.variants:
        if variant.name not in ranked and any(trial.is_finished for trial in variant.trials):
            failed.add(variant.name)
    baselines = {each.vs_baseline.baseline for each in result.variants if each.vs_baseline and each.name in ranked}
    return bool(failed & baselines)


def ranking_sentence(result: RunResult) -> str:
    """Return which variant is best, and which others could be. The ranking must not be empty."""
    first, *others = result.ranking
    rivals = [row.variant for row in others if row.could_be_best]
    place = f"of the {len(result.ranking)} variants that were measured, by {result.metric.words}"
    leader = first.variant + caveats_mark(_caveats_by_variant(result)[first.variant])
    if not others:
        return f"{leader} is the only variant that was measured."
    if rivals:
        return f"{leader} ranks first {place}, but {some_names(rivals)} could be the best."
    if any(row.ratio_to_best < 1 for row in others):
        return f"{leader} ranks first {place}, since a caveat holds back each that measured better."
    return f"{leader} is the best {place}."


def ranking_table(result: RunResult) -> Iterator[Block]:
    """Yield the table of the variants with the best first, if the run calls for one."""
    if not has_ranking_to_show(result) or len(result.ranking) == 1:
        return
    caveats = _caveats_by_variant(result)
    rows: list[Row] = []
    for rank, ranked in enumerate(result.ranking, start=1):
        rows.append(
            {
                number("rank"): str(rank),
                VARIANT: ranked.variant,
                number("ratio to best\n(above 1 is worse)"): figure(ranked.ratio_to_best),
                Column("could\nbe best"): "yes" if ranked.could_be_best else "no",
                CAVEATS: ", ".join(kinds_of(caveats[ranked.variant])),
            }
        )
    yield Table.of(rows)


def _caveats_by_variant(result: RunResult) -> dict[str, list[Caveat]]:
    """Return each variant's caveats without its baseline's own, which have no bearing on its rank."""
    own = {variant.name: variant.caveats for variant in result.variants}
    by_variant = {}
    for variant in result.variants:
        baselines_own = own[variant.vs_baseline.baseline] if variant.vs_baseline else ()
        by_variant[variant.name] = [caveat for caveat in caveats_of(variant) if caveat not in baselines_own]
    return by_variant
