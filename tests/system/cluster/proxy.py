"""A loopback proxy before the test cluster's API server, for the faults that the real one won't produce on demand."""

import contextlib
import http.client
import json
import re
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.system.cluster.testbed import layout


class Proxy(ThreadingHTTPServer):
    """A fault is a function of the Exchange. `inject` has it stand in for the plain relay."""

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.kubeconfig, self._token_file = folder / "kubeconfig", folder / "token"
        self.upstream_token = yaml.safe_load(layout.KUBECONFIG.read_text())["users"][0]["user"]["token"]
        self.tls = ssl.create_default_context(cafile=layout.CERT)
        self.requests, self.faults, self.sockets = [], [], set()
        self.lock, self.closed, self.is_down = threading.Lock(), threading.Event(), False
        self.rotate_token("first")
        config = {
            "clusters": [{"name": "proxy", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}],
            "users": [{"name": "user", "user": {"tokenFile": str(self._token_file)}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "user"}}],
            "current-context": "proxy",
        }
        self.kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def inject(self, pattern, *faults):
        """The next requests whose "METHOD path" matches meet these faults, one each."""
        self.faults += [(pattern, fault) for fault in faults]

    def seen(self, pattern):
        """When each matching request came."""
        return [at for at, line in self.requests if re.search(pattern, line)]

    def rotate_token(self, token):
        self._token_file.write_text(token)
        self.token = token

    def cut(self):
        for connection in list(self.sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def outage(self):
        self.is_down = True
        self.cut()
        yield
        self.is_down = False

    def close(self):
        self.closed.set()
        self.shutdown()
        self.cut()
        self.server_close()


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.sockets.add(self.connection)
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()
        self.server.sockets.discard(self.connection)

    def do_GET(self):
        proxy, line = self.server, f"{self.command} {self.path}"
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with proxy.lock:
            proxy.requests.append((time.monotonic(), line))
            if proxy.is_down:
                raise ConnectionAbortedError
            if self.headers.get("Authorization") != f"Bearer {proxy.token}":
                fault = refuse(401, "Unauthorized")
            elif entry := next((entry for entry in proxy.faults if re.search(entry[0], line)), None):
                proxy.faults.remove(entry)
                fault = entry[1]
            else:
                fault = relay
        fault(self)

    do_POST = do_PATCH = do_DELETE = do_GET

    @contextlib.contextmanager
    def upstream(self):
        connection = http.client.HTTPSConnection(layout.HUB_IP, context=self.server.tls, timeout=60)
        with contextlib.closing(connection):
            token = self.server.upstream_token
            headers = {"Authorization": f"Bearer {token}", "Content-Type": self.headers["Content-Type"]}
            connection.request(self.command, self.path, self.body or None, headers)
            yield connection.getresponse()

    def answer(self, status, chunks, headers=None):
        self.send_response(status)
        for name, value in {"Transfer-Encoding": "chunked", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def relay(exchange):
    with exchange.upstream() as reply:
        exchange.answer(reply.status, iter(reply.read1, b""))


def refuse(code, reason, headers=None):
    status = {"kind": "Status", "code": code, "reason": reason, "message": reason}
    return lambda exchange: exchange.answer(code, [json.dumps(status).encode()], headers)


def lose_reply(exchange):
    with exchange.upstream() as reply:
        reply.read()
    raise ConnectionAbortedError


def expire(exchange):
    error = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}}
    exchange.answer(200, [json.dumps(error).encode() + b"\n"])


def go_silent(exchange):
    exchange.answer(200, (exchange.server.closed.wait() and b"" for _ in range(1)))


def cut_after(text, *, cleanly=False):
    """Ends a log in mid-line: by breaking the connection, or as if there were no more."""

    def chunks(reply):
        for line in reply:
            before, found, _ = line.partition(text)
            yield before + found
            if found and cleanly:
                return
            if found:
                raise ConnectionAbortedError

    def fault(exchange):
        with exchange.upstream() as reply:
            exchange.answer(reply.status, chunks(reply))

    return fault


def rotate_before(text):
    """Serves a log as the kubelet does once the lines before `text` are in a rotated file."""

    def chunks(reply):
        found = False
        for line in reply:
            if found := found or text in line:
                yield line

    def fault(exchange):
        with exchange.upstream() as reply:
            exchange.answer(reply.status, chunks(reply))

    return fault
