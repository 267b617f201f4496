"""Every way in which a request can fail, as an RFC 9457 problem."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from semel.core import errors
from semel.operations.keyed import AnswerPruned
from semel.operations.reports import AttemptUnderWay
from semel.web import problems
from semel.web.api.wire import json_response

# The first row that fits decides.
_KINDS: tuple[tuple[type[errors.Error], int, str], ...] = (
    (errors.NotFound, 404, "not-found"),
    (AttemptUnderWay, 409, "attempt-under-way"),
    (errors.NotAllowed, 409, "not-allowed"),
    (errors.InvalidInput, 400, "invalid-input"),
    (errors.KeyConflict, 422, "key-conflict"),
    (errors.Stale, 409, "stale"),
    (AnswerPruned, 410, "answer-pruned"),
    (errors.ShuttingDown, 503, "shutting-down"),
    (errors.Error, 503, "unavailable"),
)


def problem_of(error: errors.Error, **more: Any) -> dict[str, Any]:
    status, kind = next(row[1:] for row in _KINDS if isinstance(error, row[0]))
    if isinstance(error, errors.KeyConflict):
        more["arguments"] = list(error.arguments)
    # The store's own words name its host or file, and may be read by someone with no token.
    detail = errors.Unavailable() if kind == "unavailable" else error
    return problems.problem(status, str(detail), kind=kind, **more)


def problem_response(body: dict[str, Any], headers: Mapping[str, str] | None = None) -> Response:
    response = json_response(body, body["status"], headers, problems.MEDIA_TYPE)
    if body["status"] == 503 or body["type"].endswith("attempt-under-way"):
        response.headers["Retry-After"] = "1"
    return response


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem_response(problems.problem(error.status_code, error.detail), error.headers)
    if isinstance(error, RequestValidationError):
        found = (f"{'.'.join(map(str, e['loc'][1:]))}: {e['msg']}" for e in error.errors()[:10])
        error = errors.InvalidInput("; ".join(found))
    elif isinstance(error, ClientDisconnect):
        error = errors.InvalidInput("the connection closed before the body was complete")
    if isinstance(error, errors.Error):
        return problem_response(problem_of(error))
    detail = "The server failed, and its log says why. Repeat the request with the same key."
    return problem_response(problems.problem(500, detail))


def answer_with_problems(api: FastAPI) -> None:
    for kind in (errors.Error, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        api.add_exception_handler(kind, _answer)
