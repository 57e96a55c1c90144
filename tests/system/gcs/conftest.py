"""A real fake-gcs-server on loopback, behind a proxy for the faults that it won't produce on demand."""

import contextlib
import http.client
import json
import re
import secrets
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.store import gcs, spool
from tests.system.cluster.testbed.host import wait_for
from tests.system.cluster.testbed.install import FAKE_GCS


def call(port, method, path, body=None, headers=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.getheaders(), reply.read()


@pytest.fixture(scope="session")
def server_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def answers():
        with contextlib.suppress(OSError):
            return call(port, "GET", "/storage/v1/b")

    flags = ("-backend=memory", "-log-level=error", "-scheme=http", "-host=127.0.0.1", f"-port={port}")
    with subprocess.Popen([FAKE_GCS.install(), *flags]) as server:
        try:
            wait_for("fake-gcs-server", answers)
            yield port
        finally:
            server.kill()


class Proxy(ThreadingHTTPServer):
    """`faults` are (pattern, fault), each used once. A fault is a status, "lose the reply", or "cut"."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.upstream, self.faults, self.requests = upstream, [], []
        self.always, self.delay_s, self.at_once, self.most_at_once = None, 0, 0, 0
        self.lock = threading.Lock()


class Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = re.search(rb'"name": "([^"]+)"', body)
        line = f"{self.command} {name[1].decode() if name else self.path}"
        with proxy.lock:
            proxy.requests.append(line)
            proxy.at_once += 1
            proxy.most_at_once = max(proxy.most_at_once, proxy.at_once)
            if entry := next((it for it in proxy.faults if re.search(it[0], line)), None):
                proxy.faults.remove(entry)
        fault = entry[1] if entry else proxy.always
        time.sleep(proxy.delay_s)
        with proxy.lock:
            proxy.at_once -= 1
        if isinstance(fault, int):
            self.answer(fault, [], json.dumps({"error": {"code": fault, "message": "injected"}}).encode())
        elif fault != "cut":
            reply = call(proxy.upstream, self.command, self.path, body, dict(self.headers))
            if not fault:
                self.answer(*reply)

    do_POST = do_DELETE = do_GET

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def proxy(server_port, monkeypatch, tmp_path):
    with Proxy(server_port) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
        monkeypatch.setattr(gcs, "_PAUSES_S", (0.01, 0.01))
        monkeypatch.setattr(spool, "_PAUSE_S", 0.05)
        yield server
        server.shutdown()


@pytest.fixture
def place(server_port):
    bucket = f"test-{secrets.token_hex(4)}"
    assert call(server_port, "POST", "/storage/v1/b", json.dumps({"name": bucket}))[0] == 200
    return f"gs://{bucket}/some/prefix"
