"""The flag edits in a recipe's layers, and the rule that every edit must take effect somewhere."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from benchmarks.spec.keys.flag_edits import ACTIONS, one_by_one
from benchmarks.spec.layers import Layer
from benchmarks.spec.variant import Variant, target_of
from benchmarks.spec.yaml_text import KeyPath
from xla_flags import Bundle, Edit, FlagError, Target, resolve
from xla_flags.routing import ROLES, VARIABLES, Channel, Role
from xla_flags.spelling import did_you_mean


def edits_in(layer: Layer) -> list[Edit]:
    """In the order in which they apply. A flag variable in `env` counts as an edit, so that nothing shadows it."""
    role_env = _map(layer.data, "role_env")
    edits = list(_from_env(layer, ("env",), _map(layer.data, "env"), None))
    for role in ROLES:
        edits += _from_env(layer, ("role_env", role), _map(role_env, role), role)
    xla_flags = _map(layer.data, "xla_flags")
    edits += _from_section(layer, ("xla_flags",), xla_flags, None, None)
    for role in ROLES:
        edits += _from_section(layer, ("xla_flags", role), _map(xla_flags, role), role, None)
    return [
        *edits,
        *_from_section(layer, ("neuron_cc_flags",), _map(layer.data, "neuron_cc_flags"), None, "NEURON_CC_FLAGS"),
    ]


def malformed(edits: Iterable[Edit], bundles: Mapping[str, Bundle]) -> Iterator[str]:
    for edit in edits:
        try:
            resolve([edit], Target("neuron"), bundles)
        except FlagError as error:
            yield f"{edit.origin}: {error}"


def idle(edits: Iterable[Edit], variants: Sequence[Variant]) -> Iterator[str]:
    """A sentence for each of `edits` that takes effect in no variant."""
    distinct = {id(variant.flags): variant for variant in variants}.values()
    tried = {edit for variant in distinct for edit in variant.edits}
    effective = {edit for variant in distinct for edit in variant.edits if edit not in variant.flags.skipped}
    for edit in edits:
        if edit in tried and edit not in effective:
            yield f"{edit.origin}: `{edit}` takes effect in no variant: {_why_idle(edit, list(distinct))}"


def _why_idle(edit: Edit, variants: Sequence[Variant]) -> str:
    if edit.role and not any(edit.role in target_of(variant.settings).roles for variant in variants):
        return f"none has a {edit.role}. Only Pathways on TPU has that role."
    if edit.action in ("add", "add_bundle"):
        return "none runs on Trainium, which alone has the Neuron compiler."
    flags = [flag for variant in variants for flag in variant.flags.flags]
    if edit.action == "remove_bundle":
        in_use = dict.fromkeys(flag.bundle for flag in flags if flag.bundle)
        return f"the bundles in use are {', '.join(in_use)}." if in_use else "no bundle is in use."
    name = edit.what.lstrip("-").partition("=")[0]
    if same_name := dict.fromkeys(f"{flag.role} has {flag.text}" for flag in flags if flag.name == name):
        return f"{'; '.join(same_name)}."
    if not flags:
        return "there are no flags to remove."
    near = did_you_mean(name, (flag.name for flag in flags), most=3)
    return f"no flag matches.{near or ' `slicebench flags explain` lists them.'}"


def _map(data: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    value = data.get(key)
    return value if isinstance(value, dict) else {}


def _from_env(layer: Layer, path: KeyPath, env: Mapping[str, Any], role: Role | None) -> Iterator[Edit]:
    for variable in VARIABLES:
        if isinstance(flags := env.get(variable), str):
            yield Edit("add", flags, layer.where((*path, variable)), role, variable)


def _from_section(
    layer: Layer, path: KeyPath, section: Mapping[str, Any], role: Role | None, channel: Channel | None
) -> Iterator[Edit]:
    for key, action in ACTIONS.items():
        values = section.get(key)
        for index, what in enumerate(values if isinstance(values, list) else [values]):
            if isinstance(what, str):
                origin = layer.where((*path, key, index))
                yield from (Edit(action, it, origin, role, channel) for it in one_by_one(action, what, channel))
