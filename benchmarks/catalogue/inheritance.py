"""Tables to models. Each table is named for its model, which must give or inherit a model_type:

extends          a model or family, or a list of them; the later wins, and the table itself wins over all
trainer          the trainer that it is for; by default that of the built-in models
model_type       the trainer's own name for the architecture
tuned_for        a chip, such as tpu-v6e
params           the trainer's params, merged by key; pathways_params likewise, for Pathways alone
needs            params that the user must give, each with a line on what it is
unset            inherited params and needs to leave out; also pathways_params.KEY
xla_flags        bundles, remove and add, also under a role, as in a recipe; they follow the inherited edits
broken           why it cannot run; not inherited, since extending a model is the way to mend it

A name that starts with _ is a family, which only the tables beside it can extend.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from benchmarks.catalogue.model import CatalogueError, Model, fold
from xla_flags import Edit
from xla_flags.edits import Action
from xla_flags.routing import ROLES
from xla_flags.spelling import did_you_mean

Table = Mapping[str, Any]

ACTIONS: dict[str, Action] = {"bundles": "add_bundle", "remove": "remove", "add": "add"}
_PATHWAYS = "pathways_params."


def read_models(tables: Mapping[str, Table], origin: str, known: Mapping[str, Model]) -> dict[str, Model]:
    """The models of well-formed `tables`, which may extend each other, in any order, and those in `known`."""
    built = {fold(name): model for name, model in known.items()}
    names = {fold(name): name for name in tables}

    def build(name: str, heirs: tuple[str, ...]) -> Model:
        key = fold(name)
        if key in built:
            return built[key]
        if key not in names:
            near = did_you_mean(key, [*tables, *known])
            raise CatalogueError(f"{origin}: {heirs[-1]} extends {name!r}, and there is no such model.{near}")
        name = names[key]
        if name in heirs:
            raise CatalogueError(f"{origin}: {' extends '.join((*heirs, name))}. Take one `extends` out of the circle.")
        bases = [build(base, (*heirs, name)) for base in _listed(tables[name].get("extends", ()))]
        built[key] = _extended(name, tables[name], bases, origin)
        return built[key]

    everything = {name: build(name, ()) for name in tables}
    return {name: model for name, model in everything.items() if not name.startswith("_")}


def _extended(name: str, table: Table, bases: list[Model], origin: str) -> Model:
    params: dict[str, Any] = {}
    pathways_params: dict[str, Any] = {}
    needs: dict[str, str] = {}

    def overlay(more_params: Table, more_pathways_params: Table, more_needs: Table) -> None:
        # A param is either given or asked for, whichever was said last.
        for key in more_params:
            needs.pop(key, None)
        for key in more_needs:
            params.pop(key, None)
        params.update(more_params)
        pathways_params.update(more_pathways_params)
        needs.update(more_needs)

    for base in bases:
        overlay(base.params, base.pathways_params, base.needs)
    for key in _listed(table.get("unset", ())):
        inherited = [*params, *needs, *(_PATHWAYS + other for other in pathways_params)]
        if key not in inherited:
            near = did_you_mean(key, inherited)
            raise CatalogueError(f"{origin}: {name} unsets {key!r}, which it does not inherit.{near}")
        if key.startswith(_PATHWAYS):
            del pathways_params[key.removeprefix(_PATHWAYS)]
        else:
            del (params if key in params else needs)[key]
    overlay(table.get("params", {}), table.get("pathways_params", {}), table.get("needs", {}))

    source = f"model {name}"
    inherited_edits = (replace(edit, origin=source) for base in bases for edit in base.edits)
    return Model(
        name=name,
        model_type=table.get("model_type", _last([base.model_type for base in bases])),
        trainer=table.get("trainer", _last([base.trainer for base in bases])),
        tuned_for=table.get("tuned_for", _last([base.tuned_for for base in bases])),
        params=MappingProxyType(params),
        pathways_params=MappingProxyType(pathways_params),
        edits=(*inherited_edits, *_edits(table.get("xla_flags", {}), source)),
        needs=MappingProxyType(needs),
        broken=table.get("broken") or None,
        origin=origin,
    )


def _edits(xla_flags: Table, source: str) -> Iterator[Edit]:
    for role in (None, *ROLES):
        lists = xla_flags.get(role, {}) if role else xla_flags
        for key, action in ACTIONS.items():
            yield from (Edit(action, what, source, role) for what in _listed(lists.get(key, ())))


def _listed(texts: str | list[str] | tuple[str, ...]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _last(texts: list[str]) -> str:
    return next((text for text in reversed(texts) if text), "")
