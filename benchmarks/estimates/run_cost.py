"""Say how many chip-hours a plan is expected to take, before it starts."""

from benchmarks.estimates.variants import estimate_if_any
from benchmarks.planning.plan import Plan
from benchmarks.text import counted

_MOST_ESTIMATED = 1000


def expected_cost(plan: Plan) -> str | None:
    """Return sentences on the plan's chip-hours, or None if no variant can be estimated, as on CPU."""
    least = 0.0
    expected = 0.0
    most = 0.0
    estimated = 0
    for variant in plan.variants[:_MOST_ESTIMATED]:
        steps = variant.settings.steps
        if not steps:
            continue
        estimate = estimate_if_any(variant)
        if estimate is None:
            continue
        chip_hours_per_step_second = plan.repeats * steps * variant.chips / 3600
        shortest_step, longest_step = estimate.step_time_range_s
        least += chip_hours_per_step_second * shortest_step
        expected += chip_hours_per_step_second * estimate.step_time_s
        most += chip_hours_per_step_second * longest_step
        estimated += 1
    if not estimated:
        return None
    part = "" if estimated == len(plan.variants) else f" for {estimated:,} of the {len(plan.variants):,} variants"
    chip_hours_per_minute = plan.repeats * sum(variant.chips for variant in plan.variants) / 60
    bounds = f"{rounded_hours(least)} to {rounded_hours(most)}"
    return (
        f"Expected{part}: {rounded_hours(expected)} chip-hours of steps ({bounds}), at "
        f"{counted(plan.repeats, 'trial')} a variant. Each minute that trials take to start and compile adds "
        f"{rounded_hours(chip_hours_per_minute)}."
    )


def rounded_hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
