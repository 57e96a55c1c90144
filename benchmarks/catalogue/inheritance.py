"""Build models from valid tables, which may extend each other. table.py describes the keys of a table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from benchmarks.catalogue.model import BUILT_IN, CatalogueError, Model, fold
from benchmarks.spec.limits import Size
from xla_flags import Edit
from xla_flags.edits import Action
from xla_flags.routing import ROLES, Role
from xla_flags.spelling import did_you_mean

Table = Mapping[str, Any]

# The edits of one table apply in this order.
_ACTIONS: dict[str, Action] = {"bundles": "add_bundle", "remove": "remove", "add": "add"}
_PATHWAYS_PREFIX = "pathways_params."
_LONGEST_CHAIN = 100


def read_models(tables: Mapping[str, Table], origin: str, known: Mapping[str, Model]) -> dict[str, Model]:
    """Return the models of `tables`, which may extend each other, in any order, and the models in `known`."""
    built = {fold(name): model for name, model in known.items()}
    table_names = {fold(name): name for name in tables}
    size = Size(origin, "once the models have all that they inherit")

    def build(name: str, extended_by: tuple[str, ...]) -> Model:
        folded = fold(name)
        if folded in built:
            return built[folded]
        if folded not in table_names:
            hint = did_you_mean(folded, [*tables, *known])
            raise CatalogueError(f"{origin}: {extended_by[-1]} extends {name!r}, and there is no such model.{hint}")
        name = table_names[folded]
        chain = (*extended_by, name)
        if name in extended_by:
            raise CatalogueError(f"{origin}: {' extends '.join(chain)}. Take one `extends` out of the circle.")
        if len(chain) > _LONGEST_CHAIN:
            raise CatalogueError(f"{origin}: from {chain[0]} on, more than {_LONGEST_CHAIN} models extend each other.")
        bases = [build(base, chain) for base in _list_at(tables[name], "extends")]
        if origin != BUILT_IN:
            for base in bases:
                size.add_data([base.params, base.pathways_params, base.needs, [edit.what for edit in base.edits]])
        built[folded] = _extended(name, tables[name], bases, origin)
        return built[folded]

    models = {}
    for name in tables:
        model = build(name, ())
        is_family = name.startswith("_")
        if not is_family:
            models[name] = model
    return models


class _Params:
    """The params and needs of a model, while they are gathered from its bases and its table."""

    def __init__(self) -> None:
        self.given: dict[str, Any] = {}
        self.for_pathways: dict[str, Any] = {}
        self.needed: dict[str, str] = {}

    def add(self, given: Table, for_pathways: Table, needed: Table) -> None:
        # A param is either given or asked for, whichever was said last.
        for key in given:
            self.needed.pop(key, None)
        for key in needed:
            self.given.pop(key, None)
        self.given.update(given)
        self.for_pathways.update(for_pathways)
        self.needed.update(needed)

    def names(self) -> list[str]:
        """Return the names that `unset` accepts."""
        pathways_names = [_PATHWAYS_PREFIX + key for key in self.for_pathways]
        return [*self.given, *self.needed, *pathways_names]

    def unset(self, name: str) -> None:
        if name.startswith(_PATHWAYS_PREFIX):
            del self.for_pathways[name.removeprefix(_PATHWAYS_PREFIX)]
        elif name in self.given:
            del self.given[name]
        else:
            del self.needed[name]


def _extended(name: str, table: Table, bases: Sequence[Model], origin: str) -> Model:
    params = _Params()
    for base in bases:
        params.add(base.params, base.pathways_params, base.needs)
    for key in _list_at(table, "unset"):
        if key not in params.names():
            hint = did_you_mean(key, params.names())
            raise CatalogueError(f"{origin}: {name} unsets {key!r}, which it does not inherit.{hint}")
        params.unset(key)
    params.add(table.get("params", {}), table.get("pathways_params", {}), table.get("needs", {}))

    edit_origin = f"model {name}"
    edits: list[Edit] = []
    for base in bases:
        edits += [replace(edit, origin=edit_origin) for edit in base.edits]
    xla_flags = table.get("xla_flags", {})
    edits += _edits_in(xla_flags, edit_origin, None)
    for role in ROLES:
        edits += _edits_in(xla_flags.get(role, {}), edit_origin, role)

    steps = None
    versions: dict[str, str] = {}
    for base in bases:
        steps = base.steps or steps
        versions |= base.versions

    return Model(
        name=name,
        model_type=table.get("model_type", _last_given(base.model_type for base in bases)),
        trainer=table.get("trainer", _last_given(base.trainer for base in bases)),
        tuned_for=table.get("tuned_for", _last_given(base.tuned_for for base in bases)),
        params=MappingProxyType(params.given),
        pathways_params=MappingProxyType(params.for_pathways),
        edits=tuple(edits),
        needs=MappingProxyType(params.needed),
        broken=table.get("broken") or None,
        origin=origin,
        accelerator=table.get("accelerator", _last_given(base.accelerator for base in bases)),
        steps=table.get("steps", steps),
        source=table.get("source", ""),
        versions=MappingProxyType(versions | table.get("versions", {})),
    )


def _edits_in(section: Table, origin: str, role: Role | None) -> Iterator[Edit]:
    for key, action in _ACTIONS.items():
        for what in _list_at(section, key):
            yield Edit(action, what, origin, role, set_by="model")


def _list_at(table: Table, key: str) -> list[str]:
    """Return the texts under `key`, where one text stands for a list of one."""
    texts = table.get(key, ())
    if isinstance(texts, str):
        return [texts]
    return list(texts)


def _last_given(texts: Iterable[str]) -> str:
    last = ""
    for text in texts:
        last = text or last
    return last
