"""Opening the back end that a run's record names. Kubernetes' client is slow to import, so it is loaded on use."""

import contextlib
import functools
from collections import Counter
from typing import TYPE_CHECKING

from benchmarks.store.records import RunRecord
from runner.archives import ReadArchive
from runner.backend import Backend
from runner.local import LocalBackend
from runner.names import RUN_LABEL
from runner.settings import Cluster

if TYPE_CHECKING:
    from runner.kubernetes import KubernetesBackend

_STATUS_PATIENCE_S = 2


def open_backend(record: RunRecord, archives: ReadArchive, *, in_pod: bool = False) -> contextlib.closing[Backend]:
    if record.local:
        return contextlib.closing(LocalBackend(record.working_dir, functools.cache(archives)))
    return contextlib.closing(open_cluster(record, archives, in_pod=in_pod))


def open_cluster(record: RunRecord, archives: ReadArchive, *, in_pod: bool = False) -> "KubernetesBackend":
    from runner.kubernetes import KubernetesBackend

    return KubernetesBackend(_pinned_cluster(record, in_pod), archives=functools.cache(archives))


def workloads_by_status(record: RunRecord) -> Counter[str]:
    """Count what the run has on its cluster now. This only reads, so it needs no lease."""
    from runner.kubernetes import Api
    from runner.kubernetes.listing import list_workloads

    cluster = _pinned_cluster(record, in_pod=False)
    with contextlib.closing(Api(cluster, _STATUS_PATIENCE_S, _STATUS_PATIENCE_S)) as api:
        return Counter(workload.status.lower() for workload in list_workloads(api, {RUN_LABEL: record.id}))


def _pinned_cluster(record: RunRecord, in_pod: bool) -> Cluster:
    """Return the run's cluster, with the context and the kubeconfig that reached it when the run began."""
    from runner.kubernetes.contexts import IN_CLUSTER

    pinned = {}
    if in_pod:
        pinned["context"] = IN_CLUSTER
    elif record.context:
        pinned["context"] = record.context
    if record.kubeconfig:
        pinned["kubeconfig"] = record.kubeconfig
    return record.variants[0].settings.cluster.model_copy(update=pinned)
