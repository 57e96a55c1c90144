"""An ablation's last test leaves out, all at once, the parts that showed no effect one by one.

Leaving out one at a time cannot find two flags of which either is enough.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.experiments.effects import consequence, is_real
from benchmarks.experiments.subsets import as_ranges
from benchmarks.experiments.wording import caveats_as_json, interval_text, metric_text
from benchmarks.loop.conclusion import Effect, Statement
from benchmarks.spec.variant import Variant
from benchmarks.verdicts.intervals import Interval
from xla_flags import Edit

AXIS = "without"
FULL_SET = "all flags"


@dataclass(frozen=True)
class Group:
    """Two or more parts of one cell of the matrix, each of which showed no effect."""

    full: Variant
    without_all: Variant
    members: Sequence[Effect]
    numbers: tuple[int, ...]
    """The place of each member in the cell's plan, from 1. The variant's name has these."""

    @property
    def part(self) -> dict[str, Any]:
        """The group as if it were one part."""
        flags = [flag for member in self.members for flag in member.flags]
        return {"left_out": self.without_all.axes[AXIS], "flags": flags, "role": None}


def group_of(full: Variant, singles: Sequence[tuple[Variant, Effect]], margin: float) -> Group | None:
    """Return the cell's group, if it has one. `singles` has each variant that lacks one part, in the plan's order."""
    positions = [position for position, (_, effect) in enumerate(singles) if showed_no_effect(effect, margin)]
    if len(positions) < 2:
        return None
    without_all = without_together(full, {position: singles[position][0] for position in positions})
    members = [singles[position][1] for position in positions]
    return Group(full, without_all, members, tuple(position + 1 for position in positions))


def without_together(full: Variant, singles: Mapping[int, Variant]) -> Variant:
    """Return the variant that lacks all the parts that `singles` lack. Their keys are their positions in the plan."""
    removals: list[Edit] = []
    for variant in singles.values():
        removals += variant.edits[len(full.edits) :]
    # Stored trials are found by this name, so it must differ between groups, and must never change.
    label = f"parts {as_ranges(tuple(singles))} together"
    return full.edited(
        removals,
        name=f"{full.name.removesuffix(FULL_SET)}without {label}",
        axes={**full.axes, AXIS: label},
        baseline=full.name,
        left_out_together=tuple(variant.axes[AXIS] for variant in singles.values()),
    )


def showed_no_effect(effect: Effect, margin: float) -> bool:
    low, high = effect.ci95
    if not (effect.ratio and low and high) or effect.failed_trials or effect.loss_departs:
        return False
    # This goes by the interval, since a large effect that a caveat made inconclusive is still an effect.
    return Interval(effect.ratio, (low, high)).verdict(margin) in ("same", "inconclusive")


@dataclass(frozen=True)
class GroupResult:
    group: Group
    effect: Effect | None
    """What leaving out the whole group did. It is None if that was not tested, or not to the end."""
    is_narrowed: bool = False
    """Whether a search has found that the effect needs all of these parts to be left out."""
    kept: tuple[str, ...] = ()
    """The parts that stayed set because they stand in for some of these."""

    @property
    def matters(self) -> bool:
        return self.effect is not None and is_real(self.effect)

    def as_json(self) -> dict[str, Any]:
        entry: dict[str, Any] = {
            "left_out": [member.left_out for member in self.group.members],
            "baseline": self.group.full.name,
            "tested": self.effect is not None,
            "matters": self.matters,
        }
        effect = self.effect
        if not effect:
            return entry | {"variant": None, "ratio": None, "ci95": [None, None], "verdict": None, "caveats": []}
        entry |= effect.model_dump(mode="json", include={"variant", "ratio", "ci95", "verdict"})
        return entry | {"caveats": caveats_as_json(effect.caveats)}

    def statements(self) -> list[Statement]:
        """Return what was found. Where the parts matter, it names them and says how to go on."""
        if self.effect and self.matters:
            labels = tuple(member.left_out for member in self.group.members)
            text = f"{self._matter_together(self.effect, f'These {len(labels)}')}:"
            finding = Statement(text=text, items=labels, numbers=self.group.numbers)
            return [finding, Statement(text=self._advice(self.effect))]
        return [Statement(text=text) for text in self.sentences()]

    def sentences(self) -> list[str]:
        """Return the same as whole sentences, for a report's opening."""
        effect = self.effect
        labels = [member.left_out for member in self.group.members]
        if effect and self.matters:
            names = f"{', '.join(labels[:-1])} and {labels[-1]}"
            return [f"{self._matter_together(effect, names)}.", self._advice(effect)]
        those = f"the {len(labels)}{self._in_cell} that showed no effect one by one"
        if self.kept:
            those = f"the other {len(labels)}{self._in_cell} that showed no effect one by one"
        if not effect:
            return [f"It was not tested whether {those} matter together. Do not remove them all without a test."]
        if effect.loss_departs:
            return [f"Without all of {those}, the loss departs. Do not remove them all."]
        if effect.verdict == "same":
            if self.kept:
                return [f"With {' and '.join(self.kept)} kept, leaving out {those} has no effect{_figures(effect)}."]
            return [f"Leaving out all of {those} has no effect either{_figures(effect)}."]
        return [f"It is inconclusive whether {those} matter together{_figures(effect)}."]

    @property
    def _in_cell(self) -> str:
        cell = self.group.full.name.removesuffix(FULL_SET).removesuffix(", ")
        return f" in {cell}" if cell else ""

    def _matter_together(self, effect: Effect, subject: str) -> str:
        text = f"{subject} matter together{self._in_cell}, though each alone showed no effect. "
        text += f"Leaving out all of them {consequence(effect)}"
        interval = interval_text(effect.ci95, effect.metric)
        if interval:
            text += f" (95% interval {interval})"
        return text

    def _advice(self, effect: Effect) -> str:
        if self.is_narrowed and effect.verdict == "faster":
            return "Any one of them is enough to do the harm, so remove them all."
        if self.is_narrowed:
            return "They stand in for one another: while all other parts are set, any one of them is enough."
        if effect.verdict == "faster":
            return "To find those at fault, run `slicebench flags bisect --by slowness` with an --only for each."
        if effect.mends:
            return "To find those at fault, run `slicebench flags bisect` with an --only for each."
        is_bundle = self.group.members[0].role is None
        option = "--remove-xla-bundle" if is_bundle else "--remove-xla-flag"
        if len(self.group.members) == 2:
            return (
                f"Keep at least one. To see what the other is worth, run `slicebench flags ablate` with {option} for "
                "one of them."
            )
        return (
            "Some may stand in for each other, or small effects may add up. To narrow it down, run "
            f"`slicebench flags ablate` with {option} for half of them. If the rest still show nothing, try the other "
            "half."
        )


def _figures(effect: Effect) -> str:
    interval = interval_text(effect.ci95, effect.metric)
    if not (effect.ratio and interval):
        return ""
    return f": {effect.metric.change(effect.ratio):+.1%} {metric_text(effect.metric)} (95% interval {interval})"
