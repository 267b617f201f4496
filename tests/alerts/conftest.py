import http.server
import json
import threading

import pytest

from semel.operations import alerts


class Service(http.server.ThreadingHTTPServer):
    """A stand-in for a chat service, which apprise reaches with its `json://` address."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/hooks/s3cret"
        self.messages, self.refused, self.is_down = [], 0, False


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if is_down := self.server.is_down:
            self.server.refused += 1
        else:
            self.server.messages.append((message["title"], message["message"]))
        self.send_response(503 if is_down else 200)
        self.end_headers()

    def log_message(self, *words):
        pass


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(alerts, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(alerts, "_MOST_SHARE_OF_TIME", 1)
    with Service() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
