"""Read from the store how noisy a recipe's trials have been, and how long they took.

A run keeps what was read when it started. So later runs never change its verdicts, and it can be resumed.
"""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

from benchmarks.errors import InputError
from benchmarks.measure.chip_hours import seconds_held
from benchmarks.measure.old_summaries import finished_trials
from benchmarks.measure.outcomes import begun_trials
from benchmarks.runs.start import id_with_stem
from benchmarks.store.newest import run_ids_of
from benchmarks.store.records import Past, RunRecord, Summary
from benchmarks.store.runs import Store, StoredRun
from benchmarks.verdicts.noise import Scatter, without_stragglers
from benchmarks.verdicts.sides import VariantTrials

_MOST_RUNS_READ = 30
_MOST_RUNS_GLANCED_AT = 1000
_ENOUGH_DEGREES_OF_FREEDOM = 50
_SINGLE_TRIALS_IN_A_GROUP = 5
"""Runs with one trial are grouped by so few that a lasting change of speed spoils only one group."""


@dataclass
class _Collected:
    """What earlier runs hold of one kind of trial."""

    runs: list[str] = field(default_factory=list)
    scatters: list[Scatter] = field(default_factory=list)
    single_trials: defaultdict[str, list[VariantTrials]] = field(default_factory=lambda: defaultdict(list))
    """The variants that had one trial in their run, by all their settings and flags."""
    seconds: list[float] = field(default_factory=list)

    @property
    def is_enough(self) -> bool:
        return Scatter.pooled(self.scatters).degrees_of_freedom >= _ENOUGH_DEGREES_OF_FREEDOM

    def add(self, run_id: str, side: VariantTrials) -> None:
        if run_id not in self.runs:
            self.runs.append(run_id)
        self.seconds += [seconds_held(trial) for trial in side.measured]
        if len(side.log_costs) > 1:
            self.scatters.append(Scatter.of(side.log_costs))
        else:
            self.single_trials[json.dumps(side.variant.facts(), sort_keys=True)].append(side)

    def as_past(self) -> Past:
        scatters = [scatter for scatter in (*self.scatters, *self._across_runs()) if scatter.degrees_of_freedom]
        ordinary = without_stragglers(scatters)
        pooled = Scatter.pooled(ordinary)
        return Past(
            runs=tuple(self.runs),
            noise=pooled.noise,
            degrees_of_freedom=min(pooled.degrees_of_freedom, _ENOUGH_DEGREES_OF_FREEDOM),
            has_stragglers=len(ordinary) < len(scatters),
            trial_s=median(self.seconds),
        )

    def _across_runs(self) -> Iterator[Scatter]:
        for sides in self.single_trials.values():
            for start in range(0, len(sides), _SINGLE_TRIALS_IN_A_GROUP):
                trials = [side.measured[0] for side in sides[start : start + _SINGLE_TRIALS_IN_A_GROUP]]
                yield Scatter.of(VariantTrials(sides[0].variant, trials).log_costs)


def with_past(record: RunRecord, store: Store) -> RunRecord:
    """Return the record with what the latest runs of its recipe say about its kinds of trial."""
    return record.model_copy(update={"past": past_from(record, _earlier_runs(record, store))})


def past_from(record: RunRecord, runs: Iterator[tuple[str, Sequence[VariantTrials]]]) -> dict[str, Past]:
    """Return the past of each of the record's kinds of trial. `runs` gives ids and sides, with the newest first."""
    by_kind = {variant.kind_of_trial: _Collected() for variant in record.variants}
    for run_id, sides in runs:
        wanted = {kind for kind, collected in by_kind.items() if not collected.is_enough}
        for side in sides:
            if side.variant.kind_of_trial in wanted and side.measured:
                by_kind[side.variant.kind_of_trial].add(run_id, side)
        if all(collected.is_enough for collected in by_kind.values()):
            break
    return {kind: collected.as_past() for kind, collected in by_kind.items() if collected.runs}


def _earlier_runs(record: RunRecord, store: Store) -> Iterator[tuple[str, Sequence[VariantTrials]]]:
    run_ids = store.run_ids()
    if len(run_ids) > _MOST_RUNS_GLANCED_AT:
        # The ids that slicebench makes begin with the recipe's name, and end in the time.
        stem = id_with_stem(record.name, "")
        run_ids = sorted(run_id for run_id in run_ids if run_id.startswith(stem))[-_MOST_RUNS_GLANCED_AT:]
    is_on_a_cluster = record.variants[0].settings.cluster.is_named
    for run_id in run_ids_of(store.objects, record.name, run_ids)[:_MOST_RUNS_READ]:
        with contextlib.suppress(InputError):  # A run that cannot be read lends nothing.
            run = store.find(run_id)
            if run and run_id != record.id and run.record.local != is_on_a_cluster:
                yield run_id, _sides_of(run)


def _sides_of(run: StoredRun) -> list[VariantTrials]:
    variants = run.variants()
    trials: defaultdict[str, list[Summary]] = defaultdict(list)
    for (name, _), summary in finished_trials(run, begun_trials(run, variants), "with_slow_steps").items():
        trials[name].append(summary)
    return [VariantTrials(variants[name], summaries) for name, summaries in trials.items()]
