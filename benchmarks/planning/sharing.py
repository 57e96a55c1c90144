"""Decide which trials run in one JobSet under `share_allocation`, and make that JobSet's workload."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from benchmarks.planning.deadlines import longest_start_s
from benchmarks.planning.trials import RunIdentity, Trial, workload_for
from benchmarks.spec.secrets import Secrets
from benchmarks.trainers.registry import trainer_of
from runner import names
from runner.jobset.pairs import TRAINERS
from runner.turns.combining import (
    LARGEST_TURN,
    LARGEST_TURNS_TOGETHER,
    as_text,
    combined,
    variables_filled_in_by_the_cluster,
)
from runner.workload import Workload

_METRICS_OF_A_START = ("first_step", "goodput", "recovery")
_MOST_VARIANTS_NAMED = 5


class Sharing:
    """Groups the trials of one run."""

    def __init__(self, run: RunIdentity, secrets: Secrets) -> None:
        self._run = run
        self._secrets = secrets

    def with_companions(self, first: Trial, later: Sequence[Trial]) -> list[Trial]:
        """Return `first`, and those of the later trials that run in its pods, in their order."""
        group = [first]
        workload = self._workload(first)
        if _reason_to_run_alone(first, workload):
            return group
        pods = _pods_needed(first, workload)
        size = _size(workload)
        for trial in later:
            if trial.round != first.round:
                continue
            workload = self._workload(trial)
            if _reason_to_run_alone(trial, workload) or _pods_needed(trial, workload) != pods:
                continue
            size += _size(workload)
            if size > LARGEST_TURNS_TOGETHER:
                break
            group.append(trial)
        return group

    def groups(self, trials: Sequence[Trial]) -> list[list[Trial]]:
        """Return the trials of each JobSet, in the order in which the JobSets are sent."""
        by_round: dict[int, list[Trial]] = {}
        for trial in trials:
            by_round.setdefault(trial.round, []).append(trial)
        groups = []
        for trial in trials:
            left = by_round[trial.round]
            if left and left[0] is trial:
                group = self.with_companions(trial, left[1:])
                taken = {member.id for member in group}
                by_round[trial.round] = [other for other in left if other.id not in taken]
                groups.append(group)
        return groups

    def name_of(self, group: Sequence[Trial]) -> str:
        """Return the name of the JobSet in which these trials run."""
        run = self._run
        first = group[0]
        identity = "/".join([run.user, run.name, run.id, *(trial.id for trial in group)])
        wanted = first.variant.settings.workload_name
        if wanted:
            return f"{wanted}-{names.digest(identity, 5)}"
        limit = names.LONGEST_WITH_COORDINATOR if self._workload(first).on_pathways else names.LONGEST
        return names.readable_name([run.name, f"r{first.round}"], identity, limit)

    def turns(self, group: Sequence[Trial], name: str) -> list[Workload]:
        """Return each trial's own workload, under the name of the JobSet that they share."""
        return [replace(self._workload(trial), name=name) for trial in group]

    def workload_of(self, group: Sequence[Trial]) -> Workload:
        """Return what is sent for these trials. One that has no companion runs as it would without sharing."""
        if len(group) == 1:
            return self._workload(group[0])
        name = self.name_of(group)
        start_s = max(longest_start_s(trial.variant.settings) for trial in group)
        return combined(name, self.turns(group, name), start_s)

    def explanations(self, trials: Sequence[Trial]) -> Iterator[str]:
        """Yield a sentence for each reason why these trials' variants do not all run in the same pods."""
        alone: dict[str, list[str]] = {}
        pods_by_variant: dict[str, dict[str, object]] = {}
        by_variant = {trial.variant.name: trial for trial in trials}
        for name in sorted(by_variant):
            workload = self._workload(by_variant[name])
            reason = _reason_to_run_alone(by_variant[name], workload)
            if reason:
                alone.setdefault(reason, []).append(name)
            else:
                pods_by_variant[name] = _pods_needed(by_variant[name], workload)
        for reason, variants in alone.items():
            yield f"Each trial of {_listed(variants)} gets its own JobSet, since {reason}."
        yield from _differences(pods_by_variant)
        with_setup = [pods for name, pods in pods_by_variant.items() if by_variant[name].variant.settings.setup]
        if any(with_setup.count(pods) > 1 for pods in with_setup):
            yield "`setup` runs again before each trial in the same pods, so it must be safe to repeat."

    def _workload(self, trial: Trial) -> Workload:
        return workload_for(self._run, trial, self._secrets)


def _differences(pods_by_variant: Mapping[str, Mapping[str, object]]) -> Iterator[str]:
    """Yield a sentence for each way in which some variants need other pods than the first."""
    first = next(iter(pods_by_variant), "")
    apart: dict[str, list[str]] = {}
    for name, pods in pods_by_variant.items():
        differences = [what for what in pods if pods[what] != pods_by_variant[first][what]]
        if differences:
            apart.setdefault(", ".join(differences), []).append(name)
    for what, variants in apart.items():
        yield f"Variants that differ from {first} in {what} get their own JobSets: {_listed(variants)}."


def _listed(variants: Sequence[str]) -> str:
    shown = "; ".join(variants[:_MOST_VARIANTS_NAMED])
    if len(variants) > _MOST_VARIANTS_NAMED:
        return f"{shown} and {len(variants) - _MOST_VARIANTS_NAMED} more"
    return shown


def _pods_needed(trial: Trial, workload: Workload) -> dict[str, object]:
    """Return all that trials must have in common to share pods, under the words for it."""
    servers = {role: program for role, program in workload.programs.items() if role != "trainer"}
    return {
        "`image`": workload.image,
        "shape": (workload.accelerator, workload.slices, workload.containers_per_host),
        "`framework`": workload.framework,
        "`cluster`": workload.cluster,
        "`pathways`": workload.pathways if workload.on_pathways else None,
        "the flags or variables of Pathways' servers": servers if workload.on_pathways else {},
        # Each of these two may leave files in the pod that the other variant would then run.
        "`source`": workload.source,
        "`setup`": trial.variant.settings.setup,
        "the variables that the cluster fills in, such as Secrets": variables_filled_in_by_the_cluster(workload),
    }


def _reason_to_run_alone(trial: Trial, workload: Workload) -> str | None:
    settings = trial.variant.settings
    if "trainer" not in workload.programs:
        return "`pathways.headless` runs no trainer"
    if settings.duration or settings.disruptions:
        return "`duration` and `disruptions` act on whole pods"
    if settings.max_restarts:
        return "`max_restarts` is above 0, and a restart replaces the pods"
    if not trainer_of(trial.variant).stops_by_itself:
        return "its trainer does not stop by itself, and is stopped with its pods"
    if settings.compare_by in _METRICS_OF_A_START:
        return f"`compare_by: {settings.compare_by}` would favour the trials that find their pods warm"
    if _patch_touches_own_variables(workload):
        return "`cluster.pod_patch` sets or reads a variable of the trial's own"
    if _size(workload) > LARGEST_TURN:
        return f"its command and variables are longer than {LARGEST_TURN:,} bytes"
    return None


def _patch_touches_own_variables(workload: Workload) -> bool:
    """A patch acts on the pod, where a turn's variables are not set."""
    spec = workload.cluster.pod_patch.get("trainer", {}).get("spec")
    containers = spec.get("containers") if isinstance(spec, dict) else None
    if not isinstance(containers, list):
        return False
    trainers = [entry for entry in containers if isinstance(entry, dict) and entry.get("name") in TRAINERS]
    text = json.dumps(trainers, default=str)
    return any(f'"{name}"' in text or f"$({name})" in text for name in workload.program("trainer").env)


def _size(workload: Workload) -> int:
    return len(as_text(workload).encode(errors="replace"))
