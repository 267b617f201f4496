"""Reading a request's body, query and headers, and writing JSON."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from semel.core import limits
from semel.core.errors import InvalidInput
from semel.core.explaining import explain
from semel.core.spelling import no_such

Model = TypeVar("Model", bound=BaseModel)

# Above the limit on stored arguments, since white space and \u escapes are not stored.
BODY_BYTES = 4 * limits.PAYLOAD_BYTES
BODY_SECONDS = 60.0
LONGEST_WAIT_SECONDS = 300.0

_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)"?\s*(?:[,;]|$)', re.IGNORECASE)


def json_response(
    body: Any,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    media_type: str = "application/json",
) -> Response:
    """`body` is a model, or plain JSON values."""
    text = json.dumps(body, separators=(",", ":"), default=fields_of)
    return Response(text, status, headers, media_type)


def replay_header(replayed: bool) -> dict[str, str]:
    return {"Idempotent-Replayed": "true"} if replayed else {}


def fields_of(model: BaseModel) -> dict[str, Any]:
    """The fields that were given, by their JSON names.

    Unlike `model_dump`, this does not copy arguments and results, which may be very large.
    """
    given = model.model_fields_set
    return {
        field.alias or name: getattr(model, name)
        for name, field in type(model).model_fields.items()
        if name in given
    }


async def read_body(request: Request, most_bytes: int = BODY_BYTES) -> bytes:
    """Read up to `most_bytes`. For a caller who has shown no token yet, pass a small limit."""
    too_large = HTTPException(413, f"the body is over the limit of {most_bytes:,} bytes")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                if len(body) + len(chunk) > most_bytes:
                    raise too_large
                body += chunk
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS:g} s") from None
    return bytes(body).removeprefix(b"\xef\xbb\xbf")  # a file saved on Windows may begin so


async def read_model(request: Request, model: type[Model], most_bytes: int = BODY_BYTES) -> Model:
    try:
        return model.model_validate_json(await read_body(request, most_bytes))
    except ValidationError as error:
        raise InvalidInput(f"the body: {explain(error)}") from None


def refuse_unknown_filters(request: Request) -> None:
    """FastAPI ignores unknown parameters, so a misspelt filter would match everything."""
    known = {field.alias for field in request.scope["route"].dependant.query_params}
    if unknown := request.query_params.keys() - known:
        raise InvalidInput(no_such("filter", min(unknown), known))


def preferred_wait(request: Request) -> float | None:
    """RFC 7240's `Prefer: wait=N`. As it asks, a preference that is not understood is ignored."""
    found = _WAIT.search(",".join(request.headers.getlist("prefer")))
    return min(float(found[1]), LONGEST_WAIT_SECONDS) if found else None
