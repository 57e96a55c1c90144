"""This module follows one variant over a recipe's runs: where its cost shifted, and whether it has regressed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from statistics import geometric_mean, median

from benchmarks.record import Record
from benchmarks.text import counted
from benchmarks.verdicts.change_points import LASTING, Level, Levels
from benchmarks.verdicts.compare import Difference, VariantTrials, differences
from benchmarks.verdicts.cost import cost_rule

_FLOP_TOLERANCE = 0.02
_DIFFERENCES_IN_A_SENTENCE = 3


@dataclass(frozen=True)
class Point:
    """A point is a variant in one run, in which at least one of its trials succeeded."""

    run: str
    created: float
    side: VariantTrials
    accepted: bool = False

    @property
    def step_time_s(self) -> float:
        return geometric_mean([trial.step_time_s or 0 for trial in self.side.measured])

    @property
    def resolution(self) -> float:
        return max(trial.step_time_resolution_s / (trial.step_time_s or 1) for trial in self.side.measured)


class ChangePoint(Record):
    run: str
    """The first run at the new level."""
    ratio: float
    """The new level's cost over the one before, so above 1 is slower."""
    variant: str
    previous_run: str
    differences: tuple[Difference, ...]

    def __str__(self) -> str:
        return f"{self.variant}: {self.ratio - 1:+.1%} chip time for the same work from the run {self.run} on."


@dataclass(frozen=True)
class _Slowdown:
    start: int
    """The position of the first slow run."""
    level_before: Level


class Trend:
    """A trend holds a variant's cost in each run.

    If the costs cannot be compared across numbers of chips, only the runs on the latest number of chips are kept.
    """

    def __init__(self, points: Sequence[Point], margin: float) -> None:
        self.variant = points[-1].side.variant
        self._margin = margin
        self._rule = cost_rule(chain.from_iterable(point.side.trials for point in points))
        self.points = list(points)
        if not self._rule.is_per_chip:
            self.points = [point for point in points if point.side.variant.chips == self.variant.chips]
        self._runs_left_out = len(points) - len(self.points)
        self.costs = [geometric_mean(self._trial_costs(point)) for point in self.points]
        self._resolution = median(point.resolution for point in self.points)
        self._fit = Levels(self.costs, margin, self._resolution)
        self.levels = self._fit.levels

    def change_points(self) -> Iterator[ChangePoint]:
        for before, after in pairwise(self.levels):
            last_before = self.points[before.runs[-1]]
            first_after = self.points[after.runs[0]]
            yield ChangePoint(
                run=first_after.run,
                ratio=after.cost / before.cost,
                variant=first_after.side.variant.name,
                previous_run=last_before.run,
                differences=tuple(differences(first_after.side, last_before.side)),
            )

    def regression(self) -> str | None:
        """Return a sentence on why the latest run fails the gate, or None if it passes."""
        return self._lasting_regression() or self._recent_regression()

    def notes(self) -> Iterator[str]:
        name = self.variant.name
        if self._runs_left_out:
            runs = counted(self._runs_left_out, "run")
            yield f"{name}: tokens are unknown, which leaves out {runs} on other chip counts."
        slowdown = self._recent_slowdown()
        if slowdown and not self.regression():
            change = self.costs[-1] / slowdown.level_before.cost - 1
            yield (
                f"{name} is {change:.1%} slower in the run {self.points[-1].run} alone, and "
                "nothing recorded differs. That may be an outlier; a second such run fails the gate."
            )
        yield from self._flop_count_notes()

    def _flop_count_notes(self) -> Iterator[str]:
        for before, after in pairwise(self.points):
            flops_before = self._flops(before)
            flops_after = self._flops(after)
            if not (flops_before and flops_after):
                continue
            change = flops_after / flops_before - 1
            if abs(change) > _FLOP_TOLERANCE + before.resolution + after.resolution:
                yield (
                    f"{self.variant.name}: the trainer's FLOP count changed by {change:+.1%} in the run {after.run}, "
                    "and TFLOP/s and MFU with it. That alone is no regression."
                )

    def _lasting_regression(self) -> str | None:
        """The latest level is held against the best since the last accepted run, so a partial repair does not pass."""
        accepted = self._last_accepted()
        latest = self.levels[-1]
        earlier = [level for level in self.levels[:-1] if level.runs[-1] >= accepted]
        faster = [level for level in earlier if self._fit.is_slower(latest, than=level)]
        if not faster:
            return None
        best = min(faster, key=lambda level: level.cost)
        last_run_is_outlier = latest.runs[-1] < len(self.costs) - 1
        if last_run_is_outlier and self.costs[-1] < latest.cost and not self._fit.are_slow(self.costs[-1:], than=best):
            return None  # It was repaired, too recently to have made a level.
        first_slow_level = self.levels[self.levels.index(best) + 1]
        return self._slower_sentence(latest.cost / best.cost, first_slow_level.runs[0])

    def _recent_regression(self) -> str | None:
        """A single slow run counts only if something recorded changed in it, or if all its trials are slow."""
        slowdown = self._recent_slowdown()
        if not slowdown:
            return None
        cost_before = slowdown.level_before.cost
        slow_costs = self.costs[slowdown.start :]
        trial_costs = self._trial_costs(self.points[-1])
        all_trials_are_slow = len(trial_costs) > 1 and min(trial_costs) > cost_before * (1 + self._margin)
        if len(slow_costs) == 1 and not (self._changes_at(slowdown.start) or all_trials_are_slow):
            return None
        return self._slower_sentence(geometric_mean(slow_costs) / cost_before, slowdown.start)

    def _recent_slowdown(self) -> _Slowdown | None:
        """Return where the latest runs became slow, if they are still too few to make a level."""
        accepted = self._last_accepted()
        for count in range(LASTING - 1, 0, -1):
            start = len(self.costs) - count
            if start < LASTING or start <= accepted:
                continue
            fit = Levels(self.costs[:start], self._margin, self._resolution)
            level = fit.levels[-1]
            allowed_ratio = 1.0
            # An accepted run counts before enough runs have followed it to make a level.
            if accepted > start - LASTING:
                allowed_ratio = max(self.costs[accepted] / level.cost, 1)
            if fit.are_slow([cost / allowed_ratio for cost in self.costs[start:]], than=level):
                return _Slowdown(start, level)
        return None

    def _last_accepted(self) -> int:
        """Return the position of the last accepted run, or -1 if there is none."""
        return max((position for position, point in enumerate(self.points) if point.accepted), default=-1)

    def _changes_at(self, position: int) -> list[Difference]:
        return list(differences(self.points[position].side, self.points[position - 1].side))

    def _slower_sentence(self, ratio: float, since: int) -> str:
        changes = [difference.what for difference in self._changes_at(since)]
        reason = "where nothing recorded changed"
        if changes:
            reason = f"which changed {', '.join(changes[:_DIFFERENCES_IN_A_SENTENCE])}"
        if len(changes) > _DIFFERENCES_IN_A_SENTENCE:
            reason += f" and {len(changes) - _DIFFERENCES_IN_A_SENTENCE} more"
        return f"{self.variant.name} is {ratio - 1:.1%} slower since the run {self.points[since].run}, {reason}."

    def _trial_costs(self, point: Point) -> list[float]:
        return [self._rule.cost(trial) for trial in point.side.measured]

    def _flops(self, point: Point) -> float | None:
        """Return the work that the trainer counts for each token or, where tokens are unknown, for each step."""
        counts = []
        for trial in point.side.measured:
            if trial.tflops_per_chip:
                counts.append(trial.tflops_per_chip * self._rule.cost(trial))
        return median(counts) if counts else None
