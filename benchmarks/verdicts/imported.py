"""This module finds the caveats of trials that ran elsewhere, and were imported from their logs."""

from collections.abc import Iterator
from statistics import median

from benchmarks.store.records import Summary
from benchmarks.trainers.registry import trainer_of
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.sides import VariantTrials

_SAME_TOKENS = 0.02
_MOST_NAMED = 6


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
