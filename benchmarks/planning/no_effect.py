"""Warnings for what a recipe or --set asks for, and no variant gets."""

from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.spec.layers import Layer, key_path, merged
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.mesh import matching_rule
from xla_flags.routing import VARIABLES

_STRONGER = {"params": ("pathways", "params"), "env": ("role_env", "trainer")}


def twins(variants: Sequence[Variant]) -> Iterator[str]:
    """Variants that came out the same, as when --set or a flag edit overrides what an axis varies."""
    firsts: dict[object, Variant] = {}
    for variant in variants if len(variants) > 1 else ():
        first = firsts.setdefault((variant.settings.model_dump_json(), variant.flags.effect()), variant)
        if first is not variant:
            yield (
                f"The variants `{first.name}` and `{variant.name}` have the same settings and flags, so they differ "
                "only by noise. If that is not meant, look for what overrides their axis."
            )
            return


def without_baseline(variants: Sequence[Variant], axis: str | None, first: Any) -> Iterator[str]:
    if alone := [it.name for it in variants if axis and it.baseline is None and it.axes[axis] != first]:
        more = f" and {len(alone) - 1} more" if alone[1:] else ""
        yield f"There will be no verdict for `{alone[0]}`{more}, since matrix.exclude leaves out the baseline."


def overruled(layers: Sequence[Layer], changes: Sequence[Layer], variants: Sequence[Variant]) -> Iterator[str]:
    """What the matrix or --set changes, and the recipe's narrower key then overrides."""
    for key, (section, inner) in _STRONGER.items():
        if section == "pathways" and not any(it.settings.framework == "pathways" for it in variants):
            continue
        narrower = {name: layer for layer in layers for name in _at(layer, section, inner)}
        restated = {name for change in changes for name in _at(change, section, inner)}
        changed = dict.fromkeys(name for change in changes for name in _at(change, key))
        for name in changed:
            if name in narrower and name not in restated and name not in VARIABLES:
                yield narrower[name].problem(
                    (section, inner, name), f"it overrides the {key}.{name} that the matrix or --set gives."
                )


def under_an_axis(layers: Sequence[Layer]) -> Iterator[str]:
    """What a recipe sets, and the matrix of one that it extends then varies."""
    definers = {axis: position for position, layer in enumerate(layers) for axis in _at(layer, "matrix")}
    for axis, position in definers.items():
        *parents, key = path = key_path(axis)
        for layer in layers[position + 1 :]:
            if isinstance(_at(layer, *parents).get(key), str | int | float):
                why = f"{layers[position].origin} has it as an axis"
                yield layer.problem(path, f"it has no effect, since {why}. Give it under `matrix`.")


def inherited_axes(layers: Sequence[Layer], meshes: Sequence[Layer]) -> Iterator[str]:
    """`meshes` are the values of the axis `mesh`. They look whole, but merge with the recipe's as any map does."""
    base = merged(layer.data for layer in layers).get("mesh") or {}
    for choice in meshes:
        own = _at(choice, "mesh")
        whole = merged([{"mesh": base}, {"mesh": own}])["mesh"]
        if kept := [f"{axis}: {size}" for axis, size in whole.items() if own and axis not in own and size != 1]:
            yield choice.problem(("mesh",), f"it keeps the recipe's {', '.join(kept)}. Give each axis to change that.")


def outranked(changes: Sequence[Layer], layers: Sequence[Layer], variants: Sequence[Variant]) -> Iterator[str]:
    """Settings that another key wins over. `changes` are the matrix's and those of --set."""
    if change := next((it for it in changes if it.data.get("mesh")), None):
        for rule in dict.fromkeys(filter(None, (matching_rule(it.settings) for it in variants))):
            yield change.problem(("mesh",), f"it has no effect where the rule {rule} of `mesh_rules` matches.")
    in_params = next((it for it in (*changes, *layers) if _at(it, "params").get("steps")), None)
    if in_params and any(it.startswith("steps from") for variant in variants for it in variant.param_notes):
        yield in_params.problem(("params", "steps"), "`steps` overrides it. Set that instead.")


def absent_roles(layers: Sequence[Layer], variants: Sequence[Variant]) -> Iterator[str]:
    for layer in layers:
        for role in _at(layer, "role_env"):
            is_set = not layer.is_site and _at(layer, "role_env", role)
            if is_set and not any(role in target_of(variant.settings).roles for variant in variants):
                yield layer.problem(("role_env", role), f"it has no effect, since no variant has a {role}.")


def _at(layer: Layer, *path: str) -> Any:
    data: Any = layer.data
    for key in path:
        data = inner if isinstance(inner := data.get(key), dict) else {}
    return data
