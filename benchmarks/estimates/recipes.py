"""Estimate each variant of a recipe. The command line and the Python API both call this."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from benchmarks.cost_model import Estimate, EstimateError, estimate
from benchmarks.errors import InputError
from benchmarks.estimates.record import Estimated, EstimateResult
from benchmarks.estimates.variants import mesh_warning, training_of
from benchmarks.listener import Listener
from benchmarks.planning.plan import make_plan
from benchmarks.planning.prices import with_prices_to_estimate_by
from benchmarks.planning.request import Request
from benchmarks.spec.keys.estimates import OnPaper
from benchmarks.spec.variant import Variant

Result = TypeVar("Result")

MOST_PROBLEMS = 20


def estimate_recipe(request: Request, listener: Listener, notes: Sequence[str] = ()) -> EstimateResult:
    """Return the estimate of each variant. Raises InputError if any of them cannot be estimated.

    `notes` say how the caller read its own options. The result repeats them.
    """
    plan = make_plan(request)
    rows = for_each_variant(with_prices_to_estimate_by(plan.prices, plan.variants), _estimate_variant)
    warn_of_meshes(plan.variants, listener)
    all_notes = list(notes)
    if any(_has_price_without_tokens(variant) for variant in plan.variants):
        all_notes.append("A price gives a cost only with a token budget: add --tokens.")
    return EstimateResult(recipe=plan.name, variants=tuple(rows), notes=tuple(all_notes))


def for_each_variant(variants: Sequence[Variant], function: Callable[[Variant], Result]) -> list[Result]:
    """Call `function` on each variant. One InputError reports each distinct problem, with the first variant's name."""
    results = []
    problems: dict[str, str] = {}
    for variant in variants:
        try:
            results.append(function(variant))
        except EstimateError as error:
            problems.setdefault(str(error), f"{variant.name}: {error}.")
    if problems:
        raise InputError(*list(problems.values())[:MOST_PROBLEMS])
    return results


def warn_of_meshes(variants: Sequence[Variant], listener: Listener) -> None:
    """Give each warning that a run would give about the variants' meshes, once."""
    for warning in dict.fromkeys(mesh_warning(variant) for variant in variants):
        if warning:
            listener.warn(warning)


def record_of(name: str, variant: Variant, result: Estimate) -> Estimated:
    """Return `result` as a record, with the variant's axes and its token budget."""
    return Estimated.of(name, variant.axes, result, variant.settings.estimate or OnPaper())


def _estimate_variant(variant: Variant) -> Estimated:
    return record_of(variant.name, variant, estimate(training_of(variant)))


def _has_price_without_tokens(variant: Variant) -> bool:
    paper = variant.settings.estimate
    return bool(paper and paper.price and not paper.tokens)
