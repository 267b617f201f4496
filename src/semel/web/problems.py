"""Errors as RFC 9457 problems, for any web framework or none."""

import json
from http import HTTPStatus
from typing import Any

MEDIA_TYPE = "application/problem+json"
TYPE_PREFIX = "urn:semel:problem:"


def problem(
    status: int, detail: str, *, kind: str | None = None, title: str | None = None, **more: Any
) -> dict[str, Any]:
    """`kind`, such as "key-conflict", is for programs to match on. `more` are extension members."""
    return {
        "type": TYPE_PREFIX + kind if kind else "about:blank",
        "title": title or HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        **more,
    }


def problem_body(
    status: int, detail: str, *, kind: str | None = None, title: str | None = None, **more: Any
) -> bytes:
    return json.dumps(problem(status, detail, kind=kind, title=title, **more)).encode()
