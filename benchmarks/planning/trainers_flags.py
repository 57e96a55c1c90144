"""A trainer may set some flags in its own process, unless the recipe gives them a value. No edit can remove those."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.planning.command_flags import as_typed
from benchmarks.spec.variant import Variant, flags_for
from benchmarks.trainers.registry import trainer_of
from xla_flags import Edit, FlagSet, PlacedFlag

_MOST_NAMED = 5


def with_trainers_flags(variant: Variant) -> FlagSet:
    """Return the flags that the variant's compiler really gets: the trainer's own, and the recipe's over them."""
    own_edits = _own_edits(variant)
    if not own_edits:
        return variant.flags
    recipes_edits = []
    for flag in variant.flags.flags:
        channel = None if flag.channel == "args" else flag.channel
        recipes_edits.append(Edit("add", as_typed(flag.channel, flag.text), flag.source, flag.role, channel))
    return flags_for(variant.settings, (*own_edits, *recipes_edits))


def why_not_removable(removal: Edit, variants: Iterable[Variant]) -> str | None:
    """Return a sentence if the edit names flags that a variant's trainer sets by itself."""
    for variant in variants:
        named = _own_flags_named_by(variant, [removal])
        if named:
            return _why_they_stay(trainer_of(variant).name, [flag.text for flag in named])
    return None


def warn_of_flags_that_stay(variants: Iterable[Variant]) -> Iterator[str]:
    """Warn of flags that the variants remove, and that their trainer then sets all the same."""
    staying_by_trainer: dict[str, dict[str, None]] = {}
    for variant in variants:
        for text in _flags_that_stay(variant):
            staying_by_trainer.setdefault(trainer_of(variant).name, {})[text] = None
    for name, flags in staying_by_trainer.items():
        yield f"Some of the flags that are removed stay in effect: {_why_they_stay(name, list(flags))}"


def _flags_that_stay(variant: Variant) -> list[str]:
    removals = [edit for edit in variant.edits if _is_removal(edit)]
    if not removals:
        return []
    own_edits = _own_edits(variant)
    if not own_edits:
        return []
    # A flag also goes with its bundle, and then no edit names it.
    additions = tuple(edit for edit in variant.edits if not _is_removal(edit))
    unwanted = _names(flags_for(variant.settings, additions))
    unwanted.update(flag.name for flag in _own_flags_named_by(variant, removals))
    unwanted -= _names(variant.flags)
    return [flag.text for flag in flags_for(variant.settings, own_edits).flags if flag.name in unwanted]


def _own_flags_named_by(variant: Variant, removals: Sequence[Edit]) -> list[PlacedFlag]:
    own_edits = _own_edits(variant)
    left = _names(flags_for(variant.settings, (*own_edits, *removals)))
    return [flag for flag in flags_for(variant.settings, own_edits).flags if flag.name not in left]


def _why_they_stay(trainer_name: str, flags: Sequence[str]) -> str:
    named = ", ".join(flags[:_MOST_NAMED])
    if len(flags) > _MOST_NAMED:
        named += f" and {len(flags) - _MOST_NAMED} more"
    return f"`trainer: {trainer_name}` sets {named} by itself. To turn such a flag off, add it with another value."


def _own_edits(variant: Variant) -> tuple[Edit, ...]:
    trainer = trainer_of(variant)
    origin = f"`trainer: {trainer.name}` itself"
    return tuple(Edit("add", flag, origin) for flag in trainer.own_flags(variant.settings))


def _is_removal(edit: Edit) -> bool:
    return edit.action in ("remove", "remove_bundle")


def _names(flags: FlagSet) -> set[str]:
    return {flag.name for flag in flags.flags}
