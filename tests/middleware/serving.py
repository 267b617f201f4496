"""One handler, served behind either middleware by a real server in a thread of the test."""

import asyncio
import contextlib
import http.client
import json
import socket
import threading
from typing import NamedTuple

import uvicorn
from werkzeug.serving import make_server

from semel.web import IdempotencyMiddleware, IdempotencyWSGIMiddleware
from tests.support.waiting import PATIENCE_SECONDS


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def problem(self):
        assert self.headers["Content-Type"] == "application/problem+json"
        assert self.json["status"] == self.status
        return self.status, self.json["type"].removeprefix("urn:semel:problem:")

    @property
    def replayed(self):
        return self.headers["Idempotent-Replayed"] == "true"


def send(port, key="k", body=b"{}", headers=None, method="POST", path="/orders"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    keyed = {} if key is None else {"Idempotency-Key": key}
    connection.request(method, path, body, {**keyed, **(headers or {})})
    return connection


def post(port, *args, **options):
    with contextlib.closing(send(port, *args, **options)) as connection:
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


class Service:
    """`effects` holds the body of each call. Tests replace `respond`, and hold it at `gate`."""

    def __init__(self, kind, app, **options):
        self.app = app
        self.effects = []
        self.entered, self.gate = threading.Event(), threading.Event()
        self.gate.set()
        self.respond = lambda: (201, [], [b"order %d" % len(self.effects)])
        if kind == "asgi":
            self.middleware = IdempotencyMiddleware(self._asgi, ledger=app, **options)
            self.port, self._stop = serve_asgi(self.middleware)
        else:
            self.middleware = IdempotencyWSGIMiddleware(self._wsgi, ledger=app, **options)
            self.port, self._stop = _serve_wsgi(self.middleware)

    def _handle(self, body):
        self.effects.append(body)
        self.entered.set()
        assert self.gate.wait(PATIENCE_SECONDS)
        return self.respond()

    async def _asgi(self, scope, receive, send):
        body = (await receive())["body"]
        status, headers, parts = await asyncio.to_thread(self._handle, body)
        encoded = [(name.encode(), value.encode("latin-1")) for name, value in headers]
        await send({"type": "http.response.start", "status": status, "headers": encoded})
        for part in parts:
            await send({"type": "http.response.body", "body": part, "more_body": True})
        await send({"type": "http.response.body"})

    def _wsgi(self, environ, start_response):
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        status, headers, parts = self._handle(body)
        start_response(f"{status} Whatever", headers)
        return parts

    def post(self, *args, **options):
        return post(self.port, *args, **options)

    def hold(self, *args, **options):
        """A request whose handler has begun, and waits for the gate."""
        self.gate.clear()
        self.entered.clear()
        connection = send(self.port, *args, **options)
        assert self.entered.wait(PATIENCE_SECONDS)
        return contextlib.closing(connection)

    def raises(self, error):
        def respond():
            raise error

        self.respond = respond

    def answers(self, status, headers=(), *parts):
        self.respond = lambda: (status, list(headers), parts)

    def command(self, key="k"):
        found = self.app.sync.list(action="semel.request", key_prefix=f"{key}@")
        return found[0] if found else None

    def stop(self):
        self.gate.set()
        self._stop()
        self.middleware.close()


def serve_asgi(asgi_app, lifespan="off"):
    listener = socket.create_server(("127.0.0.1", 0))
    config = uvicorn.Config(asgi_app, lifespan=lifespan, log_config=None, ws="none")
    server = uvicorn.Server(config)
    thread = threading.Thread(target=lambda: asyncio.run(server.serve([listener])))
    thread.start()

    def stop():
        server.should_exit = True
        thread.join()

    return listener.getsockname()[1], stop


def _serve_wsgi(wsgi_app):
    server = make_server("127.0.0.1", 0, wsgi_app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()

    def stop():
        server.shutdown()
        thread.join()

    return server.port, stop
