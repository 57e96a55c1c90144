"""Credentials, etcd, the API server, the controller manager, the scheduler and DNS."""

import base64
import secrets

from . import sandbox
from .host import run, wait_for, write
from .install import BIN
from .kubectl import kubectl
from .layout import API_SERVICE_IP, API_URL, CERT, CERTS, CONTEXT, HUB_IP, KEY, KUBECONFIG, SERVICE_NETWORK, STATE

_TOKENS = CERTS / "tokens.csv"
_ETCD_URL = "http://127.0.0.1:2379"


def start() -> None:
    _write_credentials()
    sandbox.start(
        "etcd",
        BIN / "etcd",
        "--data-dir=/run/etcd",  # In memory, so that writes don't wait for a disk.
        f"--listen-client-urls={_ETCD_URL}",
        f"--advertise-client-urls={_ETCD_URL}",
        "--heartbeat-interval=500",
        "--election-timeout=2500",
    )
    start_api_server()
    alone = (f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0")
    sandbox.start("scheduler", BIN / "kube-scheduler", *alone)
    sandbox.start(
        "controller-manager",
        BIN / "kube-controller-manager",
        *alone,
        f"--service-account-private-key-file={KEY}",
        f"--root-ca-file={CERT}",
        "--flex-volume-plugin-dir=/run/volume-plugins",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
        "--node-monitor-period=30s",
        "--node-monitor-grace-period=30m",  # Neither a busy machine nor an outage test may cost us a node.
    )
    corefile = f""".:53 {{
        bind {HUB_IP}
        kubernetes cluster.local {{
            kubeconfig {KUBECONFIG} {CONTEXT}
            ttl 1
        }}
    }}"""
    sandbox.start("dns", BIN / "coredns", "-conf", write(STATE / "Corefile", corefile))


def start_api_server() -> None:
    sandbox.start(
        "api-server",
        BIN / "kube-apiserver",
        f"--etcd-servers={_ETCD_URL}",
        f"--advertise-address={HUB_IP}",
        "--secure-port=443",
        f"--tls-cert-file={CERT}",
        f"--tls-private-key-file={KEY}",
        f"--token-auth-file={_TOKENS}",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        f"--service-cluster-ip-range={SERVICE_NETWORK}",
        f"--service-account-issuer={API_URL}",
        f"--service-account-key-file={KEY}",
        f"--service-account-signing-key-file={KEY}",
        f"--kubelet-client-certificate={CERT}",
        f"--kubelet-client-key={KEY}",
        "--kubelet-preferred-address-types=InternalIP",
        "--feature-gates=SizeBasedListCostEstimate=false",  # It needs a newer etcd than conda-forge has.
    )
    wait_for("the API server", lambda: kubectl("get", "--raw=/readyz", "--request-timeout=10s"))


def kill_api_server() -> None:
    sandbox.kill("api-server")


def ca_bundle() -> str:
    return base64.b64encode(CERT.read_bytes()).decode()


def _write_credentials() -> None:
    """One self-signed certificate serves every purpose. Its key and the token amount to root on the host."""
    CERTS.mkdir(mode=0o700)
    request = ("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "365", "-subj", f"/CN={CONTEXT}")
    names = f"subjectAltName=IP:{HUB_IP},IP:{API_SERVICE_IP}"
    run(*request, "-addext", names, "-keyout", KEY, "-out", CERT)
    token = secrets.token_hex(16)
    write(_TOKENS, f"{token},admin,admin,system:masters\n")
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": CONTEXT, "cluster": {"server": API_URL, "certificate-authority-data": ca_bundle()}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": "admin"}}],
        "current-context": CONTEXT,
    }
    KUBECONFIG.touch(mode=0o600)
    write(KUBECONFIG, kubeconfig)
