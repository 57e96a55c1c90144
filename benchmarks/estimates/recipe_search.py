"""Rank the layouts of each variant of a recipe, and write a recipe that measures the best."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.cost_model import Estimate
from benchmarks.cost_model.sketch import USABLE_MEMORY
from benchmarks.errors import InputError
from benchmarks.estimates.layout_search import best_layouts, layout_name, layouts_recipe, measured_by
from benchmarks.estimates.output_files import unused_layouts_file, write_file
from benchmarks.estimates.recipes import for_each_variant, record_of, warn_of_meshes
from benchmarks.estimates.record import Ranking
from benchmarks.listener import Listener
from benchmarks.planning.plan import make_plan
from benchmarks.planning.prices import with_prices_to_estimate_by
from benchmarks.planning.request import Request
from benchmarks.spec.layers import bundled_recipes, find_recipe
from benchmarks.spec.variant import Variant
from benchmarks.spec.yaml_text import recipe_text

DEFAULT_TOP = 5
_MOST_VARIANTS = 20


@dataclass(frozen=True)
class SearchResult:
    name: str
    """The name of the recipe that was searched."""
    rankings: tuple[Ranking, ...]
    file: Path
    """The recipe that was written. It holds the layouts of the first variant."""
    is_runnable: bool
    """If false, the written recipe stays on paper, and the user must pass each layout to the trainer."""

    def tight_layouts(self) -> list[str]:
        """Return the names of the written layouts that leave little memory free."""
        layouts = self.rankings[0].layouts
        return [layout.name for layout in layouts if layout.memory_gib > USABLE_MEMORY * layout.memory_capacity_gib]

    def as_json(self) -> dict[str, Any]:
        return {"variants": [ranking.model_dump(mode="json") for ranking in self.rankings], "recipe": str(self.file)}


def search_recipe(
    request: Request, listener: Listener, *, recipe: str | None, top: int, file: Path | None, folder: Path
) -> SearchResult:
    """Return the `top` fastest layouts of each variant, and write those of the first as a recipe.

    `recipe` is the name or path that `request` was made from, if any. Without `file`, a new file is made in `folder`.
    """
    plan = make_plan(request)
    if len(plan.variants) > _MOST_VARIANTS:
        raise InputError(f"--search takes up to {_MOST_VARIANTS} variants. Narrow the matrix with --set.")

    def search_variant(variant: Variant) -> list[Estimate]:
        listener.say(f"Searching the layouts of {variant.name}")
        return best_layouts(variant, top)

    best_by_variant = for_each_variant(plan.variants, search_variant)
    warn_of_meshes(plan.variants, listener)
    rankings = []
    for variant, best in zip(with_prices_to_estimate_by(plan.prices, plan.variants), best_by_variant, strict=True):
        layouts = tuple(record_of(layout_name(result.training), variant, result) for result in best)
        rankings.append(Ranking(name=variant.name, layouts=layouts))

    file = file or unused_layouts_file(plan.name, folder)
    base = _name_to_extend(recipe, file) if recipe else None
    first_variant = plan.variants[0]
    keys = layouts_recipe(base, request, first_variant, best_by_variant[0])
    write_file(file, recipe_text(plan.secrets.with_placeholders(keys, set())))
    return SearchResult(plan.name, tuple(rankings), file, is_runnable=measured_by(first_variant) is not None)


def _name_to_extend(recipe: str, new_file: Path) -> str:
    """Return what `extends` must say in `new_file` to reach `recipe`."""
    path = find_recipe(recipe, Path()).resolve()
    if path == new_file.resolve():
        raise InputError(f"--output {new_file} is the recipe itself. Choose another file.")
    if path in bundled_recipes().values():
        return path.stem
    return os.path.relpath(path, new_file.resolve().parent)
