"""This package holds the loop's strategies besides a fixed number of rounds, and the table of their kinds."""

import importlib

from benchmarks.loop.strategy import Strategy
from benchmarks.store.records import IMPORTED, RunRecord

KINDS = {
    "sequential": "benchmarks.experiments.sequential:Sequential",
    "ablate": "benchmarks.experiments.ablation:Ablation",
    "bisect": "benchmarks.experiments.bisection:Bisection",
    "tune": "benchmarks.experiments.tuning:Tuning",
    IMPORTED: "benchmarks.experiments.imported:Imported",
}
"""The class for each stored kind. A module is imported on first use, so that a plain run loads none of them."""
_UNKNOWN_KIND = "benchmarks.experiments.unknown:UnknownExperiment"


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
