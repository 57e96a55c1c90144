"""A loopback server that takes the messages of Apprise's json:// service."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN = "T0k3nOfTheChat42xyz"


class Chat:
    def __init__(self):
        self.messages = []
        self.status = 200
        self.url = None

    @property
    def titles(self):
        return [message["title"] for message in self.messages]


@contextlib.contextmanager
def chat_server(host="127.0.0.1"):
    chat = Chat()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if chat.status == 200 and self.path.endswith(TOKEN):
                chat.messages.append(message)
            self.send_response(chat.status)
            self.end_headers()

        def log_message(self, *args):
            pass

    with HTTPServer((host, 0), Handler) as server:
        chat.url = f"json://{host}:{server.server_port}/hooks/{TOKEN}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield chat
        finally:
            server.shutdown()
