"""This module holds the gate's rules for a series of costs: whether the latest run is slower than it should be.

docs/history.md explains the rules, and bench/change_points.py measures how often they are wrong.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import geometric_mean, median, median_high

from benchmarks.verdicts.change_points import LASTING, WINDOW, Level, Levels
from benchmarks.verdicts.run_costs import RunCost

ESTABLISHED = 2 * LASTING
"""A gain that no recorded change explains must last this many runs before the gate insists on it."""

_GROSS_RATIO = 1.75
"""A run that takes twice the time is beyond this, even if noise hides some of that."""
_CLEAR_SIGMAS = 3
_NODES_RATIO = 1.05
"""Other nodes are not taken to explain more than this."""
_FEW_SLOW_STEPS = 3
_LEAST_CREEP = 3
"""In margins."""
_LENIENCY_AFTER_A_CHANGE = 5


@dataclass(frozen=True)
class Slowdown:
    since: int
    """The position of the first slow run."""
    ratio: float
    is_certain: bool = True
    """If not, it gets a note and does not fail the gate."""
    may_be_the_nodes: bool = False
    is_gradual: bool = False


class Judge:
    """Judges the last of a series of runs.

    `changes_at` gives the names of all that was recorded to differ between the run at a position and the one before.
    """

    def __init__(self, runs: Sequence[RunCost], fit: Levels, changes_at: Callable[[int], set[str]]) -> None:
        self._runs = runs
        self._costs = [run.cost for run in runs]
        self._fit = fit
        self._changes_at = changes_at
        self._accepted = max((position for position, run in enumerate(runs) if run.accepted), default=-1)

    def slowdown(self) -> Slowdown | None:
        """Return how the latest run is slower than it should be, if it is."""
        if self._accepted == len(self._runs) - 1:
            return None
        found = self._lasting() or self._gross() or self._gradual() or self._behind_stalls() or self._recent()
        if found and self._may_be_the_nodes(found):
            return replace(found, is_certain=False, may_be_the_nodes=True)
        return found

    def lucky_level(self) -> Level | None:
        """Return the level before the latest, if it was faster and the gate does not insist on it."""
        levels = self._fit.levels
        if len(levels) > 1 and levels[-2].cost < levels[-1].cost and self._is_lucky(levels[-2]):
            return levels[-2]
        return None

    def _lasting(self) -> Slowdown | None:
        """The latest level is held against the best before it, so a partial repair does not pass."""
        levels = self._fit.levels
        latest = levels[-1].since(self._accepted + 1).part(-WINDOW)
        if len(latest.runs) < LASTING:
            return None
        for level in self._references:
            if level is levels[-1]:
                return None
            allowed = self._allowed(level)
            if not self._fit.is_slower(latest, level, allowed + self._luck_in_stalls(latest)):
                continue
            if self._is_just_repaired(level, allowed):
                return None
            later_levels = levels[levels.index(level) + 1 :]
            first_slow = next((later for later in later_levels if later.cost > level.cost), levels[-1])
            return Slowdown(max(first_slow.runs[0], self._accepted + 1), latest.cost / self._cost_to_keep(level))
        return None

    def _gross(self) -> Slowdown | None:
        """Runs at about twice the cost need no level before them, and no second opinion."""
        first = max(self._accepted, 0)
        for start in range(max(len(self._costs) - ESTABLISHED, first + 1), len(self._costs)):
            # Lucky runs are too few to move the median of this many.
            earlier = self._costs[max(start - 2 * ESTABLISHED, first) : start]
            usual = median_high(earlier)
            least_ratio = _GROSS_RATIO
            if len(earlier) >= ESTABLISHED:
                # Some metrics, such as the time to save a checkpoint, often double by themselves.
                least_ratio = max(least_ratio, math.exp(_CLEAR_SIGMAS * self._fit.noise))
            if min(self._costs[start:]) >= least_ratio * usual:
                return Slowdown(start, geometric_mean(self._costs[start:]) / usual)
        return None

    def _gradual(self) -> Slowdown | None:
        """A cost that creeps up has no shift to find."""
        level = self._fit.levels[-1].since(self._accepted)
        least = _LEAST_CREEP * self._fit.least_shift
        for length in (None, WINDOW, WINDOW // 2):
            if length and length >= len(level.runs):
                continue
            part = level.part(-length) if length else level
            if len(part.runs) < 2 * ESTABLISHED:
                continue
            if median(self._costs[-LASTING:]) < part.part(0, LASTING).cost * math.exp(least):
                continue
            ratio = self._fit.rise_within(part, least)
            if ratio:
                return Slowdown(part.runs[0], ratio, is_gradual=True)
        return None

    def _behind_stalls(self) -> Slowdown | None:
        """Stalls that come and go make the cost noisy. The usual step shows much sooner whether its rise is real."""
        if not any(run.slow_step_effect for run in self._runs[-WINDOW:]):
            return None
        runs = [replace(run, cost=run.usual_step_cost, slow_step_effect=0) for run in self._runs]
        fit = self._fit.refitted([run.cost for run in runs])
        found = Judge(runs, fit, self._changes_at)._lasting()
        if not found:
            return None
        before = self._costs[max(found.since - WINDOW, 0) : found.since]
        ratio = geometric_mean(self._costs[found.since :]) / geometric_mean(before)
        # Slower steps are no regression if they come with fewer stalls.
        if math.log(ratio) <= self._fit.least_shift:
            return None
        return Slowdown(found.since, ratio)

    def _recent(self) -> Slowdown | None:
        """Look at the latest runs, which may be too few or too uneven to make a level."""
        first = max(len(self._costs) - ESTABLISHED, self._accepted + 1, LASTING)
        doubtful = None
        for start in range(first, len(self._costs)):
            for level in self._references:
                found = self._slowdown_from(start, level.before(start))
                if found and found.is_certain:
                    return found
                doubtful = doubtful or found
        return doubtful

    def _slowdown_from(self, start: int, level: Level) -> Slowdown | None:
        """Return the slowdown, if every run from `start` on is slower than the level."""
        if len(level.runs) < LASTING:
            return None
        slow_costs = self._costs[start:]
        # Only the fastest of them counts, so that one outlier cannot make them all look slow.
        slow = Level(range(start, len(self._costs)), [math.log(min(slow_costs))] * len(slow_costs))
        allowed = self._allowed(level)
        if not self._fit.is_slower(slow, level, allowed, _LENIENCY_AFTER_A_CHANGE):
            return None
        ratio = geometric_mean(slow_costs) / self._cost_to_keep(level)
        if self._is_explained(start):
            return Slowdown(start, ratio)
        if len(slow_costs) < LASTING:
            if self._fit.is_slower(slow, level, allowed):
                return Slowdown(start, ratio, self._are_enough(start, level))
        # With so many equal costs the noise seems smaller than it is, so the test is made stricter.
        elif self._fit.is_slower(slow, level, allowed + self._luck_in_stalls(slow), 1 / len(slow_costs)):
            return Slowdown(start, ratio)
        return None

    def _are_enough(self, start: int, level: Level) -> bool:
        """Return whether the one or two slow runs from `start` on fail the gate, with no change to explain them."""
        slow_runs = self._runs[start:]
        if all(run.cost < level.cost * (1 + _FEW_SLOW_STEPS * run.slow_step_effect) for run in slow_runs):
            return False
        halfway = math.sqrt(level.cost * min(self._costs[start:]))
        if max(self._costs[level.runs[0] : level.runs[-1] + 1][-WINDOW:]) > halfway:
            return False  # Such runs have come and gone before.
        if len(slow_runs) > 1:
            return True
        return slow_runs[0].trials > 1 and slow_runs[0].least_trial_cost > halfway

    def _may_be_the_nodes(self, slowdown: Slowdown) -> bool:
        """Return whether a small slowdown came with a move to other nodes, which are not known to have been quicker."""
        start = slowdown.since
        if slowdown.ratio > _NODES_RATIO or slowdown.is_gradual or self._fit.levels[-1].runs[0] > start:
            return False
        earlier = self._runs[max(start - WINDOW, 0) : start]
        slow_runs = self._runs[start:]
        if _often_moves(earlier) or _often_moves(slow_runs[1:]):
            return False  # The effect of the nodes is then a part of the noise.
        halfway = geometric_mean(self._costs[start:]) / math.sqrt(slowdown.ratio)
        known_as_quick = 0
        for run in slow_runs:
            costs_there = [other.cost for other in earlier if other.nodes == run.nodes]
            known_as_quick += bool(costs_there) and median(costs_there) < halfway
        return 2 * known_as_quick < len(slow_runs) and not self._is_explained(start)

    @cached_property
    def _references(self) -> list[Level]:
        """The levels that the latest runs must keep to, the fastest first."""
        levels = self._fit.levels
        first = 0
        for number, level in enumerate(levels):
            # A level that only just began at the accepted run may have moved on from it, so the one before stays.
            if level.part(0, LASTING).runs[-1] <= self._accepted:
                first = number
        references = [level for level in levels[first:] if not self._is_lucky(level)]
        return sorted(references, key=lambda level: level.cost)

    def _is_lucky(self, level: Level) -> bool:
        """Return whether the level is a short gain that nothing explains."""
        start = level.runs[0]
        if len(level.runs) >= ESTABLISHED or start == 0 or start <= self._accepted <= level.runs[-1]:
            return False
        cost_before = median(self._costs[max(start - LASTING, 0) : start])
        return math.log(cost_before / level.cost) > self._fit.least_shift and not self._is_explained(start)

    def _is_explained(self, position: int) -> bool:
        """Return whether something changed in this run that does not change in most runs, as a nightly image does."""
        changes = self._changes_at(position)
        if not changes:
            return False
        earlier = [self._changes_at(before) for before in range(max(position - ESTABLISHED, 1), position)]
        return any(2 * sum(what in others for others in earlier) <= len(earlier) for what in changes)

    def _cost_to_keep(self, level: Level) -> float:
        """Return the level's cost, or the accepted run's if that is higher and came at the level's end or later."""
        if self._accepted < level.runs[0] or level.runs[-1] >= self._accepted + LASTING:
            return level.cost
        return max(self._costs[self._accepted], level.cost)

    def _allowed(self, level: Level) -> float:
        """Return the accepted slowdown from this level, as a logarithm. The accepted run may have been a lucky one."""
        accepted_slowdown = math.log(self._cost_to_keep(level) / level.cost)
        if accepted_slowdown <= self._fit.least_shift:
            return accepted_slowdown
        return accepted_slowdown + _CLEAR_SIGMAS * self._fit.noise

    def _luck_in_stalls(self, level: Level) -> float:
        """Return the effect of one slow step on the level's runs, if earlier runs had such steps now and then."""
        start = level.runs[0]
        had_slow_steps = {run.slow_step_effect > 0 for run in self._runs[max(start - WINDOW, 0) : start]}
        if had_slow_steps != {True, False}:
            return 0
        return median(self._runs[position].slow_step_effect for position in level.runs)

    def _is_just_repaired(self, level: Level, allowed: float) -> bool:
        """Return whether the last run is back at this level, too recently to have made a level of its own."""
        latest = self._fit.levels[-1]
        is_outlier = latest.runs[-1] < len(self._costs) - 1
        excess = math.log(self._costs[-1] / level.cost) - allowed
        return is_outlier and excess <= max(self._fit.least_shift, _CLEAR_SIGMAS * self._fit.noise)


def _often_moves(runs: Sequence[RunCost]) -> bool:
    """Return whether most of the runs had nodes that none of the others had."""
    return len({run.nodes for run in runs}) > len(runs) / 2 + 1
