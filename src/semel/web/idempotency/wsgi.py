"""The middleware for Flask, Django and any other WSGI app."""

from __future__ import annotations

import io
import logging
from collections.abc import Callable, Iterable, Mapping
from http.client import responses as phrases
from typing import Any, Unpack
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from semel.app import App
from semel.middleware.runner import Runner
from semel.runtime.attempt import Attempt
from semel.web.idempotency.admission import admit, conclude
from semel.web.idempotency.options import Config, Options, declared_length
from semel.web.idempotency.outcomes import Ending
from semel.web.idempotency.recording import Recording
from semel.web.idempotency.requests import HEADERS_READ, identify, named_caller
from semel.web.idempotency.responses import Header, Response, problem

log = logging.getLogger("semel")

_VARIABLES = {
    name: ("" if name.startswith("content-") else "HTTP_") + name.upper().replace("-", "_")
    for name in HEADERS_READ
}
_READ_BYTES = 64 * 1024


class IdempotencyWSGIMiddleware:
    """Runs a request with an `Idempotency-Key` at most once, and replays its response."""

    def __init__(self, app: WSGIApplication, ledger: App, **options: Unpack[Options]) -> None:
        self.app = app
        self._config = Config(ledger, **options)

    def close(self) -> None:
        """Give up this process's lease. The process's exit does it for you."""
        self._config.runners.close()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        config, method = self._config, environ["REQUEST_METHOD"]
        if method not in config.methods:
            return self.app(environ, start_response)
        headers = {name: environ[found] for name, found in _VARIABLES.items() if found in environ}
        if (key := config.key_of(headers)) is None:
            return self.app(environ, start_response)
        if isinstance(key, Response):
            return _respond(start_response, key)
        if isinstance(body := self._whole_body(environ, headers), Response):
            return _respond(start_response, body)
        environ["CONTENT_LENGTH"], environ["wsgi.input"] = str(len(body)), io.BytesIO(body)
        caller = None
        if config.scope is not None:
            caller = named_caller(config.scope(environ))
            environ["wsgi.input"] = io.BytesIO(body)  # which the function may have read
        raw_path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
        path = raw_path.encode("latin-1").decode(errors="backslashreplace")
        line = method, path, environ.get("QUERY_STRING", "").encode("latin-1")
        request = identify(key, caller, line, headers, body)
        runner = config.runners.current()
        admitted = runner.block_on(admit(runner, request, config.busy_status))
        if isinstance(admitted, Response):
            return _respond(start_response, admitted)
        return _Exchange(config, runner, admitted, start_response).run(self.app, environ)

    def _whole_body(self, environ: WSGIEnvironment, headers: Mapping[str, str]) -> bytes | Response:
        declared, limit = declared_length(headers), self._config.max_request_bytes
        if declared is None:  # reading on would block, unless the server marks the end
            wanted = limit + 1 if environ.get("wsgi.input_terminated") else 0
        else:
            wanted = declared
        parts, size = [], 0
        while size < wanted and (
            part := environ["wsgi.input"].read(min(_READ_BYTES, wanted - size))
        ):
            parts.append(part)
            size += len(part)
        if size > limit:
            return self._config.too_large()
        if size < (declared or 0):
            return problem(400, "incomplete", "The request's body is shorter than Content-Length.")
        return b"".join(parts)


class _Exchange:
    """One call of the handler. We run it to its end, as a server stops if the client leaves."""

    _status_line = ""
    _write: Callable[[bytes], object] | None = None  # once the client has been sent the head
    _client_left = False

    def __init__(
        self, config: Config, runner: Runner, attempt: Attempt, start: StartResponse
    ) -> None:
        self._runner = runner
        self._attempt = attempt
        self._start_response = start
        self._recording = Recording(config, attempt.record.id)

    def run(self, app: WSGIApplication, environ: WSGIEnvironment) -> Iterable[bytes]:
        parts: Iterable[bytes] = ()
        try:
            for part in (parts := app(environ, self._start)):
                self._take(part)
            ending = self._recording.ending()
        except BaseException as error:
            ending = self._recording.ending_with(error)
            if self._write is not None or not isinstance(error, Exception):
                self._conclude(ending)
                _Last(b"", parts).close()
                raise
        instead = self._conclude(ending)
        if instead is None:
            self._send_head()
            return _Last(self._recording.take(), parts)
        if self._write is None:
            return _Last(_respond(self._start_response, instead)[0], parts)
        _Last(b"", parts).close()
        raise ConnectionAbortedError("the response is cut short, as its outcome is not recorded")

    def _conclude(self, ending: Ending) -> Response | None:
        return self._runner.block_on(conclude(self._runner, self._attempt, ending))

    def _start(
        self, status: str, headers: list[Header], exc_info: Any = None
    ) -> Callable[[bytes], object]:
        if exc_info is not None and self._write is not None:
            raise exc_info[1]
        self._status_line = status
        self._recording.start(int(status[:3]), headers)
        return self._take

    def _take(self, part: bytes) -> None:
        if (due := self._recording.add(part)) and not self._client_left:
            try:
                self._send_head()(due)
            except OSError as error:
                self._client_left = True
                log.debug("the client has left: %s", error)

    def _send_head(self) -> Callable[[bytes], object]:
        if self._write is None:
            assert self._recording.head is not None
            self._write = self._start_response(self._status_line, self._recording.head.headers)
        return self._write


class _Last(list[bytes]):
    """The rest of a body. Closing it closes the handler's, as if we were not in between."""

    def __init__(self, part: bytes, handlers: Iterable[bytes]) -> None:
        super().__init__([part])
        self._handlers = handlers

    def close(self) -> None:
        if close := getattr(self._handlers, "close", None):
            close()


def _respond(start_response: StartResponse, response: Response) -> list[bytes]:
    status_line = f"{response.status} {phrases.get(response.status, 'Unknown')}"
    start_response(status_line, list(response.headers))
    return [response.body]
