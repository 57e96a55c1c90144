"""Sorts the variants of a recipe's runs into series, so that a variant keeps its past when its name changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.spec.variant import Variant
from benchmarks.verdicts.change_points import LASTING
from benchmarks.verdicts.points import Point


@dataclass(frozen=True, slots=True)
class TrackedRun:
    """The little that a history keeps of each of its runs."""

    id: str
    created: float
    state: str
    trials: int
    succeeded: int
    failed: int
    variant_names: tuple[str, ...]
    points: tuple[Point, ...]
    """One for each variant that has a measured trial."""


def series_by_variant(runs: Sequence[TrackedRun]) -> dict[str, list[Point]]:
    """Return each variant's points, under the latest name that the variant had."""
    series: dict[str, list[Point]] = {}
    for run in runs:
        for point in run.points:
            if point.name not in series:
                ended = {name: points for name, points in series.items() if name not in run.variant_names}
                former_name = _former_name(point, ended)
                series[point.name] = series.pop(former_name) if former_name else []
            series[point.name].append(point)
    return series


def _former_name(new: Point, ended: Mapping[str, Sequence[Point]]) -> str | None:
    """Return the name that this variant had in earlier runs, if an added or dropped axis renamed it.

    `ended` holds the series whose names the variant's run does not have.
    """
    same_cell = []
    same_name = []
    for name, points in ended.items():
        if _is_same_cell(points[-1].side.variant, new.side.variant):
            same_cell.append(name)
        if any(point.name == new.name for point in points):
            same_name.append(name)
    # A run with --ab renames a series and leaves a short one beside it, so a long series is preferred.
    established = [name for name in same_cell if len(ended[name]) > LASTING]
    for candidates in (established, same_name, same_cell):
        if len(candidates) == 1:
            return candidates[0]
    return None


def _is_same_cell(one: Variant, other: Variant) -> bool:
    """Say whether two variants agree on every axis that either has, or else on every setting."""
    values = {**one.facts(), **one.axes}
    other_values = {**other.facts(), **other.axes}
    if all(values.get(axis) == other_values.get(axis) for axis in (*one.axes, *other.axes)):
        return True
    # An axis may hold named cases, whose names match no setting.
    return one.facts() == other.facts()
