"""Warn of settings that a recipe or --set asks for, and that no variant gets.

`changes` are the layers of the matrix and of --set, and `layers` are those of the site and the recipe.
"""

from collections.abc import Iterator, Sequence

from benchmarks.spec.layers import Layer, key_path, merged
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.mesh import matching_rule
from xla_flags.routing import VARIABLES

_NARROWER_KEYS = {"params": ("pathways", "params"), "env": ("role_env", "trainer")}


def identical_variants(variants: Sequence[Variant]) -> Iterator[str]:
    """Warn of variants that came out the same, as when --set or a flag edit overrides what an axis varies."""
    if len(variants) < 2:
        return
    first_by_content: dict[object, Variant] = {}
    for variant in variants:
        settings = variant.settings
        keys = settings.model_dump_json(exclude={"reference"})
        content = (keys, repr(settings.trainer_options), variant.flags.effect())
        first = first_by_content.setdefault(content, variant)
        if first is not variant:
            yield (
                f"The variants `{first.name}` and `{variant.name}` have the same settings and flags, so they differ "
                "only by noise. If that is not meant, look for what overrides their axis."
            )
            return


def overridden_by_narrower_key(
    layers: Sequence[Layer], changes: Sequence[Layer], variants: Sequence[Variant]
) -> Iterator[str]:
    """Warn of a change to `params` or `env` that the recipe's `pathways.params` or `role_env` then overrides."""
    for key, narrower_path in _NARROWER_KEYS.items():
        if narrower_path[0] == "pathways" and not any(variant.settings.framework == "pathways" for variant in variants):
            continue
        layer_by_name = _last_layer_by_key(layers, *narrower_path)
        restated = _last_layer_by_key(changes, *narrower_path)
        for name in _last_layer_by_key(changes, key):
            if name in layer_by_name and name not in restated and name not in VARIABLES:
                message = f"it overrides the {key}.{name} that the matrix or --set gives."
                yield layer_by_name[name].problem((*narrower_path, name), message)


def overridden_by_an_axis(layers: Sequence[Layer]) -> Iterator[str]:
    """Warn of a value that a recipe sets, where the matrix of a recipe that it extends varies that key."""
    position_by_axis = {}
    for position, layer in enumerate(layers):
        for axis in layer.map_at("matrix"):
            position_by_axis[axis] = position
    for axis, position in position_by_axis.items():
        path = key_path(axis)
        for layer in layers[position + 1 :]:
            value = layer.map_at(*path[:-1]).get(path[-1])
            if isinstance(value, str | int | float):
                why = f"{layers[position].origin} has it as an axis"
                yield layer.problem(path, f"it has no effect, since {why}. Give it under `matrix`.")


def merged_meshes(layers: Sequence[Layer], mesh_choices: Sequence[Layer]) -> Iterator[str]:
    """Warn that the values of the axis `mesh`, which look like whole meshes, merge with the recipe's mesh."""
    recipes_mesh = merged(layer.data for layer in layers).get("mesh") or {}
    for choice in mesh_choices:
        own_mesh = choice.map_at("mesh")
        if not own_mesh:
            continue
        whole_mesh = merged([{"mesh": recipes_mesh}, {"mesh": own_mesh}])["mesh"]
        kept = [f"{axis}: {size}" for axis, size in whole_mesh.items() if axis not in own_mesh and size != 1]
        if kept:
            yield choice.problem(("mesh",), f"it keeps the recipe's {', '.join(kept)}. Give each axis to change that.")


def overridden_by_mesh_rules(changes: Sequence[Layer], variants: Sequence[Variant]) -> Iterator[str]:
    """Warn of a change to `mesh` that a rule of `mesh_rules` then overrides."""
    change = next((change for change in changes if change.data.get("mesh")), None)
    if change is None:
        return
    rules = dict.fromkeys(matching_rule(variant.settings) for variant in variants)
    for rule in filter(None, rules):
        yield change.problem(("mesh",), f"it has no effect where the rule {rule} of `mesh_rules` matches.")


def overridden_steps(layers: Sequence[Layer]) -> Iterator[str]:
    """Point at the `params.steps` that a trainer has replaced with `steps`."""
    layer = next((layer for layer in layers if layer.map_at("params").get("steps")), None)
    if layer:
        yield layer.problem(("params", "steps"), "`steps` overrides it. Set that instead.")


def absent_roles(layers: Sequence[Layer], variants: Sequence[Variant]) -> Iterator[str]:
    """Warn of variables for a role that no variant has. Those in the site's file are meant for any recipe."""
    for layer in layers:
        if layer.is_site:
            continue
        for role in layer.map_at("role_env"):
            is_set = layer.map_at("role_env", role)
            if is_set and not any(role in target_of(variant.settings).roles for variant in variants):
                yield layer.problem(("role_env", role), f"it has no effect, since no variant has a {role}.")


def _last_layer_by_key(layers: Sequence[Layer], *path: str) -> dict[str, Layer]:
    """Return the keys of the map at `path`, each with the last layer that gives it."""
    layer_by_key = {}
    for layer in layers:
        for key in layer.map_at(*path):
            layer_by_key[key] = layer
    return layer_by_key
