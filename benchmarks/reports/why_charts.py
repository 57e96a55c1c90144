"""This module draws a step's parts, and how they changed."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from benchmarks.explaining.result import Change, Explanation, SideProfile
from benchmarks.explaining.wording import TimeUnit, unit_of
from benchmarks.reports.charts import BLUE, GREY, INK, WIDTH, short_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PART_COLOURS = {
    "matmul": BLUE,
    "other_compute": "#3aa88f",
    "collectives": "#8b4fc9",
    "transfers": "#8a6d3b",
    "input": "#e58a1f",
    "idle": "#aab3c0",
}
_LONGEST_LABEL = 36


def split(figure: "Figure", side: SideProfile) -> None:
    figure.set_size_inches(WIDTH, 1.05)
    parts = {part.name: part.seconds for part in side.parts}
    _draw_steps(figure.subplots(), [(side.name, parts)], TimeUnit.suiting(side.step_s))


def changes(figure: "Figure", explanation: Explanation) -> None:
    """Draw both steps as bars of their parts, and below them each part's change with its interval."""
    figure.set_size_inches(WIDTH, 3.9)
    steps_axes, changes_axes = figure.subplots(2, height_ratios=[1, 2.3])
    unit = unit_of(explanation)
    baseline = {part.name: part.baseline_s for part in explanation.parts}
    variant = {part.name: part.variant_s for part in explanation.parts}
    _draw_steps(steps_axes, [(explanation.baseline, baseline), (explanation.name, variant)], unit)
    _draw_changes(changes_axes, explanation.parts, unit)


def _draw_steps(axes: "Axes", steps: Sequence[tuple[str, Mapping[str, float]]], unit: TimeUnit) -> None:
    for position, (_, parts) in enumerate(steps):
        left = 0.0
        for name, seconds in parts.items():
            axes.barh(position, seconds / unit.seconds, 0.66, left, color=PART_COLOURS[name])
            left += seconds / unit.seconds
        _write_beside(axes, position, unit.text(sum(parts.values())), INK)
    axes.set_yticks(range(len(steps)), [short_label(name, _LONGEST_LABEL) for name, _ in steps], color=INK)
    axes.set_ylim(len(steps) - 0.5, -0.5)
    axes.xaxis.set_major_formatter(f"{{x:g}} {unit.name}")


def _draw_changes(axes: "Axes", parts: Sequence[Change], unit: TimeUnit) -> None:
    # Intervals are cut off here, so that one vast interval does not squash the rest.
    limit = 3 * max(abs(part.change_s) for part in parts) / unit.seconds
    axes.axvline(0, color=GREY, linewidth=0.8)
    for position, part in enumerate(parts):
        low, high = part.ci95
        is_pale = low is not None and not part.stands_out
        axes.barh(
            position, part.change_s / unit.seconds, 0.6, color=PART_COLOURS[part.name], alpha=0.35 if is_pale else 1
        )
        if low is not None and high is not None and low < high:
            ends = [max(low / unit.seconds, -limit), min(high / unit.seconds, limit)]
            axes.plot(ends, [position, position], color=INK, linewidth=1)
            for end, arrow in zip(ends, "<>", strict=True):
                axes.plot(end, position, arrow if abs(end) == limit else "|", color=INK, markersize=5)
        _write_beside(axes, position, unit.text(part.change_s, "+"), GREY if is_pale else INK)
    axes.set_yticks(range(len(parts)), [part.name for part in parts], color=INK)
    axes.set(ylim=(len(parts) - 0.5, -0.5), xlabel="change in a step, against the baseline")
    axes.use_sticky_edges = False
    axes.xaxis.set_major_formatter(lambda change, _: f"{change:+g} {unit.name}" if change else "0")


def _write_beside(axes: "Axes", position: int, text: str, colour: str) -> None:
    weight = "bold" if colour == INK else "normal"
    axes.text(1.02, position, text, color=colour, va="center", weight=weight, transform=axes.get_yaxis_transform())
