"""Ask the cluster whether workloads would fail, before anything is submitted."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from runner.errors import MissingObjectError, ObjectKind, WorkloadError
from runner.jobset import Manifest, jobset
from runner.kubernetes.api import THREADS, Api, ApiError
from runner.kubernetes.control import STRICT
from runner.kubernetes.objects import condition
from runner.kubernetes.permissions import missing_permissions
from runner.names import region_of
from runner.workload import Workload
from xla_flags.spelling import did_you_mean

JOBSET_GROUP = "jobset.x-k8s.io"
KUEUE_GROUP = "kueue.x-k8s.io"
NEEDED = {
    (JOBSET_GROUP, "jobsets"): ("create", "get", "list", "watch", "patch", "delete"),
    ("batch", "jobs"): ("list",),
    ("", "pods"): ("list", "watch"),
    ("", "pods/log"): ("get",),
}
"""A run cannot be followed to its end without these verbs. They are listed by API group and resource."""
NEEDED_WITH_KUEUE = {(KUEUE_GROUP, "workloads"): ("list", "watch", "patch")}

_POLICY = "cloud.google.com/placement-policy-name"
_DRY_RUN = {"dryRun": "All", **STRICT}

Check = Callable[[], str | None]
"""A check returns a warning or None, or it raises WorkloadError."""


def require_fit(api: Api, workload: Workload) -> None:
    """Raise WorkloadError if the workload has no image, or is for another namespace."""
    if not workload.image and not (workload.on_pathways and workload.pathways.headless):
        raise WorkloadError("A workload on a cluster needs an image that holds its trainer. Set `image`.")
    if workload.cluster.namespace != api.namespace:
        namespaces = f"{api.namespace} and {workload.cluster.namespace}"
        raise WorkloadError(f"A run stays in one namespace, and this one names {namespaces}.")


def check_workloads(api: Api, workloads: Sequence[Workload]) -> list[str]:
    """Return warnings about the workloads, and raise WorkloadError for what is certain to fail."""
    for workload in workloads:
        require_fit(api, workload)
    one_of_each_shape = {_shape(workload): workload for workload in workloads}
    manifests = [jobset(workload) for workload in one_of_each_shape.values()]
    if not api.find("/apis/jobset.x-k8s.io/v1alpha2"):
        raise WorkloadError(
            f"The cluster {api.context} has no JobSet API (jobset.x-k8s.io/v1alpha2). "
            "Install it: https://jobset.sigs.k8s.io/docs/installation/"
        )
    checks = _checks_of(api, workloads, manifests)
    with ThreadPoolExecutor(THREADS) as threads:
        # The results come in the order of the checks, so the first error is the root cause.
        results = list(threads.map(lambda check: check(), checks))
    warnings = [warning for warning in results if warning]
    return list(dict.fromkeys(warnings))


def _checks_of(api: Api, workloads: Sequence[Workload], manifests: Sequence[Manifest]) -> list[Check]:
    queues = sorted({workload.cluster.queue for workload in workloads if workload.cluster.queue})
    pods = []
    for manifest in manifests:
        for job in manifest["spec"]["replicatedJobs"]:
            pods.append(job["template"]["spec"]["template"]["spec"])
    priorities = {pod["priorityClassName"] for pod in pods if "priorityClassName" in pod}
    accounts = {pod["serviceAccountName"] for pod in pods if "serviceAccountName" in pod}
    selectors = {tuple(sorted(pod["nodeSelector"].items())) for pod in pods if pod.get("nodeSelector")}

    checks: list[Check] = [
        partial(_exists, api, f"/api/v1/namespaces/{api.namespace}", "namespace"),
        partial(_permissions, api, bool(queues)),
    ]
    for queue in queues:
        checks.append(partial(_queue, api, queue))
    for priority in priorities:
        path = f"/apis/scheduling.k8s.io/v1/priorityclasses/{priority}"
        checks.append(partial(_exists, api, path, "priority class"))
    for account in accounts:
        checks.append(partial(_exists, api, api.path("serviceaccounts", account), "service account"))
    for manifest in manifests:
        checks.append(partial(_validate, api, manifest))
    for selector in sorted(selectors):
        checks.append(partial(_nodes, api, dict(selector), workloads[0]))
    return checks


def _shape(workload: Workload) -> str:
    """Return all that the server's answer can depend on. The server ignores arguments and the values of variables."""
    programs = {role: (bool(program.argv), sorted(program.env)) for role, program in workload.programs.items()}
    sizes = (len(workload.name), workload.accelerator.name, workload.slices, workload.fatal_exit_codes, workload.source)
    pathways = None
    if workload.on_pathways:
        pathways = workload.pathways.model_copy(update={"scratch": None})
    labels = sorted(workload.labels)
    return repr((sizes, workload.framework, workload.image, workload.cluster, pathways, programs, labels))


def _exists(api: Api, path: str, kind: ObjectKind) -> str | None:
    folder, _, name = path.rpartition("/")
    described = f"{kind} {name}"
    if kind == "queue":
        described = f"queue in the namespace {api.namespace} called {name}"
    try:
        if api.find(path):
            return None
    except ApiError:
        return f"You may not read the {described}, so it was not checked."
    try:
        names = [found["metadata"]["name"] for found in api.list(folder)[0]]
    except ApiError:
        names = []
    choices = did_you_mean(name, names)
    if names and not choices:
        choices = f" There are: {', '.join(names[:12])}."
    raise MissingObjectError(kind, name, f"The cluster {api.context} has no {described}.{choices}")


def _queue(api: Api, name: str) -> str | None:
    if not api.kueue:
        message = f"The cluster {api.context} has no Kueue, so no queue {name}. Leave `cluster.queue` out."
        raise MissingObjectError("queue", name, message)
    path = api.path("localqueues", name)
    warning = _exists(api, path, "queue")
    if warning:
        return warning
    inactive = condition(api.find(path) or {}, "Active", "False")
    if inactive:
        return f"The queue {name} admits nothing now: {inactive.get('message')}"
    return None


def _permissions(api: Api, with_kueue: bool) -> str | None:
    rules = dict(NEEDED)
    if with_kueue:
        rules.update(NEEDED_WITH_KUEUE)
    try:
        missing = missing_permissions(api, rules)
    except ApiError as error:
        return f"Your permissions were not checked: {error}"
    listed = ", ".join(map(str, missing))
    if any(permission.group != KUEUE_GROUP for permission in missing):
        raise WorkloadError(f"In the namespace {api.namespace} you may not: {listed}. Ask for a Role that allows it.")
    if missing:
        return (
            f"You may not {listed} (Kueue's). A stopped trial may hold its quota until it is removed, "
            "and waits, preemptions and time limits may go unexplained."
        )
    return None


def _validate(api: Api, manifest: Manifest) -> str | None:
    """Submit the JobSet as a dry run, and then each of its Jobs.

    JobSet's webhook does not look into pod templates. A bad template would only fail later, over and over.
    """
    name = manifest["metadata"]["name"]
    try:
        api.request("POST", api.path("jobsets"), manifest, _DRY_RUN)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise WorkloadError(f"The cluster refuses the JobSet {name}: {error}") from None
    for job in manifest["spec"]["replicatedJobs"]:
        body = {"metadata": {"name": f"{name}-{job['name']}-0"}, "spec": job["template"]["spec"]}
        try:
            api.request("POST", api.path("jobs"), body, _DRY_RUN)
        except ApiError as error:
            if error.status == 403:
                return f"Pod templates were not validated: {error}"
            if error.reason != "AlreadyExists":
                raise WorkloadError(f"The cluster refuses the pods of {name}: {error}") from None
    return None


def _nodes(api: Api, selector: dict[str, str], workload: Workload) -> str | None:
    labels = ",".join(f"{label}={value}" for label, value in selector.items())
    try:
        if api.request("GET", "/api/v1/nodes", query={"labelSelector": labels, "limit": 1})["items"]:
            return None
        warning = f"No node has the labels {labels}. Trials will wait until one does, or an autoscaler adds it."
    except ApiError as error:
        warning = f"It was not checked that a node has the labels {labels}: {error}."
    if selector.get(_POLICY):
        warning += _placement_policy_advice(api, selector, workload)
    return warning


def _placement_policy_advice(api: Api, selector: dict[str, str], workload: Workload) -> str:
    project = "PROJECT"
    location = "REGION"
    if api.context.startswith("gke_") and api.context.count("_") == 3:
        _, project, location, _ = api.context.split("_")
    topology = selector.get("cloud.google.com/gke-tpu-topology")
    return (
        " The placement policy must exist: gcloud compute resource-policies create workload-policy "
        f"{selector[_POLICY]} --type=HIGH_THROUGHPUT --accelerator-topology={topology} "
        f"--project={workload.cluster.project or project} --region={region_of(workload.cluster.zone or location)}"
    )
