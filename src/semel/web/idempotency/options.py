"""A middleware's options, and the refusals that follow from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

from semel.app import App, binding_of
from semel.core.durations import Duration, seconds
from semel.core.errors import InvalidInput
from semel.core.limits import checked_count
from semel.core.options import checks_options
from semel.core.terms import FOR_EVER_SECONDS
from semel.middleware.runners import Runners
from semel.web.idempotency.requests import KEY, parse_key
from semel.web.idempotency.responses import Response, problem

_MIB = 1024 * 1024
_LARGEST_RESPONSE_BYTES = 16 * _MIB
_LARGEST_REQUEST_BYTES = 4096 * _MIB


class Options(TypedDict, total=False):
    required: bool
    methods: Iterable[str]
    scope: Callable[[Any], object] | None
    keep: Duration | None
    busy_status: int
    release_on: Iterable[int]
    max_request_bytes: int
    max_response_bytes: int


class Config:
    """The options, once they have been checked."""

    @checks_options("the middleware")
    def __init__(
        self,
        ledger: App,
        *,
        required: bool = False,
        methods: Iterable[str] = ("POST", "PATCH"),
        scope: Callable[[Any], object] | None = None,
        keep: Duration | None = "24h",
        busy_status: int = 409,
        release_on: Iterable[int] = (401, 403, 429),
        max_request_bytes: int = 64 * _MIB,
        max_response_bytes: int = _MIB,
    ) -> None:
        if busy_status not in (409, 425):
            raise InvalidInput(f"busy_status must be 409 or 425, not {busy_status!r:.80}")
        self.required = bool(required)
        self.methods = frozenset(method.upper() for method in methods)
        self.scope = scope
        self.busy_status = busy_status
        self.release_on = frozenset(map(int, release_on))
        self.max_request_bytes = checked_count(
            max_request_bytes, "max_request_bytes", _LARGEST_REQUEST_BYTES
        )
        self.max_response_bytes = checked_count(
            max_response_bytes, "max_response_bytes", _LARGEST_RESPONSE_BYTES
        )
        kept = FOR_EVER_SECONDS if keep is None else seconds(keep, "keep", positive=True)
        self.runners = Runners(binding_of(ledger), kept)

    def key_of(self, headers: Mapping[str, str]) -> str | Response | None:
        """The client's key, a response that refuses the request, or None to pass it through."""
        if KEY not in headers:
            detail = "This request needs an Idempotency-Key header."
            return problem(400, "key-missing", detail) if self.required else None
        if (declared_length(headers) or 0) > self.max_request_bytes:
            return self.too_large()
        try:
            return parse_key(headers[KEY])
        except InvalidInput as error:
            return problem(400, "key-invalid", str(error))

    def too_large(self) -> Response:
        detail = f"The request's body is over the limit of {self.max_request_bytes:,} bytes."
        return problem(413, "too-large", detail)


def declared_length(headers: Mapping[str, str]) -> int | None:
    length = headers.get("content-length", "")
    return int(length) if length.isdecimal() and len(length) < 30 else None
