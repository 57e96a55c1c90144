"""What a plan is expected to cost, said before it starts."""

from benchmarks.estimates.variants import estimate_if_any
from benchmarks.planning.plan import Plan
from benchmarks.text import counted

_MOST_ESTIMATED = 1000


def expected_cost(plan: Plan) -> str | None:
    """None where no variant can be estimated, as on CPU."""
    least = expected = most = 0.0
    estimated = 0
    for variant in plan.variants[:_MOST_ESTIMATED]:
        if variant.settings.steps and (estimate := estimate_if_any(variant)):
            hours = plan.repeats * variant.settings.steps * variant.chips / 3600
            low, high = estimate.step_time_range_s
            least, expected, most = least + hours * low, expected + hours * estimate.step_time_s, most + hours * high
            estimated += 1
    if not estimated:
        return None
    part = "" if estimated == len(plan.variants) else f" for {estimated:,} of the {len(plan.variants):,} variants"
    idle = plan.repeats * sum(variant.chips for variant in plan.variants) / 60
    return (
        f"Expected{part}: {_rounded(expected)} chip-hours of steps ({_rounded(least)} to {_rounded(most)}), at "
        f"{counted(plan.repeats, 'trial')} a variant. Each minute that trials take to start and compile adds "
        f"{_rounded(idle)}."
    )


def _rounded(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
