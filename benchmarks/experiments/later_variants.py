"""This module samples the variants that an experiment makes while it runs, so that they can be checked before it."""

from benchmarks.experiments.designs import Bisect, Design, Tune
from benchmarks.experiments.space import Space
from benchmarks.experiments.subsets import Subsets
from benchmarks.planning.plan import Plan
from benchmarks.spec.variant import Variant

_MOST_VALUES = 32


def later_variants(design: Design, plan: Plan) -> list[Variant]:
    """Return variants that between them make every kind of flag edit that the experiment may make.

    `plan` is the one that the design has laid out.
    """
    base = plan.variants[0]
    if isinstance(design, Bisect):
        return [Subsets(base, design.only).variant(())]
    if not isinstance(design, Tune):
        return []
    space = Space(plan.recipe.tune, base)
    variants = [space.variant(0)]
    all_removals = []
    for dimension in space.dimensions:
        for index in range(min(dimension.values.count, _MOST_VALUES)):
            edits = dimension.edits(dimension.values.at(index))
            variants.append(base.edited(edits))
            if all(edit.action.startswith("remove") for edit in edits):
                all_removals += edits
    return [*variants, base.edited(all_removals)]
