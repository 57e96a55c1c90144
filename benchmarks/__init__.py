"""What to run, and what it means. The names in `__all__` are the public surface, and all else may change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmarks.api import dry_run, run, show
    from benchmarks.cli.run import recipe_main
    from benchmarks.errors import InputError
    from benchmarks.runs.result import RunResult
    from benchmarks.spec.recipe import Recipe
    from benchmarks.trainers.base import Resolution, Trainer, TrialContext
    from runner.settings import Section
    from runner.workload import Program

__all__ = [
    "InputError",
    "Program",
    "Recipe",
    "Resolution",
    "RunResult",
    "Section",
    "Trainer",
    "TrialContext",
    "dry_run",
    "recipe_main",
    "run",
    "show",
]

# Each name is loaded on first use, so that the builtin trainer, which lives below this package, needs only JAX.
# A name that is not listed here is a function of benchmarks.api.
_MODULES = {
    "InputError": "benchmarks.errors",
    "Program": "runner.workload",
    "Resolution": "benchmarks.trainers.base",
    "RunResult": "benchmarks.runs.result",
    "Section": "runner.settings",
    "Trainer": "benchmarks.trainers.base",
    "TrialContext": "benchmarks.trainers.base",
    "recipe_main": "benchmarks.cli.run",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "Recipe":
        return import_module("benchmarks.trainers.sections").whole_recipe_model()
    return getattr(import_module(_MODULES.get(name, "benchmarks.api")), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
