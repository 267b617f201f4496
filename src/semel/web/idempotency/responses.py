"""Responses as they are stored and replayed, and the problems that are given instead."""

from __future__ import annotations

import math
import re
import uuid
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping, Sequence
from json.encoder import encode_basestring_ascii as quoted
from typing import Any, NamedTuple

from semel.connectors.addresses import HTTP_TOKEN
from semel.core.payload import Payload, compact_json
from semel.web.problems import MEDIA_TYPE, problem_body

Header = tuple[str, str]  # as Latin-1 text, which holds any bytes

REQUEST_IDS = frozenset({"request-id", "x-request-id", "x-correlation-id"})
REPLAYED = ("Idempotent-Replayed", "true")
# These belong to one client's session or to one connection, and not to the outcome.
_NEVER_STORED = frozenset(
    {"set-cookie", "date", "connection", "keep-alive", "transfer-encoding", "trailer", "upgrade"}
    | {"idempotent-replayed"}
)
_HEADER_VALUE = re.compile(r"[\t -~]*")


class Response(NamedTuple):
    status: int
    headers: Sequence[Header]
    body: bytes


def problem(
    status: int, kind: str, detail: str, *, retry_after: float | None = None, **more: Any
) -> Response:
    """With `retry_after`, it asks for the same request again; without, it asks for no retry."""
    body = problem_body(status, detail, kind=kind, **more)
    headers = [("Content-Type", MEDIA_TYPE), ("Content-Length", str(len(body)))]
    # Stripe's libraries ignore Retry-After, and would retry a doubt but not a 425.
    headers.append(("Stripe-Should-Retry", "false" if retry_after is None else "true"))
    if retry_after is not None:
        headers.append(("Retry-After", str(math.ceil(retry_after))))
    return Response(status, headers, body)


def stored(response: Response) -> Payload:
    # Written by hand, as the JSON encoder takes longer to start than to do the work.
    headers = [
        f"[{quoted(name)},{quoted('' if lower in REQUEST_IDS else str(value))}]"
        for name, value in response.headers
        if (lower := name.lower()) not in _NEVER_STORED
    ]
    body = b2a_base64(response.body, newline=False).decode()
    return Payload(f'{{"wire":[{response.status:d},[{",".join(headers)}],"{body}"]}}')


def replayed(result: Any, request_headers: Mapping[str, str]) -> Response:
    """The response for a command's result, which a handler or an operator gave."""
    match result:
        case {"wire": [int(status), list(kept), str(body)]}:
            headers = [(name, _own(name, value, request_headers)) for name, value in kept]
            return Response(status, [*headers, REPLAYED], a2b_base64(body))
        case {"status": int(status), **rest} if (
            200 <= status <= 599
            and rest.keys() <= {"headers", "body"}
            and isinstance(given := rest.get("headers", {}), dict)
        ):
            return _composed(status, given, rest.get("body"))
    return _composed(200, {}, result)


def _own(name: str, value: str, request_headers: Mapping[str, str]) -> str:
    if (lower := name.lower()) in REQUEST_IDS:
        return request_headers.get(lower, "").partition("\n")[0] or uuid.uuid4().hex
    return value


def _composed(status: int, given: dict[str, Any], content: Any) -> Response:
    headers: dict[str, str] = {}
    body = b""
    if content is not None and status not in (204, 304):
        is_text = isinstance(content, str)
        body = (content if is_text else compact_json(content)).encode()
        headers["content-type"] = "text/plain; charset=utf-8" if is_text else "application/json"
    for name, value in given.items():
        fits = HTTP_TOKEN.fullmatch(name) and _HEADER_VALUE.fullmatch(str(value))
        if fits and name.lower() not in _NEVER_STORED:
            headers[name.lower()] = str(value).strip()
    headers["content-length"] = str(len(body))
    return Response(status, [*headers.items(), REPLAYED], body)
