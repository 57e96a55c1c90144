"""This module splits a variant's flags into the parts that an experiment can leave out one by one."""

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
    """A part is a flag of one role, one member of a list-valued flag, or a bundle."""

    label: str
    """What users see. It names the role, unless that is the role to which the flag goes by default."""
    flags: tuple[str, ...]
    role: Role | None
    source: str
    removal: Edit


def parts_of(variant: Variant, by_bundle: bool = False, only: Sequence[str] = ()) -> list[Part]:
    """Return the variant's parts. `only` holds globs for the names of the flags and bundles that are wanted.

    With `by_bundle`, each bundle is one part, and so is each flag that no bundle set.
    """
    parts: dict[Edit, Part] = {}
    if by_bundle:
        for name, part in _bundle_parts(variant):
            if _is_wanted(name, only):
                parts[part.removal] = part
    for flag in variant.flags.flags:
        if by_bundle and flag.bundle:
            continue
        for name, part in _flag_parts(flag, variant):
            if _is_wanted(name, only) or (flag.bundle and _is_wanted(flag.bundle, only)):
                parts[part.removal] = part
    return list(parts.values())


def without(variant: Variant, parts: Iterable[Part], **changes: Any) -> Variant:
    """Return the variant with these parts removed, and with `changes` made to its fields."""
    return variant.edited((part.removal for part in parts), **changes)


def only_variant(plan: Plan, command: str) -> Variant:
    """Return the plan's variant, with no baseline. Raise InputError if the plan has several."""
    if len(plan.variants) > 1:
        axes = plan.variants[0].axes
        example = " ".join(f"--set {axis}={value}" for axis, value in axes.items())
        raise InputError(
            f"`flags {command}` works on one variant, and the matrix has {len(plan.variants)}. Choose one, as with "
            f"{example}"
        )
    return plan.variants[0].model_copy(update={"baseline": None})


def rounds_for_a_verdict(plan: Plan, command: str) -> int:
    """Return the rounds that a search spends on a verdict. Raise InputError if the recipe allows too few."""
    repeats = plan.recipe.repeats if isinstance(plan.recipe.repeats, int) else ENOUGH_REPEATS
    if repeats < 2:
        raise InputError(f"`flags {command}` needs a verdict, and one trial a side gives none. Add --set repeats=5.")
    return repeats


def require_parts(variants: Sequence[Variant], by_bundle: bool, only: Sequence[str]) -> None:
    """Raise InputError if a glob in `only` matches nothing, or if the variants have no flags."""
    flag_names = []
    for variant in variants:
        flag_names += [flag.name for flag in variant.flags.flags]
    for glob in only:
        if not any(parts_of(variant, by_bundle, [glob]) for variant in variants):
            near = did_you_mean(glob.lstrip("-"), flag_names)
            raise InputError(f"No flag or bundle matches --only {glob}.{near} `slicebench flags explain` lists them.")
    if not flag_names:
        raise InputError("The recipe sets no flags. Add some under `xla_flags`, or with --add-xla-flag.")


def _is_wanted(name: str, only: Sequence[str]) -> bool:
    return not only or any(_matches(name, glob) for glob in only)


def _matches(name: str, glob: str) -> bool:
    key, _, member = name.partition("=")
    pattern, _, wanted_value = glob.lstrip("-").partition("=")
    if not fnmatchcase(fold(key), fold(pattern)):
        return False
    # A value picks one member of a list. Any other value is ignored, so that a flag can be given as tables print it.
    return key not in LIST_VALUED or wanted_value in ("", member)


def _flag_parts(flag: PlacedFlag, variant: Variant) -> Iterator[tuple[str, Part]]:
    """Yield the flag, or each member of its list, with the name that `only` is matched against."""
    neuron_channel = flag.channel if flag.channel == "NEURON_CC_FLAGS" else None
    usual_role, _ = target_of(variant.settings).route(flag.name, None, neuron_channel)
    if neuron_channel:
        prefix = "neuron_cc:"
    elif flag.role != usual_role:
        prefix = f"{flag.role}:"
    else:
        prefix = ""

    members = [""]  # An empty member stands for the whole flag.
    if flag.name in LIST_VALUED:
        members = flag.text.partition("=")[2].split(",")
    for member in members:
        if member:
            text = f"--{flag.name}={member}"
            to_remove = text
        else:
            text = flag.text
            to_remove = f"--{flag.name}"
        removal = Edit("remove", to_remove, "the experiment", flag.role, neuron_channel)
        yield to_remove.lstrip("-"), Part(prefix + text, (text,), flag.role, flag.source, removal)


def _bundle_parts(variant: Variant) -> Iterator[tuple[str, Part]]:
    """Yield each bundle whose removal would change a flag, with its name."""
    known_bundles = all_bundles(variant.settings.bundles)
    for edit in variant.edits:
        if edit.action != "add_bundle":
            continue
        name = find_bundle(edit.what, known_bundles).name
        removal = Edit("remove_bundle", name, "the experiment")
        removed = variant.flags.effect() - variant.edited([removal]).flags.effect()
        if removed:
            flags = sorted({text for _role, _channel, text in removed})
            yield name, Part(name, tuple(flags), None, edit.origin, removal)
