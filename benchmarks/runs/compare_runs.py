"""Verdicts across two runs. Their trials shared no rounds, so nothing is paired."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

from benchmarks.errors import InputError
from benchmarks.record import Record
from benchmarks.runs.read import RunState
from benchmarks.runs.result import STAND_IN_NOTE, VariantResult
from benchmarks.store.runs import Store
from benchmarks.verdicts.compare import Rules, VariantTrials, compare, differences
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE
from xla_flags.spelling import did_you_mean

# What makes it other work or another machine. Flags, images and versions are what runs are compared for.
_UNLIKE = {"trainer", "model", "command", "params", "tokens_per_step", "steps", "warmup_steps", "step_pattern"}
_UNLIKE |= {"accelerator", "slices", "framework", "mesh"}


class RunComparison(Record):
    run: str
    baseline_run: str
    variants: Sequence[VariantResult]
    warnings: Sequence[str]

    @classmethod
    def of(cls, store: Store, baseline: str, other: str) -> Self:
        """Each is RUN, or RUN:VARIANT."""
        (before, theirs), (after, ours) = _chosen(store, baseline), _chosen(store, other)
        old, new = before.run.record, after.run.record
        pairs = [(side, match) for side in ours.values() if (match := _match(side, ours, theirs))]
        if old.id == new.id:
            pairs = [(side, match) for side, match in pairs if side.variant.name != match.variant.name]
        if not pairs:
            raise InputError(
                f"No variant of {other} ({'; '.join(ours)}) has a counterpart in {baseline} ({'; '.join(theirs)}). "
                "Give two different runs, and name the variants as RUN:VARIANT."
            )
        rules = Rules(FALSE_VERDICT_RATE / len(pairs), new.margin, new.loss_tolerance, paired=False)
        warnings = [
            *(f"The run {it.run.record.id} is {it.state}." for it in (before, after) if it.state != "finished"),
            *["The runs are unlike: they ran on different clusters."] * (old.context != new.context),
            *(warning for pair in pairs for warning in _unlike(*pair)),
            *_unmatched(new.id, ours, [side for side, _ in pairs]),
            *_unmatched(old.id, theirs, [match for _, match in pairs]),
        ]
        return cls(
            run=new.id,
            baseline_run=old.id,
            variants=[VariantResult.of(side, compare(side, match, rules)) for side, match in pairs],
            warnings=list(dict.fromkeys(warnings)),
        )


def _chosen(store: Store, what: str) -> tuple[RunState, dict[str, VariantTrials]]:
    run_id, _, variant = what.partition(":")
    standing = RunState(store.open(run_id))
    sides = standing.sides()
    if variant and variant not in sides:
        near = did_you_mean(variant, sides)
        raise InputError(f"The run {run_id} has no variant {variant}.{near} It has {'; '.join(sides)}.")
    return standing, {variant: sides[variant]} if variant else sides


def _match(
    side: VariantTrials, ours: Mapping[str, VariantTrials], theirs: Mapping[str, VariantTrials]
) -> VariantTrials | None:
    """The one with its name; or else with its axes' values, or all its settings; or else the only one there is."""
    variant = side.variant
    if variant.name in theirs:
        return theirs[variant.name]
    free = [it for name, it in theirs.items() if name not in ours]
    facts = variant.facts()
    alike = [it for it in free if it.variant.axes == variant.axes] or [it for it in free if it.variant.facts() == facts]
    candidates = alike or (free if len(theirs) == 1 else [])
    return candidates[0] if len(candidates) == 1 else None


def _unlike(side: VariantTrials, baseline: VariantTrials) -> Iterator[str]:
    if unlike := [it.what for it in differences(side, baseline) if it.what.partition(".")[0] in _UNLIKE]:
        yield f"The runs are unlike: {side.variant.name} differs from its baseline in {', '.join(unlike)}."
    if side.variant.stand_in or baseline.variant.stand_in:
        yield STAND_IN_NOTE


def _unmatched(run_id: str, sides: Mapping[str, VariantTrials], matched: Sequence[VariantTrials]) -> Iterator[str]:
    names = {side.variant.name for side in matched}
    if left := [name for name in sides if name not in names]:
        yield f"Only in {run_id}, and so not compared: {'; '.join(left)}."
