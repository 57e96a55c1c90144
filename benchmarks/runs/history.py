"""A recipe's runs over time, from their summaries."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.errors import InputError
from benchmarks.experiments import strategy_class
from benchmarks.runs.read import RunState
from benchmarks.runs.result import STAND_IN_NOTE
from benchmarks.spec.variant import Variant
from benchmarks.store.objects import READERS
from benchmarks.store.records import RunRecord, Versioned
from benchmarks.store.runs import Store, StoredRun
from benchmarks.verdicts.change_points import LASTING
from benchmarks.verdicts.trends import ChangePoint, Point, Trend
from xla_flags.spelling import did_you_mean

_ACCEPTED = "accepted.json"


class History:
    def __init__(self, store: Store, name: str, until: RunRecord | None = None) -> None:
        """With `until`, as it was when that run was the latest."""
        self.name, self.other_names = name, set[str]()
        self._unreadable, self._accepted = list[str](), set[str]()
        self._unreadable_times: list[float] = []
        with ThreadPoolExecutor(READERS if "://" in store.place else 1) as pool:
            found = pool.map(lambda run_id: self._standing(store, run_id, until), store.run_ids())
            self.runs = sorted(filter(None, found), key=lambda it: it.run.record.created)
        points: dict[str, list[Point]] = {}
        self._points: dict[str, list[Point]] = {}
        for standing in self.runs:
            run = standing.run.record
            sides = standing.sides()
            measured = (side for side in sides.values() if side.measured)
            self._points[run.id] = [Point(run.id, run.created, side, run.id in self._accepted) for side in measured]
            for point in self._points[run.id]:
                variant = point.side.variant
                if variant.name not in points:  # an axis that comes or goes changes the names
                    former = _former_name(variant, {name: it for name, it in points.items() if name not in sides})
                    points[variant.name] = points.pop(former) if former else []
                points[variant.name].append(point)
        self.trends = {name: Trend(it, self.runs[-1].run.record.margin) for name, it in points.items()}

    @property
    def latest(self) -> RunState | None:
        """The run that the gate judges: the last in which a trial ran to an end of its own."""
        ran = (it for it in reversed(self.runs) if any(trial.state != "cancelled" for trial in it.outcomes.values()))
        return next(ran, None)

    @property
    def may_miss_the_latest(self) -> bool:
        """A run that cannot be read may be a later one of this recipe."""
        return any(not self.latest or created > self.latest.run.record.created for created in self._unreadable_times)

    def change_points(self) -> list[ChangePoint]:
        order = {run_id: place for place, run_id in enumerate(self._points)}
        return sorted(
            (it for trend in self.trends.values() for it in trend.change_points()), key=lambda it: order[it.run]
        )

    def regressions(self) -> list[str]:
        """A sentence for each variant of the latest run that is slower than it was, or that failed outright."""
        found = []
        latest = self.latest
        for name, side in latest.sides().items() if latest else ():
            if side.measured:
                found.append(self.trends[name].regression())
            elif latest and any(trial.state != "cancelled" for trial in side.trials):
                found.append(f"{name} has no trial that succeeded in the run {latest.run.record.id}.")
        return [sentence for sentence in found if sentence]

    def notes(self) -> list[str]:
        stand_in = any(trend.variant.stand_in for trend in self.trends.values())
        own = (note for trend in self.trends.values() for note in trend.notes())
        latest = self._points[self.runs[-1].run.record.id] if len(self.runs) > LASTING else []
        new = [name for it in latest if len(self.trends[name := it.side.variant.name].points) <= LASTING]
        unjudged = [f"Too few runs have measured {'; '.join(new)} for the gate to go by."] * bool(new)
        return [*own, *unjudged, *self._unreadable, *[STAND_IN_NOTE] * stand_in]

    def overviews(self) -> Iterator[dict[str, Any]]:
        for standing in self.runs:
            points = self._points[standing.run.record.id]
            variants = [{"name": it.side.variant.name, "step_time_s": it.step_time_s} for it in points]
            yield {**standing.overview(), "variants": variants}

    def as_json(self) -> dict[str, Any]:
        return {
            "recipe": self.name,
            "runs": list(self.overviews()),
            "change_points": [it.model_dump(mode="json") for it in self.change_points()],
            "regressions": self.regressions(),
            "notes": self.notes(),
        }

    def _standing(self, store: Store, run_id: str, until: RunRecord | None) -> RunState | None:
        try:
            run = store.find(run_id)
            if run and run.record.name != self.name:
                self.other_names.add(run.record.name)
            elif run and is_tracked(run.record) and (not until or run.record.created <= until.created):
                standing = RunState(run)
                if run.objects.read(f"{run.key}/{_ACCEPTED}") is not None:
                    self._accepted.add(run_id)
                return standing
        except InputError as error:
            self._unreadable.append(f"The run {run_id} is left out: {error}")
            name, created = store.glance(run_id) or (self.name, math.inf)
            if name == self.name:
                self._unreadable_times.append(created)
        return None


def _former_name(variant: Variant, gone: Mapping[str, Sequence[Point]]) -> str | None:
    """Of the series that it goes on with. A run with --ab renames a series, and leaves a short one beside it."""
    same_cell = [name for name, points in gone.items() if _is_same_cell(points[-1].side.variant, variant)]
    same_name = [name for name, points in gone.items() if any(it.side.variant.name == variant.name for it in points)]
    established = [name for name in same_cell if len(gone[name]) > LASTING]
    return next((names[0] for names in (established, same_name, same_cell) if len(names) == 1), None)


def _is_same_cell(one: Variant, other: Variant) -> bool:
    """Whether they agree on every axis that either has; or, since an axis may hold named cases, on all else."""
    ours, theirs = ({**it.facts(), **it.axes} for it in (one, other))
    return all(ours.get(it) == theirs.get(it) for it in (*one.axes, *other.axes)) or one.facts() == other.facts()


def history_of(store: Store, name: str) -> History:
    history = History(store, name)
    if not history.runs:
        near = did_you_mean(name, history.other_names)
        raise InputError(f"There is no run of a recipe {name} in {store.place}.{near} See `slicebench list`.")
    return history


def regression(store: Store, run_id: str) -> str | None:
    """A sentence if this run fails the gate, judged by the runs of its recipe up to it."""
    record = store.open(run_id).record
    history = History(store, record.name, until=record)
    is_judged = history.latest and history.latest.run.record.id == run_id
    return (" ".join(history.regressions()) or None) if is_judged else None


def accept(run: StoredRun) -> None:
    """From now on the gate takes this run's level as the one to keep to."""
    run.write(_ACCEPTED, Versioned())


def is_tracked(record: RunRecord) -> bool:
    return strategy_class(record).tracked
