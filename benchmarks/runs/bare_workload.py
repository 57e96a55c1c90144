"""One JobSet that is sent as xpk sends it: with no stored run, and with no client to watch it."""

import contextlib
import shlex
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.checks.blockers import refuse_blockers
from benchmarks.checks.compile_cache import check_cache_buckets
from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.planning.plan import Plan
from benchmarks.planning.trials import OUTPUT_IN_PODS, RunIdentity, Trial, workload_for
from benchmarks.runs import dry_run
from benchmarks.runs.launch_options import BareWorkload, Launched, LaunchOptions
from benchmarks.runs.manifest_text import as_yaml_documents
from benchmarks.runs.snapshots import Snapshots
from benchmarks.runs.users import current_user
from runner.jobset import Manifest, jobset
from runner.workload import Fact, Workload

_XPK_LABEL = "xpk.google.com/workload"


class SentWorkload(NamedTuple):
    workload: Workload
    uid: str
    context: str
    namespace: str
    as_arguments: str
    """The words that name it to the other `slicebench workload` commands."""


def launch_workload(
    plan: Plan, snapshots: Snapshots, destination: BareWorkload, options: LaunchOptions, listener: Listener
) -> Launched:
    """Send the plan's only variant, or in a dry run return its JobSet."""
    if len(plan.variants) > 1:
        raise InputError("A workload is one JobSet, and these settings have a matrix. Use `slicebench run`.")
    settings = plan.variants[0].settings
    if settings.duration or settings.disruptions:
        raise InputError("No client watches a workload. For `duration` or `disruptions`, use `slicebench soak`.")
    if not (settings.cluster.is_named or options.dry_run):
        raise InputError("Name the cluster with --cluster, --context, --kubeconfig or --on-cluster.")

    workload = _workload(plan, destination, options.user or current_user())
    manifest = jobset(workload)
    if destination.manifest_file:
        _write(manifest, destination.manifest_file)
        dry_run.warn_of_secrets(plan, f"{destination.manifest_file} holds", listener)
    if options.dry_run:
        dry_run.warn_of_what_is_missing(plan, listener)
        dry_run.warn_of_secrets(plan, "this dry run shows", listener)
        return Launched(manifests=[manifest])
    return Launched(workload=_submit(workload, plan, snapshots, options, listener))


def _workload(plan: Plan, destination: BareWorkload, user: str) -> Workload:
    identity = RunIdentity(id=destination.name, name=plan.name, user=user, output_dir=OUTPUT_IN_PODS, local=False)
    workload = workload_for(identity, Trial(plan.variants[0], 1), plan.secrets)
    if workload.accelerator.platform == "gpu":
        # Commands that were written for xpk add the port to this address themselves.
        trainer = workload.program("trainer")
        env = {"JAX_COORDINATOR_ADDRESS": Fact.COORDINATOR_HOST, **trainer.env}
        workload = replace(workload, programs={"trainer": replace(trainer, env=env)})
    return replace(workload, ttl_s=destination.ttl_s, labels={**workload.labels, _XPK_LABEL: destination.name})


def _write(manifest: Manifest, file: str) -> None:
    try:
        Path(file).write_text(as_yaml_documents([manifest]), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None


def _submit(
    workload: Workload, plan: Plan, snapshots: Snapshots, options: LaunchOptions, listener: Listener
) -> SentWorkload:
    from benchmarks.runs.admission import check_output_buckets
    from runner.kubernetes import KubernetesBackend

    refuse_blockers(plan.variants)
    with contextlib.closing(KubernetesBackend(workload.cluster, archives=snapshots.archive)) as backend:
        api = backend.api
        words = [workload.name]
        if workload.cluster.kubeconfig:
            words += ["--kubeconfig", workload.cluster.kubeconfig]
        as_arguments = shlex.join([*words, "--context", api.context, "--namespace", api.namespace])

        for warning in backend.check([workload]):
            listener.warn(warning)
        existing = api.find(api.path("jobsets", workload.name))
        if existing and "deletionTimestamp" not in existing["metadata"]:
            raise InputError(
                f"There is a workload {workload.name} already. Use another name, or: slicebench workload delete "
                f"{as_arguments}"
            )
        check_output_buckets(plan.variants, options, listener)
        check_cache_buckets(plan.variants, listener)
        uid = backend.submit(workload)
    return SentWorkload(workload, uid, api.context, api.namespace, as_arguments)
