"""This module finds the caveats of trials that ran elsewhere, and were imported from their logs."""

from collections.abc import Iterator
from statistics import median

from benchmarks.store.records import Summary
from benchmarks.trainers.registry import trainer_of
from benchmarks.verdicts.caveats import Caveat, Doubt
from benchmarks.verdicts.sides import VariantTrials

_SAME_TOKENS = 0.02
_MOST_NAMED = 6
_GAP_OF_TWO_RUNS = 0.03
"""Where runs vary by 1%, one run of each side gives a ratio that is seldom off by more than this."""


def is_imported(side: VariantTrials) -> bool:
    return any(trial.imported_from for trial in side.trials)


def caveats_of_import(side: VariantTrials) -> Iterator[Caveat]:
    if not (is_imported(side) and side.measured):
        return
    # Every imported variant has this very message, so a result gives it once.
    message = (
        "Trials that were imported from logs were not interleaved with the others. The day or the machines may explain "
        "a small difference."
    )
    yield Caveat(kind="not_interleaved", message=message)
    if _may_be_one_run(side):
        message = (
            f"The logs of {side.variant.name} have the same pace, and no times or names that set them apart. They "
            "count as separate trials, but may be the hosts of one run. Import them with --separate if they are "
            "separate runs, or else give one host's log for each run."
        )
        yield Caveat(kind="maybe_one_run", message=message)

    phrases = list(_other_tokens(side))
    for evidence in side.evidence:
        phrases += evidence.log_differs
    phrases = list(dict.fromkeys(phrases))
    if len(phrases) > _MOST_NAMED:
        phrases[_MOST_NAMED:] = [f"and {len(phrases) - _MOST_NAMED:,} more params differ"]
    if phrases:
        message = (
            f"A log of {side.variant.name} disagrees with the recipe: {'; '.join(phrases)}. Is it the log of another "
            "variant, or of another recipe?"
        )
        yield Caveat(kind="log_differs", message=message)


def doubts_of_import(side: VariantTrials, baseline: VariantTrials) -> Iterator[Doubt]:
    """The hosts of one run agree far better than runs do, so their interval would be too narrow."""
    if _may_be_one_run(side) or _may_be_one_run(baseline):
        yield Doubt("maybe_one_run", _GAP_OF_TWO_RUNS, _GAP_OF_TWO_RUNS, is_sides_fault=False)


def _may_be_one_run(side: VariantTrials) -> bool:
    """A few separate runs have the same pace by chance. Of hosts, at least half repeat another."""
    repeating = sum(evidence.maybe_one_run for evidence in side.evidence)
    return repeating > 0 and 2 * repeating >= len(side.measured)


def _other_tokens(side: VariantTrials) -> Iterator[str]:
    """Yield a phrase if the logged rates show other work in a step than the recipe does."""
    variant = side.variant
    wanted = trainer_of(variant).tokens_per_step(variant)
    if not wanted:
        return
    counts = []
    for trial in side.measured:
        tokens = _tokens_per_step(trial, variant.chips)
        rounding = trial.step_time_resolution_s / (trial.step_time_s or 1)
        if tokens and abs(tokens / wanted - 1) > _SAME_TOKENS + rounding:
            counts.append(tokens)
    if counts:
        per_device = median(counts) / variant.devices
        yield (
            f"a device has about {per_device:,.0f} tokens in a step in the log and {wanted / variant.devices:,.0f} in "
            "the recipe"
        )


def _tokens_per_step(trial: Summary, chips: int) -> float | None:
    if not (trial.mean_step_time_s and trial.evidence and trial.evidence.chip_s_per_token):
        return None
    return trial.mean_step_time_s * chips / trial.evidence.chip_s_per_token
