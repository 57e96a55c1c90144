"""What a dry run shows: the JobSets, and what they cannot show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from benchmarks.checks.blockers import blockers
from benchmarks.listener import Listener
from benchmarks.planning.deadlines import Deadlines, deadlines_of
from benchmarks.planning.plan import Plan
from benchmarks.planning.trials import Trial, workload_for
from benchmarks.runs.snapshots import describe, sources_of
from benchmarks.spec.secrets import Secrets
from runner.archives import LARGEST_ON_A_CLUSTER
from runner.jobset import Manifest, jobset
from runner.workload import Workload

if TYPE_CHECKING:
    from benchmarks.store.records import RunRecord


def manifests(plan: Plan, record: RunRecord, listener: Listener, *, detached: bool) -> list[Manifest]:
    """Return the JobSets of the trials that are known from the start, in the order in which they would run."""
    from benchmarks.experiments import strategy_for  # The dry run of a bare workload needs no strategy.

    trials = strategy_for(record).next_trials({})
    if record.share_allocation:
        from benchmarks.runs.shared_rounds import shared_workloads

        workloads = shared_workloads(record, trials, plan.secrets, listener, detached=detached)
    else:
        workloads = _own_workloads(record, trials, plan.secrets, listener, detached=detached)
    jobsets = [jobset(workload) for workload in workloads]
    warn_of_secrets(plan, "this dry run shows", listener)
    return jobsets


def _own_workloads(
    record: RunRecord, trials: Sequence[Trial], secrets: Secrets, listener: Listener, *, detached: bool
) -> list[Workload]:
    deadlines: Deadlines = {}
    if detached:
        from benchmarks.runs.announcements import announce_limits_without_a_client

        announce_limits_without_a_client(trials, listener)
        deadlines = deadlines_of(trials)
    workloads = []
    for trial in trials:
        workload = workload_for(record, trial, secrets)
        workloads.append(replace(workload, attempt_limit_s=deadlines.get(trial.id)))
    return workloads


def warn_of_secrets(plan: Plan, where: str, listener: Listener) -> None:
    """Name the secrets whose values are in the JobSets that were made from the plan. `where` begins the sentence."""
    names = sorted(plan.secrets.handed_out)
    if names:
        listener.warn(
            f"{where} the value of each of these secrets: {', '.join(names)}. Do not share it. A variable that is "
            "given as {secret: NAME, key: KEY} stays in the cluster."
        )


def lacks_an_image(plan: Plan) -> bool:
    """Say whether any variant has a trainer and no image for it."""
    return any(not (variant.settings.image or variant.settings.pathways.headless) for variant in plan.variants)


def warn_of_what_is_missing(plan: Plan, listener: Listener) -> None:
    """Say how a real run would differ from applying the JobSets by hand."""
    if lacks_an_image(plan):
        listener.warn("the recipe names no image, so these JobSets hold a placeholder. Set `image`.")
    for blocker in blockers(plan.variants):
        listener.warn(f"a real run would be refused. {blocker}")
    for source in sources_of(plan.variants):
        listener.say(
            f"A real run also sends each JobSet the snapshot {describe(source)} in ConfigMaps, compressed to at most "
            f"{LARGEST_ON_A_CLUSTER / 1e6:g} MB. Applied by hand, these JobSets would wait for them."
        )
