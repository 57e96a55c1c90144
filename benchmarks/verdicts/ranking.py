"""This module ranks all the variants of a run by their cost, whatever their baselines are."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import geometric_mean

from benchmarks.record import Record
from benchmarks.verdicts.borrowing import NoisePool, is_beyond_doubt
from benchmarks.verdicts.caveats import ANY_AMOUNT
from benchmarks.verdicts.compare import Rules, compare_costs, verdict_despite
from benchmarks.verdicts.cost import CostRule, cost_rule, labels_left_out
from benchmarks.verdicts.doubts import doubts_about, loss_caveat
from benchmarks.verdicts.loss import loss_finding
from benchmarks.verdicts.sides import VariantTrials
from benchmarks.verdicts.work import unmeasured_sizes

_ANY_LEAD = 100
"""Only a doubt that could reverse any lead at all is larger than this."""


class Ranked(Record):
    variant: str
    ratio_to_best: float
    """Its cost over that of the first. It is below 1 only if a caveat keeps the variant from being first."""
    could_be_best: bool
    """Whether the trials leave open that it is the best."""


def ranking(sides: Iterable[VariantTrials], rules: Rules, pool: NoisePool | None = None) -> list[Ranked]:
    """Return the measured variants with the best first, or nothing if their costs cannot be compared.

    A variant whose lead a caveat could reverse, or whose loss is at fault, comes after the others. `rules.alpha` is
    the chance that the best variant is wrongly ruled out. With a `pool`, borrowed noise may rule a variant out too.
    """
    measured = [side for side in sides if side.measured]
    if not measured:
        return []
    rule = cost_rule(measured[0].variant, [trial for side in measured for trial in side.measured])
    if not _are_comparable(measured, rule):
        return []
    costs = {side.variant.name: geometric_mean(map(rule.cost, side.measured)) for side in measured}
    measured.sort(key=lambda side: costs[side.variant.name])

    barred: list[VariantTrials] = []
    for position, candidate in enumerate(measured[:-1]):
        cost = costs[candidate.variant.name]
        leads = [(rival, math.log(costs[rival.variant.name] / cost)) for rival in measured[position + 1 :]]
        if not any(_is_barred(candidate, rival, lead, rules) for rival, lead in leads):
            break
        barred.append(candidate)
    best, *others = measured[len(barred) :]

    best_cost = costs[best.variant.name]
    rules_of_one = replace(rules, alpha=rules.alpha / max(len(others), 1))
    ranked = [Ranked(variant=best.variant.name, ratio_to_best=1, could_be_best=True)]
    for position, side in enumerate([*others, *barred]):
        name = side.variant.name
        could_be_best = position < len(others) and could_beat(side, best, rules_of_one)
        if could_be_best and pool:
            could_be_best = not _is_slower_by_borrowed_noise(side, best, rules_of_one, pool)
        ranked.append(Ranked(variant=name, ratio_to_best=costs[name] / best_cost, could_be_best=could_be_best))
    return ranked


def _is_slower_by_borrowed_noise(side: VariantTrials, best: VariantTrials, rules: Rules, pool: NoisePool) -> bool:
    rules = replace(rules, noise=pool.noise_for(side.variant, best.variant))
    comparison = compare_costs(side, best, rules)
    return is_beyond_doubt(comparison, rules.alpha, rules.margin) and not could_beat(side, best, rules)


def _are_comparable(sides: Sequence[VariantTrials], rule: CostRule) -> bool:
    trials = [trial for side in sides for trial in side.measured]
    if not all(map(rule.has_cost, trials)) or labels_left_out(rule.metric.name, trials):
        return False
    if not rule.is_per_chip and len({side.variant.chips for side in sides}) > 1:
        return False
    return not (rule.is_chip_time and any(unmeasured_sizes(side, sides[0]) for side in sides[1:]))


def _is_barred(candidate: VariantTrials, rival: VariantTrials, lead: float, rules: Rules) -> bool:
    """Return whether a fault of the candidate's own puts in doubt its `lead`, a log ratio, over the rival."""
    own_doubts = [doubt for doubt in doubts_about(candidate, rival) if doubt.is_sides_fault]
    if sum(doubt.could_be_worse_by for doubt in own_doubts) > lead:
        return True
    finding = loss_finding(candidate.measured, rival.measured, rules.loss_tolerance)
    if not finding or finding.is_baselines_fault or not loss_caveat(candidate, rival, finding):
        return False
    # Two losses that merely end apart do not say which is wrong. The baseline is taken to be right.
    return finding.kind != "ends_elsewhere" or rival.variant.name == candidate.variant.baseline


def could_be_misjudged(side: VariantTrials, best: VariantTrials, rules: Rules) -> bool:
    """Return whether caveats could make up for all that the side is behind the best."""
    behind_by = math.log(compare_costs(side, best, rules).ratio or 1)
    doubts = [doubt for doubt in doubts_about(side, best) if doubt.could_be_better_by < ANY_AMOUNT]
    return 0 < behind_by < sum(doubt.could_be_better_by for doubt in doubts)


def could_beat(side: VariantTrials, best: VariantTrials, rules: Rules) -> bool:
    """Return whether the trials leave open that the side is better, and no fault of its own rules it out."""
    comparison = compare_costs(side, best, rules)
    doubts = [doubt for doubt in doubts_about(side, best) if doubt.could_be_better_by < ANY_AMOUNT]
    if verdict_despite(doubts, comparison, rules.margin) == "slower":
        return False
    return not _is_barred(side, best, _ANY_LEAD, rules)
