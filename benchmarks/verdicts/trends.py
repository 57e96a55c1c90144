"""One variant over a recipe's runs: where its cost shifted, and whether it stands regressed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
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
    """A variant in one run, where at least one of its trials succeeded."""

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
    """The first at the new level."""
    ratio: float
    """The new level's cost over the one before, so above 1 is slower."""
    variant: str
    previous_run: str
    differences: tuple[Difference, ...]

    def __str__(self) -> str:
        return f"{self.variant}: {self.ratio - 1:+.1%} chip time for the same work from the run {self.run} on."


class Trend:
    """Costs are chip-seconds per token or, where tokens are unknown, step times at the latest number of chips."""

    def __init__(self, points: Sequence[Point], margin: float) -> None:
        self.variant, self._margin = points[-1].side.variant, margin
        self.rule = cost_rule(trial for point in points for trial in point.side.trials)
        self.points = [it for it in points if self.rule.is_per_chip or it.side.variant.chips == self.variant.chips]
        self._left_out = len(points) - len(self.points)
        self.costs = [geometric_mean(self._trial_costs(point)) for point in self.points]
        self._resolution = median(point.resolution for point in self.points)
        self._fit = Levels(self.costs, margin, self._resolution)
        self.levels = self._fit.levels

    def change_points(self) -> Iterator[ChangePoint]:
        for before, after in pairwise(self.levels):
            last, first = self.points[before.runs[-1]], self.points[after.runs[0]]
            yield ChangePoint(
                run=first.run,
                ratio=after.cost / before.cost,
                variant=first.side.variant.name,
                previous_run=last.run,
                differences=tuple(differences(first.side, last.side)),
            )

    def regression(self) -> str | None:
        """Why the latest run fails the gate, if it does."""
        if lasting := self._lasting_regression():
            return lasting
        count, level = self._slow_of_late()
        if not level:
            return None
        changes = self._changes_at(len(self.points) - count)
        trials = self._trial_costs(self.points[-1])
        all_trials_agree = len(trials) > 1 and min(trials) > level.cost * (1 + self._margin)
        if count == 1 and not (changes or all_trials_agree):
            return None
        return self._slower(geometric_mean(self.costs[-count:]) / level.cost, len(self.points) - count)

    def notes(self) -> Iterator[str]:
        name = self.variant.name
        if self._left_out:
            yield f"{name}: tokens are unknown, which leaves out {counted(self._left_out, 'run')} on other chip counts."
        _, level = self._slow_of_late()
        if level and not self.regression():
            yield (
                f"{name} is {self.costs[-1] / level.cost - 1:.1%} slower in the run {self.points[-1].run} alone, and "
                "nothing recorded differs. That may be an outlier; a second such run fails the gate."
            )
        for before, after in pairwise(self.points):
            was, now = self._flops(before), self._flops(after)
            if was and now and abs(now / was - 1) > _FLOP_TOLERANCE + before.resolution + after.resolution:
                yield (
                    f"{name}: the trainer's FLOP count changed by {now / was - 1:+.1%} in the run {after.run}, and "
                    "TFLOP/s and MFU with it. That alone is no regression."
                )

    def _lasting_regression(self) -> str | None:
        """The latest level against the best since the last accepted run, so that a partial repair does not pass."""
        accepted, latest = self._accepted(), self.levels[-1]
        earlier = [level for level in self.levels[:-1] if level.runs[-1] >= accepted]
        beaten = [level for level in earlier if self._fit.is_slower(latest, than=level)]
        if not beaten:
            return None
        best = min(beaten, key=lambda level: level.cost)
        is_outlier = latest.runs[-1] < len(self.costs) - 1
        if is_outlier and self.costs[-1] < latest.cost and not self._fit.are_slow(self.costs[-1:], than=best):
            return None  # repaired, too lately to have made a level
        return self._slower(latest.cost / best.cost, self.levels[self.levels.index(best) + 1].runs[0])

    def _slow_of_late(self) -> tuple[int, Level | None]:
        """How many of the latest runs are slow, too few yet to be a level, and the level that they left."""
        accepted = self._accepted()
        for count in range(LASTING - 1, 0, -1):
            start = len(self.costs) - count
            if start >= LASTING and start > accepted:
                fit = Levels(self.costs[:start], self._margin, self._resolution)
                level = fit.levels[-1]
                # An accepted run counts before enough have followed it to make a level.
                allowed = max(self.costs[accepted] / level.cost, 1) if accepted > start - LASTING else 1
                if fit.are_slow([cost / allowed for cost in self.costs[start:]], than=level):
                    return count, level
        return 0, None

    def _accepted(self) -> int:
        return max((place for place, point in enumerate(self.points) if point.accepted), default=-1)

    def _changes_at(self, place: int) -> list[Difference]:
        return list(differences(self.points[place].side, self.points[place - 1].side))

    def _slower(self, ratio: float, since: int) -> str:
        changes = [it.what for it in self._changes_at(since)]
        named, more = changes[:_DIFFERENCES_IN_A_SENTENCE], len(changes) - _DIFFERENCES_IN_A_SENTENCE
        why = f"which changed {', '.join(named)}{f' and {more} more' * (more > 0)}"
        return (
            f"{self.variant.name} is {ratio - 1:.1%} slower since the run {self.points[since].run}, "
            f"{why if changes else 'where nothing recorded changed'}."
        )

    def _trial_costs(self, point: Point) -> list[float]:
        return [self.rule.cost(trial) for trial in point.side.measured]

    def _flops(self, point: Point) -> float | None:
        """For each token, or else for each step."""
        trials = zip(point.side.measured, self._trial_costs(point), strict=True)
        counts = [trial.tflops_per_chip * cost for trial, cost in trials if trial.tflops_per_chip]
        return median(counts) if counts else None
