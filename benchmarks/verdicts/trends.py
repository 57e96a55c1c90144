"""This module follows one variant over a recipe's runs: where its cost shifted, and whether it has regressed."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from statistics import median

from benchmarks.record import Record
from benchmarks.spec.keys.metrics import CHIP_TIME, MetricInfo
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.text import counted
from benchmarks.verdicts.change_points import Levels
from benchmarks.verdicts.compare import Difference, differences
from benchmarks.verdicts.compile_cache import counts_the_compile, has_hit
from benchmarks.verdicts.cost import CostRule, cost_rule, figures_named
from benchmarks.verdicts.loss_trend import LossChange, loss_change
from benchmarks.verdicts.points import Point
from benchmarks.verdicts.run_costs import RunCost, run_cost, usual_step_cost
from benchmarks.verdicts.slowdowns import ESTABLISHED, Judge, Slowdown

STANDS_OUT = 1.5
"""Beside a shift in a mean over labels, a label is named only if it moved this many times as far."""
_FLOP_TOLERANCE = 0.02
_DIFFERENCES_IN_A_SENTENCE = 3


class ChangePoint(Record):
    run: str
    """The first run at the new level."""
    ratio: float
    """The new level's cost over the one before, so above 1 is worse."""
    variant: str
    previous_run: str
    differences: tuple[Difference, ...]
    metric: MetricInfo = CHIP_TIME
    """What the ratio is of."""

    def __str__(self) -> str:
        return f"{self.variant}: {self.metric.change_text(self.ratio)} from the run {self.run} on."


class Trend:
    """A trend holds a variant's cost in each run, by the metric that its latest run is compared by.

    It leaves out the runs whose figures cannot be compared with the latest one's.
    """

    def __init__(
        self, points: Sequence[Point], margin: float, loss_tolerance: float, series: int = 1, label: str | None = None
    ) -> None:
        """`series` is how many trends the gate judges together. With `label`, the trend is of that figure alone."""
        self.variant = points[-1].side.variant
        if label:
            self.variant = _compared_by(self.variant, label)
        self.all_points = points
        self._margin = margin
        self._loss_tolerance = loss_tolerance
        self.rule = _rule_for(self.variant, points)
        self._labels = _labels_of(self.variant, points[-1])
        self._series = series * (1 + len(self._labels))
        self._follows_hits = _follows_hits(self.variant, self.rule, points[-1])
        self._trials_with_other_start = 0
        self._runs_with_other_start = 0

        self.points: list[Point] = []
        self.run_costs: list[RunCost] = []
        self._resolutions: list[float] = []
        self._flop_counts: list[float | None] = []
        for point in points:
            self._add_if_comparable(point)
        self.costs = [run.cost for run in self.run_costs]
        self._fit = Levels(self.costs, margin, median(self._resolutions), self._series)
        self.levels = self._fit.levels
        self._judge = Judge(self.run_costs, self._fit, self._changed_names)
        self._differences: dict[int, list[Difference]] = {}

    @cached_property
    def label_trends(self) -> list["Trend"]:
        """If the cost is a mean over labels, a trend for each label, so that none can hide in the mean."""
        points = self.all_points
        return [Trend(points, self._margin, self._loss_tolerance, self._series, label) for label in self._labels]

    def change_points(self) -> Iterator[ChangePoint]:
        for before, after in pairwise(self.levels):
            last_before = self.points[before.runs[-1]]
            first_after = self.points[after.runs[0]]
            yield ChangePoint(
                run=first_after.run,
                ratio=after.cost / before.cost,
                variant=first_after.name,
                previous_run=last_before.run,
                differences=tuple(differences(first_after.side, last_before.side)),
                metric=self.variant.settings.compared_metric,
            )

    def regression(self) -> str | None:
        """Return why the latest run's cost or loss fails the gate, or None if both pass."""
        sentences = self._cost_regressions()
        if self._loss_change and self._loss_change.is_fault:
            sentences.append(self._loss_change.sentence)
        # With the same settings, a label that is gone means that the benchmark ended before it.
        if self._lost_labels and not self._has_changed_last():
            sentences.append(self._lost_labels)
        return " ".join(sentences) or None

    def notes(self) -> Iterator[str]:
        yield from self._left_out_notes()
        if not self._cost_regressions():
            yield from self._slowdown_notes()
        if self._loss_change and not self._loss_change.is_fault:
            yield self._loss_change.sentence
        yield from self._flop_count_notes()
        imported = sum(point.is_imported for point in self.points)
        if imported:
            runs = counted(len(self.points), "run")
            yield (
                f"{self.variant.name} was imported from logs in {imported:,} of its {runs}. Those trials were not "
                "interleaved, and may have run on other machines."
            )

    def _cost_regressions(self) -> list[str]:
        """Return a sentence on the cost if that regressed, and one on each label that regressed further."""
        sentences = []
        worst_ratio = 1.0
        if self._slowdown and self._slowdown.is_certain:
            sentences.append(self._slowdown_sentence(self._slowdown))
            worst_ratio = self._slowdown.ratio**STANDS_OUT
        for trend in self.label_trends:
            slowdown = trend._slowdown
            if slowdown and slowdown.is_certain and slowdown.ratio > worst_ratio:
                sentences.append(trend._slowdown_sentence(slowdown))
        return sentences

    @cached_property
    def _loss_change(self) -> LossChange | None:
        return loss_change(self.all_points, self._loss_tolerance)

    @cached_property
    def _slowdown(self) -> Slowdown | None:
        return self._judge.slowdown()

    def _add_if_comparable(self, point: Point) -> None:
        latest = self.all_points[-1]
        metric = self.variant.settings.compare_by
        if point.unit_of(metric) != latest.unit_of(metric):
            return
        if not self.rule.is_per_chip and point.chips != latest.chips:
            return
        trials = [trial for trial in point.figures() if self.rule.has_cost(trial)]
        if trials and self._follows_hits is not None:
            trials = self._with_the_same_start(trials)
        if not trials:
            return
        self.points.append(point)
        self.run_costs.append(run_cost(self.rule, trials, point.nodes, point.accepted))
        self._resolutions.append(_resolution(self.rule, trials))
        self._flop_counts.append(_flop_count(self.rule, trials))

    def _with_the_same_start(self, trials: Sequence[Summary]) -> list[Summary]:
        """Keep the trials that used the compile cache as the latest run did, and count the others."""
        kept = [trial for trial in trials if has_hit(trial) == self._follows_hits]
        self._trials_with_other_start += len(trials) - len(kept)
        if not kept:
            self._runs_with_other_start += 1
        return kept

    def _left_out_notes(self) -> Iterator[str]:
        name = self.variant.name
        if self._trials_with_other_start:
            others = counted(self._trials_with_other_start, "trial")
            if self._follows_hits:
                yield f"{name} is judged by its trials that hit the compile cache, which leaves out {others}."
            else:
                yield f"{name} is judged without the {others} that hit the compile cache, as its latest run compiled."
        left_out = len(self.all_points) - len(self.points) - self._runs_with_other_start
        if left_out and self.rule.is_per_chip:
            metric = self.variant.settings.compared_metric
            runs = counted(left_out, "run")
            yield f"{name} is compared by {metric.words}, which leaves out {runs} with no such figure in the same unit."
        elif left_out:
            runs = counted(left_out, "run")
            yield f"{name}: tokens are unknown, which leaves out {runs} on other chip counts or without steps."
        if self._lost_labels and self._has_changed_last():
            yield self._lost_labels

    @cached_property
    def _lost_labels(self) -> str | None:
        """A sentence on the labels that the run before had, and the latest one lacks."""
        if len(self.all_points) < 2:
            return None
        before, latest = self.all_points[-2:]
        metric_name = self.variant.settings.compare_by
        lost = sorted(_figure_names(metric_name, before) - _figure_names(metric_name, latest))
        if not lost:
            return None
        return f"{self.variant.name} has no {', '.join(lost)} in the run {latest.run}, though the run {before.run} had."

    def _has_changed_last(self) -> bool:
        """Return whether the latest run was accepted, or has other settings than the one before it."""
        before, latest = self.all_points[-2:]
        return latest.accepted or before.side.variant.setting_facts() != latest.side.variant.setting_facts()

    def _slowdown_notes(self) -> Iterator[str]:
        """Say what the gate saw and let pass."""
        for trend in (self, *self.label_trends):
            if trend._slowdown:
                sentence = trend._slowdown_sentence(trend._slowdown)
                reason = "That may be an outlier. It fails the gate if it lasts."
                if trend._slowdown.may_be_the_nodes:
                    reason = "The nodes may explain that. It fails the gate if it shows on the earlier nodes too."
                yield f"{sentence} {reason}"
                return
        lucky = self._judge.lucky_level()
        if lucky:
            yield (
                f"{self.variant.name} did better for {counted(len(lucky.runs), 'run')} from the run "
                f"{self.points[lucky.runs[0]].run} on, with no change to explain it. The gate insists on such a gain "
                f"only after {ESTABLISHED} runs."
            )

    def _flop_count_notes(self) -> Iterator[str]:
        for position, (before, after) in enumerate(pairwise(self._flop_counts), start=1):
            if not (before and after):
                continue
            change = after / before - 1
            if abs(change) > _FLOP_TOLERANCE + self._resolutions[position - 1] + self._resolutions[position]:
                yield (
                    f"{self.variant.name}: the trainer's FLOP count changed by {change:+.1%} in the run "
                    f"{self.points[position].run}, and TFLOP/s and MFU with it. That alone is no regression."
                )

    def _changes_at(self, position: int) -> list[Difference]:
        if position not in self._differences:
            found = differences(self.points[position].side, self.points[position - 1].side)
            self._differences[position] = list(found)
        return self._differences[position]

    def _changed_names(self, position: int) -> set[str]:
        return {difference.what for difference in self._changes_at(position)}

    def _slowdown_sentence(self, slowdown: Slowdown) -> str:
        name = self.variant.name
        run = self.points[slowdown.since].run
        what = f"{name} is {slowdown.ratio - 1:.1%} slower"
        if not self.rule.is_chip_time:
            what = f"{name} is worse, at {self.variant.settings.compared_metric.change_text(slowdown.ratio)},"
        if slowdown.is_gradual:
            return f"{what} than in the run {run}. The change came little by little."
        changes = [difference.what for difference in self._changes_at(slowdown.since)]
        reason = "where nothing recorded changed"
        if self.points[slowdown.since].nodes != self.points[slowdown.since - 1].nodes:
            reason += " but the nodes"
        if changes:
            reason = f"which changed {', '.join(changes[:_DIFFERENCES_IN_A_SENTENCE])}"
        if len(changes) > _DIFFERENCES_IN_A_SENTENCE:
            reason += f" and {len(changes) - _DIFFERENCES_IN_A_SENTENCE} more"
        return f"{what} since the run {run}, {reason}."


def _compared_by(variant: Variant, metric: str) -> Variant:
    settings = variant.settings.model_copy(update={"compare_by": metric})
    return variant.model_copy(update={"settings": settings})


def _rule_for(variant: Variant, points: Sequence[Point]) -> CostRule:
    """Return one rule for all the runs. If they have no label in common, it is the latest run's own rule."""
    latest_trials = points[-1].figures()
    rule = cost_rule(variant, chain.from_iterable(point.figures() for point in points))
    if any(rule.has_cost(trial) for trial in latest_trials):
        return rule
    return cost_rule(variant, latest_trials)


def _follows_hits(variant: Variant, rule: CostRule, latest: Point) -> bool | None:
    """Return whether at least half of the latest run's trials hit the compile cache, or None if that is no matter."""
    if not counts_the_compile(variant):
        return None
    trials = [trial for trial in latest.figures() if rule.has_cost(trial)]
    return 2 * sum(map(has_hit, trials)) >= len(trials)


def _figure_names(metric: str, point: Point) -> set[str]:
    names: set[str] = set()
    for trial in point.figures():
        names |= figures_named(metric, trial)
    return names


def _labels_of(variant: Variant, point: Point) -> list[str]:
    """Return the full names of the labels that the point's cost is a mean of."""
    labels = _figure_names(variant.settings.compare_by, point) - {variant.settings.compare_by}
    trials = point.figures()
    return sorted(label for label in labels if any(trial.metrics.get(label, 0) > 0 for trial in trials))


def _resolution(rule: CostRule, trials: Sequence[Summary]) -> float:
    """Return the relative difference that the rounding of step times could make."""
    if not rule.is_chip_time:
        return 0
    return max(trial.step_time_resolution_s / (trial.step_time_s or 1) for trial in trials)


def _flop_count(rule: CostRule, trials: Sequence[Summary]) -> float | None:
    """Return the work that the trainer counts for each token or, where tokens are unknown, for each step."""
    if not rule.is_chip_time:
        return None
    # TFLOP/s is that of the median step.
    counts = [trial.tflops_per_chip * usual_step_cost(rule, trial) for trial in trials if trial.tflops_per_chip]
    return median(counts) if counts else None
