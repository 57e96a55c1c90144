"""A side is a variant with its trials. Comparisons, rankings and histories are made of sides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from benchmarks.spec.variant import Variant
from benchmarks.store.evidence import Evidence
from benchmarks.store.records import Summary
from benchmarks.verdicts.cost import cost_rule, is_measured


@dataclass(frozen=True)
class VariantTrials:
    variant: Variant
    trials: Sequence[Summary]
    """The latest try of each round."""

    @cached_property
    def measured(self) -> list[Summary]:
        return [trial for trial in self.trials if is_measured(self.variant, trial)]

    @cached_property
    def log_costs(self) -> list[float]:
        """The logarithms of the measured trials' costs. They show its noise, and may not be held against another's."""
        rule = cost_rule(self.variant, self.measured)
        return [math.log(rule.cost(trial)) for trial in self.measured if rule.has_cost(trial)]

    @property
    def every_try(self) -> list[Summary]:
        """The trials, each after the tries that it replaced."""
        tries: list[Summary] = []
        for trial in self.trials:
            tries += [*trial.earlier_tries, trial]
        return tries

    @property
    def failures(self) -> list[Summary]:
        """The tries that failed for a reason that may be the variant's own."""
        return [trial for trial in self.every_try if failed_by_itself(trial)]

    @property
    def evidence(self) -> list[Evidence]:
        """That of the measured trials. Those that an earlier version stored have none."""
        return [trial.evidence for trial in self.measured if trial.evidence]

    def partners_of(self, side: "VariantTrials") -> "VariantTrials":
        """Return this baseline with, for each round, the try that ran beside the other side's.

        A retry of one variant runs the baseline again. The other variants still belong with the earlier try.
        """
        if not any(trial.earlier_tries for trial in self.trials):
            return self
        retries = {trial.round: trial.retry for trial in side.trials}
        chosen = []
        for trial in self.trials:
            their_retry = retries.get(trial.round, trial.retry)
            earlier = [
                candidate
                for candidate in trial.earlier_tries
                if candidate.retry <= their_retry < trial.retry and is_measured(self.variant, candidate)
            ]
            if earlier:
                others = tuple(candidate for candidate in trial.earlier_tries if candidate.retry < earlier[-1].retry)
                trial = earlier[-1].model_copy(update={"earlier_tries": others})
            chosen.append(trial)
        return VariantTrials(self.variant, chosen)


def failed_by_itself(trial: Summary) -> bool | None:
    """Return whether the trial failed. None means that it is unfinished, or ended for a reason outside the variant."""
    if trial.state == "succeeded":
        return False
    if trial.state in ("lost", "cancelled") or not trial.is_finished:
        return None
    if trial.cause and trial.cause.kind in ("pod_lost", "refused", "image_pull", "not_started"):
        return None
    return True
