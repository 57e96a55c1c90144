"""These are the questions about stored trials that several experiments ask."""

from collections.abc import Iterable

from benchmarks.measure.outcomes import Outcomes
from benchmarks.spec.variant import Variant
from benchmarks.store.records import RunRecord, Summary
from benchmarks.verdicts.compare import VariantTrials


def sides_of(variants: Iterable[Variant], outcomes: Outcomes) -> dict[str, VariantTrials]:
    """Return the finished trials of each of these variants, by its name."""
    trials: dict[str, list[Summary]] = {}
    for (name, _), summary in sorted(outcomes.items()):
        trials.setdefault(name, []).append(summary)
    return {variant.name: VariantTrials(variant, trials.get(variant.name, [])) for variant in variants}


def outcomes_of(sides: Iterable[VariantTrials]) -> Outcomes:
    """Return the finished trials among those of the sides."""
    outcomes = {}
    for side in sides:
        for trial in side.trials:
            if trial.is_finished:
                outcomes[trial.variant, trial.round] = trial
    return outcomes


def began_under_first_release(record: RunRecord) -> bool:
    """0.1.0 stored no conclusions. So its experiments are replayed, and must choose the trials that it chose."""
    return record.slicebench == "0.1.0"
