"""The servers' tools as the gateway offers them, and the arguments that a guarded one takes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import jsonschema  # type: ignore[import-untyped]
from mcp.types import Tool, ToolAnnotations
from referencing import Registry
from referencing.exceptions import Unresolvable

from semel.agents.arguments import Schema
from semel.core.errors import InvalidInput
from semel.core.spelling import no_such
from semel.mcp.gateway.settings import File, Settings
from semel.mcp.gateway.upstream import Upstream

_AGAIN_ABOUT = (
    "Leave this out, unless the user has seen that this very call was done and has asked for it to "
    "be done once more. Then give the receipt of the earlier call."
)


class Offer:
    def __init__(self, server: Upstream, tool: Tool, settings: Settings) -> None:
        self.server, self.tool = server, tool
        self.name = server.prefix + tool.name
        self.settings = settings.of(self.name)
        self.schema = Schema(tool.input_schema)
        self.again = "again_after"
        while self.again in self.schema.names:
            self.again = f"semel_{self.again}"

    def listed(self) -> Tool:
        changes: dict[str, Any] = {"name": self.name}
        if self.settings.is_guarded:
            schema, hints = self.tool.input_schema, self.tool.annotations or ToolAnnotations()
            again = {self.again: {"type": "string", "description": _AGAIN_ABOUT}}
            changes |= {
                "input_schema": schema | {"properties": schema.get("properties", {}) | again},
                "output_schema": None,  # a doubt or a hold has no result to fit it
                "annotations": hints.model_copy(update={"idempotent_hint": True}),
            }
        return self.tool.model_copy(update=changes)

    @cached_property
    def _validator(self) -> Any:
        schema = self.tool.input_schema
        kind = jsonschema.validators.validator_for(schema)
        with contextlib.suppress(jsonschema.SchemaError):  # the server is then left to judge
            kind.check_schema(schema)
            return kind(schema, registry=Registry())  # which is empty, so no `$ref` is fetched
        return None

    def validated(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Done here, because a server gives bad arguments the same answer as a crash."""
        names, schema = self.schema.names, self.tool.input_schema
        # A server may ignore an argument that it does not know, and two calls would be one work.
        if names and not (schema.get("additionalProperties") or schema.get("patternProperties")):
            for unknown in given.keys() - names:
                raise InvalidInput(no_such("argument", unknown, names))
        values = {name: self.schema.member(name).read(value) for name, value in given.items()}
        with contextlib.suppress(Unresolvable, RecursionError):
            for error in self._validator.iter_errors(values) if self._validator else ():
                raise InvalidInput(f"arguments{error.json_path[1:]}: {error.message[:500]}")
        return values

    def with_defaults(self, values: Mapping[str, Any]) -> dict[str, Any]:
        properties = self.tool.input_schema.get("properties", {})
        stated = {
            n: p["default"] for n, p in properties.items() if isinstance(p, dict) and "default" in p
        }
        return stated | dict(values)


def offers_of(
    servers: Iterable[Upstream], settings: Settings
) -> tuple[dict[str, Offer], list[str]]:
    """By name, with a complaint for each tool that is left out because its name is taken."""
    found: dict[str, Offer] = {}
    clashes = []
    for offer in (Offer(server, tool, settings) for server in servers for tool in server.tools):
        if (first := found.setdefault(offer.name, offer)) is not offer:
            clashes.append(
                f"the servers {first.server.name} and {offer.server.name} both have a tool "
                f"{offer.name!r}; give one of them a prefix"
            )
    return found, clashes


def require_fit(file: File, offers: Mapping[str, Offer]) -> None:
    """A misspelt name would leave a tool with other rules than were meant."""
    for name, tool in file.settings.tools.items():
        if name not in offers:
            raise file.fault(("tools", name), no_such("tool", name, offers))
        known, priced_by = offers[name].schema.names, [path[0] for path in tool.priced_by.values()]
        for option, arguments in (("same", tool.same or ()), ("cost", priced_by)):
            for unknown in (argument for argument in arguments if known and argument not in known):
                raise file.fault(("tools", name, option), no_such("argument", unknown, known))
