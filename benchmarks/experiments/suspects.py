"""This module reads an ablation's screen, in which each variant had one trial, and picks those that seem to matter."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from benchmarks.verdicts.compare import Rules, VariantTrials, compare_costs, loss_departs
from benchmarks.verdicts.cost import cost_rule
from benchmarks.verdicts.doubts import doubts_about
from benchmarks.verdicts.noise import Scatter, scatter_of_single_trials
from benchmarks.verdicts.sides import failed_by_itself

_FEWEST_THAT_SHOW_THE_NOISE = 8
_THRESHOLD_IN_SIGMAS = 1.25
_LOWEST_THRESHOLD_IN_MARGINS = 0.75
_HIGHEST_THRESHOLD_IN_MARGINS = 1.5
"""What looks like noise may be many true effects, so a change this large always gets a closer look."""
_AGREEMENT_IN_SIGMAS = 3


class Screened(NamedTuple):
    suspects: list[str]
    """The names of the variants that deserve fresh trials."""
    scatter: Scatter
    """The noise among the single trials. With few variants it is empty."""
    threshold: float
    """A change in the logarithm of the cost that was larger than this made a variant a suspect."""


def read_screen(sides: Sequence[VariantTrials], full: VariantTrials, rules: Rules) -> Screened:
    """Pick the suspects among the variants that each lack one part of `full`."""
    rule = cost_rule(full.variant, [trial for side in (full, *sides) for trial in side.measured])
    logs = {}
    for side in (full, *sides):
        if side.measured and rule.has_cost(side.measured[0]):
            logs[side.variant.name] = math.log(rule.cost(side.measured[0]))

    level = logs.get(full.variant.name)
    scatter = Scatter()
    if len(logs) >= _FEWEST_THAT_SHOW_THE_NOISE:
        scatter = scatter_of_single_trials(list(logs.values()))
        # Most parts do nothing, so their median is a steadier figure for the full set than its own one trial.
        middle = median(logs.values())
        agreement = min(_AGREEMENT_IN_SIGMAS * scatter.noise, _HIGHEST_THRESHOLD_IN_MARGINS * rules.margin)
        if level is not None and abs(level - middle) < agreement:
            level = middle
    threshold = max(_THRESHOLD_IN_SIGMAS * scatter.noise, _LOWEST_THRESHOLD_IN_MARGINS * rules.margin)
    threshold = min(threshold, _HIGHEST_THRESHOLD_IN_MARGINS * rules.margin)

    suspects = []
    for side in sides:
        name = side.variant.name
        if level is None or name not in logs:
            is_suspect = not (_has_failed(side) and _has_failed(full))
        else:
            is_suspect = abs(logs[name] - level) > threshold or _is_doubtful(side, full, rules, threshold)
        if is_suspect:
            suspects.append(name)
    return Screened(suspects, scatter, threshold)


def seems_not_to_matter(side: VariantTrials, full: VariantTrials, rules: Rules) -> bool:
    """Return whether, in the median round, the two differ by less than the margin. This is no verdict."""
    ratios = []
    for trial in side.measured:
        partners = [partner for partner in full.measured if partner.round == trial.round]
        pair = VariantTrials(side.variant, [trial]), VariantTrials(full.variant, partners)
        ratios.append(compare_costs(*pair, rules).ratio)
    known = [ratio for ratio in ratios if ratio]
    return len(known) >= 2 and abs(math.log(median(known))) < rules.margin


def _has_failed(side: VariantTrials) -> bool:
    return any(map(failed_by_itself, side.trials))


def _is_doubtful(side: VariantTrials, full: VariantTrials, rules: Rules, threshold: float) -> bool:
    """An equal cost does not clear a variant whose loss departs, or whose cost may be wrong."""
    if loss_departs(side.measured, full.measured, rules.loss_tolerance):
        return True
    return any(max(doubt.could_be_worse_by, doubt.could_be_better_by) > threshold for doubt in doubts_about(side, full))
