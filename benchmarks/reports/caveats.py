"""This module lists a result's caveats. Each message is given once, however many verdicts it bears on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from benchmarks.reports.blocks import Block, Column, Table
from benchmarks.reports.sentences import some_names
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.verdicts.caveats import Caveat

_MOST_OF_A_KIND = 4


def caveats_of(variant: VariantResult) -> list[Caveat]:
    """Return all the reasons to doubt the variant's figures or its verdict."""
    caveats = list(variant.caveats)
    if variant.vs_baseline:
        caveats += variant.vs_baseline.caveats
    return list(dict.fromkeys(caveats))


def has_succeeded(variant: VariantResult) -> bool:
    return any(trial.state == "succeeded" for trial in variant.trials)


def doubted_variants(result: RunResult) -> Sequence[VariantResult]:
    """Return the variants whose caveats are listed. An experiment expects some to fail, and those cast no doubt."""
    if result.summary:
        return [variant for variant in result.variants if has_succeeded(variant)]
    return result.variants


def answer_lines(result: RunResult) -> list[str]:
    """Return the result's answer without the lines that quote a caveat, since those are listed with the others."""
    messages = [caveat.message for caveat in _names_by_caveat(doubted_variants(result))]
    return [line for line in result.answer if not line.endswith(tuple(messages))]


def caveat_lines(variants: Sequence[VariantResult]) -> Iterator[str]:
    """Yield a line for each caveat. Where a kind has many, the first few stand for the rest."""
    names_by_caveat = _names_by_caveat(variants)
    for kind, caveats in _by_kind(variants).items():
        for caveat in caveats[:_MOST_OF_A_KIND]:
            yield _line(caveat, names_by_caveat[caveat])
        if len(caveats) > _MOST_OF_A_KIND:
            yield f"Caveat ({kind}): there are {len(caveats) - _MOST_OF_A_KIND} more of this kind, which --json lists."


def every_caveat_line(variants: Sequence[VariantResult]) -> list[str]:
    """Return a line for each caveat, however many there are."""
    return [_line(caveat, names) for caveat, names in _names_by_caveat(variants).items()]


def further_caveats(variants: Sequence[VariantResult]) -> Iterator[Block]:
    """Yield a table of the caveats that `caveat_lines` only counts."""
    names_by_caveat = _names_by_caveat(variants)
    rows = []
    for kind, caveats in _by_kind(variants).items():
        for caveat in caveats[_MOST_OF_A_KIND:]:
            rows.append([kind, some_names(names_by_caveat[caveat]), caveat.message])
    if rows:
        yield Table([Column("kind", "unbroken"), Column("on"), Column("caveat")], rows)


def _line(caveat: Caveat, names: Sequence[str]) -> str:
    if len(names) == 1 and names[0] in caveat.message:
        return f"Caveat ({caveat.kind}): {caveat.message}"
    return f"Caveat ({caveat.kind}) on {some_names(names)}: {caveat.message}"


def _names_by_caveat(variants: Sequence[VariantResult]) -> dict[Caveat, list[str]]:
    """Return the variants that each caveat is about. Comparisons repeat a baseline's own, which is about it alone."""
    own: defaultdict[Caveat, list[str]] = defaultdict(list)
    from_comparing: defaultdict[Caveat, list[str]] = defaultdict(list)
    for variant in variants:
        for caveat in caveats_of(variant):
            names_by_caveat = own if caveat in variant.caveats else from_comparing
            names_by_caveat[caveat].append(variant.name)
    return from_comparing | own


def _by_kind(variants: Sequence[VariantResult]) -> dict[str, list[Caveat]]:
    by_kind: defaultdict[str, list[Caveat]] = defaultdict(list)
    for caveat in _names_by_caveat(variants):
        by_kind[caveat.kind].append(caveat)
    return by_kind
