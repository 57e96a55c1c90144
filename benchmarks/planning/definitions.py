"""Collect the bundles and the models that a recipe can name: the built-in ones, and those that it defines."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.catalogue import CatalogueError, Model, built_in_models, find_model, with_own_models
from benchmarks.spec.layers import Layer
from benchmarks.spec.masking import MASK
from benchmarks.spec.recipe import Recipe
from benchmarks.spec.secret_places import changed
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.secrets_in_text import PLACEHOLDER
from xla_flags import BUNDLES, Bundle, FlagError
from xla_flags.bundles import RESERVED_NAMES, fold


class Definitions:
    """A layer may repeat a definition exactly, as a tuned recipe does with those of the site's file."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.problems: list[str] = []
        self.bundles: dict[str, Bundle] = dict(BUNDLES)
        self._bundle_places = dict.fromkeys(RESERVED_NAMES, "the built-in bundles")
        self._models: Mapping[str, Model] | None = None
        self._model_tables: dict[str, Any] = {}
        self._found_models: dict[str, Model] = {}
        for layer in layers:
            self._add_bundles(layer)
        for layer in layers:
            self._add_models(layer)

    @property
    def models(self) -> Mapping[str, Model]:
        """The catalogue is read on first use, since many recipes name no model."""
        if self._models is None:
            self._models = built_in_models()
        return self._models

    def model(self, name: str) -> Model:
        if name not in self._found_models:
            self._found_models[name] = find_model(name, self.models)
        return self._found_models[name]

    def _add_bundles(self, layer: Layer) -> None:
        if "bundles" not in layer.data:
            return
        try:
            own_bundles = Recipe.model_validate({"bundles": layer.data["bundles"]}).bundles
        except ValueError:
            return  # This is reported with the layer's other problems.
        for name, bundle in own_bundles.items():
            path = ("bundles", name)
            folded = fold(name)
            if folded in self._bundle_places and self.bundles.get(folded) != bundle.named(folded):
                message = f"duplicate name, also in {self._bundle_places[folded]}. Rename one."
                self.problems.append(layer.problem(path, message))
            self._bundle_places[folded] = layer.where(path)
            try:
                bundle.named(name).parsed()
            except FlagError as error:
                self.problems.append(layer.problem(path, str(error)))
        for name, bundle in own_bundles.items():
            self.bundles[fold(name)] = bundle.named(fold(name))

    def _add_models(self, layer: Layer) -> None:
        tables = layer.data.get("models")
        if isinstance(tables, dict):
            tables = {name: table for name, table in tables.items() if not self._is_repeated(name, table)}
            self._model_tables |= tables
        if not tables:
            return
        try:
            self._models = with_own_models(tables, layer.where(("models",)), self.models, self.bundles)
        except (CatalogueError, FlagError) as error:
            self.problems.append(str(error))

    def _is_repeated(self, name: str, table: Any) -> bool:
        """A tuned recipe has placeholders where the model's first definition has secrets."""
        if name not in self._model_tables:
            return False
        earlier = self._model_tables[name]
        if table == earlier:
            return True
        return bool(_without_variables(table) == _without_variables(Secrets().with_placeholders(earlier, set())))


def _without_variables(table: Any) -> Any:
    """Which variable stands for a secret depends on the other secrets of its run."""
    return changed(table, lambda _, value: PLACEHOLDER.sub(MASK, value) if isinstance(value, str) else value)
