"""Drive a run on the back end that it names."""

import contextlib
import functools
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.experiments import strategy_for
from benchmarks.loop.driver import Driver
from benchmarks.loop.progress import Progress
from benchmarks.planning.plan import Plan
from benchmarks.planning.trials import Trial, workload_for
from benchmarks.runs.read import store_conclusion
from benchmarks.runs.start import blockers, keep_sources, same_run, sources
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.store.lease import Busy, Lease
from benchmarks.store.records import RunRecord
from benchmarks.store.runs import Store, StoredRun
from benchmarks.text import counted
from benchmarks.trainers.registry import trainer_of
from runner.archives import ReadArchive, no_archives
from runner.backend import Backend
from runner.local import LocalBackend
from runner.names import RUN_LABEL
from runner.settings import Cluster

_CANCEL_PATIENCE_S, _GLANCE_PATIENCE_S = 180, 2
_MOST_SOURCE_SENT_AT_ONCE = 256_000_000


@dataclass(frozen=True)
class How:
    retry_failed: bool = False
    detach: bool = False
    in_pod: bool = False
    """Reach the cluster as this pod's service account, whatever context the run was started with."""


def start(plan: Plan, record: RunRecord, store: Store, progress: Progress, how: How) -> StoredRun:
    """Run it, or go on with it if the store has this very run."""
    if run := same_run(store, record):
        resume(run, progress, how, plan.secrets)
        return run
    with open_backend(record, how, store.source) as backend:
        run = create(plan, record, store, backend, progress, how)
        with Lease(run) as lease:
            _drive(Driver(run, strategy_for(run.record), backend, lease, plan.secrets, progress), progress, how)
    return run


def create(plan: Plan, record: RunRecord, store: Store, backend: Backend, progress: Progress, how: How) -> StoredRun:
    """Check a new run and store it. Nothing but its snapshots is stored of one that fails its checks."""
    run = store.create(admit(plan, record, store, backend, progress, how)) or same_run(store, record)
    assert run
    return run


def admit(plan: Plan, record: RunRecord, store: Store, backend: Backend, progress: Progress, how: How) -> RunRecord:
    """Check a new run, keep its snapshots in the store, and pin its cluster."""
    if problems := blockers(record.variants):
        raise InputError(*problems)
    for line in keep_sources(record, store):
        progress.say(line)
    trials = strategy_for(record).next_trials({})
    _check(record, backend, trials, plan.secrets, progress, how)
    if how.detach:
        _check_copies(trials, functools.cache(store.source))
    if kubeconfig := record.variants[0].settings.cluster.kubeconfig:
        kubeconfig = str(Path(kubeconfig).expanduser().absolute())
    return record.model_copy(update={"context": getattr(backend, "context", None), "kubeconfig": kubeconfig})


def resume(run: StoredRun, progress: Progress, how: How, secrets: Secrets | None = None) -> None:
    from xla_flags.compilers import one_try_per_install  # A tuning asks the compiler about each point.

    secrets = Secrets() if secrets is None else secrets
    if run.record.unknown_settings and (how.retry_failed or not run.is_cancelled()):
        raise InputError(
            f"The run {run.record.id} uses {', '.join(run.record.unknown_settings)}, which this slicebench does not "
            "know. Upgrade slicebench to resume it."
        )
    if how.retry_failed or not run.is_cancelled():
        strategy_for(run.record).check_resumable()
    with one_try_per_install(), Lease(run) as lease, open_backend(run.record, how, run.source) as backend:
        driver = Driver(run, strategy_for(run.record), backend, lease, secrets, progress)
        if how.retry_failed:
            driver.retry_failed()
        if not run.is_cancelled() and (trials := driver.next_trials()):
            _check(run.record, backend, trials, secrets, progress, how)
        _drive(driver, progress, how)


def cancel(run: StoredRun, progress: Progress) -> None:
    """Ask the run's client to stop its trials, or do it ourselves if it has none."""
    run.set_cancelled(True)
    deadline = time.monotonic() + _CANCEL_PATIENCE_S
    while True:
        try:
            return resume(run, progress, How(), Secrets(needed=False))
        except Busy:
            if time.monotonic() > deadline:
                raise
            time.sleep(run.objects.poll_s)


def open_backend(record: RunRecord, how: How, archives: ReadArchive = no_archives) -> contextlib.closing[Backend]:
    archives = functools.cache(archives)
    if record.local:
        return contextlib.closing(LocalBackend(record.working_dir, archives))
    from runner.kubernetes import KubernetesBackend

    return contextlib.closing(KubernetesBackend(_cluster_of(record, how), archives=archives))


def workloads_by_status(record: RunRecord) -> Counter[str]:
    """What the run has on its cluster now. This only reads, so it needs no lease."""
    from runner.kubernetes import Api
    from runner.kubernetes.listing import list_workloads

    with contextlib.closing(Api(_cluster_of(record, How()), _GLANCE_PATIENCE_S, _GLANCE_PATIENCE_S)) as api:
        return Counter(it.status.lower() for it in list_workloads(api, {RUN_LABEL: record.id}))


def _cluster_of(record: RunRecord, how: How) -> Cluster:
    from runner.kubernetes.contexts import IN_CLUSTER

    pinned = {"context": IN_CLUSTER if how.in_pod else record.context, "kubeconfig": record.kubeconfig}
    return record.variants[0].settings.cluster.model_copy(update={k: v for k, v in pinned.items() if v})


def _check(
    record: RunRecord, backend: Backend, trials: Sequence[Trial], secrets: Secrets, progress: Progress, how: How
) -> None:
    if how.detach and (record.local or strategy_for(record).adaptive):
        raise InputError(
            "--detach is for a fixed plan on a cluster. Name a cluster with --context, use --in-cluster for an "
            "adaptive run, or drop --detach."
        )
    if how.detach:
        if any(it.settings.duration or it.settings.disruptions for it in record.variants):
            raise InputError("`duration` and `disruptions` need a client, and --detach leaves none. Use --in-cluster.")
        if not all(trainer_of(variant).stops_by_itself for variant in record.variants):
            raise InputError("With --detach nothing would stop this trainer after its steps. Use --in-cluster instead.")
    if record.local:
        _refuse_comparing_images(record.variants)
    largest = max(variant.chips for variant in record.variants)
    if largest > (record.max_chips or largest):
        raise InputError(f"A trial needs {largest} chips, and --max-chips is {record.max_chips}. Raise it.")
    one_each = {trial.variant.name: trial for trial in trials}.values()
    for warning in backend.check([workload_for(record, trial, secrets) for trial in one_each]):
        if not how.in_pod:  # the user has seen the real ones, and a supervisor's narrow Role only adds noise
            progress.say(f"Warning: {warning}")


def _refuse_comparing_images(variants: Sequence[Variant]) -> None:
    by_name = {variant.name: variant for variant in variants}
    for variant in variants:
        baseline = by_name.get(variant.baseline or "")
        if baseline and baseline.settings.image != variant.settings.image:
            ours, theirs = ({**it.facts(), "image": None} for it in (variant, baseline))
            if ours == theirs:
                raise InputError(
                    f"{variant.name} and {baseline.name} differ only in `image`, which a run on this machine does not "
                    "use. Name a cluster with --context, or compare `python` or `source`."
                )


def _check_copies(trials: Sequence[Trial], archives: ReadArchive) -> None:
    """Each JobSet has its own copy of `source`, and a full etcd stops the whole cluster."""
    total = sum(len(archives(it.sha256 or "")) for trial in trials for it in sources([trial.variant]))
    if total > _MOST_SOURCE_SENT_AT_ONCE:
        raise InputError(
            f"--detach would send {total / 1e6:.0f} MB of `source` at once, a copy for each trial, and the limit is "
            f"{_MOST_SOURCE_SENT_AT_ONCE / 1e6:g} MB. Use --in-cluster, or `source.exclude`."
        )


def _drive(driver: Driver, progress: Progress, how: How) -> None:
    if not driver.run.is_cancelled() and (trials := driver.next_trials()):
        progress.say(_announcement(driver.run, trials, driver.strategy.most_trials() - len(driver.outcomes), how))
    if how.detach:
        driver.send_all()
    else:
        driver.drive()
    store_conclusion(driver.run)


def _announcement(run: StoredRun, trials: Sequence[Trial], most: int, how: How) -> str:
    record = run.record
    count = f"{'up to ' if strategy_for(record).adaptive else ''}{counted(most, 'trial')}"
    chips = sorted((trial.variant.chips for trial in trials), reverse=True)
    if record.local:
        return f"Run {record.id}: {count} on this machine, one at a time."
    if how.detach:
        return (
            f"Run {record.id}: sending {count} at once, which asks for {sum(chips)} chips. With no client, nothing "
            "paces them, and the logs of restarted, preempted or deleted pods, and rotated logs, are lost. So is a "
            "finished trial's result if its node is removed. Collect the results with: slicebench resume "
            f"{run.as_arguments}"
        )
    at_once = sum(chips[: record.max_parallel or (None if record.max_chips else 1)])
    return f"Run {record.id}: {count}, holding at most {min(at_once, record.max_chips or at_once)} chips at a time."
