"""Follows a recipe's runs over time, and judges whether the latest is a regression."""

import copy
import math
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import geometric_mean
from typing import Any, Self

from benchmarks.errors import InputError
from benchmarks.experiments import strategy_class
from benchmarks.listener import Listener
from benchmarks.record import Record
from benchmarks.runs.gate import Judgement, judge
from benchmarks.runs.history_series import TrackedRun, series_by_variant
from benchmarks.runs.latest import announced_id
from benchmarks.runs.listing import RunOverview
from benchmarks.runs.read import RunState
from benchmarks.runs.result import STAND_IN_NOTE
from benchmarks.spec.keys.metrics import CHIP_TIME, MetricInfo
from benchmarks.store.records import RunRecord
from benchmarks.store.runs import Store, StoredRun
from benchmarks.store.scan import scan
from benchmarks.verdicts.change_points import LASTING
from benchmarks.verdicts.cost import CostRule
from benchmarks.verdicts.points import Point
from benchmarks.verdicts.sides import VariantTrials
from benchmarks.verdicts.trends import STANDS_OUT, ChangePoint, Trend
from xla_flags.spelling import did_you_mean

_WHOLE_RUNS_KEPT = 32


class MeasuredVariant(Record):
    """Its figures are geometric means over the trials that succeeded."""

    name: str
    step_time_s: float | None
    """This and the mean are None if the trials have a metric and no steps."""
    mean_step_time_s: float | None = None
    metric: MetricInfo = CHIP_TIME
    """What the variant's history goes by, which its latest run decides."""
    value: float | None = None
    """That metric in this run, in its unit. It is None if the run has no figure that can be compared."""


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
    """A sentence for each reason why the latest run fails the gate."""
    notes: Sequence[str]
    ok: bool
    """The gate passes: there is no regression, and no run that cannot be read may be the latest."""

    def as_json(self) -> dict[str, Any]:
        """Return what `slicebench history --json` prints."""
        return self.model_dump(mode="json")


class History:
    """The runs of one recipe, and the trend of each of its variants.

    It keeps only the figures of each run. The few runs that must be seen whole are read a second time.
    """

    def __init__(
        self, store: Store, name: str, until: RunRecord | None = None, run_ids: Sequence[str] | None = None
    ) -> None:
        """With `until`, the history is as it was when that run was the latest. With `run_ids`, only those are read."""
        self.name = name
        self._until = until
        self._other_recipes: set[str] = set()
        self._store = store
        self._sides_of = lru_cache(_WHOLE_RUNS_KEPT)(lambda run_id: self._state(store.open(run_id)).sides())
        scanned = scan(store, self._read, run_ids)
        self._runs = scanned.found
        self._unreadable = scanned.unreadable
        self.trends: dict[str, Trend] = {}
        self.judgement = Judgement()
        if self._runs:
            self._judge(self._runs[-1])

    def as_of(self, until: RunRecord) -> Self:
        """Return the history as it was when that run was the latest, without reading the runs again."""
        earlier = copy.copy(self)
        earlier._runs = [run for run in self._runs if (run.created, run.id) <= (until.created, until.id)]
        earlier.trends = {}
        earlier.judgement = Judgement()
        if earlier._runs:
            earlier._judge(earlier._runs[-1])
        return earlier

    @property
    def run_count(self) -> int:
        return len(self._runs)

    @property
    def judged_run_id(self) -> str | None:
        """The gate judges the latest run, whatever became of it."""
        return self._runs[-1].id if self._runs else None

    def result(self, last: int | None = None) -> HistoryResult:
        """Return all that the history shows, but list only the `last` runs. Raises InputError if there is no run."""
        if not self._runs:
            suggestion = did_you_mean(self.name, self._other_recipes)
            raise InputError(
                f"There is no run of a recipe {self.name} in {self._store.place}.{suggestion} See `slicebench list`."
            )
        regressions = self.judgement.reasons
        return HistoryResult(
            recipe=self.name,
            runs=list(self.past_runs(last)),
            change_points=self._change_points(),
            regressions=regressions,
            notes=self._notes(),
            ok=not regressions and self.why_gate_cannot_judge() is None,
        )

    def past_runs(self, last: int | None = None) -> Iterator[PastRun]:
        """Yield the `last` runs, or all, with the oldest first. Each is made only when it is asked for."""
        # A point is looked up by its identity, since its variant may have had another name than its trend has now.
        rules = {id(point): trend.rule for trend in self.trends.values() for point in trend.all_points}
        comparable = {id(point) for trend in self.trends.values() for point in trend.points}
        for run in self._runs[-last:] if last else self._runs:
            yield PastRun(
                run=run.id,
                recipe=self.name,
                created=run.created,
                state=run.state,
                trials=run.trials,
                succeeded=run.succeeded,
                failed=run.failed,
                variants=[_measured_variant(point, rules[id(point)], id(point) in comparable) for point in run.points],
            )

    def why_gate_cannot_judge(self) -> str | None:
        """Return a message if a run that cannot be read may be a later run of this recipe than the judged one."""
        for run_id in self._unreadable:
            # If not even its recipe and its time can be read, assume the worst.
            recipe, created = self._store.glance(run_id) or (self.name, math.inf)
            if recipe != self.name:
                continue
            if not self._runs or created > self._runs[-1].created:
                return (
                    f"The gate cannot pass, since a run that cannot be read may be the latest of {self.name}. Upgrade "
                    "slicebench if a newer one wrote it, or else delete that run."
                )
        return None

    def unreadable_notes(self) -> list[str]:
        """Return a sentence for each run that is left out because it cannot be read."""
        return [f"The run {run_id} is left out: {error}" for run_id, error in self._unreadable.items()]

    def _judge(self, latest: TrackedRun) -> None:
        state = self._state(self._store.open(latest.id))
        record = state.run.record
        for name, points in series_by_variant(self._runs).items():
            self.trends[name] = Trend(points, record.margin, record.loss_tolerance, series=len(latest.variant_names))
        self.judgement = judge(state, latest.state, self.trends)

    def _change_points(self) -> list[ChangePoint]:
        positions = {run.id: position for position, run in enumerate(self._runs)}
        change_points: list[ChangePoint] = []
        for trend in self.trends.values():
            of_the_mean = list(trend.change_points())
            change_points += of_the_mean
            for label_trend in trend.label_trends:
                for point in label_trend.change_points():
                    if not any(_is_same_shift(point, other) for other in of_the_mean):
                        change_points.append(point)
        return sorted(change_points, key=lambda change_point: positions[change_point.run])

    def _notes(self) -> list[str]:
        notes = list(self.judgement.notes)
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
        names = [point.name for point in self._runs[-1].points]
        return [name for name in names if len(self.trends[name].points) <= LASTING]

    def _read(self, run: StoredRun) -> TrackedRun | None:
        record = run.record
        if record.name != self.name:
            self._other_recipes.add(record.name)
            return None
        if not is_tracked(record):
            return None
        if self._until and (record.created, record.id) > (self._until.created, self._until.id):
            return None
        state = self._state(run)
        is_accepted = run.is_accepted()
        sides = state.sides()
        measured = [side for side in sides.values() if side.measured]
        overview = state.overview()
        return TrackedRun(
            id=record.id,
            created=record.created,
            state=overview["state"],
            trials=overview["trials"],
            succeeded=overview["succeeded"],
            failed=overview["failed"],
            variant_names=tuple(map(sys.intern, sides)),
            points=tuple(Point.of(record.id, record.created, side, is_accepted, self._side) for side in measured),
        )

    @staticmethod
    def _state(run: StoredRun) -> RunState:
        return RunState(run, is_for_history=True)

    def _side(self, run_id: str, variant_name: str) -> VariantTrials:
        return self._sides_of(run_id)[variant_name]


def regression(store: Store, run_id: str) -> str | None:
    """Return why this run fails the gate, judged by the runs of its recipe up to it. Return None if it passes."""
    return " ".join(judgement_of(store, store.open(run_id).record).reasons) or None


def judgement_of(store: Store, record: RunRecord) -> Judgement:
    """Return the gate's judgement as it was when this run was the latest. A run that no history tracks passes."""
    history = History(store, record.name, until=record)
    if history.judged_run_id != record.id:
        return Judgement()
    return history.judgement


def accept_run(store: Store, recipe: str, name: str, listener: Listener) -> None:
    """Record that the gate is to compare later runs with this run's level. `latest` is the recipe's own latest run."""
    run_id = announced_id(store, name, listener, recipe)
    run = store.open(run_id)
    if run.record.name != recipe:
        raise InputError(f"The run {run_id} is of the recipe {run.record.name}. Accept a run of {recipe}.")
    if not is_tracked(run.record):
        raise InputError(
            f"The run {run_id} is a search, which a history leaves out. Accept a run that `history` lists."
        )
    run.mark_accepted()


def is_tracked(record: RunRecord) -> bool:
    """Say whether a run belongs in a history. A search does not, since it makes up its variants' names."""
    return strategy_class(record).tracked


def _measured_variant(point: Point, rule: CostRule, is_comparable: bool) -> MeasuredVariant:
    trials = point.figures()
    return MeasuredVariant(
        name=point.name,
        step_time_s=_mean([trial.step_time_s for trial in trials]),
        mean_step_time_s=_mean([trial.mean_step_time_s for trial in trials]),
        metric=rule.metric,
        value=_mean([rule.figure(trial) for trial in trials]) if is_comparable else None,
    )


def _mean(figures: Sequence[float | None]) -> float | None:
    known = [figure for figure in figures if figure and figure > 0]
    return geometric_mean(known) if known else None


def _is_same_shift(of_a_label: ChangePoint, of_the_mean: ChangePoint) -> bool:
    """Say whether the mean's shift tells all: a label that moved much more than the mean is worth naming."""
    if of_a_label.run != of_the_mean.run:
        return False
    return 0 < math.log(of_a_label.ratio) / math.log(of_the_mean.ratio) <= STANDS_OUT
