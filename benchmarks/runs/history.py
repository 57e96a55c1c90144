"""Follows a recipe's runs over time, and judges whether the latest is a regression. It reads only summaries."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from benchmarks.errors import InputError
from benchmarks.experiments import strategy_class
from benchmarks.record import Record
from benchmarks.runs.listing import RunOverview
from benchmarks.runs.read import RunState
from benchmarks.runs.result import STAND_IN_NOTE
from benchmarks.spec.variant import Variant
from benchmarks.store.records import RunRecord, Summary
from benchmarks.store.runs import Store, StoredRun
from benchmarks.store.scan import scan
from benchmarks.verdicts.change_points import LASTING
from benchmarks.verdicts.trends import ChangePoint, Point, Trend
from xla_flags.spelling import did_you_mean


class MeasuredVariant(Record):
    name: str
    step_time_s: float


class PastRun(RunOverview):
    variants: Sequence[MeasuredVariant]
    """The variants that have a trial that succeeded."""


class HistoryResult(Record):
    """A recipe's runs over time, and the gate's judgement of the latest."""

    recipe: str
    runs: Sequence[PastRun]
    """The oldest is first."""
    change_points: Sequence[ChangePoint]
    regressions: Sequence[str]
    """A sentence for each variant of the latest run that is slower than it was, or that failed."""
    notes: Sequence[str]
    ok: bool = Field(exclude=True)
    """The gate passes: there is no regression, and no run that cannot be read may be the latest."""

    def as_json(self) -> dict[str, Any]:
        """Return what `slicebench history --json` prints."""
        return self.model_dump(mode="json")


@dataclass(frozen=True)
class _TrackedRun:
    record: RunRecord
    state: RunState
    variant_names: set[str]
    points: list[Point]
    """One for each variant that has a trial that succeeded."""


class History:
    """The runs of one recipe, and the trend of each of its variants."""

    def __init__(self, store: Store, name: str, until: RunRecord | None = None) -> None:
        """With `until`, the history is as it was when that run was the latest."""
        self.name = name
        self._until = until
        self._other_recipes: set[str] = set()
        self._store = store
        scanned = scan(store, self._read)
        self._runs = scanned.found
        self._unreadable = scanned.unreadable
        self._judged = _last_not_cancelled(self._runs)
        self.trends: dict[str, Trend] = {}
        for variant_name, points in _series_by_variant(self._runs).items():
            self.trends[variant_name] = Trend(points, self._runs[-1].record.margin)

    @property
    def judged_run_id(self) -> str | None:
        """The gate judges the last run that has a trial that ended without being cancelled."""
        return self._judged.record.id if self._judged else None

    @property
    def can_accept(self) -> bool:
        """Accepting the judged run passes the gate only if each of its variants was measured."""
        if self._judged is None:
            return False
        return len(self._judged.points) == len(self._judged.variant_names)

    def result(self) -> HistoryResult:
        """Return all that the history shows. Raises InputError if the recipe has no run."""
        if not self._runs:
            suggestion = did_you_mean(self.name, self._other_recipes)
            raise InputError(
                f"There is no run of a recipe {self.name} in {self._store.place}.{suggestion} See `slicebench list`."
            )
        regressions = self.regressions()
        return HistoryResult(
            recipe=self.name,
            runs=[_past_run(run) for run in self._runs],
            change_points=self._change_points(),
            regressions=regressions,
            notes=self._notes(),
            ok=not regressions and self.why_gate_cannot_judge() is None,
        )

    def regressions(self) -> list[str]:
        """Return a sentence for each variant of the judged run that is slower than it was, or that failed."""
        if self._judged is None:
            return []
        sentences = []
        for name, side in self._judged.state.sides().items():
            if side.measured:
                sentence = self.trends[name].regression()
                if sentence:
                    sentences.append(sentence)
            elif _any_not_cancelled(side.trials):
                sentences.append(f"{name} has no trial that succeeded in the run {self._judged.record.id}.")
        return sentences

    def why_gate_cannot_judge(self) -> str | None:
        """Return a message if a run that cannot be read may be a later run of this recipe than the judged one."""
        for run_id in self._unreadable:
            # If not even its recipe and its time can be read, assume the worst.
            recipe, created = self._store.glance(run_id) or (self.name, math.inf)
            if recipe != self.name:
                continue
            if self._judged is None or created > self._judged.record.created:
                return (
                    f"The gate cannot pass, since a run that cannot be read may be the latest of {self.name}. Upgrade "
                    "slicebench if a newer one wrote it, or else delete that run."
                )
        return None

    def unreadable_notes(self) -> list[str]:
        """Return a sentence for each run that is left out because it cannot be read."""
        return [f"The run {run_id} is left out: {error}" for run_id, error in self._unreadable.items()]

    def _change_points(self) -> list[ChangePoint]:
        positions = {run.record.id: position for position, run in enumerate(self._runs)}
        change_points: list[ChangePoint] = []
        for trend in self.trends.values():
            change_points += trend.change_points()
        return sorted(change_points, key=lambda change_point: positions[change_point.run])

    def _notes(self) -> list[str]:
        notes: list[str] = []
        for trend in self.trends.values():
            notes += trend.notes()
        new_variants = self._new_variants()
        if new_variants:
            notes.append(f"Too few runs have measured {'; '.join(new_variants)} for the gate to go by.")
        notes += self.unreadable_notes()
        if any(trend.variant.stand_in for trend in self.trends.values()):
            notes.append(STAND_IN_NOTE)
        return notes

    def _new_variants(self) -> list[str]:
        """Return the last run's variants that have too few runs to be judged, unless the whole recipe has too few."""
        if len(self._runs) <= LASTING:
            return []
        names = [point.side.variant.name for point in self._runs[-1].points]
        return [name for name in names if len(self.trends[name].points) <= LASTING]

    def _read(self, run: StoredRun) -> _TrackedRun | None:
        record = run.record
        if record.name != self.name:
            self._other_recipes.add(record.name)
            return None
        if not is_tracked(record):
            return None
        if self._until and record.created > self._until.created:
            return None
        state = RunState(run)
        is_accepted = run.is_accepted()
        sides = state.sides()
        points = [Point(record.id, record.created, side, is_accepted) for side in sides.values() if side.measured]
        return _TrackedRun(record, state, set(sides), points)


def regression(store: Store, run_id: str) -> str | None:
    """Return why this run fails the gate, judged by the runs of its recipe up to it. Return None if it passes."""
    record = store.open(run_id).record
    history = History(store, record.name, until=record)
    if history.judged_run_id != run_id:
        return None
    return " ".join(history.regressions()) or None


def accept_run(store: Store, recipe: str, run_id: str) -> None:
    """Record that the gate is to compare later runs with this run's level."""
    run = store.open(run_id)
    if run.record.name != recipe:
        raise InputError(f"The run {run_id} is of the recipe {run.record.name}. Accept a run of {recipe}.")
    run.mark_accepted()


def is_tracked(record: RunRecord) -> bool:
    """Say whether a run belongs in a history. A search does not, since it makes up its variants' names."""
    return strategy_class(record).tracked


def _past_run(run: _TrackedRun) -> PastRun:
    variants = [MeasuredVariant(name=point.side.variant.name, step_time_s=point.step_time_s) for point in run.points]
    return PastRun(**run.state.overview(), variants=variants)


def _any_not_cancelled(trials: Sequence[Summary]) -> bool:
    return any(trial.state != "cancelled" for trial in trials)


def _last_not_cancelled(runs: Sequence[_TrackedRun]) -> _TrackedRun | None:
    for run in reversed(runs):
        if _any_not_cancelled(list(run.state.outcomes.values())):
            return run
    return None


def _series_by_variant(runs: Sequence[_TrackedRun]) -> dict[str, list[Point]]:
    """Return each variant's points, under the latest name that the variant had."""
    series: dict[str, list[Point]] = {}
    for run in runs:
        for point in run.points:
            variant = point.side.variant
            if variant.name not in series:
                ended = {name: points for name, points in series.items() if name not in run.variant_names}
                former_name = _former_name(variant, ended)
                series[variant.name] = series.pop(former_name) if former_name else []
            series[variant.name].append(point)
    return series


def _former_name(variant: Variant, ended: Mapping[str, Sequence[Point]]) -> str | None:
    """Return the name that this variant had in earlier runs, if an added or dropped axis renamed it.

    `ended` holds the series whose names the variant's run does not have.
    """
    same_cell = []
    same_name = []
    for name, points in ended.items():
        if _is_same_cell(points[-1].side.variant, variant):
            same_cell.append(name)
        if any(point.side.variant.name == variant.name for point in points):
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
