"""What a run says about its size before it takes chips."""

from collections.abc import Sequence

from benchmarks.estimates.run_cost import expected_cost
from benchmarks.experiments import strategy_for
from benchmarks.listener import Listener
from benchmarks.planning.trials import Trial
from benchmarks.runs.start import NewRun
from benchmarks.store.runs import StoredRun
from benchmarks.text import counted


def announce_cost(new_run: NewRun, listener: Listener) -> None:
    """Say what a plain run is expected to cost, or the most that an experiment may cost."""
    if not new_run.options.experiment:
        if cost := expected_cost(new_run.plan):
            listener.say(cost)
        return
    listener.say(f"Greatest cost: {_greatest_cost(new_run)}.")
    for variant in new_run.plan.variants:
        if variant.settings.objectives.model_fields_set - {"finite_loss"}:
            listener.warn("an experiment does not judge `objectives`. Use `run` or `soak` for that.")
            return


def _greatest_cost(new_run: NewRun) -> str:
    strategy = strategy_for(new_run.record)
    variants = new_run.plan.variants
    trials = strategy.most_trials()
    chips = max(variant.chips for variant in variants)
    cost = f"{trials} trials of {counted(chips, 'chip')}"
    if chip_hours := strategy.most_chip_hours():
        return f"{cost}, or {chip_hours:g} chip-hours if that comes first"
    time_limits = [variant.settings.time_limit or 0 for variant in variants]
    if all(time_limits):
        return f"{cost}, which is {trials * chips * max(time_limits) / 3600:,.1f} chip-hours at the time limit"
    return cost


def describe_start(run: StoredRun, next_trials: Sequence[Trial], most_left: int, *, detached: bool) -> str:
    """Return a sentence on how many trials are to come, and how many chips they hold at once."""
    record = run.record
    count = counted(most_left, "trial")
    if detached:
        count = counted(len(next_trials), "trial")
    elif strategy_for(record).adaptive or most_left > len(next_trials):
        count = f"up to {count}"
    if record.local:
        return f"Run {record.id}: {count} on this machine, one at a time."
    chips = sorted((trial.variant.chips for trial in next_trials), reverse=True)
    if detached:
        return (
            f"Run {record.id}: sending {count} at once, which asks for {sum(chips)} chips. With no client, nothing "
            "paces them, and the logs of restarted, preempted or deleted pods, and rotated logs, are lost. So is a "
            "finished trial's result if its node is removed. Collect the results with: slicebench resume "
            f"{run.as_arguments}"
        )
    if record.max_parallel:
        chips = chips[: record.max_parallel]
    elif not record.max_chips:
        chips = chips[:1]
    at_once = sum(chips)
    if record.max_chips:
        at_once = min(at_once, record.max_chips)
    return f"Run {record.id}: {count}, holding at most {at_once} chips at a time."
