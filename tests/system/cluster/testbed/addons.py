"""What a GKE cluster made by xpk has beyond Kubernetes: JobSet, Kueue, priority classes, and GCS."""

import json
from typing import Any

import yaml

from . import sandbox
from .control_plane import ca_bundle
from .host import wait_for, write
from .install import FAKE_GCS, JOBSET, KUEUE, GoTool
from .kubectl import apply, kubectl
from .layout import CERTS, GCS_PORT, GCS_URL, HUB_IP, KUBECONFIG, STATE

PRIORITIES = {"very-low": 100, "low": 250, "medium": 500, "high": 750, "very-high": 1000}
KUEUE_API = "kueue.x-k8s.io/v1beta2"
FLAVOR = "any-node"

_JOBSET_NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"
_WEBHOOK_PORTS = {JOBSET: 9441, KUEUE: 9442}
_HEALTH_PORTS = {JOBSET: 8081, KUEUE: 8082}


def start() -> None:
    listen = ("-scheme=http", f"-host={HUB_IP}", f"-port={GCS_PORT}")
    names = (f"-external-url={GCS_URL}", f"-public-host={HUB_IP}:{GCS_PORT}")
    sandbox.start("gcs", FAKE_GCS.program, "-backend=memory", "-log-level=warn", *listen, *names)

    for tool in (JOBSET, KUEUE):
        kubectl("apply", "--server-side", "-f", tool.manifests / "crd" / "bases")
    wait_for("the CRDs", lambda: kubectl("wait", "--for=condition=Established", "crd", "--all"))
    _start_controller(JOBSET, {"apiVersion": "config.jobset.x-k8s.io/v1alpha1"})
    sandbox.shell(f"mkdir -p /etc/kueue/metrics; ln -s {CERTS} /etc/kueue/metrics/certs")  # Kueue insists on it.
    kueue = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "integrations": {"frameworks": ["jobset.x-k8s.io/jobset"]}}
    _start_controller(KUEUE, kueue, "--feature-gates=VisibilityOnDemand=false")

    for tool in (JOBSET, KUEUE):
        _register_webhooks(tool)
    _register_kueue_conversion()
    priority_class = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    apply(
        *({**priority_class, "metadata": {"name": name}, "value": value} for name, value in PRIORITIES.items()),
        {"apiVersion": KUEUE_API, "kind": "ResourceFlavor", "metadata": {"name": FLAVOR}},
    )
    _wait_for_url("GCS", f"{GCS_URL}/storage/v1/b")


def _start_controller(tool: GoTool, settings: dict[str, Any], *flags: str) -> None:
    config = {
        "kind": "Configuration",
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
        "webhook": {"port": _WEBHOOK_PORTS[tool], "certDir": str(CERTS)},
        "health": {"healthProbeBindAddress": f":{_HEALTH_PORTS[tool]}"},
        "metrics": {"bindAddress": "0"},
        **settings,
    }
    path = write(STATE / f"{tool.name}.json", config)
    sandbox.start(tool.name, tool.program, f"--config={path}", f"--kubeconfig={KUBECONFIG}", *flags)


def _register_webhooks(tool: GoTool) -> None:
    _wait_for_url(tool.name, f"http://{HUB_IP}:{_HEALTH_PORTS[tool]}/readyz")
    configurations = list(yaml.safe_load_all((tool.manifests / "webhook" / "manifests.yaml").read_text()))
    for configuration in configurations:
        configuration["metadata"] = {"name": tool.name}
        if tool == KUEUE:  # It ships hooks for every kind of job that it can manage.
            configuration["webhooks"] = [
                hook
                for hook in configuration["webhooks"]
                if {"kueue.x-k8s.io", "jobset.x-k8s.io"}.intersection(hook["rules"][0]["apiGroups"])
            ]
        for hook in configuration["webhooks"]:
            hook["clientConfig"] = _client_config(tool, hook["clientConfig"]["service"]["path"])
            if hook["rules"][0]["resources"] == ["pods"]:  # As JobSet's own release narrows it.
                hook["objectSelector"] = {"matchExpressions": [{"key": _JOBSET_NAME_LABEL, "operator": "Exists"}]}
    apply(*configurations)


def _register_kueue_conversion() -> None:
    """Without it, a client of Kueue's older API version would get objects in the newer one's shape."""
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": _client_config(KUEUE, "/convert")}
    patch = json.dumps({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})
    crds = [f"{plural}.kueue.x-k8s.io" for plural in ("clusterqueues", "localqueues", "workloads")]
    kubectl("patch", "crd", *crds, "--type=merge", f"--patch={patch}")


def _client_config(tool: GoTool, path: str) -> dict[str, str]:
    return {"url": f"https://{HUB_IP}:{_WEBHOOK_PORTS[tool]}{path}", "caBundle": ca_bundle()}


def _wait_for_url(name: str, url: str) -> None:
    wait_for(name, lambda: sandbox.shell(f"busybox wget -qO- {url}"))
