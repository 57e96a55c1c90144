"""A variant as a recipe that stands by itself."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.experiments.space import flag_text
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from benchmarks.spec.variant import Variant, target_of
from xla_flags import PlacedFlag
from xla_flags.routing import variable_value


def recipe_for(variant: Variant, name: str, run_keys: Mapping[str, Any], site: Sequence[Layer] = ()) -> dict[str, Any]:
    """The model and the site's file bring flags and params again, so the recipe holds what differs from theirs."""
    settings = variant.settings.as_recipe_keys(exclude_defaults=True)
    recipe = {"name": name, **settings, **run_keys}
    if source := recipe.get("source"):  # not pinned to the snapshot, which this very recipe's file may change
        recipe["source"] = {key: source[key] for key in ("folder", "exclude") if key in source}
    params = recipe.pop("params", {})
    given = _resolved({**recipe, "params": params}, site)
    unwanted = dict.fromkeys(given.settings.params.keys() - params.keys())
    if params or unwanted:
        recipe["params"] = {**params, **unwanted}
    wanted, present = variant.flags.effect(), given.flags.effect()
    for flag in given.flags.flags:
        if (flag.role, flag.channel, flag.text) not in wanted:
            _section(recipe, flag, variant).setdefault("remove", []).append(f"--{flag.name}")
    for flag in variant.flags.flags:
        if (flag.role, flag.channel, flag.text) not in present:
            _add(recipe, flag, variant)
    return recipe


def unreproduced(recipe: Mapping[str, Any], variant: Variant, site: Sequence[Layer]) -> list[str]:
    """Whatever would differ from `variant` if the recipe were run."""
    ours, theirs = _resolved(recipe, site).facts(), variant.facts()
    return [
        what for what in {**ours, **theirs} if ours.get(what) != theirs.get(what) and not what.startswith("source.")
    ]


def _resolved(recipe: Mapping[str, Any], site: Sequence[Layer]) -> Variant:
    """With no `source`, this reads no file, so that a stored run can be shown anywhere."""
    return make_plan(Request([*site, Layer({**recipe, "source": None}, "the tuned recipe")])).variants[0]


def _add(recipe: dict[str, Any], flag: PlacedFlag, variant: Variant) -> None:
    for_neuron = flag.channel == "NEURON_CC_FLAGS"
    if for_neuron or target_of(variant.settings).route(flag.name, flag.role)[1] == flag.channel:
        name, _, value = flag.text.partition("=")
        typed = flag_text(name[2:], value) if value and not for_neuron else flag.text
        _section(recipe, flag, variant).setdefault("add", []).append(typed)
    else:  # only its variable can send it there
        env = recipe.setdefault("role_env", {}).setdefault(flag.role, {})
        env[flag.channel] = f"{env.get(flag.channel, '')} {variable_value(flag.channel, [flag.text])}".lstrip()


def _section(recipe: dict[str, Any], flag: PlacedFlag, variant: Variant) -> dict[str, Any]:
    for_neuron = flag.channel == "NEURON_CC_FLAGS"
    section: dict[str, Any] = recipe.setdefault("neuron_cc_flags" if for_neuron else "xla_flags", {})
    return section.setdefault(flag.role, {}) if target_of(variant.settings).pathways and not for_neuron else section
