"""A blocker is a reason why a real run would fail. A dry run only warns of it."""

from collections.abc import Iterable

from benchmarks.checks.artifacts import profile_blockers
from benchmarks.errors import InputError
from benchmarks.spec.variant import Variant
from benchmarks.trainers.registry import trainer_of


def blockers(variants: Iterable[Variant]) -> list[str]:
    """Return the reasons to refuse a real run, each one once."""
    reasons: list[str] = []
    for variant in variants:
        reasons += trainer_of(variant).blockers(variant)
        reasons += profile_blockers(variant)
    return list(dict.fromkeys(reasons))


def refuse_blockers(variants: Iterable[Variant]) -> None:
    if reasons := blockers(variants):
        raise InputError(*reasons)
