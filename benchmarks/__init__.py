"""What to run, and what it means. The names in `__all__` are the public surface; all else may change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmarks.api import dry_run, run, show
    from benchmarks.cli.run import recipe_main
    from benchmarks.errors import InputError
    from benchmarks.runs.result import RunResult
    from benchmarks.spec.recipe import Recipe

__all__ = ["InputError", "Recipe", "RunResult", "dry_run", "recipe_main", "run", "show"]

# Loaded on first use, so that the builtin trainer, which lives below this package, needs nothing but JAX.
_HOMES = {"InputError": "errors", "Recipe": "spec.recipe", "RunResult": "runs.result", "recipe_main": "cli.run"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)
