"""The parts of a variant's flags that an experiment can leave out one by one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from benchmarks.errors import InputError
from benchmarks.planning.plan import ENOUGH_REPEATS, Plan
from benchmarks.spec.variant import Variant, all_bundles, target_of
from xla_flags import Edit, PlacedFlag, find_bundle
from xla_flags.bundles import fold
from xla_flags.edits import LIST_VALUED
from xla_flags.routing import Role
from xla_flags.spelling import did_you_mean


@dataclass(frozen=True)
class Part:
    """A flag of one role, one member of a list-valued flag, or a bundle."""

    label: str
    """With its role, unless that is where the flag goes by itself."""
    flags: tuple[str, ...]
    role: Role | None
    source: str
    removal: Edit


def parts_of(variant: Variant, by_bundle: bool = False, only: Sequence[str] = ()) -> list[Part]:
    """By bundle, a flag that no bundle set is still a part. `only` holds globs for names of flags and bundles."""

    def is_wanted(*names: str | None) -> bool:
        return not only or any(_matches(name, glob) for name in names if name for glob in only)

    parts = [part for name, part in _bundles(variant) if is_wanted(name)] if by_bundle else []
    for flag in variant.flags.flags:
        if not (by_bundle and flag.bundle):
            parts += (part for name, part in _members(flag, variant) if is_wanted(name, flag.bundle))
    return list({part.removal: part for part in parts}.values())


def without(variant: Variant, parts: Iterable[Part], **changes: Any) -> Variant:
    return variant.edited((part.removal for part in parts), **changes)


def only_variant(plan: Plan, command: str) -> Variant:
    if len(plan.variants) > 1:
        axes = plan.variants[0].axes
        example = " ".join(f"--set {axis}={value}" for axis, value in axes.items())
        raise InputError(
            f"`flags {command}` works on one variant, and the matrix has {len(plan.variants)}. Choose one, as with "
            f"{example}"
        )
    return plan.variants[0].model_copy(update={"baseline": None})


def rounds_for_a_verdict(plan: Plan, command: str) -> int:
    repeats = plan.recipe.repeats if isinstance(plan.recipe.repeats, int) else ENOUGH_REPEATS
    if repeats < 2:
        raise InputError(f"`flags {command}` needs a verdict, and one trial a side gives none. Add --set repeats=5.")
    return repeats


def require_parts(variants: Sequence[Variant], by_bundle: bool, only: Sequence[str]) -> None:
    for glob in only:
        if not any(parts_of(variant, by_bundle, [glob]) for variant in variants):
            near = did_you_mean(glob.lstrip("-"), (flag.name for it in variants for flag in it.flags.flags))
            raise InputError(f"No flag or bundle matches --only {glob}.{near} `slicebench flags explain` lists them.")
    if not any(variant.flags.flags for variant in variants):
        raise InputError("The recipe sets no flags. Add some under `xla_flags`, or with --add-xla-flag.")


def _matches(name: str, glob: str) -> bool:
    """A value picks a member of a list. Any other is ignored, so that a flag can be given as tables print it."""
    (key, _, member), (pattern, _, value) = name.partition("="), glob.lstrip("-").partition("=")
    return fnmatchcase(fold(key), fold(pattern)) and (key not in LIST_VALUED or value in ("", member))


def _members(flag: PlacedFlag, variant: Variant) -> Iterator[tuple[str, Part]]:
    for_neuron = flag.channel == "NEURON_CC_FLAGS"
    usual_role, _ = target_of(variant.settings).route(flag.name, None, flag.channel if for_neuron else None)
    prefix = "neuron_cc:" if for_neuron else "" if flag.role == usual_role else f"{flag.role}:"
    values = flag.text.partition("=")[2] if flag.name in LIST_VALUED else ""
    for member in values.split(","):
        text = f"--{flag.name}={member}" if member else flag.text
        what = text if member else f"--{flag.name}"
        removal = Edit("remove", what, "the experiment", flag.role, flag.channel if for_neuron else None)
        yield what.lstrip("-"), Part(prefix + text, (text,), flag.role, flag.source, removal)


def _bundles(variant: Variant) -> Iterator[tuple[str, Part]]:
    known = all_bundles(variant.settings.bundles)
    for edit in variant.edits:
        if edit.action == "add_bundle":
            name = find_bundle(edit.what, known).name
            removal = Edit("remove_bundle", name, "the experiment")
            gone = variant.flags.effect() - variant.edited([removal]).flags.effect()
            if gone:
                yield name, Part(name, tuple(sorted({text for *_, text in gone})), None, edit.origin, removal)
