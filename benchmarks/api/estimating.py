"""The Python API's `estimate`."""

from collections.abc import Mapping
from typing import Any

from benchmarks.api.arguments import Place, argument_layers, request_of
from benchmarks.api.logged import Logged
from benchmarks.estimates.recipes import estimate_recipe
from benchmarks.estimates.record import EstimateResult
from benchmarks.spec.recipe import Recipe


def estimate(
    recipe: Recipe | Place,
    *,
    settings: Mapping[str, Any] | None = None,
    tokens: float | None = None,
    price: float | None = None,
) -> EstimateResult:
    """Return the step time, memory and cost of each variant on paper, as `slicebench estimate` does.

    `recipe` is a Recipe, a recipe's file or a bundled recipe's name. `settings` is `--set`.
    `tokens` is a token budget, and `price` is the price of one chip-hour.
    Raises InputError if a variant cannot be estimated.
    """
    budget = [*argument_layers("tokens", "estimate.tokens", tokens), *argument_layers("price", "estimate.price", price)]
    return estimate_recipe(request_of(recipe, settings, own_layers=budget), Logged())
