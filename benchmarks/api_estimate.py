"""The Python API's `estimate`."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from benchmarks.estimates.recipes import estimate_recipe
from benchmarks.estimates.record import EstimateResult
from benchmarks.listener import Listener
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer, key_path, nested, recipe_layers, site_layers
from benchmarks.spec.recipe import Recipe


class _LoggedWarnings(Listener):
    def warn(self, message: str) -> None:
        logging.getLogger("slicebench").warning("%s", message)


def estimate(
    recipe: Recipe | str | os.PathLike[str],
    *,
    settings: Mapping[str, Any] | None = None,
    tokens: float | None = None,
    price: float | None = None,
    **keys: Any,
) -> EstimateResult:
    """Return the step time, memory and cost of each variant on paper, as `slicebench estimate` does.

    `recipe` is a Recipe, a recipe's file or a bundled recipe's name. `settings` is `--set`, and a top-level key can
    also be a keyword, as in `slices=2`. `tokens` is a token budget, and `price` is the price of one chip-hour.
    Raises InputError if a variant cannot be estimated.
    """
    overrides = []
    if tokens is not None:
        overrides.append(Layer({"estimate": {"tokens": tokens}}, "tokens"))
    if price is not None:
        overrides.append(Layer({"estimate": {"price": price}}, "price"))
    for key, value in {**(settings or {}), **keys}.items():
        overrides.append(Layer(nested(key_path(key), value), f"settings[{key!r}]"))
    request = Request([*site_layers(), *recipe_layers(recipe)], overrides)
    return estimate_recipe(request, _LoggedWarnings())
