"""This module defines a run's result. `--json` prints it, and tables and reports are made from it."""

from collections.abc import Iterable, Sequence
from statistics import fmean, geometric_mean
from typing import Any, Self

from pydantic import Field, field_serializer

from benchmarks.loop.conclusion import Effect, Statement
from benchmarks.measure.chip_hours import chip_hours
from benchmarks.record import Record
from benchmarks.spec.keys.metrics import CHIP_TIME, MetricInfo
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compare import Comparison, VariantTrials
from benchmarks.verdicts.cost import WORKED_OUT_FIGURES, seconds_per_step
from benchmarks.verdicts.own_caveats import own_caveats
from benchmarks.verdicts.ranking import Ranked
from benchmarks.verdicts.references import AgainstReference

STAND_IN_NOTE = (
    "The stand-in is one plain JAX process that drives all the devices. It is not Pathways, whose servers exist only "
    "as Google's images, and its figures say nothing about Pathways or TPUs."
)


class VariantResult(Record):
    """This is one variant's result. Its figures are geometric means over the trials that succeeded."""

    name: str
    settings: dict[str, Any]
    """The variant's value on each axis of the matrix."""
    accelerator: str
    chips: int
    stand_in: bool
    image: str | None
    flags: dict[str, list[str]]
    """The flags of each role."""
    step_time_s: float | None
    tokens_per_s_per_chip: float | None
    tflops_per_chip: float | None
    mfu: float | None
    time_to_first_step_s: float | None
    trials: Sequence[Summary]
    vs_baseline: Comparison | None
    mean_step_time_s: float | None = None
    metrics: dict[str, float] = Field(default_factory=dict)
    """Those that were read from the log, and first_step, goodput or recovery if `compare_by` names it."""
    units: dict[str, str] = Field(default_factory=dict)
    """The unit of each of `metrics`."""
    caveats: Sequence[Caveat] = ()
    """The reasons to doubt its figures. `vs_baseline` has these too, beside those that come from comparing."""
    expected_step_time_s: float | None = None
    """This and the next two come from `slicebench estimate`. They are None where it cannot estimate the variant."""
    expected_step_time_range_s: tuple[float, float] | None = None
    ideal_step_time_s: float | None = None
    chip_hours: float = 0
    """The time for which its trials held chips, times the chips. Every try counts, and time in a queue does not."""
    reference: AgainstReference | None = None
    """The published figures that the recipe gives, and the differences from them."""

    @field_serializer("trials")
    def _without_evidence(self, trials: Sequence[Summary]) -> list[dict[str, Any]]:
        """The evidence is bulky, and its keys are no promise to programs. The caveats say what it shows."""
        left_out: dict[str, Any] = {"evidence": True, "earlier_tries": {"__all__": {"evidence"}}}
        return [trial.model_dump(mode="json", exclude=left_out) for trial in trials]

    @classmethod
    def of(
        cls,
        side: VariantTrials,
        comparison: Comparison | None,
        spent: float | None = None,
        fresh_rounds: Sequence[int] = (),
    ) -> Self:
        """Return the result of a variant's trials. `comparison` is the one with its baseline.

        `spent` is its chip-hours, for a caller that knows of tries that never finished. With `fresh_rounds`, only
        those give the figures.
        """
        variant = side.variant
        if spent is None:
            spent = sum(chip_hours(trial, variant.chips) for trial in side.trials)
        trials = [_with_compared_metric(trial, variant) for trial in side.trials]
        measured = [trial for trial in trials if trial.state == "succeeded"]
        if fresh_rounds:
            measured = [trial for trial in measured if trial.round in fresh_rounds]
        metrics = _typical_metrics(measured)
        flags_by_role: dict[str, list[str]] = {}
        for flag in variant.flags.flags:
            flags_by_role.setdefault(flag.role, []).append(flag.text)
        result = cls(
            name=variant.name,
            settings=variant.axes,
            accelerator=variant.settings.accelerator,
            chips=variant.chips,
            stand_in=variant.stand_in,
            image=variant.settings.image,
            flags=flags_by_role,
            step_time_s=_typical(trial.step_time_s for trial in measured),
            tokens_per_s_per_chip=_typical(trial.tokens_per_s_per_chip for trial in measured),
            tflops_per_chip=_typical(trial.tflops_per_chip for trial in measured),
            mfu=_typical(trial.mfu for trial in measured),
            time_to_first_step_s=_typical(trial.time_to_first_step_s for trial in measured),
            mean_step_time_s=_typical(map(seconds_per_step, measured)),
            metrics=metrics,
            units={name: variant.settings.metric_info(name).unit for name in metrics},
            caveats=own_caveats(side),
            trials=trials,
            vs_baseline=comparison,
            chip_hours=spent,
            **_estimated(variant),
        )
        if variant.settings.reference is None:
            return result
        return result.model_copy(update={"reference": AgainstReference.of(variant.settings.reference, dict(result))})


class RunResult(Record):
    """This is a run's result, as far as the run has come."""

    run: str
    store: str | None = Field(default=None, exclude=True)
    """The place of the store that holds the run."""
    recipe: str
    created: float
    state: str
    """running, finished, cancelled or unfinished. An unfinished run has trials left, but no client drives them."""
    ok: bool
    """Whether the run has finished, and nothing failed that should not have. This decides the exit status."""
    is_ok_so_far: bool = Field(default=True, exclude=True)
    """Whether nothing has failed yet that should not have. This decides the exit status of a run that is detached."""
    variants: Sequence[VariantResult]
    metric: MetricInfo = CHIP_TIME
    """What the verdicts and the ranking go by."""
    ranking: Sequence[Ranked] = ()
    """The variants that were measured, with the best first. It is empty if their costs cannot be compared."""
    owner: str = ""
    """The user who started the run, or who made its schedule."""
    chip_hours: float = 0
    """The sum over its variants, as far as the run has been recorded."""
    cost: float | None = None
    """What those chip-hours cost by `prices`. It is None if a price is missing."""
    unpriced_chips: Sequence[str] = ()
    """The run's chips that have no price."""
    stopped_by_budget: bool = False
    """Whether the run ended at its `chip_hours` with trials left. Its answer is then only the best so far."""
    notes: Sequence[str] = ()
    answer: Sequence[str] = ()
    """An experiment's conclusion, or the health of long trials, as lines for the terminal."""
    findings: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """The conclusion as data. In JSON, these keys stand at the top level."""
    statements: Sequence[Statement] = Field(default=(), exclude=True)
    """The lines of `answer`, as sentences and the lists that belong to them."""
    summary: Sequence[str] = Field(default=(), exclude=True)
    """Whole sentences with which a report on an experiment opens. It is empty where the verdicts are the answer."""
    effects: Sequence[Effect] = Field(default=(), exclude=True)
    """The table of an ablation, with the largest effect first. It is empty for any other run."""

    def as_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {**self.model_dump(mode="json"), **self.findings}


def _with_compared_metric(trial: Summary, variant: Variant) -> Summary:
    """A metric that is worked out, and not read from the log, stands among the others when verdicts go by it."""
    name = variant.settings.compare_by
    value = WORKED_OUT_FIGURES[name](trial) if name in WORKED_OUT_FIGURES else None
    if value is None:
        return trial
    return trial.model_copy(update={"metrics": {**trial.metrics, name: value}})


def _typical_metrics(trials: Iterable[Summary]) -> dict[str, float]:
    """Return each metric's geometric mean. Where a value is 0 or less there is none, and the plain mean stands in."""
    values_by_name: dict[str, list[float]] = {}
    for trial in trials:
        for name, value in trial.metrics.items():
            values_by_name.setdefault(name, []).append(value)
    typical = {}
    for name, values in values_by_name.items():
        typical[name] = (_typical(values) if min(values) > 0 else None) or fmean(values)
    return typical


def _estimated(variant: Variant) -> dict[str, Any]:
    if variant.accelerator.chip is None:
        return {}
    from benchmarks.estimates.variants import estimate_if_any

    estimate = estimate_if_any(variant)
    if estimate is None:
        return {}
    return {
        "expected_step_time_s": estimate.step_time_s,
        "expected_step_time_range_s": estimate.step_time_range_s,
        "ideal_step_time_s": estimate.ideal.total,
    }


def _typical(values: Iterable[float | None]) -> float | None:
    """Return the geometric mean of the values that are known."""
    known = [value for value in values if value]
    if not known:
        return None
    if len(set(known)) == 1:  # The mean would add a rounding error to a figure that is exact.
        return known[0]
    return geometric_mean(known)
