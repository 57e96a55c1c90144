"""This module decides which figure trials are compared by, and turns that figure into a cost.

A cost is positive, and lower is always better. So a ratio of two costs that is above 1 always means "worse".
Costs can be compared only when one `CostRule` gave them all.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from benchmarks.store.records import Summary


@dataclass(frozen=True)
class CostRule:
    """A rule says which figure of a trial counts, and in which direction."""

    figure: Callable[[Summary], float | None]
    higher_is_better: bool
    is_per_chip: bool
    """Whether trials on different numbers of chips can be compared by this figure."""

    def cost(self, trial: Summary) -> float:
        """Return the cost of one of the trials that this rule was chosen for."""
        value = self.figure(trial)
        if not value:
            raise ValueError(f"{trial.variant}, round {trial.round}, lacks the figure that it is compared by.")
        if self.higher_is_better:
            return 1 / value
        return value


BY_TOKENS = CostRule(lambda trial: trial.tokens_per_s_per_chip, higher_is_better=True, is_per_chip=True)
"""The cost is in chip-seconds for each token."""

BY_STEP_TIME = CostRule(lambda trial: trial.step_time_s, higher_is_better=False, is_per_chip=False)
"""The cost is in seconds for each step."""


def is_measured(trial: Summary) -> bool:
    """Return whether the trial has a cost. The figures of a trial that did not succeed never count."""
    return trial.state == "succeeded" and bool(trial.step_time_s)


def cost_rule(trials: Iterable[Summary]) -> CostRule:
    """Return the rule by which these trials are compared with each other. Trials that are not measured have no say.

    Tokens are preferred, because a variant with a larger batch does more work in each step.
    """
    if all(BY_TOKENS.figure(trial) for trial in trials if is_measured(trial)):
        return BY_TOKENS
    return BY_STEP_TIME
