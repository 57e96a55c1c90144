"""Decide which variant each variant is compared with."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from benchmarks.errors import InputError
from benchmarks.planning.matrix import Axes, label
from benchmarks.planning.request import Request
from benchmarks.spec.recipe import Recipe
from benchmarks.spec.variant import Variant
from xla_flags.spelling import did_you_mean

# --ab adds this axis, with these two values.
AB_AXIS = "flags"
UNEDITED = "unedited"
EDITED = "edited"


class ComparedAxis(NamedTuple):
    """Verdicts go along this axis, against the variants that have `baseline_value` on it."""

    name: str
    baseline_value: Any


def changed_pairs(variants: Sequence[Variant]) -> list[Variant]:
    """Keep the pairs whose flags differ. --ab makes each unedited variant, and then its edited one."""
    changed = []
    for unedited, edited in zip(variants[::2], variants[1::2], strict=True):
        if unedited.flags.effect() != edited.flags.effect():
            changed += [unedited, edited]
    if not changed:
        raise InputError("The edits change no variant's flags, so --ab has nothing to compare. See `flags explain`.")
    return changed


def compared_axis(request: Request, recipe: Recipe, axes: Axes) -> ComparedAxis | None:
    """Return the axis of --ab, or the one that `compare` names, or else the first that has several values."""
    if request.ab:
        if AB_AXIS in axes:
            raise InputError(f"--ab adds the axis `{AB_AXIS}`, which the matrix has already. Rename the matrix's.")
        return ComparedAxis(AB_AXIS, UNEDITED)
    if recipe.compare and recipe.compare not in axes:
        layer = [layer for layer in request.all_layers if "compare" in layer.data][-1]
        hint = did_you_mean(recipe.compare, axes) or f" The axes are: {', '.join(axes) or 'none'}."
        raise InputError(layer.problem(("compare",), f"{recipe.compare} is not an axis of the matrix.{hint}"))
    name = recipe.compare or next((axis for axis in axes if len(axes[axis]) > 1), None)
    if name is None:
        return None
    return ComparedAxis(name, axes[name][0].value)


def with_baselines(variants: Sequence[Variant], axis: ComparedAxis | None) -> list[Variant]:
    """Give each variant its baseline, which differs from it only on the compared axis."""
    if len({variant.name for variant in variants}) < len(variants):
        raise InputError("Two variants have one name. Give each axis distinct values, or name them: {first: ...}.")
    if axis is None:
        return list(variants)
    groups = [_other_values(variant, axis.name) for variant in variants]
    baseline_label = label(axis.baseline_value)
    baseline_of_group = {}
    for variant, group in zip(variants, groups, strict=True):
        if label(variant.axes[axis.name]) == baseline_label:
            baseline_of_group[group] = variant.name
    compared = []
    for variant, group in zip(variants, groups, strict=True):
        baseline = baseline_of_group.get(group)
        if baseline != variant.name:
            variant = variant.model_copy(update={"baseline": baseline})
        compared.append(variant)
    return compared


def warn_of_missing_baselines(variants: Sequence[Variant], axis: ComparedAxis | None) -> Iterator[str]:
    if axis is None:
        return
    others = [variant for variant in variants if variant.axes[axis.name] != axis.baseline_value]
    names = [variant.name for variant in others if variant.baseline is None]
    if names:
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        yield f"There will be no verdict for `{names[0]}`{more}, since matrix.exclude leaves out the baseline."


def _other_values(variant: Variant, compared: str) -> tuple[str, ...]:
    return tuple(label(value) for axis, value in variant.axes.items() if axis != compared)
