"""This module decides which figure trials are compared by, and turns that figure into a cost.

A cost is positive, and lower is always better. So a ratio of two costs that is above 1 always means "worse".
Costs can be compared only when one `CostRule` gave them all.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, geometric_mean

from benchmarks.spec.keys.metrics import CHIP_TIME, LABEL_SEPARATOR, MetricInfo
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary


@dataclass(frozen=True)
class CostRule:
    """A rule says which figure of a trial counts, and in which direction."""

    figure: Callable[[Summary], float | None]
    """It gives a trial's value of the metric, in the metric's unit."""
    metric: MetricInfo
    is_per_chip: bool = True
    """Whether trials on different numbers of chips can be compared by this figure."""

    @property
    def is_chip_time(self) -> bool:
        return self.metric.name == CHIP_TIME.name

    def has_cost(self, trial: Summary) -> bool:
        """Return whether the trial succeeded and has the figure. A ratio needs figures above 0."""
        return trial.state == "succeeded" and (self.figure(trial) or 0) > 0

    def cost(self, trial: Summary) -> float:
        """Return the cost of one of the trials that this rule was chosen for."""
        value = self.figure(trial)
        if value is None or value <= 0:
            raise ValueError(f"{trial.variant}, round {trial.round}, lacks the figure that it is compared by.")
        if self.metric.better == "higher":
            return 1 / value
        return value


def seconds_per_step(trial: Summary) -> float | None:
    """Return the total time over the total steps. An earlier version stored only the median, which stands in."""
    return trial.mean_step_time_s or trial.step_time_s


def chip_seconds_per_token(trial: Summary) -> float | None:
    if trial.evidence and trial.evidence.chip_s_per_token:
        return trial.evidence.chip_s_per_token
    if trial.tokens_per_s_per_chip:
        return 1 / trial.tokens_per_s_per_chip
    return None


BY_TOKENS = CostRule(chip_seconds_per_token, MetricInfo(name=CHIP_TIME.name, unit="chip-s/token"))
BY_STEP_TIME = CostRule(seconds_per_step, MetricInfo(name=CHIP_TIME.name, unit="s/step"), is_per_chip=False)

WORKED_OUT_FIGURES: dict[str, Callable[[Summary], float | None]] = {
    "first_step": lambda trial: trial.time_to_first_step_s,
    "goodput": lambda trial: trial.goodput,
    "recovery": lambda trial: fmean(trial.recoveries_s) if trial.recoveries_s else None,
}


def is_measured(variant: Variant, trial: Summary) -> bool:
    """Return whether a trial of this variant has a cost. The figures of a trial that did not succeed never count."""
    if variant.settings.compare_by == CHIP_TIME.name:
        return BY_STEP_TIME.has_cost(trial)
    return cost_rule(variant, [trial]).has_cost(trial)


def cost_rule(variant: Variant, trials: Iterable[Summary]) -> CostRule:
    """Return the rule by which these trials are compared, under this variant's `compare_by`.

    The trials may be those of other variants and other runs too. Those that did not succeed have no say.
    """
    name = variant.settings.compare_by
    if name == CHIP_TIME.name:
        return _chip_time_rule(trials)
    metric = variant.settings.compared_metric
    if name in WORKED_OUT_FIGURES:
        return CostRule(WORKED_OUT_FIGURES[name], metric)
    return CostRule(partial(_mean_of_metrics, _names_in_common(name, trials)), metric)


def _chip_time_rule(trials: Iterable[Summary]) -> CostRule:
    """Tokens are preferred, because a variant with a larger batch does more work in each step."""
    if all(BY_TOKENS.has_cost(trial) for trial in trials if BY_STEP_TIME.has_cost(trial)):
        return BY_TOKENS
    return BY_STEP_TIME


def figures_named(name: str, trial: Summary) -> set[str]:
    """Return the keys of the trial's `metrics` that `compare_by: name` means: that very one, or else all its labels."""
    if name in trial.metrics:
        return {name}
    return {key for key in trial.metrics if key.startswith(name + LABEL_SEPARATOR)}


def labels_left_out(name: str, trials: Sequence[Summary]) -> list[str]:
    """Return the labelled figures of a metric that some of the trials have and others lack."""
    of_any = {key for trial in trials for key in figures_named(name, trial)}
    return sorted(of_any.difference(_names_in_common(name, trials)))


def _names_in_common(name: str, trials: Iterable[Summary]) -> list[str]:
    """A mean over labels is fair only if it covers the same labels in every trial."""
    found = [figures_named(name, trial) for trial in trials if trial.state == "succeeded"]
    found = [names for names in found if names]
    return sorted(set.intersection(*found)) if found else []


def _mean_of_metrics(names: Sequence[str], trial: Summary) -> float | None:
    values = [trial.metrics[name] for name in names if name in trial.metrics]
    if not values or len(values) < len(names):
        return None
    if len(values) == 1 or min(values) <= 0:
        return min(values)
    return geometric_mean(values)
