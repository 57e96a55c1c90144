"""The Python API of slicebench. The names in `__all__` are the public surface, and all else may change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmarks.api.estimating import estimate
    from benchmarks.api.experiments import ablate, bisect, tune
    from benchmarks.api.explaining import why
    from benchmarks.api.importing_logs import import_logs
    from benchmarks.api.reading import RunReport, check, compare, history, report
    from benchmarks.api.results import BisectionResult, TuningResult
    from benchmarks.api.running import cancel, dry_run, resume, run, show, soak
    from benchmarks.cli.run import recipe_main
    from benchmarks.errors import InputError
    from benchmarks.estimates.record import EstimateResult
    from benchmarks.explaining.result import WhyResult
    from benchmarks.importing.importer import ImportedRecipe, import_recipe
    from benchmarks.runs.check import CheckResult
    from benchmarks.runs.compare_runs import RunComparison
    from benchmarks.runs.history import HistoryResult
    from benchmarks.runs.result import RunResult
    from benchmarks.spec.recipe import Recipe
    from benchmarks.trainers.base import Resolution, Trainer, TrialContext
    from benchmarks.trainers.faults import Fault
    from runner.settings import Section
    from runner.workload import Program

__all__ = [
    "BisectionResult",
    "CheckResult",
    "EstimateResult",
    "Fault",
    "HistoryResult",
    "ImportedRecipe",
    "InputError",
    "Program",
    "Recipe",
    "Resolution",
    "RunComparison",
    "RunReport",
    "RunResult",
    "Section",
    "Trainer",
    "TrialContext",
    "TuningResult",
    "WhyResult",
    "ablate",
    "bisect",
    "cancel",
    "check",
    "compare",
    "dry_run",
    "estimate",
    "history",
    "import_logs",
    "import_recipe",
    "recipe_main",
    "report",
    "resume",
    "run",
    "show",
    "soak",
    "tune",
    "why",
]

# Each name is loaded on first use, so that the builtin trainer, which lives below this package, needs only JAX.
_NAMES_BY_MODULE = {
    "benchmarks.api.estimating": ("estimate",),
    "benchmarks.api.experiments": ("ablate", "bisect", "tune"),
    "benchmarks.api.explaining": ("why",),
    "benchmarks.api.importing_logs": ("import_logs",),
    "benchmarks.api.reading": ("RunReport", "check", "compare", "history", "report"),
    "benchmarks.api.results": ("BisectionResult", "TuningResult"),
    "benchmarks.api.running": ("cancel", "dry_run", "resume", "run", "show", "soak"),
    "benchmarks.cli.run": ("recipe_main",),
    "benchmarks.errors": ("InputError",),
    "benchmarks.estimates.record": ("EstimateResult",),
    "benchmarks.explaining.result": ("WhyResult",),
    "benchmarks.importing.importer": ("ImportedRecipe", "import_recipe"),
    "benchmarks.runs.check": ("CheckResult",),
    "benchmarks.runs.compare_runs": ("RunComparison",),
    "benchmarks.runs.history": ("HistoryResult",),
    "benchmarks.runs.result": ("RunResult",),
    "benchmarks.trainers.base": ("Resolution", "Trainer", "TrialContext"),
    "benchmarks.trainers.faults": ("Fault",),
    "runner.settings": ("Section",),
    "runner.workload": ("Program",),
}


def __getattr__(name: str) -> Any:
    if name == "Recipe":  # This class is built on first use, from the sections of the installed trainers.
        return import_module("benchmarks.trainers.sections").whole_recipe_model()
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
