"""Work out deadlines for trials that are sent with no client to watch them for stalls.

A deadline is the longest that a client would let one attempt take. So it ends no trial that a client would have let
finish, unless there is no queue and other people's workloads keep that trial waiting for its nodes.
"""

from collections.abc import Mapping, Sequence

from benchmarks.planning.trials import Trial
from benchmarks.spec.keys.soak import DEFAULT_FIRST_STEP_S, DEFAULT_STALL_S
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant
from benchmarks.trainers.registry import trainer_of

Deadlines = Mapping[str, float]
"""These are seconds, by the id of the trial."""

_LONGEST_USEFUL_S = 30 * 86400


def deadlines_of(trials: Sequence[Trial]) -> Deadlines:
    """Return a deadline for each of these trials that has no `time_limit`, and for which one can be worked out."""
    one_after_another_s = _all_in_turn_s(trials)
    deadlines = {}
    for trial in trials:
        settings = trial.variant.settings
        # With no queue, a Job's deadline also counts its wait for nodes, which all the other trials may hold first.
        running_s = _longest_run_s(trial.variant) if settings.cluster.queue else one_after_another_s
        if settings.time_limit or running_s is None:
            continue
        deadline_s = longest_start_s(settings) + running_s
        if deadline_s <= _LONGEST_USEFUL_S:
            deadlines[trial.id] = deadline_s
    return deadlines


def _all_in_turn_s(trials: Sequence[Trial]) -> float | None:
    total_s = 0.0
    for trial in trials:
        settings = trial.variant.settings
        attempt_s = settings.time_limit or _longest_run_s(trial.variant)
        if attempt_s is None:
            return None
        total_s += attempt_s * (settings.max_restarts + 1)
    return total_s


def longest_start_s(settings: Settings) -> float:
    """Return how long pods that show no fault may take to start, as in a scale-up or a long pull."""
    return max(settings.stall.before_first_step or 0, DEFAULT_FIRST_STEP_S)


def _longest_run_s(variant: Variant) -> float | None:
    """Return how long one attempt can run without a stall, or None if nothing bounds that."""
    settings = variant.settings
    stall = settings.stall
    if not settings.steps or stall.then == "warn" or settings.pathways.headless:
        return None
    if trainer_of(variant).runs_users_command and not (stall.after and stall.before_first_step):
        return None  # By default such a program may take any time to its first step, as long as it prints something.
    first_step_s = stall.before_first_step or DEFAULT_FIRST_STEP_S
    step_s = stall.after or DEFAULT_STALL_S
    return first_step_s + settings.steps * step_s
