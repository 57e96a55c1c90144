"""The checks that need the back end or a bucket. They come last, just before a run takes chips."""

import functools
from collections.abc import Sequence
from pathlib import Path

from benchmarks.checks.blockers import refuse_blockers
from benchmarks.checks.compile_cache import check_cache_buckets
from benchmarks.errors import InputError
from benchmarks.experiments import strategy_for
from benchmarks.listener import Listener
from benchmarks.planning.trials import Trial, workload_for
from benchmarks.runs.launch_options import Detach, InPod, LaunchOptions
from benchmarks.runs.reused_ids import check_another_runs_output, refuse_another_runs_workloads
from benchmarks.runs.shared_rounds import shared_workloads
from benchmarks.runs.snapshots import sources_of
from benchmarks.runs.start import NewRun
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.store.records import RunRecord
from benchmarks.store.runs import Store
from benchmarks.trainers.registry import trainer_of
from runner.archives import ReadArchive
from runner.backend import Backend
from runner.errors import WorkloadError

_MOST_SOURCE_SENT_AT_ONCE = 256_000_000


def admit(new_run: NewRun, store: Store, backend: Backend, listener: Listener) -> RunRecord:
    """Check a new run and keep its snapshots in the store. Return its record, pinned to the cluster it reached."""
    record = new_run.record
    options = new_run.options
    refuse_blockers(record.variants)
    new_run.snapshots.keep(record.variants, store, listener)
    trials = strategy_for(record).next_trials({})
    check_trials(record, trials, backend, new_run.plan.secrets, options, listener)
    if trials:
        refuse_another_runs_workloads(record, workload_for(record, trials[0], new_run.plan.secrets), backend)
    if isinstance(options.destination, Detach):
        _check_size_of_sources(trials, functools.cache(store.source))
    # The buckets come last, so that none is made for a run that is refused.
    check_output_buckets(record.variants, options, listener)
    check_cache_buckets(record.variants, listener)
    if options.run_id:
        check_another_runs_output(record, listener)

    kubeconfig = record.variants[0].settings.cluster.kubeconfig
    if kubeconfig:
        kubeconfig = str(Path(kubeconfig).expanduser().absolute())
    return record.model_copy(update={"context": getattr(backend, "context", None), "kubeconfig": kubeconfig})


def check_trials(
    record: RunRecord,
    trials: Sequence[Trial],
    backend: Backend,
    secrets: Secrets,
    options: LaunchOptions,
    listener: Listener,
) -> None:
    """Refuse trials that cannot run on this back end in this way, and pass on the back end's warnings."""
    is_detached = isinstance(options.destination, Detach)
    if is_detached:
        _check_detaching(record)
    if record.local:
        _refuse_comparing_images(record.variants)
    largest = max(variant.chips for variant in record.variants)
    if record.max_chips and largest > record.max_chips:
        raise InputError(f"A trial needs {largest} chips, and --max-chips is {record.max_chips}. Raise it.")

    one_trial_each = {trial.variant.name: trial for trial in trials}.values()
    workloads = [workload_for(record, trial, secrets) for trial in one_trial_each]
    if record.share_allocation and not record.local:
        workloads += shared_workloads(record, list(one_trial_each), secrets, listener, detached=is_detached)
    try:
        warnings = backend.check(workloads)
    except WorkloadError as refusal:  # The server may quote the manifest, and a supervisor's log is kept.
        masked = secrets.masker().masked_excerpt(str(refusal))
        if masked == str(refusal):
            raise
        raise WorkloadError(masked) from None
    if isinstance(options.destination, InPod):
        return  # The user saw the real warnings at the launch, and a supervisor's narrow Role only adds false ones.
    for warning in warnings:
        listener.warn(warning)


def check_output_buckets(variants: Sequence[Variant], options: LaunchOptions, listener: Listener) -> None:
    """Refuse a missing output bucket, or make it if the options say so."""
    folders = {variant.settings.output_dir or "" for variant in variants}
    buckets = {folder.split("/")[2] for folder in folders if folder.startswith("gs://")}
    if not buckets:
        return
    from benchmarks.checks.bucket import ensure_bucket, require_bucket

    cluster = variants[0].settings.cluster
    for bucket in sorted(buckets):
        if options.make_bucket:
            ensure_bucket(bucket, cluster.project, cluster.zone, listener)
        else:
            require_bucket(bucket, cluster.project, listener)


def _check_detaching(record: RunRecord) -> None:
    if record.local or strategy_for(record).adaptive:
        raise InputError(
            "--detach is for a fixed plan on a cluster. Name a cluster with --context, use --in-cluster for an "
            "adaptive run, or drop --detach."
        )
    if any(variant.settings.duration or variant.settings.disruptions for variant in record.variants):
        raise InputError("`duration` and `disruptions` need a client, and --detach leaves none. Use --in-cluster.")
    if not all(trainer_of(variant).stops_by_itself for variant in record.variants):
        raise InputError("With --detach nothing would stop this trainer after its steps. Use --in-cluster instead.")


def _refuse_comparing_images(variants: Sequence[Variant]) -> None:
    by_name = {variant.name: variant for variant in variants}
    for variant in variants:
        baseline = by_name.get(variant.baseline or "")
        if baseline is None or baseline.settings.image == variant.settings.image:
            continue
        if {**variant.facts(), "image": None} == {**baseline.facts(), "image": None}:
            raise InputError(
                f"{variant.name} and {baseline.name} differ only in `image`, which a run on this machine does not "
                "use. Name a cluster with --context, or compare `python` or `source`."
            )


def _check_size_of_sources(trials: Sequence[Trial], read_archive: ReadArchive) -> None:
    """Refuse to fill etcd, which would stop the whole cluster. Each JobSet has its own copy of `source` there."""
    total = 0
    for trial in trials:
        for source in sources_of([trial.variant]):
            total += len(read_archive(source.sha256 or ""))
    if total > _MOST_SOURCE_SENT_AT_ONCE:
        raise InputError(
            f"--detach would send {total / 1e6:.0f} MB of `source` at once, a copy for each trial, and the limit is "
            f"{_MOST_SOURCE_SENT_AT_ONCE / 1e6:g} MB. Use --in-cluster, or `source.exclude`."
        )
