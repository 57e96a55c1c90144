"""Under `share_allocation` the two trials of a pair should run on the same hosts. This finds the pairs that did not."""

import math
from collections.abc import Iterator
from statistics import fmean

from benchmarks.verdicts.caveats import Doubt
from benchmarks.verdicts.cost import cost_rule
from benchmarks.verdicts.own_caveats import first_few
from benchmarks.verdicts.sides import VariantTrials


def doubts_of_split_rounds(side: VariantTrials, baseline: VariantTrials) -> Iterator[Doubt]:
    """The true ratio may be that of the whole rounds alone.

    If no round is whole, the comparison is like one without sharing, and its interval has the hosts' noise in it.
    """
    if not any(trial.allocation for trial in side.measured):
        return
    rule = cost_rule(side.variant, [*side.trials, *baseline.trials])
    partners = {trial.round: trial for trial in baseline.trials if rule.has_cost(trial)}
    whole: dict[int, float] = {}
    split: dict[int, float] = {}
    for trial in side.trials:
        partner = partners.get(trial.round)
        if partner and rule.has_cost(trial):
            pairs = whole if trial.allocation and trial.allocation == partner.allocation else split
            pairs[trial.round] = math.log(rule.cost(trial) / rule.cost(partner))
    if not (whole and split):
        return
    shift = fmean(whole.values()) - fmean([*whole.values(), *split.values()])
    rounds = "round" if len(split) == 1 else "rounds"
    message = (
        f"In {rounds} {first_few([str(number) for number in sorted(split)])}, {side.variant.name} and "
        f"{baseline.variant.name} ran in different allocations, so their hosts may have differed. By the other rounds "
        f"alone, the ratio would move by {math.expm1(shift):+.1%}."
    )
    yield Doubt("split_rounds", max(shift, 0), max(-shift, 0), message, is_sides_fault=False)
