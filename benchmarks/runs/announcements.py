"""What a run says about its size before it takes chips."""

from collections.abc import Sequence

from benchmarks.estimates.run_cost import expected_cost
from benchmarks.experiments import strategy_for
from benchmarks.listener import Listener
from benchmarks.measure.objectives import span
from benchmarks.planning.deadlines import deadlines_of
from benchmarks.planning.trials import Trial
from benchmarks.runs.cost_forecast import cost_sentences
from benchmarks.runs.start import NewRun
from benchmarks.spec.keys.soak import Stall
from benchmarks.store.runs import StoredRun
from benchmarks.text import counted


def announce_cost(new_run: NewRun, listener: Listener) -> None:
    """Say what the run is expected to cost, and the most that it may."""
    record = new_run.record
    if not (record.experiment or record.chip_hours or new_run.options.dry_run):
        if cost := expected_cost(new_run.plan):
            listener.say(cost)
        return
    for sentence in cost_sentences(record):
        listener.say(sentence)
    _warn_of_ignored_keys(new_run, listener)


def _warn_of_ignored_keys(new_run: NewRun, listener: Listener) -> None:
    plan = new_run.plan
    is_a_race = plan.recipe.goal == "best"
    has_objectives = any(variant.settings.objectives.model_fields_set - {"finite_loss"} for variant in plan.variants)
    if new_run.options.experiment:
        if has_objectives:
            listener.warn("an experiment does not judge `objectives`. Use `run` or `soak` for that.")
        if is_a_race:
            listener.note("`goal: best` applies to `run`, and has no effect on this command.")
    elif is_a_race and has_objectives:
        listener.warn("`goal: best` does not judge `objectives`. Run the winner by itself for that.")


def announce_limits_without_a_client(trials: Sequence[Trial], listener: Listener) -> None:
    """Say what ends detached trials that hang, and what does not."""
    deadlines = deadlines_of(trials)
    all_settings = [trial.variant.settings for trial in trials]
    if any(not trial.variant.settings.time_limit and trial.id not in deadlines for trial in trials):
        listener.warn(
            "with no client, nothing enforces `stall`, and these JobSets have no deadline. A trial that hangs or "
            "cannot pull its image holds its chips until you resume or cancel the run. Set `time_limit`, or use "
            "--in-cluster."
        )
    elif deadlines:
        listener.warn(
            f"with no client, nothing enforces `stall`. In its place the JobSets have a deadline of up to "
            f"{span(max(deadlines.values()))}, which is the most that `steps` and the `stall` limits allow. Set "
            "`time_limit` for a closer one, or use --in-cluster."
        )
    elif any(settings.stall != Stall() for settings in all_settings):
        listener.warn("with no client, nothing enforces `stall`. Only `time_limit` ends a trial that hangs.")
    if len(trials) > 1 and any(settings.time_limit and not settings.cluster.queue for settings in all_settings):
        listener.warn(
            "with no queue, `time_limit` also counts the time for which a trial waits for the others' nodes. Allow for "
            "that, or use --in-cluster."
        )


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
    return f"Run {record.id}: {count}, holding at most {counted(at_once, 'chip')} at a time."
