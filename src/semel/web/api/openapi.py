"""The OpenAPI document: FastAPI's own, and one path for each action with its real arguments."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel

from semel.core.limits import NAME_CHARS
from semel.core.values.shape import Shape
from semel.runtime.definition import Definition
from semel.runtime.registry import Registry
from semel.web import problems
from semel.web.api import models
from semel.web.api.admission import PROBES
from semel.web.api.catalogue import callable_actions, description_of, schema_or_anything

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_NAME = {"type": "string", "minLength": 1, "maxLength": NAME_CHARS}
_TEXT = {"type": "string"}
_SUBMIT_PARAMETERS = (
    ("header", "Idempotency-Key", _NAME, "Names the unit of work; the same on every repeat."),
    ("header", "Prefer", _TEXT, "`wait=N` waits up to N seconds for the command to be settled."),
    ("query", "lane", _NAME, "Commands in one lane run one at a time, in order."),
    ("query", "delay", _TEXT, "Seconds, or text such as `10m`."),
    ("query", "notBefore", {**_TEXT, "format": "date-time"}, "Instead of `delay`."),
    ("query", "startWithin", _TEXT, "It is cancelled if it has not started by then."),
    ("query", "subject", _NAME, "Whom it is about, so that their data can be erased."),
    ("query", "priority", {"type": "integer"}, "A higher one starts first. The default is 0."),
)


def _content(schema: Json, media_type: str = "application/json") -> Json:
    return {"content": {media_type: {"schema": schema}}}


def takes(model: type[BaseModel]) -> Json:
    """Describe the body of a route that reads it itself. FastAPI would, before any token check."""
    return {"requestBody": {"required": True, **_content(model.model_json_schema())}}


def document(api: FastAPI, registry: Registry) -> Json:
    spec = get_openapi(
        title=api.title, version=api.version, description=api.description, routes=api.routes
    )
    schemas = spec["components"]["schemas"]
    for name in ("HTTPValidationError", "ValidationError"):  # ours are problems
        schemas.pop(name, None)
    schemas["Problem"] = models.Problem.model_json_schema()
    for name, action in callable_actions(registry).items():
        spec["paths"][f"/api/commands/{quote(name)}"] = {"post": _submission(action, schemas)}
    problem = _content({"$ref": f"{_SCHEMAS}Problem"}, problems.MEDIA_TYPE)
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["503"] = {"description": "Not now; repeat later.", **problem}
            if path not in PROBES:
                operation["responses"]["4XX"] = {"description": "Refused.", **problem}
                operation["security"] = [{"bearer": []}]
    spec["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    return spec


def _submission(action: Definition, schemas: Json) -> Json:
    command = _content({"$ref": f"{_SCHEMAS}Command"})
    # Two actions may use different types of one name, so each action's go under its own.
    prefix = re.sub(r"[^A-Za-z0-9._]", lambda found: f"-{ord(found[0]):x}-", action.name)
    arguments = _shared(action.codec.arguments, f"{prefix}.", schemas)
    return {
        "tags": ["submitting"],
        "operationId": f"submit_{prefix}",
        "summary": action.name,
        "description": description_of(action) or "",
        "parameters": [
            {
                "in": place,
                "name": name,
                "required": name == "Idempotency-Key",
                "schema": schema,
                "description": description,
            }
            for place, name, schema, description in _SUBMIT_PARAMETERS
        ],
        "requestBody": {"required": bool(arguments.get("required")), **_content(arguments)},
        "responses": {
            "200": {"description": "Settled within the wait; `state` says how.", **command},
            "202": {"description": "Accepted, and on disk.", **command},
        },
    }


def _shared(shape: Shape, prefix: str, schemas: Json) -> Json:
    """The type's schema, with the definitions that it refers to moved among `schemas`."""
    template = f"{_SCHEMAS}{prefix}{{model}}"
    schema = schema_or_anything(lambda: shape.json_schema(ref_template=template))
    schemas.update({prefix + name: inner for name, inner in schema.pop("$defs", {}).items()})
    return schema
