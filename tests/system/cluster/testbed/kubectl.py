"""kubectl, tied to the test cluster."""

import json
import os

from .host import Word, run
from .install import BIN
from .layout import GCS_URL, HUB_IP, KUBECONFIG, STATE


def environment() -> dict[str, str]:
    """Variables that point clients at this cluster, and away from ~/.kube, proxies and cloud metadata."""
    direct = ",".join(filter(None, [HUB_IP, os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]))
    return {
        "KUBECONFIG": str(KUBECONFIG),
        "KUBECACHEDIR": str(STATE / "kubectl-cache"),
        "KUBERC": "off",
        "PATH": os.pathsep.join([str(BIN), os.environ.get("PATH", os.defpath)]),
        "NO_PROXY": direct,
        "no_proxy": direct,
        "STORAGE_EMULATOR_HOST": GCS_URL,
        "NO_GCE_CHECK": "true",
        "TPU_SKIP_MDS_QUERY": "1",
    }


def kubectl(*arguments: Word, stdin: str = "") -> str:
    return run(BIN / "kubectl", *arguments, stdin=stdin, env=environment())


def apply(*manifests: object) -> str:
    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    return kubectl("apply", "--server-side", "-f", "-", stdin=items)
