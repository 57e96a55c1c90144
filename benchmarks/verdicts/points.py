"""A history may have many thousands of runs, so it keeps only their figures in memory."""

import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from pydantic import TypeAdapter

from benchmarks.spec.keys.metrics import without_label
from benchmarks.store.records import Summary
from benchmarks.verdicts.imported import is_imported
from benchmarks.verdicts.sides import VariantTrials

ReadSide = Callable[[str, str], VariantTrials]
"""It takes a run's id and a variant's name, and reads that variant and its whole summaries from the store."""

_NOT_FIGURES: dict[str, Any] = {
    "workload": True,
    "badput_s": True,
    "timeline": True,
    "step_time_percentiles_s": True,
    "disruptions": True,
    "log_tail": True,
    "nodes": True,
    "images": True,
    "versions": True,
    "imported_from": True,
    "earlier_tries": True,
    "evidence": {"loss_curve"},
}


@dataclass(frozen=True, slots=True)
class Point:
    """A point is a variant in one run, in which at least one of its trials was measured."""

    run: str
    created: float
    name: str
    chips: int
    nodes: int
    """A hash of the names of the nodes that its trials ran on."""
    accepted: bool
    is_imported: bool
    has_loss_curve: bool
    units: tuple[tuple[str, str], ...]
    """The name and the unit of each metric that the recipe defined."""
    packed_figures: bytes
    """This is compressed JSON. Trials repeat each other's keys, so further trials add little."""
    read_side: ReadSide

    @classmethod
    def of(cls, run: str, created: float, side: VariantTrials, accepted: bool, read_side: ReadSide) -> Self:
        variant = side.variant
        succeeded = [trial for trial in side.trials if trial.state == "succeeded"]
        figures = _summaries().dump_json(succeeded, exclude={"__all__": _NOT_FIGURES}, exclude_defaults=True)
        return cls(
            run=run,
            created=created,
            name=sys.intern(variant.name),
            chips=variant.chips,
            nodes=hash(frozenset(node for trial in succeeded for node in trial.nodes)),
            accepted=accepted,
            is_imported=is_imported(side),
            has_loss_curve=any(trial.evidence and trial.evidence.loss_curve.points for trial in succeeded),
            units=tuple((name, metric.unit) for name, metric in variant.settings.metrics.items()),
            packed_figures=zlib.compress(figures),
            read_side=read_side,
        )

    @property
    def side(self) -> VariantTrials:
        """The variant and its whole summaries. This may read the store, so use it for few points."""
        return self.read_side(self.run, self.name)

    def figures(self) -> list[Summary]:
        """Return the summaries of the trials that succeeded, with only their figures."""
        return _summaries().validate_json(zlib.decompress(self.packed_figures))

    def unit_of(self, metric: str) -> str | None:
        """Return the unit that the recipe gave the metric, if the recipe defined it."""
        return dict(self.units).get(without_label(metric))


@cache
def _summaries() -> TypeAdapter[list[Summary]]:
    return TypeAdapter(list[Summary])
