"""What the Kubernetes back end does without a cluster. tests/system/cluster has the rest."""

import json
import socket
import sys
import threading
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import Unreachable, WorkloadError
from runner.events import LONGEST_LINE
from runner.kubernetes import Api, KubernetesBackend
from runner.kubernetes.attempts import AttemptEnd
from runner.kubernetes.failures import MOST_AT_ONCE, Jobs, new_failures, was_cut_short
from runner.kubernetes.listing import Listed, wait_for_end
from runner.kubernetes.log_lines import NoLog, timed_lines
from runner.kubernetes.objects import Pod
from runner.kubernetes.outbox import Cursor
from runner.settings import Cluster
from tests.runner.contract import Story, workload

CONTEXTS = ("mine", "gke_p_us-east5_big", "gke_p_us-east5-b_zonal", "gke_p_europe-west4_twin", "gke_q_us-east5_twin")
STAMP = b"2026-01-02T03:04:05.123456789Z "


@pytest.fixture
def kubeconfig(tmp_path, monkeypatch):
    def write(server="http://127.0.0.1:1", user=None, **more):
        config = {
            "clusters": [{"name": "c", "cluster": {"server": server} if server else {"extensions": []}}],
            "users": [{"name": "u", "user": user or {"token": "t"}}],
            "contexts": [{"name": name, "context": {"cluster": "c", "user": "u"}} for name in CONTEXTS],
            **more,
        }
        path.write_text(json.dumps(config))
        return path

    path = tmp_path / "kubeconfig"
    monkeypatch.setenv("KUBECONFIG", str(path))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    return write


@pytest.mark.parametrize(
    ("named", "context"),
    [
        ({"context": "mine"}, "mine"),
        ({"name": "big"}, "gke_p_us-east5_big"),
        ({"name": "big", "project": "p", "zone": "us-east5-b"}, "gke_p_us-east5_big"),
        ({"name": "zonal", "zone": "us-east5-b"}, "gke_p_us-east5-b_zonal"),
        ({"name": "twin", "project": "q"}, "gke_q_us-east5_twin"),
    ],
)
def test_the_context_is_resolved(kubeconfig, named, context):
    kubeconfig()
    assert KubernetesBackend(Cluster(**named)).context == context


def test_a_kubeconfig_alone_means_its_current_context(kubeconfig):
    path = kubeconfig(**{"current-context": "mine"})
    assert KubernetesBackend(Cluster(kubeconfig=str(path))).context == "mine"


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"context": "mien"}, "no context 'mien'.*mine"),
        ({}, "no current context"),
        ({"name": "twin"}, "Add --project and --zone"),
        ({"name": "bi", "project": "p", "zone": "us-east5-b"}, "get-credentials bi --location=us-east5 --project=p"),
        ({"kubeconfig": "/no/such/file"}, "no kubeconfig .* /no/such/file"),
        ({"context": "in-cluster"}, "only in a pod"),
    ],
)
def test_a_context_that_is_not_there_is_explained(kubeconfig, named, message):
    kubeconfig()
    with pytest.raises(WorkloadError, match=message):
        KubernetesBackend(Cluster(**named))


@pytest.mark.parametrize("content", [b"token: [secret", b"- secret", b"contexts: [secret]", b"\xff\x00secret"])
def test_a_damaged_kubeconfig_is_named_and_not_quoted(kubeconfig, content):
    kubeconfig().write_bytes(content)
    with pytest.raises(WorkloadError, match="is not a kubeconfig") as refusal:
        KubernetesBackend(Cluster(context="mine"))
    assert "secret" not in str(refusal.value).rpartition("kubeconfig:")[2]


def test_a_context_with_no_server_is_refused(kubeconfig):
    kubeconfig(server=None)
    with pytest.raises(WorkloadError, match="names no server"):
        KubernetesBackend(Cluster(context="mine"))


@pytest.mark.parametrize("accepts", [True, False])
def test_a_dead_or_silent_address_is_unreachable(kubeconfig, accepts):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if accepts:
            server.listen()
        kubeconfig(f"http://127.0.0.1:{server.getsockname()[1]}")
        with pytest.raises(Unreachable, match="mine does not answer"):
            KubernetesBackend(Cluster(context="mine"), patience_s=0.2, silence_s=0.2).submit(workload("", image="i"))


@contextmanager
def answering(status, body):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_login_page_is_unreachable(kubeconfig):
    with answering(200, b"<html>Sign in</html>") as address:
        kubeconfig(address)
        with pytest.raises(Unreachable, match="does not answer as Kubernetes does"):
            Api(Cluster(context="mine")).find("/version")


def test_a_lasting_401_ends_a_wait(kubeconfig):
    running = Listed("w", "uid", "RUNNING", "", "", None, 1, 0, {})
    with answering(401, b"") as address, pytest.raises(Unreachable, match="Log in again"):
        kubeconfig(address)
        api = Api(Cluster(context="mine"), patience_s=0.1)
        wait_for_end(api, running, 30, print)
    assert not api.closed.is_set()


def test_a_watch_that_breaks_is_an_error_and_no_hang(kubeconfig):
    with answering(200, b"{}") as address:
        kubeconfig(address)
        with closing(KubernetesBackend(Cluster(context="mine"))) as backend, pytest.raises(KeyError):
            Story(backend).follow(workload(""), "uid").until(lambda: False, timeout_s=10)


def test_a_credential_plugin_is_asked_again_as_its_token_expires(kubeconfig, tmp_path):
    plugin = """
import json, sys
with open(sys.argv[1], "a+") as calls:
    calls.write("x")
    year = 2000 if calls.tell() == 1 else 2999
    status = {"token": str(calls.tell()), "expirationTimestamp": f"{year}-01-01T00:00:00Z"}
print(json.dumps({"apiVersion": "v1", "kind": "ExecCredential", "status": status}))
"""
    kubeconfig(user={"exec": {"apiVersion": "v1", "command": sys.executable, "args": ["-Sc", plugin, f"{tmp_path}/n"]}})
    api = Api(Cluster(context="mine"))
    assert api._credentials() == api._credentials() == {"authorization": "Bearer 2"}


@settings(derandomize=True, max_examples=50, database=None, deadline=None)
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n"))), st.integers(1, 50))
def test_lines_are_the_same_however_the_stream_is_cut_up(texts, size):
    log = b"".join(STAMP + text.encode() + b"\n" for text in texts)
    batches = list(timed_lines(log[start : start + size] for start in range(0, len(log), size)))
    assert [text for batch in batches for text in batch.texts] == texts


def test_a_huge_line_keeps_both_ends_and_any_time_zone_is_read():
    (lines,) = timed_lines([b"1970-01-01T02:00:01.500000000+02:00 first", *[b"x" * 100_000] * 5, b"last\n"])
    assert lines.times == [1.5]
    assert lines.texts[0].startswith("first") and lines.texts[0].endswith("last")
    assert len(lines.texts[0]) <= LONGEST_LINE


def test_the_kubelets_own_complaint_is_not_output():
    batches = timed_lines([STAMP + b"real\nunable to retrieve container logs for containerd://1"])
    assert next(batches).texts == ["real"]
    with pytest.raises(NoLog):
        next(batches)


def pod(rank, code=None, ended=0, deleted=None, reason="Error", status=None):
    def stamp(second):
        return datetime.fromtimestamp(1000 + second, UTC).isoformat()

    end = {"exitCode": code, "reason": reason, "finishedAt": stamp(ended), "containerID": f"id-{rank}"}
    state = {"running": {"startedAt": stamp(0)}} if code is None else {"terminated": end}
    metadata = {
        "uid": f"uid-{rank}",
        "name": f"pod-{rank}",
        "resourceVersion": "1",
        "creationTimestamp": stamp(0),
        "labels": {},
        "annotations": {"batch.kubernetes.io/job-completion-index": str(rank)},
    }
    if deleted is not None:
        metadata |= {"deletionTimestamp": stamp(deleted + 30), "deletionGracePeriodSeconds": 30}
    status = {"containerStatuses": [{"name": "trainer", "state": state}], **(status or {})}
    return Pod.read({"metadata": metadata, "spec": {"containers": [{"name": "trainer"}]}, "status": status})


def blamed(pods, ending=None, jobs=None):
    found = new_failures(workload("", accelerator="cpu-1000x1"), pods, Cursor(), ending, jobs or Jobs())
    return [(failure.source, failure.reason) for failure in found]


def test_of_a_thousand_failures_the_first_few_and_the_lead_are_reported():
    found = blamed(
        [pod(rank, 137, 5, reason="OOMKilled") if rank == 700 else pod(rank, 1, 7 - bool(rank)) for rank in range(1000)]
    )
    assert (found[0], found[-1], len(found)) == (("trainer-700", "OOMKilled"), ("trainer-0", ""), MOST_AT_ONCE + 1)


def test_the_teardown_after_a_failure_is_not_blamed():
    assert blamed([pod(0, 143, 7, deleted=6), pod(1, 3, 5), pod(2, deleted=6)]) == [("trainer-1", "")]
    assert blamed([pod(0, deleted=6), pod(1, deleted=5)]) == [("trainer-1", "Deleted")]
    assert blamed([pod(0, deleted=6)], AttemptEnd("restart")) == []
    assert blamed([pod(0, deleted=6)], jobs=Jobs(deadline=1006)) == []


def test_a_rank_that_crashes_as_its_peer_is_preempted_is_not_blamed():
    assert blamed([pod(0, deleted=5), pod(1, 1, 6)], AttemptEnd("preemption", imposed=True)) == []


def test_a_pod_that_its_kubelet_evicts_is_reported_with_the_reason():
    evicted = pod(0, 137, 5, status={"phase": "Failed", "reason": "Evicted", "message": "Low on memory."})
    assert blamed([evicted]) == [("trainer-0", "Evicted: Low on memory.")]


def test_an_exit_with_0_is_cut_short_only_after_a_deletion():
    pods = pod(0, 0, 6, deleted=5), pod(0, 0, 5, deleted=6), pod(0, 0, 5)
    assert [was_cut_short(it) for it in pods] == [True, False, False]


def test_a_cursor_from_another_version_is_read():
    assert Cursor.from_stored({"attempt": 2, "not_invented_yet": 1}) == Cursor(attempt=2)
