"""Compare two sides' steps: each part, phase, scope and op, with an interval across trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from benchmarks.explaining.result import Change, Explanation
from benchmarks.explaining.sides import (
    MOST_ROWS,
    Label,
    Seconds,
    Side,
    by_kind_of_op,
    by_part,
    by_phase,
    by_scope,
    by_wait,
)
from benchmarks.profiles.split import Split, totals
from benchmarks.verdicts.intervals import mean_difference

SMALLEST_SHARE = 0.005
"""A change below this share of the step never stands out, however steady it is."""


@dataclass(frozen=True)
class Pair:
    """The trials of two sides that are compared, by round."""

    splits: Mapping[int, Split]
    baseline_splits: Mapping[int, Split]
    alpha: float
    """The rate at which anything in one list of changes may stand out by chance."""
    is_paired: bool

    @classmethod
    def of(cls, side: Side, baseline: Side, alpha: float, shares_rounds: bool) -> "Pair":
        """Trials that ran in the same rounds are compared round by round, as for a verdict, so that drift cancels."""
        splits = {number: breakdown.split for number, breakdown in side.breakdowns.items()}
        baseline_splits = {number: breakdown.split for number, breakdown in baseline.breakdowns.items()}
        shared = sorted(splits.keys() & baseline_splits.keys())
        if not shares_rounds or len(shared) < 2:
            return cls(splits, baseline_splits, alpha, is_paired=False)
        paired_splits = {number: splits[number] for number in shared}
        return cls(paired_splits, {number: baseline_splits[number] for number in shared}, alpha, is_paired=True)

    def step_change(self) -> Change:
        (change,) = self.changes(lambda split: {Label("step"): split.step_s})
        return change

    def changes(self, grouped: Callable[[Split], Seconds]) -> list[Change]:
        ours = {number: grouped(split) for number, split in self.splits.items()}
        theirs = {number: grouped(split) for number, split in self.baseline_splits.items()}
        trials = [*theirs.values(), *ours.values()]
        smallest_s = SMALLEST_SHARE * fmean(split.step_s for split in self.baseline_splits.values())
        changes = []
        for label, share in _shares_of_the_error_rate(trials, smallest_s).items():
            values = {number: seconds.get(label, 0) for number, seconds in ours.items()}
            baseline = {number: seconds.get(label, 0) for number, seconds in theirs.items()}
            change_s, half_width = mean_difference(values, baseline, self.alpha * share, self.is_paired)
            change = Change(
                name=label.name,
                scope=label.scope,
                part=label.part,
                baseline_s=fmean(baseline.values()),
                variant_s=fmean(values.values()),
                change_s=change_s,
                ci95=(None, None) if half_width is None else (change_s - half_width, change_s + half_width),
                stands_out=half_width is not None and abs(change_s) > max(half_width, smallest_s),
            )
            changes.append(change)
        return changes


def with_changes(explanation: Explanation, pair: Pair) -> Explanation:
    """Return the explanation with all that the profiles say, but for its sentence."""
    step = pair.step_change()
    parts = pair.changes(by_part)
    leading = leading_part(parts, step.change_s)
    found = {
        "part": leading.name if leading.stands_out else None,
        "baseline_step_s": step.baseline_s,
        "step_s": step.variant_s,
        "change_s": step.change_s,
        "ci95": step.ci95,
        "parts": parts,
        "phases": pair.changes(by_phase),
        "scopes": _moved_most(pair.changes(by_scope)),
        "ops": _moved_most(pair.changes(by_kind_of_op)),
        "waits": _moved_most(pair.changes(by_wait)),
    }
    return explanation.model_copy(update=found)


def leading_part(parts: list[Change], step_change_s: float) -> Change:
    """Return the part that moved furthest in the step's own direction.

    It need not stand out. A small part that does is no answer while a larger one, however noisy, holds the change.
    """
    direction = 1 if step_change_s >= 0 else -1
    return max(parts, key=lambda part: direction * part.change_s)


def _shares_of_the_error_rate(trials: Sequence[Seconds], smallest_s: float) -> dict[Label, float]:
    """Share half of the rate equally, and half by size, since what is large is more likely to hold a change.

    The sizes are those of both sides together, so they do not depend on how the sides differ. What is too small to
    stand out cannot do so by chance, and takes nothing from the others.
    """
    sizes = totals(item for seconds in trials for item in seconds.items())
    candidates = {label for seconds in trials for label, value in seconds.items() if value > smallest_s}
    equal_share = 1 / max(len(candidates), 1)
    whole = sum(sizes.values()) or 1
    return {label: (equal_share + size / whole) / 2 for label, size in sizes.items()}


def _moved_most(changes: list[Change]) -> list[Change]:
    moved = [change for change in changes if change.change_s]
    return sorted(moved, key=lambda change: -abs(change.change_s))[:MOST_ROWS]
