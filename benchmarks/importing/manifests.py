"""Read a JobSet, a Job or a Pod."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from benchmarks.compat.xpk.defaults import XPK_DEFAULTS
from benchmarks.errors import InputError
from benchmarks.importing.draft import Draft
from benchmarks.importing.manifest_hardware import add_hardware
from benchmarks.importing.manifest_pathways import add_servers, role_of
from benchmarks.importing.manifest_pods import add_pod, add_trainer, chips_of, containers_of, number_in
from benchmarks.importing.scripts import chosen_launch, warn_of_other_launches
from benchmarks.importing.templates import documents_of, filled_in
from benchmarks.importing.variables import Variables
from runner.jobset import Manifest
from xla_flags.shell.values import shown

_KINDS = ("JobSet", "Job", "Pod")
_QUEUE = "kueue.x-k8s.io/queue-name"


class _Job(NamedTuple):
    name: str
    replicas: Any
    spec: Manifest

    @property
    def template(self) -> Manifest:
        template: Manifest = self.spec["template"]
        return template


def is_manifest(text: str) -> bool:
    """A script that has a manifest in a here-document is no manifest."""
    has_a_version = re.search(r"""(?m)^[ \t{]*(- )?["']?apiVersion["']?[ \t]*:|\A\s*\{.*"apiVersion":""", text)
    if not has_a_version:
        return False
    return not re.search(r"<<-?\s*['\"]?\w", text[: has_a_version.start()])


def read_manifest(text: str, origin: str, variables: Variables, number: int | None) -> Draft:
    documents = [filled_in(document, variables) for document in documents_of(text, origin)]
    launches = [document for document in documents if document.get("kind") in _KINDS]
    kinds = list(dict.fromkeys(shown(str(document.get("kind"))) for document in documents if document not in launches))
    if not launches:
        raise InputError(f"{origin} holds no JobSet, Job or Pod, but only: {', '.join(kinds) or 'nothing'}.")
    launch = launches[chosen_launch(len(launches), number)]
    draft = Draft(launch["kind"])
    warn_of_other_launches(len(launches), number, draft)
    if kinds:
        draft.note(f"the file's other objects are left out: {', '.join(kinds)}. Apply those that the pods use.")
    try:
        _add_launch(launch, draft, variables)
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, IndexError, ValueError):
        raise InputError(
            f"{origin}: this {launch['kind']} is not whole. Check its indentation, and each pod's `containers`."
        ) from None
    return draft


def _add_launch(launch: Manifest, draft: Draft, variables: Variables) -> None:
    metadata = launch.get("metadata") or {}
    draft.set("name", str(metadata.get("name") or ""))
    if metadata.get("namespace") != "default":
        draft.set("cluster.namespace", metadata.get("namespace"))
    draft.set("cluster.queue", (metadata.get("labels") or {}).get(_QUEUE))
    draft.set("max_restarts", number_in((launch["spec"].get("failurePolicy") or {}).get("maxRestarts")) or None)

    jobs = _jobs_of(launch)
    on_chips = [job for job in jobs if any(map(chips_of, containers_of(job.template)))] or jobs[-1:]
    main = on_chips[0]
    head = next((job for job in jobs if "proxy" in map(role_of, containers_of(job.template))), None)
    others = [job.name for job in jobs if job is not main and job is not head]
    if others:
        draft.warn(f"a recipe has one kind of Job, so these are left out: {shown(', '.join(others))}.")

    add_hardware(main.template, number_in(main.replicas), number_in(main.spec.get("parallelism", 1)), draft)
    if head:
        _add_pathways(head, main, draft, variables)
    else:
        trainers = _trainers_among(main.template["spec"]["containers"])
        add_trainer(trainers[0], draft, variables)
        add_pod(main.template, "trainer", trainers, draft, variables)
        if len(trainers) > 1:
            draft.set("containers_per_host", len(trainers))
    _add_limits(head or main, draft)
    if draft.keys.get("cluster", {}).get("slicing") and "queue" not in draft.keys["cluster"]:
        queue = XPK_DEFAULTS.map_at("cluster")["queue"]
        draft.defaults["queue"] = queue
        draft.warn(f"Kueue makes this slice, and no queue is named. Set `cluster.queue` if it is not {queue}.")


def _jobs_of(launch: Manifest) -> list[_Job]:
    if launch["kind"] == "Pod":
        return [_Job("", 1, {"template": {"metadata": launch.get("metadata"), "spec": launch["spec"]}})]
    if launch["kind"] == "Job":
        return [_Job("", 1, launch["spec"])]
    replicated = launch["spec"]["replicatedJobs"]
    return [_Job(job.get("name", ""), job.get("replicas", 1), job["template"]["spec"]) for job in replicated]


def _trainers_among(containers: Sequence[Manifest]) -> list[Manifest]:
    """Return the container that trains, and its twins. On Ironwood, xpk starts one for each NUMA node."""
    first = next((container for container in containers if chips_of(container)), containers[0])

    def without_name(container: Manifest) -> Manifest:
        return {key: value for key, value in container.items() if key not in ("name", "ports")}

    return [container for container in containers if without_name(container) == without_name(first)]


def _add_pathways(head: _Job, workers: _Job, draft: Draft, variables: Variables) -> None:
    draft.set("framework", "pathways")
    servers = add_servers([*containers_of(head.template), *containers_of(workers.template)], draft, variables)
    trainers = [container for container in head.template["spec"]["containers"] if container not in servers][:1]
    if trainers:
        add_trainer(trainers[0], draft, variables)
    else:
        draft.set("pathways.headless", True)
    selector = head.template["spec"].pop("nodeSelector", None) or {}
    draft.add({"cluster": {"head_node_pool": selector.pop("cloud.google.com/gke-nodepool", None)}})
    draft.set("cluster.pod_patch.trainer.spec.nodeSelector", selector)
    add_pod(head.template, "trainer", trainers, draft, variables, servers)
    worker = [container for container in containers_of(workers.template) if role_of(container) == "worker"]
    add_pod(workers.template, "worker", worker, draft, variables, servers)
    hosts = number_in(workers.spec.get("parallelism"))
    restarts = number_in(workers.spec.get("backoffLimit"))
    if isinstance(hosts, int) and isinstance(restarts, int) and restarts >= hosts > 0:
        draft.set("pathways.max_slice_restarts", restarts // hosts)


def _add_limits(job: _Job, draft: Draft) -> None:
    draft.set("time_limit", number_in(job.spec.get("activeDeadlineSeconds")))
    if not draft.keys.get("max_restarts"):
        return  # With no restarts, every exit status is final.
    for rule in (job.spec.get("podFailurePolicy") or {}).get("rules", ()):
        codes = rule.get("onExitCodes")
        if codes and rule.get("action") == "FailJob":
            is_listed_fatal = codes["operator"] == "In"
            fatal = [code for code in range(1, 256) if (code in codes["values"]) == is_listed_fatal]
            draft.keys["fatal_exit_codes"] = fatal
