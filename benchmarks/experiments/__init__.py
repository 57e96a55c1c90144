"""This package holds the loop's strategies besides a fixed number of rounds, and the table of their kinds."""

import importlib
from dataclasses import replace

from benchmarks.errors import InputError
from benchmarks.loop.strategy import Strategy
from benchmarks.planning.plan import ENOUGH_REPEATS, Plan
from benchmarks.store.records import IMPORTED, Experiment, RunRecord

KINDS = {
    "frugal": "benchmarks.experiments.frugal:Frugal",
    "best": "benchmarks.experiments.best:Best",
    "screen": "benchmarks.experiments.screened_ablation:ScreenedAblation",
    "raced_tune": "benchmarks.experiments.raced_tuning:RacedTuning",
    "sequential": "benchmarks.experiments.sequential:Sequential",
    "ablate": "benchmarks.experiments.ablation:Ablation",
    "bisect": "benchmarks.experiments.bisection:Bisection",
    "tune": "benchmarks.experiments.tuning:Tuning",
    IMPORTED: "benchmarks.experiments.imported:Imported",
}
"""The class for each stored kind. A module is imported on first use, so that a plain run loads none of them."""
_UNKNOWN_KIND = "benchmarks.experiments.unknown:UnknownExperiment"


def design_of_recipe(plan: Plan) -> tuple[Plan, Experiment | None]:
    """Return the plan and the experiment that the recipe's own keys ask for, where no command asks for another."""
    if plan.recipe.goal != "best":
        return plan, Experiment(kind="frugal") if plan.sequential else None
    if len(plan.variants) < 2:
        raise InputError("`goal: best` needs two or more variants to choose from. Add a `matrix`, or drop `goal`.")
    is_fixed = isinstance(plan.recipe.repeats, int)
    repeats = plan.repeats
    if plan.recipe.repeats is None:
        repeats = plan.recipe.max_repeats if "max_repeats" in plan.recipe.model_fields_set else ENOUGH_REPEATS
    return replace(plan, repeats=repeats), Experiment(kind="best", options={"drops": not is_fixed})


def strategy_class(record: RunRecord) -> type[Strategy]:
    """Return the class for the run's kind. That is enough to read `tracked` and `amendable`."""
    if record.experiment is None:
        return Strategy
    module_name, class_name = KINDS.get(record.experiment.kind, _UNKNOWN_KIND).split(":")
    found: type[Strategy] = getattr(importlib.import_module(module_name), class_name)
    return found


def strategy_for(record: RunRecord) -> Strategy:
    """Return the run's strategy. A run of an unknown kind gets one with which it can be read but not resumed."""
    return strategy_class(record).of(record)
