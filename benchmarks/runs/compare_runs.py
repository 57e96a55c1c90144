"""Gives verdicts across two runs. Their trials shared no rounds, so nothing is paired."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.record import Record
from benchmarks.runs.read import RunState
from benchmarks.runs.result import STAND_IN_NOTE, VariantResult
from benchmarks.store.records import RunRecord
from benchmarks.store.runs import Store
from benchmarks.verdicts.compare import Rules, VariantTrials, compare, differences
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE
from xla_flags.spelling import did_you_mean

# A difference in one of these settings earns a warning. Flags, images and versions are what runs are compared for.
_KEYS_OF_THE_WORK = {
    "trainer",
    "model",
    "command",
    "params",
    "tokens_per_step",
    "steps",
    "warmup_steps",
    "step_pattern",
}
_KEYS_OF_THE_MACHINE = {"accelerator", "slices", "framework", "mesh"}


class RunComparison(Record):
    """The verdicts on one run's variants against their counterparts in another run."""

    run: str
    baseline_run: str
    variants: Sequence[VariantResult]
    """Each has its verdict in `vs_baseline`."""
    warnings: Sequence[str]

    def as_json(self) -> dict[str, Any]:
        """Return what `slicebench compare --json` prints."""
        return self.model_dump(mode="json")


@dataclass(frozen=True)
class _Selection:
    """A run, and those of its variants that are to be compared."""

    record: RunRecord
    state: str
    sides: Mapping[str, VariantTrials]


class _Pair(NamedTuple):
    side: VariantTrials
    baseline: VariantTrials


def compare_runs(store: Store, baseline: str, other: str, listener: Listener) -> RunComparison:
    """Compare `other` with `baseline`. Each is RUN or RUN:VARIANT. The listener gets the result's warnings."""
    old = _select(store, baseline)
    new = _select(store, other)
    pairs = _pairs(old, new)
    if not pairs:
        raise InputError(
            f"No variant of {other} ({'; '.join(new.sides)}) has a counterpart in {baseline} ({'; '.join(old.sides)}). "
            "Give two different runs, and name the variants as RUN:VARIANT."
        )
    rules = Rules(FALSE_VERDICT_RATE / len(pairs), new.record.margin, new.record.loss_tolerance, paired=False)
    variants = []
    for pair in pairs:
        comparison = compare(pair.side, pair.baseline, rules)
        variants.append(VariantResult.of(pair.side, comparison))
    warnings = list(dict.fromkeys(_warnings(old, new, pairs)))
    for warning in warnings:
        listener.warn(warning)
    return RunComparison(run=new.record.id, baseline_run=old.record.id, variants=variants, warnings=warnings)


def _select(store: Store, run_and_variant: str) -> _Selection:
    run_id, _, variant = run_and_variant.partition(":")
    run = store.open(run_id)
    run_state = RunState(run)
    sides = run_state.sides()
    if variant:
        if variant not in sides:
            suggestion = did_you_mean(variant, sides)
            raise InputError(f"The run {run_id} has no variant {variant}.{suggestion} It has {'; '.join(sides)}.")
        sides = {variant: sides[variant]}
    return _Selection(run.record, run_state.state, sides)


def _pairs(old: _Selection, new: _Selection) -> list[_Pair]:
    pairs = []
    for side in new.sides.values():
        baseline = _counterpart(side, old, new)
        if baseline is None:
            continue
        is_itself = old.record.id == new.record.id and side.variant.name == baseline.variant.name
        if not is_itself:
            pairs.append(_Pair(side, baseline))
    return pairs


def _counterpart(side: VariantTrials, old: _Selection, new: _Selection) -> VariantTrials | None:
    """Return the old run's variant with the same name, or else the same axes, or else the same settings.

    If none matches and the old run has only one variant, return that one.
    """
    variant = side.variant
    if variant.name in old.sides:
        return old.sides[variant.name]
    unclaimed = [other for name, other in old.sides.items() if name not in new.sides]
    candidates = [other for other in unclaimed if other.variant.axes == variant.axes]
    if not candidates:
        facts = variant.facts()
        candidates = [other for other in unclaimed if other.variant.facts() == facts]
    if not candidates and len(old.sides) == 1:
        candidates = unclaimed
    return candidates[0] if len(candidates) == 1 else None


def _warnings(old: _Selection, new: _Selection, pairs: Sequence[_Pair]) -> Iterator[str]:
    for selection in (old, new):
        if selection.state != "finished":
            yield f"The run {selection.record.id} is {selection.state}."
    are_clusters_known = not (old.record.is_imported or new.record.is_imported)
    if are_clusters_known and old.record.context != new.record.context:
        yield "The runs are unlike: they ran on different clusters."
    for pair in pairs:
        yield from _warnings_of_pair(pair)
    yield from _warning_of_unmatched(new, {pair.side.variant.name for pair in pairs})
    yield from _warning_of_unmatched(old, {pair.baseline.variant.name for pair in pairs})


def _warnings_of_pair(pair: _Pair) -> Iterator[str]:
    unlike = []
    for difference in differences(pair.side, pair.baseline):
        key = difference.what.partition(".")[0]
        if key in _KEYS_OF_THE_WORK or key in _KEYS_OF_THE_MACHINE:
            unlike.append(difference.what)
    if unlike:
        yield f"The runs are unlike: {pair.side.variant.name} differs from its baseline in {', '.join(unlike)}."
    if pair.side.variant.stand_in or pair.baseline.variant.stand_in:
        yield STAND_IN_NOTE


def _warning_of_unmatched(selection: _Selection, matched_names: set[str]) -> Iterator[str]:
    unmatched = [name for name in selection.sides if name not in matched_names]
    if unmatched:
        yield f"Only in {selection.record.id}, and so not compared: {'; '.join(unmatched)}."
