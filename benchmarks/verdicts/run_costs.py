"""This module turns a variant's trials in one run into one cost, for the history of that variant."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.store.records import Summary
from benchmarks.verdicts.cost import CostRule


@dataclass(frozen=True, slots=True)
class RunCost:
    """What the gate needs to know of a variant in one run."""

    cost: float
    least_trial_cost: float
    trials: int
    usual_step_cost: float
    """What the cost would be if every step took as long as the median one."""
    slow_step_effect: float = 0
    """The fraction by which one slow step, more or fewer, would move the cost."""
    nodes: int = 0
    """It is equal for runs that had the same nodes."""
    accepted: bool = False


def run_cost(rule: CostRule, trials: Sequence[Summary], nodes: int, accepted: bool = False) -> RunCost:
    costs = [rule.cost(trial) for trial in trials]
    usual_step_costs = costs
    slow_step_effect = 0.0
    if rule.is_chip_time:
        usual_step_costs = [usual_step_cost(rule, trial) for trial in trials]
        slow_step_effect = max(trial.evidence.slow_step_effect if trial.evidence else 0 for trial in trials)
    return RunCost(
        cost=_middle_mean(costs),
        least_trial_cost=min(costs),
        trials=len(costs),
        usual_step_cost=_middle_mean(usual_step_costs),
        slow_step_effect=slow_step_effect / max(len(costs) - 2, 1),
        nodes=nodes,
        accepted=accepted,
    )


def _middle_mean(costs: Sequence[float]) -> float:
    """One straggler among several trials must not move the run. Leaving out the best too keeps the mean unbiased."""
    if len(costs) > 2:
        costs = sorted(costs)[1:-1]
    return geometric_mean(costs)


def usual_step_cost(rule: CostRule, trial: Summary) -> float:
    """Return the chip time that the trial would have had if every step had taken as long as the median one."""
    if not (trial.step_time_s and trial.mean_step_time_s):
        return rule.cost(trial)
    return rule.cost(trial) * trial.step_time_s / trial.mean_step_time_s
