"""Tell the accelerator, and where its pods go, from a manifest's node selector."""

from typing import Any

from benchmarks.importing.draft import Draft
from benchmarks.importing.manifest_pods import chips_of, containers_of
from runner.errors import WorkloadError
from runner.hardware import tpus
from runner.hardware.accelerators import find_accelerator, tpu_families
from runner.hardware.chips import CHIPS
from runner.jobset import Manifest
from runner.jobset.placement import PLACEMENT_POLICY
from xla_flags.shell.values import GAP

_TPU = "cloud.google.com/gke-tpu-accelerator"
_TOPOLOGY = "cloud.google.com/gke-tpu-topology"
_SLICE_TOPOLOGY = "cloud.google.com/gke-tpu-slice-topology"
_KEY_BY_LABEL = {
    PLACEMENT_POLICY: "cluster.placement_policy",
    "cloud.google.com/reservation-name": "cluster.reservation",
}
_SWITCH_BY_LABEL = {
    "cloud.google.com/gke-spot": "cluster.spot",
    "cloud.google.com/gke-flex-start": "cluster.flex_start",
}


def add_hardware(template: Manifest, replicas: Any, pods: Any, draft: Draft) -> None:
    """`replicas` is the number of Jobs, and `pods` the number of pods in each."""
    selector = {label: _label(value) for label, value in (template["spec"].get("nodeSelector") or {}).items()}
    amounts = [chips_of(container) for container in containers_of(template)]
    chips = sum(amount for amount in amounts if isinstance(amount, int))
    if _TPU in selector:
        _add_tpu(template, selector, chips, pods, draft)
        draft.set("slices", replicas if replicas != 1 else None)
    elif any(amounts):
        _add_host(selector, chips, draft)
        is_counted = isinstance(replicas, int) and isinstance(pods, int)
        draft.set("slices", replicas * pods if is_counted else f"{replicas}{pods}")
    else:
        draft.set("accelerator", f"cpu-{pods}x1")
        draft.set("slices", replicas if replicas != 1 else None)

    for label, key in _KEY_BY_LABEL.items():
        draft.set(key, selector.pop(label, None))
    for label, key in _SWITCH_BY_LABEL.items():
        if selector.get(label) == "true":
            del selector[label]
            draft.set(key, True)
    draft.set("cluster.node_selector", selector)
    on_host = bool(template["spec"].get("hostNetwork"))
    if on_host != ("cloud.google.com/gke-tpu-accelerator" in (template["spec"].get("nodeSelector") or {})):
        draft.set("cluster.host_network", on_host)


def _label(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _add_tpu(template: Manifest, selector: dict[str, str], chips: int, pods: Any, draft: Draft) -> None:
    """The labels that the accelerator brings are taken out of `selector`."""
    annotations = (template.get("metadata") or {}).get("annotations") or {}
    label = selector.pop(_TPU)
    topology = selector.pop(_TOPOLOGY, None)
    if _SLICE_TOPOLOGY in annotations:
        topology = annotations.pop(_SLICE_TOPOLOGY)
        is_cut_out = any(name.startswith("kueue.x-k8s.io/podset-") for name in annotations)
        draft.set("cluster.slicing", "sub" if is_cut_out else "super")
    family = next((family.name for family, _ in tpu_families().values() if family.gke_accelerator == label), label)
    name = f"{family}-{tpus.EIGHT_CHIP_HOST if chips == 8 else topology}"
    draft.set("accelerator", name)
    if GAP.search(name) or not isinstance(pods, int):
        return
    try:
        accelerator = find_accelerator(name)
    except WorkloadError:
        return  # That is reported for every kind of launch alike.
    if (accelerator.hosts, accelerator.chips_per_host) != (pods, chips):
        del draft.keys["accelerator"]
        draft.needs["accelerator"] = (
            f"The manifest has {pods} pods of {chips} chips in a slice, and its node selector names {name}, which has "
            f"{accelerator.hosts} hosts of {accelerator.chips_per_host}."
        )


def _add_host(selector: dict[str, str], chips: int, draft: Draft) -> None:
    for chip in CHIPS.values():
        for host in chip.hosts:
            if host.chips == chips and host.node_selector.items() <= selector.items():
                draft.set("accelerator", host.name)
                for label in host.node_selector:
                    del selector[label]
                return
    draft.needs["accelerator"] = "The manifest's node selector names no accelerator that slicebench knows."
