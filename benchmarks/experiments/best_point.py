"""Choose the point of a tuning that is worth confirming: the cheapest one whose lead can be believed."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compare import Rules, compare, compare_costs
from benchmarks.verdicts.doubts import doubts_about, loss_caveat
from benchmarks.verdicts.loss import loss_finding
from benchmarks.verdicts.own_caveats import own_caveats
from benchmarks.verdicts.ranking import ranking
from benchmarks.verdicts.sides import VariantTrials


class PassedOver(NamedTuple):
    variant: Variant
    caveats: Sequence[Caveat]


class Choice(NamedTuple):
    best: Variant
    passed_over: Sequence[PassedOver] = ()
    """The points that cost less than the best one."""
    rivals: Sequence[Variant] = ()
    """The sound points that cost more, with the cheapest first."""


def choose(points: Sequence[VariantTrials], baseline: VariantTrials, rules: Rules) -> Choice:
    """Choose among the points that succeeded, which are given with the cheapest first.

    If none can be believed, the cheapest is chosen. It has had only one trial, and more may clear it.
    """
    objections = {point.variant.name: _objections(point, baseline, rules) for point in points}
    candidates = [point for point in points if not objections[point.variant.name]]
    if not candidates:
        return Choice(points[0].variant)
    # The ranking weighs the candidates' caveats against their leads over each other.
    ranked = ranking(candidates, rules)
    best_name = ranked[0].variant if ranked else candidates[0].variant.name
    position = [point.variant.name for point in points].index(best_name)

    passed_over = []
    for point in points[:position]:
        caveats = objections[point.variant.name] or compare(point, points[position], rules).caveats
        passed_over.append(PassedOver(point.variant, caveats))
    rivals = [point.variant for point in points[position + 1 :] if not objections[point.variant.name]]
    return Choice(points[position].variant, passed_over, rivals)


def loss_objection(point: VariantTrials, baseline: VariantTrials, tolerance: float) -> Caveat | None:
    """Return why the point's loss keeps it from winning, if it does.

    With another batch or sequence length, the loss may end elsewhere. It must still fall, and not spike.
    """
    finding = loss_finding(point.measured, baseline.measured, tolerance)
    if finding is None or finding.is_baselines_fault:
        return None
    return loss_caveat(point, baseline, finding)


def steering_costs(costs: Mapping[int, float], trials: Mapping[int, Summary], tolerance: float) -> dict[int, float]:
    """Return the costs for the optimiser, which should not look for more points like those that do not learn.

    The baseline has not run yet, so the point with the lowest loss shows what learning looks like.
    """
    learners = [trials[point] for point, cost in costs.items() if cost < math.inf and trials[point].loss is not None]
    if not learners:
        return dict(costs)
    best_learner = min(learners, key=lambda trial: trial.loss or 0)
    steering = dict(costs)
    for point in costs:
        finding = loss_finding([trials[point]], [best_learner], tolerance)
        if finding and finding.kind != "ends_elsewhere" and not finding.is_baselines_fault:
            steering[point] = math.inf
    return steering


def _objections(point: VariantTrials, baseline: VariantTrials, rules: Rules) -> list[Caveat]:
    """Return the caveats that would keep a confirmation from showing a gain."""
    ratio = compare_costs(point, baseline, rules).ratio
    if ratio is None:
        return []
    of_loss = loss_objection(point, baseline, rules.loss_tolerance)
    if of_loss:
        return [of_loss]
    lead = -math.log(ratio)
    doubts = [doubt for doubt in doubts_about(point, baseline) if doubt.is_sides_fault or doubt.kind == "work_differs"]
    if lead <= 0 or sum(doubt.could_be_worse_by for doubt in doubts) < lead:
        return []
    kinds = {doubt.kind for doubt in doubts if not doubt.message}
    caveats = [Caveat(kind=doubt.kind, message=doubt.message) for doubt in doubts if doubt.message]
    return caveats + [caveat for caveat in own_caveats(point) if caveat.kind in kinds]
