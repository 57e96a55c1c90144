"""A stored run's result, from its summaries. Steps are read only for trials that are still going."""

from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks.experiments import strategy_for
from benchmarks.measure.objectives import health_lines, is_watched
from benchmarks.measure.outcomes import Key, begun_trials, final_summary, summary_so_far
from benchmarks.runs.result import STAND_IN_NOTE, RunResult, VariantResult
from benchmarks.spec.variant import Variant
from benchmarks.store.lease import driver_of
from benchmarks.store.records import Summary
from benchmarks.store.runs import StoredRun
from benchmarks.text import counted
from benchmarks.verdicts.compare import VariantTrials


class RunState:
    """Where a run stands."""

    def __init__(self, run: StoredRun) -> None:
        self.run, self.strategy = run, strategy_for(run.record)
        self.variants = run.variants()
        self.begun = begun_trials(run, self.variants)
        summaries = {key: final_summary(run, trial) for key, trial in self.begun.items()}
        self.outcomes = {key: summary for key, summary in summaries.items() if summary}
        self.unfinished = self.strategy.next_trials(self.outcomes)

    @property
    def state(self) -> str:
        if self.unfinished and driver_of(self.run):
            return "running"
        if self.run.is_cancelled():
            return "cancelled"
        return "unfinished" if self.unfinished else "finished"

    def sides(self, trials: Mapping[Key, Summary] | None = None) -> dict[str, VariantTrials]:
        """By variant; by default with the finished trials."""
        variants: dict[str, Variant] = {**self.variants, **{it.variant.name: it.variant for it in self.unfinished}}
        by_variant: dict[str, list[Summary]] = {name: [] for name in variants}
        for (name, _), summary in sorted((self.outcomes if trials is None else trials).items()):
            by_variant[name].append(summary)
        return {name: VariantTrials(variant, by_variant[name]) for name, variant in variants.items()}

    def overview(self) -> dict[str, Any]:
        record = self.run.record
        succeeded = sum(summary.state == "succeeded" for summary in self.outcomes.values())
        return {
            "run": record.id,
            "recipe": record.name,
            "created": record.created,
            "state": self.state,
            "trials": len(self.outcomes) + len(self.unfinished),
            "succeeded": succeeded,
            "failed": len(self.outcomes) - succeeded,
        }


def result_of(run: StoredRun) -> RunResult:
    standing = RunState(run)
    state, trials = standing.state, dict(standing.outcomes)
    for trial in standing.unfinished:
        key = (trial.variant.name, trial.round)
        is_live = key in standing.begun and (state == "running" or not run.record.local)
        pending = Summary(variant=trial.variant.name, round=trial.round, state="pending")
        trials[key] = summary_so_far(run, standing.begun[key]) if is_live else pending
    sides = standing.sides(trials)
    comparisons = standing.strategy.comparisons(sides)
    conclusion = standing.strategy.conclusion(standing.outcomes, comparisons)
    return RunResult(
        run=run.record.id,
        recipe=run.record.name,
        created=run.record.created,
        state=state,
        ok=conclusion.ok and state != "cancelled",
        variants=[VariantResult.of(side, comparisons.get(name)) for name, side in sides.items()],
        notes=[*_notes(sides), *_unknown_settings_note(run)],
        answer=[*conclusion.answer, *_health_so_far(sides)],
        findings=dict(conclusion.findings),
    )


def _health_so_far(sides: Mapping[str, VariantTrials]) -> Iterator[str]:
    for side in sides.values():
        for trial in side.trials:
            if trial.state in ("running", "queued") and is_watched(trial, side.variant.settings):
                yield from health_lines(trial, side.variant.settings)


def _unknown_settings_note(run: StoredRun) -> Iterator[str]:
    if names := run.record.unknown_settings:
        yield (
            f"This run uses {', '.join(names)}, which this slicebench does not know and has passed over. The version "
            f"that wrote it ({run.record.slicebench}) may judge it differently."
        )


def _notes(sides: Mapping[str, VariantTrials]) -> Iterator[str]:
    if any(side.variant.stand_in for side in sides.values()):
        yield STAND_IN_NOTE
    for name, side in sides.items():
        if len({trial.images["trainer"] for trial in side.trials if "trainer" in trial.images}) > 1:
            yield f"The trials of {name} ran different builds of its image. Pin the image by its digest."
        if gaps := sum(trial.gaps for trial in side.trials):
            yield f"The logs of {name} have {counted(gaps, 'gap')}, so some steps may be missing."
        if any((trial.mfu or 0) > 1 for trial in side.trials):
            yield f"The MFU of {name} is against the chip's bf16 peak. Above 100%, it ran in fewer bits or miscounts."
