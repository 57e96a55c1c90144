"""What can be known to fail before anything is submitted."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from runner.errors import WorkloadError
from runner.jobset import Manifest, jobset
from runner.kubernetes.api import THREADS, Api, ApiError
from runner.kubernetes.control import STRICT
from runner.kubernetes.objects import condition
from runner.workload import Workload
from xla_flags.spelling import did_you_mean

JOBSET_GROUP, KUEUE_GROUP = "jobset.x-k8s.io", "kueue.x-k8s.io"
NEEDED = {
    (JOBSET_GROUP, "jobsets"): ("create", "get", "list", "watch", "patch", "delete"),
    ("batch", "jobs"): ("list",),
    ("", "pods"): ("list", "watch"),
    ("", "pods/log"): ("get",),
}
"""Verbs by API group and resource, without which a run cannot be followed to its end."""
NEEDED_WITH_KUEUE = {(KUEUE_GROUP, "workloads"): ("list", "watch", "patch")}

_POLICY = "cloud.google.com/placement-policy-name"
_DRY_RUN = {"dryRun": "All", **STRICT}

Check = Callable[[], str | None]
"""Returns a warning, or raises."""


def require_fit(api: Api, workload: Workload) -> None:
    if not workload.image and not (workload.on_pathways and workload.pathways.headless):
        raise WorkloadError("A workload on a cluster needs an image that holds its trainer. Set `image`.")
    if workload.cluster.namespace != api.namespace:
        namespaces = f"{api.namespace} and {workload.cluster.namespace}"
        raise WorkloadError(f"A run stays in one namespace, and this one names {namespaces}.")


def check_workloads(api: Api, workloads: Sequence[Workload]) -> list[str]:
    for workload in workloads:
        require_fit(api, workload)
    manifests = [jobset(workload) for workload in {_shape(workload): workload for workload in workloads}.values()]
    if not api.find("/apis/jobset.x-k8s.io/v1alpha2"):
        raise WorkloadError(
            f"The cluster {api.context} has no JobSet API (jobset.x-k8s.io/v1alpha2). "
            "Install it: https://jobset.sigs.k8s.io/docs/installation/"
        )

    clusters = [workload.cluster for workload in workloads]
    queues = sorted({cluster.queue for cluster in clusters if cluster.queue})
    jobs = [job["template"] for manifest in manifests for job in manifest["spec"]["replicatedJobs"]]
    pods = [job["spec"]["template"]["spec"] for job in jobs]
    selectors = {tuple(sorted(pod.get("nodeSelector", {}).items())) for pod in pods} - {()}
    priorities, accounts = (
        {pod[key] for pod in pods if key in pod} for key in ("priorityClassName", "serviceAccountName")
    )
    checks: list[Check] = [
        partial(_exists, api, f"/api/v1/namespaces/{api.namespace}", "namespace"),
        partial(_permissions, api, bool(queues)),
        *(partial(_queue, api, queue) for queue in queues),
        *(
            partial(_exists, api, f"/apis/scheduling.k8s.io/v1/priorityclasses/{p}", "priority class")
            for p in priorities
        ),
        *(partial(_exists, api, api.path("serviceaccounts", account), "service account") for account in accounts),
        *(partial(_validate, api, manifest) for manifest in manifests),
        *(partial(_nodes, api, dict(selector), workloads[0]) for selector in sorted(selectors)),
    ]
    with ThreadPoolExecutor(THREADS) as threads:  # results come in order, so the first error is the root cause
        return list(dict.fromkeys(filter(None, threads.map(lambda check: check(), checks))))


def _shape(workload: Workload) -> str:
    """All that the server's verdict can depend on. It does not look into arguments or variables' values."""
    programs = {role: (bool(program.argv), sorted(program.env)) for role, program in workload.programs.items()}
    sizes = (len(workload.name), workload.accelerator.name, workload.slices, workload.fatal_exit_codes, workload.source)
    pathways = workload.on_pathways and workload.pathways.model_copy(update={"scratch": None})
    return repr(
        (sizes, workload.framework, workload.image, workload.cluster, pathways, programs, sorted(workload.labels))
    )


def _exists(api: Api, path: str, what: str) -> str | None:
    folder, _, name = path.rpartition("/")
    try:
        if api.find(path):
            return None
    except ApiError:
        return f"You may not read the {what} {name}, so it was not checked."
    try:
        names = [found["metadata"]["name"] for found in api.list(folder)[0]]
    except ApiError:
        names = []
    choices = did_you_mean(name, names) or (f" There are: {', '.join(names[:12])}." if names else "")
    raise WorkloadError(f"The cluster {api.context} has no {what} {name}.{choices}")


def _queue(api: Api, name: str) -> str | None:
    if not api.kueue:
        raise WorkloadError(f"The cluster {api.context} has no Kueue, so no queue {name}. Leave `cluster.queue` out.")
    path = api.path("localqueues", name)
    if warning := _exists(api, path, f"queue in the namespace {api.namespace} called"):
        return warning
    inactive = condition(api.find(path) or {}, "Active", "False")
    return f"The queue {name} admits nothing now: {inactive.get('message')}" if inactive else None


def _permissions(api: Api, with_kueue: bool) -> str | None:
    def denied(wanted: tuple[str, str, str]) -> bool:
        verb, group, (resource, _, part) = wanted[0], wanted[1], wanted[2].partition("/")
        asked = {"namespace": api.namespace, "verb": verb, "group": group, "resource": resource, "subresource": part}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return not api.request("POST", path, {"spec": {"resourceAttributes": asked}})["status"]["allowed"]

    rules = NEEDED | (NEEDED_WITH_KUEUE if with_kueue else {})
    wanted = [(verb, group, resource) for (group, resource), verbs in rules.items() for verb in verbs]
    try:
        with ThreadPoolExecutor(4) as threads:
            missing = [rule for rule, refused in zip(wanted, threads.map(denied, wanted), strict=True) if refused]
    except ApiError as error:
        return f"Your permissions were not checked: {error}"
    listed = ", ".join(f"{verb} {resource}" for verb, _, resource in missing)
    if any(group != KUEUE_GROUP for _, group, _ in missing):
        raise WorkloadError(f"In the namespace {api.namespace} you may not: {listed}. Ask for a Role that allows it.")
    if missing:
        return (
            f"You may not {listed} (Kueue's). A stopped trial may hold its quota until it is removed, "
            "and waits, preemptions and time limits may go unexplained."
        )
    return None


def _validate(api: Api, manifest: Manifest) -> str | None:
    """JobSet's webhook does not look into pod templates. A bad one would only fail later, over and over."""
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
    if policy := selector.get(_POLICY):
        gke = api.context.split("_") if api.context.startswith("gke_") and api.context.count("_") == 3 else None
        project = workload.cluster.project or (gke[1] if gke else "PROJECT")
        region = "-".join((workload.cluster.zone or (gke[2] if gke else "REGION")).split("-")[:2])
        warning += (
            f" The placement policy must exist: gcloud compute resource-policies create workload-policy {policy} "
            f"--type=HIGH_THROUGHPUT --accelerator-topology={selector.get('cloud.google.com/gke-tpu-topology')} "
            f"--project={project} --region={region}"
        )
    return warning
